"""Stages run on the rows of a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from specflow.api.scenes import SceneOptions
from specflow.arrays import Array
from specflow.errors import InputError, OptionError
from specflow.pipeline.tallies import Tallies, pop_emptiness
from specflow.raster.spec import RasterSpec
from specflow.sampling.sample_file import (
    VARIANCE,
    Notes,
    check_table_target,
    distinct_headings,
    write_columns,
)
from specflow.sampling.sheet import Sheet, as_raster, compute, read_sheet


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
    stages = raster.recipe.stages
    kept = _kept_columns(sheet, stages[0].step.unused_bands if stages else ())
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


def _kept_columns(sheet: Sheet, unused_bands: Sequence[int]) -> list[tuple[str, Any]]:
    """The heading and cells of each column that the result does not replace."""
    table = sheet.table
    header = table.header or [table.title(column) for column in range(table.width)]
    used = [column for index, column in enumerate(sheet.bands) if index not in unused_bands]
    variances = [table.find(VARIANCE + header[column]) for column in used]

    def cells(column: int) -> Any:
        if table.has_commas(column):  # the output has decimal points
            return table.numbers([column], gaps=True)[:, 0]
        return table.text(column)

    kept = sorted(set(range(table.width)) - {*used, *variances})
    return [(header[column], cells(column)) for column in kept]


def _results(stored: Array, spec: RasterSpec) -> list[Array]:
    labels = {each.value: each.label for each in spec.classes}
    columns = list(spec.decode(stored))
    for index in spec.label_bands:
        columns[index] = np.array([labels.get(value, "") for value in stored[index].tolist()])
    return columns
