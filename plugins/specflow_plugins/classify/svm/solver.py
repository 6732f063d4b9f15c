"""One-against-one SVMs: one fit, and cross-validation over the cost C.

`classes` is always each sample's class index, and `weights` a factor on C for each class, or for
each class against each rival.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

import specflow as sf
from specflow.engine import parallel_map
from specflow.validation import Fold

MOST_VECTORS = 4000
ROUGH_TOLERANCE = 0.05
"""Decisions that are off by this much still rank candidates, and show where the margin lies."""

GramPart = Callable[[sf.Array, sf.Array], sf.Array]
"""The kernel matrix between the samples at two sets of positions."""

_TOLERANCE, _WORK = 1e-3, 4 * 10**9  # The tolerance is libsvm's.
_TUNING_TOLERANCE, _TUNING_WORK = 1e-2, 10**8
_NEAR_MARGIN = 1.2  # A sample with a greater margin is unlikely to become a support vector.
_ALWAYS_KEPT = 25  # So many of each class stay in every round, however far from the margin.
_VECTORS_PER_MISS = 100  # One missed support vector among so many is not worth another round.
_MOST_ROUNDS = 16
_FIRST_ROUND = 100  # Classes that lie apart are settled by a round of so many of each.
_BLOCK_VALUES = 2**16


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


def _against_rivals(weights: sf.Array | None, count: int) -> sf.Array:
    """The weights as (classes, rivals)."""
    return np.ones((count, count)) * (1 if weights is None else np.reshape(weights, (count, -1)))


def _pairs(classes: sf.Array, weights: sf.Array | None) -> Iterator[tuple[sf.Array, sf.Array]]:
    """For each pair of classes, its samples and their weights, negative for the second class."""
    shuffled = np.random.default_rng(0).permutation(len(classes))
    own = {label: shuffled[classes[shuffled] == label] for label in np.unique(classes)}
    factors = _against_rivals(weights, classes.max() + 1 if weights is None else len(weights))
    for first, second in combinations(own, 2):
        signed = factors[first, second], -factors[second, first]
        yield (
            np.append(own[first], own[second]),
            np.repeat(signed, [*map(len, (own[first], own[second]))]),
        )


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
    pairs = _pairs(classes, weights)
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
    step = max(_BLOCK_VALUES // max(len(right), 1), 16)
    for start in range(0, len(left), step):
        yield slice(start, start + step), gram(left[start : start + step], right)


def _space(gram: GramPart, count: int) -> sf.Array:
    """Memory for the matrix among so many samples."""
    first = np.zeros(1, int)
    return np.empty(count**2, gram(first, first).dtype)


def whole_gram(gram: GramPart, members: sf.Array, space: sf.Array | None = None) -> sf.Array:
    """The matrix among some samples, in blocks that stay in the cache."""
    count = len(members)
    space = _space(gram, count) if space is None else space
    matrix = space[: count**2].reshape(count, count)
    for rows, block in _blocks(gram, members, members):
        matrix[rows] = block
    return matrix


def _solve(
    matrix: sf.Array,
    members: sf.Array,
    signed_weights: sf.Array,
    cost: float,
    share: float = 1.0,
    tolerance: float = _TOLERANCE,
    earlier: _PairFit | None = None,
) -> _PairFit:
    """`earlier` is a solution to start from, if it has the same weights and keeps its vectors."""
    from specflow_plugins.classify.svm.smo import optimise

    beta = np.zeros(len(members))
    if earlier and earlier.share == share == 1 and np.isin(earlier.vectors, members).all():
        beta[np.isin(members, earlier.vectors)] = earlier.beta
        path = np.array([float(cost)])
    else:  # Low costs are solved quickly, and each is a start for the next.
        spread = matrix.diagonal().mean() - matrix[::8].mean()
        path = cost * 10.0 ** np.arange(-int(np.log10(np.clip(cost * spread, 1, 1000))), 1)
    beta, intercept, converged = optimise(matrix, signed_weights, beta, path, tolerance, _WORK)
    return _PairFit(members[beta != 0], beta[beta != 0], intercept, converged, share)


def _fit_pair(
    gram: GramPart, members: sf.Array, signed_weights: sf.Array, cost: float, most: int
) -> _PairFit:
    """Solve for a growing share of each class, keeping only the samples near the margin.

    The others would have coefficients of zero, so leaving them out does not change the solution.
    """
    if len(members) <= min(most, 6 * _FIRST_ROUND):
        return _solve(whole_gram(gram, members), members, signed_weights, cost)
    side = (signed_weights < 0).astype(int)
    sizes = np.bincount(side)
    rank = np.arange(len(members)) - side * sizes[0]
    taken, is_full = min(most // 4, _FIRST_ROUND), False
    chosen, fit = rank < taken, None
    # The rounds share this memory, because fresh pages cost more than the kernel's values.
    space = _space(gram, min(len(members), most + 2 * _ALWAYS_KEPT))
    for _ in range(_MOST_ROUNDS):
        shares = np.minimum(taken / sizes, 1)
        # A small class is taken whole, and weighs less so that the classes keep their proportions.
        weighted = signed_weights * shares.min() / shares[side]
        matrix = whole_gram(gram, members[chosen], space)
        tolerance = _TOLERANCE if is_full or shares.min() == 1 else ROUGH_TOLERANCE
        fit = _solve(matrix, members[chosen], weighted[chosen], cost, shares.min(), tolerance, fit)
        wider = taken if is_full else 4 * taken if 6 * taken < sizes.max() else sizes.max()
        seen = np.flatnonzero(rank < wider)
        sums = [block @ fit.beta for _, block in _blocks(gram, members[seen], fit.vectors)]
        margins = np.sign(signed_weights[seen]) * (np.concatenate(sums) + fit.intercept)
        missed = np.sum(margins[~chosen[seen]] < 1 - _TOLERANCE)
        allowed = most // 100 if is_full else len(fit.vectors) // _VECTORS_PER_MISS
        if not fit.converged or (wider == taken and missed <= allowed):
            break
        inside = np.sort(rank[seen[margins < 1 + _TOLERANCE]])
        if len(inside) > most and len(fit.vectors) * wider / taken > most / 2:
            wider, is_full = inside[most * 7 // 8], True
        elif len(inside) > most:
            # Beside a rare class, a whole common one can lie at the margin, yet need few vectors.
            margins[np.isin(members[seen], fit.vectors)] = -np.inf
        near = np.flatnonzero((margins < _NEAR_MARGIN) & (rank[seen] < wider))
        taken, chosen = wider, rank < _ALWAYS_KEPT
        # Two tight classes far apart lie wholly near the margin, but need few vectors.
        room = min(most, 2 * len(inside) + _FIRST_ROUND)
        chosen[seen[near[np.argsort(margins[near])[:room]]]] = True
    assert fit is not None
    return fit


class FoldSolver:
    """The SVMs of all pairs of classes on a fold's training samples, at one cost after another."""

    def __init__(
        self, gram: sf.Array, classes: sf.Array, fold: Fold, weights: sf.Array | None = None
    ) -> None:
        count = classes.max() + 1
        self._gram, self._weights = np.ascontiguousarray(gram), _against_rivals(weights, count)
        self._train, self.test = (each[np.argsort(classes[each], kind="stable")] for each in fold)
        self._starts, self._test_starts = (
            np.searchsorted(classes[each], np.arange(count + 1))
            for each in (self._train, self.test)
        )
        self._across, self._cost = self._gram.take(self.test, 1).take(self._train, 0), 0.0
        self._betas = np.zeros((count, len(self._train)))
        self._gradients = np.ones_like(self._betas)
        # A class that the fold does not train on loses every pair by an infinite margin.
        self._intercepts = np.zeros((count, count))
        is_absent = np.diff(self._starts) == 0
        self._intercepts[:, is_absent], self._intercepts[is_absent] = np.inf, -np.inf

    def solve(self, cost: float, tolerance: float = _TUNING_TOLERANCE) -> None:
        """Each cost must be above the last, whose solution it starts from."""
        from specflow_plugins.classify.svm.smo import optimise_pairs

        solution, costs = (
            (self._betas, self._gradients, self._intercepts),
            (self._cost, float(cost)),
        )
        problem = self._gram, self._train, self._starts, self._weights
        optimise_pairs(*problem, solution, costs, tolerance, _TUNING_WORK)
        self._cost = float(cost)

    @property
    def vectors(self) -> int:
        return int(self._betas.any(axis=0).sum())

    def leads(self) -> sf.Array:
        """The decisions (rivals, `test`) of each held-out sample's class against each other."""
        from specflow_plugins.classify.svm.smo import own_leads

        sums = own_leads(self._across, self._starts, self._test_starts, self._betas)
        return np.asarray(sums + np.repeat(self._intercepts.T, np.diff(self._test_starts), axis=1))

    def decisions(self) -> sf.Array:
        """The decisions (pairs, `test`) of all pairs."""
        spans = pairwise(self._starts)
        sums = np.array([self._betas[:, a:b] @ self._across[a:b] for a, b in spans])
        first, second = np.triu_indices(len(sums), 1)
        own = sums[first, second] - sums[second, first]
        return np.asarray(own + self._intercepts[first, second, None])


def fold_decisions(
    gram: sf.Array,
    classes: sf.Array,
    fold: Fold,
    costs: Sequence[float],
    weights: sf.Array | None = None,
) -> sf.Array:
    """The decisions (costs, pairs, n) at a fold's held-out samples, for all pairs of classes."""
    solver, found = FoldSolver(gram, classes, fold, weights), {}
    unsorted = np.argsort(np.argsort(classes[fold[1]], kind="stable"))
    for cost in sorted(set(costs)):
        solver.solve(cost)
        found[cost] = solver.decisions()[:, unsorted]
    return np.array([found[cost] for cost in costs])
