"""The series of a grid's cells, each made when pixels first need it.

Pixels of few bands crowd into few cells, so the sum over centres is made once a cell, not once a
pixel.
"""

import math
import threading

import numpy as np

from specflow.arrays import Array
from specflow.kernels.series import MOST_BYTES, Grid, Series, lower_powers

_UNIT = 2.0**-24


class Cells:
    """Sums from series, with a bound on each pixel's error. It may be called from many threads.

    `importance` turns an error in each output into an error over the norm. With `patience`, a
    cell waits for that many pixels; what is known then depends on what came before, so only a
    caller whose answers do not depend on that may ask for it.
    """

    def __init__(self, series: Series, grid: Grid, importance: Array, patience: int = 0) -> None:
        from specflow.kernels.cell_loops import ENLARGED
        from specflow.kernels.simd import GROUP

        self.series, self.grid, self.patience = series, grid, min(patience, 250)
        size = len(grid.kept) * len(series.weights)
        self.capacity = min(grid.cells, MOST_BYTES // (4 * size))
        self.pool = np.zeros((self.capacity + 1) * size + GROUP, np.float32)
        # Slot 0 stands for no series, and the last cell for all that lies outside the grid.
        self.slots = np.zeros(grid.cells + 1, np.int32)
        self.visits = np.zeros(grid.cells + 1, np.uint8)
        self.rounding = np.zeros(self.capacity + 1)
        self.rounding[0] = np.inf
        self.used = 0
        self.steps = _steps(grid)
        factorials = [math.prod(map(math.factorial, power)) for power in grid.frontier]
        self.shares = (1.01 * ENLARGED / np.sqrt(np.array(factorials, float))).astype(np.float32)
        self.exposure = np.outer(_roundings(grid), importance).ravel()
        # Where coefficients cancel, even float64 sums differ with the order of their terms.
        self.floor = 8 * np.finfo(float).eps * np.sum(abs(series.weights).T * importance)
        self._lock = threading.Lock()

    def __call__(self, features: Array) -> tuple[Array, Array]:
        """The kernels' sums (outputs, n), and each pixel's greatest error over the norm.

        That is infinite for a pixel outside the grid, or in a cell that has no series.
        """
        from specflow.kernels import cell_loops

        series, grid = self.series, self.grid
        cells, offsets, fade = cell_loops.locate(
            np.require(features, float, ["C", "W"]),
            series.origin,
            series.frame,
            grid.corner,
            grid.side,
            grid.counts,
        )
        if self.used < self.capacity:
            self._build(cell_loops.wanted(cells, self.slots, self.visits, self.patience))
        sums, slots = np.empty((len(series.weights), len(cells))), self.slots.take(cells)
        errors = cell_loops.evaluate(slots, offsets, fade, self.steps, self.shares, self.pool, sums)
        errors += self.rounding.take(slots)
        return sums, errors

    def _build(self, cells: Array) -> None:
        from specflow.kernels import cell_loops

        if not len(cells):
            return
        series, grid = self.series, self.grid
        with self._lock:
            new = np.unique(cells[self.slots[cells] == 0])[: self.capacity - self.used]
            middles = (
                grid.corner
                + (np.column_stack(np.unravel_index(new, grid.counts)) + 0.5) * grid.side
            )
            first, stop, size = self.used + 1, self.used + 1 + len(new), len(self.exposure)
            made = self.pool[first * size : stop * size].reshape(-1, size)
            steps = self.steps[: len(grid.kept)]
            self.rounding[first:stop] = self.floor + cell_loops.build(
                middles, series.centres, series.weights, steps, self.exposure, made
            )
            self.slots[new] = np.arange(first, stop)
            self.used += len(new)


def _steps(grid: Grid) -> Array:
    """For each kept power, then the frontier: a lower one, the axis between, and its exponent."""
    position = {power: index for index, power in enumerate(grid.kept)}
    steps = [(0, 0, 0)]
    for power in grid.kept[1:] + grid.frontier:
        axis, lower = next(lower_powers(power))
        steps.append((position[lower], axis, power[axis]))
    return np.array(steps, np.intp)


def _roundings(grid: Grid) -> Array:
    """The most that float32 can add to the error, for each unit of a term's coefficient."""
    degrees = np.sum(grid.kept, axis=1)
    # Terms are summed from the last, and the constant is added in float64.
    counts = np.where(degrees, np.arange(len(degrees)) + 2 * degrees + 2, 1)
    return np.asarray(1.01 * _UNIT * counts * (grid.side / 2) ** degrees)
