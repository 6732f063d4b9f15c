"""From a pixel's bands to the features that a kernel sees."""

from __future__ import annotations

from typing import Self

import numpy as np
from pydantic import PositiveFloat, model_validator

from specflow.arrays import Array
from specflow.errors import OptionError
from specflow.frozen import FloatArray, Frozen
from specflow.kernels.kernel import Kernel
from specflow.kernels.mixing import mix
from specflow.kernels.mixture import Mixture

_WHITENING_FLOOR = 1e-8  # Variances below this share of the largest are rounding error.
_ROUNDING = 1e-14
_BLACK = 1e-200
_NEEDS = {"unit": "in [0, 1]", "raw": "as they are", "direction": "of unit length"}


class FeatureMap(Frozen):
    """`matrix @ ((curve(x) - shift) * scale)`, where the curve is a signed power or a logarithm."""

    shift: FloatArray
    scale: FloatArray
    matrix: FloatArray | None = None
    power: PositiveFloat = 1.0
    log_floor: FloatArray | None = None
    """Take the logarithm, with each band raised to at least this."""
    homogeneous: bool = False
    """First divide each pixel by its `level`, so that exposure does not change the features."""
    brightest: PositiveFloat | None = None
    """Keep the level, up to this, as one more feature (its cube root, after the curve)."""
    unit_length: bool = False
    """Last, divide the features by their length, so that only their direction is left."""

    later_fields = ("unit_length",)

    @classmethod
    def fit(
        cls,
        values: Array,
        kernel: Kernel | Mixture,
        *,
        power: float = 1.0,
        log: bool = False,
        homogeneous: bool = False,
        keep_level: bool = False,
    ) -> FeatureMap:
        """The map that brings samples (n, bands) into the kernel's domain and metric.

        The kernels of a mixture share one map, which meets the needs of them all.
        """
        kernels = [kernel] if isinstance(kernel, Kernel) else [f.definition for f in kernel.factors]
        domains = {each.domain for each in kernels} - {"real"}
        is_whitened = any(each.metric == "covariance" for each in kernels)
        if len(domains) + is_whitened > 1:
            needs = sorted(_NEEDS[domain] for domain in domains) + ["whitened"] * is_whitened
            raise OptionError(
                f"the kernels in {kernel} cannot be combined: one needs inputs {needs[0]} and "
                f"another {needs[1]}"
            )
        levels = cls.level(values.T) if homogeneous else None
        if levels is not None:
            values = values / levels[:, None]
        floor = None
        if log:
            least = values.min(axis=0, where=values > 0, initial=np.inf)
            floor = np.where(np.isfinite(least), least / 2, 1.0)
        curved = _curve(values.T, power, floor).T
        brightest = None
        if levels is not None and keep_level:
            brightest, curved = levels.max(), np.column_stack([curved, np.cbrt(levels)])
        if "unit" in domains:
            shift, spread = curved.min(axis=0), np.ptp(curved, axis=0)
        elif domains:
            shift, spread = np.zeros(curved.shape[1]), np.ones(curved.shape[1])
        else:
            shift, spread = curved.mean(axis=0), curved.std(axis=0)
        varies = np.ptp(curved, axis=0) > _ROUNDING * np.abs(curved).max(axis=0)
        scale = 1 / np.where(varies, spread, 1.0)
        matrix = whitening((curved - shift) * scale) if is_whitened else None
        return cls(
            shift=shift,
            scale=scale,
            matrix=matrix,
            power=power,
            log_floor=floor,
            homogeneous=homogeneous,
            brightest=brightest,
            unit_length="direction" in domains,
        )

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        others = [self.scale.shape]
        others += [] if self.log_floor is None else [(self.log_floor.size + bool(self.brightest),)]
        others += [] if self.matrix is None else [self.matrix.shape[1:]]
        if self.shift.ndim != 1 or any(shape != self.shift.shape for shape in others):
            raise ValueError("the feature map's arrays disagree on the number of bands")
        return self

    @property
    def bands(self) -> int:
        return len(self.shift) - bool(self.brightest)

    @staticmethod
    def level(pixels: Array) -> Array:
        """Each pixel's mean signal. Signs are dropped, so that noise about zero stays bounded."""
        total = np.full(pixels.shape[1], _BLACK)
        for band in pixels:
            total += np.abs(band, dtype=np.float64)
        return total / len(pixels)

    def levels(self, pixels: Array) -> Array | None:
        """What a homogeneous map divides the pixels by."""
        return self.level(pixels) if self.homogeneous else None

    def __call__(self, pixels: Array, levels: Array | None = None) -> Array:
        """Features (d, n), in float64, of pixels (bands, n), whose `levels` may be at hand."""
        levels = self.levels(pixels) if levels is None else levels
        curved = _curve(pixels if levels is None else pixels / levels, self.power, self.log_floor)
        if levels is not None and self.brightest:
            curved = np.vstack([curved, np.cbrt(np.minimum(levels, self.brightest))])
        features = np.subtract(curved, self.shift[:, None], order="C")
        features *= self.scale[:, None]
        if self.unit_length:  # Band by band, the sum is the same for any number of pixels.
            features /= np.sqrt(sum((band * band for band in features), _BLACK))
        return features if self.matrix is None else mix(self.matrix, features)

    def rows(self, values: Array) -> Array:
        """Features (n, d) of samples (n, bands)."""
        return np.ascontiguousarray(self(values.T).T)


def _curve(pixels: Array, power: float, log_floor: Array | None) -> Array:
    if log_floor is not None:
        return np.asarray(np.log(np.maximum(pixels, log_floor[:, None], order="C")))
    if power != 1:
        values = np.ascontiguousarray(pixels, np.float64)
        return np.asarray(np.copysign(np.abs(values) ** power, values))
    return pixels


def whitening(centred: Array, shrinkage: float = 0.0) -> Array:
    """The matrix that gives centred rows unit covariance; `shrinkage` blends in the identity."""
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    variances = (1 - shrinkage) * variances + shrinkage * variances.mean()
    floor = _WHITENING_FLOOR * variances.max() or 1.0
    return np.asarray(axes.T / np.sqrt(np.maximum(variances, floor))[:, None])
