"""The units that heights are stated in."""

import re

METRES_IN = {"m": 1.0, "dm": 0.1, "cm": 0.01, "mm": 0.001, "ft": 0.3048}
"""The metres in each unit that `height_unit` gives."""

_NAMES = {
    "m": r"m|met(er|re)s?",
    "dm": r"dm|decimet(er|re)s?",
    "cm": r"cm|centimet(er|re)s?",
    "mm": r"mm|millimet(er|re)s?",
    "ft": r"(us|international|survey|[ _-])*(ft|foot|feet)[ _(]*(us|intl)?\)?",
}


def height_unit(words: str | None) -> str | None:
    """The symbol of a unit of height in any usual spelling, or None if `words` name none."""
    found = (unit for unit, names in _NAMES.items() if re.fullmatch(names, words or "", re.I))
    return next(found, None)
