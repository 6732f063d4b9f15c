"""Spectra in a delimited table, one a row or one a column."""

import re
from collections.abc import Sequence

import numpy as np

from specflow.arrays import Array
from specflow.errors import InputError, notify
from specflow.spectra.stored import NoWavelengthsError, RawSpectra, evident_scale
from specflow.tables import headings
from specflow.tables.cells import is_missing
from specflow.tables.table import Table
from specflow.tables.workbooks import WORKBOOK_SUFFIXES

_NOT_SPECTRA = frozenset(["fwhm", "fwhmnm", "bandwidth", "band", "index", "unnamed0", "channel"])
_RAW_SIGNAL = re.compile(r"\b(?:dn\b|counts\b|(?:ir)?rad\.|(?:ir)?radiance\b|absorbance\b)", re.I)
_PERCENT = re.compile(r"%|\bpercent(?:age)?\b", re.I)


def spectra_in(table: Table, given: Array | None, *, reflectance: bool) -> RawSpectra:
    """The spectra of a table. `given` are the wavelengths that the user stated, if any."""
    header = table.header or ()
    numeric = [column for column in range(table.width) if table.holds_numbers(column)]
    if not numeric:
        raise InputError(f"{table.path} holds no spectra: it has no column of numbers")
    if (down := wavelength_column(table)) is not None:
        return _in_columns(table, down, numeric, reflectance)
    across = headings.spectrum_columns(header)
    if len(across) > 1:
        return _in_rows(table, list(across), np.array(list(across.values())))
    for column in numeric[:2]:
        if _lists_wavelengths(table, column, numeric):
            return _in_columns(table, column, numeric, reflectance)
    return _without_wavelengths(table, numeric, given)


def wavelength_column(table: Table) -> int | None:
    """The column that is headed as the wavelengths, in a table with a spectrum in each other."""
    header = table.header or ()
    for column, heading in enumerate(header):
        if headings.names_wavelengths(heading) and table.holds_numbers(column):
            return column
    if header and not header[0] and len(table) > 2 and _lists_wavelengths(table, 0, [0]):
        if len(headings.heading_wavelengths(header)) > 1:
            raise InputError(
                f"{table.path}: both the first row and the first column could be wavelengths; "
                "head that column wavelength, or name"
            )
        return 0
    return None


def _lists_wavelengths(table: Table, column: int, numeric: Sequence[int]) -> bool:
    if table.header and headings.key(table.header[column]) in headings.NAME_WORDS:
        return False
    is_first = column == numeric[0] or table.is_count(numeric[0])
    if not (is_first and table.holds_numbers(column)):
        return False
    return headings.looks_like_wavelengths(table.numbers([column], gaps=True)[:, 0])


def stated_scale(table: Table, columns: Sequence[int]) -> float | None:
    """The value of a perfect white, if the columns' cells or headings have percent signs."""
    first = table.row(0)
    if all(first[column].endswith("%") for column in columns):
        return 1  # such cells are read as fractions
    if not (table.header and all(_PERCENT.search(table.header[c]) for c in columns)):
        return None
    # A cell that shows 25% holds 0.25, and its format is not read.
    if table.path.suffix.lower() in WORKBOOK_SUFFIXES:
        values = np.nan_to_num(table.numbers(columns, gaps=True))
        if evident_scale(values.T) == 1:
            notify(
                f"{table.path} is headed in percent but holds fractions, as cells formatted as "
                f"percent do; if {values.max():g} means {values.max():g}%, save the sheet as CSV"
            )
            return None
    return 100


