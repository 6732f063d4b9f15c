"""Polygons, points and label rasters, and the pixels that they cover."""

from specflow.raster.crs import reproject
from specflow.vector.coverage import rasterize, to_map, to_pixels
from specflow.vector.features import VECTOR_SUFFIXES, Features, read_features
from specflow.vector.labels import LabelOptions, Labels
from specflow.vector.outlines import Outlines, Shapes
from specflow.vector.placing import (
    LayerOptions,
    ObjectOptions,
    hectares,
    is_in_feet,
    pixel_areas,
    unit_lengths,
)
from specflow.vector.scan import ObjectScan, Pixels
from specflow.vector.segments import read_objects
from specflow.vector.writing import GEOPACKAGE, Column, check_layer_target, write_features

__all__ = [
    "GEOPACKAGE",
    "VECTOR_SUFFIXES",
    "Column",
    "Features",
    "LabelOptions",
    "Labels",
    "LayerOptions",
    "ObjectOptions",
    "ObjectScan",
    "Outlines",
    "Pixels",
    "Shapes",
    "check_layer_target",
    "hectares",
    "is_in_feet",
    "pixel_areas",
    "rasterize",
    "read_features",
    "read_objects",
    "reproject",
    "to_map",
    "to_pixels",
    "unit_lengths",
    "write_features",
]
