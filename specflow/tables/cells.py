"""What one cell holds: a number as people write it, a gap, or text."""

import math
import re
from typing import NamedTuple

_MISSING = frozenset(["", "-", "na", "n/a", "#n/a", "nan", "-nan", "null", "inf", "-inf", "+inf"])
_SIGNS = str.maketrans({"\u2212": "-", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u2019": "'"})
_NUMBER = re.compile(
    r"(?P<sign>[+-]?)(?=[.,]?\d)"
    r"(?P<whole>\d*|[1-9]\d{0,2}(?P<group>[.,' ])\d{3}(?:(?P=group)\d{3})*)"
    r"(?:(?!(?P=group))(?P<mark>[.,])(?P<part>\d*))?(?P<power>[eE][+-]?\d+)? ?(?P<percent>%?)",
    re.ASCII,
)
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_LONGEST_NUMBER = 400


class Number(NamedTuple):
    """A cell's value, and what it shows of how its writer marks decimals."""

    value: float
    mark: str | None = None
    is_ambiguous: bool = False
    """The mark may instead group thousands, as in 1,234."""


def parse_number(cell: str) -> Number | None:
    """The number in a cell, with either decimal mark; NaN for a gap, and None for text."""
    if is_missing(cell):
        return Number(math.nan)
    found = _NUMBER.fullmatch(cell.translate(_SIGNS)) if len(cell) < _LONGEST_NUMBER else None
    if not found or (found["mark"] == "," and not found["part"]):
        return None
    whole = found["whole"].replace(found["group"] or " ", "")
    value = float(f"{found['sign']}{whole}.{found['part'] or 0}{found['power'] or ''}")
    mark = found["mark"] or {".": ",", ",": "."}.get(found["group"])
    is_ambiguous = bool(_AMBIGUOUS.fullmatch(cell.translate(_SIGNS)))
    return Number(value / 100 if found["percent"] else value, mark, is_ambiguous)


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def is_number(cell: str) -> bool:
    return not is_missing(cell) and parse_number(cell) is not None


def is_text(cell: str) -> bool:
    return parse_number(cell) is None


def escape(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not is_number(text) else text


def unescape(cell: str) -> str:
    """The inverse of `escape`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
