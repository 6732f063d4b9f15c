"""The default estimate: non-negative fits under many priors, averaged by their evidence.

Each prior is a Gaussian process: a Matérn covariance under an envelope that says where the curve
can be large. The likelihood of the responses under such a prior has a closed form.
"""

import numpy as np

import specflow as sf
from specflow_plugins.sensors.problem import Problem, minimise

# Widths and lengths are fractions of the range of wavelengths; 0.13 of the visible is 40 nm.
_WIDTHS = {0.04: 0.1, 0.13: 1.0, 0.23: 1.0}  # with their prior odds
_FLOORS = (0.05, 0.2)
_LENGTHS = (0.07, 0.14, 0.28)
_NOISE_RATIOS = 10 ** np.arange(-12, 0.1, 1 / 3)
_DRAWS = 24


def _matern(grid: sf.Array, length: float) -> sf.Array:
    distance = np.sqrt(3) * np.abs(grid[:, None] - grid) / (length * np.ptp(grid))
    return np.asarray((1 + distance) * np.exp(-distance))


def _envelopes(grid: sf.Array) -> tuple[sf.Array, sf.Array]:
    """A flat envelope and bumps on a floor, with their prior odds."""
    place = (grid - grid[0]) / np.ptp(grid)
    shapes, odds = [np.ones(len(grid))], [0.5]
    for width, share in _WIDTHS.items():
        centres = np.linspace(0, 1, int(1 / min(width, 0.06)) + 1)
        bumps = np.exp(-(((place - centres[:, None]) / width) ** 2) / 2)
        shapes += [floor + bump for floor in _FLOORS for bump in bumps]
        odds += [share / (len(_FLOORS) * len(bumps))] * (len(_FLOORS) * len(bumps))
    return np.array(shapes), np.array(odds)


def log_evidence(
    problem: Problem, envelope: sf.Array, kernel: sf.Array
) -> tuple[sf.Array, sf.Array, sf.Array]:
    """For each ratio of noise to prior variance: the log evidence, the ratio and that variance.

    The evidence is up to a constant, with the prior's variance integrated out.
    """
    design = problem.design * envelope
    eigenvalues, eigenvectors = np.linalg.eigh(design @ kernel @ design.T)
    ratios = _NOISE_RATIOS * eigenvalues[-1]
    variances = np.maximum(eigenvalues, 0) + ratios[:, None]
    misfit = ((problem.responses @ eigenvectors) ** 2 / variances).sum(axis=1)
    misfit += problem.residual_floor / ratios
    log_det = np.log(variances).sum(axis=1) + (problem.count - len(eigenvalues)) * np.log(ratios)
    return -(problem.count * np.log(misfit) + log_det) / 2, ratios, misfit / problem.count


def noise_model_evidence(problem: Problem) -> float:
    """The log evidence under flat envelopes, in the responses' units, to compare noise models."""
    flat = np.ones(len(problem.grid))
    scores = [log_evidence(problem, flat, _matern(problem.grid, each))[0] for each in _LENGTHS]
    return float(np.logaddexp.reduce(np.ravel(scores)) - problem.count * np.log(problem.norm))


def average(problem: Problem) -> tuple[sf.Array, sf.Array]:
    """The mean over the priors of the likeliest non-negative curve, and its standard deviation."""
    envelopes, odds = _envelopes(problem.grid)
    kernels = [_matern(problem.grid, length) for length in _LENGTHS]
    table = np.array([[log_evidence(problem, e, k) for k in kernels] for e in envelopes])
    scores, ratios, variances = np.moveaxis(table, 2, 0)
    weights = np.cumsum(np.exp(scores - scores.max()) * odds[:, None, None])
    # Evenly spaced draws stand for the thousands of candidates, and need no random numbers.
    draws = np.searchsorted(weights, weights[-1] * (np.arange(_DRAWS) + 0.5) / _DRAWS)
    drawn, repeats = np.unique(draws, return_counts=True)
    curves, marginals = [], []
    for index in zip(*np.unravel_index(drawn, scores.shape), strict=True):
        envelope, kernel = envelopes[index[0]], kernels[index[1]]
        curve, marginal = _posterior(problem, kernel * np.outer(envelope, envelope), ratios[index])
        curves.append(curve)
        marginals.append(marginal * variances[index])
    mean = np.average(curves, axis=0, weights=repeats)
    variance = np.average(marginals + (curves - mean) ** 2, axis=0, weights=repeats)
    return mean, np.sqrt(variance)


def _posterior(problem: Problem, prior: sf.Array, ratio: float) -> tuple[sf.Array, sf.Array]:
    """The likeliest non-negative curve, and the variance that is left without that constraint."""
    cross = problem.design @ prior
    gain = np.linalg.solve(cross @ problem.design.T + ratio * np.eye(len(cross)), cross)
    mean, covariance = problem.responses @ gain, prior - cross.T @ gain
    marginal = np.maximum(np.diag(covariance), 1e-12)
    size = np.sqrt(marginal)
    correlation = (covariance + covariance.T) / (2 * np.outer(size, size))
    # The dual has only bounds, and needs no inverse of a covariance that is nearly singular.
    scale = np.abs(mean / size).max()
    found = minimise(correlation + 1e-8 * np.eye(len(mean)), mean / size / scale, None)
    correction = size * scale * (correlation @ found[0]) if found else 0
    return np.maximum(mean + correction, 0), marginal
