"""What the regression aims at: the truth as spectra or colours, and its transforms (4.2)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

import specflow as sf
from specflow.colour import has_colour, xyz_to_lab, xyz_weights
from specflow.raster import bands_at, bands_named
from specflow.spectra import principal_axes

Target = Literal["spectra", "xyz", "lab"]

_LOGIT_MARGIN = 1e-3
_HEADROOM = 1.05  # gloss and fluorescence pass 1, and the logistic must reach past them
_UNLIKE = 10  # beyond this ratio of spreads, an error of them all is blind to the smaller


def is_light(values: sf.Array) -> bool:
    """Whether values could be amounts of light: positive, but for noise."""
    return bool(values.min() >= -0.05 * values.max())


@dataclass(frozen=True, eq=False)
class Targets:
    """The values to predict, what they mean, and the way from them to L*a*b* if there is one."""

    values: sf.Array
    signature: sf.Signature
    to_xyz: sf.Array | None = None
    white: tuple[float, float, float] | None = None
    units: sf.Array | None = None
    """What each target was divided by, if they differ widely in size."""

    @classmethod
    def of(
        cls,
        samples: sf.Samples,
        target: Target,
        wavelengths: Any,
        light: sf.SpectralTable | None,
        observer: str,
    ) -> Targets:
        assert samples.targets is not None
        assert samples.target is not None
        values, signature = samples.targets, samples.target
        if not signature.wavelengths:
            if target != "spectra" or wavelengths:
                raise sf.InputError(
                    "--target and --output-wavelengths need spectra with their wavelengths"
                )
            is_colour = signature.viewing and signature.quantity in ("xyz", "lab")
            white = signature.viewing.white if signature.viewing and is_colour else None
            if signature.quantity is None:
                return cls(values, signature)._on_one_scale()
            return cls(values, signature, np.eye(3) if signature.quantity == "xyz" else None, white)
        if wavelengths:
            values = (
                sf.SpectralTable(np.array(signature.wavelengths), values).at(wavelengths).values
            )
            signature = sf.Signature(bands_at(wavelengths), signature.quantity)
        is_coloured = signature.quantity == "reflectance" and has_colour(signature.wavelengths)
        if target == "spectra" and not is_coloured:
            return cls(values, signature)
        weights, viewing = xyz_weights(signature.wavelengths, light or "D50", observer)
        if target == "spectra":
            return cls(values, signature, weights, viewing.white)
        xyz = values @ weights.T
        if target == "xyz":
            meaning = sf.Signature(bands_named("XYZ"), "xyz", viewing=viewing)
            return cls(xyz, meaning, np.eye(3), viewing.white)
        meaning = sf.Signature(bands_named(["L*", "a*", "b*"]), "lab", viewing=viewing)
        return cls(xyz_to_lab(xyz, viewing.white), meaning, None, viewing.white)

    def _on_one_scale(self) -> Targets:
        """In their own units, the target with the largest numbers would make every choice."""
        spreads, varies = self.values.std(axis=0), np.ptp(self.values, axis=0) > 0
        if spreads.max() <= _UNLIKE * spreads.min(where=varies, initial=np.inf):
            return self
        units = np.where(varies, spreads, 1)
        return replace(self, values=self.values / units, units=units)

    @property
    def scales_with_light(self) -> bool:
        """Whether the values are amounts of light, as logit and homogeneous models assume."""
        return self.signature.quantity != "lab" and is_light(self.values)

    def lab(self, values: sf.Array) -> sf.Array:
        return values if self.to_xyz is None else xyz_to_lab(values @ self.to_xyz.T, self.white)


@dataclass(frozen=True, eq=False)
class Coding:
    """Targets after the logit, centring and PCA, with what undoes them."""

    coded: sf.Array
    basis: sf.Array | None
    offset: sf.Array
    ceiling: float | None

    @classmethod
    def of(cls, values: sf.Array, *, logit: bool, components: int | None, centre: bool) -> Coding:
        ceiling = max(1.0, _HEADROOM * float(values.max())) if logit else None
        if ceiling:
            shares = np.clip(values / ceiling, _LOGIT_MARGIN, 1 - _LOGIT_MARGIN)
            values = np.log(shares / (1 - shares))
        if not (centre or components):
            return cls(values, None, np.zeros(values.shape[1]), ceiling)
        # The coefficients have no more rank than the targets, so dropping the axes that these do
        # not span changes nothing, and spares the kernel sums.
        offset, axes = values.mean(axis=0), principal_axes(values, components)
        if not 0 < len(axes) < len(offset):
            return cls(values - offset, None, offset, ceiling)
        return cls((values - offset) @ axes.T, axes.T, offset, ceiling)

    def times(self, units: sf.Array) -> Coding:
        """The coding, without a logit, of the same targets in other units."""
        basis = np.diag(units) if self.basis is None else units[:, None] * self.basis
        return replace(self, basis=basis, offset=self.offset * units)

    def decode(self, coded: sf.Array) -> sf.Array:
        values = (coded if self.basis is None else coded @ self.basis.T) + self.offset
        return np.asarray(self.ceiling / 2 * (1 + np.tanh(values / 2))) if self.ceiling else values
