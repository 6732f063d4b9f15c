"""Stages run on the rows of a table."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from specflow.api.scenes import SceneOptions
from specflow.arrays import Array
from specflow.errors import InputError, OptionError
from specflow.raster.spec import RasterSpec
from specflow.sampling.sample_file import (
    VARIANCE,
    Notes,
    check_table_target,
    distinct_headings,
    write_columns,
)
from specflow.sampling.sheet import as_raster, compute, read_sheet
from specflow.stages.tallies import Tallies, pop_emptiness


@dataclass(frozen=True)
class TableResult:
    """What a run on a table wrote."""

    output: Path
    rows: int
    columns: list[str]
    tallies: Tallies
    written: bool = True

    def figures(self) -> dict[str, Any]:
        flags = {label: flagged for label, (flagged, _) in self.tallies.items()}
        return {
            "output": str(self.output),
            "rows": self.rows,
            "columns": self.columns,
            "flags": flags,
        }

    def __str__(self) -> str:
        verb = "Wrote" if self.written else "Would write"
        lines = [f"{verb} {self.output}: {self.rows:,} rows of {len(self.columns)} columns"]
        lines += [f"  {label}: {n:,} of {seen:,}" for label, (n, seen) in self.tallies.items() if n]
        return "\n".join(lines)


def run_on_table(
    options: SceneOptions, output: Path, overwrite: bool, dry_run: bool = False
) -> TableResult:
    """Write a table with the stages' result in place of its bands, and its other columns kept."""
    path, *others = options.inputs
    if others or not isinstance(path, Path):
        raise OptionError("stages run on one table at a time; give one input")
    sheet = read_sheet(path, options)
    raster = as_raster(sheet.values, sheet.signature, options)
    table, spec = sheet.table, raster.spec
    inputs = (*sheet.files, *raster.files, *filter(None, [options.pipeline]))
    check_table_target(output, overwrite=overwrite, inputs=inputs)
    header = table.header or [table.title(column) for column in range(table.width)]
    links = raster.recipe.links
    unused = links[0].step.unused_bands if links else ()
    used = [column for index, column in enumerate(sheet.bands) if index not in unused]
    replaced = {*used, *(table.find(VARIANCE + header[column]) for column in used)}
    kept: list[tuple[str, Any]] = [
        (header[c], table.numbers([c], gaps=True)[:, 0] if table.has_commas(c) else table.text(c))
        for c in range(table.width)
        if c not in replaced
    ]
    names = distinct_headings(spec.signature.band_labels, dict(kept), "result")
    all_names = [heading for heading, _ in kept] + names
    if dry_run:
        return TableResult(output, len(table), all_names, {}, written=False)
    stored, tallies = compute(raster)
    if reason := pop_emptiness(tallies):
        raise InputError(reason)
    notes = None if spec.classes else Notes(columns=tuple(names), signature=spec.signature)
    columns = [*kept, *zip(names, _results(stored.T, spec), strict=True)]
    write_columns(output, columns, notes, overwrite=overwrite)
    return TableResult(output, len(table), all_names, tallies)


def _results(stored: Array, spec: RasterSpec) -> list[Array]:
    labels = {each.value: each.label for each in spec.classes}
    columns = list(spec.decode(stored))
    for index in spec.label_bands:
        columns[index] = np.array([labels.get(value, "") for value in stored[index].tolist()])
    return columns
