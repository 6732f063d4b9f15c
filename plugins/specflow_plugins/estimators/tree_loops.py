"""The compiled walk through decision trees. Imported late, because numba is slow to load.

A tile of pixels goes down a tree together, a level at a time, with no branch that depends on one
pixel. The top levels have so few nodes that it is quicker to test them all, in vectors.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

import specflow as sf

TILE = 1056
"""The pixels of a tile. Rows whose length is a power of two would compete for cache lines."""
TOP_LEVELS = 6
ROW_STEP = 8
"""Rows of values are padded to a multiple of this, and added so many at a time."""

_LANES = 32
_TOP_SPLITS = 2**TOP_LEVELS - 1


def _pointer(builder: Any, data: Any, index: Any, lanes: int) -> Any:
    vector = ir.VectorType(data.type.pointee, lanes)
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _operands(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """An intrinsic's arguments, with each array as a pointer to its first element."""
    return [
        context.make_array(kind)(context, builder, value).data
        if isinstance(kind, types.Array)
        else value
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


@intrinsic
def _add_step(typing: Any, sums: Any, at: Any, values: Any, start: Any) -> Any:
    """`sums[at:][:ROW_STEP] += values[start:][:ROW_STEP]`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        sums, at, values, start = _operands(context, builder, signature, arguments)
        target = _pointer(builder, sums, at, ROW_STEP)
        more = builder.load(_pointer(builder, values, start, ROW_STEP), align=8)
        builder.store(builder.fadd(builder.load(target, align=8), more), target, align=8)

    return types.void(sums, types.uintp, values, types.uintp), build


@intrinsic
def _pass_top(typing: Any, nodes: Any, tile: Any, start: Any, rows: Any, limits: Any) -> Any:
    """Set a vector of `nodes` from `start` on to where those pixels leave a tree's top levels.

    Slot `s` has the children `2s + 1` and `2s + 2`. `rows` holds the offset of each split's band,
    and then the nodes below the last level.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        nodes, tile, start, rows, limits = _operands(context, builder, signature, arguments)
        pixels, zero = builder.gep(tile, [start]), ir.IntType(32)(0)

        def element(data: Any, slot: int) -> Any:
            return builder.load(builder.gep(data, [start.type(slot)]))

        def repeated(value: Any) -> Any:
            one = builder.insert_element(ir.VectorType(value.type, _LANES)(None), value, zero)
            return builder.shuffle_vector(one, one, ir.VectorType(zero.type, _LANES)(None))

        def reached(slot: int) -> Any:
            if slot >= _TOP_SPLITS:
                return repeated(element(rows, slot))
            left, right = reached(2 * slot + 1), reached(2 * slot + 2)
            row = builder.zext(element(rows, slot), start.type)
            values = builder.load(_pointer(builder, pixels, row, _LANES), align=4)
            is_above = builder.fcmp_ordered(">", values, repeated(element(limits, slot)))
            return builder.select(is_above, right, left)

        builder.store(reached(0), _pointer(builder, nodes, start, _LANES), align=4)

    return types.void(nodes, tile, types.uintp, rows, limits), build


@sf.compiled
def add_leaves(
    pixels: sf.Array, tables: Any, decisive_leads: sf.Array, tile: sf.Array, sums: sf.Array
) -> None:
    """Add to each row of `sums` the values of the leaves that a column of `pixels` reaches.

    `tile` is working memory, (bands, TILE). After each tree, a pixel whose largest sum is ahead by
    more than that tree's `decisive_leads` sees no further trees.
    """
    index: Any = np.uintp  # with unsigned indices, numba makes no test for negative ones
    top_rows, top_limits, rows, limits, children, values = tables
    cells, leaves, width = tile.ravel(), index(len(values)), index(values.shape[1])
    nodes, moving = np.empty(TILE, np.uint32), np.empty(TILE, np.uint32)
    owners = np.empty(TILE, index)

    def step(place: Any, kept: Any) -> Any:
        """Every pixel is written to `moving`, but only one that is at a split keeps its place."""
        node = index(nodes[place])
        is_above = cells[place + index(rows[node])] > limits[node]
        nodes[place] = child = children[node + node + index(is_above)]
        moving[kept] = place
        return kept + index(child >= leaves)

    def reach_leaves(count: Any) -> None:
        kept = index(0)
        for place in range(count):
            kept = step(place, kept)
        while kept:
            count, kept = kept, index(0)
            for turn in range(count):
                kept = step(index(moving[turn]), kept)

    def lead(owner: Any) -> float:
        first = second = -np.inf
        for total in sums[owner]:
            first, second = max(first, total), max(second, min(first, total))
        return first - second

    def drop_decided(count: int, decisive: float) -> int:
        """Fill the places of decided pixels from the end, and return how many are left."""
        for place in range(count - 1, -1, -1):
            if lead(owners[place]) > decisive:
                count -= 1
                owners[place] = owners[count]
                for band in range(len(tile)):
                    tile[band, place] = tile[band, count]
        return count

    for begin in range(0, len(sums), TILE):
        count = min(TILE, len(sums) - begin)
        for band in range(len(tile)):
            for place in range(index(count)):
                tile[band, place] = pixels[band, index(begin) + place]
        owners[:] = np.arange(begin, begin + TILE)
        for tree in range(len(top_rows)):
            own_rows, own_limits = top_rows[tree], top_limits[tree]
            for start in range(0, count, _LANES):
                _pass_top(nodes, tile, index(start), own_rows, own_limits)
            if own_rows[_TOP_SPLITS:].max() >= leaves:  # A shallow tree ends in its top levels.
                reach_leaves(index(count))
            for column in range(index(0), width, index(ROW_STEP)):
                for place in range(index(count)):
                    leaf = index(nodes[place])
                    _add_step(sums, owners[place] * width + column, values, leaf * width + column)
            if decisive_leads[tree] < np.inf:
                count = drop_decided(count, decisive_leads[tree])
