"""Wavelengths, widths and bad bands, wherever GDAL, ENVI and EnMAP-Box put them in a dataset."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

import specflow as sf
from specflow.raster import band_lengths

_KEYS = ("wavelength", "fwhm", "bbl")
# GDAL describes an ENVI file's bands as "red (650 Nanometers)", or as "650 Nanometers".
_DESCRIBED = re.compile(
    r"(?:^|\()(?P<wavelength>[\d.]+) (?P<wavelength_units>[nm]\w+meters)\)?$", re.I
)


def read_bands(dataset: Any) -> tuple[sf.Band, ...]:
    shared = _items(dataset.tags()) | _items(dataset.tags(ns="ENVI"))
    unit = shared.get("wavelength_units") or shared.get("wavelength#units", "")
    lists = {key: shared[key].strip("{} ").split(",") for key in _KEYS if key in shared}
    lists = {key: items for key, items in lists.items() if len(items) == dataset.count}
    details = zip(dataset.descriptions, dataset.scales, dataset.offsets, dataset.units, strict=True)
    bands = []
    for index, (description, scale, offset, own_unit) in enumerate(details):
        stated = {"wavelength_units": unit} | {key: items[index] for key, items in lists.items()}
        stated |= _of_band(dataset, index + 1, description)
        centre, width = _lengths(stated, "wavelength", "fwhm", stated["wavelength_units"])
        imagery = dataset.tags(index + 1, ns="IMAGERY")
        standard = _lengths(imagery, "CENTRAL_WAVELENGTH_UM", "FWHM_UM", "um")
        centre, width = centre or standard[0], width or standard[1]
        # A description that only repeats the wavelength is there for GIS legends, and is no name.
        name = None if centre and description == f"{centre:g} nm" else description
        is_bad = _number(stated.get("bbl")) == 0
        bands.append(
            sf.Band(name or None, centre, width, scale, offset, is_bad, unit=own_unit or None)
        )
    return tuple(bands)


def _of_band(dataset: Any, number: int, description: str | None) -> dict[str, str]:
    """A band's own items, which stay with it when bands are chosen, and so win over lists."""
    described = _DESCRIBED.search(description or "")
    stated = described.groupdict() if described else {}
    stated |= _items(dataset.tags(number, ns="ENVI")) | _items(dataset.tags(number))
    if "netcdf_dim_wavelength" in stated:
        stated.setdefault("wavelength", stated["netcdf_dim_wavelength"])
    return stated


def _items(tags: Mapping[str, str]) -> dict[str, str]:
    return {key.lower().replace(" ", "_"): value for key, value in tags.items()}


def _lengths(
    items: Mapping[str, str], centre: str, width: str, unit: str
) -> tuple[float | None, float | None]:
    if centre not in items and width not in items:
        return None, None
    centres, widths = (np.array([_number(items.get(key))]) for key in (centre, width))
    (found,), (wide,) = band_lengths(centres, widths, unit)
    return found and round(found, 9), wide and round(wide, 9)


def _number(text: str | None) -> float:
    try:
        return float(text or "")
    except ValueError:
        return np.nan
