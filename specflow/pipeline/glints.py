"""Clipped cells stay known through a stage that moves the white level."""

import numpy as np

from specflow.arrays import Array
from specflow.raster.spec import RasterSpec


def marks_glints(given: RasterSpec, output: RasterSpec) -> bool:
    return given.glint_level is not None and output.tone != "encoded"


def with_glints(block: Array, given: RasterSpec, values: Array, output: RasterSpec) -> Array:
    """`values`, with the cells that clipped in the stored `block` marked, or white again."""
    level, marks = given.saturation_level, marks_glints(given, output)
    is_picture = output.tone == "encoded" and output.saturation_level == level
    if level is None or not (marks or is_picture):
        return values
    # As a Python int it compares in the block's own type, several times faster.
    least = int(level) if float(level).is_integer() else level
    clipped = (given.decode(block) if given.is_scaled else block) >= least
    if not clipped.any():
        return values
    return np.where(clipped & ~given.missing(block), output.SATURATED if marks else level, values)
