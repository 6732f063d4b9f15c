"""Where samples lie, and their groups by place. Samples are sorted by their object."""

from typing import Any

import numpy as np

from specflow.arrays import Array
from specflow.graphs import connected_components
from specflow.raster.crs import reproject
from specflow.raster.spec import RasterSpec
from specflow.validation import overlap
from specflow.vector.coverage import to_map
from specflow.vector.placing import unit_lengths
from specflow.vector.quota import Candidates, run_lengths

_SLICES = 5
_BLOCK_ROWS = 10**7


class Places:
    """The `positions` (n, 2) of samples from several scenes, on the map of the first."""

    def __init__(self, drawn: Candidates, specs: list[RasterSpec]) -> None:
        self.scenes, self.specs, self.crs = drawn.scenes, specs, specs[0].crs
        self.positions = np.empty_like(drawn.places)
        for number, spec in enumerate(specs):
            points = to_map(drawn.places[here := drawn.scenes == number], spec)
            self.positions[here] = reproject(points, spec.crs, self.crs)
        grid = specs[0].transform
        self.pixel = np.hypot([grid.a, grid.b], [grid.d, grid.e]) if grid else np.ones(2)

    def metres(self) -> Array:
        return np.asarray(self.positions * unit_lengths(self.crs, self.positions[:, 1].mean()))

    def cells(self) -> Array:
        """For each sample, the pixel-sized cell of the map that it lies in, numbered from 0."""
        return np.unique(overlap.cell_hashes(self.positions, self.pixel), return_inverse=True)[1]

    def in_first_scene(self) -> Array:
        """Which samples are of the first scene that has one at their place."""
        cells, first = self.cells(), np.full(len(self.scenes), len(self.specs))
        np.minimum.at(first, cells, self.scenes)
        return np.asarray((self.scenes == first[cells]) | (self.specs[0].transform is None))

    def provenance(self, pixels_in_means: Array | None) -> dict[str, Any]:
        """What a model keeps in order to know the places that it was trained on."""
        origins = [(spec.transform.c, spec.transform.f) for spec in self.specs if spec.transform]
        if len(origins) < len(self.specs):
            return {}
        phases = np.unique((np.array(origins) / self.pixel).round(3) % 1, axis=0).round(3)
        cell = self.pixel
        if pixels_in_means is not None:  # a mean stands for the middle of its polygon
            cell = cell * max(np.sqrt(np.median(pixels_in_means[pixels_in_means > 0])) / 4, 1)
        return {overlap.GROUND: {"crs": self.crs, "cell": cell.tolist(), "phases": phases.tolist()}}


def _boxes(owners: Array, points: Array) -> tuple[Array, Array]:
    """For each sample, the low and the high corner of the box around its object's samples."""
    starts, counts = run_lengths(owners)
    low, high = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
    return np.repeat(low, counts, axis=0), np.repeat(high, counts, axis=0)


def joined_by_place(groups: Array, drawn: Candidates) -> Array:
    """`groups`, in which those that share a pixel have become one."""
    places = np.column_stack([drawn.scenes, drawn.places])
    _, first, place = np.unique(places, axis=0, return_index=True, return_inverse=True)
    if len(first) == len(places):
        return groups
    names, own = np.unique(groups, return_inverse=True)
    joined = connected_components(len(names), np.column_stack([own, own[first][place.ravel()]]))
    return np.asarray(names[np.unique(joined, return_index=True)[1]][joined[own]])


def square_blocks(owners: Array, points: Array) -> Array:
    """The unit square that each point is in. An object that would fit in one is not divided."""
    low, high = _boxes(owners, points)
    is_small = (high - low < 1).all(axis=1, keepdims=True)
    squares = np.floor(np.where(is_small, (low + high) / 2, points))
    # Numbered by place, so that tables from several scenes agree on their groups.
    return np.asarray(squares.astype(np.int64) @ [_BLOCK_ROWS, 1])


def slices(owners: Array, points: Array) -> Array:
    """Each object in a few slices across its longer side."""
    low, high = _boxes(owners, points)
    longer = np.arange(len(points)), np.argmax(high - low, axis=1)
    along = (points - low)[longer] / np.maximum((high - low)[longer], 1e-300)
    return np.asarray(owners * _SLICES + np.minimum(along * _SLICES, _SLICES - 1).astype(int) + 1)
