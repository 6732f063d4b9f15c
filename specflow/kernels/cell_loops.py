"""The compiled loops behind `cells`."""

import numpy as np
from numba.extending import register_jitable

from specflow.arrays import Array
from specflow.kernels.kernel import exp
from specflow.kernels.loops import vectorised
from specflow.kernels.simd import GROUP, add, prefetch, scaled_group, store

_TILE = 32
_STRIDE = 128
_AHEAD = 6
_LINE = 16


@vectorised
def locate(
    features: Array, frame: Array, corner: Array, sides: Array, counts: Array
) -> tuple[Array, Array, Array]:
    """Each pixel's cell, its offset from that cell's middle, and the offset's squared length."""
    axes, count = features.shape
    offsets = np.empty((axes, count), np.float32)
    squares, index, place = np.zeros(count), np.zeros(count), np.empty(count)
    outside = 1.0
    for axis in range(axes):
        place.fill(-corner[axis])
        for column in range(axes):
            row, factor = features[column], frame[axis, column]
            for pixel in range(count):
                place[pixel] += factor * row[pixel]
        side, inverse, most, out = sides[axis], 1 / sides[axis], float(counts[axis]), offsets[axis]
        for pixel in range(count):
            step = np.floor(place[pixel] * inverse)
            inside = (step >= 0) & (step < most)
            offset = place[pixel] - (step + 0.5) * side if inside else 0.0
            index[pixel] = index[pixel] * most + step if inside else np.inf
            out[pixel] = offset
            squares[pixel] += offset * offset
        outside *= most
    cells = np.empty(count, np.intp)
    for pixel in range(count):
        cells[pixel] = min(index[pixel], outside)
    return cells, offsets, squares


@vectorised
def wanted(cells: Array, slots: Array, visits: Array, patience: int) -> Array:
    """The cells without a series that have now waited long enough for one."""
    found, count = np.empty(len(cells), np.intp), 0
    for cell in cells:
        if slots[cell] == 0 and cell < len(slots) - 1:
            if visits[cell] < patience:
                visits[cell] += 1
            else:
                found[count], count = cell, count + 1
    return found[:count]


# The one place where sums may be reordered: their length is fixed, so their order is too.
@register_jitable(fastmath={"reassoc", "contract"}, forceinline=True)
def _dot(left: Array, row: int, right: Array, other: int, start: int, count: int) -> float:
    total = 0.0
    for index in range(np.uintp(count)):
        total += left[np.uintp(row), index] * right[np.uintp(other), np.uintp(start) + index]
    return total


@vectorised
def build(
    middles: Array, centres: Array, weights: Array, steps: Array, pool: Array, first: int
) -> None:
    """Put the series about each of `middles` in `pool`, as (terms, outputs), from slot `first`."""
    axes, total = centres.shape
    terms, outputs = len(steps), len(weights)
    gaps, values = np.empty((axes, _STRIDE)), np.empty((terms, _STRIDE))
    series = np.empty((terms, outputs))
    for cell in range(len(middles)):
        series.fill(0)
        for start in range(0, total, _STRIDE):
            count = min(_STRIDE, total - start)
            kernel = values[0]
            kernel.fill(0)
            for axis in range(axes):
                gap, row, middle = gaps[axis], centres[axis, start:], middles[cell, axis]
                for index in range(count):
                    gap[index] = row[index] - middle
                    kernel[index] -= 0.5 * gap[index] ** 2
            for index in range(count):
                kernel[index] = exp(kernel[index])
            for term in range(terms):
                if term:
                    new, old, gap = values[term], values[steps[term, 0]], gaps[steps[term, 1]]
                    factor = 1 / steps[term, 2]
                    for index in range(count):
                        new[index] = old[index] * gap[index] * factor
                for output in range(outputs):
                    series[term, output] += _dot(values, term, weights, output, start, count)
        flat, base = series.ravel(), (first + cell) * series.size
        for index in range(series.size):
            pool[base + index] = flat[index]


@vectorised
def evaluate(
    slots: Array,
    offsets: Array,
    squares: Array,
    steps: Array,
    pool: Array,
    order: int,
    bound: tuple[float, float, float, float],
    sums: Array,
) -> Array:
    """Fill `sums`, and return each pixel's greatest error over the norm."""
    outputs, count = sums.shape
    terms, groups = len(steps), -(-outputs // GROUP)
    size = terms * outputs
    fade, errors = np.empty(count), np.ones(count)
    for _ in range(order + 1):
        for pixel in range(count):
            errors[pixel] *= squares[pixel]
    for pixel in range(count):
        t = squares[pixel]
        fade[pixel] = exp(-0.5 * t)
        error = np.sqrt(errors[pixel] * bound[0]) + bound[1] + bound[2] * np.sqrt(t) + bound[3] * t
        errors[pixel] = error if slots[pixel] else np.inf

    powers = np.ones((terms, _TILE), np.float32)
    near = np.zeros((len(offsets), _TILE), np.float32)
    totals = np.empty((_TILE * groups, GROUP), np.float32)
    flat_totals = totals.ravel()
    for left in range(0, count, _TILE):
        width = min(_TILE, count - left)
        for axis in range(len(offsets)):
            for lane in range(np.uintp(width)):
                near[axis, lane] = offsets[axis, np.uintp(left) + lane]
        for term in range(1, terms):
            earlier, axis = np.uintp(steps[term, 0]), np.uintp(steps[term, 1])
            for lane in range(_TILE):
                powers[np.uintp(term), lane] = powers[earlier, lane] * near[axis, lane]
        for lane in range(width):
            coming = slots[min(left + lane + _AHEAD, count - 1)] * size
            for line in range(0, min(size, 12 * _LINE), _LINE):
                prefetch(pool, coming + size - 1 - line)
            for group in range(groups):
                start = slots[left + lane] * size + group * GROUP
                one = two = three = scaled_group(pool, start, 0)
                # Small terms first, so that the large ones are rounded least; three sums at once.
                term = terms - 1
                while term >= 3:
                    at, row = start + term * outputs, np.uintp(term)
                    one = add(one, scaled_group(pool, at, powers[row, lane]))
                    two = add(
                        two, scaled_group(pool, at - outputs, powers[row - np.uintp(1), lane])
                    )
                    three = add(
                        three, scaled_group(pool, at - 2 * outputs, powers[row - np.uintp(2), lane])
                    )
                    term -= 3
                one = add(one, add(two, three))
                for rest in range(term, 0, -1):
                    one = add(
                        one,
                        scaled_group(pool, start + rest * outputs, powers[np.uintp(rest), lane]),
                    )
                store(totals, lane * groups + group, one)
            pixel = np.uintp(left + lane)
            for output in range(np.uintp(outputs)):
                constant = np.float64(pool[np.uintp(slots[pixel] * size) + output])
                others = flat_totals[np.uintp(lane * groups * GROUP) + output]
                sums[output, pixel] = (constant + others) * fade[pixel]
    return errors
