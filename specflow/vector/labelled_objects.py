"""Labelled objects, whether a vector file or a label raster holds them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from specflow.api.raster import Raster
from specflow.arrays import Array
from specflow.errors import InputError, OptionError, notify
from specflow.learning.samples import as_labels
from specflow.raster.metadata import Category
from specflow.raster.spec import RasterSpec
from specflow.vector.features import Features, field_names, read_features
from specflow.vector.outlines import ExclusiveShapes, Outlines
from specflow.vector.placing import Cover, ObjectOptions
from specflow.vector.regions import Regions

Grids = list[tuple[str, RasterSpec]]
"""The name and the spec of each scene."""


@dataclass(frozen=True, kw_only=True)
class LabelledObjects:
    """Objects with a label each."""

    name: str
    labels: Array
    ids: Array
    groups: Array
    cover: Callable[[str, RasterSpec], Cover]
    files: tuple[Path, ...]
    legend: tuple[Category, ...] = ()
    features: Features | None = None
    contested: Array | None = None
    """Which polygons were found to share pixels with another class."""


def from_raster(
    raster: Raster, options: ObjectOptions, unlabelled: tuple[str, ...], grids: Grids
) -> LabelledObjects:
    classes = raster.spec.classes
    if any(each.value == 0 and each.label.lower() == "unclassified" for each in classes):
        unlabelled = (*unlabelled, "0")  # ENVI's name for the background
    regions = Regions(raster, options, _numbers(unlabelled), grids)
    ids = np.arange(1, len(regions.labels) + 1)
    return LabelledObjects(
        name=regions.name,
        labels=regions.labels,
        ids=ids,
        groups=ids,
        cover=regions.on,
        files=raster.files,
        legend=raster.spec.classes,
    )


def from_features(
    path: Path,
    options: ObjectOptions,
    field: str | None,
    group_by: str | None,
    unlabelled: tuple[str, ...],
    grids: Grids,
) -> LabelledObjects:
    features = read_features(path, list(filter(None, (field, group_by))), layer=options.layer)
    if field is None:
        known = ", ".join(field_names(path, features.layer)) or "it has none"
        raise OptionError(f"say with --field which field of {path} holds the classes: {known}")
    cells, is_blank = _cells(features, field)
    if is_blank.all():
        raise InputError(f"the field {field!r} is empty throughout {path}; choose another")
    if is_blank.any():
        notify(f"{features.mention(is_blank)} have no {field}, and are left out")
    void = np.array(unlabelled, str) if cells.dtype.kind == "U" else _numbers(unlabelled)
    keep = ~is_blank & ~np.isin(cells, void)
    if not keep.any():
        raise OptionError(f"--unlabelled leaves nothing of {path}")
    features = features.take(keep)
    try:
        labels = as_labels(cells[keep])
    except InputError as error:
        raise InputError(f"the field {field!r} of {path} is not of classes: {error}") from error
    distinct, classes = np.unique(labels, return_inverse=True)
    _note_spellings(distinct)
    groups = features.ids
    if group_by:
        groups, is_blank = _cells(features, group_by)
        if is_blank.any():
            raise InputError(f"{features.mention(is_blank)} have no {group_by}; fill it in")
    outlines, contested = Outlines(features, options), np.zeros(len(features), bool)
    outlines.require_overlap(grids)
    return LabelledObjects(
        name=path.name,
        labels=labels,
        ids=features.ids,
        groups=groups,
        cover=lambda *grid: ExclusiveShapes(outlines.on(*grid), classes, contested),
        files=features.files,
        features=features,
        contested=contested,
    )


def _numbers(unlabelled: tuple[str, ...]) -> Array:
    try:
        return np.array(unlabelled, float)
    except ValueError as error:
        raise OptionError("the labels are numbers, so --unlabelled takes numbers") from error


def _cells(features: Features, field: str) -> tuple[Array, Array]:
    """A field as numbers or as text without outer spaces, and where it is blank."""
    column = features.columns[field]
    if column.dtype.kind in "biuf":
        return column, np.isnan(column)
    text = np.array(["" if cell is None else str(cell).strip() for cell in column.tolist()])
    return text, text == ""


def _note_spellings(distinct: Array) -> None:
    seen: dict[str, object] = {}
    for label in distinct.tolist():
        if (other := seen.setdefault(str(label).casefold(), label)) != label:
            notify(f"{other!r} and {label!r} are taken as two classes; if not, spell them alike")
