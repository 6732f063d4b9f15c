"""Resampling through an affine transform."""

import numpy as np

import specflow as sf


def window_behind(matrix: sf.Array, window: sf.Window, extent: sf.Window) -> sf.Window:
    """The pixels of an image that `warp` needs to fill `window`; always at least one."""
    columns, rows = (window.left, window.right - 1), (window.top, window.bottom - 1)
    corners = np.array([(x, y, 1) for x in columns for y in rows]) @ matrix.T
    last = extent.width - 1, extent.height - 1
    left, top = np.clip(np.floor(corners.min(axis=0)) - 2, 0, last).astype(int).tolist()
    right, bottom = np.clip(np.floor(corners.max(axis=0)) + 3, 0, last).astype(int).tolist()
    return sf.Window(top, left, bottom + 1 - top, right + 1 - left)


def warp(
    block: sf.Array, covered: sf.Window, matrix: sf.Array, window: sf.Window, extent: sf.Window
) -> sf.Array:
    """Cubic samples of `block` at `matrix` times each pixel of `window`; NaN outside `extent`."""
    out = np.empty((len(block), *window.shape), block.dtype)
    corners = (covered.top, covered.left), (window.top, window.left)
    _warp(np.ascontiguousarray(block), matrix, *corners, extent.shape, out)
    return out


@sf.compiled
def _warp(
    block: sf.Array,
    matrix: sf.Array,
    source: tuple[int, int],
    target: tuple[int, int],
    size: tuple[int, int],
    out: sf.Array,
) -> None:
    def locate(
        axis: int, along: sf.Array, row: int, cells: sf.Array, weights: sf.Array, outside: sf.Array
    ) -> None:
        """The four neighbours of each pixel in a row along one axis, and their Keys weights."""
        last, origin = size[axis] - 1, source[axis]
        # From the place in the whole image, so that it does not depend on the chunk.
        start = along[1] * (target[0] + row) + along[2]
        for x in range(len(outside)):
            place = along[0] * (target[1] + x) + start
            outside[x] |= (place < -0.5) | (place > last + 0.5)
            place = min(max(place, 0.0), last)
            whole = np.floor(place)
            t = place - whole
            weights[0, x] = ((2 - t) * t - 1) * t / 2
            weights[1, x] = ((3 * t - 5) * t * t + 2) / 2
            weights[2, x] = ((4 - 3 * t) * t + 1) * t / 2
            weights[3, x] = (t - 1) * t * t / 2
            reach = 1.0 if t > 0 else 0.0  # on a pixel, nodata beside it must not spread
            for tap in range(4):
                cells[tap, x] = np.int32(min(max(whole + reach * (tap - 1), 0.0), last) - origin)

    width = out.shape[2]
    rows, columns = np.empty((4, width), np.uint32), np.empty((4, width), np.uint32)
    down, across = np.empty((4, width), out.dtype), np.empty((4, width), out.dtype)
    outside = np.empty(width, np.bool_)
    for y in range(out.shape[1]):
        outside[:] = False
        locate(0, matrix[1], y, rows, down, outside)
        locate(1, matrix[0], y, columns, across, outside)
        for band in range(len(block)):
            plane, line = block[band], out[band, y]
            for x in range(width):
                total = out.dtype.type(0)
                for tap in range(4):
                    row = rows[tap, x]
                    total += down[tap, x] * (
                        across[0, x] * plane[row, columns[0, x]]
                        + across[1, x] * plane[row, columns[1, x]]
                        + across[2, x] * plane[row, columns[2, x]]
                        + across[3, x] * plane[row, columns[3, x]]
                    )
                line[x] = np.nan if outside[x] else total
