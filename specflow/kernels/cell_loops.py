"""The compiled loops behind `cells`."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from specflow.arrays import Array
from specflow.kernels.kernel import exp
from specflow.kernels.loops import vectorised
from specflow.kernels.simd import (
    GROUP,
    INLINED,
    NARROW,
    add,
    add_to,
    aligned,
    group_at,
    load,
    multiply,
    narrowed,
    prefetch,
    put_group,
    splat,
    store,
    subtract,
    times,
)

BARRED = -1
"""In place of a slot: the cell is never to have a series."""
ENLARGED = 1e12
"""The terms left out are scaled by this, since squares that underflow are slow."""
_AHEAD = 512  # A series is prefetched this many numbers ahead.


@vectorised
def locate(
    features: Array, origin: Array, frame: Array, corner: Array, side: float, counts: Array
) -> tuple[Array, Array, Array]:
    """Each pixel's cell, its offset from the middle in half sides, and the offset's Gaussian."""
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
            out[pixel] = offset * (2 * inverse)
            squares[pixel] += offset * offset
        outside *= most
    cells = np.empty(count, np.intp)
    for pixel in range(count):
        cells[pixel] = min(index[pixel], outside)
    for pixel in range(count):
        squares[pixel] = exp(-0.5 * squares[pixel])
    return cells, offsets, squares


@vectorised
def look_up(cells: Array, table: Array, visits: Array, min_visits: int) -> tuple[Array, Array]:
    """Each pixel's slot, and the pixels whose cell has now waited long enough for a series."""
    slots, due, count = np.empty(len(cells), np.int32), np.empty(len(cells), np.intp), 0
    for pixel in range(len(cells)):  # In a loop of their own, the cache misses overlap.
        slots[pixel] = table[np.uintp(cells[pixel])]
    for pixel in range(len(cells)):
        if slots[pixel] == BARRED:
            slots[pixel] = 0
        elif slots[pixel] == 0:
            if visits[cells[pixel]] < min_visits:
                visits[cells[pixel]] += 1
            else:
                due[count], count = pixel, count + 1
    return slots, due[:count]


@register_jitable(**INLINED)
def _gaussians(middle: Array, centre_rows: Array, kernels: Array, flat_kernels: Array) -> None:
    """Fill `kernels` with the Gaussian of each centre's distance from `middle`."""
    for block in range(len(kernels)):
        square = splat(kernels, 0)
        for axis in range(len(middle)):
            centre = load(centre_rows, block * len(middle) + axis)
            gap = subtract(centre, splat(kernels, middle[axis]))
            square = add(square, multiply(gap, gap))
        store(kernels, block, square)
    for index in range(len(flat_kernels)):
        flat_kernels[index] = exp(-0.5 * flat_kernels[index])


@vectorised
def build(middles: Array, centres: Array, weights: Array, steps: Array) -> Array:
    """The moments (cells, outputs, terms) of the weighted kernels about each of `middles`.

    `centres` and `weights` are (blocks, axes or outputs, lanes), padded with weights of zero.
    """
    blocks, axes, lanes = centres.shape
    terms, outputs = len(steps), weights.shape[1]
    gaps, powers, totals = (
        aligned(axes, lanes),
        aligned(terms, lanes),
        aligned(terms * outputs, NARROW),
    )
    centre_rows, weight_rows = centres.reshape(-1, lanes), weights.reshape(-1, lanes)
    moments = np.empty((len(middles), outputs, terms))
    kernels = aligned(blocks, lanes)
    flat_kernels = kernels.ravel()
    # One against one, a block of support vectors adds only to the pairs of its own class.
    is_used = np.abs(weights).sum(axis=2) > 0
    for cell in range(len(middles)):
        _gaussians(middles[cell], centre_rows, kernels, flat_kernels)
        totals.fill(0)
        for block in range(blocks):
            for axis in range(axes):
                middle = splat(gaps, middles[cell, axis])
                store(gaps, axis, subtract(load(centre_rows, block * axes + axis), middle))
            store(powers, 0, load(kernels, block))
            for term in range(1, terms):
                lower, axis = steps[np.uintp(term), 0], steps[np.uintp(term), 1]
                store(powers, term, multiply(load(powers, lower), load(gaps, axis)))
            for output in range(outputs):
                weight = load(weight_rows, block * outputs + output)
                for term in range(terms if is_used[block, output] else 0):
                    add_to(
                        totals,
                        output * terms + term,
                        narrowed(multiply(load(powers, term), weight)),
                    )
        for term in range(terms):
            for output in range(outputs):
                total = 0.0
                for lane in range(NARROW):
                    total += totals[np.uintp(output * terms + term), lane]
                moments[cell, output, term] = total
    return moments


