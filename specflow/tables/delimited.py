"""Tables in delimited text."""

import csv
import dataclasses
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from specflow import limits
from specflow.errors import InputError
from specflow.tables.cells import escape, is_text
from specflow.tables.headings import is_unit
from specflow.tables.layout import SPACES, Sample, extent, is_header, sample_layout, split_words
from specflow.tables.table import JOINER, Table
from specflow.whole_files import saving

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".tab")
MOST_COLUMNS = 100_000
MOST_LINES = 20_000_000

_WORKBOOKS = (".xlsx", ".xls", ".xlsm", ".ods", ".numbers")
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*', re.IGNORECASE)
_NEEDS_QUOTES = re.compile(r'[,;|\t"\n\r]|^#|^sep=', re.IGNORECASE)
_TOTALS = ("total", "totals", "total:", "sum")
_REMARKS = ("#", ">>>", "```")


def read_table(path: str | Path, *, header: bool | None = None) -> Table:
    """Read a table of text, as a spreadsheet, an instrument or a person saved it.

    The separator, the decimal mark and any titles are found from the text, and so is whether the
    first row is a header, unless `header` says.
    """
    file = Path(path).expanduser()
    return parse_table(file, read_table_text(file), header=header)


def read_table_text(path: Path) -> str:
    """The text of a file that should hold a table."""
    if path.suffix.lower() in _WORKBOOKS:
        raise InputError(f"{path} is a workbook; save the sheet as CSV (UTF-8)")
    text = limits.read_text(path, limits.TABLE_BYTES)
    if "\0" in text or JOINER in text:
        raise InputError(f"{path} is not plain text; save it as CSV (UTF-8)")
    if text.count("\n") > MOST_LINES:
        raise InputError(f"{path} has more than the limit of {MOST_LINES:,} lines")
    return unicodedata.normalize("NFC", text)  # macOS stores an accent apart from its letter


def parse_table(path: Path, text: str, *, header: bool | None = None) -> Table:
    """The table in `text`, which is from `path`."""
    lines = text.split("\n")
    if declared := _DECLARED.fullmatch(lines[0].rstrip(" ")):
        lines[0] = ""
    _refuse_wide(path, lines)
    sample = sample_layout(lines, declared[1] if declared else None)
    if not sample.rows:
        raise InputError(f"{path} holds no table; it is empty, or its first cell never ends")
    first = _first_row(sample, lines)
    start = sample.lines[first]
    numbers, records, separator = _records(path, lines, start, sample.separator)
    fitting = (extent(row) for row in sample.rows[first:] if not row[0].startswith(_REMARKS))
    width = min(sample.width, max(fitting, default=sample.width))
    numbers, records = _of_one_width(path, numbers, records, separator, width)
    table = Table(path, None, records, separator, numbers, range(width))
    table = _with_header(_without_empty_columns(table), header)
    if len(table) > 2 and next(filter(None, table.row(-1)), "").lower() in _TOTALS:
        raise InputError(f"{path}, line {table.lines[-1]}: a row of totals is not data; remove it")
    if table.header is None and first and sample.separator != SPACES:
        above = sample.rows[first - 1]
        is_next = sample.lines[first - 1] == start - 1 and not above[0].startswith(_REMARKS)
        if is_next and 1 < len(above) == extent(above) != width:
            raise InputError(
                f"{path}, line {start}: there are {len(above)} headings for {width} columns; "
                "give each column one, or start the line with # if it is a title"
            )
    return table


def _refuse_wide(path: Path, lines: Sequence[str]) -> None:
    longest = max(lines, key=len)
    if len(longest) > MOST_COLUMNS:
        cells = max(*map(longest.count, ",;\t|"), len(longest.split(None, MOST_COLUMNS)) - 1)
        if cells >= MOST_COLUMNS:
            raise InputError(f"{path} has more than the limit of {MOST_COLUMNS:,} columns")


def _first_row(sample: Sample, lines: list[str]) -> int:
    """Where the table starts. Headers as R and NumPy write them are made ordinary in `lines`."""
    first = sample.first_row()
    if first and len(above := sample.rows[first - 1]) == sample.width - 1 > 1:
        place = sample.lines[first - 1]
        both_quoted = lines[place].startswith('"') and lines[sample.lines[first]].startswith('"')
        if both_quoted and all(map(is_text, above)) and not all(map(is_text, sample.rows[first])):
            lines[place] = f'""{sample.separator}{lines[place]}'
            return first - 1
    place = sample.lines[first]
    if sample.separator != SPACES or len(sample.rows[first]) > sample.width:
        lines[place] = lines[place].removeprefix("# ")
    return first


