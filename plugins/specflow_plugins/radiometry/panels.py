"""The known reflectance of calibration panels and targets."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

import specflow as sf
from specflow.options import locate
from specflow.remote import as_path

_HIGHEST = 1.5  # glossy and fluorescent panels pass 1; more than this is a percentage
_ACROSS_A_BAND = (np.arange(16) + 0.5) / 16 - 0.5


def _as_reflectance(value: Any) -> Any:
    if isinstance(value, sf.SpectralTable):
        return value
    try:
        numbers = np.array(value.split(",") if isinstance(value, str) else value, float, ndmin=1)
    except (TypeError, ValueError):
        if isinstance(value, str | Path) and as_path(value).suffix[1:2].isalpha():
            return sf.read_spectra(locate(value))
        raise ValueError("give fractions, such as 0.99, or a file of spectra") from None
    if numbers.ndim > 1:
        raise ValueError("give a list of numbers, or a SpectralTable")
    return tuple(numbers.tolist())


Reflectance = Annotated[tuple[float, ...] | sf.SpectralTable, BeforeValidator(_as_reflectance)]


def as_fractions(numbers: Any, flag: str) -> sf.Array:
    values = np.asarray(numbers, np.float64)
    if len(wrong := values[~((values >= 0) & (values <= _HIGHEST))]):
        raise sf.OptionError(f"{flag} is a fraction, such as 0.99 for 99%, not {wrong[0]:g}")
    return values


def seen_by(spectra: sf.SpectralTable, spec: sf.Signature) -> sf.Array:
    """(spectra, bands): the mean over each band's width, or the value at its centre."""
    if not spec.wavelengths:
        raise sf.InputError(
            "--reflectance is a spectrum, but the input's bands have no wavelengths; give them "
            "with --wavelengths or --sensor"
        )
    centres = spectra.at(spec.wavelengths).wavelengths  # refuses bands that it does not reach
    widths = np.array([band.fwhm or 0 for band in spec.bands])
    order = np.argsort(spectra.wavelengths)
    across = centres[:, None] + widths[:, None] * _ACROSS_A_BAND
    known = spectra.wavelengths[order]
    return np.array([np.interp(across, known, each[order]).mean(axis=1) for each in spectra.values])
