"""libsvm's one-against-one solution as an expansion."""

from itertools import combinations
from typing import Any

import numpy as np

from specflow.arrays import Array
from specflow.kernels.expansion import Expansion
from specflow.kernels.mixture import Mixture


def pair_coefficients(svc: Any) -> tuple[Array, Array]:
    """Coefficients (support vectors, pairs) and intercepts of a fitted scikit-learn `SVC`.

    Pairs run (0, 1), (0, 2) ... (1, 2) ...; a positive sum is a vote for the first of the two.
    """
    classes = len(svc.classes_)
    ends = np.cumsum([0, *svc.n_support_])
    coefficients = np.zeros((ends[-1], classes * (classes - 1) // 2))
    for pair, (first, second) in enumerate(combinations(range(classes), 2)):
        for own, row in ((first, second - 1), (second, first)):
            vectors = slice(ends[own], ends[own + 1])
            coefficients[vectors, pair] = svc.dual_coef_[row, vectors]
    sign = -1 if classes == 2 else 1  # scikit-learn turns the sign of two-class problems
    return sign * coefficients, sign * svc.intercept_


def svc_expansion(svc: Any, mixture: Mixture, centres: Array) -> Expansion:
    """The decision functions of a fitted `SVC` whose support vectors' features are `centres`."""
    coefficients, intercepts = pair_coefficients(svc)
    return Expansion.of(mixture, centres, coefficients, trend=intercepts)
