"""The compiled evaluator. It works across pixels, a fixed and padded tile at a time.

Every sum runs in one order, so a pixel's value does not depend on its neighbours or its chunk.
"""

import numpy as np
from numba.extending import register_jitable

from specflow.arrays import Array
from specflow.kernels import simd
from specflow.kernels.loops import loop_address, vectorised
from specflow.kernels.program import BLOCK, FIRST_VIEW, FOLD, LOOP, VALUES, Program, Tables
from specflow.kernels.simd import add, add_to, call_loop, load, multiply, splat, store, subtract


@register_jitable(**simd.INLINED)
def _products(
    matrix: Array, row: int, tile: Array, first: int, start: int, stop: int
) -> tuple[simd.Vector, simd.Vector]:
    """Two rows of `matrix[:, start:stop] @ tile[first + start : first + stop]`."""
    upper = lower = splat(tile, 0)
    for column in range(np.uintp(start), np.uintp(stop)):
        pixels = load(tile, first + np.intp(column))
        upper = add(upper, multiply(pixels, splat(tile, matrix[np.uintp(row), column])))
        lower = add(lower, multiply(pixels, splat(tile, matrix[np.uintp(row + 1), column])))
    return upper, lower


@register_jitable(**simd.INLINED)
def _distances(
    centres: Array, row: int, tile: Array, first: int, start: int, stop: int
) -> tuple[simd.Vector, simd.Vector]:
    """As `_products`, but summing squared differences."""
    upper = lower = splat(tile, 0)
    for column in range(np.uintp(start), np.uintp(stop)):
        pixels = load(tile, first + np.intp(column))
        gap = subtract(pixels, splat(tile, centres[np.uintp(row), column]))
        upper = add(upper, multiply(gap, gap))
        gap = subtract(pixels, splat(tile, centres[np.uintp(row + 1), column]))
        lower = add(lower, multiply(gap, gap))
    return upper, lower


@register_jitable(**simd.INLINED)
def _copy(
    source: Array,
    origin: tuple[int, int],
    target: Array,
    to: tuple[int, int],
    size: tuple[int, int],
) -> None:
    """Copy a rectangle. Unsigned indices spare numba's test for negative ones."""
    for row in range(size[0]):
        for lane in range(np.uintp(size[1])):
            value = source[np.uintp(origin[0] + row), np.uintp(origin[1]) + lane]
            target[np.uintp(to[0] + row), np.uintp(to[1]) + lane] = value


@register_jitable(**simd.INLINED)
def _fill_arguments(tables: Tables, base: int, tile: Array, pixels: int) -> None:
    """Each view's distances or dot products, between the pixels and the centres from `base` on."""
    centres, spans, shares, opening = tables.centres, tables.spans, tables.shares, tables.opening
    for span in range(len(spans)):
        start, stop, by_differences = spans[span, 0], spans[span, 1], spans[span, 2]
        for row in range(0, BLOCK, 2):
            if by_differences:
                upper, lower = _distances(centres, base + row, tile, pixels, start, stop)
            else:
                upper, lower = _products(centres, base + row, tile, pixels, start, stop)
            for view in range(len(opening)):
                share, slot = splat(tile, shares[span, view]), (FIRST_VIEW + view) * BLOCK
                if span == opening[view]:
                    store(tile, slot + row, multiply(share, upper))
                    store(tile, slot + row + 1, multiply(share, lower))
                elif shares[span, view]:
                    add_to(tile, slot + row, multiply(share, upper))
                    add_to(tile, slot + row + 1, multiply(share, lower))


