"""Kernel weights: by alignment with the ideal kernel, and by the SVM's own objective."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import specflow as sf
from specflow.engine import parallel_map, progress_share
from specflow_plugins.classify.svm.solver import fit_gram

Tiles = Callable[[sf.Array, sf.Array], sf.Array]
"""Each kernel's matrix (kernels, left, right) between the samples at two sets of positions."""

_TILE = 256
_STRIPES = 8  # fixed, so that the sums do not depend on the number of threads
_LEAST_GAMMA1 = 1e-10  # picks one solution where kernels repeat
_NEGLIGIBLE = 1e-3
_MOST_ROUNDS = 40


@dataclass(frozen=True)
class Products:
    """Frobenius products between the kernel matrices, the ideal kernel being last."""

    plain: sf.Array
    centred: sf.Array


def frobenius_products(tiles: Tiles, kernels: int, classes: sf.Array, among: sf.Array) -> Products:
    """Over the samples at `among`, a tile at a time: no whole matrix is ever held."""
    count = len(among)

    def stripe(first: int) -> tuple[sf.Array, sf.Array]:
        products, sums = np.zeros((kernels + 1, kernels + 1)), np.zeros((kernels + 1, count))
        for top in range(first * _TILE, count, _STRIPES * _TILE):
            for side in range(top, count, _TILE):
                rows, columns = among[top : top + _TILE], among[side : side + _TILE]
                ideal = classes[rows, None] == classes[columns]
                stack = np.concatenate([tiles(rows, columns), ideal[None]])
                flat = stack.reshape(kernels + 1, -1)
                products += (1 if side == top else 2) * (flat @ flat.T)
                sums[:, top : top + _TILE] += stack.sum(axis=2)
                if side != top:  # the tile across the diagonal is this one, transposed
                    sums[:, side : side + _TILE] += stack.sum(axis=1)
        return products, sums

    stripes = parallel_map(stripe, range(_STRIPES))
    plain, sums = (np.sum(parts, axis=0) for parts in zip(*stripes, strict=True))
    means = sums.sum(axis=1) / count
    return Products(plain, plain - 2 / count * sums @ sums.T + np.outer(means, means))


def alignment_weights(products: sf.Array, gamma1: float) -> sf.Array:
    """Weights that sum to 1, from (9): the least `gamma1 |d|² - a'd` with `d'Md <= 1, d >= 0`.

    M and a are the kernels' products with one another and with the ideal, all at unit norm. For a
    given multiplier of the constraint, that is non-negative least squares.
    """
    from scipy.optimize import brentq, nnls

    squares = products.diagonal()
    is_flat = squares <= 1e-12 * squares[-1]  # a constant kernel, once centred
    norms = np.where(is_flat, np.inf, np.sqrt(np.abs(squares)))
    cosines = products / np.outer(norms, norms)
    overlaps, alignments = cosines[:-1, :-1], cosines[:-1, -1]
    if not (alignments > 0).any():
        return np.full(len(alignments), 1 / len(alignments))
    spectrum, axes = np.linalg.eigh(overlaps)

    def solve(multiplier: float) -> sf.Array:
        roots = np.sqrt(multiplier * np.maximum(spectrum, 0) + max(gamma1, _LEAST_GAMMA1))
        system = (axes * roots).T, alignments @ axes / roots / 2
        return np.asarray(nnls(*system, maxiter=100 * len(roots))[0])

    def excess(multiplier: float) -> float:
        weights = solve(multiplier)
        return float(weights @ overlaps @ weights - 1)

    # No alignment is above 1, so at a multiplier of 1 the constraint is slack.
    return _shares(solve(brentq(excess, 0, 1) if excess(0) > 0 else 0) / norms[:-1])


def lp_norm_weights(
    grams: sf.Array,
    classes: sf.Array,
    among: sf.Array,
    p: float,
    cost: float,
    class_weights: sf.Array | None = None,
    tolerance: float = 1e-3,
) -> sf.Array:
    """Weights that sum to 1, in the proportions that minimise the SVMs' objective at `|d|_p = 1`.

    SVMs and weights take turns (Kloft et al. 2011). All pairs of classes share the weights.
    """
    weights = np.full(len(grams), len(grams) ** (-1 / p))
    for _ in range(_MOST_ROUNDS):
        combined = np.tensordot(weights, grams, 1)[np.ix_(among, among)]
        with progress_share(0.2):  # The number of rounds is not known.
            solution = fit_gram(combined, classes[among], cost, class_weights)
        support = np.ix_(among[solution.support], among[solution.support])
        outer = solution.coefficients @ solution.coefficients.T
        energies = np.maximum([np.vdot(gram[support], outer) for gram in grams], 0)
        if not (weights * energies).any():
            break
        before, weights = weights, (weights**2 * energies) ** (1 / (p + 1))
        weights /= np.linalg.norm(weights / weights.max(), p) * weights.max()
        if np.abs(weights - before).max() < tolerance:
            break
    return _shares(weights)


def _shares(weights: sf.Array) -> sf.Array:
    """Scaled to sum to 1, without kernels that would cost a pixel time and change nothing."""
    kept = np.where(weights > _NEGLIGIBLE * weights.max(), weights, 0)
    return np.asarray(kept / kept.sum())
