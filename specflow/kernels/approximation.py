"""An expansion's outputs to within a tolerance, by the cheapest way that provably keeps it."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from specflow.arrays import Array
from specflow.kernels.cells import Cells, Series
from specflow.kernels.expansion import Expansion, Precision

_FILL = 0.2  # a cell's corners are at 0.25; the few pixels out there get the full sum


class Approximation:
    """Calls give outputs whose error, seen through `sensitivity`, is at most `tolerance`.

    `sensitivity` (values, outputs) is how far each final value can move with each output. The way
    is chosen from the model alone, so a pixel's value does not depend on what else was asked.
    """

    def __init__(self, expansion: Expansion, sensitivity: Array, tolerance: float) -> None:
        self.expansion, self.sensitivity, self.tolerance = expansion, sensitivity, tolerance

    def __reduce__(self) -> tuple[Any, ...]:
        return Approximation, (self.expansion, self.sensitivity, self.tolerance)

    @cached_property
    def precision(self) -> Precision:
        """Of the full sums."""
        bound = self.expansion.float32_error
        is_enough = (
            np.isfinite(bound).all() and (abs(self.sensitivity) @ bound).max() < self.tolerance
        )
        return "float32" if is_enough else "float64"

    @cached_property
    def _cells(self) -> tuple[Cells, float] | None:
        """The cells, and the greatest error over the norm that they may have."""
        if (series := Series.of(self.expansion)) is None:
            return None
        # Truncation errors cancel between outputs as the functions do; rounding errors need not.
        together = series.norms(self.sensitivity).max()
        apart = np.einsum(
            "vk,k->v", abs(self.sensitivity), series.norms(np.eye(len(series.weights)))
        ).max()
        if not 0 < together < np.inf:
            return None

        def spare(order: int, t: float) -> float:
            rounding = np.dot(series.rounding(order), [1, math.sqrt(t), t])
            return float(self.tolerance - (apart - together) * rounding)

        def reach(order: int) -> float:
            for t in 0.9 ** np.arange(200):
                rounding = np.dot(series.rounding(order), [1, math.sqrt(t), t])
                error = math.sqrt(t ** (order + 1) / math.factorial(order + 1)) + rounding
                if together * error <= spare(order, t):
                    return float(t)
            return 0.0

        if (grid := series.choose_grid(reach, _FILL, room=1)) is None:
            return None
        return Cells(series, grid), spare(grid.order, reach(grid.order)) / together

    def __call__(self, features: Array) -> Array:
        if self._cells is None:
            return self.expansion.evaluate(features, self.precision)
        cells, allowed = self._cells
        sums, errors = cells(features)
        if len(rest := np.flatnonzero(errors > allowed)):
            sums[:, rest] = self.expansion.kernel_sums(features.take(rest, axis=1), self.precision)
        return self.expansion.add_trend(sums, features)
