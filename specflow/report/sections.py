"""The parts that a report is built from. All text in them stays text."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Facts:
    """Named values."""

    values: Mapping[str, Any]

    def __str__(self) -> str:
        width = max(map(len, self.values), default=0)
        return "\n".join(f"  {name:{width}}  {show(value)}" for name, value in self.values.items())


@dataclass(frozen=True)
class DataTable:
    """A table, whose first column names the rows."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    caption: str = ""
    shades: Sequence[Sequence[float]] = ()
    """From 0 to 1, for each cell after the first of each row."""

    def __str__(self) -> str:
        cells = [[show(cell) for cell in row] for row in (self.header, *self.rows)]
        first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
        return "\n".join(
            "  ".join(["", row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in cells
        )


@dataclass(frozen=True)
class Plot:
    """A picture, which `draw` puts on an empty matplotlib figure of `size` inches."""

    draw: Callable[[Figure], object]
    caption: str = ""
    size: tuple[float, float] = (8, 4)


@dataclass(frozen=True)
class Section:
    """A heading over paragraphs, facts, tables and plots."""

    title: str
    parts: Sequence[str | Facts | DataTable | Plot]


def show(value: Any) -> str:
    """A value as people read it."""
    if value is None or value != value:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | tuple):
        return ", ".join(map(show, value))
    if isinstance(value, Mapping):
        return ", ".join(f"{key} {show(item)}" for key, item in value.items())
    if not isinstance(value, float):
        return str(value)
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e6 else f"{value:.4g}"
