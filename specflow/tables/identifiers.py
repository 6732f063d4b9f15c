"""A column of labels or groups."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from specflow.arrays import Array
from specflow.errors import InputError
from specflow.tables.cells import parse_number
from specflow.tables.table import Table

_NO_LABEL = ("", "NA", "#N/A", "NaN", "nan")


def identifiers(table: Table, column: int, *, is_text: bool = False) -> Array:
    """Labels or groups as objects: whole numbers if all are, else text, and None for a gap."""
    cells = table.text(column)
    known: dict[str, Any] = {
        c: None if c in _NO_LABEL and not (c and is_text) else c for c in dict.fromkeys(cells)
    }
    present = {cell: parse_number(cell) for cell, label in known.items() if label}
    whole = {c: int(n.value) for c, n in present.items() if n and n.value.is_integer()}
    # 007 and 1.000 are codes, and numbers past 2**53 would run together.
    is_code = any(re.match(r"0\d|.*[.,]\d{3}$|\d{16}", cell) for cell in whole)
    if len(whole) == len(present) and not (is_text or is_code):
        known |= whole
    elif not is_text:
        _refuse_respellings(table, column, cells, present)
    return np.array([known[cell] for cell in cells], object)


def _refuse_respellings(table: Table, column: int, cells: list[str], labels: Iterable[str]) -> None:
    spellings: dict[str, str] = {}
    for label in labels:
        plain = " ".join(unicodedata.normalize("NFKC", label).casefold().rstrip(".").split())
        if len(plain) > 1 and (other := spellings.setdefault(plain, label)) != label:
            raise InputError(
                f"{table.where(cells.index(label), column)}: {label!r:.40} is {other!r:.40} on "
                f"line {table.lines[cells.index(other)]}; spell them alike, or name them apart"
            )