@vectorised
def sort_by_slot(slots: Array, offsets: Array, capacity: int) -> tuple[Array, Array, Array]:
    """Where each slot's pixels start, where each pixel goes, and the offsets in that order."""
    starts, places = np.zeros(capacity + 3, np.intp), np.empty(len(slots), np.uint32)
    for pixel in range(len(slots)):
        starts[np.uintp(slots[pixel] + 2)] += 1
    starts = np.cumsum(starts)
    for pixel in range(len(slots)):
        following = np.uintp(slots[pixel] + 1)
        places[pixel] = starts[following]
        starts[following] += 1
    ordered = np.zeros((len(offsets), len(slots) + GROUP), np.float32)
    for axis in range(len(offsets)):
        for pixel in range(len(slots)):
            ordered[axis, places[pixel]] = offsets[axis, pixel]
    return starts[:-1], places, ordered


@register_jitable(**INLINED)
def _power(powers: Array, near: Array, steps: Array, term: int) -> Any:
    lower, axis = np.intp(steps[np.uintp(term), 0]), np.intp(steps[np.uintp(term), 1])
    return multiply(group_at(powers, lower * GROUP), group_at(near, axis * GROUP))


@register_jitable(**INLINED)
def _truncation(powers: Array, near: Array, steps: Array, shares: Array) -> Any:
    """The square of the truncation error, which sums the squares of the frontier's terms."""
    one = two = three = four = times(group_at(near, 0), 0)
    for index in range(len(shares)):
        value = _power(powers, near, steps, len(steps) - len(shares) + index)
        value = times(value, shares[np.uintp(index)])
        one, two, three, four = two, three, four, add(one, multiply(value, value))
    return add(add(one, two), add(three, four))


@register_jitable(**INLINED)
def _add_term(totals: Any, powers: Array, series: Array, term: int) -> Any:
    power, row = group_at(powers, term * GROUP), np.uintp(len(series) - 1 - term)
    return (
        add(totals[0], times(power, series[row, 0])),
        add(totals[1], times(power, series[row, 1])),
        add(totals[2], times(power, series[row, 2])),
    )


@register_jitable(**INLINED)
def _three_series(powers: Array, series: Array) -> tuple[Any, Any]:
    """Three outputs for a group of pixels, from `series` (terms from the last, 3), in two halves.

    With two sums in turn, neither waits for its last addition.
    """
    zero = times(group_at(powers, 0), 0)
    odd = even = zero, zero, zero
    for term in range(len(series) - 1, 0, -2):
        prefetch(series, 3 * (len(series) - term) + _AHEAD)
        even, odd = _add_term(even, powers, series, term), _add_term(odd, powers, series, term - 1)
    return odd, _add_term(even, powers, series, 0) if len(series) % 2 else even


@vectorised
def evaluate(starts: Array, offsets: Array, steps: Array, shares: Array, pool: Array) -> Array:
    """For pixels in order of slot: each output, and last the square of the truncation error.

    A group that runs past its cell's pixels writes nonsense there, which the next cell replaces.
    """
    _, trios, terms, _ = pool.shape
    axes, width = offsets.shape
    found = np.empty((3 * trios + 1, width), np.float32)
    found[:, : starts[1]] = 0
    powers = aligned(terms + axes, GROUP // 2).ravel().view(np.float32)
    near, flat_offsets, flat_found = powers[terms * GROUP :], offsets.ravel(), found.ravel()
    powers[:GROUP] = 1
    for slot in range(1, len(starts) - 1):
        for left in range(starts[slot], starts[slot + 1], GROUP):
            for axis in range(axes):
                put_group(near, axis * GROUP, group_at(flat_offsets, axis * width + left))
            for term in range(1, terms):
                put_group(powers, term * GROUP, _power(powers, near, steps, term))
            square = _truncation(powers, near, steps, shares)
            put_group(flat_found, 3 * trios * width + left, square)
            for trio in range(trios):
                odd, even = _three_series(powers, pool[slot, trio])
                for index in range(3):
                    total = add(odd[index], even[index])
                    put_group(flat_found, (3 * trio + index) * width + left, total)
    return found


@vectorised
def restore(
    found: Array, places: Array, envelope: Array, slots: Array, rounding: Array, outputs: int
) -> tuple[Array, Array]:
    """What `evaluate` found, in the pixels' own order: the sums, and their greatest error."""
    sums, errors = np.empty((outputs, len(places))), np.empty(len(places))
    for output in range(outputs):
        for pixel in range(len(places)):
            sums[output, pixel] = found[output, places[pixel]] * envelope[pixel]
    truncation = np.sqrt(found[-1]) * np.float32(1 / ENLARGED)
    for pixel in range(len(places)):
        errors[pixel] = truncation[places[pixel]] + rounding[np.uintp(slots[pixel])]
    return sums, errors
