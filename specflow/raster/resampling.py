"""An image's values at the pixels of another grid.

The kernels but Lanczos's are GDAL's. Its warper is not used, because it picks its approximations
window by window, so that its pixels depend on the chunks.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from specflow.arrays import Array
from specflow.compiling import compiled
from specflow.raster import lanczos
from specflow.raster.placement import Placement
from specflow.raster.window import Window

Resampling = Literal["nearest", "bilinear", "cubic", "lanczos", "average"]

_RADII = {"nearest": 0.0, "average": 0.5, "bilinear": 1.0, "cubic": 2.0, "lanczos": lanczos.LOBES}
_HALF_DIAGONAL = 0.75  # of a pixel, rounded up
_SHRINKS = 1 / 0.95  # from here on, as in GDAL, a kernel widens with the output's pixels
_NUDGE = 1e-6  # of a pixel: a centre on the edge between two pixels belongs to the later one


@dataclass(frozen=True)
class Resampler:
    """Fills windows of the output from an input of `extent`."""

    placement: Placement
    extent: Window
    method: Resampling
    stretch: tuple[float, float] = (1.0, 1.0)
    """The kernel's unit in the input's columns and rows: more than 1 where the image shrinks."""

    SCRATCH: ClassVar[int] = 40
    """Bytes of working memory for each pixel of the output."""

    @classmethod
    def of(
        cls, placement: Placement, extent: Window, method: Resampling, output: Window
    ) -> "Resampler":
        placement = placement.refined(output)
        across, down = placement.pixel_size(output)
        method = "nearest" if placement.shift else method
        if method != "average" and max(across, down) < _SHRINKS:
            return cls(placement, extent, method)
        method = "cubic" if method == "lanczos" else method  # widened, its lobes would ring
        return cls(placement, extent, method, (max(across, 1.0), max(down, 1.0)))

    def needs(self, window: Window) -> Window:
        """The input behind a window of the output. It has no pixels if that lies outside."""
        # All that the pixels cover is read, so that earlier stages count every pixel once.
        reach = 0 if self.placement.shift else max(_RADII[self.method], _HALF_DIAGONAL)
        margin = reach * max(self.stretch)
        needed = self.placement.behind(window, margin).intersect(self.extent)
        return needed if needed.pixels else Window(0, 0, 0, 0)

    def apply(
        self, block: Array, window: Window, fill: float = math.nan, level: Any = None
    ) -> Array:
        """`window` of the output, from a `block` that covers `needs(window)`.

        All methods but nearest take floats. A pixel is missing where the one under its centre is,
        and missing neighbours are left out. It keeps that one's value if that is at or above the
        saturation `level`, so that a glint stays known.
        """
        result = np.full((len(block), *window.shape), fill, block.dtype)
        if not (covered := self.needs(window)).pixels:
            return result
        if shift := self.placement.shift:
            moved = Window(window.top + shift[0], window.left + shift[1], *window.shape)
            target, source = (covered.intersect(moved).within(each) for each in (moved, covered))
            result[:, target.rows, target.columns] = block[:, source.rows, source.columns]
            return result
        block, corner = np.ascontiguousarray(block), (covered.top, covered.left)
        if self.method == "lanczos" and (offset := self.placement.offset):
            self._shift(block, corner, window, offset, result)
        else:
            self._sample(block, corner, self.placement.centres(window), self.method, result)
        if level is not None and self.method != "nearest" and (block >= level).any():
            nearest = np.full_like(result, np.nan)
            self._sample(block, corner, self.placement.centres(window), "nearest", nearest)
            np.copyto(result, nearest, where=nearest >= level)
        return result

    def _shift(
        self,
        block: Array,
        corner: tuple[int, int],
        window: Window,
        offset: tuple[float, float],
        out: Array,
    ) -> None:
        """Lanczos by the quick way, and the few pixels near edges and nodata one by one."""
        x = np.arange(window.left, window.right) + 0.5 + offset[0]
        y = np.arange(window.top, window.bottom) + 0.5 + offset[1]
        pending = np.zeros(window.shape, np.bool_)
        rows = slice(*np.searchsorted(y, (-1, self.extent.bottom + 1)))
        pending[rows, slice(*np.searchsorted(x, (-1, self.extent.right + 1)))] = True
        start = corner[0] - window.top, corner[1] - window.left
        lanczos.shifted(block, start, offset, lanczos.weight_table(out.dtype), pending, out)
        if (rest := np.flatnonzero(pending)).size:
            values = out.reshape(len(out), 1, -1)
            places = np.array([[x[rest % window.width]], [y[rest // window.width]]])
            some = values.take(rest, axis=2)
            self._sample(block, corner, places, "cubic", some)
            values[:, :, rest] = some

    def _sample(
        self, block: Array, corner: tuple[int, int], places: Array, method: Resampling, out: Array
    ) -> None:
        """As in GDAL, a kernel that meets an edge or nodata falls back to a narrower one."""
        x, y = places
        if method == "nearest":
            _nearest(block, corner, x, y, out)
            return
        radius, pending = _RADII[method], np.ones(x.shape, np.bool_)
        if self.stretch == (1, 1):
            if method == "lanczos":
                lanczos.anywhere(block, corner, x, y, lanczos.weight_table(out.dtype), pending, out)
            if method in ("lanczos", "cubic"):
                _cubic(block, corner, x, y, pending, out)
            _bilinear(block, corner, x, y, pending, out)
            radius = 1.0
        _convolve(block, corner, x, y, radius, self.stretch, pending, out)
        if self.method == "lanczos":
            lanczos.hold_to_range(block, corner, x, y, out)


@compiled
def _nearest(block: Array, corner: tuple[int, int], xs: Array, ys: Array, out: Array) -> None:
    bands, height, width = block.shape
    planes, offsets = block.reshape(bands, -1), np.empty(xs.shape[1], np.int64)
    for row in range(xs.shape[0]):
        for column in range(xs.shape[1]):
            i = np.floor(xs[row, column] + _NUDGE) - corner[1]
            j = np.floor(ys[row, column] + _NUDGE) - corner[0]
            is_inside = (i >= 0) & (i < width) & (j >= 0) & (j < height)
            offsets[column] = j * width + i if is_inside else -1.0
        for band in range(bands):
            plane, line = planes[band], out[band, row]
            for column in range(len(line)):
                if offsets[column] >= 0:
                    line[column] = plane[np.uintp(offsets[column])]


@compiled
def _bilinear(
    block: Array, corner: tuple[int, int], xs: Array, ys: Array, pending: Array, out: Array
) -> None:
    """The `pending` pixels whose four neighbours are all there."""
    _, height, width = block.shape
    for row in range(xs.shape[0]):
        for column in range(xs.shape[1]):
            if not pending[row, column]:
                continue
            x, y = xs[row, column] - 0.5, ys[row, column] - 0.5
            left, top = np.floor(x) - corner[1], np.floor(y) - corner[0]
            if not (0 <= left < width - 1 and 0 <= top < height - 1):
                continue
            i, j, s, t = np.uintp(left), np.uintp(top), x - np.floor(x), y - np.floor(y)
            i1, j1, is_missing = i + np.uintp(1), j + np.uintp(1), False
            for band in range(len(block)):
                upper = (1 - s) * block[band, j, i] + s * block[band, j, i1]
                lower = (1 - s) * block[band, j1, i] + s * block[band, j1, i1]
                out[band, row, column] = value = (1 - t) * upper + t * lower
                is_missing |= np.isnan(value)
            pending[row, column] = is_missing


@compiled
def _cubic(
    block: Array, corner: tuple[int, int], xs: Array, ys: Array, pending: Array, out: Array
) -> None:
    """The `pending` pixels whose sixteen neighbours are all there, by Keys's kernel."""

    def weights(t: float) -> tuple[float, float, float, float]:
        real = out.dtype.type
        return (
            real(((2 - t) * t - 1) * t / 2),
            real(((3 * t - 5) * t * t + 2) / 2),
            real(((4 - 3 * t) * t + 1) * t / 2),
            real((t - 1) * t * t / 2),
        )

    def along(cells: Array, at: int, w: tuple[float, float, float, float]) -> float:
        first, second = cells[np.uintp(at)], cells[np.uintp(at + 1)]
        third, fourth = cells[np.uintp(at + 2)], cells[np.uintp(at + 3)]
        return w[0] * first + w[1] * second + w[2] * third + w[3] * fourth  # type: ignore[no-any-return]

    bands, height, width = block.shape
    cells = block.reshape(-1)
    for row in range(xs.shape[0]):
        for column in range(xs.shape[1]):
            if not pending[row, column]:
                continue
            x, y = xs[row, column] - 0.5, ys[row, column] - 0.5
            left, top = np.floor(x) - corner[1] - 1, np.floor(y) - corner[0] - 1
            if not (0 <= left < width - 3 and 0 <= top < height - 3):
                continue
            across, down = weights(x - np.floor(x)), weights(y - np.floor(y))
            at, is_missing = int(top) * width + int(left), False
            for band in range(bands):
                out[band, row, column] = value = (
                    down[0] * along(cells, at, across)
                    + down[1] * along(cells, at + width, across)
                    + down[2] * along(cells, at + 2 * width, across)
                    + down[3] * along(cells, at + 3 * width, across)
                )
                is_missing |= np.isnan(value)
                at += height * width
            pending[row, column] = is_missing


