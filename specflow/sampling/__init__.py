"""The contract for kinds of truth, and samples from tables."""

from specflow.sampling.gather import SampleOptions
from specflow.sampling.rows import Rows, is_table

__all__ = [
    "Rows",
    "SampleOptions",
    "is_table",
]
