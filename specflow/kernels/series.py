"""A Gaussian expansion over few bands, as a short series about the middle of each cell of a grid.

With distances in units of `1 / sqrt(2 gamma)`, a pixel at `e` from its cell's middle `c` has

    f(c + e) = exp(-|e|**2 / 2) * sum_p e**p * sum_j a[j] k(c, z[j]) (z[j] - c)**p / p!

over all powers `p` (Heikkinen 2011, 3.36). The terms are orthogonal in the kernel's own space, so
keeping only some is off by at most `|f| * sqrt(sum_q e**(2 q) / q!)`, where `|f|` is the norm in
that space, and `q` runs over the frontier: the lowest powers that were left out.
"""

from __future__ import annotations

import heapq
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from specflow.arrays import Array
from specflow.kernels.expansion import Expansion

MOST_BYTES = 192 * 2**20
"""The limit on one model's series. Only the cells that pixels fall in take memory."""

_MOST_FEATURES = 8
_MOST_CELLS = 2**22
_MOST_SERIES = 2**15
_MOST_TERMS = 1000
_SIDES = 0.8 * 0.8 ** np.arange(16)
_MARGIN = 0.5  # Images reach further than samples, so the grid grows by this share on each side.
_SPREAD = 2.0  # Along an axis thinner than a cell, pixels spread this many times as far as centres.
_OUTLIERS = 0.005  # This share of the centres at each end does not stretch the grid.
_PROBES, _SCATTER = 8000, 0.1  # Probes stand in for pixels: they are centres with this much noise.
_BLUR = 0.4  # Pixels stray this share of the centres' spread from them.
_PIXELS = 3e7  # Grids are chosen for a job of this size.
_AT_A_TIME = 32_000  # About this many pixels share the cells that one batch visits.
_LEAST_GAIN = 2

Power = tuple[int, ...]


@dataclass(frozen=True)
class Grid:
    """A box around the centres, along their principal axes, cut into cubes."""

    corner: Array
    side: float
    counts: Array
    kept: list[Power]
    """Every power below one of these is among them, and earlier."""
    frontier: list[Power]

    @property
    def cells(self) -> int:
        return math.prod(self.counts.tolist())

    def middles(self, cells: Array) -> Array:
        """The middle of each cell, as (cells, axes)."""
        places = np.column_stack(np.unravel_index(cells, self.counts))
        return np.asarray(self.corner + (places + 0.5) * self.side)

    def nearest_cells(self, points: Array) -> Array:
        places = np.floor((points - self.corner) / self.side).clip(0, self.counts - 1).astype(int)
        return np.asarray(np.ravel_multi_index(tuple(places.T), self.counts))

    def cells_like(self, probes: Array) -> int:
        """About how many cells an image fills whose pixels (n, axes) are like these."""
        _, visits = np.unique(self.nearest_cells(probes), return_counts=True)
        # As in Good-Turing estimates, the cells seen once tell how many were not seen.
        return min(self.cells, len(visits) + 3 * int(np.sum(visits == 1)))


def lower_powers(power: Power) -> Iterator[tuple[int, Power]]:
    """Each axis along which `power` can go down, and the result."""
    for axis, exponent in enumerate(power):
        if exponent:
            yield axis, (*power[:axis], exponent - 1, *power[axis + 1 :])


def choose_powers(
    side: float, variances: list[float], allowed: float
) -> tuple[list[Power], list[Power]] | None:
    """The fewest powers, and their frontier, whose relative RMS error is at most `allowed`.

    Offsets are even across a cell, or normal with `variances` where that is less, so thin axes
    get few powers.
    """
    kept: list[Power] = []
    waiting: Counter[Power] = Counter()
    frontier = [(-1.0, (0,) * len(variances))]
    while -frontier[0][0] > allowed**2 or -sum(weight for weight, _ in frontier) > allowed**2:
        if len(kept) == _MOST_TERMS:
            return None
        weight, power = heapq.heappop(frontier)
        kept.append(power)
        for axis, exponent in enumerate(power):
            above = (*power[:axis], exponent + 1, *power[axis + 1 :])
            waiting[above] += 1
            if waiting[above] == len(above) - above.count(0):  # every power below it is kept
                moment = (2 * exponent + 1) * min(side**2 / (8 * exponent + 12), variances[axis])
                heapq.heappush(frontier, (weight * moment / (exponent + 1), above))
    return kept, [power for _, power in frontier]


