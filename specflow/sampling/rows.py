"""Samples from the rows of tables, or simulated from a library of spectra."""

import dataclasses
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from specflow.api.raster import Raster
from specflow.api.scenes import SceneOptions
from specflow.arrays import Array
from specflow.colour.cie import Lights
from specflow.colour.reference import ColourTable, Reference, meaning_of
from specflow.errors import InputError, OptionError, notify
from specflow.hashing import scramble
from specflow.learning.compatibility import shared_bands
from specflow.learning.samples import WEIGHT, Samples
from specflow.options import flag, option
from specflow.raster.metadata import Signature, bands_at, bands_named
from specflow.sampling.classes import ClassOptions, with_gaps
from specflow.sampling.pairing import pair
from specflow.sampling.reference import ReferenceOptions
from specflow.sampling.sample_file import VARIANCE
from specflow.sampling.sheet import Sheet, as_raster, compute, read_sheet, role_column
from specflow.sampling.truth import Truth
from specflow.spectra.reading import is_spectra_file, read_spectra
from specflow.spectra.tabular import name_columns
from specflow.tables.delimited import TABLE_SUFFIXES
from specflow.tables.identifiers import identifiers, one_spelling
from specflow.tables.table import Table


class Rows(ClassOptions, ReferenceOptions, Truth):
    """The rows of a table."""

    name = "rows"
    usage = "a table as the input"

    illuminant: Lights = option(
        (),
        "The light for simulated responses: a CIE name or a file. Each further one, after a comma, "
        "adds the sensor's bands again.",
        metavar="NAME|FILE",
    )
    snr: float | None = option(
        None,
        "The signal-to-noise ratio of single pixels in dB, for simulated responses or a table: "
        "the model is made to stand that noise.",
        gt=0,
        metavar="DB",
    )

    @classmethod
    def applies(cls, scenes: SceneOptions, given: Container[str]) -> bool:
        return any(map(is_table, scenes.inputs)) or not (scenes.inputs or scenes.scenes)

    def gather(self, scenes: SceneOptions) -> Samples:
        if self.spectra is not None and (self.field or self.target):
            other = flag("field" if self.field else "target")
            raise OptionError(f"--spectra and {other} are two kinds of truth; give one")
        if not scenes.inputs:
            return _simulated(scenes, self)
        if not all(map(is_table, scenes.inputs)):
            table = next(filter(is_table, scenes.inputs))
            raise OptionError(f"{table} is a table and other inputs are images; give one kind")
        return self.with_legend(_sample_rows(scenes, self))

    def for_scoring(self, provenance: Mapping[str, Any]) -> Self:
        return self if self.spectra is not None else self.with_truth_of(provenance)


def is_table(source: Path | Raster) -> bool:
    """Whether an input is rows of values, as a table or a file of spectra, and not an image."""
    return isinstance(source, Path) and (
        source.suffix.lower() in TABLE_SUFFIXES or is_spectra_file(source)
    )


def _sample_rows(scenes: SceneOptions, options: Rows) -> Samples:
    if options.illuminant:
        raise OptionError("--illuminant simulates responses, so it takes no INPUT")
    reference = {file.resolve() for file in options.spectra.files} if options.spectra else ()
    sheets = [
        read_sheet(
            path,
            scenes,
            [role for role in (options.field, options.group_by, *options.target) if role],
            scale=options.spectra_scale,
            is_reference=path.resolve() in reference,
        )
        for path in scenes.inputs
        if isinstance(path, Path)
    ]
    sheets = [_in_order_of(sheets[0], sheet) for sheet in sheets]
    first = sheets[0]
    columns = _joined([_columns(sheet, options) for sheet in sheets])
    # A table that `sample` wrote has had its spellings settled.
    if not all(sheet.notes for sheet in sheets):
        for name, respelled in (("labels", options.respelled), ("groups", one_spelling)):
            if name in columns:
                columns[name] = respelled(columns[name])
    files = tuple(file for sheet in sheets for file in sheet.files)
    target = None
    if options.spectra is not None:
        paired = _paired(sheets, options.spectra)
        columns["targets"] = options.spectra.values[paired]
        target = meaning_of(options.spectra)
        files += options.spectra.files
        if "groups" not in columns and len(np.unique(paired)) < len(paired):
            columns["groups"] = paired  # readings of one sample must not test one another
    elif options.target:
        target = Signature(bands_named(options.target))
    elif "targets" in columns:
        target = Signature(bands_at(first.targets.values()), "reflectance")
    samples = _samples(columns, first.signature, target, scenes, options.snr, files)
    if first.notes:
        legend = first.notes.legend if len(sheets) == 1 else ()
        samples = samples.replace(legend=legend, provenance=first.notes.provenance)
    if options.target:
        samples = samples.replace(provenance={**samples.provenance, "target": list(options.target)})
    return _subsampled(samples.replace(groups=None) if options.random_pixels else samples, options)