def _records(
    path: Path, lines: list[str], start: int, separator: str
) -> tuple[list[int], list[str], str]:
    """The rows that are not empty, free of quotes: their lines, text and separator."""
    rest = lines[start:]
    numbers: Iterable[int] = range(start + 1, len(lines) + 1)
    if separator == SPACES:
        rest, separator = [JOINER.join(split_words(line)) for line in rest], JOINER
    elif any('"' in line for line in rest):
        starts: list[int] = []
        numbers = starts
        rest, separator = list(_unquoted(path, rest, start, separator, starts)), JOINER
    blank = separator + " \t\u00a0"
    kept = [bool(record.strip(blank)) for record in rest]
    return list(itertools.compress(numbers, kept)), list(itertools.compress(rest, kept)), separator


def _unquoted(
    path: Path, lines: list[str], offset: int, separator: str, starts: list[int]
) -> Iterator[str]:
    ended = (line + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=True)
    line = offset + 1
    try:
        for row in reader:
            starts.append(line)
            line = offset + reader.line_num + 1
            yield JOINER.join(row)
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: a quoted cell does not end at a separator ({error}); "
            'close it, and write a quote within it as ""'
        ) from error


def _of_one_width(
    path: Path, numbers: list[int], records: list[str], separator: str, width: int
) -> tuple[list[int], list[str]]:
    """The records without remarks and trailing separators. Any other unevenness is refused."""
    for index, record in enumerate(records):
        if record.count(separator) == width - 1:
            continue
        cells = record.split(separator)
        if len(cells) > width >= extent(cells):
            records[index] = separator.join(cells[:width])
        elif record.lstrip().startswith(_REMARKS):
            records[index] = ""
        else:
            count = len(cells) if len(cells) < width else extent(cells)
            raise InputError(
                f"{path}, line {numbers[index]}: {' '.join(cells)!r:.50} has {count} cells, but "
                f"the other rows have {width}; mend the row, quote cells that hold the separator, "
                "or start the line with # if it is a remark"
            )
    if not any(records):
        raise InputError(f"{path} holds no table, only remarks")
    return list(itertools.compress(numbers, records)), list(filter(None, records))


def _without_empty_columns(table: Table) -> Table:
    empty = list(table.places)
    for record in table.records:
        cells = record.split(table.separator)
        if not (empty := [place for place in empty if not cells[place].strip()]):
            return table
    if len(empty) == table.width:
        raise InputError(f"{table.path} holds no table; it is empty")
    return dataclasses.replace(table, places=sorted(set(table.places) - set(empty)))


def _with_header(table: Table, stated: bool | None) -> Table:
    first, *below = (table.row(index) for index in range(min(len(table), 20)))
    if not (is_header(first, below) if stated is None else stated):
        return table
    has_units = len(below) > 1 and all(map(is_unit, below[0]))
    if has_units:
        units = (unit.strip("()[]-") for unit in below[0])
        first = [f"{a} ({unit})" if unit else a for a, unit in zip(first, units, strict=True)]
    if not below:
        raise InputError(f"{table.path} has no rows below its header, {' '.join(first)!r:.50}")
    skipped = 1 + has_units
    return dataclasses.replace(
        table, header=tuple(first), records=table.records[skipped:], lines=table.lines[skipped:]
    )


def _as_cell(value: Any) -> str:
    if not isinstance(value, str):
        return "" if value is None or value != value else str(value)
    text = escape(value)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _as_line(row: Sequence[Any]) -> str:
    line = ",".join(map(_as_cell, row))
    # With no comma in the file, spaces would be taken for the separator.
    is_bare = len(row) == 1 and " " in line and not line.startswith('"')
    return f'"{line}"\r\n' if is_bare else line + "\r\n"


def write_table(
    path: str | Path,
    header: Sequence[str],
    rows: Iterable[Sequence[Any]],
    *,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
) -> None:
    """Write comma-separated UTF-8, in which text stays text. None and NaN are empty cells."""
    with (
        saving(path, overwrite=overwrite, inputs=inputs) as temporary,
        temporary.open("w", encoding="utf-8", newline="") as file,
    ):
        file.writelines(map(_as_line, itertools.chain([header], rows)))
