"""What a column's heading says of it."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from specflow.arrays import Array
from specflow.tables.cells import parse_number

NAME_WORDS = (
    *("name", "samplename", "patchname", "colorname", "colourname", "sampleloc"),
    *("patch", "sample", "chip", "swatch", "spectrum", "sampleid", "patchid", "id"),
)
"""Headings of columns that name their rows, the likeliest first."""

REFLECTANCE = "reflectance "
"""Starts the headings of reference spectra, in a table that has bands too."""

_NANOMETRES = r"nm|nanomet(?:er|re)s?"
_MICROMETRES = r"[uµμ]m|microns?|micromet(?:er|re)s?"
_WAVELENGTH = re.compile(
    r"(?:(?:spectral|spec|refl(?:ectance)?|wavelength|wvl|wl|nm|band|[rxwbλ])[ _.]{0,2}){0,2}"
    rf"(?P<number>\d+(?:[.,]\d+)?(?:e[+-]?\d+)?)[ _]?[(\[]?(?P<unit>{_NANOMETRES}|{_MICROMETRES})?"
    r"[)\]]?(?: ?[(\[]?%[)\]]?)?"
)
_AXIS = re.compile(
    r"(?:cent(?:er|re|ral))?(?:wavelengths?|wavelen|wave|wavenumbers?|wvl|wl|lambda|λ)?"
    rf"(?:in)?(?:{_NANOMETRES}|{_MICROMETRES}|cm1)?"
)
_UNIT = re.compile(rf"[(\[]?(?:{_NANOMETRES}|{_MICROMETRES}|%|-)?[)\]]?|\[[^\d\]]*\]")
_PLAUSIBLE_NM = (150, 30_000)


def key(heading: str) -> str:
    """A heading without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", heading.casefold())


def is_unit(cell: str) -> bool:
    return bool(_UNIT.fullmatch(cell.lower()))


def names_wavelengths(heading: str) -> bool:
    """Whether a column with this heading lists wavelengths."""
    word = key(heading)
    return word not in ("", "in", "center", "centre") and bool(_AXIS.fullmatch(word))


def in_nanometres(values: Any, unit: str = "") -> Array:
    """Wavelengths in nm. Without a unit, those that are all below 100 are micrometres."""
    numbers, word = np.asarray(values, np.float64), key(unit)
    with np.errstate(all="ignore"):
        if "wavenumber" in word or word.endswith("cm1"):
            return 1e7 / numbers
        unstated = not re.search(f"(?:{_NANOMETRES})$", word) and (numbers < 100).all()
        if unstated or re.search(f"(?:{_MICROMETRES})$", word):
            return (numbers * 1000).round(6)
    return numbers


def heading_wavelengths(header: Sequence[str]) -> dict[int, float]:
    """The columns headed by a wavelength (400, 400nm, R400, 0.4 µm), with that in nm."""
    styles: dict[str, dict[int, float]] = {}
    for column, heading in enumerate(header):
        if len(heading) < 50 and (found := _WAVELENGTH.fullmatch(heading.lower())):
            number = float(found["number"].replace(",", "."))
            styles.setdefault(found["unit"] or "", {})[column] = number
    centres: dict[int, float] = {}
    for unit, numbers in styles.items():
        values = np.array(list(numbers.values()))
        nanometres = in_nanometres(values, unit)
        # Bare numbers that start low are a count: 1, 2, 3, or B1, B2, B3.
        is_count = not unit and values.min() < _PLAUSIBLE_NM[0] and (values == values.round()).all()
        if not is_count and (_is_plausible(nanometres) or (unit and np.isfinite(values).all())):
            centres |= zip(numbers, nanometres.tolist(), strict=True)
    return dict(sorted(centres.items()))


def spectrum_columns(header: Sequence[str]) -> dict[int, float]:
    """As `heading_wavelengths`, but only those marked as reflectance if some are."""
    centres = heading_wavelengths(header)
    return {c: nm for c, nm in centres.items() if header[c].startswith(REFLECTANCE)} or centres


def _is_plausible(nanometres: Array) -> bool:
    return bool(((nanometres >= _PLAUSIBLE_NM[0]) & (nanometres <= _PLAUSIBLE_NM[1])).all())


def is_evenly_spaced(values: Array) -> bool:
    steps = np.diff(values)
    return len(steps) >= 2 and steps[0] != 0 and bool(np.allclose(steps, steps[0], 1e-4, 0))


def looks_like_wavelengths(values: Array) -> bool:
    """Whether numbers that nothing labels are wavelengths."""
    nanometres = in_nanometres(values)
    if len(values) < 2 or not _is_plausible(nanometres):
        return False
    if values.max() < 100:  # reflectances lie here too, and so do row numbers
        return len(values) >= 5 and is_evenly_spaced(values) and bool((values % 1).any())
    # Where an instrument's spectrometers overlap, a few steps go backwards.
    return bool(abs(np.sign(np.diff(values)).mean()) >= 0.9)


def numbers_in(cells: Sequence[str]) -> Array:
    """The values of those cells that are numbers."""
    values = np.array([number.value for number in map(parse_number, cells) if number])
    return np.asarray(values[np.isfinite(values)])
