"""A small copy of a large raster, to fit something to."""

from collections.abc import Iterator

import numpy as np

from specflow.api.raster import Raster
from specflow.arrays import Array
from specflow.compiling import compiled
from specflow.raster.grids import regridded
from specflow.raster.source import ArraySource
from specflow.raster.window import Window

_READ_BYTES = 2**25
_CHUNK_BYTES = 2**21


def blocks_of(raster: Raster, window: Window | None = None) -> Iterator[tuple[Window, Array]]:
    """The stored values in `window`, on this thread, in small blocks on a fixed grid.

    The file is read in larger runs, so that each of its own blocks is decoded about once.
    """
    recipe = raster.prepare()
    window = raster.spec.window if window is None else window
    most = max(_READ_BYTES // recipe.widest_pixel, 1)
    block_height, block_width = recipe.source.block_shape
    width = min(raster.spec.width, max(block_width, _multiple(most // block_height, block_width)))
    height = max(min(_multiple(most // width, block_height), most // width), 1)
    chunk_pixels = max(_CHUNK_BYTES // recipe.widest_pixel, 1)
    chunk_height = min(height, 1 << (chunk_pixels.bit_length() - 1) // 2)
    for run in raster.spec.window.split((height, width)):
        if (run := run.intersect(window)).pixels:
            for chunk in recipe.chunks(
                list(run.split((chunk_height, chunk_pixels // chunk_height)))
            ):
                yield chunk.window, chunk.block


def _multiple(size: int, unit: int) -> int:
    return max(size // unit, 1) * unit


def reduced(
    raster: Raster, factor: int, window: Window | None = None, *, least: float = 0.5
) -> Raster:
    """The means of `factor` x `factor` pixels of `window`, as floats in memory, in their place.

    It is read on this thread. A cell is NaN where under the share `least` of its pixels have a
    value, counting those that lie past the window's end as missing.
    """
    from affine import Affine

    spec = raster.spec
    window = spec.window if window is None else window
    shape = -(-window.height // factor), -(-window.width // factor)
    sums = np.zeros((len(spec.bands), *shape))
    counts = np.zeros(sums.shape, np.int64)
    # A camera's counts need no decoding, which would take as long as the sums.
    is_plain = spec.dtype == np.uint16 and spec.nodata is None and not spec.is_scaled
    is_plain &= spec.saturation_code is None
    for part, block in blocks_of(raster, window):
        at, values = part.within(window), block if is_plain else spec.decode(block)
        _add_to_cells(np.ascontiguousarray(values), at.top, at.left, factor, sums, counts)
    means = np.where(counts >= max(least * factor**2, 1), sums / np.maximum(counts, 1), np.nan)
    to_source = Affine.translation(window.left, window.top) @ Affine.scale(factor)
    small = regridded(spec.decoded(), shape, to_source)
    return Raster(ArraySource(means.astype(small.dtype), small))


@compiled
def _add_to_cells(
    block: Array, top: int, left: int, factor: int, sums: Array, counts: Array
) -> None:
    bands, height, width = block.shape
    column_sums, column_counts = np.zeros(width), np.zeros(width, np.int32)
    for band in range(bands):
        for row in range(height):
            line = block[band, row]
            for column in range(width):
                value = line[column]
                is_valid = abs(value) < np.inf
                column_sums[column] += value if is_valid else 0
                column_counts[column] += is_valid
            if (top + row + 1) % factor == 0 or row == height - 1:
                y, x, past = (top + row) // factor, left // factor, left % factor
                for column in range(width):
                    sums[band, y, x] += column_sums[column]
                    counts[band, y, x] += column_counts[column]
                    x, past = (x + 1, 0) if past + 1 == factor else (x, past + 1)
                column_sums[:], column_counts[:] = 0, 0
