"""One window of a merged image, from the scenes that reach it."""

import functools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

import specflow as sf
from specflow.raster import Resampler
from specflow_plugins.mosaic.footprints import Footprint

Method = Literal["feather", "central", "first"]

_PIECE_BYTES = 2**21  # of one scene's values, which then stay in the processor's cache
_LEAST_WEIGHT = 1e-3  # so that a pixel at the very edge still counts where there is no other
_GLINT_RIM = 3  # pixels around a saturated one, which a glint brightens too
_RIM_SHARE = 1e-6  # of its weight, for such a pixel
_SATURATED_BITS = int(sf.RasterSpec.SATURATED.view(np.uint32))
_NO_FOOTPRINT = np.zeros((0, 0), np.float32)


@dataclass(frozen=True)
class PlacedScene:
    """A scene, and how it lies in the merged image."""

    recipe: Any
    order: list[int]
    """Its band for each of the image's."""
    extent: sf.Window
    resampler: Resampler
    footprint: Footprint | None

    def reaches(self, piece: sf.Window) -> bool:
        """Whether it may have data in a piece of the image."""
        return bool(
            piece.intersect(self.extent).pixels
            and (needed := self.resampler.needs(piece)).pixels
            and (not self.footprint or self.footprint.touches(needed))
        )

    def read(self, pieces: Sequence[sf.Window]) -> Iterator[sf.Array]:
        """Its values in each of those pieces, from one reading of its file."""
        is_in_order = self.order == sorted(self.order)
        is_on_grid = self.resampler.placement.shift is not None
        chunks = self.recipe.chunks(list(map(self.resampler.needs, pieces))) if pieces else ()
        for piece, chunk in zip(pieces, chunks, strict=True):
            values = self.recipe.spec.decode(chunk.block)
            values = values if is_in_order else values[self.order]
            if is_on_grid and chunk.window.shape == piece.shape:
                yield np.ascontiguousarray(values)
            else:
                yield self.resampler.apply(values, piece, level=self.recipe.spec.held_level)

    def weights(self, window: sf.Window) -> sf.Array:
        """The distance of each pixel from the scene's edge, in pixels of the image."""
        if not self.footprint and (offset := self.resampler.placement.offset):
            height, width = self.resampler.extent.shape
            down = _from_ends(window.top, window.bottom, offset[1], height)
            return np.minimum.outer(down, _from_ends(window.left, window.right, offset[0], width))
        x, y = self.resampler.placement.centres(window)
        weights = np.empty(window.shape, np.float32)
        distances, side = (
            (_distances(self.footprint), self.footprint.side)
            if self.footprint
            else (_NO_FOOTPRINT, 1)
        )
        _edge_distances(
            x, y, self.resampler.extent.shape, distances, side, self._pixel_side, weights
        )
        return weights

    @functools.cached_property
    def _pixel_side(self) -> float:
        return 1 / math.sqrt(math.prod(self.resampler.placement.pixel_size(self.extent)))


_distances = functools.lru_cache(128)(Footprint.distances)


def _from_ends(start: int, stop: int, offset: float, size: int) -> sf.Array:
    """The weights along one axis of a scene that is only shifted."""
    centres = np.arange(start, stop) + 0.5 + offset
    return np.asarray(np.minimum(centres, size - centres).clip(0) + _LEAST_WEIGHT, np.float32)


class Blender:
    """Makes windows of the image. Each pixel takes the scenes in their order, in any window."""

    SCRATCH = 12
    """Bytes a pixel beyond the values themselves."""

    def __init__(
        self, scenes: Sequence[PlacedScene], spec: sf.RasterSpec, method: Method, numbered: bool
    ) -> None:
        self.scenes, self.spec, self.method, self.numbered = scenes, spec, method, numbered
        self.starts = np.array([(scene.extent.top, scene.extent.left) for scene in scenes])
        self.ends = np.array([(scene.extent.bottom, scene.extent.right) for scene in scenes])
        self.side = 2 ** int(math.log2(_PIECE_BYTES / spec.decoded().pixel_bytes) / 2)
        self.rim = _GLINT_RIM if method == "feather" else 0

    def __call__(self, window: sf.Window) -> sf.Array:
        pieces = list(window.split((self.side, self.side)))
        meets = (self.starts < (window.bottom, window.right)) & (self.ends > window[:2])
        near = np.flatnonzero(meets.all(axis=1)).tolist()
        reached = {index: list(filter(self.scenes[index].reaches, pieces)) for index in near}
        to_come = Counter(piece for each in reached.values() for piece in each)
        shared = {piece for piece, count in to_come.items() if count > 1 or self.numbered}
        image = np.empty((len(self.spec.bands), *window.shape), self.spec.dtype)
        blends: dict[sf.Window, _Blend] = {}

        def part(piece: sf.Window) -> sf.Array:
            return image[:, piece.within(window).rows, piece.within(window).columns]

        for piece in set(pieces) - set(to_come):
            part(piece)[:] = self.spec.nodata
        for index, own in reached.items():
            wanted = [piece.grow(self.rim) if piece in shared else piece for piece in own]
            for piece, values in zip(own, self.scenes[index].read(wanted), strict=True):
                to_come[piece] -= 1
                if piece in shared:
                    if piece not in blends:
                        blends[piece] = _Blend.empty(self.spec, piece)
                    self._add(blends[piece], index, piece, values)
                    if to_come[piece]:
                        continue
                    values = blends.pop(piece).means
                _store(values, self.spec, part(piece))
        return image

    def _add(self, blend: "_Blend", index: int, piece: sf.Window, values: sf.Array) -> None:
        """`values` reach beyond the piece by the rim."""
        scene = self.scenes[index]
        white = None if self.spec.classes else scene.recipe.spec.saturation_level
        is_even = self.method == "first"
        weights = np.ones(piece.shape, np.float32) if is_even else scene.weights(piece)
        feathers = self.method == "feather"
        level = values.dtype.type(white or np.inf)
        if self.rim:
            _spare_rims(values, level, weights)
            values = np.ascontiguousarray(values[:, self.rim : -self.rim, self.rim : -self.rim])
        _blend(values, weights, level, feathers, index + 1, *blend)