class Series:
    """What the series of one expansion share, whatever the grid."""

    def __init__(self, expansion: Expansion) -> None:
        self.expansion = expansion
        (term,) = expansion.mixture.terms
        self.weights = np.ascontiguousarray(term.weight * expansion.coefficients.T)
        # einsum, here and below, because the last bits of `@` depend on the number of threads.
        self.origin = expansion.centres.mean(axis=0)
        centred = expansion.centres - self.origin
        axes = np.linalg.eigh(np.einsum("ji,jk->ik", centred, centred))[1]
        self.frame = np.ascontiguousarray(math.sqrt(2 * term.factors[0].gamma) * axes.T)
        self.centres = np.einsum("ij,kj->ik", self.frame, centred, order="C")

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

    @cached_property
    def padded(self) -> tuple[Array, Array]:
        """The centres and the weights, in whole vectors."""
        from specflow.kernels.simd import VECTOR_BYTES, aligned

        def in_blocks(rows: Array) -> Array:
            lanes = VECTOR_BYTES // 8
            whole = np.pad(rows, ((0, 0), (0, -rows.shape[1] % lanes))).reshape(
                len(rows), -1, lanes
            )
            result: Array = aligned(whole.size // lanes, lanes).reshape(-1, len(rows), lanes)
            result[:] = whole.transpose(1, 0, 2)
            return result

        return in_blocks(self.centres), in_blocks(self.weights)

    def norms(self, combinations: Array | None = None) -> Array:
        """Upper bounds on the norm of each output, or of each row of `combinations` of them."""
        weights, at_centres = self.weights, self.expansion.kernel_sums(self.expansion.centres.T)
        spread = np.abs(weights).sum(axis=1)
        if combinations is not None:
            spread = np.einsum("vk,k->v", np.abs(combinations), spread)
            weights = np.einsum("vk,km->vm", combinations, weights)
            at_centres = np.einsum("vk,km->vm", combinations, at_centres)
        squares = np.einsum("vm,vm->v", weights, at_centres)
        return np.asarray(1.001 * np.sqrt(np.abs(squares) + 1e-14 * spread**2))

    def noise(self, importance: Array) -> float:
        """How far float64 sums can differ with the order of their terms, which may cancel."""
        return float(8 * np.finfo(float).eps * np.sum(abs(self.weights).T * importance))

    def choose_grid(self, allowed: float) -> Grid | None:
        """The cheapest grid with a relative RMS error of `allowed`, if any pays."""
        low, high = np.quantile(self.centres, [_OUTLIERS, 1 - _OUTLIERS], axis=1)
        spread = self.centres.std(axis=1)
        copies = np.resize(self.centres.T, (_PROBES, len(spread)))
        probes = copies + _SCATTER * spread * np.random.default_rng(0).normal(size=copies.shape)
        best, least = None, self.sum_cost / _LEAST_GAIN
        for side in _SIDES.tolist():
            across = np.ceil((1 + 2 * _MARGIN) * (high - low) / side)
            counts = across.clip(1, _MOST_CELLS + 1).astype(int)
            variances = np.where(counts > 1, np.inf, (_SPREAD * spread) ** 2)
            if math.prod(counts.tolist()) > _MOST_CELLS:
                break
            if powers := choose_powers(side, variances.tolist(), min(allowed, 0.1)):
                grid = Grid((low + high - counts * side) / 2, side, counts, *powers)
                likely = grid.cells_like(probes)
                if likely > self.room_for(grid):
                    break
                cost = self.series_cost(grid, likely) + likely * self.build_cost(grid) / _PIXELS
                if cost < least:
                    best, least = grid, cost
                elif best:
                    break
        return best

    @property
    def trios(self) -> int:
        """Outputs are summed three at a time, as many as three classes have pairs."""
        return math.ceil(len(self.weights) / 3)

    def room_for(self, grid: Grid) -> int:
        """How many cells may have a series."""
        return min(_MOST_SERIES, MOST_BYTES // (12 * self.trios * len(grid.kept)))

    def outlying(self, grid: Grid) -> Array:
        """Which cells there is no room for: those with the fewest centres about them."""
        if (room := self.room_for(grid)) >= grid.cells:
            return np.zeros(grid.cells, bool)
        from scipy.ndimage import gaussian_filter

        crowds = np.bincount(grid.nearest_cells(self.centres.T), minlength=grid.cells)
        blur = np.maximum(_BLUR * self.centres.std(axis=1) / grid.side, 0.5)
        density = gaussian_filter(crowds.reshape(grid.counts), blur, output=np.float32).ravel()
        return np.asarray(density <= np.partition(density, -room - 1)[-room - 1])

    # Costs are in processor cycles, roughly, and only compared with one another.

    @property
    def sum_cost(self) -> float:
        outputs = np.count_nonzero(self.weights) / self.weights.shape[1]
        return float(self.weights.shape[1] * (24 + self.expansion.features + outputs) / 8)

    def series_cost(self, grid: Grid, cells: int) -> float:
        """The cost for a pixel. It grows with `cells`, since each ends in a partly empty group."""
        a_group = (2 + 2 * self.trios) * len(grid.kept) + 2 * len(grid.frontier)
        return 100 + a_group * (1 / 16 + cells / _AT_A_TIME)

    def build_cost(self, grid: Grid) -> float:
        return float((len(grid.kept) + 4) * (self.weights.size + self.weights.shape[1]) / 4)
