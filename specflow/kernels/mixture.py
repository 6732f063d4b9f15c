"""Kernels with their parameters, in weighted sums of products, and their Gram matrices."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import Annotated, Any

import numpy as np
from pydantic import Field, FiniteFloat, NonNegativeInt

from specflow.arrays import Array
from specflow.errors import OptionError
from specflow.frozen import Frozen
from specflow.kernels.kernel import Kernel, Parameters, angle_of
from specflow.registry.discovery import registry

FEW_BANDS = 16
"""With more bands, distances come from matrix products, which are faster but cancel more."""


class Factor(Frozen):
    """One registered kernel, on all features or on those at `bands`."""

    kernel: str
    gamma: Annotated[FiniteFloat, Field(gt=0)] = 1.0
    parameters: dict[str, int | FiniteFloat] = Field(default_factory=dict)
    bands: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)] | None = None

    @property
    def definition(self) -> Kernel:
        return registry.kernels[self.kernel]

    def columns(self, features: int) -> tuple[int, ...]:
        return self.bands or tuple(range(features))

    def settled(self, features: int) -> dict[str, int | float]:
        """Every parameter, with defaults filled in."""
        return self.definition.parameters(len(self.columns(features)), self.parameters)

    def order(self, features: int) -> int:
        order = self.definition.order
        return order(**self.settled(features)) if callable(order) else order

    def of_argument(self, argument: Array, features: int) -> Array:
        """The kernel's values, from squared distances or dot products."""
        kernel = self.definition
        scaled = self.gamma * (angle_of(argument) if kernel.of == "angle" else argument)
        return np.asarray(kernel.function(scaled, **self.settled(features)))

    def __str__(self) -> str:
        width = {"gamma": self.gamma} if self.definition.has_width else {}
        details = [f"{name}={value:.4g}" for name, value in (width | self.parameters).items()]
        if self.bands:
            details.append(f"{len(self.bands)} bands from {self.bands[0] + 1}")
        return f"{self.kernel}({', '.join(details)})" if details else self.kernel


class Term(Frozen):
    """A weighted product of kernels."""

    weight: FiniteFloat = 1.0
    factors: Annotated[tuple[Factor, ...], Field(min_length=1)]


class Mixture(Frozen):
    """A weighted sum of products of kernels. Build one with `Mixture.of`, `+` and `*`."""

    terms: Annotated[tuple[Term, ...], Field(max_length=1000)] = ()

    @classmethod
    def of(
        cls,
        kernel: str,
        gamma: float = 1.0,
        bands: Sequence[int] | None = None,
        parameters: Parameters | None = None,
    ) -> Mixture:
        """A single kernel."""
        factor = Factor(
            kernel=kernel,
            gamma=gamma,
            parameters=dict(parameters or {}),
            bands=None if bands is None else tuple(map(int, bands)),
        )
        return cls(terms=(Term(factors=(factor,)),))

    def __add__(self, other: Mixture) -> Mixture:
        return Mixture(terms=self.terms + other.terms)

    def __mul__(self, other: Mixture | float) -> Mixture:
        if not isinstance(other, Mixture):
            scaled = (Term(weight=term.weight * other, factors=term.factors) for term in self.terms)
            return Mixture(terms=tuple(scaled))
        return Mixture(
            terms=tuple(
                Term(weight=left.weight * right.weight, factors=left.factors + right.factors)
                for left in self.terms
                for right in other.terms
            )
        )

    __rmul__ = __mul__

    def __str__(self) -> str:
        return " + ".join(
            ("" if term.weight == 1 else f"{term.weight:.3g} ") + " * ".join(map(str, term.factors))
            for term in self.terms
        )

    @property
    def factors(self) -> list[Factor]:
        return [factor for term in self.terms for factor in term.factors]

    def uses(self, need: str) -> bool:
        """Whether any of the kernels has this `metric` or `domain`."""
        return any(need in (f.definition.metric, f.definition.domain) for f in self.factors)

    def parameter_grid(self) -> list[dict[str, int | float]]:
        """Every combination of values to try for the `tuned` parameters that are not yet set."""
        choices = {
            name: values
            for factor in self.factors
            for name, values in factor.definition.tuned.items()
            if name not in factor.parameters
        }
        return [dict(zip(choices, each, strict=True)) for each in product(*choices.values())]

    def order(self, features: int) -> int:
        """The highest order of conditional definiteness among the kernels."""
        return max((factor.order(features) for factor in self.factors), default=0)

    def gram(self, left: Array, right: Array | None = None) -> Array:
        """The kernel between the rows of `left` and of `right` (by default, `left`), in float64."""
        other = left if right is None else right
        return self._combine(left[:, None], other[None], _pairwise, (len(left), len(other)))

    def finite_gram(self, left: Array, right: Array | None = None) -> Array:
        """`gram`, refused if it overflows, as parameters that a user gave can make it."""
        with np.errstate(all="ignore"):
            gram = self.gram(left, right)
            if not np.isfinite(np.vdot(gram, gram)):  # Solvers square the values.
                raise OptionError(
                    f"the kernel {self} overflows on these samples; lower its degree or --gamma"
                )
        return gram

    def diagonal(self, rows: Array) -> Array:
        """The kernel of each row with itself."""
        return self._combine(rows, rows, _with_itself, (len(rows),))

    def _combine(
        self,
        left: Array,
        right: Array,
        measure: Callable[[str, Array, Array], Array],
        shape: tuple[int, ...],
    ) -> Array:
        features = left.shape[-1]
        left, right = np.asarray(left, np.float64), np.asarray(right, np.float64)
        latest: dict[tuple[str, Any], Array] = {}  # neighbouring factors share their argument

        def values(factor: Factor) -> Any:
            kernel, columns = factor.definition, list(factor.columns(features))
            if kernel.of == "pair":
                given = factor.settled(features)
                return math.prod(
                    kernel.function(left[..., c], right[..., c], **given) for c in columns
                )
            if (key := (kernel.measure, factor.bands)) not in latest:
                latest.clear()
                latest[key] = measure(kernel.measure, left[..., columns], right[..., columns])
            return factor.of_argument(latest[key], features)

        total = np.zeros(shape)
        for term in self.terms:
            total += math.prod(map(values, term.factors), start=term.weight)
        return total


def squared_distances(left: Array, right: Array) -> Array:
    """Between each row of `left` and each row of `right`."""
    if left.shape[1] <= FEW_BANDS:
        from scipy.spatial.distance import cdist

        return np.asarray(cdist(left, right, "sqeuclidean"))
    distances: Array = left @ (-2 * right.T)
    distances += np.einsum("ij,ij->i", left, left)[:, None]
    distances += np.einsum("ij,ij->i", right, right)
    np.maximum(distances, 0, out=distances)
    return distances


def _pairwise(of: str, left: Array, right: Array) -> Array:
    return squared_distances(left[:, 0], right[0]) if of == "distance" else left[:, 0] @ right[0].T


def _with_itself(of: str, rows: Array, _same: Array) -> Array:
    return np.zeros(len(rows)) if of == "distance" else np.einsum("ij,ij->i", rows, rows)