class _Blend(NamedTuple):
    """A piece of the image, while scenes are still to be added to it."""

    means: sf.Array
    ranks: sf.Array
    totals: sf.Array
    heaviest: sf.Array

    @classmethod
    def empty(cls, spec: sf.RasterSpec, piece: sf.Window) -> "_Blend":
        means = np.full((len(spec.bands), *piece.shape), np.nan, spec.float_dtype)
        return cls(means, np.zeros(piece.shape, np.int32), *np.zeros((2, *piece.shape), np.float32))


def _store(values: sf.Array, spec: sf.RasterSpec, stored: sf.Array) -> None:
    """Values as the image stores them. One that would round to a marker moves by one step."""
    if spec.dtype.kind == "f":
        stored[:] = values
        return
    limits = np.iinfo(spec.dtype)
    nodata, saturated = int(spec.nodata or 0), spec.saturation_code
    highest = limits.max if saturated is None else saturated - 1
    markers = nodata, nodata if saturated is None else saturated
    codes = np.empty(stored.shape[1:], spec.dtype)  # the loop vectorises only if it is contiguous
    for band, plane, out in zip(spec.bands, values, stored, strict=True):
        _round(plane, band.scale, band.offset, (int(limits.min), int(highest)), markers, codes)
        out[:] = codes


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
def _spare_rims(block: sf.Array, level: float, weights: sf.Array) -> None:
    """Lowers the weights near saturated pixels. `block` is wider than them by the rim all round."""
    bands, height, width = block.shape
    is_near, is_saturated = np.zeros(weights.shape, np.bool_), np.empty(width, np.bool_)
    for row in range(height):
        is_saturated[:], count = False, 0
        for band in range(bands):
            line = block[band, row]
            for x in range(width):
                is_marked = np.float32(line[x]).view(np.uint32) & 0x7FFFFFFF == _SATURATED_BITS
                is_saturated[x] |= is_marked | (line[x] >= level)
                count += is_saturated[x]
        for x in range(width if count else 0):
            if is_saturated[x]:
                top, left = max(row - 2 * _GLINT_RIM, 0), max(x - 2 * _GLINT_RIM, 0)
                is_near[top : row + 1, left : x + 1] = True
    for row in range(weights.shape[0]):
        for x in range(weights.shape[1]):
            weights[row, x] *= np.float32(_RIM_SHARE if is_near[row, x] else 1)


@sf.compiled
def _blend(
    block: sf.Array,
    weights: sf.Array,
    level: float,
    feathers: bool,
    number: int,
    image: sf.Array,
    ranks: sf.Array,
    totals: sf.Array,
    heaviest: sf.Array,
) -> None:
    """Adds a scene's `block` to the running weighted mean, or takes it where it weighs most.

    A pixel's rank is the sum over its bands of 3 for a value, 2 for one at the saturation `level`,
    1 for one marked as saturated and 0 for nodata. Only the scenes of the highest rank count.
    A further band of `image` gets the `number` of the one that weighs most.
    """
    bands, height, width = block.shape
    rank, share = np.empty(width, np.int32), np.empty(width, image.dtype)
    for row in range(height):
        rank[:] = 0
        for band in range(bands):
            line = block[band, row]
            for x in range(width):
                is_marked = np.float32(line[x]).view(np.uint32) & 0x7FFFFFFF == _SATURATED_BITS
                rank[x] += np.int32(3 * (line[x] < level) + 2 * (line[x] >= level) + is_marked)
        best, total, most = ranks[row], totals[row], heaviest[row]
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
            line, means = block[band, row], image[band, row]
            for x in range(width):
                blended = means[x] + share[x] * (line[x] - means[x])
                means[x] = line[x] if share[x] == 1 else (means[x] if share[x] == 0 else blended)
        if len(image) > bands:
            for x in range(width):
                if rank[x]:
                    image[bands, row, x] = number
