"""Polygons, points and label rasters, and the pixels that they cover."""

from specflow.vector.coverage import rasterize
from specflow.vector.features import Features, read_features, reproject
from specflow.vector.labels import LabelOptions, Labels
from specflow.vector.outlines import Outlines
from specflow.vector.placing import ObjectOptions
from specflow.vector.scan import ObjectScan, Pixels

__all__ = [
    "Features",
    "LabelOptions",
    "Labels",
    "ObjectOptions",
    "ObjectScan",
    "Outlines",
    "Pixels",
    "rasterize",
    "read_features",
    "reproject",
]
