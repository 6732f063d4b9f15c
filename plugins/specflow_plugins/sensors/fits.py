"""The constrained fits of Carvalho et al., and the criteria that choose between them."""

import itertools
from dataclasses import dataclass
from typing import Literal

import numpy as np

import specflow as sf
from specflow_plugins.sensors.problem import Problem, minimise

Criterion = Literal["gcv", "bic", "fpe", "fpevap"]
Extrema = tuple[int, ...]
"""The grid positions of a peak, a trough, a peak and so on. With none, any shape will do."""

_RIDGE = 1e-13  # the solver needs a definite matrix
_HIGHEST_TROUGH = 0.95  # a trough is at most this share of the peaks beside it


@dataclass(frozen=True)
class Fit:
    """One candidate, with what the criteria need to know of it."""

    curve: sf.Array
    extrema: Extrema
    order: int | None
    gain: float | None
    count: int
    squared_error: float
    influence: sf.Array
    """(grid, rows): from responses to the curve, as long as the same constraints are active."""
    dof: float
    """The degrees of freedom: the trace of the hat matrix."""
    variance_inflation: float
    """The sum of the inverse eigenvalues of the restricted design, scaled to a mean of 1."""

    def score(self, criterion: Criterion) -> float:
        """Lower is better."""
        count, error = self.count, max(self.squared_error, 1e-24)
        if (residual_share := 1 - self.dof / count) < 1e-6:
            return np.inf
        scores = {
            "gcv": error / count / residual_share**2,
            "bic": count * np.log(error / count) + self.dof * np.log(count),
            "fpe": error * (1 + self.dof / count) / residual_share,
            "fpevap": error * (1 + self.variance_inflation / count) / residual_share,
        }
        return float(scores[criterion])

    @property
    def deviation(self) -> sf.Array:
        """The standard deviation that noise alone gives the curve."""
        variance = self.squared_error / max(self.count - self.dof, 1)
        return np.asarray(np.sqrt(variance * (self.influence**2).sum(axis=1)))


def fourier_basis(size: int, order: int) -> sf.Array:
    """(size, 2 * order + 1), orthonormal, with the whole grid as one period."""
    angles = 2 * np.pi * np.outer(np.arange(size) / size, np.arange(1, order + 1))
    basis = np.column_stack([np.ones(size), np.cos(angles), np.sin(angles)])
    return np.asarray(basis / np.linalg.norm(basis, axis=0))


def shape_constraints(size: int, extrema: Extrema) -> sf.Array:
    """Rows that are non-negative on a non-negative curve that rises and falls at `extrema`."""
    points = np.eye(size)
    if not extrema:
        return points
    rising = np.searchsorted(extrema, np.arange(size - 1), side="right") % 2 == 0
    slopes = np.diff(points, axis=0) * np.where(rising, 1, -1)[:, None]
    depths = [
        _HIGHEST_TROUGH * points[extrema[index + side]] - points[extrema[index]]
        for index in range(1, len(extrema), 2)
        for side in (-1, 1)
    ]
    return np.vstack([slopes, points[[0, *extrema[1::2], -1]], *depths])


def fit(
    problem: Problem, extrema: Extrema = (), *, order: int | None = None, gain: float | None = None
) -> Fit | None:
    """The Fourier form, given an order, or the Tikhonov form, given a gain. None if unsolved."""
    from scipy.linalg import null_space

    size = len(problem.grid)
    basis = np.eye(size) if order is None else fourier_basis(size, order)
    design = problem.design @ basis
    hessian = design.T @ design + _RIDGE * np.eye(basis.shape[1])
    if gain:
        # Second derivatives on a range of length 1, so that a gain means the same on any grid.
        curvature = np.diff(basis, 2, axis=0) * (size - 1) ** 2
        hessian += gain * curvature.T @ curvature
    rows = shape_constraints(size, extrema) @ basis
    only_bounds = order is None and not extrema
    found = minimise(hessian, -design.T @ problem.responses, None if only_bounds else rows)
    if found is None:
        return None
    weights, active = found
    free = basis[:, ~active] if only_bounds else null_space(rows[active], rcond=1e-9)
    if not free.size:
        return None
    restricted = design @ free
    response = np.linalg.solve(free.T @ hessian @ free, restricted.T)
    dof = float(np.sum(restricted.T * response)) if gain else free.shape[1]
    curve = _exactly_shaped(basis @ weights, extrema)
    return Fit(
        curve=curve,
        extrema=extrema,
        order=order,
        gain=gain,
        count=problem.count,
        squared_error=problem.squared_error(curve),
        influence=basis @ (free @ response),
        dof=dof,
        variance_inflation=float(np.sum(response**2) * np.sum(restricted**2)) / max(dof, 1e-12),
    )


def _exactly_shaped(curve: sf.Array, extrema: Extrema) -> sf.Array:
    """The curve without the ripples that the solver's tolerance leaves."""
    curve = np.maximum(curve, 0)
    stretches = itertools.pairwise((0, *extrema, len(curve) - 1)) if extrema else ()
    for number, (start, stop) in enumerate(stretches):
        running = np.minimum if number % 2 else np.maximum
        curve[start : stop + 1] = running.accumulate(curve[start : stop + 1])
    return np.asarray(curve.round(12))
