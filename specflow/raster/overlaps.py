"""Which of many grids meet, and where."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from specflow.arrays import Array
from specflow.raster.placement import Placement
from specflow.raster.spec import RasterSpec
from specflow.raster.window import Window

_POINTS_A_SIDE = 9  # a straight edge bends in another CRS


class Overlap(NamedTuple):
    """Two scenes by position, the earlier first, and the window of each that the other lies in.

    The windows are bounding boxes, which may hold nodata.
    """

    first: int
    second: int
    in_first: Window
    in_second: Window


def outline_in(grid: RasterSpec, spec: RasterSpec) -> Array:
    """(2, n): points around `spec`'s edge, as columns and rows of `grid`. Both need a transform."""
    along, ends = np.linspace(0, 1, _POINTS_A_SIDE), np.ones(_POINTS_A_SIDE)
    x = np.concatenate([along, ends, along[::-1], 0 * ends]) * spec.width
    y = np.concatenate([0 * ends, along, ends, along[::-1]]) * spec.height
    return Placement.between(spec, grid).locate(x, y)


def extent_in(grid: RasterSpec, spec: RasterSpec, slack: float = 0.0) -> Window:
    """The window of `grid`, continued without end, that holds `spec`. It is empty if none does.

    `spec` may stick out of it by `slack` of a pixel.
    """
    points = outline_in(grid, spec).round(6)
    if not (points := points[:, np.isfinite(points).all(axis=0)]).size:
        return Window(0, 0, 0, 0)
    return Window.around(points.T, slack)


def find_overlaps(specs: Sequence[RasterSpec]) -> list[Overlap]:
    """Every pair of grids that meet. One without a transform meets none."""
    placed = [index for index, spec in enumerate(specs) if spec.transform]
    extents = [extent_in(specs[placed[0]], specs[index]) for index in placed]
    starts = np.array([(each.top, each.left) for each in extents])
    ends = np.array([(each.bottom, each.right) for each in extents])
    overlaps = []
    for at, first in enumerate(placed):
        meets = ((starts < ends[at]) & (ends > starts[at])).all(axis=1)
        for second in (placed[other] for other in np.flatnonzero(meets) if other > at):
            one, other = specs[first], specs[second]
            in_first = extent_in(one, other).intersect(one.window)
            in_second = extent_in(other, one).intersect(other.window)
            if in_first.pixels and in_second.pixels:
                overlaps.append(Overlap(first, second, in_first, in_second))
    return overlaps
