"""One-against-one SVMs on a Gram matrix: one fit, and cross-validation over the cost C.

`classes` is always each sample's class index, and `weights` a factor on C for each class.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import specflow as sf

COSTS = (0.1, 1.0, 10.0, 100.0, 1000.0, 10000.0)
"""A grid that suits kernels whose values are about 1."""

_ITERATIONS = 2_000_000


@dataclass(frozen=True)
class Solution:
    """The decision functions of every pair of the classes that were trained on."""

    support: sf.Array
    """The positions of the support vectors among the training samples."""
    coefficients: sf.Array
    """(support vectors, pairs)."""
    intercepts: sf.Array

    def expansion(self, mixture: sf.Mixture, rows: sf.Array) -> sf.Expansion:
        """The model, given the features (n, d) of all the training samples."""
        return sf.Expansion.of(
            mixture, rows[self.support], self.coefficients, trend=self.intercepts
        )


def fit_gram(
    gram: sf.Array, classes: sf.Array, cost: float, weights: sf.Array | None = None
) -> Solution:
    """Fit on the kernel matrix (n, n) of the training samples."""
    from sklearn.svm import SVC

    warnings.filterwarnings("ignore", rf"Solver terminated early \(max_iter={_ITERATIONS}\)")
    svc: Any = SVC(C=cost, kernel="precomputed", max_iter=_ITERATIONS)
    svc.fit(gram, classes, None if weights is None else weights[classes])
    return Solution(svc.support_, *sf.pair_coefficients(svc))


def cross_validate_costs(
    gram: sf.Array,
    classes: sf.Array,
    folds: Sequence[sf.Fold],
    costs: Sequence[float] = COSTS,
    weights: sf.Array | None = None,
) -> sf.Array:
    """The class (costs, n) that each sample gets while it is held out; -1 if it never is."""
    predicted = np.full((len(costs), len(classes)), -1)
    for train, test in folds:
        present = np.unique(classes[train])
        if len(present) == 1:
            predicted[:, test] = present[0]
            continue
        inner, across = gram[np.ix_(train, train)], gram[np.ix_(train, test)]
        for row, cost in zip(predicted, costs, strict=True):
            found = fit_gram(inner, classes[train], cost, weights)
            decisions = found.coefficients.T @ across[found.support] + found.intercepts[:, None]
            row[test] = present[sf.pair_winners(decisions, len(present))]
    return predicted