@compiled
def _convolve(
    block: Array,
    corner: tuple[int, int],
    xs: Array,
    ys: Array,
    radius: float,
    stretch: tuple[float, float],
    pending: Array,
    out: Array,
) -> None:
    """The `pending` pixels, by a box, a tent or Keys's kernel: the radius tells which."""

    def weigh(
        centre: float, unit: float, origin: int, size: int, weights: Array
    ) -> tuple[int, int]:
        """Fills `weights`; gives the first cell that they are for, and their count."""
        first = max(math.floor(centre - radius * unit), origin)
        count = min(math.ceil(centre + radius * unit), origin + size) - first
        for tap in range(count):
            t = abs(first + tap + 0.5 - centre)
            if radius == 0.5:
                weights[tap] = min(max((unit + 1) / 2 - t, 0), 1)
            elif radius == 1:
                weights[tap] = max(1 - t / unit, 0)
            elif (t := t / unit) < 1:
                weights[tap] = (1.5 * t - 2.5) * t * t + 1
            else:
                weights[tap] = ((2.5 - 0.5 * t) * t - 4) * t + 2 if t < 2 else 0
        return first - origin, count

    _, height, width = block.shape
    across = np.empty(int(2 * radius * stretch[0]) + 3)
    down = np.empty(int(2 * radius * stretch[1]) + 3)
    for row in range(xs.shape[0]):
        for column in range(xs.shape[1]):
            if not pending[row, column]:
                continue
            x, y = xs[row, column], ys[row, column]
            i, j = np.floor(x + _NUDGE) - corner[1], np.floor(y + _NUDGE) - corner[0]
            if not (0 <= i < width and 0 <= j < height):
                continue
            left, columns = weigh(x, stretch[0], corner[1], width, across)
            top, rows = weigh(y, stretch[1], corner[0], height, down)
            for band in range(len(block)):
                value = block[band, int(j), int(i)]
                if not np.isnan(value):
                    total = weight = 0.0
                    for m in range(rows):
                        line = block[band, top + m, left : left + columns]
                        for n in range(columns):
                            if not np.isnan(line[n]):
                                total += down[m] * across[n] * line[n]
                                weight += down[m] * across[n]
                    # Among much nodata, a cubic's negative lobes could all but cancel the weight.
                    if weight >= 0.25:
                        value = total / weight
                out[band, row, column] = value
