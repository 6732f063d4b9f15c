"""Public names, to be merged into the package's list."""

from specflow.sampling.coverage import rasterize
from specflow.sampling.features import Features, read_features

__all__ = ["Features", "rasterize", "read_features"]
