"""The grid that scenes are merged on."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import specflow as sf
from specflow.raster import Placement, extent_in

_SAME_SIZE = 0.02  # pixels that differ by less than this share count as equally fine


def common_grid(specs: Sequence[sf.RasterSpec], size: float | None) -> sf.RasterSpec:
    """A grid that holds all the scenes, in the first one's CRS, with pixels of `size`.

    By default it continues the grid of one of the finest scenes, which is then not resampled.
    """
    first = next((spec for spec in specs if spec.crs), specs[0])
    grid = first.replace(transform=_transform(first, specs, size))
    # A line of pixels whose centres no frame reaches would be a black edge to a picture.
    slack = 0.0 if first.crs else 0.49
    extent = functools.reduce(sf.Window.union, (extent_in(grid, spec, slack) for spec in specs))
    return grid.cropped(extent)


def _transform(first: sf.RasterSpec, specs: Sequence[sf.RasterSpec], size: float | None) -> Any:
    from affine import Affine

    assert first.transform is not None
    placements = [Placement.between(spec, first) for spec in specs]
    if size is None:
        if all(placement.shift for placement in placements):
            return first.transform
        unit = math.sqrt(abs(first.transform.determinant))
        sizes = [unit * _pixel_side(*pair) for pair in zip(placements, specs, strict=True)]
        size = min(sizes)
        for spec, placement, own in zip(specs, placements, sizes, strict=True):
            is_upright = spec.transform and not (spec.transform.b or spec.transform.d)
            if placement.affine and is_upright and own <= size * (1 + _SAME_SIZE):
                return spec.transform
        if not first.crs and abs(size - 1) <= _SAME_SIZE:  # frames that are placed in pixels
            size = 1.0
    rows_go_south = first.crs or first.transform.determinant < 0
    return Affine.scale(size, -size if rows_go_south else size)


def _pixel_side(placement: Placement, spec: sf.RasterSpec) -> float:
    """The side of a scene's pixel, in those of the grid that it is placed in."""
    return math.sqrt(math.prod(placement.pixel_size(spec.window)))
