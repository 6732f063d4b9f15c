"""Public names, to be merged into the package's list."""

from specflow.sampling.coverage import rasterize
from specflow.sampling.features import Features, read_features
from specflow.sampling.outlines import Outlines
from specflow.sampling.placing import ObjectOptions
from specflow.sampling.scan import ObjectScan, Pixels

__all__ = [
    "Features",
    "ObjectOptions",
    "ObjectScan",
    "Outlines",
    "Pixels",
    "rasterize",
    "read_features",
]
