"""Reads spectra from the files that instruments and spreadsheets write, and writes them as CSV."""

import dataclasses
import glob
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, ValidationInfo

from specflow.errors import InputError
from specflow.options import Options, Wavelengths, locate, option
from specflow.remote import as_path
from specflow.spectra.ampas import read_ampas
from specflow.spectra.cgats import is_cgats, read_cgats
from specflow.spectra.cxf import read_cxf
from specflow.spectra.library import LIBRARY_SUFFIXES, library_header, read_library
from specflow.spectra.stored import RawSpectra
from specflow.spectra.table import SpectralTable
from specflow.spectra.tabular import spectra_in
from specflow.tables.delimited import (
    TABLE_SUFFIXES,
    parse_table,
    read_table_text,
    write_table,
)
from specflow.tables.headings import in_nanometres
from specflow.tables.table import Table

_SUFFIXES = (*TABLE_SUFFIXES, ".cie", ".ti3", ".sp", ".cgats", ".it8", ".cxf", ".mxf", ".json")
_INSTRUMENT_SUFFIXES = (".sig", ".sed", ".asd", ".ttt")
# The ECOSTRESS and ASTER libraries name their two columns among the lines above them.
_AXIS_UNITS = re.compile(r"^X Units:(.*)\nY Units:(.*)", re.MULTILINE)
_SCALES = {"fraction": 1, "fractions": 1, "percent": 100, "%": 100}


def _as_scale(value: Any) -> Any:
    return _SCALES.get(value.lower(), value) if isinstance(value, str) else value


Scale = Annotated[float, Field(gt=0), BeforeValidator(_as_scale)]


class SpectraOptions(Options):
    """What a file of spectra does not say. A `SpectraInput` declared after these obeys them."""

    spectra_wavelengths: Wavelengths | None = option(
        None,
        "The wavelengths of a spectra file that states none: a list, or START:STOP:STEP.",
        metavar="NM",
    )
    spectra_scale: Scale | None = option(
        None,
        "The value of a perfect white in the spectra file: 1, 100 (percent) or 10000, say. "
        "By default what the file states, or what its values leave in no doubt.",
        metavar="WHITE",
    )


def read_spectra(
    path: str | Path, *, wavelengths: Any = None, scale: Any = None, reflectance: bool = True
) -> SpectralTable:
    """Read spectra from a text table, CGATS, CxF3, an ENVI spectral library or rawtoaces JSON.

    Reflectance comes as fractions. `wavelengths` (nm, or "400:700:10") are for a file that states
    none, and `scale` (the value of a perfect white, or "percent") for one that leaves it in doubt.
    Lights and response curves, which have no natural unit, are read with `reflectance=False`.
    """
    file = as_path(path)
    stated = SpectraOptions(spectra_wavelengths=wavelengths, spectra_scale=scale)
    given = in_nanometres(stated.spectra_wavelengths) if stated.spectra_wavelengths else None
    found, white = _parse(file, None), stated.spectra_scale
    if isinstance(found, Table):
        found = spectra_in(found, given, reflectance=reflectance)
        if found.scale == 1 and white == 100:  # cells such as 12% were read as fractions already
            white = 1
    return found.checked(file, given, white, reflectance=reflectance)


def _parse(path: Path, header: bool | None) -> RawSpectra | Table:
    if path.suffix.lower() in LIBRARY_SUFFIXES:
        return read_library(path)
    if path.suffix.lower() == ".asd":
        raise InputError(f"{path} is in ASD's binary format; export its reflectance as text")
    text = read_table_text(path)
    if re.match(r"\s*<(?:[?!]|(?:\w+:)?CxF|\w+[ >].*</)", text[:1000], re.DOTALL):
        return read_cxf(path, text.lstrip())
    if re.match(r"\s*\{", text):
        return read_ampas(path, text)
    if is_cgats(text):
        return read_cgats(path, text)
    table = parse_table(path, text, header=header)
    if table.header is None and table.width == 2 and (units := _AXIS_UNITS.search(text, 0, 2**16)):
        return dataclasses.replace(table, header=(units[1].strip(), units[2].strip()))
    return table


def plain_table(path: Path, *, header: bool | None = None) -> Table | None:
    """The table in a file, or None if the file is in a format that is only for spectra."""
    found = _parse(path, header)
    return found if isinstance(found, Table) else None


def is_spectra_file(path: str | Path) -> bool:
    """Whether a file is of a kind that `read_spectra` reads, and so not a raster or a model."""
    file = as_path(path)
    try:
        if file.suffix.lower() in LIBRARY_SUFFIXES:
            return library_header(file).is_library
        if file.suffix.lower() == ".dat":  # ENVI's images use this suffix too
            return not any(file.parent.glob(f"{glob.escape(file.stem)}*.[hH][dD][rR]"))
    except InputError:
        return file.suffix.lower() != ".hdr"
    return file.is_file() and file.suffix.lower() in _SUFFIXES + _INSTRUMENT_SUFFIXES


def write_spectra(
    path: str | Path,
    spectra: SpectralTable,
    *,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
) -> None:
    """Write spectra as CSV: a column of wavelengths, and then a column for each spectrum."""
    names = spectra.names or [f"spectrum {number + 1}" for number in range(len(spectra))]
    rows = np.column_stack([spectra.wavelengths, spectra.values.T]).tolist()
    header = ["wavelength (nm)", *names]
    write_table(path, header, rows, overwrite=overwrite, inputs=(*inputs, *spectra.files))


def _as_spectra(value: Any, info: ValidationInfo) -> Any:
    if not isinstance(value, str | Path):
        return value
    stated = info.data or {}
    wavelengths, scale = stated.get("spectra_wavelengths"), stated.get("spectra_scale")
    return read_spectra(locate(value), wavelengths=wavelengths, scale=scale)


SpectraInput = Annotated[SpectralTable, BeforeValidator(_as_spectra)]
"""An option that takes a file of reflectance spectra, or a `SpectralTable`."""
