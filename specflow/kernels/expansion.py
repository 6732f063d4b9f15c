"""The formula that nearly every model shares."""

from __future__ import annotations

from functools import cached_property
from itertools import combinations_with_replacement
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from pydantic import model_validator

from specflow.arrays import Array
from specflow.compiling import compiled
from specflow.frozen import FloatArray, Frozen, IntegerArray
from specflow.kernels.mixing import mix
from specflow.kernels.mixture import Mixture
from specflow.kernels.program import Program
from specflow.kernels.rounding import float32_bound

if TYPE_CHECKING:
    from specflow.kernels.evaluator import Evaluator

Precision = Literal["float32", "float64"]

_HIGHEST_POWER = 64
_RUN = 512


def monomial_powers(features: int, degree: int) -> Array:
    """The exponents (monomials, features) of all monomials up to `degree`; none for -1."""
    powers = [
        np.bincount(np.array(chosen, int), minlength=features)
        for total in range(degree + 1)
        for chosen in combinations_with_replacement(range(features), total)
    ]
    return np.array(powers, int).reshape(-1, features)


def monomials(powers: Array, features: Array) -> Array:
    """The values (monomials, n) at features (d, n)."""
    values = np.ones((len(powers), features.shape[1]))
    for row, column in zip(*np.nonzero(powers), strict=True):
        for _ in range(powers[row, column]):
            values[row] *= features[column]
    return values


@compiled
def _add_products(sums: Array, factors: Array, values: Array) -> None:
    """`sums += factors.T @ values`, in runs that stay in the cache."""
    for left in range(0, sums.shape[1], _RUN):
        for output in range(len(sums)):
            totals = sums[output, left : left + _RUN]
            for term in range(len(values)):
                factor, row = factors[term, output], values[term, left : left + _RUN]
                for pixel in range(len(totals)):
                    totals[pixel] += factor * row[pixel]


class Expansion(Frozen):
    """`sum_j coefficients[j] * mixture(x, centres[j]) + sum_i trend[i] * x**powers[i]`."""

    mixture: Mixture
    centres: FloatArray
    """(centres, features)."""
    coefficients: FloatArray
    """(centres, outputs)."""
    powers: IntegerArray
    """(monomials, features)."""
    trend: FloatArray
    """(monomials, outputs)."""

    @classmethod
    def of(
        cls,
        mixture: Mixture,
        centres: Array,
        coefficients: Array,
        powers: Array | None = None,
        trend: Array | None = None,
    ) -> Expansion:
        """An expansion in its cheapest form. A `trend` without `powers` is a constant.

        Centres that add nothing are dropped, and linear kernels are folded into the trend.
        """
        features, outputs = centres.shape[1], coefficients.shape[1]
        if powers is None:
            powers = monomial_powers(features, -1 if trend is None else 0)
        trend = np.reshape([] if trend is None else trend, (len(powers), outputs))
        kept = []
        for term in mixture.terms:
            first = term.factors[0]
            if len(term.factors) == 1 and first.kernel == "linear":
                columns = list(first.columns(features))
                slopes = term.weight * first.gamma * centres[:, columns].T @ coefficients
                powers = np.vstack([powers, np.eye(features, dtype=int)[columns]])
                trend = np.vstack([trend, slopes])
            elif term.weight:
                kept.append(term)
        used = coefficients.any(axis=1) & bool(kept)
        return cls(
            mixture=Mixture(terms=tuple(kept)),
            centres=centres[used],
            coefficients=coefficients[used],
            powers=powers,
            trend=trend,
        )

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        arrays = self.centres, self.coefficients, self.powers, self.trend
        if any(array.ndim != 2 for array in arrays) or (
            (len(self.coefficients), len(self.trend)) != (len(self.centres), len(self.powers))
            or (self.powers.shape[1], self.trend.shape[1]) != (self.features, self.outputs)
        ):
            raise ValueError(f"the arrays do not fit together: {[a.shape for a in arrays]}")
        if self.powers.size and not 0 <= self.powers.min() <= self.powers.max() <= _HIGHEST_POWER:
            raise ValueError(f"powers must lie between 0 and {_HIGHEST_POWER}")
        for factor in self.mixture.factors:
            if max(factor.columns(self.features)) >= self.features:
                raise ValueError(f"{factor.kernel} asks for a band past the {self.features} here")
            factor.settled(self.features)
        return self

    @property
    def features(self) -> int:
        return int(self.centres.shape[1])

    @property
    def outputs(self) -> int:
        return int(self.coefficients.shape[1])

    @property
    def scratch(self) -> int:
        """Bytes a pixel that `evaluate` takes."""
        return 8 * (2 * self.features + 2 * self.outputs + len(self.powers))

    @property
    def _has_kernels(self) -> bool:
        return bool(len(self.centres) and self.mixture.terms)

    @cached_property
    def float32_error(self) -> Array:
        """For each output, the most that `evaluate` in float32 can differ from float64."""
        if not self._has_kernels:
            return np.zeros(self.outputs)
        with np.errstate(over="ignore"):
            return float32_bound(Program(self.mixture, self.centres, self.coefficients, "float32"))

    def evaluate(self, features: Array, precision: Precision = "float64") -> Array:
        """The outputs (outputs, n) at features (d, n). `precision` is that of the kernels."""
        if not self._has_kernels and len(self.powers):
            return mix(self.trend.T, monomials(self.powers, features))
        return self.add_trend(self.kernel_sums(features, precision), features)

    def kernel_sums(self, features: Array, precision: Precision = "float64") -> Array:
        """The outputs without the trend."""
        if features.ndim != 2 or len(features) != self.features:
            raise ValueError(f"expected ({self.features}, n) features, not {features.shape}")
        if not self._has_kernels:
            return np.zeros((self.outputs, features.shape[1]))
        return self._evaluator(precision)(features)

    def add_trend(self, sums: Array, features: Array) -> Array:
        """Add the trend to `sums`, in place."""
        if self.powers.any():
            _add_products(sums, self.trend, monomials(self.powers, features))
        elif len(self.powers):
            sums += self.trend.sum(axis=0)[:, None]
        return sums

    @cached_property
    def _evaluators(self) -> dict[str, Evaluator]:
        return {}

    def _evaluator(self, precision: Precision) -> Evaluator:
        if precision not in self._evaluators:
            from specflow.kernels.evaluator import Evaluator

            program = Program(self.mixture, self.centres, self.coefficients, precision)
            self._evaluators[precision] = Evaluator(program)
        return self._evaluators[precision]

    def __getstate__(self) -> dict[Any, Any]:
        # Evaluators hold addresses in this process, so a worker builds its own.
        fields = {name: vars(self)[name] for name in type(self).model_fields}
        return super().__getstate__() | {"__dict__": fields}
