"""One window of a merged image, from the scenes that reach it."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

import specflow as sf
from specflow.raster import Resampler, saturation_level
from specflow_plugins.mosaic.footprints import Footprint

Method = Literal["feather", "central", "first"]

_PIECE_BYTES = 2**21  # of one scene's values, which then stay in the processor's cache
_LEAST_WEIGHT = 1e-3  # so that a pixel at the very edge still counts where there is no other
_SATURATED_BITS = int(sf.RasterSpec.SATURATED.view(np.uint32))
_NO_FOOTPRINT = np.zeros((0, 0), np.float32)


@dataclass(frozen=True, eq=False)
class PlacedScene:
    """A scene, and how it lies in the merged image."""

    recipe: Any
    order: list[int]
    """Its band for each of the image's."""
    extent: sf.Window
    resampler: Resampler
    footprint: Footprint | None

    def pieces(self, window: sf.Window, side: int) -> Iterator[tuple[sf.Window, sf.Array]]:
        """Its values in the parts of a window of the image where it may have any."""
        needs = {
            piece: needed
            for piece in window.intersect(self.extent).split((side, side))
            if (needed := self.resampler.needs(piece)).pixels
            and (not self.footprint or self.footprint.touches(needed))
        }
        if not needs:
            return
        is_in_order = self.order == sorted(self.order)
        for piece, chunk in zip(needs, self.recipe.chunks(list(needs.values())), strict=True):
            values = self.recipe.spec.decode(chunk.block)
            yield piece, self.resampler.apply(values if is_in_order else values[self.order], piece)

    def weights(self, window: sf.Window) -> sf.Array:
        """The distance of each pixel from the scene's edge, in pixels of the image."""
        x, y = self.resampler.placement.centres(window)
        weights = np.empty(window.shape, np.float32)
        distances, side = (
            (_distances(self), self.footprint.side) if self.footprint else (_NO_FOOTPRINT, 1)
        )
        _edge_distances(
            x, y, self.resampler.extent.shape, distances, side, self._pixel_side, weights
        )
        return weights

    @functools.cached_property
    def _pixel_side(self) -> float:
        return 1 / math.sqrt(math.prod(self.resampler.placement.pixel_size(self.extent)))


@functools.lru_cache(128)
def _distances(scene: PlacedScene) -> sf.Array:
    assert scene.footprint is not None
    return scene.footprint.distances()


class Blender:
    """Makes windows of the image. Each pixel takes the scenes in their order, in any window."""

    SCRATCH = 16
    """Bytes a pixel beyond the values themselves."""

    def __init__(
        self, scenes: Sequence[PlacedScene], spec: sf.RasterSpec, method: Method, numbered: bool
    ) -> None:
        self.scenes, self.spec, self.method, self.numbered = scenes, spec, method, numbered
        self.starts = np.array([(scene.extent.top, scene.extent.left) for scene in scenes])
        self.ends = np.array([(scene.extent.bottom, scene.extent.right) for scene in scenes])
        self.side = 2 ** int(math.log2(_PIECE_BYTES / spec.decoded().pixel_bytes) / 2)

    def __call__(self, window: sf.Window) -> sf.Array:
        image = np.full((len(self.spec.bands), *window.shape), np.nan, self.spec.float_dtype)
        values = image[:-1] if self.numbered else image
        ranks = np.zeros(window.shape, np.int32)
        totals, heaviest = np.empty((2, *window.shape), np.float32)
        numbers = image[-1] if self.numbered else np.empty((0, 0), image.dtype)
        meets = (self.starts < (window.bottom, window.right)) & (self.ends > window[:2])
        for index in np.flatnonzero(meets.all(axis=1)):
            scene = self.scenes[index]
            level = None if self.spec.classes else saturation_level(scene.recipe.spec)
            for piece, block in scene.pieces(window, self.side):
                at = piece.within(window)
                if self.method == "first":
                    weights = np.ones(piece.shape, np.float32)
                else:
                    weights = scene.weights(piece)
                _blend(
                    block,
                    weights,
                    block.dtype.type(level or np.inf),
                    self.method == "feather",
                    index + 1,
                    (at.top, at.left),
                    (values, ranks, totals, heaviest, numbers),
                )
        return image if self.spec.dtype.kind == "f" else _as_integers(image, self.spec)


