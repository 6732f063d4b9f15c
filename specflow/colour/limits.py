"""The limits that standards of museum imaging set, as plain data.

The numbers are from transcriptions of the sources, and have not been checked against their text.
A standard's rating needs more measures than are listed here.
"""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Standard:
    """One edition of a standard."""

    title: str
    source: str
    levels: tuple[str, ...]
    """From the strictest to the most lenient."""
    limits: Mapping[str, tuple[float, ...]]
    """For each measure, the most that each level allows."""

    def level_met(self, measured: Mapping[str, float]) -> int | None:
        """The position of the strictest level that all of `measured` meet, if any."""
        for level in range(len(self.levels)):
            if all(value <= self.limits[name][level] for name, value in measured.items()):
                return level
        return None


_FADGI = "Technical Guidelines for Digitizing Cultural Heritage Materials"
_STARS = "4 stars", "3 stars", "2 stars"

STANDARDS = {
    "fadgi-2023": Standard(
        "FADGI 2023",
        f"{_FADGI}, third edition (2023), for paintings and other two-dimensional art",
        _STARS,
        {
            "de2000_mean": (2, 3.5, 5),
            "de2000_p90": (4, 7, 10),
            "lightness_error": (1.5, 3, 4.5),
            "white_balance_error": (2, 4, 6),
        },
    ),
    "fadgi-2016": Standard(
        "FADGI 2016",
        f"{_FADGI}, second edition (2016), for paintings and other two-dimensional art",
        _STARS,
        {
            "de2000_mean": (2, 4, 6),
            "lightness_noise": (1, 2, 3),
            "uneven_light_percent": (1, 3, 5),
            "misregistration_pixels": (0.33, 0.5, 0.8),
        },
    ),
    "iso-19264-1": Standard(
        "ISO 19264-1",
        "ISO 19264-1:2021, Imaging systems quality analysis, part 1: Reflective originals",
        ("level A", "level B", "level C"),
        {
            "de2000_mean": (4, 5, 5),
            "de2000_max": (10, 15, 15),
            "lightness_error": (2, 3, 4),
            "white_balance_error": (3, 4, 5),
        },
    ),
}
