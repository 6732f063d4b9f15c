"""Another raster's values at an image's pixels, whatever its grid or CRS."""

import math
from typing import Any, Literal

import numpy as np

import specflow as sf
from specflow.raster import grid_difference
from specflow.vector import reproject

Resampling = Literal["nearest", "bilinear", "average"]

_LATTICE = 16  # pixels between the points that are reprojected exactly
_PROBES = 33
_POINT = 1e-6  # of a cell: the side of a box that takes one cell


class Regridded:
    """Reads a layer window by window on an image's grid, as floats with NaN where it has none.

    Every method is the mean of the layer over a box about the pixel's centre: a point for
    `nearest`, one cell for `bilinear`, and the pixel's own size, if larger, for `average`.
    """

    def __init__(self, layer: sf.Raster, spec: sf.RasterSpec, how: Resampling, flag: str) -> None:
        self.layer, self.spec = layer, spec
        self.scratch = 2 * layer.spec.derive().pixel_bytes
        self.coincides = not (difference := grid_difference(spec, layer.spec))
        if self.coincides:
            return
        name = f"{flag} {layer.files[0].name}" if layer.files else flag
        if not (spec.transform and layer.spec.transform) or bool(spec.crs) != bool(layer.spec.crs):
            raise sf.InputError(
                f"{name} is not on the image's grid ({difference}), and one of the two lacks the "
                "CRS or transform that would place it; georeference both"
            )
        cell = self._cell(name)
        sides = np.maximum(np.hypot(cell[:, 0], cell[:, 1]), 1)
        self.box = {"nearest": (_POINT, _POINT), "bilinear": (1.0, 1.0)}.get(how, tuple(sides))
        self.scratch = 64 + math.ceil(self.scratch * (1 + np.abs(cell).sum(axis=1).prod()))

    def _cell(self, name: str) -> sf.Array:
        """How far the layer's column and row move for a column and a row of the image."""
        own = self.layer.spec
        height, width = self.spec.window.shape
        probes = np.meshgrid(*(np.linspace(0, side, _PROBES) for side in (width, height)))
        x, y = self._placed(*probes)
        seen = np.isfinite(x + y)
        if not (
            seen.any()
            and x[seen].max() > 0
            and x[seen].min() < own.width
            and y[seen].max() > 0
            and y[seen].min() < own.height
        ):
            raise sf.InputError(f"{name} does not overlap the image; check its place and its CRS")
        moved = self._placed(width / 2 + np.array([0, 1, 0]), height / 2 + np.array([0, 0, 1]))
        return np.asarray(np.nan_to_num(moved[:, 1:] - moved[:, :1], nan=1))

    def _placed(self, columns: sf.Array, rows: sf.Array) -> sf.Array:
        """Where points of the image lie in the layer: (2, ...) columns and rows."""
        ours: Any = self.spec.transform
        theirs: Any = self.layer.spec.transform
        if self.spec.crs == self.layer.spec.crs:
            return np.array(~theirs @ ours @ (columns, rows))
        points = np.reshape(ours @ (columns, rows), (2, -1)).T
        moved = reproject(points, self.spec.crs or "", self.layer.spec.crs or "")
        return np.reshape(~theirs @ tuple(moved.T), (2, *columns.shape))

    def _centres(self, window: sf.Window) -> sf.Array:
        """`_placed` for each pixel, interpolated in a lattice that is the same for any window."""
        rows, down = _lattice(window.top, window.bottom)
        columns, across = _lattice(window.left, window.right)
        known = self._placed(*np.meshgrid(columns + 0.5, rows + 0.5))
        for axis, (before, share) in ((2, across), (1, down)):
            steps = np.diff(known, axis=axis).take(before, axis)
            steps *= share if axis == 2 else share[:, None]
            known = np.add(known.take(before, axis), steps, out=steps)
        return known

    def read(self, window: sf.Window) -> sf.Array:
        if self.coincides:
            return self.layer.read(window, decode=True)
        own = self.layer.spec
        result = np.full((len(own.bands), *window.shape), np.nan, own.float_dtype)
        x, y = centres = self._centres(window)
        low, high = (np.nan_to_num(f.reduce(centres, (1, 2))) for f in (np.fmin, np.fmax))
        left, top = (math.floor(n - side / 2) for n, side in zip(low, self.box, strict=True))
        right, bottom = (math.ceil(n + side) for n, side in zip(high, self.box, strict=True))
        needed = sf.Window(top, left, bottom - top, right - left).intersect(own.window)
        if needed.pixels:
            cells = self.layer.read(needed, decode=True)
            _box_means(cells, needed.top, needed.left, x, y, self.box, result)
        return result


def _lattice(start: int, stop: int) -> tuple[sf.Array, tuple[sf.Array, sf.Array]]:
    """The lattice's points about a range; for each pixel, the one before it and the way on."""
    before, past = np.divmod(np.arange(start, stop), _LATTICE)
    points = np.arange(before[0], before[-1] + 2) * _LATTICE
    return points, (before - before[0], past / _LATTICE)


@sf.compiled
def _box_means(
    cells: sf.Array,
    top: int,
    left: int,
    xs: sf.Array,
    ys: sf.Array,
    box: tuple[float, ...],
    out: sf.Array,
) -> None:
    """Weights each valid cell by its area in the box. A centre on nodata is left as it is."""
    box_width, box_height = box
    bottom, right = top + cells.shape[1], left + cells.shape[2]
    for band in range(len(cells)):
        plane = cells[band]
        for row in range(xs.shape[0]):
            for column in range(xs.shape[1]):
                x, y = xs[row, column] + _POINT, ys[row, column] + _POINT  # clear of cells' edges
                if not (left <= x < right and top <= y < bottom):
                    continue
                centre = plane[int(y) - top, int(x) - left]
                if box_width < 1 or np.isnan(centre):
                    out[band, row, column] = centre
                    continue
                west, north = xs[row, column] - box_width / 2, ys[row, column] - box_height / 2
                east, south = west + box_width, north + box_height
                total = area = 0.0
                for j in range(max(int(north), top), min(math.ceil(south), bottom)):
                    high = min(j + 1, south) - max(j, north)
                    for i in range(max(int(west), left), min(math.ceil(east), right)):
                        value = plane[j - top, i - left]
                        if not np.isnan(value):
                            share = high * (min(i + 1, east) - max(i, west))
                            total += share * value
                            area += share
                out[band, row, column] = total / area
