"""Public names, to be merged into the package's list."""

from specflow.api.opening import OpenOptions, as_inputs
from specflow.engine.writing import WriteOptions
from specflow.identity import files_in
from specflow.options import as_items
from specflow.sampling.chart import ChartOptions
from specflow.sampling.labels import LabelOptions
from specflow.sampling.rows import is_table

__all__ = [
    "ChartOptions",
    "LabelOptions",
    "OpenOptions",
    "WriteOptions",
    "as_inputs",
    "as_items",
    "files_in",
    "is_table",
]
