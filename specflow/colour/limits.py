"""The limits that standards of museum imaging set, as plain data, each with where it was read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

StandardName = Literal["fadgi-2023", "fadgi-2016", "iso-19264-1"]


class Limit(NamedTuple):
    """What each level allows of one measure."""

    levels: tuple[Any, ...]
    source: str
    rule: Literal["at most", "at least", "one of"] = "at most"

    def allows(self, value: Any, level: int) -> bool:
        limit = self.levels[level]
        if self.rule == "one of":
            return value in limit
        return bool(value <= limit if self.rule == "at most" else value >= limit)


@dataclass(frozen=True)
class Standard:
    """One edition of a standard."""

    title: str
    edition: str
    levels: tuple[str, ...]
    """From the strictest to the most lenient."""
    limits: Mapping[str, Limit]
    further: tuple[str, ...]
    """What else a rating needs, which a colour chart cannot tell."""

    def level_met(self, measured: Mapping[str, Any]) -> int | None:
        """The position of the strictest level that all of `measured` meet, if any."""
        for level in range(len(self.levels)):
            if all(self.limits[name].allows(value, level) for name, value in measured.items()):
                return level
        return None


_TEXT_2016 = "the 2016 edition's table for paintings"
_OPENDICE = "a third party's transcription of OpenDICE's 2023 settings for paintings"
_VOLUMES = "a third party's transcription of the 2023 table for bound volumes"
_ISO_TABLE = "a third party's transcription of the standard"
_FADGI = "Technical Guidelines for Digitizing Cultural Heritage Materials"
_PAINTINGS = "for paintings and other two-dimensional art"
_STARS = "4 stars", "3 stars", "2 stars"
_WIDE = "Adobe RGB (1998)", "ProPhoto RGB", "eciRGB v2"
_FURTHER = "sharpness (SFR)", "sharpening", "evenness of the light", "accuracy of scale"

_FADGI_2016 = {
    "de2000_mean": Limit((2, 4, 6), _TEXT_2016),
    "lightness_error": Limit((2, 5, 8), _TEXT_2016),
    "white_balance_error": Limit((2, 4, 6), _TEXT_2016),
    "lightness_noise": Limit((1, 2, 3), _TEXT_2016),
    "misregistration": Limit((0.33, 0.5, 0.8), _TEXT_2016),
    "ppi": Limit((600, 600, 600), _TEXT_2016, "at least"),
    "long_side": Limit((12000, 10000, 5000), _TEXT_2016, "at least"),
    "bit_depth": Limit((16, 16, 8), _TEXT_2016, "at least"),
    "colour_space": Limit((_WIDE, _WIDE, (*_WIDE, "sRGB")), _TEXT_2016, "one of"),
}
_CARRIED_OVER = {
    name: limit._replace(source=f"{limit.source}; not confirmed for 2023")
    for name, limit in _FADGI_2016.items()
}

STANDARDS: Mapping[StandardName, Standard] = {
    "fadgi-2023": Standard(
        "FADGI 2023",
        f"{_FADGI}, third edition (2023), {_PAINTINGS}",
        _STARS,
        _CARRIED_OVER
        | {
            "de2000_mean": Limit((2, 3.5, 5), _OPENDICE),
            "de2000_p90": Limit((4, 7, 10), _OPENDICE),
            "lightness_error": Limit((1.5, 3, 4.5), _VOLUMES),
            "white_balance_error": Limit((2, 4, 6), _OPENDICE),
            "lightness_noise": Limit((1, 2, 3), _OPENDICE),
        },
        (*_FURTHER, "gain modulation"),
    ),
    "fadgi-2016": Standard(
        "FADGI 2016", f"{_FADGI} (2016), {_PAINTINGS}", _STARS, _FADGI_2016, _FURTHER
    ),
    "iso-19264-1": Standard(
        "ISO 19264-1",
        "ISO 19264-1:2021, Imaging systems quality analysis, part 1: Reflective originals",
        ("level A", "level B", "level C"),
        {
            "de2000_mean": Limit((4, 5, 5), _ISO_TABLE),
            "de2000_max": Limit((10, 15, 15), _ISO_TABLE),
            "lightness_error": Limit((2, 3, 4), _ISO_TABLE),
            "white_balance_error": Limit((3, 4, 5), _ISO_TABLE),
            "lightness_noise": Limit((1.6, 2, 2.2), _ISO_TABLE),
            "misregistration": Limit((0.4, 0.7, 1), "recollection; no source was found"),
        },
        (*_FURTHER, "gain modulation", "dynamic range", "banding", "distortion"),
    ),
}
