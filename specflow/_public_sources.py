"""Public names, to be merged into the package's list."""

from specflow.raster.stack import StackSource
from specflow.tables.envi_header import EnviHeader, read_envi_header

__all__ = ["EnviHeader", "StackSource", "read_envi_header"]
