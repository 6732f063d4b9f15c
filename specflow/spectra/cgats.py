"""Spectra in CGATS.17 files, and in Argyll's (.ti3, .cie, .sp)."""

import re
from pathlib import Path

import numpy as np

from specflow.arrays import Array
from specflow.errors import InputError
from specflow.spectra.stored import RawSpectra
from specflow.tables.cells import parse_number
from specflow.tables.layout import split_words
from specflow.tables.table import Table
from specflow.wavelength_units import SAME_WAVELENGTH

_MARKER = re.compile(r'^[ \t"]*BEGIN_DATA_FORMAT\b', re.MULTILINE | re.IGNORECASE)
_SPECTRAL = re.compile(
    r"(?:SPEC(?:TRAL)?_?(?:NM)?|NM|R)_?(\d{3,4}(?:\.\d+)?)(?:_?NM)?|(\d{3,4})(?:NM)?", re.ASCII
)
_COMMENT = re.compile(r'^((?:[^"#]|"[^"]*"|(?<=\S)#)*+)#.*')
_NAME_FIELDS = ("SAMPLE_LOC", "SAMPLE_NAME", "SAMPLE_ID", "SAMPLEID")
_SECTIONS = ("BEGIN_DATA_FORMAT", "END_DATA_FORMAT", "BEGIN_DATA", "END_DATA")


class NoSpectraError(InputError):
    """A CGATS file has other fields only, such as L*a*b*."""


def is_cgats(text: str) -> bool:
    return bool(_MARKER.search(text, 0, 2**20))


def read_cgats(path: Path, text: str) -> RawSpectra:
    """The spectra of the file's first table, in the order of their ids if those are numbers."""
    keywords, table = parse_cgats(path, text)
    fields = table.header or ()
    matches = {c: match for c, field in enumerate(fields) if (match := _SPECTRAL.fullmatch(field))}
    if matches:
        columns, scale = list(matches), _keyword(keywords, "SPECTRAL_NORM")
        wavelengths = np.array([float(match[1] or match[2]) for match in matches.values()])
    else:
        columns, wavelengths = _paired_columns(table, fields)
        scale = 100 if fields[columns[0]] == "SPECTRAL_PCT" else 1
    # Argyll rounds the wavelengths in its field names, and states the true range apart.
    first, last = (_keyword(keywords, f"SPECTRAL_{end}_NM") for end in ("START", "END"))
    if first and last:
        exact = np.linspace(first, last, len(columns))
        wavelengths = exact if np.abs(exact - wavelengths).max() <= SAME_WAVELENGTH else wavelengths
    order, names, ids = named_rows(table)
    values = table.numbers(columns)[order]
    if scale == 1 and values.max() > 1:  # some writers state a norm of 1 for values in percent
        scale = None
    return RawSpectra(wavelengths, values, names, ids, scale)


def named_rows(table: Table) -> tuple[list[int], list[str] | None, list[str] | None]:
    """The order of the rows, which is that of their ids if those are numbers; names; and ids."""
    fields = table.header or ()
    naming = [table.text(fields.index(field)) for field in _NAME_FIELDS if field in fields]
    naming = [names for names in naming if len(set(names)) > 1 or len(table) == 1]
    order = list(range(len(table)))
    if naming and all(re.fullmatch(r"[0-9]{1,9}", name) for name in naming[-1]):
        order.sort(key=lambda row: int(naming[-1][row]))
    naming = [[names[row] for row in order] for names in naming]
    return order, naming[0] if naming else None, naming[-1] if len(naming) > 1 else None


def _paired_columns(table: Table, fields: tuple[str, ...]) -> tuple[list[int], Array]:
    """The columns and wavelengths of the standard's form, in which each value follows its own."""
    columns = [c for c, field in enumerate(fields) if field in ("SPECTRAL_PCT", "SPECTRAL_DEC")]
    if not columns or any(fields[column - 1] != "SPECTRAL_NM" for column in columns):
        raise NoSpectraError(
            f"{table.path} holds no spectra, only {' '.join(fields):.100}; "
            "use a file that was measured and saved with spectral data"
        )
    stated = table.numbers(column - 1 for column in columns)
    if (stated != stated[0]).any():
        raise InputError(f"{table.path} has samples at different wavelengths; export one grid")
    return columns, stated[0]


def _keyword(keywords: dict[str, str], name: str) -> float | None:
    number = parse_number(keywords.get(name, ""))
    return number.value if number and 0 < number.value < np.inf else None


def parse_cgats(path: Path, text: str) -> tuple[dict[str, str], Table]:
    """The keywords, and the first table."""
    keywords: dict[str, str] = {}
    fields: list[str] = []
    rows: dict[int, list[str]] = {}
    section = 0
    for number, whole in enumerate(text.split("\n"), start=1):
        line = _COMMENT.sub(r"\1", whole) if "#" in whole else whole
        words = split_words(line)
        if words and words[0].upper() == _SECTIONS[section]:
            section, words = section + 1, words[1:]
        if section == len(_SECTIONS):
            break
        if section == 1:
            fields += (word.upper() for word in words)
            if fields[-1:] == [_SECTIONS[1]]:
                section, fields = 2, fields[:-1]
        elif section == 3 and words:
            if rows and len(last := rows[next(reversed(rows))]) < len(fields):
                last += words  # a long row may run on over several lines
            else:
                rows[number] = words if len(words) <= len(fields) else _split_at_tabs(line, words)
        elif len(words) > 1:
            keywords[words[0].upper()] = words[1]
    else:
        raise InputError(f"{path} ends before {_SECTIONS[section]}; it is cut short")
    for number, row in rows.items():
        if len(row) != len(fields):
            raise InputError(
                f"{path}, line {number}: there are {len(row)} values for {len(fields)} fields; "
                "mend the row, and quote names that hold spaces"
            )
    if not rows or _keyword(keywords, "NUMBER_OF_SETS") not in (None, len(rows)):
        raise InputError(
            f"{path} has {len(rows)} rows of data, and its NUMBER_OF_SETS is "
            f"{keywords.get('NUMBER_OF_SETS', 'not given'):.20}; restore the rows, or correct that"
        )
    return keywords, Table.from_rows(path, tuple(fields), rows)


def _split_at_tabs(line: str, words: list[str]) -> list[str]:
    """Files that separate with tabs often leave names with spaces unquoted."""
    return [cell.strip().strip('"') for cell in line.strip().split("\t")] if "\t" in line else words
