"""Public names, to be merged into the package's list."""

from specflow.options import locate

__all__ = ["locate"]
