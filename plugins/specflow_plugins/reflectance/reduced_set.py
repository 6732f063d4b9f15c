"""A few centres, moved to where they stand in for all of a model's (Burges 1996)."""

import numpy as np

import specflow as sf
from specflow.engine import one_blas_thread
from specflow.kernels import monomials, squared_distances

_NEIGHBOURS = 8
_MOST_PROBED = 800
_SEARCH = {"maxiter": 120}
_RIDGE = 1e-7  # Without it, centres may meet, and their coefficients grow and cancel.
_NUDGE = 1e-6


def farthest_points(points: sf.Array, count: int) -> sf.Array:
    """Up to `count` of the points, each the farthest from those before it."""
    if len(points) <= count:
        return points
    chosen, nearest = [0], np.full(len(points), np.inf)
    while len(chosen) < count:
        np.minimum(nearest, squared_distances(points[chosen[-1:]], points)[0], out=nearest)
        chosen.append(int(nearest.argmax()))
    return np.asarray(points[chosen])


def probes_about(rows: sf.Array, seed: int) -> sf.Array:
    """Three points for each row: two towards or away from a neighbour, one from any other row."""
    rng = np.random.default_rng(seed)
    near = np.argsort(squared_distances(rows, rows), axis=1)[:, 1 : _NEIGHBOURS + 1]
    others = [*rng.permuted(near, axis=1).T[:2], rng.permutation(len(rows))]
    moves = [rng.uniform(-0.5, 0.5, (len(rows), 1)) * (rows[other] - rows) for other in others]
    return np.vstack([rows + move for move in moves])


def reduced_set(full: sf.Expansion, count: int) -> sf.Expansion:
    """The expansion of `count` centres that is nearest to `full`, about the centres of that.

    For any centres the coefficients are a linear fit, so only the centres are searched for.
    """
    from scipy.optimize import minimize

    if count >= len(full.centres):
        return full
    kernel, *others = full.mixture.factors
    if others or kernel.bands or kernel.definition.of != "distance":
        raise sf.OptionError(
            "--reduced-set needs one kernel of distance, such as gaussian or radial"
        )
    spread = farthest_points(full.centres, _MOST_PROBED)
    centres, features = farthest_points(spread, count), full.features
    probes = probes_about(spread, seed=0)
    wanted, trend = full.evaluate(probes.T).T, monomials(full.powers, probes.T).T

    def fit(kernels: sf.Array) -> tuple[sf.Array, sf.Array]:
        design = np.hstack([kernels, trend])
        normal = design.T @ design
        normal[np.diag_indices_from(normal)] += _RIDGE * max(normal.diagonal().mean(), 1)
        weights = np.linalg.solve(normal, design.T @ wanted)
        return weights, design @ weights - wanted

    def misfit_and_slope(flat: sf.Array) -> tuple[float, sf.Array]:
        places = flat.reshape(count, features)
        distances = squared_distances(probes, places)
        kernels = kernel.of_argument(distances, features)
        weights, gaps = fit(kernels)
        slopes = (kernel.of_argument(distances + _NUDGE, features) - kernels) / _NUDGE
        pulls, misfit = gaps @ weights[:count].T * slopes, np.square(gaps).sum() or 1.0
        slope = 4 * (pulls.sum(axis=0)[:, None] * places - pulls.T @ probes)
        return np.log(misfit), slope.ravel() / misfit

    with one_blas_thread():
        best = minimize(
            misfit_and_slope, centres.ravel(), jac=True, method="L-BFGS-B", options=_SEARCH
        )
        found = best.x.reshape(count, features)
        weights, _ = fit(full.mixture.gram(probes, found))
    return sf.Expansion.of(full.mixture, found, weights[:count], full.powers, weights[count:])
