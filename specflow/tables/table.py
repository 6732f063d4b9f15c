"""A table's cells, as text and as numbers."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from specflow.arrays import Array
from specflow.errors import InputError
from specflow.options import suggest
from specflow.tables.cells import Number, is_number, is_text, parse_number, unescape
from specflow.tables.headings import key
from specflow.tables.long_text import LongColumn

_SAMPLED_ROWS = 25


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Rows of one length, with the header apart if there is one."""

    path: Path
    header: tuple[str, ...] | None
    columns: Sequence[Sequence[str]]
    """The cells as they were written, without white space at their ends."""
    lines: Sequence[int]
    """Each row's line in the file, from 1."""

    @classmethod
    def from_rows(
        cls, path: Path, header: tuple[str, ...] | None, rows: Mapping[int, Sequence[str]]
    ) -> Table:
        """A table of equally long rows of cells, each given under the number of its line."""
        return cls(path, header, list(zip(*rows.values(), strict=True)), list(rows))

    def __len__(self) -> int:
        return len(self.lines)

    def __repr__(self) -> str:
        return f"<Table {self.path.name}: {len(self)} rows of {self.width} columns>"

    @property
    def width(self) -> int:
        return len(self.columns)

    def row(self, index: int) -> list[str]:
        return [unescape(cells[index]) for cells in self.columns]

    @cached_property
    def rows(self) -> Sequence[Sequence[str]]:
        """Every cell as text."""
        return [list(row) for row in zip(*map(self.text, range(self.width)), strict=True)]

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
        return f"column {heading!r:.40}" if heading else f"column {column + 1}"

    def where(self, row: int, column: int) -> str:
        """The start of a message about one cell."""
        return f"{self.path}, line {self.lines[row]}, {self.title(column)}"

    def text(self, column: int) -> list[str]:
        cells = list(self.columns[column])
        return list(map(unescape, cells)) if "'" in "".join(cells) else cells

    def holds_numbers(self, column: int) -> bool:
        """Whether a column is meant for numbers, though a cell here and there may be mistyped."""
        parsed = list(map(parse_number, self._sample[column]))
        words, numbers = parsed.count(None), sum(not math.isnan(n.value) for n in parsed if n)
        return numbers >= words if numbers + words else any(map(is_number, self.columns[column]))

    def is_numeric(self, column: int) -> bool:
        """Whether a column has numbers, and nothing else but gaps."""
        return self.holds_numbers(column) and (
            self._plain_numbers(column) is not None
            or not any(map(is_text, set(self.columns[column])))
        )

    def is_count(self, column: int) -> bool:
        """Whether a column only numbers the rows, from 0 or 1."""
        if len(self) < 3 or self.columns[column][0] not in ("0", "1"):
            return False
        values = self._plain_numbers(column)
        return values is not None and bool((np.diff(values) == 1).all())

    def has_commas(self, column: int) -> bool:
        """Whether a column is of numbers with commas in them."""
        return "," in "".join(self._sample[column]) and self.is_numeric(column)

    def numbers(self, columns: Iterable[int], *, gaps: bool = False) -> Array:
        """Some columns as (rows, columns) floats. With `gaps`, empty cells and NA are NaN."""
        wanted = list(columns)
        values = np.empty((len(wanted), len(self)))
        for found, column in zip(values, wanted, strict=True):
            plain = self._plain_numbers(column)
            found[:] = self._parse_cells(column) if plain is None else plain
        missing = ~np.isfinite(values)
        if missing.any() and not gaps:
            row, place = np.argwhere(missing.T)[0]
            cell = self.columns[wanted[place]][row]
            problem = f"{cell!r:.40} is not a number" if cell else "the cell is empty"
            raise InputError(f"{self.where(row, wanted[place])}: {problem}; fill in the value")
        values[missing] = np.nan
        return values.T

    @cached_property
    def _sample(self) -> list[list[str]]:
        """Some cells of each column, from rows all over the table."""
        rows = np.linspace(0, len(self) - 1, min(len(self), _SAMPLED_ROWS)).astype(int).tolist()
        return [[cells[row] for row in rows] for cells in self.columns]

    @cached_property
    def _decimal_mark(self) -> str | None:
        """The table's decimal mark, or None if its numbers have commas that may not be one."""
        numbers = _numbers_with_commas(self._sample) or _numbers_with_commas(self.columns)
        if not numbers:
            return "."
        return "," if _decimal_marks(numbers) == {","} else None

    def _plain_numbers(self, column: int) -> Array | None:
        """A column's numbers, all at once, if each has the table's decimal mark and no other."""
        cells, mark = self.columns[column], self._decimal_mark
        if mark and isinstance(cells, LongColumn) and (found := cells.floats(mark)) is not None:
            return found
        with contextlib.suppress(ValueError):
            joined = "".join(cells)
            # Python reads 1_0 as ten, and beside decimal commas a point may group thousands.
            if "_" not in joined and (mark == "." or "." not in joined):
                return np.array([float(cell.replace(mark or ".", ".") or "nan") for cell in cells])
        return None

    def _parse_cells(self, column: int) -> list[float]:
        """A column's numbers, cell by cell, for gaps, percent signs and grouped thousands."""
        cells = list(self.columns[column])
        parsed = {cell: parse_number(cell) for cell in dict.fromkeys(cells)}
        marks, values = _decimal_marks(parsed.values()), {}
        for cell, number in parsed.items():
            if number is None:
                where = self.where(cells.index(cell), column)
                raise InputError(f"{where}: {cell!r:.40} is not a number; correct it")
            if not number.is_ambiguous or (marks or self._all_marks) == {number.mark}:
                values[cell] = number.value
            elif len(marks) == 1:  # the column's decimal mark is the other one
                values[cell] = round(number.value * 1000)
            else:
                raise InputError(
                    f"{self.where(cells.index(cell), column)}: {cell!r:.40} may be "
                    f"{number.value:g} or {number.value * 1000:.0f}; save the table with decimal "
                    "points and without thousands separators"
                )
        return [values[cell] for cell in cells]

    @cached_property
    def _all_marks(self) -> set[str]:
        """The decimal marks that the whole table uses; a point if it shows none."""
        numeric = filter(self.holds_numbers, range(self.width))
        cells = {cell for column in numeric for cell in self.columns[column]}
        return _decimal_marks(map(parse_number, cells)) or {"."}


def _numbers_with_commas(columns: Iterable[Sequence[str]]) -> list[Number]:
    likely = (c for c in columns if not isinstance(c, LongColumn) or c.text.has_commas)
    cells = {cell for column in likely for cell in column if "," in cell}
    return list(filter(None, map(parse_number, cells)))


def _decimal_marks(numbers: Iterable[Number | None]) -> set[str]:
    """The marks that are surely decimal, and do not group thousands."""
    return {number.mark for number in numbers if number and number.mark and not number.is_ambiguous}
