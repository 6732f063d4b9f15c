"""Values from a kernel expansion."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import PositiveFloat, model_validator

from specflow.arrays import Array
from specflow.frozen import FloatArray, Frozen
from specflow.kernels.approximation import Approximation
from specflow.kernels.expansion import Expansion, Precision
from specflow.kernels.features import FeatureMap
from specflow.learning.estimator import Model
from specflow.raster.metadata import Signature

_TOLERANCE = 4.5e-5  # Storing the result as uint16 may take the other half of the promised 1e-4.
_LOGISTIC_SLOPE = 0.25


class KernelRegressor(Model):
    """`basis @ expansion(features(x))`: kernel ridge, splines and kernel feature extractors.

    If the features are homogeneous, the result is multiplied by the pixel's level again.
    """

    features: FeatureMap
    expansion: Expansion
    basis: FloatArray | None = None
    """(values, outputs of the expansion)."""
    offset: FloatArray | None = None
    """(values,), added after the basis."""
    ceiling: PositiveFloat | None = None
    """Finish with a logistic function that rises from 0 to this."""
    posterior: Frozen | None = None
    """For a subclass that can say how sure it is, and that narrows this type."""
    gives: Signature | None = None
    """What the values are, where that is not what the truth was."""
    light: FloatArray | None = None
    """(2, n): the wavelengths and power of the light that XYZ or L*a*b* values are for."""
    target_axes: FloatArray | None = None
    """(axes, values): the training spectra's leading principal axes, to compare others with."""
    chosen: dict[str, Any] = {}  # noqa: RUF012
    """The estimator's parameters, to show."""

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        if self.basis is not None and self.basis.shape[1:] != (self.expansion.outputs,):
            raise ValueError("the basis does not fit the expansion")
        shapes = [] if self.offset is None else [self.offset.shape]
        shapes += [] if self.target_axes is None else [self.target_axes.shape[1:]]
        if any(shape != (self.values,) for shape in shapes):
            raise ValueError("the model's arrays disagree on the number of values")
        return self

    @property
    def values(self) -> int:
        return self.expansion.outputs if self.basis is None else len(self.basis)

    @cached_property
    def _approximation(self) -> Approximation | None:
        """Shortcuts that keep every value within the tolerance, or that share of small values."""
        if not len(self.expansion.centres):
            return None
        sensitivity = np.eye(self.values) if self.basis is None else self.basis
        if self.ceiling:
            sensitivity = sensitivity * _LOGISTIC_SLOPE * self.ceiling
        usual_level = (self.features.brightest or 0) / 2 if self.features.homogeneous else 1
        return Approximation(self.expansion, sensitivity, float(self._tolerance(usual_level)))

    @cached_property
    def _peak(self) -> float:
        """About the largest value, before any level multiplies it."""
        sums = self.expansion.evaluate(self.expansion.centres[:256].T)
        typical = np.empty((self.values, sums.shape[1]))
        self._finish(sums, np.ones(sums.shape[1]), typical, 0)
        return float(abs(typical).max())

    def _tolerance(self, levels: Array | float) -> Array:
        """The error allowed before `levels` multiply the values, and so their errors too."""
        return np.asarray(_TOLERANCE * self._peak / np.maximum(levels * self._peak, 1))

    @property
    def precision(self) -> Precision:
        """Of the kernel sums."""
        if self._approximation is None or self.features.homogeneous:
            return "float64"
        return self._approximation.precision

    @property
    def scratch(self) -> int:
        return self.expansion.scratch + 8 * self.features.bands

    def _finish(self, sums: Array, gains: Array, out: Array, start: int, add: bool = False) -> None:
        from specflow.kernels.finishing import finish

        basis = np.empty((0, 0)) if self.basis is None else self.basis.copy()
        offset = np.zeros(self.values) if self.offset is None else self.offset.copy()
        sums, gains = np.ascontiguousarray(sums), gains * (self.ceiling or 1.0)
        finish(sums, basis, offset, gains, bool(self.ceiling), out, start, add)

    def predict(self, pixels: Array) -> Array:
        self.predict_into(pixels, out := np.empty((self.values, pixels.shape[1])), 0)
        return out

    def predict_into(self, pixels: Array, out: Array, start: int) -> None:
        levels = self.features.levels(pixels)
        self.blend_into(self.features(pixels, levels), levels, np.ones(pixels.shape[1]), out, start)

    def blend_into(
        self,
        features: Array,
        levels: Array | None,
        weights: Array,
        out: Array,
        start: int,
        add: bool = False,
    ) -> None:
        """As `predict_into`, but times `weights` of at most 1, and with `add` on top of `out`."""
        if self._approximation is None:
            sums = self.expansion.evaluate(features)
        else:
            tolerances = None if levels is None else self._tolerance(levels)
            sums = self._approximation(features, tolerances)
        self._finish(sums, weights if levels is None else weights * levels, out, start, add)

    @property
    def illuminant_spectrum(self) -> Array | None:
        return self.light

    def output(self, truth: Signature) -> Signature:
        return self.gives or truth

    def details(self) -> dict[str, Any]:
        count = len(self.expansion.centres)  # a linear model is a matrix, and keeps none
        return self.chosen | ({"centres": count} if count else {})
