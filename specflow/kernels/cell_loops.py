"""The compiled loops behind `cells`."""

import numpy as np
from numba.extending import register_jitable

from specflow.arrays import Array
from specflow.kernels.kernel import exp
from specflow.kernels.loops import vectorised
from specflow.kernels.simd import (
    GROUP,
    INLINED,
    Vector,
    add,
    group_at,
    multiply,
    prefetch,
    store,
    times,
)

ENLARGED = 1e12
"""The terms left out are scaled by this, since squares that underflow are slow."""

_STRIDE = 128
_LINE = 16
_PREFETCHED = 32 * _LINE


@vectorised
def locate(
    features: Array, origin: Array, frame: Array, corner: Array, side: float, counts: Array
) -> tuple[Array, Array, Array]:
    """Each pixel's cell, its offset from that cell's middle, and the Gaussian of the offset."""
    axes, count = features.shape
    offsets = np.empty((axes, count), np.float32)
    squares, index, place = np.zeros(count), np.zeros(count), np.empty(count)
    outside = 1.0
    for axis in range(axes):
        place.fill(-corner[axis])
        for column in range(axes):
            row, zero, factor = features[column], origin[column], frame[axis, column]
            for pixel in range(count):
                place[pixel] += factor * (row[pixel] - zero)
        inverse, most, out = 1 / side, float(counts[axis]), offsets[axis]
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
    for pixel in range(count):
        squares[pixel] = exp(-0.5 * squares[pixel])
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
    middles: Array, centres: Array, weights: Array, steps: Array, exposure: Array, out: Array
) -> Array:
    """Fill `out` with the (terms, outputs) about each of `middles`; return rounding errors."""
    axes, total = centres.shape
    terms, outputs = len(steps), len(weights)
    gaps, values = np.empty((axes, _STRIDE)), np.empty((terms, _STRIDE))
    series, rounding = np.empty((terms, outputs)), np.zeros(len(middles))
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
        for index, value in enumerate(series.ravel()):
            out[cell, index] = value
            rounding[cell] += abs(value) * exposure[index]
    return rounding


@register_jitable(**INLINED)
def _four_series(
    pool: Array, starts: Array, lane: int, skip: int, powers: Array, terms: int, outputs: int
) -> tuple[Vector, Vector, Vector, Vector]:
    """A group of outputs for four pixels from `lane` on, less the constant terms."""
    one = two = three = four = times(group_at(pool, 0), 0)
    first, second = starts[np.uintp(lane)] + skip, starts[np.uintp(lane + 1)] + skip
    third, fourth = starts[np.uintp(lane + 2)] + skip, starts[np.uintp(lane + 3)] + skip
    for term in range(terms - 1, 0, -1):  # small terms first, so that large ones are rounded least
        at, power = term * outputs, term * GROUP + lane
        one = add(one, times(group_at(pool, first + at), powers[np.uintp(power)]))
        two = add(two, times(group_at(pool, second + at), powers[np.uintp(power + 1)]))
        three = add(three, times(group_at(pool, third + at), powers[np.uintp(power + 2)]))
        four = add(four, times(group_at(pool, fourth + at), powers[np.uintp(power + 3)]))
    return one, two, three, four


@vectorised
def evaluate(
    slots: Array, offsets: Array, fade: Array, steps: Array, shares: Array, pool: Array, sums: Array
) -> Array:
    """Fill `sums`, and return the error over the norm that the terms left out can make."""
    outputs, count = sums.shape
    terms, groups = len(steps) - len(shares), -(-outputs // GROUP)
    size, errors, starts = terms * outputs, np.empty(count), np.zeros(GROUP, np.intp)
    powers, near = np.ones((terms, GROUP), np.float32), np.zeros((len(offsets), GROUP), np.float32)
    totals, left_out = (
        np.empty((GROUP * groups, GROUP), np.float32),
        np.empty((1, GROUP), np.float32),
    )
    flat_powers, flat_near, flat_totals = powers.ravel(), near.ravel(), totals.ravel()
    for left in range(0, count, GROUP):
        width = min(GROUP, count - left)
        for lane in range(width):
            pixel = np.uintp(left + lane)
            starts[np.uintp(lane)] = slots[pixel] * size
            for index in range(len(offsets)):
                near[np.uintp(index), np.uintp(lane)] = offsets[np.uintp(index), pixel]
            end = (slots[np.uintp(min(left + lane + GROUP, count - 1))] + 1) * size - 1
            for line in range(0, min(size, _PREFETCHED), _LINE):
                prefetch(pool, end - line)

        squares = times(group_at(flat_near, 0), 0)
        for term in range(1, len(steps)):
            lower, axis = steps[np.uintp(term), 0], steps[np.uintp(term), 1]
            value = multiply(
                group_at(flat_powers, lower * GROUP), group_at(flat_near, axis * GROUP)
            )
            if term < terms:
                store(powers, term, value)
            else:
                value = times(value, shares[np.uintp(term - terms)])
                squares = add(squares, multiply(value, value))
        store(left_out, 0, squares)

        for group in range(groups):
            for lane in range(0, GROUP, 4):
                four = _four_series(pool, starts, lane, group * GROUP, flat_powers, terms, outputs)
                for index in range(4):
                    store(totals, (lane + index) * groups + group, four[index])
        for lane in range(width):
            pixel, start = np.uintp(left + lane), np.uintp(starts[np.uintp(lane)])
            row, factor = np.uintp(lane * groups * GROUP), fade[pixel]
            errors[pixel] = left_out[0, np.uintp(lane)]
            for output in range(np.uintp(outputs)):
                constant = np.float64(pool[start + output])
                sums[output, pixel] = (constant + flat_totals[row + output]) * factor
    return np.sqrt(errors) / ENLARGED
