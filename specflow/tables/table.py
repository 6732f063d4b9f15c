"""A table's cells, as text and as numbers."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from specflow.arrays import Array
from specflow.errors import InputError
from specflow.options import suggest
from specflow.tables.cells import Number, is_number, is_text, parse_number, unescape
from specflow.tables.headings import key

JOINER = "\x1f"
"""Separates cells that may themselves hold any ordinary separator."""

_SAMPLED_ROWS = 25
_INNER_COMMA = re.compile(r",(?<=\d,)\d")
_SURE_COMMA = re.compile(r",(?:(?<=\b0,)\d|(?<=\d,)(?:\d{1,2}|\d{4,})\b)")


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Rows of one length, with the header apart if there is one.

    Rows stay joined until a column is asked for: a million rows of cells would fill the memory.
    """

    path: Path
    header: tuple[str, ...] | None
    records: Sequence[str]
    separator: str
    lines: Sequence[int]
    """Each row's line in the file, from 1."""
    places: Sequence[int]
    """Each column's place in a record, which may have empty ones too."""

    def __len__(self) -> int:
        return len(self.records)

    def __repr__(self) -> str:
        return f"<Table {self.path.name}: {len(self)} rows of {self.width} columns>"

    @property
    def width(self) -> int:
        return len(self.places)

    def row(self, index: int) -> list[str]:
        cells = self.records[index].split(self.separator)
        return [unescape(cells[place].strip()) for place in self.places]

    @cached_property
    def rows(self) -> Sequence[Sequence[str]]:
        """Every cell as text."""
        return [self.row(index) for index in range(len(self))]

    def find(self, name: str) -> int | None:
        """The position of a column, whatever its letter case and spacing, or None."""
        for form in (str, str.casefold, key):
            found = [i for i, known in enumerate(self.header or ()) if form(known) == form(name)]
            if len(found) > 1 and form(name):
                raise InputError(f"{self.path} has {len(found)} columns {name!r}; rename one")
            if len(found) == 1 and form(name):
                return found[0]
        return None

    def index(self, name: str) -> int:
        """The position of a column that must be there."""
        if self.header is None:
            raise InputError(f"{self.path} has no column {name!r}; add a line that names them")
        if (found := self.find(name)) is None:
            known = [heading.lower() for heading in self.header[:50] if heading]
            raise InputError(f"{self.path} has no column {name!r}; {suggest(name, known)}")
        return found

    def title(self, column: int) -> str:
        """What to call a column in a message."""
        heading = self.header[column] if self.header else None
        return f"column {heading!r:.40}" if heading else f"column {self.places[column] + 1}"

    def where(self, row: int, column: int) -> str:
        """The start of a message about one cell."""
        return f"{self.path}, line {self.lines[row]}, {self.title(column)}"

    def text(self, column: int) -> list[str]:
        place, separator = self.places[column], self.separator
        back = self.records[0].count(separator) + 1 - place
        if back <= place:  # splitting from the nearer end makes fewer strings
            cells = [record.rsplit(separator, back)[1].strip() for record in self.records]
        else:
            cells = [record.split(separator, place + 1)[place].strip() for record in self.records]
        return [unescape(cell) if "'" in cell else cell for cell in cells]

    def holds_numbers(self, column: int) -> bool:
        """Whether a column is meant for numbers, though a cell here and there may be mistyped."""
        return self._kinds[column] == "numbers" or (
            self._kinds[column] == "gaps" and any(map(is_number, self._cells(column)))
        )

    def is_numeric(self, column: int) -> bool:
        """Whether a column has numbers, and nothing else but gaps."""
        return column in self._plain or (
            self.holds_numbers(column) and not any(map(is_text, set(self._cells(column))))
        )

    def is_count(self, column: int) -> bool:
        """Whether a column only numbers the rows, from 0 or 1."""
        if len(self) < 3 or self.row(0)[column] not in ("0", "1") or not self.is_numeric(column):
            return False
        return bool((np.diff(self.numbers([column], gaps=True)[:, 0]) == 1).all())

    def has_commas(self, column: int) -> bool:
        """Whether a column is of numbers with commas in them."""
        return any("," in row[column] for row in self._sampled) and self.is_numeric(column)

    def numbers(self, columns: Iterable[int], *, gaps: bool = False) -> Array:
        """Some columns as (rows, columns) floats. With `gaps`, empty cells and NA are NaN."""
        wanted = list(columns)
        values = np.empty((len(wanted), len(self)))
        for found, column in zip(values, wanted, strict=True):
            found[:] = self._plain[column] if column in self._plain else self._convert(column)
        missing = ~np.isfinite(values)
        if missing.any() and not gaps:
            row, place = np.argwhere(missing.T)[0]
            cell = self.row(row)[wanted[place]]
            problem = f"{cell!r:.40} is not a number" if cell else "the cell is empty"
            raise InputError(f"{self.where(row, wanted[place])}: {problem}; fill in the value")
        values[missing] = np.nan
        return values.T

    @cached_property
    def _sampled(self) -> list[list[str]]:
        spread = np.unique(np.linspace(0, len(self) - 1, _SAMPLED_ROWS).astype(int))
        return [self.row(index) for index in spread]

    @cached_property
    def _kinds(self) -> list[str]:
        counts = (
            (sum(map(is_number, cells)), sum(map(is_text, cells)))
            for cells in zip(*self._sampled, strict=True)
        )
        return [
            "gaps" if not numbers + words else "numbers" if numbers >= words else "words"
            for numbers, words in counts
        ]

    @cached_property
    def _has_commas(self) -> bool:
        return self.separator != "," and any(map(_INNER_COMMA.search, self.records))

    @cached_property
    def _plain(self) -> dict[int, Array]:
        """Columns of numbers from NumPy's fast parser, if none needs a closer look."""
        columns = [column for column, kind in enumerate(self._kinds) if kind == "numbers"]
        records: Iterable[str] = self.records
        if self._has_commas:
            cells = JOINER.join(row[column] for row in self._sampled for column in columns)
            if not _SURE_COMMA.search(cells):
                return {}
            # Points become something unreadable, since here they may group thousands.
            records = (record.replace(".", "?").replace(",", ".") for record in records)
        places = [self.places[column] for column in columns]
        try:
            values = np.loadtxt(records, float, None, self.separator, usecols=places, ndmin=2)
        except ValueError:
            return {}
        return dict(zip(columns, values.T, strict=True))

    @cached_property
    def _split(self) -> list[str]:
        return self.separator.join(self.records).split(self.separator)

    def _cells(self, column: int) -> list[str]:
        cells = self._split[self.places[column] :: len(self._split) // len(self)]
        return [cell.strip() for cell in cells]

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks that the table is seen to use."""
        cells = {c for i in range(self.width) if self._kinds[i] != "words" for c in self._cells(i)}
        return _sure_marks(map(parse_number, cells))

    def _convert(self, column: int) -> list[float]:
        cells = self._cells(column)
        if not self._has_commas and "_" not in "".join(cells):  # Python reads 1_0 as ten
            try:
                return [float(cell or "nan") for cell in cells]
            except ValueError:
                pass
        parsed = {cell: parse_number(cell) for cell in dict.fromkeys(cells)}
        own_marks = _sure_marks(parsed.values())
        values = {}
        for cell, number in parsed.items():
            value = self._settle(number, own_marks) if number else None
            if value is None:
                problem = "is not a number; correct it"
                if number:
                    problem = (
                        f"may be {number.value:g} or {number.value * 1000:.0f}; save the table "
                        "with decimal points and without thousands separators"
                    )
                raise InputError(f"{self.where(cells.index(cell), column)}: {cell!r:.40} {problem}")
            values[cell] = value
        return [values[cell] for cell in cells]

    def _settle(self, number: Number, own_marks: set[str]) -> float | None:
        """The value of a cell, or None if nothing tells whether 1,234 is about one."""
        if not number.doubtful or own_marks == {number.mark}:
            return number.value
        if len(own_marks) == 1:
            return float(round(number.value * 1000))
        marks = (own_marks or self._marks or {"."}) if self._has_commas else {"."}
        return number.value if marks == {number.mark} else None


def _sure_marks(numbers: Iterable[Number | None]) -> set[str]:
    return {number.mark for number in numbers if number and number.mark and not number.doubtful}
