"""Finds a table in the first lines of a file: its separator, its first row and its header."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from specflow.errors import InputError
from specflow.tables import headings
from specflow.tables.cells import is_number, is_text

SPACES = " "
"""The separator that stands for any run of white space."""

_SEPARATORS = ("\t", ";", "|", ",")
_WORD = re.compile(r'"((?:[^"]|"")*+)"(?!\S)|(\S+(?: [(\[][^\s()\[\]]{1,12}[)\]](?!\S))?)')
_QUOTED = re.compile(r'(?<![^\s,;|])"(?:[^"]|"")*+"')
_HEAD_CHARACTERS = 50_000
_BODY_ROWS = 15
_HEADER_WORDS = frozenset([*headings.NAME_WORDS, "label", "class", "species", "group"])

Row = list[str]


def split_words(line: str) -> Row:
    """Cells between white space. Quotes keep one whole, and "length (nm)" is one."""
    if not any(character in line for character in '"(['):
        return line.split()
    return [bare or quoted.replace('""', '"') for quoted, bare in _WORD.findall(line)]


def split_rows(
    lines: Sequence[str], separator: str, *, path: Path | None = None, offset: int = 0
) -> Iterator[tuple[int, Row]]:
    """The rows that are not blank, each with the index of its first line, counted from `offset`.

    With a `path`, faulty quotes are refused. Without one they are forgiven, or end the rows.
    """
    ended = (line + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=bool(path))
    start = offset
    try:
        for row in map(split_words, lines) if separator == SPACES else reader:
            if any(cells := [cell.strip() for cell in row]):
                yield start, cells
            start = start + 1 if separator == SPACES else offset + reader.line_num
    except csv.Error as error:
        if path:
            raise InputError(
                f"{path}, line {start + 1}: a quoted cell does not end at a separator ({error}); "
                'close it, and write a quote within it as ""'
            ) from error


def extent(row: Sequence[str]) -> int:
    """The length of a row without the empty cells at its end."""
    return next((place for place in range(len(row), 0, -1) if row[place - 1]), 0)


def _filled(row: Row) -> int:
    return sum(map(bool, row))


@dataclass(frozen=True)
class Layout:
    """The first rows of a file, as one separator splits them."""

    separator: str
    rows: list[Row]
    lines: list[int]
    """Where each row starts, from 0."""

    @classmethod
    def of(cls, lines: Sequence[str], separator: str) -> "Layout":
        rows = dict(split_rows(lines, separator))
        return cls(separator, list(rows.values()), list(rows))

    @cached_property
    def body(self) -> list[Row]:
        """Some rows that are surely data: late ones, of the commonest length."""
        late = self.rows[len(self.rows) // 2 :][-_BODY_ROWS:]
        counts = Counter(map(len, late))
        width = max(counts, key=lambda length: (counts[length], length), default=0)
        return [row for row in late if len(row) == width]

    @property
    def width(self) -> int:
        return len(self.body[0]) if self.body else 0

    @property
    def fit(self) -> int:
        """How many rows have as many cells as those of the body."""
        return sum(map(self._fits, self.rows)) if self.width > 1 else 0

    def _fits(self, row: Row) -> bool:
        return extent(row) <= self.width and len(row) >= self._body_extent

    @cached_property
    def _body_extent(self) -> int:
        return max(map(extent, self.body))

    @property
    def has_decimal_commas(self) -> bool:
        """Whether the body has commas, and all of them lie within numbers."""
        cells = [cell for row in self.body[-3:] for cell in row if "," in cell]
        return self.width > 1 and bool(cells) and all(map(is_number, cells))

    @cached_property
    def numeric(self) -> list[int]:
        """The columns in which the body holds mostly numbers."""
        return [
            place
            for place, cells in enumerate(zip(*self.body, strict=True))
            if sum(map(is_number, cells)) >= max(sum(map(is_text, cells)), 1)
        ]

    def first_row(self) -> int:
        """The first row below any titles."""
        usual = int(np.median([_filled(row) for row in self.body]))
        first = next((i for i, row in enumerate(self.rows) if not self._is_title(row, usual)), 0)
        # Settings such as "Gain,2" can be as wide as the table, so the last row of words above the
        # numbers is taken for the header.
        for index in range(first, len(self.rows) - 1):
            row = self.rows[index]
            cells = [row[place] for place in self.numeric if place < len(row)]
            if not any(map(is_text, cells)) and self._fits(row):
                break
            is_words = all(map(is_text, cells)) and not all(map(headings.is_unit, row))
            if is_words and self._fits(row) and _filled(row) >= usual:
                first = index
        return first

    def _is_title(self, row: Row, usual: int) -> bool:
        if not any(map(is_text, row)):
            return False
        if self.separator == SPACES:
            if any(cell.endswith("=") for cell in row):
                return True
            return len(row) - (row[0] == "#") != self.width and not self._has_spaced_name(row)
        if len(row) < self._body_extent:
            # A row with a name and several numbers is data with a cell too few.
            return row[0].startswith("#") or sum(map(is_number, row)) < 2
        lacks_only_corner = not row[0] and all(row[1:])
        is_sparse = _filled(row) <= usual / 2 or _filled(row) < min(2, self._body_extent, usual)
        return (is_sparse and not lacks_only_corner) or (self.width == 1 and row[0][:1] == "#")

    def _has_spaced_name(self, row: Row) -> bool:
        """Whether a row is data whose name has spaces in it, and so too many cells."""
        count = len(self.numeric)
        return row[0][0] != "#" and 1 < count < self.width and all(map(is_number, row[-count:]))


def find_layout(lines: Sequence[str], separator: str | None = None) -> Layout:
    """The file's first rows, split by the separator that suits them best."""
    sizes = np.cumsum([len(line) for line in lines])
    head = lines[: max(int(np.searchsorted(sizes, _HEAD_CHARACTERS)), 2 * _BODY_ROWS)]
    if separator:
        return Layout.of(head, separator)
    unquoted = _QUOTED.sub("", "\n".join(head))
    marked = [Layout.of(head, each) for each in _SEPARATORS if each in unquoted]
    spaced = Layout.of(head, SPACES)
    # A comma is no separator if another one leaves all commas within numbers.
    if marked and marked[-1].separator == ",":
        rivals = [*marked[:-1], *[spaced] * (spaced.fit >= marked[-1].fit)]
        if any(rival.has_decimal_commas for rival in rivals):
            marked.pop()
    best = max(marked, key=lambda layout: layout.fit, default=None)
    spaces_fit = spaced.fit if spaced.numeric or spaced.fit == len(spaced.rows) else 0
    if best and best.fit:
        # White space wins only if it suits far more rows, and finds more columns of numbers.
        spaces_win = spaces_fit > 2 * best.fit and len(spaced.numeric) > len(best.numeric)
        if not spaces_win:
            return best
    return spaced if spaces_fit else Layout.of(head, "\t")


