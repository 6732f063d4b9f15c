"""Samples as an SVM's kernel sees them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

import specflow as sf
from specflow_plugins.classify.svm_solver import Gram, Solution

_LARGEST_VALUE = 1e200
_MOST_MONOMIALS = 300
_ANCHORS_A_MONOMIAL = 4


@dataclass(frozen=True)
class Design:
    """What is chosen before the width and the cost."""

    kernel: str
    parameters: Mapping[str, int | float] = field(default_factory=dict)
    log: bool = False
    shrinkage: float = 0.0

    def mixture(self, gamma: float | None = None) -> sf.Mixture:
        return sf.parse_kernel(self.kernel, gamma=gamma, parameters=self.parameters)

    @property
    def has_width(self) -> bool:
        return self.mixture(1.0) != self.mixture(2.0)

    def uses(self, metric: str) -> bool:
        return any(factor.definition.metric == metric for factor in self.mixture().factors)


class Space:
    """The features of some samples under one design, and their kernel matrices at any width."""

    def __init__(self, design: Design, values: sf.Array, classes: sf.Array) -> None:
        self.design = design
        self.features = _feature_map(design, values, classes)
        self.rows = self.features.rows(values)
        degree = design.mixture().order(self.rows.shape[1]) - 1
        self._trend = Trend(design, self.rows, degree) if degree > 0 else None

    @property
    def variance(self) -> float:
        """Of all features together: half the mean squared distance between samples."""
        return float(self.rows.var(axis=0).sum()) or 1.0

    def gram(self, gamma: float | None) -> Gram:
        """A function that gives any part of the kernel matrix."""
        mixture, rows = self.design.mixture(gamma), self.rows
        if self._trend:
            return self._trend.gram(mixture)
        return lambda left, right: _finite_gram(mixture, rows[left], rows[right])

    def whole_grams(self) -> Callable[[float | None], sf.Array]:
        """From a width to the whole kernel matrix. The widths share their distances."""
        first, *others = self.design.mixture().factors
        if others or self._trend or first.definition.of != "distance":
            everyone = np.arange(len(self.rows))
            return lambda gamma: self.gram(gamma)(everyone, everyone)
        distances = sf.squared_distances(self.rows, self.rows)

        def gram(gamma: float | None) -> sf.Array:
            (term,) = self.design.mixture(gamma).terms
            return term.weight * term.factors[0].of_argument(distances, self.rows.shape[1])

        return gram

    def expansion(self, gamma: float | None, solution: Solution) -> sf.Expansion:
        mixture = self.design.mixture(gamma)
        if self._trend:
            return self._trend.expansion(mixture, solution)
        return solution.expansion(mixture, self.rows)


def _finite_gram(mixture: sf.Mixture, left: sf.Array, right: sf.Array) -> sf.Array:
    with np.errstate(over="ignore", invalid="ignore"):
        gram = mixture.gram(left, right)
    if not np.abs(gram).max() < _LARGEST_VALUE:
        raise sf.OptionError(f"the kernel {mixture} overflows; lower its degree or --gamma")
    return gram


def _feature_map(design: Design, values: sf.Array, classes: sf.Array) -> sf.FeatureMap:
    features = sf.FeatureMap.fit(values, design.mixture(), log=design.log)
    if design.uses("covariance") and design.shrinkage:
        standard = features.model_copy(update={"matrix": None}).rows(values)
        return features.model_copy(update={"matrix": sf.whitening(standard, design.shrinkage)})
    if design.uses("bands") and not design.uses("covariance"):
        # Each band counts by the share of its variance that lies between the classes.
        rows = features.rows(values)
        own = (rows[classes == kind] for kind in np.unique(classes))
        between = sum(len(each) * (each.mean(axis=0) - rows.mean(axis=0)) ** 2 for each in own)
        if (total := np.mean(between)) > 0:
            return features.model_copy(update={"scale": features.scale * np.sqrt(between / total)})
    return features


class Trend:
    """Makes a conditionally positive definite kernel, such as `tps`, fit for an SVM.

    Each sample's kernel function loses its polynomial fit at a few anchors, which leaves it
    positive definite; the monomials then join it as plain features.
    """

    def __init__(self, design: Design, rows: sf.Array, degree: int) -> None:
        if (count := math.comb(rows.shape[1] + degree, degree)) > _MOST_MONOMIALS:
            raise sf.OptionError(
                f"the kernel {design.kernel} needs {count:,} monomials on {rows.shape[1]} bands, "
                f"and the limit is {_MOST_MONOMIALS}; use --kernel radial"
            )
        chosen = np.random.default_rng(0).permutation(len(rows))[: _ANCHORS_A_MONOMIAL * count]
        self.rows, self.anchors = rows, rows[chosen]
        self.powers = sf.monomial_powers(rows.shape[1], degree)
        self.monomials = sf.monomials(self.powers, rows.T).T
        self.fitting = np.linalg.pinv(self.monomials[chosen])

    def _cross(self, mixture: sf.Mixture, rows: sf.Array, monomials: sf.Array) -> sf.Array:
        """The H of the new kernel `K(x, z) + H(x) m(z) + m(x) H(z)`, for monomials m."""
        at_anchors = self.fitting @ mixture.gram(self.anchors) @ self.fitting.T
        own = monomials @ (at_anchors + np.eye(len(at_anchors))) / 2
        return np.asarray(own - mixture.gram(rows, self.anchors) @ self.fitting.T)

    def gram(self, mixture: sf.Mixture) -> Gram:
        rows, monomials = self.rows, self.monomials
        cross = self._cross(mixture, rows, monomials)
        return lambda left, right: (
            mixture.gram(rows[left], rows[right])
            + cross[left] @ monomials[right].T
            + monomials[left] @ cross[right].T
        )

    def expansion(self, mixture: sf.Mixture, solution: Solution) -> sf.Expansion:
        centres, monomials = self.rows[solution.support], self.monomials[solution.support]
        beta = solution.coefficients
        moments = monomials.T @ beta
        at_anchors = -self.fitting.T @ moments
        fitted = (
            mixture.gram(self.anchors, centres) @ beta + mixture.gram(self.anchors) @ at_anchors
        )
        trend = moments - self.fitting @ fitted
        trend[0] += solution.intercepts
        centres, beta = np.vstack([centres, self.anchors]), np.vstack([beta, at_anchors])
        return sf.Expansion.of(mixture, centres, beta, self.powers, trend)
