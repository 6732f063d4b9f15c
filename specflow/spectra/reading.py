"""Reads spectra from the files that instruments and spreadsheets write, and writes them as CSV."""

import dataclasses
import glob
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, ValidationInfo

from specflow.errors import InputError, OptionError, notify
from specflow.file_order import expand
from specflow.limits import require_file
from specflow.options import Options, Wavelengths, locate, option
from specflow.registry.discovery import registry
from specflow.remote import as_path
from specflow.spectra.ampas import read_ampas
from specflow.spectra.cgats import is_cgats, read_cgats
from specflow.spectra.cxf import read_cxf
from specflow.spectra.instruments import (
    INSTRUMENT_SUFFIXES,
    require_white_reference,
    with_stated_headings,
)
from specflow.spectra.library import LIBRARY_SUFFIXES, library_header, read_library
from specflow.spectra.stored import RawSpectra, SpectraReader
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
from specflow.tables.workbooks import WORKBOOK_SUFFIXES

_SUFFIXES = (*TABLE_SUFFIXES, ".cie", ".ti3", ".sp", ".cgats", ".it8", ".cxf", ".mxf", ".json")
_STRAY = "\ufffd"  # what a byte that is not UTF-8 is decoded as
_ONLY_A_QUANTITY = re.compile(r"reflectance(?: \(percent(?:age)?\))?", re.IGNORECASE)
_SAME_NM = 0.01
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
    path: str | Path | Iterable[str | Path],
    *,
    wavelengths: Any = None,
    scale: Any = None,
    reflectance: bool = True,
) -> SpectralTable:
    """Read spectra from a table, a workbook, a spectrometer's file, CGATS, CxF3 or a library.

    Several files, as a list or a pattern such as "plot3/*.sed", give one table.
    Reflectance comes as fractions. `wavelengths` (nm, or "400:700:10") are for a file that states
    none, and `scale` (the value of a perfect white, or "percent") for one that leaves it in doubt.
    Lights and response curves, which have no natural unit, are read with `reflectance=False`.
    """
    stated = SpectraOptions(spectra_wavelengths=wavelengths, spectra_scale=scale)
    listed = [path] if isinstance(path, str | os.PathLike) else path
    files = [file for each in listed for file in expand(as_path(each))]
    if not files:
        raise OptionError("there are no spectra to read; name a file")
    tables = [_read_file(file, stated, reflectance) for file in files]
    return tables[0] if len(tables) == 1 else _joined(tables)


def _read_file(file: Path, stated: SpectraOptions, reflectance: bool) -> SpectralTable:
    given = in_nanometres(stated.spectra_wavelengths) if stated.spectra_wavelengths else None
    found, white = _parse(file, None, reflectance=reflectance), stated.spectra_scale
    if isinstance(found, Table):
        found = spectra_in(found, given, reflectance=reflectance)
        if found.scale == 1 and white == 100:  # cells such as 12% were read as fractions already
            white = 1
        is_unnamed = _ONLY_A_QUANTITY.fullmatch("".join(found.names or ()))
        if len(found.values) == 1 and (is_unnamed or file.suffix.lower() in INSTRUMENT_SUFFIXES):
            found = dataclasses.replace(found, names=[file.stem])
    if any(_STRAY in name for name in found.names or ()):
        notify(f"{file} is not UTF-8 text, so some letters of its names are lost")
    return found.checked(file, given, white, reflectance=reflectance)


def _joined(tables: Sequence[SpectralTable]) -> SpectralTable:
    """The spectra of several files. One that is alone in its file has the file's name."""
    first, names = tables[0], list[str]()
    for table in tables:
        ours, theirs = first.wavelengths, table.wavelengths
        if ours.shape != theirs.shape or not np.allclose(ours, theirs, 0, _SAME_NM):
            raise InputError(
                f"{table.files[0]} has other wavelengths than {first.files[0]}; give only files "
                "that share theirs, such as one instrument's; or in Python, read them apart and "
                "bring each to the same ones with .at(wavelengths)"
            )
        stem = table.files[0].stem
        numbered = [f"{stem} {number + 1}" for number in range(len(table))]
        names += [stem] if len(table) == 1 else table.names or numbered
    values = np.vstack([table.values for table in tables])
    files = tuple(file for table in tables for file in table.files)
    return SpectralTable(first.wavelengths, values, tuple(names), files)


def _reader_for(path: Path) -> SpectraReader | None:
    """Plugins' readers go before the built-in ones."""
    readers = registry.spectra_readers
    ordered = sorted(readers, key=lambda reader: readers.provider(reader.name).is_built_in)
    return next((reader for reader in ordered if reader.accepts(path)), None)


def _parse(path: Path, header: bool | None, *, reflectance: bool) -> RawSpectra | Table:
    require_file(path)
    if reader := _reader_for(path):
        return reader.read(path, reflectance=reflectance)
    if path.suffix.lower() in LIBRARY_SUFFIXES:
        return read_library(path)
    # Instruments leave stray bytes among their settings, which cost no number.
    text = read_table_text(path, errors="replace")
    if re.match(r"\s*<(?:[?!]|(?:\w+:)?CxF|\w+[ >].*</)", text[:1000], re.DOTALL):
        return read_cxf(path, text.lstrip())
    if re.match(r"\s*\{", text):
        return read_ampas(path, text)
    if is_cgats(text):
        return read_cgats(path, text)
    table = parse_table(path, text, header=header)
    if _STRAY in text and any(_STRAY in cell for column in table.columns for cell in column):
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8")
    if reflectance:
        require_white_reference(table, text)
    return with_stated_headings(table, text)


def plain_table(path: Path, *, header: bool | None = None) -> Table | None:
    """The table in a file, or None if the file is in a format that is only for spectra."""
    found = _parse(path, header, reflectance=False)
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
    if file.suffix.lower() in WORKBOOK_SUFFIXES:  # so that one that is missing is called so
        return True
    is_known = file.suffix.lower() in _SUFFIXES + INSTRUMENT_SUFFIXES
    return file.is_file() and (is_known or _reader_for(file) is not None)


def write_spectra(
    path: str | Path,
    spectra: SpectralTable,
    *,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
) -> None:
    """Write spectra as CSV: a column of wavelengths, and then a column for each spectrum."""
    rows = np.column_stack([spectra.wavelengths, spectra.values.T]).tolist()
    header = ["wavelength (nm)", *spectra.shown_names]
    write_table(path, header, rows, overwrite=overwrite, inputs=(*inputs, *spectra.files))


def _as_spectra(value: Any, info: ValidationInfo) -> Any:
    if not isinstance(value, str | Path):
        return value
    stated = info.data or {}
    wavelengths, scale = stated.get("spectra_wavelengths"), stated.get("spectra_scale")
    return read_spectra(locate(value), wavelengths=wavelengths, scale=scale)


SpectraInput = Annotated[SpectralTable, BeforeValidator(_as_spectra)]
"""An option that takes a file of reflectance spectra, or a `SpectralTable`."""
