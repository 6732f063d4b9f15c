"""What the three commands share: kinds of input, models of noise, and colours to plot in."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator

import specflow as sf

Noise = Literal["proportional", "shot", "constant"]
NOISE_POWERS: dict[Noise, float] = {"proportional": 1, "shot": 0.5, "constant": 0}
"""The power of the signal with which the noise's standard deviation grows."""


def _as_sources(given: Any) -> tuple[Any, ...]:
    if isinstance(given, np.ndarray):
        return (sf.from_array(given) if given.ndim == 3 else given,)
    return sf.as_inputs([given] if isinstance(given, sf.SpectralTable | sf.Samples) else given)


Sources = Annotated[tuple[Any, ...], BeforeValidator(_as_sources)]
"""Files and rasters; or arrays (samples, bands), `SpectralTable`s and `Samples`."""

Lights = Annotated[tuple[sf.LightInput, ...], BeforeValidator(sf.as_items)]


def is_in_memory(source: Any) -> bool:
    return not isinstance(source, Path | sf.Raster)


def as_spectra(source: Any, wavelengths: Any) -> sf.SpectralTable:
    """A `SpectralTable`, `Samples` or an array (samples, wavelengths), as the first of these."""
    if isinstance(source, sf.SpectralTable):
        return source
    names = None
    if isinstance(source, sf.Samples):
        wavelengths = wavelengths or source.signature.wavelengths
        source, names = source.values, None if source.names is None else tuple(source.names)
    if wavelengths is None:
        raise sf.InputError("the spectra have no wavelengths; give them with --wavelengths")
    return sf.SpectralTable(wavelengths, source, names)


def given_for(command: sf.Options, other: type[sf.Options], but: Iterable[str]) -> dict[str, Any]:
    """The options to hand on to `other`, without those that mean something else there."""
    return {name: value for name, value in command.values_for(other).items() if name not in but}


def band_colour(wavelength: float | None) -> tuple[float, ...]:
    """A dark colour that suggests a wavelength."""
    stops = (400, 460, 500, 540, 575, 605, 700, 850)
    red = (0.45, 0.1, 0.0, 0.15, 0.8, 0.85, 0.6, 0.3)
    green = (0.15, 0.3, 0.6, 0.6, 0.65, 0.15, 0.1, 0.25)
    blue = (0.7, 0.85, 0.65, 0.15, 0.0, 0.1, 0.25, 0.25)
    return tuple(float(np.interp(wavelength or 850, stops, part)) for part in (red, green, blue))
