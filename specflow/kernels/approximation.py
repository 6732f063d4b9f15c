"""An expansion's outputs to within a tolerance, by the cheapest way that provably keeps it."""

from functools import cached_property
from typing import Any

import numpy as np

from specflow.arrays import Array
from specflow.kernels.cells import Cells
from specflow.kernels.expansion import Expansion, Precision
from specflow.kernels.series import Series

_FOR_TRUNCATION = 0.9  # of the tolerance; rounding takes little
_FILL = 0.19  # a cell's corners are at 0.25; the few pixels out there get the full sum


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
        norm = series.norms(self.sensitivity).max()
        if not (0 < norm < np.inf and self.tolerance):
            return None
        allowed = self.tolerance / norm
        grid = series.choose_grid(_FOR_TRUNCATION * allowed, _FILL, whole=True)
        importance = abs(self.sensitivity).max(axis=0) / norm
        return (Cells(series, grid, importance), allowed) if grid else None

    def __call__(self, features: Array) -> Array:
        if self._cells is None:
            return self.expansion.evaluate(features, self.precision)
        cells, allowed = self._cells
        sums, errors = cells(features)
        if len(rest := np.flatnonzero(errors > allowed)):
            sums[:, rest] = self.expansion.kernel_sums(features.take(rest, axis=1), self.precision)
        return self.expansion.add_trend(sums, features)
