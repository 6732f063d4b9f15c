"""Tables in delimited text."""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from specflow import limits
from specflow.arrays import Array
from specflow.errors import InputError
from specflow.options import suggest
from specflow.whole_files import saving

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


@dataclass(frozen=True)
class Table:
    """Cells as text, with the header apart if there is one."""

    path: Path
    header: tuple[str, ...] | None
    rows: Sequence[Sequence[str]]

    def index(self, name: str) -> int:
        """The position of a column, whatever its letter case."""
        names = [known.lower() for known in self.header or ()]
        if name.lower() not in names:
            raise InputError(f"{self.path} has no column {name!r}; {suggest(name, names)}")
        return names.index(name.lower())

    def text(self, column: int) -> list[str]:
        return [row[column] for row in self.rows]

    def is_numeric(self, column: int) -> bool:
        return all(map(_is_number, self.text(column)))

    def numbers(self, columns: Iterable[int]) -> Array:
        """Some columns as (rows, columns) floats."""
        wanted = list(columns)
        try:
            return np.array([[float(row[column]) for column in wanted] for row in self.rows])
        except ValueError as error:
            raise InputError(f"{self.path}: {error}") from error


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def read_table(path: str | Path) -> Table:
    """Read a table of comma-separated text."""
    file = Path(path)
    lines = limits.read_text(file, limits.TABLE_BYTES).splitlines()
    rows = [[cell.strip() for cell in row] for row in csv.reader(lines) if any(row)]
    if len(rows) < 2 or len(set(map(len, rows))) > 1:
        raise InputError(f"{file} is not a table with rows of one length")
    has_header = not all(map(_is_number, rows[0]))
    return Table(file, tuple(rows[0]) if has_header else None, rows[has_header:])


def _as_cell(value: Any) -> Any:
    # A spreadsheet would run text that starts like a formula.
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula and not _is_number(value) else value


def write_table(
    path: str | Path,
    header: Sequence[str],
    rows: Iterable[Sequence[Any]],
    *,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
) -> None:
    """Write comma-separated UTF-8."""
    with (
        saving(path, overwrite=overwrite, inputs=inputs) as temporary,
        temporary.open("w", encoding="utf-8", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_as_cell, header))
        writer.writerows(map(_as_cell, row) for row in rows)
