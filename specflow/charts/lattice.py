"""Regions that lie in rows and columns, seen in perspective."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from specflow.arrays import Array
from specflow.charts.grid import project
from specflow.charts.regions import Regions

_AROUND = np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y])
_OFF_CENTRE = 0.2  # of a cell: how far a region may lie from its place
_FEWEST_NEIGHBOURS = 5
_FEWEST_TO_FIT = 8
_MOST_SEEDS = 12
_TOWARDS_AFFINE = 0.05


@dataclass(frozen=True)
class Lattice:
    """Regions, and the whole-numbered cell (n, 2) of each."""

    regions: Regions
    cells: Array

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, index: Array) -> Lattice:
        return Lattice(self.regions.take(index), self.cells[index])

    def homography(self) -> Array:
        """The matrix from cells to pixels, by least squares."""
        middle, centre = self.cells.mean(axis=0), self.regions.centres.mean(axis=0)
        cells, points = self.cells - middle, self.regions.centres - centre
        pitch = np.sqrt((points**2).sum() / (cells**2).sum())
        # A little weight on no perspective settles what one or two rows of cells leave open.
        design = np.vstack([_design(cells, points / pitch), _TOWARDS_AFFINE * np.eye(8)[6:]])
        solution = np.linalg.lstsq(design, np.append(points.T / pitch, [0, 0]))[0]
        fitted = np.append(solution, 1).reshape(3, 3)
        return np.asarray(_scaling(pitch, centre) @ fitted @ _scaling(1, -middle))

    def misplacement(self) -> Array:
        """How far each region lies from its place, in cells."""
        places = project(np.linalg.inv(self.homography()), self.regions.centres)
        return np.asarray(np.linalg.norm(places - self.cells, axis=1))

    def without_strays(self) -> Lattice:
        """Without the regions that lie off their places, as those do that are partly hidden."""
        kept = self
        while len(kept) > max(0.7 * len(self), _FEWEST_TO_FIT):
            gaps = kept.misplacement()
            if gaps.max() < 2 * np.median(gaps) + 0.01:
                break
            kept = kept.take(np.argsort(gaps)[:-1])
        return kept

    def uncertainty(self, places: Array) -> float:
        """The greatest standard error of `places` (n, 2), in cells."""
        variance = (self.misplacement() ** 2).sum() / (2 * len(self) - 8)
        known, asked = _design(self.cells, self.cells), _design(places, places)
        leverage = (asked @ np.linalg.pinv(known)) ** 2
        return float(np.sqrt(variance * leverage.sum(axis=1).max()))


def _design(cells: Array, points: Array) -> Array:
    """The linear equations of a homography's eight numbers: those for x, then those for y."""
    design = np.zeros((2, len(cells), 8))
    design[0, :, :2] = design[1, :, 3:5] = cells
    design[0, :, 2] = design[1, :, 5] = 1
    design[..., 6:] = -points.T[..., None] * cells
    return design.reshape(-1, 8)


def _scaling(factor: float, shift: Array) -> Array:
    return np.array([[factor, 0, shift[0]], [0, factor, shift[1]], [0, 0, 1]])


def lattices(regions: Regions, reach: int) -> Iterator[Lattice]:
    """Lattices among regions of about one size, each within `reach` cells of where it began."""
    is_used, tried = np.zeros(len(regions), bool), 0
    for seed, steps in _seeds(regions):
        if is_used[seed]:
            continue
        matrix = np.vstack([np.column_stack([*steps, regions.centres[seed]]), [0, 0, 1]])
        lattice, members = _grown(regions, matrix, reach)
        # Seeds nearby would give the same cells, but a sheared lattice must not use up a chart.
        is_used[members[np.abs(lattice.cells).max(axis=1) <= 1]] = True
        yield lattice
        if (tried := tried + 1) == _MOST_SEEDS:
            return


def _seeds(regions: Regions) -> Iterator[tuple[int, Array]]:
    """Regions amid a lattice, with its two steps. Those most unlike their neighbours come first."""
    from scipy.spatial import KDTree

    centres, each = regions.centres, np.arange(len(regions))
    if len(regions) <= len(_AROUND):
        return
    tree = KDTree(centres)
    lengths, nearest = (found[:, 1:] for found in tree.query(centres, 7))
    steps = centres[nearest] - centres[:, None]
    cosines = np.einsum("nki,ni->nk", steps, steps[:, 0]) / (lengths * lengths[:, :1] + 1e-9)
    basis = np.stack([steps[:, 0], steps[each, (np.abs(cosines) < 0.6).argmax(axis=1)]], axis=1)
    cover = np.abs(np.linalg.det(basis)) / regions.areas
    seeds = np.flatnonzero((cover > 0.9) & (cover < 16))
    gaps, others = tree.query(centres[seeds, None] + _AROUND @ basis[seeds])
    is_there = gaps < _OFF_CENTRE * lengths[seeds, :1]
    own, theirs = regions.values[seeds, None], regions.values[others]
    contrast = (np.abs(own - theirs) / (np.abs(own) + np.abs(theirs) + 1e-30)).max(axis=2)
    order = np.argsort(-(np.minimum(contrast, 0.2) * is_there).sum(axis=1), kind="stable")
    for seed in seeds[order][is_there[order].sum(axis=1) >= _FEWEST_NEIGHBOURS]:
        yield seed, basis[seed]


def _grown(regions: Regions, matrix: Array, reach: int) -> tuple[Lattice, Array]:
    """The lattice about the cell (0, 0) of `matrix`, and the positions of its regions."""
    radius = 1.0
    while True:
        places = project(np.linalg.inv(matrix), regions.centres)
        cells = places.round()
        gaps = np.linalg.norm(places - cells, axis=1)
        members = np.flatnonzero((gaps < _OFF_CENTRE) & (np.abs(cells).max(axis=1) <= radius))
        members = members[np.argsort(gaps[members])]
        members = members[np.unique(cells[members] @ (1, 1j), return_index=True)[1]]
        lattice = Lattice(regions.take(members), cells[members].astype(int))
        if radius > reach or len(lattice) < 4:
            return lattice, members
        matrix, radius = lattice.homography(), 1.3 * radius + 0.7
