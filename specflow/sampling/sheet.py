"""A table as pixels: one a row, with the columns that are not bands kept beside them."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from specflow.api.opening import OpenOptions
from specflow.api.overrides import Overrides
from specflow.api.raster import Raster
from specflow.api.scenes import SceneOptions
from specflow.arrays import Array
from specflow.errors import InputError, OptionError
from specflow.learning.compatibility import completed
from specflow.options import flag
from specflow.pipeline.stage import FirstPass
from specflow.pipeline.tallies import Tallies, sum_tallies
from specflow.raster.metadata import Band, Quantity, Signature, bands_at
from specflow.raster.source import ArraySource
from specflow.raster.spec import RasterSpec
from specflow.sampling.sample_file import Notes, notes_path, read_notes
from specflow.spectra.reading import plain_table, read_spectra
from specflow.spectra.stored import evident_scale, scale_or_refuse
from specflow.spectra.table import SpectralTable
from specflow.spectra.tabular import stated_scale, wavelength_column
from specflow.tables import headings
from specflow.tables.band_columns import band_columns, evident_bands
from specflow.tables.table import Table
from specflow.threads import parallel_map

_BLOCK_BYTES = 2**21
_SPECTRUM_BANDS = 10


@dataclass(frozen=True)
class Sheet:
    """The rows of one file. `values` is (rows, bands), with NaN for gaps."""

    table: Table
    values: Array
    signature: Signature
    bands: Sequence[int] = ()
    """The table's columns that `values` came from."""
    targets: dict[int, float] = dataclasses.field(default_factory=dict)
    """The columns that hold each row's reference spectrum, with their wavelengths."""
    notes: Notes | None = None
    files: tuple[Path, ...] = ()


def read_sheet(
    path: Path,
    options: Overrides,
    roles: Sequence[str] = (),
    *,
    scale: float | None = None,
    is_reference: bool = False,
) -> Sheet:
    """Read a table, or a file of spectra. `roles` are the headings of labels and groups.

    With `is_reference`, the file's spectra are the truth for its other columns.
    """
    named = [role for role in roles if not role.isdecimal() and role not in (options.bands or ())]
    table = plain_table(path, header=True if named else None)
    if table is None:
        return _of_spectra(read_spectra(path, scale=scale), "reflectance")
    if not roles and wavelength_column(table) is not None:
        is_stated = not options.quantity and (scale or stated_scale(table, [table.width - 1]))
        if is_stated or options.quantity == "reflectance":
            return _of_spectra(read_spectra(path, scale=scale), None)
        return _as_fractions(
            _of_spectra(read_spectra(path, reflectance=False), None), options, None
        )
    names = options.bands
    if table.header is None and names and len(names) == table.width and set(roles) & set(names):
        table = dataclasses.replace(table, header=names)
        names = tuple(name for name in names if name not in roles)
    taken = [role_column(table, role) for role in roles]
    notes = read_notes(table)
    targets = _target_columns(table, taken, notes, is_reference=is_reference)
    bands = _bands(table, names, taken, list(targets), notes)
    signature = dataclasses.replace(_noted_meaning(notes), bands=tuple(bands.values()))
    if notes and len(bands) != len(notes.columns):
        signature = dataclasses.replace(signature, left_out=())
    files = (path, notes_path(path)) if notes else (path,)
    values = table.numbers(bands, gaps=True)
    sheet = Sheet(table, values, signature, list(bands), targets, notes, files)
    if notes:
        return sheet
    stated = stated_scale(table, list(bands))
    if stated == 1 and scale == 100:  # cells such as 12% were read as fractions already
        scale = None
    return _as_fractions(sheet, options, scale or stated)


def _bands(
    table: Table,
    names: Sequence[str] | None,
    roles: Sequence[int],
    targets: Sequence[int],
    notes: Notes | None,
) -> dict[int, Band]:
    """The columns that are bands, as the notes describe them unless --bands renames them."""
    renames = any(table.find(name) is None for name in names or ())
    if renames or not notes:
        return band_columns(table, names, [*roles, *targets])
    noted = dict(zip(map(table.index, notes.columns), notes.signature.bands, strict=True))
    picked = band_columns(table, names, [*roles, *targets]) if names else noted
    return {column: noted.get(column, picked[column]) for column in picked if column not in roles}


