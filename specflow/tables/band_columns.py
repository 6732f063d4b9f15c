"""Which columns of a table are bands."""

import re
from collections.abc import Sequence

from specflow.errors import InputError, OptionError, notify
from specflow.raster.metadata import Band
from specflow.tables import headings
from specflow.tables.table import Table

_NOT_A_BAND = re.compile(
    r"|.*(?:[ _.-](?:id|no|nr|number|index|code|sd|std|stdev|var|variance|err|error|x|y))"
    r"|(?:id|sd|std|var|variance|unnamed|x|y|num|n)[ _.:(-].*"
    r"|(?:[fo]|uu?|object|sample|patch|tree|crown|plot|stand|point|poly|polygon|class)?id"
    r"|[xyzn#]|n[or]\.?|num|number|index|idx|cat|count|pixels|rows?|col|columns?|line"
    r"|lat|latitude|lon|long|longitude|easting|northing|[xy]_?coord|left|top"
    r"|groups?|plot|stand|site|block|fold|split|polygon|crown|tree|object|feature|scene|strip|tile"
    r"|class|label|species|category|code|target|(?:sample )?weight|rep|replicate"
    r"|date|time|timestamp|year"
    rf"|{'|'.join(headings.NAME_WORDS)}"
)
_BAND_WORD = re.compile(
    r"[rgb]\d?|re|red|green|blue|nir\d?|ir|uv|swir\d?|rededge\d?|coastal|yellow|pan"
    r"|(?:band|b|ch|channel|c|pc|f)\d+"
)
_UNNAMED = re.compile(r"|band \d+|\d{1,2}")


def band_columns(
    table: Table, names: Sequence[str] | None, taken: Sequence[int]
) -> dict[int, Band]:
    """The columns that are bands, in order. `names` is --bands; `taken` have other roles."""
    free = sorted(set(range(table.width)) - set(taken))
    found = [table.find(name) for name in names or ()]
    if names and any(column is not None for column in found):
        picked = {table.index(name): Band(name) for name in names}
        for column in picked.keys() - free:
            raise OptionError(f"{table.title(column)} of {table.path} cannot be a band as well")
        if len(picked) < len(names):
            raise OptionError("--bands names a column twice")
        centres = headings.heading_wavelengths(table.header or ())
        return {c: Band(None, centres[c]) if c in centres else b for c, b in picked.items()}
    bands = evident_bands(table, free)
    if not bands:
        raise InputError(f"{table.path} has no column that is clearly a band; give --bands")
    if names:
        if len(names) != len(bands):
            raise OptionError(
                f"--bands gives {len(names)} names, none a heading in {table.path}, which has "
                f"{len(bands)} bands ({_listed(table, list(bands))})"
            )
        return {c: Band(name, bands[c].wavelength) for c, name in zip(bands, names, strict=True)}
    unused = [c for c in free if c not in bands and _may_be_band(table, c)]
    titles = [headings.key(band.name) for band in bands.values() if band.name]
    if unused or not all(map(_BAND_WORD.fullmatch, titles)):
        notify(
            f"the bands of {table.path} are taken to be {_listed(table, list(bands))}"
            f"{f', and not {_listed(table, unused)}' if unused else ''}; --bands picks others"
        )
    return bands


def evident_bands(table: Table, free: Sequence[int]) -> dict[int, Band]:
    """Among `free`, the columns headed by wavelengths; or else numbers that are not ids."""
    header = table.header or ("",) * table.width
    centres = headings.heading_wavelengths(header)
    spectral = {column: Band(None, centres[column]) for column in free if column in centres}
    others = [column for column in free if column not in centres and _may_be_band(table, column)]
    if len(spectral) > len(others):
        return spectral
    named = {c: Band(None if _UNNAMED.fullmatch(header[c]) else header[c]) for c in others}
    bands = dict(sorted((spectral | named).items()))
    if 0 in bands and table.is_count(0):  # the first column only numbers the rows
        del bands[0]
    return bands


def _may_be_band(table: Table, column: int) -> bool:
    if table.header and _NOT_A_BAND.fullmatch(table.header[column].lower()):
        return False
    if table.header and _BAND_WORD.fullmatch(headings.key(table.header[column])):
        return True  # text in it is a fault to report, not a reason to leave a band out
    return table.holds_numbers(column)


def _listed(table: Table, columns: Sequence[int]) -> str:
    names = [table.header[c] if table.header else table.title(c) for c in columns]
    return ", ".join(names if len(names) <= 12 else [*names[:3], "...", names[-1]])
