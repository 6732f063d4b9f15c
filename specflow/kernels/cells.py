"""The series of a grid's cells, each made when pixels first need it.

Pixels of few bands crowd into few cells, so the sum over centres is made once a cell, not once a
pixel. All errors here are over the norm of the model.
"""

import math
import threading

import numpy as np

from specflow.arrays import Array
from specflow.kernels.series import MOST_BYTES, Grid, Series, lower_powers

_UNIT = 2.0**-24
_AT_ONCE = 32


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
        shape = len(grid.kept), len(series.weights)
        self.capacity = min(grid.cells, MOST_BYTES // (4 * math.prod(shape)))
        self.pool = np.zeros((self.capacity + 1) * math.prod(shape) + GROUP, np.float32)
        self.made = self.pool[:-GROUP].reshape(-1, *shape)
        # Slot 0 stands for no series, and the last cell for all that lies outside the grid.
        self.slots = np.zeros(grid.cells + 1, np.int32)
        self.visits = np.zeros(grid.cells + 1, np.uint8)
        self.rounding = np.zeros(self.capacity + 1)
        self.rounding[0] = np.inf
        self.used = 0
        self.steps = _steps(grid)
        factorials = np.array([math.prod(map(math.factorial, p)) for p in grid.frontier], float)
        self.shares = (1.01 * ENLARGED / np.sqrt(factorials)).astype(np.float32)
        degrees = np.sum(grid.kept, axis=1)
        # Terms are summed from the last, and the constant is added in float64.
        roundings = np.where(degrees, np.arange(len(degrees)) + 2 * degrees + 2, 1)
        self._exposure = np.outer(1.01 * _UNIT * roundings * (grid.side / 2) ** degrees, importance)
        # Where coefficients cancel, even float64 sums differ with the order of their terms.
        self._floor = 8 * np.finfo(float).eps * np.sum(abs(series.weights).T * importance)
        self._lock = threading.Lock()

    def __call__(self, features: Array) -> tuple[Array, Array]:
        """The kernels' sums (outputs, n), and each pixel's greatest error.

        That is infinite for a pixel outside the grid, or in a cell that has no series yet.
        """
        from specflow.kernels import cell_loops

        series, grid = self.series, self.grid
        cells, offsets, fade = cell_loops.locate(
            np.require(features, float, ["C", "W"]),
            *(series.origin, series.frame, grid.corner, grid.side, grid.counts),
        )
        slots, due = cell_loops.look_up(cells, self.slots, self.visits, self.patience)
        if len(due) and self.used < self.capacity:
            self._build(np.unique(cells[due]))
            slots[due] = self.slots[cells[due]]
        sums = np.empty((len(series.weights), len(slots)))
        errors = cell_loops.evaluate(slots, offsets, fade, self.steps, self.shares, self.pool, sums)
        errors += self.rounding.take(slots)
        return sums, errors

    def _build(self, cells: Array) -> None:
        from specflow.kernels import cell_loops

        series, grid = self.series, self.grid
        # Threads often want the same cells. Each takes them in its own order, to share the work.
        order = np.random.default_rng().permutation(cells) if len(cells) > _AT_ONCE else cells
        for start in range(0, len(order), _AT_ONCE):
            some = order[start : start + _AT_ONCE]
            some = some[self.slots[some] == 0]
            places = np.column_stack(np.unravel_index(some, grid.counts))
            made, rounding = cell_loops.build(
                grid.corner + (places + 0.5) * grid.side,
                *series.padded,
                self.steps[: len(grid.kept)],
                self._exposure,
            )
            with self._lock:
                new = np.flatnonzero(self.slots[some] == 0)[: self.capacity - self.used]
                slots = self.used + 1 + np.arange(len(new))
                self.made[slots], self.rounding[slots] = made[new], self._floor + rounding[new]
                self.slots[some[new]] = slots
                self.used += len(new)


def _steps(grid: Grid) -> Array:
    """For each kept power, then the frontier: a lower one, the axis between, and its exponent."""
    position = {power: index for index, power in enumerate(grid.kept)}
    steps = [(0, 0, 0)]
    for power in grid.kept[1:] + grid.frontier:
        axis, lower = next(lower_powers(power))
        steps.append((position[lower], axis, power[axis]))
    return np.array(steps, np.intp)
