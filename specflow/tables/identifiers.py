"""A column of labels or groups."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from specflow.arrays import Array
from specflow.errors import listed, notify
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
    return np.array([known[cell] for cell in cells], object)


def one_spelling(labels: Array, known: Iterable[str] = ()) -> Array:
    """Labels with one spelling for those that differ only in case, spaces or a last full stop.

    That is the `known` one, or else the commonest. Known spellings always stay apart.
    """
    if labels.dtype.kind not in "UO":
        return labels
    cells, spellings = labels.tolist(), list(known)
    counts = Counter(cell for cell in cells if cell and isinstance(cell, str))
    others = [label for label, _ in counts.most_common() if label not in spellings]
    chosen = {_plain(label): label for label in reversed(spellings + others)}
    changed = {label: new for label in others if (new := chosen[_plain(label)]) != label}
    if not changed:
        return labels
    notify("read " + listed(f"{old!r} as {new!r}" for old, new in changed.items()))
    return np.array([changed.get(cell, cell) for cell in cells], labels.dtype.kind)


def _plain(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).casefold().rstrip(".").split())
