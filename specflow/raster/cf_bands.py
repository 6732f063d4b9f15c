"""The bands of a labelled array.

xarray keeps attributes as they are while bands are chosen, sorted and rescaled. So coordinates come
first, and a list in an attribute is looked up by each band's label, never by its position.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from specflow.errors import notify
from specflow.raster.cf import Variable
from specflow.raster.metadata import Band
from specflow.wavelength_units import Lengths, evident_unit, in_nanometres, spectral_unit

_WAVELENGTH_NAMES = ("wavelength", "wavelengths", "wl", "wvl")


def read_bands(
    count: int,
    coordinates: Mapping[str, Variable],
    attributes: Mapping[str, Any],
    written: Sequence[Band],
) -> tuple[Band, ...]:
    """The bands, from the coordinates along them. `written` are those that specflow recorded."""
    labels = coordinates["band"].values.tolist() if "band" in coordinates else []
    centres, widths = _wavelengths(count, coordinates)
    unknown = Band(saw_labels=any(band.saw_labels for band in written))
    recorded = _recorded(written, labels, centres) or [unknown] * count
    names = _by_band(attributes.get("long_name"), labels, count)
    if labels and all(isinstance(label, str) for label in labels):
        names = labels
    elif np.ravel(attributes.get("long_name", ())).tolist() == [band.name for band in written]:
        names = []
    scales = _packing(("scale", "scales", "scale_factor"), 1.0, count, coordinates, attributes)
    offsets = _packing(("offset", "offsets", "add_offset"), 0.0, count, coordinates, attributes)
    unit = attributes.get("units")
    return tuple(
        dataclasses.replace(
            band,
            unit=unit if isinstance(unit, str) else band.unit,
            name=(names[index] or None) if names else band.name,
            wavelength=centres[index] or band.wavelength,
            fwhm=widths[index] or band.fwhm,
            scale=float(scales[index]),
            offset=float(offsets[index]),
        )
        for index, band in enumerate(recorded)
    )


def _recorded(written: Sequence[Band], labels: list[Any], centres: Lengths) -> list[Band]:
    """The written band that each present one is; none if they cannot be told."""
    by_wavelength = {band.wavelength: band for band in written if band.wavelength}
    by_label: dict[Any, Band] = {band.name: band for band in written}
    by_label |= dict(enumerate(written, start=1))
    if labels == [band.name for band in written]:  # names may recur
        return list(written)
    if len(by_wavelength) == len(written) and all(nm in by_wavelength for nm in centres):
        return [by_wavelength[nm] for nm in centres if nm]
    return [by_label[label] for label in labels] if set(labels) <= set(by_label) else []


def _by_band(listed: Any, labels: list[Any], count: int) -> list[Any]:
    """The items of a list attribute that belong to the bands, which rioxarray numbers from 1."""
    if np.ndim(listed) != 1:
        return []
    if labels and set(labels) <= set(range(1, len(listed) + 1)):
        return [listed[int(number) - 1] for number in labels]
    return list(listed) if len(listed) == count else []


def _packing(
    names: tuple[str, str, str],
    default: float,
    count: int,
    coordinates: Mapping[str, Variable],
    attributes: Mapping[str, Any],
) -> Any:
    """Each band's scale or offset, under the names that specflow, rioxarray and CF give it."""
    coordinate, listed, shared = names
    if "scale" in coordinates and "offset" in coordinates:
        return coordinates[coordinate].values
    labels = coordinates["band"].values.tolist() if "band" in coordinates else []
    values = _by_band(attributes.get(listed), labels, count) or attributes.get(shared, default)
    return np.broadcast_to(values, count)


def _wavelengths(count: int, coordinates: Mapping[str, Variable]) -> tuple[Lengths, Lengths]:
    found = [each for name, each in coordinates.items() if _holds_wavelengths(name, each)]
    if not found:
        return (None,) * count, (None,) * count
    centres = _decimals(found[0])
    stated = str(found[0].attributes.get("units") or found[0].attributes.get("unit") or "")
    unit = spectral_unit(stated) if stated else evident_unit(centres) or "nm"
    if unit is None:
        notify(f"the unit of wavelength {stated!r:.40} is not known; give --wavelengths in nm")
    fwhm = coordinates.get("fwhm", Variable((), np.zeros(count), {}))
    lengths, widths = in_nanometres(centres, _decimals(fwhm), unit)
    own = spectral_unit(str(fwhm.attributes.get("units")))
    if unit and own and own != unit:  # Widths may be in nm beside centres in µm.
        # The conversion is its own inverse for wavenumbers, and a length's ignores the centres.
        restated = np.array(in_nanometres(np.array(lengths, float), centres, own)[0], float)
        widths = in_nanometres(restated, _decimals(fwhm), own)[1]
    return lengths, widths


def _holds_wavelengths(name: str, variable: Variable) -> bool:
    if variable.data.dtype.kind not in "uif":
        return False
    is_named = "wavelength" in str(variable.attributes.get("standard_name"))
    has_unit = name == "band" and spectral_unit(str(variable.attributes.get("units")))
    return bool(name.lower() in _WAVELENGTH_NAMES or is_named or has_unit)


def _decimals(variable: Variable) -> Any:
    """By way of text, so that a float32 0.55 stays 0.55."""
    return variable.values.astype(str).astype(float)
