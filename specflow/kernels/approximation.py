"""An expansion's outputs to within a tolerance, by the cheapest way that provably keeps it."""

from functools import cached_property
from typing import Any

import numpy as np

from specflow.arrays import Array
from specflow.kernels.cells import Cells
from specflow.kernels.expansion import Expansion, Precision
from specflow.kernels.series import Series

# A grid aims at this share of the tolerance. Pixels that may exceed it get the full sum.
_TYPICAL = 0.2
_TRIALS, _MOST_FULL_SUMS = 64, 0.3


class Approximation:
    """Calls give outputs whose error, seen through `sensitivity`, is at most `tolerance`.

    `sensitivity` (values, outputs) is how far each final value can move with each output; None if
    the outputs are final. The way is chosen from the model alone, so a pixel's value does not
    depend on what else was asked.
    """

    def __init__(self, expansion: Expansion, sensitivity: Array | None, tolerance: float) -> None:
        self.expansion, self.sensitivity, self.tolerance = expansion, sensitivity, tolerance

    def __reduce__(self) -> tuple[Any, ...]:
        return Approximation, (self.expansion, self.sensitivity, self.tolerance)

    @cached_property
    def precision(self) -> Precision:
        """Of the full sums."""
        bound = self.expansion.float32_error
        if self.sensitivity is not None and np.isfinite(bound).all():
            bound = abs(self.sensitivity) @ bound
        return "float32" if bound.max() < self.tolerance else "float64"

    @cached_property
    def _cells(self) -> tuple[Cells, float, float] | None:
        """The cells, the norm that multiplies their errors, and the allowance for float64 noise."""
        if (series := Series.of(self.expansion)) is None:
            return None
        norm = series.norms(self.sensitivity).max()
        if not (0 < norm < np.inf and self.tolerance):
            return None
        importance = np.ones(self.expansion.outputs)
        if self.sensitivity is not None:
            importance = abs(self.sensitivity).max(axis=0)
        # The full sum is as noisy, so handing a pixel on to it would gain nothing.
        noise = min(series.noise(importance), self.tolerance / 2)
        grid = series.choose_grid(_TYPICAL * (self.tolerance - noise) / norm)
        if grid is None:
            return None
        # The grid allows for truncation. Where terms cancel, rounding may still rule most out.
        cells, centres = Cells(series, grid, importance / norm), self.expansion.centres
        _, errors = cells(centres[:: -(-len(centres) // _TRIALS)].T)
        pays = np.mean(errors * norm > self.tolerance - noise) < _MOST_FULL_SUMS
        return (cells, norm, noise) if pays else None

    def __call__(self, features: Array, tolerances: Array | None = None) -> Array:
        """`tolerances`, one for each pixel, replace the tolerance that the grid was chosen for."""
        precision = self.precision if tolerances is None else "float64"
        if self._cells is None:
            return self.expansion.evaluate(features, precision)
        cells, norm, noise = self._cells
        sums, errors = cells(features)
        allowed = ((self.tolerance if tolerances is None else tolerances) - noise) / norm
        if len(rest := np.flatnonzero(errors > allowed)):
            sums[:, rest] = self.expansion.kernel_sums(features.take(rest, axis=1), precision)
        return self.expansion.add_trend(sums, features)
