"""Public names, to be merged into the package's list."""

from specflow.sampling.features import reproject

__all__ = ["reproject"]