def _noted_meaning(notes: Notes | None) -> Signature:
    return completed(notes.signature, notes.provenance) if notes else Signature(())


def role_column(table: Table, role: str) -> int:
    """A column by its heading or, in a table without a header, by its number from 1."""
    if table.header is None and role.isdecimal() and 1 <= int(role) <= table.width:
        return int(role) - 1
    return table.index(role)


def _target_columns(
    table: Table, taken: Sequence[int], notes: Notes | None, *, is_reference: bool
) -> dict[int, float]:
    header = table.header or ()
    centres = headings.spectrum_columns(header)
    is_marked = all(header[column].startswith(headings.REFLECTANCE) for column in centres)
    if centres and (is_reference or (is_marked and (notes or not taken))):
        free = sorted(set(range(table.width)) - set(taken) - set(centres))
        return centres if notes or is_reference or evident_bands(table, free) else {}
    return {}


def _of_spectra(spectra: SpectralTable, quantity: Quantity | None) -> Sheet:
    count = len(spectra)
    names = spectra.names or [str(number + 1) for number in range(count)]
    table = Table(spectra.files[0], ("name",), [names], range(1, count + 1))
    signature = Signature(bands_at(spectra.wavelengths), quantity)
    return Sheet(table, spectra.values, signature, files=spectra.files)


def _as_fractions(sheet: Sheet, options: Overrides, scale: float | None) -> Sheet:
    """Spectra in percent as fractions. Counts and radiances stay as they are."""
    path, values = sheet.table.path, sheet.values
    complete = values[np.isfinite(values).all(axis=1)]
    if not sheet.signature.wavelengths or not complete.size:
        return sheet
    if options.quantity == "reflectance" or (scale and not options.quantity):
        fractions = values / (scale or scale_or_refuse(path, complete))
        return dataclasses.replace(sheet, values=fractions)
    are_spectra = values.shape[1] >= _SPECTRUM_BANDS
    if are_spectra and not options.quantity and evident_scale(complete) == 100:
        raise InputError(
            f"{path} may hold reflectance in percent (up to {complete.max():g}); give --quantity "
            "reflectance to read it as fractions, or radiance or counts to keep its values"
        )
    return sheet


def as_raster(values: Array, signature: Signature, options: SceneOptions) -> Raster:
    """Rows (n, bands) as an image one pixel wide, after the stages, which must be pixelwise."""
    for name, value in options.values_for(OpenOptions).items():
        if value and name not in Overrides.model_fields:
            raise OptionError(f"{flag(name)} is for images, not for the rows of a table")
    spec = RasterSpec(**vars(signature), height=len(values), width=1, dtype=values.dtype)
    facts = {k: v for k, v in options.values_for(Overrides).items() if k != "bands"}
    if not signature.band_names and signature.wavelengths:
        facts.pop("sensor", None)
    source = Overrides(**facts).applied_to(ArraySource(values.T[..., None], spec))
    for kind in options.scene_stages:
        raise OptionError(
            f"{kind.name} needs whole scenes, not the rows of a table; for a table that lists "
            "scenes, give --scenes"
        )
    raster = options.piped(Raster(source))
    for planned in raster.recipe.stages:
        step = planned.step
        moves = step.reads or step.spec.shape[1:] != spec.shape[1:]
        if step.halo or moves or isinstance(step.apply, FirstPass):
            raise OptionError(
                f"{planned.stage.name} needs the pixels around each pixel, and the rows of a table "
                "have none; run it on the image, before sampling"
            )
    return raster


def compute(raster: Raster) -> tuple[Array, Tallies]:
    """The stored result (n, bands) of `as_raster`, and what its stages flagged."""
    recipe = raster.recipe
    height = max(_BLOCK_BYTES // recipe.widest_pixel, 1)
    windows = raster.spec.window.split((height, 1))
    parts = parallel_map(lambda window: next(recipe.chunks([window])), windows)
    values = np.concatenate([part.block[..., 0].T for part in parts])
    return values, sum_tallies(part.tallies for part in parts)
