"""Wavelengths in any unit, as nanometres."""

import numpy as np

from specflow.arrays import Array

Lengths = tuple[float | None, ...]

SAME_WAVELENGTH = 0.51
"""Nanometres within which two bands are one, since some formats round to whole numbers."""

_NANOMETRES = {
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 1.0),
    **dict.fromkeys(("um", "µm", "μm", "micrometer", "micrometre", "micron"), 1e3),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1e6),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 1e7),
    **dict.fromkeys(("m", "meter", "metre"), 1e9),
    **dict.fromkeys(("angstrom", "å"), 0.1),
}
# The wavelength in nanometres is one of these constants divided by the value.
_RECIPROCALS = {
    **dict.fromkeys(("wavenumber", "cm-1", "cm^-1", "cm**-1", "1/cm"), 1e7),
    "ghz": 299_792_458.0,
    "mhz": 299_792_458e3,
}


def spectral_unit(text: str) -> str | None:
    """The unit of length, wavenumber or frequency that `text` names, if it names one."""
    unit = text.strip().lower()
    if len(unit) > 2:  # "ms" is not the plural of "m"
        unit = unit.removesuffix("s")
    return unit if unit in _NANOMETRES or unit in _RECIPROCALS else None


def evident_unit(centres: Array) -> str | None:
    """Optical bands in nm and in µm lie far apart. Any other values may be band numbers."""
    if centres.min() >= 100:
        return "nm"
    return "um" if centres.max() < 30 and (centres % 1).any() else None


def in_nanometres(centres: Array, widths: Array, unit: str | None) -> tuple[Lengths, Lengths]:
    """The centres and widths of bands. One that is not positive, or has no unit, is None."""
    with np.errstate(all="ignore"):
        if unit in _RECIPROCALS:
            factor = _RECIPROCALS[unit] / centres**2
        else:
            factor = np.array(_NANOMETRES.get(unit or "", 0.0))
        # Fifteen digits drop the rounding error of a conversion.
        digits = 17 if np.all(factor == 1) else 15

        def lengths(values: Array) -> Lengths:
            return tuple(float(f"{nm:.{digits}g}") if 0 < nm < 1e300 else None for nm in values)

        return lengths(centres * factor), lengths(widths * factor)


def band_lengths(centres: Array, widths: Array, unit: str) -> tuple[Lengths, Lengths]:
    """Bands' centres and widths in nm, from the unit that a file names, or else the evident one."""
    return in_nanometres(centres, widths, spectral_unit(unit) if unit else evident_unit(centres))