def _subsampled(samples: Samples, options: ClassOptions) -> Samples:
    """The rows that have a class, and of each class no more than were asked for."""
    if samples.labels is not None and options.unlabelled:
        blank = np.isin(samples.labels.astype(str), list(map(str, options.unlabelled)))
        if blank.all():
            raise InputError(f"every label in {samples.files[0]} is one of --unlabelled")
        samples = samples.take(~blank)
    if options.target and options.max_per_class:
        order = np.argsort(scramble(np.arange(len(samples)), options.sample_seed))
        return samples.take(np.sort(order[: options.max_per_class]))
    if samples.labels is None or not options.max_per_class:
        return samples
    rows, classes = np.arange(len(samples)), samples.class_indices
    order = np.lexsort((scramble(rows, options.sample_seed), classes))
    ranks = rows - np.searchsorted(classes[order], classes[order])
    if ranks.max() < options.max_per_class:
        return samples
    drawn = np.sort(order[ranks < options.max_per_class])
    weights = np.ones(len(rows)) if samples.weights is None else samples.weights
    factors = np.bincount(classes, weights) / np.bincount(classes[drawn], weights[drawn])
    return samples.replace(weights=weights * factors[classes]).take(drawn)


def _simulated(scenes: SceneOptions, options: Rows) -> Samples:
    library, sensor = options.spectra, scenes.sensor
    if library is None or sensor is None or not options.illuminant:
        raise OptionError(
            "there is no input; name a file, or give --spectra with --sensor and --illuminant "
            "to simulate responses"
        )
    if isinstance(library, ColourTable):
        raise InputError("responses are simulated from spectra, and --spectra holds only colours")
    for name in sorted(options.values_for(ClassOptions)):
        raise OptionError(f"{flag(name)} does not go with simulated responses")
    lit = (sensor.only(scenes.bands) if scenes.bands else sensor).under(options.illuminant)
    values, bands = library.values @ lit.weights(library.wavelengths).T, lit.bands
    columns = {"values": values, "targets": library.values}
    if library.names:
        columns["names"] = np.array(library.names)
    files = (*library.files, *sensor.files, *(f for each in options.illuminant for f in each.files))
    # The history stays unknown, since any calibration that makes white 1 gives such values.
    plain = scenes.model_copy(update={"sensor": None})  # the bands are described already
    target = meaning_of(library)
    samples = _samples(columns, Signature(bands), target, plain, options.snr, files)
    lights = [light.name or "measured" for light in options.illuminant]
    record = {"sensor": sensor.name, "illuminants": lights, "snr": options.snr}
    return samples.replace(provenance={"simulated": record})


def _in_order_of(first: Sheet, sheet: Sheet) -> Sheet:
    """A sheet with its bands in the order of the first, whose kind it must be."""
    ours, theirs = ([n.lower() for n in s.signature.band_labels] for s in (first, sheet))
    sides = f"{first.table.path} and {sheet.table.path}"
    same_targets = list(first.targets.values()) == list(sheet.targets.values())
    if sorted(ours) != sorted(theirs) or not same_targets:
        raise InputError(
            f"{sides} have different columns ({', '.join(ours):.100}; {', '.join(theirs):.100}); "
            "pick the bands that they share with --bands"
        )
    named = [(str(each.table.path), each.signature) for each in (first, sheet)]
    _, (_, order) = shared_bands(named, keep_bad=True)
    bands = [sheet.bands[index] for index in order] if sheet.bands else ()
    return dataclasses.replace(sheet, values=sheet.values[:, order], bands=bands)


def _columns(sheet: Sheet, options: ClassOptions) -> dict[str, Array]:
    """The fields of `Samples` that a sheet has. A missing label is None."""
    table, columns = sheet.table, {"values": sheet.values}
    field, group_by = options.field, options.group_by
    measured = [role_column(table, name) for name in options.target]
    taken = [*sheet.bands, *sheet.targets, *measured]
    if field:
        taken.append(column := role_column(table, field))
        is_text = bool(sheet.notes and sheet.notes.text_labels)
        columns["labels"] = identifiers(table, column, is_text=is_text)
    grouping = (
        role_column(table, group_by)
        if group_by
        else _unused_column(table, ["sample group", "group"], taken)
    )
    if grouping is not None:
        columns["groups"] = groups = identifiers(table, grouping)
        if None in groups:
            row = groups.tolist().index(None)
            raise InputError(f"{table.where(row, grouping)}: the row has no group; give it one")
    if field and (weighting := _unused_column(table, [WEIGHT], taken)) is not None:
        columns["weights"] = weights = table.numbers([weighting])[:, 0]
        if len(odd := np.flatnonzero(weights <= 0)):
            raise InputError(f"{table.where(odd[0], weighting)}: a weight must be above 0")
    if naming := name_columns(table, taken):
        columns["names"] = np.array(table.text(naming[0]))
    place = [c for axis in "xy" if (c := _unused_column(table, [axis], taken)) is not None]
    if len(place) == 2 and all(map(table.is_numeric, place)):
        columns["positions"] = table.numbers(place, gaps=True)
    variances = [table.find(VARIANCE + table.header[c]) for c in sheet.bands if table.header]
    if variances and None not in variances:
        columns["variance"] = table.numbers(column for column in variances if column is not None)
    if measured:
        columns["targets"] = _measurements(table, measured, options.unlabelled)
    elif sheet.targets:
        columns["targets"] = read_spectra(table.path).values
    return columns


