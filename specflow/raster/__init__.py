"""Descriptions of rasters, and the sources that their pixels come from."""

from specflow.graphs import connected_components
from specflow.raster.cf import Variable, cf_metadata
from specflow.raster.combined import common_spec
from specflow.raster.control import ControlPoint, GroundControl, RationalPolynomials
from specflow.raster.credits import Credits
from specflow.raster.crs import as_wkt, parse_crs, reprojected
from specflow.raster.grids import regridded
from specflow.raster.heights import METRES_IN, height_unit
from specflow.raster.labelled import LabelledSource, axis_roles
from specflow.raster.metadata import (
    LINEAR_QUANTITIES,
    Category,
    StageRecord,
    Viewing,
    bands_at,
    bands_named,
    class_colour,
)
from specflow.raster.overlaps import Overlap, extent_in
from specflow.raster.placement import Placement
from specflow.raster.preview import (
    colour_channels,
    for_screens,
    from_upright,
    is_srgb,
    preview_bands,
    preview_png,
)
from specflow.raster.resampling import Resampler, Resampling
from specflow.raster.stack import StackSource, crs_difference, grid_difference
from specflow.raster.tone import convert_colours
from specflow.wavelength_units import SAME_WAVELENGTH, band_lengths

__all__ = [
    "LINEAR_QUANTITIES",
    "METRES_IN",
    "SAME_WAVELENGTH",
    "Category",
    "ControlPoint",
    "Credits",
    "GroundControl",
    "LabelledSource",
    "Overlap",
    "Placement",
    "RationalPolynomials",
    "Resampler",
    "Resampling",
    "StackSource",
    "StageRecord",
    "Variable",
    "Viewing",
    "as_wkt",
    "axis_roles",
    "band_lengths",
    "bands_at",
    "bands_named",
    "cf_metadata",
    "class_colour",
    "colour_channels",
    "common_spec",
    "connected_components",
    "convert_colours",
    "crs_difference",
    "extent_in",
    "for_screens",
    "from_upright",
    "grid_difference",
    "height_unit",
    "is_srgb",
    "parse_crs",
    "preview_bands",
    "preview_png",
    "regridded",
    "reprojected",
]
