"""Spectra compared with those of a library, by their shape."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, InstanceOf

from specflow.arrays import Array
from specflow.errors import InputError, notify
from specflow.options import locate
from specflow.raster.metadata import Band
from specflow.spectra.reading import read_spectra
from specflow.spectra.table import SpectralTable, interpolation_matrix

Measure = Literal["angle", "correlation"]

_FEWEST_BANDS = 3
_STEPS = np.linspace(-1.5, 1.5, 31)  # across a band, in its widths


def _as_library(value: Any) -> Any:
    # A match does not depend on brightness, so fractions need not be told from percent.
    return read_spectra(locate(value), scale=1) if isinstance(value, str | Path) else value


LibraryInput = Annotated[InstanceOf[SpectralTable], BeforeValidator(_as_library)]
"""An option that takes a file of named spectra in any unit, or a `SpectralTable`."""


def library_in_bands(library: SpectralTable, bands: Sequence[Band]) -> tuple[list[int], Array]:
    """The good bands that a library covers, and its spectra (n, those bands) as they see them."""
    if any(band.wavelength is None for band in bands):
        raise InputError("the image's bands have no wavelengths; give them with --wavelengths")
    low, high = library.wavelengths.min(), library.wavelengths.max()
    good = [index for index, band in enumerate(bands) if not band.bad]
    used = [index for index in good if low - 1e-3 <= (bands[index].wavelength or 0) <= high + 1e-3]
    covers = f"the library covers {low:g}-{high:g} nm, which holds {len(used)} of {len(good)} bands"
    if len(used) < _FEWEST_BANDS:
        raise InputError(f"{covers}; a match needs {_FEWEST_BANDS}, so check the wavelengths")
    if len(used) < len(good):
        notify(f"{covers}; only those are compared")
    spacing = np.median(np.diff(np.unique(library.wavelengths)))
    gaussian = np.exp(-4 * np.log(2) * _STEPS**2)
    weights = []
    for band in (bands[index] for index in used):
        # A library that is no finer than the band has been through such a response already.
        width = band.fwhm if band.fwhm and band.fwhm > 2 * spacing else 0
        within = interpolation_matrix(library.wavelengths, (band.wavelength or 0) + width * _STEPS)
        weights.append(gaussian @ within / gaussian.sum())
    return used, library.values @ np.transpose(weights)


def unit_shapes(spectra: Array, measure: Measure) -> Array:
    """Spectra (n, bands) as unit vectors, whose dot product is the angle's cosine or Pearson's r.

    A spectrum that has no shape, such as a black, becomes zeros.
    """
    centred = spectra - spectra.mean(axis=1, keepdims=True) if measure == "correlation" else spectra
    lengths = np.sqrt(np.einsum("ij,ij->i", centred, centred))[:, None]
    return np.asarray(centred / np.where(lengths > 0, lengths, np.inf))


def match_score(cosines: Array, measure: Measure) -> Array:
    """The angle in radians, or the correlation, from dot products of `unit_shapes`."""
    cosines = np.clip(cosines, -1, 1)
    return np.arccos(cosines) if measure == "angle" else cosines
