"""A Gaussian expansion over few bands, as a short series about the centre of each cell of a grid.

Pixels of few bands crowd into few cells, so the sum over centres is made once a cell, not once a
pixel. With distances in units of `1 / sqrt(2 gamma)`, a pixel at `e` from its cell's centre `c`,
and `t = |e|**2`:

    f(c + e) = exp(-t / 2) * sum_p e**p * sum_j a[j] k(c, z[j]) (z[j] - c)**p / p!

The terms are orthogonal in the kernel's own space, so stopping after the order n is off by at most
`|f| * sqrt(t**(n + 1) / (n + 1)!)`, where `|f|` is the norm in that space (Heikkinen 2011, 3.36).
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from specflow.arrays import Array
from specflow.kernels.expansion import Expansion, monomial_powers

MOST_BYTES = 192 * 2**20
"""Of series kept for one model. Only the cells that pixels fall in take memory."""

_MOST_FEATURES = 6
_MOST_CELLS = 2**24
_ORDERS = range(3, 9)
_MARGIN = 0.3  # of the centres' range, on each side: images reach further than samples
_LEAST_GAIN = 3
_UNIT = 2.0**-24


@dataclass(frozen=True)
class Grid:
    """A box around the centres, along their principal axes, cut into cells."""

    order: int
    corner: Array
    sides: Array
    counts: Array

    @property
    def terms(self) -> int:
        return math.comb(self.order + len(self.sides), self.order)

    @property
    def cells(self) -> int:
        return math.prod(self.counts.tolist())


class Series:
    """What the series of one expansion share, whatever the grid."""

    def __init__(self, expansion: Expansion) -> None:
        self.expansion = expansion
        (term,) = expansion.mixture.terms
        self.weights = np.ascontiguousarray(term.weight * expansion.coefficients.T)
        centred = expansion.centres - expansion.centres.mean(axis=0)
        axes = np.linalg.eigh(np.einsum("ji,jk->ik", centred, centred))[1]
        self.frame = np.ascontiguousarray(math.sqrt(2 * term.factors[0].gamma) * axes.T)
        self.centres = np.einsum("ij,kj->ik", self.frame, expansion.centres, order="C")

    @classmethod
    def of(cls, expansion: Expansion) -> Series | None:
        """None unless the kernel is one Gaussian over all of a few features."""
        factors = expansion.mixture.factors
        if len(factors) != 1 or expansion.features > _MOST_FEATURES or not len(expansion.centres):
            return None
        (factor,) = factors
        if factor.bands or factor.definition.of != "distance":
            return None
        probes = np.linspace(0, 30, 61)
        values = factor.of_argument(probes / factor.gamma, expansion.features)
        return cls(expansion) if np.allclose(values, np.exp(-probes), 1e-13, 0) else None

    def norms(self, combinations: Array) -> Array:
        """Upper bounds on the norm of each row of `combinations` times the outputs."""
        spread = np.einsum("vk,km->v", np.abs(combinations), np.abs(self.weights))
        squares = np.einsum("vk,kl,vl->v", combinations, self._products, combinations)
        return np.asarray(1.001 * np.sqrt(np.abs(squares) + 1e-14 * spread**2))

    @cached_property
    def _products(self) -> Array:
        weight = self.expansion.mixture.terms[0].weight
        at_centres = self.expansion.kernel_sums(self.expansion.centres.T)
        return np.asarray(weight * np.einsum("km,ml->kl", at_centres, self.expansion.coefficients))

    def rounding(self, order: int) -> tuple[float, float, float]:
        """What float32 adds to the error, over the norm: factors of 1, sqrt(t) and t."""
        features = self.expansion.features
        return (
            1.5 * _UNIT,
            (features + 8) * _UNIT,
            2 * (math.comb(order + features, order) + 4 * order) * _UNIT,
        )

    def choose_grid(self, reach: Callable[[int], float], fill: float, room: float) -> Grid | None:
        """The lowest order whose grid takes at most `room` times `MOST_BYTES`, if any pays.

        `reach(order)` is the t at which the error grows too large, and `fill` the share of a
        cell's squared diagonal that it should be.
        """
        low, extent = self.centres.min(axis=1), np.ptp(self.centres, axis=1)
        corner, extent = low - _MARGIN * extent, (1 + 2 * _MARGIN) * extent
        outputs = len(self.weights)
        for order in _ORDERS:
            if not (limit := min(reach(order), 1.0)) > 1e-12:
                continue
            sides = _sides(extent, limit / fill)
            counts = np.clip(np.ceil(extent / sides), 1, _MOST_CELLS + 1).astype(np.int64)
            grid = Grid(order, corner + (extent - counts * sides) / 2, sides, counts)
            if _LEAST_GAIN * self.series_cost(grid) > self.sum_cost:
                return None
            if grid.cells <= min(_MOST_CELLS, room * MOST_BYTES / (4 * outputs * grid.terms)):
                return grid
        return None

    # Costs are in processor cycles, roughly, and only compared with one another.

    @property
    def sum_cost(self) -> float:
        outputs = np.count_nonzero(self.weights) / self.weights.shape[1]
        return float(self.weights.shape[1] * (20 + self.expansion.features + outputs) / 8)

    def series_cost(self, grid: Grid) -> float:
        return 60 + 1.2 * grid.terms * math.ceil(len(self.weights) / 8)

    def build_cost(self, grid: Grid) -> float:
        return grid.terms * (self.weights.size + self.weights.shape[1]) / 6


def _sides(extent: Array, squared_diagonal: float) -> Array:
    """Equal sides, except that a thinner axis takes one cell and leaves the rest more."""
    sides = np.empty(len(extent))
    for done, axis in enumerate(np.argsort(extent)):
        even = math.sqrt(squared_diagonal / (len(extent) - done))
        sides[axis] = np.clip(extent[axis], even / 4, even)
        squared_diagonal -= sides[axis] ** 2
    return sides


class Cells:
    """The series of a grid's cells, each made when it is first needed. Safe to share by threads.

    With `patience`, a cell waits for that many pixels. What is known then depends on what came
    before, so only a caller whose answers do not depend on that may ask for it.
    """

    def __init__(self, series: Series, grid: Grid, patience: int = 0) -> None:
        from specflow.kernels.simd import GROUP

        self.series, self.grid, self.patience = series, grid, min(patience, 250)
        size = grid.terms * len(series.weights)
        self.capacity = min(grid.cells, MOST_BYTES // (4 * size))
        self.pool = np.zeros((self.capacity + 1) * size + GROUP, np.float32)
        self.slots = np.zeros(grid.cells + 1, np.int32)  # slot 0 is none; the last cell is outside
        self.visits = np.zeros(grid.cells + 1, np.uint8)
        self.used = 0
        self.steps = _steps(len(grid.sides), grid.order)
        self._lock = threading.Lock()

    def __call__(self, features: Array) -> tuple[Array, Array]:
        """The kernels' sums (outputs, n), and each pixel's greatest error over the norm.

        That is infinite for a pixel outside the grid, or in a cell that has no series.
        """
        from specflow.kernels import cell_loops

        series, grid = self.series, self.grid
        box = grid.corner, grid.sides, grid.counts
        cells, offsets, squares = cell_loops.locate(
            np.require(features, float, ["C", "W"]), series.frame, *box
        )
        if self.used < self.capacity:
            self._build(cell_loops.wanted(cells, self.slots, self.visits, self.patience))
        sums = np.empty((len(series.weights), len(cells)))
        bound = (1 / math.factorial(grid.order + 1), *series.rounding(grid.order))
        slots = self.slots[cells]
        return sums, cell_loops.evaluate(
            slots, offsets, squares, self.steps, self.pool, grid.order, bound, sums
        )

    def _build(self, cells: Array) -> None:
        from specflow.kernels import cell_loops

        if not len(cells):
            return
        series, grid = self.series, self.grid
        with self._lock:
            new = np.unique(cells[self.slots[cells] == 0])[: self.capacity - self.used]
            places = np.column_stack(np.unravel_index(new, grid.counts))
            middles = grid.corner + (places + 0.5) * grid.sides
            cell_loops.build(
                middles, series.centres, series.weights, self.steps, self.pool, self.used + 1
            )
            self.slots[new] = self.used + 1 + np.arange(len(new))
            self.used += len(new)


def _steps(features: int, order: int) -> Array:
    """For each monomial: an earlier one, the axis to multiply it by, and that axis's new power."""
    powers = monomial_powers(features, order)
    position = {tuple(power): index for index, power in enumerate(powers.tolist())}
    steps = np.zeros((len(powers), 3), np.intp)
    for index, power in enumerate(powers[1:], start=1):
        axis = np.flatnonzero(power)[-1]
        steps[index] = position[tuple(power - np.eye(features, dtype=int)[axis])], axis, power[axis]
    return steps
