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
_TINY_ROOT = np.float32(1e-14)  # its square does not underflow, which would be slow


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


@vectorised
def evaluate(
    slots: Array, offsets: Array, fade: Array, steps: Array, shares: Array, pool: Array, sums: Array
) -> Array:
    """Fill `sums`, and return the error over the norm that the terms left out can make."""
    outputs, count = sums.shape
    terms, groups = len(steps) - len(shares), -(-outputs // GROUP)
    size = terms * outputs
    errors, left_out = np.empty(count), np.empty(_TILE, np.float32)
    powers = np.ones((terms, _TILE), np.float32)
    near = np.zeros((len(offsets), _TILE), np.float32)
    totals = np.empty((_TILE * groups, GROUP), np.float32)
    constants = np.empty_like(totals)
    flat_totals, flat_constants = totals.ravel(), constants.ravel()
    for left in range(0, count, _TILE):
        width = min(_TILE, count - left)
        for axis in range(len(offsets)):
            for lane in range(np.uintp(width)):
                near[axis, lane] = offsets[axis, np.uintp(left) + lane]
        for term in range(1, terms):
            earlier, axis = np.uintp(steps[term, 0]), np.uintp(steps[term, 1])
            for lane in range(_TILE):
                powers[np.uintp(term), lane] = powers[earlier, lane] * near[axis, lane]
        left_out.fill(0)
        for index in range(len(shares)):
            earlier, axis = np.uintp(steps[terms + index, 0]), np.uintp(steps[terms + index, 1])
            share = shares[index]
            for lane in range(_TILE):
                value = max(abs(powers[earlier, lane] * near[axis, lane]), _TINY_ROOT)
                left_out[lane] += share * value * value
        for lane in range(np.uintp(width)):
            errors[np.uintp(left) + lane] = np.sqrt(left_out[lane])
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
                store(constants, lane * groups + group, scaled_group(pool, start, 1))
        for output in range(np.uintp(outputs)):
            for lane in range(np.uintp(width)):
                place, pixel = lane * np.uintp(groups * GROUP) + output, np.uintp(left) + lane
                total = np.float64(flat_constants[place]) + flat_totals[place]
                sums[output, pixel] = total * fade[pixel]
    return errors
