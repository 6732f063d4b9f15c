"""The Gaussian process behind a kernel ridge model, which says how sure a prediction is."""

from functools import cached_property
from typing import Self

import numpy as np
from pydantic import PositiveFloat, model_validator

from specflow.arrays import Array
from specflow.frozen import FloatArray, Frozen, IntegerArray
from specflow.kernels.expansion import Expansion
from specflow.kernels.mixture import Mixture
from specflow.learning.ridge import RidgePath

_BATCH = 512  # each pixel has a term for every centre


class Posterior(Frozen):
    """The variance of a kernel ridge model's predictions.

    Only the training features are kept; the square matrices are rebuilt on first use.
    """

    mixture: Mixture
    centres: FloatArray
    powers: IntegerArray
    sigma2: PositiveFloat
    amplitudes: FloatArray
    """For each predicted value, its standard deviation at unit variance, before any logistic."""

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        if self.centres.ndim != 2 or self.powers.shape[1:] != self.centres.shape[1:]:
            raise ValueError("the posterior's arrays do not fit together")
        return self

    @cached_property
    def _terms(self) -> tuple[Expansion, int]:
        path = RidgePath.of(self.mixture, self.centres, self.powers)
        return path.variance_terms(self.sigma2), len(path.eigenvalues)

    def variance(self, features: Array) -> Array:
        """The variance (n,) of the function at features (d, n), in the kernel's own units."""
        terms, squared = self._terms
        variance = self.mixture.diagonal(np.ascontiguousarray(features.T))
        for start in range(0, len(variance), _BATCH):
            values = terms.evaluate(features[:, start : start + _BATCH])
            left, right = np.split(values[squared:], 2)
            products = np.vstack([np.square(values[:squared]), 2 * left * right])
            # Unlike `sum`, this adds in the same order for any number of pixels.
            variance[start : start + _BATCH] -= np.cumsum(products, axis=0)[-1]
        return np.asarray(np.maximum(variance, 0))