def _as_integers(values: sf.Array, spec: sf.RasterSpec) -> sf.Array:
    """Stored values. One that a cubic's overshoot would take for a marker moves by one step."""
    stored, limits = np.empty(values.shape, spec.dtype), np.iinfo(spec.dtype)
    nodata, saturated = int(spec.nodata or 0), spec.saturation_code
    highest = limits.max if saturated is None else saturated - 1
    for band, plane, out in zip(spec.bands, values, stored, strict=True):
        markers = nodata, nodata if saturated is None else saturated
        _round(plane, band.scale, band.offset, (int(limits.min), int(highest)), markers, out)
    return stored


@sf.compiled
def _round(
    plane: sf.Array,
    scale: float,
    offset: float,
    limits: tuple[int, int],
    markers: tuple[int, int],
    out: sf.Array,
) -> None:
    nodata, saturated = markers
    beside_nodata = nodata + 1 if nodata < limits[1] else nodata - 1
    for row in range(plane.shape[0]):
        for column in range(plane.shape[1]):
            value = plane[row, column]
            bits = np.float32(value).view(np.uint32) & 0x7FFFFFFF
            code = min(max(np.rint((value - offset) / scale), limits[0]), limits[1])
            code = beside_nodata if code == nodata else code
            marker = saturated if bits == _SATURATED_BITS else nodata
            out[row, column] = code if value == value else marker


@sf.compiled
def _edge_distances(
    xs: sf.Array,
    ys: sf.Array,
    shape: tuple[int, int],
    cells: sf.Array,
    side: int,
    unit: float,
    out: sf.Array,
) -> None:
    """To the nearer of the rectangle's edge and the footprint's, which `cells` holds if any."""
    height, width = shape
    for row in range(xs.shape[0]):
        for column in range(xs.shape[1]):
            x, y = xs[row, column], ys[row, column]
            distance = min(x, width - x, y, height - y)
            if cells.size and distance > 0:
                x, y = x * (1 / side) + 0.5, y * (1 / side) + 0.5
                i, j = int(x), int(y)
                s, t = x - i, y - j
                upper = (1 - s) * cells[j, i] + s * cells[j, i + 1]
                lower = (1 - s) * cells[j + 1, i] + s * cells[j + 1, i + 1]
                distance = min(distance, (1 - t) * upper + t * lower)
            out[row, column] = distance * unit + _LEAST_WEIGHT if distance > 0 else _LEAST_WEIGHT


@sf.compiled
def _blend(
    block: sf.Array,
    weights: sf.Array,
    level: float,
    feathers: bool,
    number: int,
    corner: tuple[int, int],
    state: tuple[sf.Array, ...],
) -> None:
    """Adds a scene's `block` to the running weighted mean, or takes it where it weighs most.

    A pixel's rank is the sum over its bands of 3 for a value, 2 for one at the saturation `level`,
    1 for one marked as saturated and 0 for nodata. Only the scenes of the highest rank count.
    """
    image, ranks, totals, heaviest, numbers = state
    bands, height, width = block.shape
    rank, share = np.empty(width, np.int32), np.empty(width, image.dtype)
    columns = slice(corner[1], corner[1] + width)
    for row in range(height):
        y = corner[0] + row
        rank[:] = 0
        for band in range(bands):
            line = block[band, row]
            for x in range(width):
                is_marked = np.float32(line[x]).view(np.uint32) & 0x7FFFFFFF == _SATURATED_BITS
                rank[x] += np.int32(3 * (line[x] < level) + 2 * (line[x] >= level) + is_marked)
        best, total, most = ranks[y, columns], totals[y, columns], heaviest[y, columns]
        for x in range(width):
            weight = weights[row, x]
            is_better, is_equal = rank[x] > best[x], (rank[x] == best[x]) & (rank[x] > 0)
            leads = is_better | (is_equal & (weight > most[x]))
            best[x] = max(best[x], rank[x])
            most[x] = weight if leads else most[x]
            total[x] = weight if is_better else total[x] + weight * is_equal
            share[x] = (weight / total[x] if is_better | is_equal else 0) if feathers else leads
            rank[x] = leads
        for band in range(bands):
            line, means = block[band, row], image[band, y, columns]
            for x in range(width):
                blended = means[x] + share[x] * (line[x] - means[x])
                means[x] = line[x] if share[x] == 1 else (means[x] if share[x] == 0 else blended)
        if numbers.size:
            for x in range(width):
                if rank[x]:
                    numbers[y, corner[1] + x] = number
