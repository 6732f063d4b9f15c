"""Tables in delimited text."""

import dataclasses
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from specflow import limits
from specflow.errors import InputError
from specflow.remote import as_path
from specflow.tables.cells import escape, is_number, is_text
from specflow.tables.headings import is_unit
from specflow.tables.layout import SPACES, Layout, Row, extent, find_layout, is_header, split_rows
from specflow.tables.long_text import read_columns
from specflow.tables.table import Table
from specflow.tables.workbooks import WORKBOOK_SUFFIXES, sheet_text
from specflow.whole_files import saving

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".tab")
MOST_COLUMNS = 100_000
MOST_LINES = 20_000_000

_LONG_TEXT = 2**18  # characters
_HEAD_LINES = 1000
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*', re.IGNORECASE)
_NEEDS_QUOTES = re.compile(r'[,;|\t"\n\r]|^#|^sep=', re.IGNORECASE)
# Numbers with decimal commas are quoted in any row, so such cells do not count.
_ALL_QUOTED = re.compile(r'(?:"(?![-+\d. ]*,\d)[^"]*"[,;|\s]*)++')
_TOTALS = ("total", "totals", "total:", "sum")
_REMARKS = ("#", ">>>", "```")


def read_table(path: str | Path, *, header: bool | None = None, sheet: str | None = None) -> Table:
    """Read a table of text or a workbook, as a spreadsheet, an instrument or a person saved it.

    The separator, the decimal mark and any titles are found from the text, and so is whether the
    first row is a header, unless `header` says.
    """
    file = as_path(path)
    return parse_table(file, read_table_text(file, sheet), header=header)


def read_table_text(path: Path, sheet: str | None = None, *, errors: str = "strict") -> str:
    """The text of a file that should hold a table."""
    if path.suffix.lower() == ".numbers":
        raise InputError(f"{path} is a workbook; save the sheet as CSV (UTF-8)")
    is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
    text = (
        sheet_text(path, sheet)
        if is_workbook
        else limits.read_text(path, limits.TABLE_BYTES, errors=errors)
    )
    if text.count("\n") > MOST_LINES:
        raise InputError(f"{path} has more than the limit of {MOST_LINES:,} lines")
    return unicodedata.normalize("NFC", text)  # macOS stores an accent apart from its letter


def parse_table(path: Path, text: str, *, header: bool | None = None) -> Table:
    """The table in `text`, which is from `path`."""
    lines = text.split("\n", _HEAD_LINES)  # the last of these is all the rest of a long file
    if declared := _DECLARED.fullmatch(lines[0].rstrip(" ")):
        lines[0] = ""
    _refuse_wide(path, lines[:_HEAD_LINES])
    layout = find_layout(lines[:_HEAD_LINES], declared[1] if declared else None)
    if not layout.rows:
        raise InputError(f"{path} holds no table; it is empty, or its first cell never ends")
    first = _first_row(layout, lines)
    start = layout.lines[first]
    if header is None and _has_quoted_header(lines[start : start + 2]):
        header = True
    extents = (extent(row) for row in layout.rows[first:] if not row[0].startswith(_REMARKS))
    width = min(layout.width, max(extents, default=layout.width))
    table = tidy(_read_cells(path, "\n".join(lines[start:]), start, layout, width), header)
    if table.header is None and first and layout.separator != SPACES:
        above = layout.rows[first - 1]
        is_next = layout.lines[first - 1] == start - 1 and not above[0].startswith(_REMARKS)
        if is_next and 1 < len(above) == extent(above) != width:
            raise InputError(
                f"{path}, line {start}: there are {len(above)} headings for {width} columns; "
                "give each column one, or start the line with # if it is a title"
            )
    return table


def _refuse_wide(path: Path, lines: Sequence[str]) -> None:
    longest = max(lines, key=len)
    cells = max(*map(longest.count, ",;\t|"), len(longest.split(None, MOST_COLUMNS)) - 1)
    if cells >= MOST_COLUMNS:
        raise InputError(f"{path} has more than the limit of {MOST_COLUMNS:,} columns")


