"""The Gram matrix that an SVM is fitted on, and the way from its solution to a model."""

import math
from functools import partial

import numpy as np

import specflow as sf
from specflow.kernels import monomial_powers, monomials
from specflow_plugins.classify.svm.solver import GramPart, Solution, whole_gram

_MOST_MONOMIALS = 300
_ANCHORS_PER_MONOMIAL = 4


class Gram:
    """A kernel between the samples whose features are `rows`. A call gives any part of it.

    A conditionally positive definite kernel, such as `tps`, is made positive definite: each
    sample's kernel function loses its polynomial fit at a few anchors, and the monomials m join
    as plain features. That gives the kernel `K(x, z) + H(x) m(z) + m(x) H(z)`.

    The usual kernels come in `dtype`. As in libsvm, float32 is enough to solve with.
    """

    def __init__(self, mixture: sf.Mixture, rows: sf.Array, dtype: type = np.float64) -> None:
        self._mixture, self._rows = mixture, rows
        self._plain = _by_one_product(mixture, rows, dtype) or (
            lambda left, right: mixture.finite_gram(rows[left], rows[right])
        )
        bands = rows.shape[1]
        degree = mixture.order(bands) - 1
        self._has_trend = degree > 0  # The SVM's intercept already is the constant.
        if not self._has_trend:
            return
        if (count := math.comb(bands + degree, degree)) > _MOST_MONOMIALS:
            raise sf.OptionError(
                f"the kernel {mixture} needs {count:,} monomials on {bands} bands, "
                f"and the limit is {_MOST_MONOMIALS}; use --kernel radial"
            )
        chosen = np.random.default_rng(0).permutation(len(rows))[: _ANCHORS_PER_MONOMIAL * count]
        self._anchors, self._powers = rows[chosen], monomial_powers(bands, degree)
        self._monomials = monomials(self._powers, rows.T).T
        self._fit = np.linalg.pinv(self._monomials[chosen])
        at_anchors = self._fit @ mixture.gram(self._anchors) @ self._fit.T
        own = self._monomials @ (at_anchors + np.eye(count)) / 2
        self._h = own - mixture.gram(rows, self._anchors) @ self._fit.T

    def __call__(self, left: sf.Array, right: sf.Array) -> sf.Array:
        """The matrix between the samples at two sets of positions."""
        gram = self._plain(left, right)
        if self._has_trend:
            gram += self._h[left] @ self._monomials[right].T
            gram += self._monomials[left] @ self._h[right].T
        return gram

    def whole(self) -> sf.Array:
        everyone = np.arange(len(self._rows))
        return whole_gram(self, everyone)

    def expansion(self, solution: Solution) -> sf.Expansion:
        """The decision functions of a solution, in terms of the original kernel."""
        mixture, centres, beta = self._mixture, self._rows[solution.support], solution.coefficients
        if not self._has_trend:
            return sf.Expansion.of(mixture, centres, beta, trend=solution.intercepts)
        anchors, moments = self._anchors, self._monomials[solution.support].T @ beta
        at_anchors = -self._fit.T @ moments
        fitted = mixture.gram(anchors, centres) @ beta + mixture.gram(anchors) @ at_anchors
        trend = moments - self._fit @ fitted
        trend[0] += solution.intercepts
        centres, beta = np.vstack([centres, anchors]), np.vstack([beta, at_anchors])
        return sf.Expansion.of(mixture, centres, beta, self._powers, trend)


def _by_one_product(mixture: sf.Mixture, rows: sf.Array, dtype: type) -> GramPart | None:
    """A quicker way for the usual kernels: a linear one, or one that decays with distance."""
    (factor, *others), weight = mixture.factors, mixture.terms[0].weight
    if others or factor.bands or weight != 1:
        return None
    if factor.kernel == "linear":
        return lambda left, right: np.asarray(factor.gamma * rows[left] @ rows[right].T, dtype)
    if factor.definition.float32_error is None:
        return None
    function = partial(factor.definition.function, **factor.settled(rows.shape[1]))
    norms, ones = np.einsum("ij,ij->i", rows, rows), np.ones(len(rows))
    first = np.column_stack([rows, norms, ones])
    second = factor.gamma * np.column_stack([-2 * rows, ones, norms])

    def part(left: sf.Array, right: sf.Array) -> sf.Array:
        distances = first.take(left, axis=0) @ second.take(right, axis=0).T
        return np.asarray(function(np.abs(distances, dtype=dtype)))

    return part