def _in_columns(table: Table, axis: int, numeric: Sequence[int], reflectance: bool) -> RawSpectra:
    header = table.header or ("",) * table.width
    wavelengths = table.numbers([axis])[:, 0]
    columns = []
    for column in numeric:
        if column == axis or headings.names_wavelengths(header[column]):
            if not np.array_equal(table.numbers([column], gaps=True)[:, 0], wavelengths):
                raise InputError(f"{table.path} has wavelength columns that differ; keep one")
        elif headings.key(header[column]) not in _NOT_SPECTRA and not (
            column < axis and table.is_count(column)
        ):
            columns.append(column)
    for column in range(axis + 1, table.width):
        if column not in numeric and all(map(is_missing, table.text(column))):
            notify(f"{table.title(column)} of {table.path} has no values, and is left out")
    scale = None
    if reflectance and columns:
        columns, scale = _reflectance_columns(table, columns)
    return RawSpectra(
        headings.in_nanometres(wavelengths, header[axis]),
        table.numbers(columns, gaps=True).T,
        [header[column].removesuffix(" (%)") for column in columns],
        scale=scale,
    )


def _reflectance_columns(table: Table, columns: list[int]) -> tuple[list[int], float | None]:
    """The columns without an instrument's raw readings, and their scale if it is known."""
    raw = [c for c in columns if table.header and _RAW_SIGNAL.search(table.header[c])]
    if raw == columns:
        raise InputError(
            f"{table.path} holds no reflectance: {table.title(raw[0])} is an instrument's reading; "
            "divide the target by the white reference, and save that under a heading of its own"
        )
    scale = _ratio_scale(table.numbers(columns, gaps=True)) if len(columns) == 3 else None
    raw = columns[:2] if scale else raw
    if raw:
        notify(f"{table.path}: left out {', '.join(map(table.title, raw))}, as not reflectance")
    kept = [column for column in columns if column not in raw]
    return kept, scale or stated_scale(table, kept)


def _ratio_scale(values: Array) -> float | None:
    """100 if three columns are a white reference, a target and their ratio in percent."""
    reference, target, ratio = values.T
    with np.errstate(all="ignore"):
        agrees = np.abs(100 * target / reference / ratio - 1) < 0.02
        agrees &= np.abs(reference - 100) > 20  # else these may be a white and two like samples
    return 100 if agrees.mean() > 0.7 else None


def name_columns(table: Table, taken: Sequence[int]) -> list[int]:
    """The columns that may name the rows, the likeliest first, leaving out those `taken`."""
    keys = [headings.key(heading) for heading in table.header or ()]
    free = sorted(set(range(table.width)) - set(taken))
    headed = [c for word in headings.NAME_WORDS for c in free if keys and keys[c] == word]
    return headed or [column for column in free[:1] if not table.holds_numbers(column)]


def _in_rows(table: Table, columns: Sequence[int], wavelengths: Array | None) -> RawSpectra:
    naming = name_columns(table, columns)
    if not naming and columns[0] > 0 and table.header and table.header[0]:
        naming = [0] if all(map(str.isdecimal, table.text(0))) else []
    names, ids = (table.text(naming[i]) if i < len(naming) else None for i in range(2))
    values = table.numbers(columns, gaps=True)
    return RawSpectra(wavelengths, values, names, ids, stated_scale(table, columns))


def _without_wavelengths(table: Table, numeric: Sequence[int], given: Array | None) -> RawSpectra:
    naming = name_columns(table, [])
    columns = [c for c in numeric if c not in naming and not (c == 0 and table.is_count(c))]
    shape = f"{len(table)} rows of {len(columns)} numbers"
    if given is None or not columns:
        raise NoWavelengthsError(table.path, f" for its {shape}")
    if len(given) not in (len(table), len(columns)):
        raise NoWavelengthsError(table.path, f", and the {len(given)} given do not fit its {shape}")
    by_row = len(given) == len(columns)
    values = table.numbers(columns, gaps=True)
    if by_row and len(table) == len(columns) and not naming:
        raise InputError(
            f"{table.path} has {shape}, so a spectrum could be a row or a column; "
            "put the wavelengths in its first row or column"
        )
    if by_row:
        return _in_rows(table, columns, None)
    return RawSpectra(None, values.T, [table.header[c] for c in columns] if table.header else None)
