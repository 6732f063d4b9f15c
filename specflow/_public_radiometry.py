"""Public names, to be merged into the package's list."""

from specflow.api.file_order import stack_order
from specflow.sampling.chart import ChartOptions
from specflow.sampling.features import reproject

__all__ = ["ChartOptions", "reproject", "stack_order"]