def _measurements(table: Table, columns: Sequence[int], unlabelled: tuple[str, ...]) -> Array:
    """The numbers (rows, columns) of --target, with NaN for gaps."""
    names = [f"value in {table.title(column)}" for column in columns]
    numbers = with_gaps(table.numbers(columns, gaps=True), names, unlabelled)
    for column, gaps in zip(columns, np.isnan(numbers.T), strict=True):
        if gaps.all():
            raise InputError(f"{table.title(column)} of {table.path} is empty; choose another")
        if gaps.any():
            notify(f"{table.where(gaps.argmax(), column)}: the first of {gaps.sum():,} gaps")
    return numbers


def _unused_column(table: Table, names: Sequence[str], taken: Sequence[int]) -> int | None:
    found = (table.find(name) for name in names)
    return next((column for column in found if column is not None and column not in taken), None)


def _joined(parts: Sequence[dict[str, Array]]) -> dict[str, Array]:
    if 0 < sum("groups" in part for part in parts) < len(parts):
        raise InputError("only some of the tables have a column group; give all one, or none")
    if any("weights" in part for part in parts):
        parts = [{"weights": np.ones(len(part["values"]))} | part for part in parts]
    shared = [name for name in parts[0] if all(name in part for part in parts)]
    return {name: np.concatenate([part[name] for part in parts]) for name in shared}


def _paired(sheets: Sequence[Sheet], spectra: Reference) -> Array:
    names = [
        [sheet.table.text(c) for c in name_columns(sheet.table, [*sheet.bands, *sheet.targets])]
        for sheet in sheets
    ]
    if len(sheets) > 1 and not any(names) and sum(len(s.table) for s in sheets) == len(spectra):
        return np.arange(len(spectra))
    found = (pair(s.table.path, n, s.values, spectra) for s, n in zip(sheets, names, strict=True))
    return np.concatenate(list(found))


def _samples(
    columns: dict[str, Array],
    signature: Signature,
    target: Signature | None,
    scenes: SceneOptions,
    snr: float | None,
    files: tuple[Path, ...],
) -> Samples:
    """The rows after their stages, without those that lack a value or a label."""

    def staged(values: Array) -> tuple[Array, Raster]:
        raster = as_raster(values, signature, scenes)
        return raster.spec.decode(compute(raster)[0].T, np.float64).T, raster

    raw = columns["values"]
    columns["values"], raster = staged(raw)
    if snr is not None:
        columns["variance"] = raw**2 * 10 ** (-snr / 10)
    if "variance" in columns and raster.recipe.stages:
        # Each band's noise passes through the stages on its own, and the effects add up.
        steps = (np.sqrt(np.abs(columns["variance"])) * unit for unit in np.eye(raw.shape[1]))
        effects = ((staged(raw + step)[0] - columns["values"]) ** 2 for step in steps)
        columns["variance"] = np.nan_to_num(sum(effects))
    usable = np.asarray(np.isfinite(columns["values"]).all(axis=1))
    if "labels" in columns:
        usable &= np.array([label is not None for label in columns["labels"]])
    if "targets" in columns:
        usable &= np.isfinite(columns["targets"]).all(axis=1)
    if not usable.any():
        raise InputError(
            f"every row of {files[0] if files else 'spectra'} lacks a value or a label"
        )
    if not usable.all():
        notify(
            f"{(~usable).sum():,} of {len(usable):,} rows lack a value or a label, and are left out"
        )
    kept: dict[str, Any] = {name: column[usable] for name, column in columns.items()}
    kept |= {name: np.array(kept[name].tolist()) for name in ("labels", "groups") if name in kept}
    files = tuple(dict.fromkeys(files + raster.files))
    return Samples(**kept, signature=raster.spec.signature, target=target, files=files)
