"""Long tables, whose numbers NumPy parses without making a Python object of each cell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from specflow.arrays import Array
from specflow.tables.layout import Layout, Row

_HEAD_ROWS = 3


class _Text:
    """Lines that are each one row. Each pass over them takes all the columns of one kind."""

    def __init__(self, text: str, layout: Layout) -> None:
        self.lines, self.separator = text.split("\n"), layout.separator
        self.numeric = tuple(layout.numeric)
        self.others = tuple(sorted(set(range(layout.width)) - set(self.numeric)))
        separating = (layout.width - 1) * len(self.lines) * (self.separator == ",")
        self.has_commas = text.count(",") > separating
        self._rows: dict[int, Row] = {}
        self._cells: dict[int, Array] = {}
        self._floats: dict[tuple[range, str], dict[int, Array]] = {}

    def parse(self, lines: list[str], dtype: Any, columns: Sequence[int] | None = None) -> Array:
        dialect: dict[str, Any] = {"delimiter": self.separator, "quotechar": '"', "comments": None}
        return np.loadtxt(lines, dtype, usecols=columns, ndmin=2, **dialect)

    def row(self, line: int) -> Row:
        if line not in self._rows:
            self._rows[line] = list(map(str.strip, self.parse([self.lines[line]], object)[0]))
        return self._rows[line]

    def cells(self, place: int) -> Array:
        if place not in self._cells:
            kind = self.numeric if place in self.numeric else self.others
            self._cells |= zip(kind, self.parse(self.lines, object, kind).T, strict=True)
        return self._cells[place]

    def floats(self, rows: range, mark: str) -> dict[int, Array]:
        if (rows, mark) not in self._floats:
            self._floats[rows, mark] = self._parse_floats(rows, mark)
        return self._floats[rows, mark]

    def _parse_floats(self, rows: range, mark: str) -> dict[int, Array]:
        lines = self.lines[rows.start : rows.stop : rows.step]
        if mark == ",":  # A point may then group thousands, so it must not pass.
            lines = "\n".join(lines).replace(".", "_").replace(",", ".").split("\n")
        try:
            return dict(zip(self.numeric, self.parse(lines, float, self.numeric).T, strict=True))
        except ValueError:
            return {}


@dataclass(frozen=True)
class LongColumn(Sequence[str]):
    """The cells of one column, which are cut from the text when they are asked for."""

    text: _Text
    place: int
    rows: range

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return replace(self, rows=self.rows[index])
        return self.text.row(self.rows[index])[self.place]

    def __iter__(self) -> Iterator[str]:
        # Many questions about a column end at its first cells.
        yield from map(self.__getitem__, range(min(len(self), _HEAD_ROWS)))
        rest = self.rows[_HEAD_ROWS:]
        cells = self.text.cells(self.place)[np.arange(rest.start, rest.stop, rest.step)]
        yield from map(str.strip, cells.tolist())

    def floats(self, mark: str) -> Array | None:
        """The numbers, if every column of numbers has only plain ones with this decimal mark."""
        is_ready = self.rows and self.place in self.text.numeric and mark != self.text.separator
        return self.text.floats(self.rows, mark).get(self.place) if is_ready else None


def read_columns(text: str, layout: Layout) -> list[LongColumn] | None:
    """The columns of `text`, or None unless each line is a row of the layout, and not blank."""
    # NumPy forgives an unclosed quote, and takes one after a space for a letter.
    if '"' in text and (text.count('"') % 2 or ' "' in text):
        return None
    whole = _Text(text, layout)
    try:
        initials = whole.parse(whole.lines, "U1")
    except ValueError:
        return None
    is_blank = (initials == "") | np.strings.isspace(initials)
    if initials.shape != (len(whole.lines), layout.width) or is_blank.all(axis=1).any():
        return None
    return [LongColumn(whole, place, range(len(initials))) for place in range(layout.width)]
