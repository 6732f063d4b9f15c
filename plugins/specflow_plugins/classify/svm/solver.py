"""One-against-one SVMs: one fit, and cross-validation over the cost C.

`classes` is always each sample's class index, and `weights` a factor on C for each class.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

import specflow as sf
from specflow.engine import parallel_map
from specflow.validation import Fold

MOST_VECTORS = 4000

GramPart = Callable[[sf.Array, sf.Array], sf.Array]
"""The kernel matrix between the samples at two sets of positions."""

_TOLERANCE, _WORK = 1e-3, 4 * 10**9  # The tolerance is libsvm's.
_TUNING_TOLERANCE, _TUNING_WORK = 1e-2, 10**8
_NEAR_MARGIN = 1.2  # A sample with a greater margin is unlikely to become a support vector.
_ALWAYS_KEPT = 50  # So many of each class stay in every round, however far from the margin.
_MOST_ROUNDS = 16
_BLOCK = 64


@dataclass(frozen=True)
class Solution:
    """The decision functions of every pair of the classes that were trained on."""

    support: sf.Array
    """The positions of the support vectors among the training samples."""
    coefficients: sf.Array
    """(support vectors, pairs)."""
    intercepts: sf.Array
    share: float = 1.0
    """The least share of a class's samples that any pair was fitted on."""


def cost_path(cost: float) -> sf.Array:
    """Costs that end in `cost`: low ones are solved quickly, and each is a start for the next."""
    return cost * 10.0 ** np.arange(-3, 1)


def _pairs(
    classes: sf.Array, among: sf.Array, labels: sf.Array, weights: sf.Array | None
) -> Iterator[tuple[sf.Array, sf.Array]]:
    """For each pair of `labels`, its samples and their weights, negative for the second class."""
    own = [among[classes[among] == label] for label in labels]
    factors = np.ones(len(classes)) if weights is None else weights[classes].astype(float)
    for first, second in combinations(own, 2):
        yield np.concatenate([first, second]), np.append(factors[first], -factors[second])


def fit_gram(
    gram: sf.Array | GramPart,
    classes: sf.Array,
    cost: float,
    weights: sf.Array | None = None,
    most: int = MOST_VECTORS,
) -> Solution:
    """Fit on the kernel matrix (n, n) of the samples, or on a function that gives parts of it.

    A pair of classes with more than `most` samples about its margin is fitted on a random share.
    """
    part = gram if callable(gram) else lambda left, right: gram[np.ix_(left, right)]
    shuffled = np.random.default_rng(0).permutation(len(classes))
    pairs = _pairs(classes, shuffled, np.unique(classes), weights)
    fits = parallel_map(lambda pair: _fit_pair(part, *pair, cost, most), pairs, share=1)
    if not all(fit.converged for fit in fits):
        sf.notify(f"the SVM was stopped before it had converged; try a lower --C than {cost:g}")
    support = np.unique(np.concatenate([fit.vectors for fit in fits]))
    support = support[np.argsort(classes[support], kind="stable")]  # by class, as in libsvm
    row = np.empty(len(classes), int)
    row[support] = np.arange(len(support))
    coefficients = np.zeros((len(support), len(fits)))
    for pair, fit in enumerate(fits):
        coefficients[row[fit.vectors], pair] = fit.beta
    intercepts = np.array([fit.intercept for fit in fits])
    return Solution(support, coefficients, intercepts, min(fit.share for fit in fits))


class _PairFit(NamedTuple):
    vectors: sf.Array
    beta: sf.Array
    intercept: float
    converged: bool
    share: float


def _blocks(gram: GramPart, left: sf.Array, right: sf.Array) -> Iterator[tuple[slice, sf.Array]]:
    for start in range(0, len(left), _BLOCK):
        yield slice(start, start + _BLOCK), gram(left[start : start + _BLOCK], right)


def _solve(
    gram: GramPart, members: sf.Array, signed_weights: sf.Array, cost: float, share: float
) -> _PairFit:
    from specflow_plugins.classify.svm.smo import optimise

    matrix = np.empty((len(members),) * 2)
    for rows, block in _blocks(gram, members, members):
        matrix[rows] = block
    betas, intercepts, converged = optimise(
        matrix, np.arange(len(members)), signed_weights, cost_path(cost), _TOLERANCE, _WORK
    )
    used = betas[-1] != 0
    return _PairFit(members[used], betas[-1, used], intercepts[-1], converged, share)


def _fit_pair(
    gram: GramPart, members: sf.Array, signed_weights: sf.Array, cost: float, most: int
) -> _PairFit:
    """Solve for a growing share of each class, keeping only the samples near the margin.

    The others would have coefficients of zero, so leaving them out does not change the solution.
    """
    if len(members) <= most:
        return _solve(gram, members, signed_weights, cost, 1.0)
    side = (signed_weights < 0).astype(int)
    sizes = np.bincount(side)
    rank = np.arange(len(members)) - side * sizes[0]
    taken, is_full = most // 4, False
    chosen = rank < taken
    for _ in range(_MOST_ROUNDS):
        shares = np.minimum(taken / sizes, 1)
        # A small class is taken whole, and weighs less so that the classes keep their proportions.
        weighted = signed_weights * shares.min() / shares[side]
        fit = _solve(gram, members[chosen], weighted[chosen], cost, shares.min())
        wider = taken if is_full else min(4 * taken, sizes.max())
        seen = np.flatnonzero(rank < wider)
        sums = [block @ fit.beta for _, block in _blocks(gram, members[seen], fit.vectors)]
        margins = np.sign(signed_weights[seen]) * (np.concatenate(sums) + fit.intercept)
        missed = np.sum(margins[~chosen[seen]] < 1 - _TOLERANCE)
        if not fit.converged or (wider == taken and missed <= is_full * most // 100):
            break
        inside = np.sort(rank[seen[margins < 1 + _TOLERANCE]])
        if len(inside) > most:
            wider, is_full = inside[most * 7 // 8], True
        near = np.flatnonzero((margins < _NEAR_MARGIN) & (rank[seen] < wider))
        taken, chosen = wider, rank < _ALWAYS_KEPT
        chosen[seen[near[np.argsort(margins[near])[:most]]]] = True
    return fit


def fold_decisions(
    gram: sf.Array,
    classes: sf.Array,
    fold: Fold,
    costs: Sequence[float],
    weights: sf.Array | None = None,
) -> sf.Array:
    """The decisions (costs, pairs, n) at a fold's held-out samples, for all pairs of classes.

    A class that the fold does not train on loses every pair by an infinite margin.
    """
    from specflow_plugins.classify.svm.smo import optimise

    (train, test), gram = fold, np.ascontiguousarray(gram, np.float64)
    rising, asked = np.unique(np.asarray(costs, np.float64), return_inverse=True)
    across, pairs = gram.take(test, axis=1), []
    for members, signed_weights in _pairs(classes, train, np.arange(classes.max() + 1), weights):
        has_first, has_second = (signed_weights > 0).any(), (signed_weights < 0).any()
        if has_first and has_second:
            betas, intercepts, _ = optimise(
                gram, members, signed_weights, rising, _TUNING_TOLERANCE, _TUNING_WORK
            )
            pairs.append((betas @ across[members] + intercepts[:, None])[asked])
        else:
            pairs.append(np.full((len(costs), len(test)), np.inf if has_first else -np.inf))
    return np.stack(pairs, axis=1)
