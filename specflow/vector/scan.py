"""Reads the pixels of many objects block by block: no block twice, and none without an object."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from specflow.api.raster import Raster
from specflow.arrays import Array
from specflow.engine.chunking import Shape, plan_chunks
from specflow.engine.progress import for_each_window
from specflow.engine.settings import Resources
from specflow.hashing import scramble
from specflow.raster.window import Window
from specflow.vector.placing import Cover, ObjectOptions
from specflow.vector.quota import run_lengths

T = TypeVar("T")

_BLOCK_PIXELS = 2**19
_INDEX_BYTES = 96  # for each covered pixel: its object, its place, and temporaries of both
_SUNLIT_SAMPLE = 2**16  # a larger polygon's brightness is judged from about this many pixels


class Pixels(NamedTuple):
    """Valid pixels of one block, sorted by the object that they belong to."""

    owners: Array
    values: Array
    """(bands, n), decoded."""
    places: Array
    """Each pixel's number in the scene, row by row."""


class ObjectScan:
    """The pixels that stand for each object of a scene, with its bands in the given order.

    After a pass, `covered`, `valid` and `used` count each object's pixels: all of them, those
    without nodata, and those of them that are sunlit. With a `title`, progress is shown.
    """

    def __init__(
        self,
        raster: Raster,
        cover: Cover,
        options: ObjectOptions,
        order: Sequence[int],
        title: str = "",
        is_valid: Callable[[Array], Any] = lambda values: np.isfinite(values).all(axis=0),
    ) -> None:
        resources = Resources(**options.values_for(Resources))
        self.recipe = raster.prepare(resources)
        self.cover, self.order, self.title = cover, list(order), title
        self._is_valid = is_valid
        self.covered, self.valid, self.used = np.zeros((3, cover.count), np.int64)
        self._blocks, self._workers = self._plan(resources)
        spec = self.recipe.spec
        ordered = spec.of_bands(order)
        self._sunlit_bands = options.brightness_bands(ordered)
        self._darkest = self._thresholds(options.sunlit) if options.sunlit < 1 else None

    def each(self, work: Callable[[Pixels], T], consume: Callable[[T], object]) -> None:
        """Run `work` on each block's pixels, on threads; `consume` gets the results in order."""
        self.covered[:] = self.valid[:] = self.used[:] = 0

        def begin(window: Window) -> tuple[list[tuple[Array, Array]], list[T]]:
            owners, valid = self._read(window)
            used = valid
            if self._darkest is not None:
                lit = self._brightness(valid) >= self._darkest[valid.owners]
                used = Pixels(*(np.compress(lit, column, axis=-1) for column in valid))
            counts = [_tally(each) for each in (owners, valid.owners, used.owners)]
            return counts, [work(used)] if len(used.owners) else []

        def end(result: tuple[list[tuple[Array, Array]], list[T]]) -> None:
            totals = self.covered, self.valid, self.used
            for total, (objects, counts) in zip(totals, result[0], strict=True):
                total[objects] += counts
            for made in result[1]:
                consume(made)

        self._run(begin, end)

    def means(self, function: Callable[[Pixels], Array], width: int) -> tuple[Array, Array]:
        """The objects that have pixels, and for each the mean of `function`: (objects, width)."""
        sums = np.zeros((self.cover.count, width))

        def work(pixels: Pixels) -> tuple[Array, Array]:
            starts = run_lengths(pixels.owners)[0]
            return pixels.owners[starts], np.add.reduceat(function(pixels), starts, 1, np.float64)

        def add(result: tuple[Array, Array]) -> None:
            sums[result[0]] += result[1].T

        self.each(work, add)
        found = np.flatnonzero(self.used)
        return found, sums[found] / self.used[found, None]

    def _plan(self, resources: Resources) -> tuple[list[Window], int]:
        """The blocks that hold objects, and how many threads may read them."""
        recipe, spec = self.recipe, self.recipe.spec
        tile_height, tile_width = recipe.source.block_shape
        blocks = functools.lru_cache(1)(self.cover.blocks)
        pixel_bytes = _INDEX_BYTES + 4 * len(spec.bands) * spec.float_dtype.itemsize

        def shape(side: int) -> Shape:
            # Whole tiles, or whole rows of a striped file, so that each is decoded once.
            pixels = min(2 * side**2, _BLOCK_PIXELS)
            width = min(spec.width, pixels, math.ceil(math.sqrt(pixels) / tile_width) * tile_width)
            rows = pixels // width
            return min(spec.height, rows // tile_height * tile_height or rows), width

        def covered(chunk: Shape, task: Shape, threads: int) -> int:
            return threads * blocks(chunk)[1] * pixel_bytes

        plan = plan_chunks(recipe, resources, shape, covered, largest_task=(1, 1))
        return blocks(plan.chunk_shape)[0], plan.workers

    def _run(self, work: Callable[[Window], T], consume: Callable[[T], object]) -> None:
        for_each_window(work, self._blocks, consume, self._workers, self.title)
        self.recipe.require_unchanged()

    def _read(self, window: Window) -> tuple[Array, Pixels]:
        """The object of every covered pixel in `window`, and those pixels that are valid."""
        spec = self.recipe.spec
        owners, pixels = self.cover.pixels(window)
        if not len(owners):
            return owners, Pixels(owners, np.empty((len(self.order), 0), spec.float_dtype), pixels)
        rows = pixels // window.width
        columns = pixels - rows * window.width
        top, left = int(rows.min()), int(columns.min())
        height, width = int(rows.max()) + 1 - top, int(columns.max()) + 1 - left
        block = self.recipe.compute(Window(window.top + top, window.left + left, height, width))
        stored = block.reshape(len(block), -1).take(rows * width + columns - top * width - left, 1)
        values = spec.decode(stored)[self.order]
        found = Pixels(owners, values, (rows + window.top) * spec.width + (columns + window.left))
        if (valid := self._is_valid(values)).all():
            return owners, found
        return owners, Pixels(*(np.compress(valid, column, axis=-1) for column in found))

    def _brightness(self, pixels: Pixels) -> Array:
        """Whole numbers below 2**32 that sort as the brightness does, to float32's precision."""
        bands = pixels.values[self._sunlit_bands]
        total = np.zeros(bands.shape[1])
        for band in bands:
            total += band
        bits = total.astype(np.float32).view(np.int32).astype(np.int64)
        return np.where(bits < 0, -1 - bits, bits + 2**31)

    def _thresholds(self, share: float) -> Array:
        """The least brightness in the brightest `share` of each object.

        An object's values are held only until the last of its blocks has been read.
        """
        sizes = np.zeros(self.cover.count, np.int64)
        self._run(lambda block: _tally(self.cover.pixels(block)[0]), lambda t: np.add.at(sizes, *t))
        unread, darkest, held = sizes.copy(), np.zeros_like(sizes), np.empty(0, np.int64)

        def measure(window: Window) -> tuple[tuple[Array, Array], Array]:
            owners, pixels = self._read(window)
            keys = pixels.owners.astype(np.int64) << 32 | self._brightness(pixels)
            if (large := sizes[pixels.owners] > _SUNLIT_SAMPLE).any():
                draws = scramble(pixels.places, 0) / 2**32 * sizes[pixels.owners]
                keys = keys[~large | (draws < _SUNLIT_SAMPLE)]
            return _tally(owners), keys

        def close_objects(result: tuple[tuple[Array, Array], Array]) -> None:
            nonlocal held
            np.subtract.at(unread, *result[0])
            keys = np.concatenate([held, result[1]])
            is_open = unread[keys >> 32] > 0
            held, keys = keys[is_open], np.sort(keys[~is_open])
            starts, counts = run_lengths(keys >> 32)
            lit = np.maximum(np.ceil(counts * share - 1e-9).astype(np.int64), 1)
            darkest[keys[starts] >> 32] = keys[starts + counts - lit] & (2**32 - 1)

        self._run(measure, close_objects)
        return darkest


def _tally(owners: Array) -> tuple[Array, Array]:
    starts, counts = run_lengths(owners)
    return owners[starts], counts
