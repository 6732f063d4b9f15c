"""Overviews: each level is made from the stored chunks of the level below."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path

import numpy as np

from specflow.arrays import Array
from specflow.compiling import compiled
from specflow.engine.writer import Chunk, Piece, Placed, Sink

Parents = list[tuple[Chunk, Sequence[Placed]]]


def overview_tasks(
    sink: Sink, level: int, done: Mapping[Chunk, Sequence[Placed]]
) -> Iterator[tuple[Chunk, Parents]]:
    """Each unfinished chunk of a level, with the up to four below it."""
    rows, columns = sink.grid(level)
    for row, column in product(range(rows), range(columns)):
        if (chunk := Chunk(level, row, column)) not in done:
            below = (Chunk(level - 1, 2 * row + y, 2 * column + x) for y in (0, 1) for x in (0, 1))
            yield chunk, [(parent, done[parent]) for parent in below if parent in done]


def overview_block(sink: Sink, folder: Path, chunk: Chunk, parents: Parents) -> Array:
    """The pixels of one overview chunk."""
    spec = sink.spec
    height, width = sink.chunk_shape
    below = np.empty((len(spec.bands), 2 * height, 2 * width), spec.dtype)
    bottom = right = 0
    for parent, placed in parents:
        block = sink.decode([Piece(p.file, p.load(folder), p.offset, p.note) for p in placed])
        top, left = parent.row % 2 * height, parent.column % 2 * width
        below[:, top : top + height, left : left + width] = block
        window = sink.window(parent)
        bottom, right = max(bottom, top + window.height), max(right, left + window.width)
    if spec.classes or spec.quantity == "class":
        return below[:, :bottom:2, :right:2]  # a mean of labels would invent classes
    result = np.empty((len(below), *sink.window(chunk).shape), spec.dtype)
    markers = np.array([spec.nodata, spec.saturation_code], float)  # None becomes NaN
    _halve(below, bottom, right, markers, spec.dtype.kind != "f", result)
    return result


@compiled
def _halve(below: Array, bottom: int, right: int, markers: Array, whole: bool, out: Array) -> None:
    """The mean of the valid cells in each 2 x 2. Without branches, so that it vectorises."""
    nodata, saturated = markers
    for band in range(out.shape[0]):
        if right % 2:
            below[band, :, right] = below[band, :, right - 1]
        for y in range(out.shape[1]):
            upper, lower = below[band, 2 * y], below[band, min(2 * y + 1, bottom - 1)]
            line = out[band, y]
            for x in range(len(line)):
                total, count, last = 0.0, 0.0, np.float64(upper[2 * x])
                for cell in (upper[2 * x], upper[2 * x + 1], lower[2 * x], lower[2 * x + 1]):
                    value = np.float64(cell)
                    is_valid = (value == value) & (value != nodata) & (value != saturated)
                    total += value if is_valid else 0.0
                    count += 1.0 if is_valid else 0.0
                    last = value if is_valid else last
                mean = np.floor(total / count + 0.5) if whole else total / count
                line[x] = mean if (count > 0) & (mean != nodata) else last
