"""The contract for kinds of truth, and samples from tables."""

from specflow.hashing import scramble
from specflow.sampling.gather import SampleOptions
from specflow.sampling.legend import read_legend
from specflow.sampling.rows import Rows, is_table

__all__ = [
    "Rows",
    "SampleOptions",
    "is_table",
    "read_legend",
    "scramble",
]
