"""Samples as a CSV file, with what its columns mean in a small JSON file beside it."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from specflow import limits
from specflow.arrays import Array
from specflow.errors import InputError, OptionError, notify
from specflow.learning.samples import Samples
from specflow.raster.metadata import Category, Signature
from specflow.remote import as_path
from specflow.tables.delimited import write_table
from specflow.tables.headings import REFLECTANCE
from specflow.tables.table import Table
from specflow.whole_files import check_target, not_ours, saving

VARIANCE = "variance "
"""Starts the heading of the column that holds a band's variance."""

_BLOCK_ROWS = 10_000


class Notes(BaseModel):
    """What a CSV file cannot say. Without it the table still trains, but the model checks less."""

    model_config = ConfigDict(defer_build=True)

    columns: tuple[str, ...]
    """The heading of each band."""
    signature: Signature
    legend: tuple[Category, ...] = ()
    text_labels: bool = False
    provenance: dict[str, Any] = {}


def notes_path(table: Path) -> Path:
    return table.with_name(table.name + ".json")


def read_notes(table: Table) -> Notes | None:
    """The notes beside a table, unless it has since lost one of their columns."""
    if not (path := notes_path(table.path)).is_file():
        return None
    try:
        notes = Notes.model_validate_json(limits.read_text(path))
    except ValidationError as error:
        raise InputError(f"{path} is damaged ({error.errors()[0]['msg']}); delete it") from error
    if len(notes.columns) != len(notes.signature.bands) or not notes.columns:
        raise InputError(f"{path} is damaged (its columns and bands differ); delete it")
    if any(table.find(name) is None for name in notes.columns):
        notify(f"{path} is not used, since {table.path} no longer has all of its bands")
        return None
    return notes


def check_table_target(path: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work is done, a path at which no table can be written."""
    if path.suffix.lower() != ".csv":
        raise OptionError(f"a table is written as .csv, which {path} is not")
    sources = tuple(inputs)
    for each in (path, notes_path(path)):
        check_target(each, overwrite=overwrite, inputs=sources)


def write_columns(
    path: Path, columns: Sequence[tuple[str, Any]], notes: Notes | None, *, overwrite: bool
) -> None:
    """Write headed columns, and their notes in place of any older ones."""
    header = [heading for heading, _ in columns]
    rows = (
        row
        for start in range(0, len(columns[0][1]), _BLOCK_ROWS)
        for row in zip(*(_cells(c[start : start + _BLOCK_ROWS]) for _, c in columns), strict=True)
    )
    if notes is None:
        write_table(path, header, rows, overwrite=overwrite)
        notes_path(path).unlink(missing_ok=True)
        return
    with saving(notes_path(path), overwrite=overwrite) as temporary:
        temporary.write_text(notes.model_dump_json(exclude_defaults=True), encoding="utf-8")
        write_table(path, header, rows, overwrite=overwrite)


def _cells(values: Array | list[str]) -> Sequence[Any]:
    if not isinstance(values, np.ndarray):
        return values
    if values.dtype.kind == "f" and (np.abs(values) < 2**53).all() and not (values % 1).any():
        values = values.astype(np.int64)
    # As Python floats, single precision would print with nine digits that mean nothing.
    return list(values) if values.dtype == np.float32 else values.tolist()


def distinct_headings(wanted: Iterable[str], taken: Iterable[str], prefix: str) -> list[str]:
    """Headings for new columns: as `wanted`, after `prefix` where that is in use."""
    used, headings = {heading.casefold() for heading in taken}, []
    for number, name in enumerate(wanted, start=1):
        choices = (name, f"{prefix} {name}", f"{prefix} {number} {name}")
        headings.append(next((c for c in choices if c.casefold() not in used), choices[-1]))
        used.add(headings[-1].casefold())
    return headings


def write_samples(
    path: str | Path, samples: Samples, *, field: str = "class", overwrite: bool = False
) -> list[str]:
    """Write samples as CSV, with their labels under `field`, and return the headings.

    PATH.json keeps the bands' wavelengths and the stages behind them, for training from the table.
    """
    target = as_path(path)
    check_table_target(target, overwrite=overwrite, inputs=samples.files)
    if target.exists() and not notes_path(target).exists():
        raise not_ours(target, "table of samples")
    present = samples.identifiers
    columns = [] if samples.labels is None else [(field, samples.labels)]
    spectral = samples.target.wavelengths if samples.target else None
    if samples.targets is not None and samples.target and not spectral:
        if not samples.target.band_names:
            raise InputError("only targets that have names or wavelengths can be written")
        columns += zip(samples.target.band_names, samples.targets.T, strict=True)
    columns += zip(
        distinct_headings(present, dict(columns), "sample"), present.values(), strict=True
    )
    bands = distinct_headings(samples.signature.band_labels, [*dict(columns), "group"], "band")
    columns += zip(bands, samples.values.T, strict=True)
    if samples.variance is not None:
        columns += zip((VARIANCE + band for band in bands), samples.variance.T, strict=True)
    if samples.targets is not None and spectral:
        headings = (f"{REFLECTANCE}{nm:.10g} nm" for nm in spectral)
        columns += zip(headings, samples.targets.T, strict=True)
    notes = Notes(
        columns=tuple(bands),
        signature=samples.signature,
        legend=samples.legend,
        text_labels=samples.has_text_labels,
        provenance=dict(samples.provenance),
    )
    write_columns(target, columns, notes, overwrite=overwrite)
    return [heading for heading, _ in columns]
