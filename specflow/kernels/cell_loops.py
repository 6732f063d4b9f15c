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
    add_to,
    aligned,
    group_at,
    load,
    multiply,
    narrowed,
    prefetch,
    splat,
    store,
    subtract,
    times,
)

ENLARGED = 1e12
"""The terms left out are scaled by this, since squares that underflow are slow."""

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
def look_up(cells: Array, table: Array, visits: Array, patience: int) -> tuple[Array, Array]:
    """Each pixel's slot, and the pixels whose cell has now waited long enough for a series."""
    slots, due, count = np.empty(len(cells), np.int32), np.empty(len(cells), np.intp), 0
    for pixel in range(len(cells)):  # alone in its loop, so that the cache's misses overlap
        slots[pixel] = table[np.uintp(cells[pixel])]
    for pixel in range(len(cells)):
        if slots[pixel] == 0 and cells[pixel] < len(table) - 1:
            if visits[cells[pixel]] < patience:
                visits[cells[pixel]] += 1
            else:
                due[count], count = pixel, count + 1
    return slots, due[:count]


@vectorised
def build(
    middles: Array, centres: Array, weights: Array, steps: Array, exposure: Array
) -> tuple[Array, Array]:
    """The series (cells, terms, outputs) about each of `middles`, and their rounding errors.

    `centres` and `weights` are (blocks, axes or outputs, lanes), padded with weights of zero.
    """
    blocks, axes, lanes = centres.shape
    terms, outputs = len(steps), weights.shape[1]
    gaps, powers, totals = (
        aligned(axes, lanes),
        aligned(terms, lanes),
        aligned(terms * outputs, GROUP),
    )
    centre_rows, weight_rows = centres.reshape(-1, lanes), weights.reshape(-1, lanes)
    series, rounding = np.empty((len(middles), terms, outputs)), np.zeros(len(middles))
    kernels = aligned(blocks, lanes)
    flat_kernels, divisors = kernels.ravel(), np.ones(terms)
    for term in range(1, terms):
        divisors[term] = divisors[steps[term, 0]] * steps[term, 2]
    for cell in range(len(middles)):
        for block in range(blocks):
            square = splat(gaps, 0)
            for axis in range(axes):
                middle = splat(gaps, middles[cell, axis])
                gap = subtract(load(centre_rows, block * axes + axis), middle)
                square = add(square, multiply(gap, gap))
            store(kernels, block, square)
        for index in range(len(flat_kernels)):
            flat_kernels[index] = exp(-0.5 * flat_kernels[index])
        totals.fill(0)
        for block in range(blocks):
            for axis in range(axes):
                middle = splat(gaps, middles[cell, axis])
                store(gaps, axis, subtract(load(centre_rows, block * axes + axis), middle))
            value = load(kernels, block)
            for term in range(terms):
                if term:
                    lower, axis = steps[np.uintp(term), 0], steps[np.uintp(term), 1]
                    value = multiply(load(powers, lower), load(gaps, axis))
                store(powers, term, value)
                for output in range(outputs):
                    weighted = multiply(value, load(weight_rows, block * outputs + output))
                    add_to(totals, term * outputs + output, narrowed(weighted))
        for term in range(terms):
            for output in range(outputs):
                total = 0.0
                for lane in range(GROUP):
                    total += totals[np.uintp(term * outputs + output), lane]
                series[cell, term, output] = total / divisors[term]
                rounding[cell] += abs(series[cell, term, output]) * exposure[term, output]
    return series, rounding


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
            coming = np.uintp(min(left + lane + 2 * GROUP, count - 1))
            end = (slots[coming] + 1) * size - 1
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
            place, start = np.uintp(left + lane), np.uintp(starts[np.uintp(lane)])
            row, factor = np.uintp(lane * groups * GROUP), fade[place]
            errors[place] = np.sqrt(left_out[0, np.uintp(lane)]) * (1 / ENLARGED)
            for output in range(np.uintp(outputs)):
                constant = np.float64(pool[start + output])
                sums[output, place] = (constant + flat_totals[row + output]) * factor
    return errors
