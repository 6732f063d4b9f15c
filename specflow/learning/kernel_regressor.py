"""Values from a kernel expansion."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from specflow.arrays import Array
from specflow.frozen import FloatArray
from specflow.kernels.expansion import Expansion, Precision
from specflow.kernels.features import FeatureMap
from specflow.kernels.mixing import mix
from specflow.learning.estimator import Model

_TOLERANCE = 2.5e-5  # a quarter of the promised 1e-4, which leaves room to store it as uint16


class KernelRegressor(Model):
    """`basis @ expansion(features(x))`: kernel ridge, splines and kernel feature extractors."""

    features: FeatureMap
    expansion: Expansion
    basis: FloatArray | None = None
    """(values, outputs of the expansion)."""
    chosen: dict[str, Any] = {}  # noqa: RUF012
    """The estimator's parameters, to show."""

    @model_validator(mode="after")
    def _check_basis(self) -> Self:
        if self.basis is not None and self.basis.shape[1:] != (self.expansion.outputs,):
            raise ValueError("the basis does not fit the expansion")
        return self

    @cached_property
    def precision(self) -> Precision:
        """float32 only if no pixel can then be off by more than the tolerance."""
        bound = self.expansion.float32_error
        if not bound.any() or not np.isfinite(bound).all():
            return "float64"
        error = bound if self.basis is None else np.abs(self.basis) @ bound
        if error.max() > _TOLERANCE:
            return "float64"
        typical = np.abs(self._values(self.expansion.centres[:256].T, "float64")).max()
        return "float32" if error.max() <= _TOLERANCE * typical else "float64"

    @property
    def scratch(self) -> int:
        values = 0 if self.basis is None else len(self.basis)
        return self.expansion.scratch + 8 * (self.features.bands + values)

    def _values(self, features: Array, precision: Precision) -> Array:
        sums = self.expansion.evaluate(features, precision)
        return sums if self.basis is None else mix(self.basis, sums)

    def predict(self, pixels: Array) -> Array:
        return self._values(self.features(pixels), self.precision)

    def details(self) -> dict[str, Any]:
        return self.chosen | {"centres": len(self.expansion.centres)}
