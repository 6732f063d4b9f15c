"""Classes by the votes of a kernel expansion's outputs, one against one."""

import math
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from specflow.arrays import Array
from specflow.kernels.expansion import Expansion
from specflow.kernels.features import FeatureMap
from specflow.kernels.voting import Voter
from specflow.learning.estimator import Model


class KernelClassifier(Model):
    """An SVM, or any model with one decision function for each pair of classes."""

    features: FeatureMap
    expansion: Expansion
    chosen: dict[str, Any] = {}  # noqa: RUF012
    """The estimator's parameters, to show."""

    @property
    def class_count(self) -> int:
        return (1 + math.isqrt(1 + 8 * self.expansion.outputs)) // 2

    @model_validator(mode="after")
    def _check_pairs(self) -> Self:
        if math.comb(self.class_count, 2) != self.expansion.outputs:
            raise ValueError(f"{self.expansion.outputs} outputs are not one for each pair")
        return self

    @cached_property
    def _voter(self) -> Voter:
        return Voter(self.expansion, self.class_count)

    @property
    def scratch(self) -> int:
        return self.expansion.scratch + 8 * self.features.bands

    def predict(self, pixels: Array) -> Array:
        return self._voter(self.features(pixels))

    def decisions(self, pixels: Array) -> Array:
        """The float64 decision function (pairs, n); positive for the first class of a pair."""
        return np.asarray(self.expansion.evaluate(self.features(pixels)))

    def details(self) -> dict[str, Any]:
        return self.chosen | {"support vectors": len(self.expansion.centres)}
