"""Spectra in CxF3 (ISO 17972) files."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from specflow.errors import InputError
from specflow.spectra.stored import RawSpectra

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

MOST_CHARACTERS = 64 * 2**20

_KINDS = ("ReflectanceSpectrum", "TransmittanceSpectrum", "EmissiveSpectrum")


def read_cxf(path: Path, text: str) -> RawSpectra:
    """The spectra of a file's objects. Where one has several (M0, M1, M2), each is named apart."""
    root = _parse(path, text)
    ranges = {
        specification.get("Id"): found.attrib
        for specification in root.iterfind("{*}Resources/*/{*}ColorSpecification")
        if (found := specification.find("*/{*}WavelengthRange")) is not None
    }
    names: list[str] = []
    ids, spectra, grids = [], [], set()
    for item in root.iterfind("{*}Resources/*/{*}Object"):
        name = item.get("Name") or item.get("Id") or str(len(names) + 1)
        measured = [each for kind in _KINDS for each in item.iterfind("*/{*}" + kind)]
        for spectrum in measured:
            condition = spectrum.get("ColorSpecification")
            grid = ranges.get(condition, {}) | spectrum.attrib
            try:
                values = np.array((spectrum.text or "").split(), np.float64)
                grids.add((float(grid["StartWL"]), float(grid["Increment"]), len(values)))
            except KeyError as error:
                raise InputError(f"{path} states no {error} for the spectrum {name!r}") from error
            except ValueError as error:
                raise InputError(f"{path}, spectrum {name!r}: {error}; correct it") from error
            names.append(name if len(measured) == 1 else f"{name} {condition}")
            ids.append(item.get("Id", ""))
            spectra.append(values)
    if not spectra:
        raise InputError(f"{path} holds no spectra; export it as CxF3 with spectral data")
    if len(grids) > 1:
        raise InputError(f"{path} has spectra at different wavelengths; export them on one grid")
    ((start, step, count),) = grids
    with np.errstate(all="ignore"):
        return RawSpectra(start + step * np.arange(count), np.array(spectra), names, ids)


def _parse(path: Path, text: str) -> Element:
    from defusedxml import DefusedXmlException, ElementTree

    if len(text) > MOST_CHARACTERS:
        raise InputError(f"{path} is larger than the limit of {MOST_CHARACTERS >> 20} MiB for CxF")
    try:
        root: Element = ElementTree.fromstring(text, forbid_dtd=True)
    except DefusedXmlException as error:
        raise InputError(f"{path} has a DOCTYPE, which CxF does not use; remove it") from error
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is damaged XML ({error}); export it again") from error
    if root.tag.rpartition("}")[2] != "CxF":
        raise InputError(f"{path} is XML but not CxF3; export it as CxF3, CGATS or CSV")
    return root
