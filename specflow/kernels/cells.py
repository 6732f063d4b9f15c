"""The series of a grid's cells, each made when pixels first need it.

Pixels of few bands crowd into few cells, so the sum over centres is made once a cell, not once a
pixel. Errors here are shares of the model's norm.
"""

import threading

import numpy as np

from specflow.arrays import Array
from specflow.kernels.series import Grid, Power, Series, lower_powers

_UNIT = 2.0**-24
_AT_ONCE = 32


class Cells:
    """Sums from series, with a bound on each pixel's error. It may be called from many threads.

    `importance` turns an error in each output into a share of the norm. With `min_visits`, a cell
    gets its series only once that many pixels have fallen in it. Sums then depend on the order of
    the calls, which only a classifier can allow, since it makes every close vote exact. With 0,
    the model alone decides which cells get a series.
    """

    def __init__(self, series: Series, grid: Grid, importance: Array, min_visits: int = 0) -> None:
        from specflow.kernels.cell_loops import BARRED, ENLARGED

        self.series, self.grid, self.min_visits = series, grid, min(min_visits, 250)
        self.capacity = min(grid.cells, series.room_for(grid))
        # Slot 0 stands for no series, and the last cell for all that lies outside the grid.
        self.pool = np.zeros((self.capacity + 1, series.trios, len(grid.kept), 3), np.float32)
        self.slots = np.zeros(grid.cells + 1, np.int32)
        self.slots[-1] = BARRED
        if not min_visits:
            self.slots[:-1][series.outlying(grid)] = BARRED
        self.visits = np.zeros(grid.cells + 1, np.uint8)
        self.rounding = np.full(self.capacity + 1, np.inf)
        self.used = 0
        self.steps = _steps(grid)
        reach, factorials = _sizes(grid.frontier, grid.side)
        self.shares = (1.01 * ENLARGED * reach / np.sqrt(factorials)).astype(np.float32)
        self._scales = np.divide(*_sizes(grid.kept, grid.side))
        # Terms are summed from the last, small ones first, so that large ones are rounded least.
        roundings = np.arange(len(grid.kept)) // 2 + 2 * np.sum(grid.kept, axis=1) + 3
        self._unit_rounding = np.outer(importance, 1.01 * _UNIT * roundings)
        self._lock = threading.Lock()

    def __call__(self, features: Array) -> tuple[Array, Array]:
        """The kernels' sums (outputs, n), and each pixel's greatest error.

        That is infinite for a pixel outside the grid, or in a cell that has no series.
        """
        from specflow.kernels import cell_loops

        series, grid = self.series, self.grid
        cells, offsets, envelope = cell_loops.locate(
            np.require(features, float, ["C", "W"]),
            *(series.origin, series.frame, grid.corner, grid.side, grid.counts),
        )
        slots, due = cell_loops.look_up(cells, self.slots, self.visits, self.min_visits)
        if len(due) and (self.used < self.capacity or not self.min_visits):
            self._build(np.unique(cells[due]))
            slots[due] = self.slots[cells[due]]
        starts, places, offsets = cell_loops.sort_by_slot(slots, offsets, self.capacity)
        found = cell_loops.evaluate(starts, offsets, self.steps, self.shares, self.pool)
        outputs = len(series.weights)
        sums, errors = cell_loops.restore(found, places, envelope, slots, self.rounding, outputs)
        return sums, errors

    def _build(self, cells: Array) -> None:
        from specflow.kernels import cell_loops

        series, grid = self.series, self.grid
        # Threads often want the same cells. Each takes them in its own order, to share the work.
        order = np.random.default_rng().permutation(cells) if len(cells) > _AT_ONCE else cells
        for start in range(0, len(order), _AT_ONCE):
            some = order[start : start + _AT_ONCE]
            some = some[self.slots[some] == 0]
            steps = self.steps[: len(grid.kept)]
            made = cell_loops.build(grid.middles(some), *series.padded, steps) * self._scales
            rounding = np.einsum("ckt,kt->c", np.abs(made), self._unit_rounding)
            with self._lock:
                new = np.flatnonzero(self.slots[some] == 0)[: self.capacity - self.used]
                slots = self.used + 1 + np.arange(len(new))
                outputs = np.arange(len(series.weights))
                self.pool[slots[:, None], outputs // 3, :, outputs % 3] = made[new, :, ::-1]
                self.rounding[slots] = rounding[new]
                self.slots[some[new]] = slots
                self.used += len(new)


def _sizes(powers: list[Power], side: float) -> tuple[Array, Array]:
    """Each power's value in a cell's corner, and its factorial."""
    exponents = np.array(powers)
    factorials = np.cumprod([1.0, *range(1, exponents.max() + 1)])
    return (side / 2) ** exponents.sum(axis=1), factorials[exponents].prod(axis=1)


def _steps(grid: Grid) -> Array:
    """For each kept power, then the frontier: a lower one, and the axis between."""
    position = {power: index for index, power in enumerate(grid.kept)}
    steps = [(0, 0)]
    for power in grid.kept[1:] + grid.frontier:
        axis, lower = next(lower_powers(power))
        steps.append((position[lower], axis))
    return np.array(steps, np.uint16)
