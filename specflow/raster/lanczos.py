"""Lanczos's kernel with six lobes, which keeps detail of nearly the size of a pixel.

Left alone it would ring beside glints and hard edges. So a value may leave the range of the four
pixels around it only by a share of that range, and by next to nothing where they are alike.
"""

import functools

import numpy as np

from specflow.arrays import Array
from specflow.compiling import compiled

LOBES = 6
_TAPS = 2 * LOBES
_PHASES = 1024  # the places between two pixels for which weights are tabled
_OVERSHOOT = 0.5  # of the range
_UNSEEN = 0.01  # of the value: too little to see, and enough for a smooth peak between pixels


@functools.cache
def weight_table(dtype: np.dtype[np.floating]) -> Array:
    """A row of weights for each place from one pixel to the next."""
    distances = np.arange(1 - LOBES, LOBES + 1) - np.linspace(0, 1, _PHASES + 1)[:, None]
    window = np.sinc(distances / LOBES)
    weights = np.sinc(distances) * window
    # As they stand, the weights would move a smooth slope by up to a hundredth of a pixel.
    tilt = distances * window
    weights -= tilt * (np.sum(weights * distances, 1) / np.sum(tilt * distances, 1))[:, None]
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), dtype)


@compiled
def shifted(
    block: Array,
    corner: tuple[int, int],
    shift: tuple[float, float],
    table: Array,
    pending: Array,
    out: Array,
) -> None:
    """All pixels share their weights, so the kernel is applied down the columns and then across.

    `block` begins `corner` rows and columns from `out`. Pixels that lack a neighbour stay pending.
    """
    bands, height, width = block.shape
    x, y = shift
    across, down = table[round(x % 1 * _PHASES)], table[round(y % 1 * _PHASES)]
    left, top = int(np.floor(x)) - corner[1] + 1 - LOBES, int(np.floor(y)) - corner[0] + 1 - LOBES
    first, end = max(-left, 0), min(width - _TAPS + 1 - left, out.shape[2])
    if first >= end:
        return
    sums, real = np.empty(width, out.dtype), out.dtype.type
    for row in range(max(-top, 0), min(height - _TAPS + 1 - top, out.shape[1])):
        is_missing = pending[row, first:end]
        is_missing[:] = False
        for band in range(bands):
            lines = block[band, top + row : top + row + _TAPS]
            for column in range(width):
                total = real(0)
                for tap in range(_TAPS):
                    total += down[tap] * lines[tap, column]
                sums[column] = total
            line, cells = out[band, row, first:end], sums[left + first :]
            for column in range(len(line)):
                total = real(0)
                for tap in range(_TAPS):
                    total += across[tap] * cells[column + tap]
                line[column] = total
            upper = lines[LOBES - 1, left + first + LOBES - 1 :]
            lower = lines[LOBES, left + first + LOBES - 1 :]
            for column in range(len(line)):
                around = upper[column], upper[column + 1], lower[column], lower[column + 1]
                low, high, value = min(around), max(around), line[column]
                slack = real(_OVERSHOOT) * (high - low) + real(_UNSEEN) * abs(low)
                line[column] = min(max(value, low - slack), high + slack)
                is_missing[column] |= value != value


@compiled
def anywhere(
    block: Array,
    corner: tuple[int, int],
    xs: Array,
    ys: Array,
    table: Array,
    pending: Array,
    out: Array,
) -> None:
    """The pixels whose neighbours are all there, not yet held to their range.

    Those that lie along one row of the input are summed together, which vectorises.
    """
    bands, height, width = block.shape
    columns, real = xs.shape[1], out.dtype.type
    across, down = np.empty((_TAPS, columns), out.dtype), np.empty((_TAPS, columns), out.dtype)
    for row in range(xs.shape[0]):
        end = 0
        while end < columns:
            start, x0, y0 = end, np.floor(xs[row, end] - 0.5), np.floor(ys[row, end] - 0.5)
            left, top = x0 - corner[1] + 1 - LOBES, y0 - corner[0] + 1 - LOBES
            if not (0 <= left <= width - _TAPS and 0 <= top <= height - _TAPS):
                end += 1
                continue
            for at in range(min(columns - start, width - _TAPS + 1 - int(left))):
                s, t = xs[row, end] - 0.5 - (x0 + at), ys[row, end] - 0.5 - y0
                if at and not (0 <= s < 1 and 0 <= t < 1):
                    break
                i, j = np.uintp(s * _PHASES + 0.5), np.uintp(t * _PHASES + 0.5)
                for tap in range(_TAPS):
                    across[tap, at], down[tap, at] = table[i, tap], table[j, tap]
                end += 1
            pending[row, start:end] = False
            for band in range(bands):
                line = out[band, row, start:end]
                line[:] = 0
                for below in range(_TAPS):
                    cells = block[band, int(top) + below, int(left) :]
                    for at in range(len(line)):
                        total = real(0)
                        for tap in range(_TAPS):
                            total += across[tap, at] * cells[at + tap]
                        line[at] += down[below, at] * total
                for at in range(len(line)):
                    pending[row, start + at] |= np.isnan(line[at])


@compiled
def hold_to_range(block: Array, corner: tuple[int, int], xs: Array, ys: Array, out: Array) -> None:
    _, height, width = block.shape
    for row in range(xs.shape[0]):
        for column in range(xs.shape[1]):
            left = np.floor(xs[row, column] - 0.5) - corner[1]
            top = np.floor(ys[row, column] - 0.5) - corner[0]
            if not (0 <= left < width - 1 and 0 <= top < height - 1):
                continue
            i, j, i1, j1 = np.uintp(left), np.uintp(top), np.uintp(left + 1), np.uintp(top + 1)
            for band in range(len(block)):
                plane, value = block[band], out[band, row, column]
                around = plane[j, i], plane[j, i1], plane[j1, i], plane[j1, i1]
                low, high = min(around), max(around)
                slack = _OVERSHOOT * (high - low) + _UNSEEN * abs(low)
                if not np.isnan(value + sum(around)):
                    out[band, row, column] = min(max(value, low - slack), high + slack)
