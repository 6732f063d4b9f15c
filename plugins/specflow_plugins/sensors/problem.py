"""The linear problem of one channel: responses = design @ curve + noise."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import specflow as sf
from specflow.spectra import interpolation_matrix

_NOISE_FLOOR = 0.01  # of the brightest response: below this, noise no longer falls with the signal
_RANK_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Shot:
    """The patches under one light."""

    design: sf.Array
    """(patches, grid)."""
    values: sf.Array
    """(patches, channels)."""
    names: sf.Array

    def take(self, rows: sf.Array) -> Shot:
        return Shot(self.design[rows], self.values[rows], self.names[rows])


def design_matrix(spectra: sf.SpectralTable, light: sf.SpectralTable, grid: sf.Array) -> sf.Array:
    """The integral of each lit spectrum against a curve that is straight between grid points."""
    edges = np.union1d(grid, np.linspace(grid[0], grid[-1], 1201))
    middles = (edges[1:] + edges[:-1]) / 2
    power = light.at(middles).values[0] * np.diff(edges)
    lit = interpolation_matrix(spectra.wavelengths, middles).T * power
    return np.asarray(spectra.values @ (lit @ interpolation_matrix(grid, middles)))


@dataclass(frozen=True)
class Problem:
    """Least squares in as few rows as it has rank, so that its cost does not grow with the chart.

    The design has norm 1 and so have the responses; `unit` times a solution is the real curve.
    """

    grid: sf.Array
    design: sf.Array
    responses: sf.Array
    residual_floor: float
    """The sum of squares that no curve can explain."""
    count: int
    """Independent observations."""
    norm: float
    """The norm that the responses had."""
    unit: float

    @classmethod
    def of(cls, grid: sf.Array, design: sf.Array, responses: sf.Array, count: int) -> Problem:
        left, singular, right = np.linalg.svd(design, full_matrices=False)
        kept, norm = singular > _RANK_TOLERANCE * singular[0], float(np.linalg.norm(responses))
        observed = responses @ left[:, kept] / norm
        rest = float(np.sum((responses / norm - left[:, kept] @ observed) ** 2))
        reduced = singular[kept, None] * right[kept] / singular[0]
        return cls(grid, reduced, observed, rest, count, norm, norm / float(singular[0]))

    def squared_error(self, curve: sf.Array) -> float:
        return float(np.sum((self.design @ curve - self.responses) ** 2)) + self.residual_floor


def _gains(shots: Sequence[Shot], channel: int, curve: sf.Array) -> list[float]:
    """For each shot, the factor that brings a curve's responses nearest to the observed ones."""
    pairs = ((shot.design @ curve, shot.values[:, channel]) for shot in shots)
    return [float(fitted @ observed / max(fitted @ fitted, 1e-300)) for fitted, observed in pairs]


def fitted_responses(shots: Sequence[Shot], curves: sf.Array) -> list[sf.Array]:
    """What the curves give for each shot, with the best gains for the shots after the first."""
    factors = np.transpose([_gains(shots, channel, curve) for channel, curve in enumerate(curves)])
    factors[0] = 1
    return [shot.design @ curves.T * factor for shot, factor in zip(shots, factors, strict=True)]


def channel_problem(
    shots: Sequence[Shot], channel: int, grid: sf.Array, noise_power: float
) -> Problem:
    """The problem of a channel, with each row divided by its noise.

    Each shot after the first has an unknown gain, so it only fixes the direction of the vector of
    responses. Its rows require the component at right angles to that direction to be zero.
    """
    designs, targets = [], []
    for shot in shots:
        observed = shot.values[:, channel]
        noise = np.hypot(observed / observed.max(), _NOISE_FLOOR) ** noise_power
        noise /= np.exp(np.log(noise).mean())  # a common scale makes noise models comparable
        designs.append(shot.design / noise[:, None])
        targets.append(observed / noise)
    if len(shots) > 1:
        from scipy.optimize import nnls

        pilot = nnls(designs[0], targets[0], maxiter=100 * len(grid))[0]
        brightest = [shot.values[:, channel].max() for shot in shots]
        for index, gain in list(enumerate(_gains(shots, channel, pilot)))[1:]:
            along = targets[index] / np.linalg.norm(targets[index])
            weight = gain * brightest[0] / brightest[index]
            designs[index] = weight * (designs[index] - np.outer(along, along @ designs[index]))
            targets[index] = np.zeros(len(along))
    responses = np.concatenate(targets)
    return Problem.of(grid, np.vstack(designs), responses, len(responses) - len(shots) + 1)


def minimise(
    hessian: sf.Array, linear: sf.Array, rows: sf.Array | None
) -> tuple[sf.Array, sf.Array] | None:
    """The least x'Hx/2 + f'x with rows @ x >= 0 (or x >= 0), and which constraints are active."""
    import daqp

    count = len(linear) if rows is None else len(rows)
    general = np.zeros((0, len(linear))) if rows is None else np.ascontiguousarray(rows)
    bounds = np.full(count, 1e30), np.zeros(count)
    solution, _, status, found = daqp.solve(
        np.ascontiguousarray(hessian), linear, general, *bounds, primal_tol=1e-9, eps_prox=0
    )
    return (np.array(solution), np.asarray(found["lam"]) != 0) if status > 0 else None
