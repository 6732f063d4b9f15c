"""The kernel ridge model, and the Gaussian process that says how sure its predictions are."""

from functools import cached_property
from typing import Self

import numpy as np
from pydantic import PositiveFloat, model_validator

import specflow as sf
from specflow.raster import bands_named
from specflow_plugins.reflectance.ridge import RidgePath

_BATCH = 512  # Each pixel has a term for every centre.


class Posterior(sf.Frozen):
    """The variance of a kernel ridge model's predictions.

    Only the training features are kept; the square matrices are rebuilt on first use.
    """

    mixture: sf.Mixture
    centres: sf.FloatArray
    powers: sf.IntegerArray
    sigma2: PositiveFloat
    amplitudes: sf.FloatArray
    """For each predicted value, its standard deviation at unit variance, before any logistic."""

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        if self.centres.ndim != 2 or self.powers.shape[1:] != self.centres.shape[1:]:
            raise ValueError("the posterior's arrays do not fit together")
        return self

    @cached_property
    def _terms(self) -> tuple[sf.Expansion, int]:
        path = RidgePath.of(self.mixture, self.centres, self.powers)
        return path.variance_terms(self.sigma2), len(path.eigenvalues)

    def variance(self, features: sf.Array) -> sf.Array:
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


class Fallback(sf.Frozen):
    """The linear model that takes over from a curved one, away from the training samples."""

    linear: sf.KernelRegressor
    nearness: sf.Expansion
    """Of the curved model's features: 1 or more near the samples, and falling to 0 beyond."""

    def weights(self, features: sf.Array) -> sf.Array:
        """The curved model's share of each prediction."""
        # The terms are all positive, so nothing cancels, and float32 is enough.
        return np.asarray(np.minimum(self.nearness.evaluate(features, "float32")[0], 1))


class RidgeRegressor(sf.KernelRegressor):
    """A kernel regressor with layers of uncertainty, which may fall back to a linear model."""

    posterior: Posterior | None = None
    fallback: Fallback | None = None

    later_fields = ("fallback",)

    @model_validator(mode="after")
    def _check_amplitudes(self) -> Self:
        if self.posterior and self.posterior.amplitudes.shape != (self.values,):
            raise ValueError("the posterior needs an amplitude for each value")
        if self.fallback and self.fallback.linear.values != self.values:
            raise ValueError("the fallback must give the same values")
        if self.fallback and self.fallback.linear.features.homogeneous != self.features.homogeneous:
            raise ValueError("the fallback must be homogeneous if the model is")
        return self

    def predict_into(self, pixels: sf.Array, out: sf.Array, start: int) -> None:
        if self.fallback is None:
            super().predict_into(pixels, out, start)
            return
        levels, linear = self.features.levels(pixels), self.fallback.linear
        features = self.features(pixels, levels)
        weights = self.fallback.weights(features)
        self.blend_into(features, levels, weights, out, start)
        if weights.min(initial=1) < 1:
            features = linear.features(pixels, levels)
            linear.blend_into(features, levels, 1 - weights, out, start, add=True)

    @property
    def layers(self) -> dict[str, tuple[sf.Band, ...]]:
        """The Gaussian process's variance (4.43), and the RMSE that it leads one to expect."""
        return {name: bands_named([name]) for name in ("uncertainty", "variance") if self.posterior}

    def layer(self, name: str, pixels: sf.Array) -> sf.Array:
        assert self.posterior
        variance = self.posterior.variance(self.features(pixels))
        if name == "variance":
            return variance[None]
        spreads = self.posterior.amplitudes[:, None]
        if self.ceiling:  # carried through the logistic by its slope
            values = self.predict(pixels)
            spreads = spreads * values * (1 - values / self.ceiling)
        expected = np.sqrt((variance + self.posterior.sigma2) * sum(spreads**2) / self.values)
        levels = self.features.levels(pixels)
        return np.asarray(expected if levels is None else expected * levels)[None]