def is_header(first: Row, below: Sequence[Row]) -> bool:
    """Whether the first row names the columns, going by the rows below it."""
    words = [place for place, cell in enumerate(first) if is_text(cell)]
    numbers = headings.numbers_in(first)
    if not len(numbers):
        return True
    if not below:
        return False
    keys = [first[place] for place in words]
    if any(headings.key(k) in _HEADER_WORDS or headings.names_wavelengths(k) for k in keys):
        return True
    over_numbers = [p for p in words if not any(is_text(row[p]) for row in below)]
    has_corner = not first[0] and all(row[0] for row in below)
    # Words above numbers suggest a header; but one word among unordered numbers is a typing error.
    is_ordered = abs(np.sign(np.diff(numbers)).sum()) >= 0.9 * (len(numbers) - 1)
    if len(over_numbers) >= len(numbers) or ((over_numbers or has_corner) and is_ordered):
        return True
    data = headings.numbers_in([cell for row in below for cell in row[len(words) :]])
    # pandas heads unnamed columns 0, 1, 2.
    if len(numbers) > 2 and np.array_equal(numbers, range(len(numbers))) and (data % 1).any():
        return True
    if not headings.looks_like_wavelengths(numbers):
        return False
    # Counts can rise as wavelengths do, but not evenly, and the rows below are then of their size.
    is_apart = len(data) > 0 and data.max() < min(numbers.min(), 150)
    if is_apart and (len(numbers) > 3 or numbers.min() >= 350):
        return True
    return len(numbers) >= 5 and headings.is_evenly_spaced(numbers)
