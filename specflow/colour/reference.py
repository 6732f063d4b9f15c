"""The true colours of samples: spectra, or L*a*b* or XYZ, from a file or by a chart's name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, ValidationInfo

from specflow.arrays import Array
from specflow.colour.cie import D50, colour_science, lab_to_xyz, xyz_weights
from specflow.errors import InputError, OptionError
from specflow.options import locate
from specflow.raster.metadata import Signature, Viewing, bands_at, bands_named
from specflow.spectra.cgats import NoSpectraError, is_cgats, named_rows, parse_cgats
from specflow.spectra.reading import read_spectra
from specflow.spectra.stored import NoWavelengthsError
from specflow.spectra.table import SpectralTable
from specflow.spectra.tabular import name_columns
from specflow.tables.delimited import parse_table, read_table_text
from specflow.tables.headings import key
from specflow.tables.table import Table

_COORDINATE = re.compile(r"(?:cie)?(?:lab|xyz)?([labxyz])(?:star)?(?:\d*[df]\d+.*)?")
# A small "a" is a word, and a 10 away from the observer or the light may be a date or an aperture.
_LIGHT = re.compile(r"(?<![A-Z\d])(D\d\d|F\d\d?|(?-i:[AC])(?!\*))(?![A-Z\d])", re.I)
_TEN_DEGREES = re.compile(
    r"(?:OBS[A-Z_]*(?: ANGLE)?|[DF]\d\d?|\b[AC])[\W_]+10(?![\d:/-]|\s*[NM]M)"
    r"|(?<![\d.])10[\W_]*(?:[°º]|DEG|OBS|[DF]\d)|CIE\W?1964",
    re.I,
)
_VIEWING_TEXT = re.compile(
    r"^\W*(?:ILLUMIN|WEIGHTING_FUNCTION|.*(?:OBSERVER|ILLUMINANT)).*|\bD\d\d ?/ ?(?:2|10)\b",
    re.I | re.MULTILINE,
)
_NOMINAL_COLOURS = {
    "colorchecker2014": "ColorChecker24 - After November 2014",
    "colorcheckersg2014": "ColorCheckerSG - After November 2014",
}


@dataclass(frozen=True, eq=False)
class ColourTable:
    """Colours under one light, as XYZ (samples, 3) with Y = 1 for white."""

    values: Array
    viewing: Viewing
    names: tuple[str, ...] | None = None
    files: tuple[Path, ...] = ()
    ids: tuple[str, ...] | None = None
    title: str | None = None

    def __len__(self) -> int:
        return len(self.values)


Reference = SpectralTable | ColourTable


def meaning_of(reference: Reference) -> Signature:
    """What a reference's values are."""
    if isinstance(reference, ColourTable):
        return Signature(bands_named("XYZ"), "xyz", viewing=reference.viewing)
    return Signature(bands_at(reference.wavelengths), "reflectance")


def read_reference(source: str | Path, *, wavelengths: Any = None, scale: Any = None) -> Reference:
    """The spectra in a file, or if it has none, its L*a*b* or XYZ; or a chart's nominal values.

    The charts are `colorchecker` (spectra, from before November 2014), `colorchecker-2014` and
    `colorchecker-sg-2014`. Colours are for D50 and the 2° observer, unless the file says otherwise.
    """
    path = locate(source)
    if not path.exists() and (nominal := _nominal(key(path.name).replace("colour", "color"))):
        return replace(nominal, title=f"{path.name} (nominal values)")
    try:
        return read_spectra(path, wavelengths=wavelengths, scale=scale)
    except (NoSpectraError, NoWavelengthsError):
        if (colours := _read_colours(path)) is None:
            raise
        return colours


def _nominal(name: str) -> Reference | None:
    if name in ("colorchecker", "colorcheckerclassic", "colorchecker24"):
        spectra = colour_science().SDS_COLOURCHECKERS["BabelColor Average"]
        values = np.array([each.values for each in spectra.values()])
        return SpectralTable(spectra["red"].wavelengths, values, tuple(spectra))
    if name not in _NOMINAL_COLOURS:
        return None
    patches = colour_science().CCS_COLOURCHECKERS[_NOMINAL_COLOURS[name]].data
    return ColourTable(colour_science().xyY_to_XYZ(list(patches.values())), D50, tuple(patches))


def _read_colours(path: Path) -> ColourTable | None:
    if is_cgats(text := read_table_text(path)):
        keywords, table = parse_cgats(path, text)
        order, names, ids = named_rows(table)
    else:
        keywords, table = {}, parse_table(path, text)
        naming = [table.text(column) for column in name_columns(table, [])]
        order, (names, ids, *_) = list(range(len(table))), [*naming, None, None]
    lab, xyz = _columns(table, "lab"), _columns(table, "xyz")
    if not (columns := lab or xyz) or keywords.get("DEVICE_CLASS") == "DISPLAY":
        return None
    viewing = _viewing(path, _about_viewing(text, table, columns[0]))
    values = table.numbers(columns)[order]
    values = lab_to_xyz(values, viewing.white) if lab else values / 100 ** (values.max() > 2)
    if not (values.min() > -0.02 and 0.03 < values[:, 1].max() < 1.5):
        raise InputError(
            f"{path} does not hold the colours of surfaces: L* and Y run from 0 to 100; "
            "check its columns and its decimal marks"
        )
    return ColourTable(values, viewing, _as_names(names), (path,), _as_names(ids))


def _as_names(cells: Sequence[str] | None) -> tuple[str, ...] | None:
    return tuple(cells) if cells and any(cells) else None


def _columns(table: Table, letters: str) -> list[int]:
    """Three columns side by side, headed as in L*, LAB_L or L*(D65); or none."""
    found = [_COORDINATE.fullmatch(key(heading)) for heading in table.header or ()]
    start = "".join(match[1] if match else "-" for match in found).find(letters)
    return [start, start + 1, start + 2] if start >= 0 else []


def _about_viewing(text: str, table: Table, first: int) -> str:
    """What a file says of its light and observer: in remarks, in columns, or in a heading."""
    header = table.header or ()
    # In the line of headings, A and C are coordinates.
    remarks = [each for each in _VIEWING_TEXT.findall(text) if not all(h in each for h in header)]
    cells = [
        f"{heading} {cell}"
        for heading, cell in zip(header, table.row(0), strict=True)
        if key(heading).startswith(("illumin", "illobs", "observer"))
    ]
    return " and ".join([*cells, *remarks, header[first]])


def _viewing(path: Path, stated: str) -> Viewing:
    light = match[1].upper() if (match := _LIGHT.search(stated)) else "D50"
    observer = "10" if _TEN_DEGREES.search(stated) else "2"
    try:
        is_usual = (light, observer) == (D50.illuminant, D50.observer)
        return D50 if is_usual else xyz_weights((360, 780), light, observer)[1]
    except OptionError:
        raise InputError(f"{path} is for the unknown light {light}; export it for D50") from None


def _as_reference(value: Any, info: ValidationInfo) -> Any:
    if not isinstance(value, str | Path):
        return value
    stated = info.data or {}
    wavelengths, scale = stated.get("spectra_wavelengths"), stated.get("spectra_scale")
    return read_reference(value, wavelengths=wavelengths, scale=scale)


ReferenceInput = Annotated[Reference, BeforeValidator(_as_reference)]
"""An option that takes what `read_reference` does, or its result."""