def _first_row(layout: Layout, lines: list[str]) -> int:
    """Where the table starts. Headers as R and NumPy write them are made ordinary in `lines`."""
    first = layout.first_row()
    line = layout.lines[first]
    # R gives its column of row names no heading.
    if first and len(above := layout.rows[first - 1]) == layout.width - 1 > 1:
        line_above = layout.lines[first - 1]
        both_quoted = lines[line_above].startswith('"') and lines[line].startswith('"')
        if both_quoted and all(map(is_text, above)) and not all(map(is_text, layout.rows[first])):
            lines[line_above] = f'""{layout.separator}{lines[line_above]}'
            return first - 1
    if layout.separator != SPACES or len(layout.rows[first]) > layout.width:
        lines[line] = lines[line].removeprefix("# ")
    return first


def _has_quoted_header(lines: Sequence[str]) -> bool:
    """Whether quotes set the first line apart from the second, as `write_table` and R have it."""
    return [bool(_ALL_QUOTED.fullmatch(line)) for line in lines if line] == [True, False]


def _read_cells(path: Path, text: str, start: int, layout: Layout, width: int) -> Table:
    """The rows of `text`, which follows `start` lines, without blank ones and remarks."""
    if "\0" in text:
        raise InputError(f"{path} is not plain text; save it as CSV (UTF-8)")
    if len(text) > _LONG_TEXT:
        columns = read_columns(text.rstrip("\n"), layout)
        if columns and not any(map(any, columns[width:])):
            return Table(path, None, columns, range(start + 1, start + 1 + len(columns[0])))
    rows: dict[int, Row] = {}
    for index, row in split_rows(text.split("\n"), layout.separator, path=path, offset=start):
        if len(row) >= width and not any(row[width:]):
            rows[index + 1] = row[:width]
        elif not row[0].startswith(_REMARKS):
            raise InputError(
                f"{path}, line {index + 1}: {' '.join(row)!r:.50} has "
                f"{len(row) if len(row) < width else extent(row)} cells, but the other rows have "
                f"{width}; mend the row, quote cells that hold the separator, or start the line "
                "with # if it is a remark"
            )
    return Table.from_rows(path, None, rows)


def tidy(cells: Table, header: bool | None) -> Table:
    """Rows of cells without their empty columns, and with their header, if they have one, apart."""
    path, columns = cells.path, [column for column in cells.columns if column[0] or any(column)]
    if not columns:
        raise InputError(f"{path} holds no table, only remarks")
    table = dataclasses.replace(cells, columns=columns)
    first, *below = (table.row(index) for index in range(min(len(table), 20)))
    if is_header(first, below) if header is None else header:
        if not below:
            raise InputError(f"{path} has no rows below its header, {' '.join(first)!r:.50}")
        skipped = 1
        if len(below) > 1 and all(map(is_unit, below[0])):
            units, skipped = (unit.strip("()[]-") for unit in below[0]), 2
            first = [f"{a} ({unit})" if unit else a for a, unit in zip(first, units, strict=True)]
        table = Table(path, tuple(first), [c[skipped:] for c in columns], table.lines[skipped:])
    if len(table) > 2 and next(filter(None, table.row(-1)), "").lower() in _TOTALS:
        raise InputError(f"{path}, line {table.lines[-1]}: a row of totals is not data; remove it")
    return table


def _as_cell(value: Any, quote: bool) -> str:
    if not isinstance(value, str):
        return "" if value is None or value != value else str(value)
    text = escape(value)
    return '"' + text.replace('"', '""') + '"' if quote or _NEEDS_QUOTES.search(text) else text


def _as_line(row: Sequence[Any], quote: bool = False) -> str:
    # With no comma in the file, spaces would be taken for the separator.
    quote = quote or (len(row) == 1 and " " in str(row[0]))
    return ",".join([_as_cell(value, quote) for value in row]) + "\r\n"


def write_table(
    path: str | Path,
    header: Sequence[str],
    rows: Iterable[Sequence[Any]],
    *,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
) -> None:
    """Write comma-separated UTF-8, in which text stays text. None and NaN are empty cells."""
    headings = list(map(str, header))
    with (
        saving(path, overwrite=overwrite, inputs=inputs) as temporary,
        temporary.open("w", encoding="utf-8", newline="") as file,
    ):
        # Quotes tell a header that has numbers from a row of data.
        file.write(_as_line(headings, quote=any(map(is_number, headings))))
        file.writelines(map(_as_line, rows))