@register_jitable(**simd.INLINED)
def _apply_kernels(tables: Tables, addresses: Array, base: int, tile: Array, pixels: int) -> None:
    """Run the instructions, which leave the mixture's values in the slot `VALUES`."""
    instructions, numbers, lanes = tables.instructions, tables.numbers, tile.shape[1]
    for step in range(len(instructions)):
        kind, loop = instructions[step, 0], addresses[instructions[step, 1]]
        source, target = instructions[step, 2], instructions[step, 3] * BLOCK
        gamma, weight, mode = numbers[step, 0], numbers[step, 1], instructions[step, 4]
        if kind == LOOP:
            call_loop(loop, tile, (source * BLOCK, target), BLOCK * lanes, (gamma, weight), mode)
        elif kind == FOLD:
            for row in range(BLOCK):
                add_to(tile, target + row, load(tile, source * BLOCK + row))
        else:
            for row in range(BLOCK):
                centre = tables.centres[base + row, source]
                call_loop(
                    loop, tile, (pixels + source, target + row), lanes, (centre, weight), mode
                )


@vectorised
def _expand(
    operands: Array, tables: Tables, addresses: Array, tile: Array, totals: Array, out: Array
) -> None:
    coefficients, outputs, starts = tables.coefficients, tables.outputs, tables.block_starts
    lanes = tile.shape[1]
    pixels = (FIRST_VIEW + len(tables.opening)) * BLOCK  # The row of the tile where they start.
    for left in range(0, operands.shape[1], lanes):
        count = min(lanes, operands.shape[1] - left)
        _copy(operands, (0, left), tile, (pixels, 0), (len(operands), count))
        totals.fill(0)
        for block in range(len(starts) - 1):
            _fill_arguments(tables, block * BLOCK, tile, pixels)
            _apply_kernels(tables, addresses, block * BLOCK, tile, pixels)
            for row in range(starts[block], starts[block + 1], 2):
                upper, lower = _products(coefficients, row, tile, VALUES * BLOCK, 0, BLOCK)
                add_to(totals, outputs[row], upper)
                add_to(totals, outputs[row + 1], lower)
        _copy(totals, (0, 0), out, (0, left), (len(out), count))


@vectorised
def _multiply(matrix: Array, values: Array, tile: Array, out: Array) -> None:
    depth, lanes = len(values), tile.shape[1]
    for left in range(0, values.shape[1], lanes):
        count = min(lanes, values.shape[1] - left)
        _copy(values, (0, left), tile, (0, 0), (depth, count))
        for row in range(0, len(matrix), 2):
            upper, lower = _products(matrix, row, tile, 0, 0, depth)
            store(tile, depth + row, upper)
            store(tile, depth + row + 1, lower)
        _copy(tile, (depth, 0), out, (0, left), (len(out), count))


def _tile(rows: int, precision: np.dtype[np.floating], lanes: int | None = None) -> Array:
    """Zeroed scratch whose rows start on cache lines."""
    width = lanes or simd.VECTOR_BYTES // precision.itemsize
    raw = np.zeros(rows * width * precision.itemsize + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + len(raw) - 64].view(precision).reshape(rows, width)


class Evaluator:
    """A program bound to this process's compiled loops. It may be called from many threads."""

    def __init__(self, program: Program) -> None:
        self.program = program
        features = program.centres.shape[1]
        self.addresses = np.array(
            [
                loop_address(f.definition, tuple(f.settled(features).values()), program.precision)
                for f in program.mixture.factors
            ],
            np.intp,
        )

    def __call__(self, features: Array) -> Array:
        """The sums (outputs, n), in float64, for features (d, n)."""
        program = self.program
        operands = program.operands(features)
        outputs = program.coefficients.shape[1]
        tile = _tile((FIRST_VIEW + len(program.views)) * BLOCK + len(operands), operands.dtype)
        totals = _tile(outputs + 1, np.dtype(np.float64), tile.shape[1])
        out = np.empty((outputs, features.shape[1]))
        _expand(operands, program.tables, self.addresses, tile, totals, out)
        return out


def multiply_matrix(matrix: Array, values: Array) -> Array:
    """`matrix @ values` in the precision of `values`."""
    even = np.zeros((len(matrix) + len(matrix) % 2, len(values)), values.dtype)
    even[: len(matrix)] = matrix
    out = np.empty((len(matrix), values.shape[1]), values.dtype)
    _multiply(even, values, _tile(len(values) + len(even), values.dtype), out)
    return out
