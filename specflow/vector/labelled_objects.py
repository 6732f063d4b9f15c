"""Labelled objects, whether a vector file or a label raster holds them."""

import re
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
from specflow.sampling.classes import ClassOptions, void_numbers, with_gaps
from specflow.tables.cells import parse_number
from specflow.tables.identifiers import one_spelling
from specflow.vector.features import Features, read_features
from specflow.vector.outlines import ExclusiveShapes, Outlines
from specflow.vector.placing import Cover, ObjectOptions
from specflow.vector.regions import Regions

Grids = list[tuple[str, RasterSpec]]
"""The name and the spec of each scene."""


@dataclass(frozen=True, kw_only=True)
class LabelledObjects:
    """Objects with a label each. Those with measured `targets` are all of one class."""

    name: str
    labels: Array
    ids: Array
    groups: Array
    cover: Callable[[str, RasterSpec], Cover]
    files: tuple[Path, ...]
    targets: Array | None = None
    legend: tuple[Category, ...] = ()
    features: Features | None = None
    contested: Array | None = None
    """Which polygons were found to share pixels with another class, or other numbers."""


def from_raster(
    raster: Raster, options: ObjectOptions, unlabelled: tuple[str, ...], grids: Grids
) -> LabelledObjects:
    classes = raster.spec.classes
    if any(each.value == 0 and each.label.lower() == "unclassified" for each in classes):
        unlabelled = (*unlabelled, "0")  # ENVI's name for the background
    regions = Regions(raster, options, void_numbers(unlabelled), grids)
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
    path: Path, options: ObjectOptions, truth: ClassOptions, grids: Grids
) -> LabelledObjects:
    field, group_by, targets = truth.field, truth.group_by, None
    fields = dict.fromkeys(filter(None, (field, group_by, *truth.target)))
    features = read_features(path, list(fields), layer=options.layer)
    if truth.target:
        features, targets = _with_numbers(features, truth.target, truth.unlabelled)
        labels = np.zeros(len(features), int)
    elif field:
        features, labels = _with_classes(features, field, truth)
    else:
        known = ", ".join(features.fields) or "it has none"
        raise OptionError(
            f"say with --field which field of {path} holds the classes, or with --target which "
            f"hold numbers: {known}"
        )
    kinds = np.unique(labels if targets is None else targets, axis=0, return_inverse=True)[1]
    groups = features.ids
    if group_by:
        groups, is_blank = _cells(features, group_by)
        if is_blank.any():
            raise InputError(f"{features.mention(is_blank)} have no {group_by}; fill it in")
        groups = one_spelling(groups)
    outlines, contested = Outlines(features, options), np.zeros(len(features), bool)
    outlines.require_overlap(grids)
    return LabelledObjects(
        name=path.name,
        labels=labels,
        targets=targets,
        ids=features.ids,
        groups=groups,
        cover=lambda *grid: ExclusiveShapes(outlines.on(*grid), kinds.ravel(), contested),
        files=features.files,
        features=features,
        contested=contested,
    )


def _are_numbers(cells: Array) -> bool:
    return all(re.fullmatch(r"0|[1-9][0-9]{0,8}", cell) for cell in np.unique(cells))


def _with_classes(features: Features, field: str, truth: ClassOptions) -> tuple[Features, Array]:
    """The features that have a class, and their labels."""
    cells, is_blank = _cells(features, field)
    cells, unlabelled = truth.respelled(cells), truth.unlabelled
    _note_blanks(features, field, is_blank)
    void = np.array(unlabelled, str) if cells.dtype.kind == "U" else void_numbers(unlabelled)
    keep = ~is_blank & ~np.isin(cells, void)
    if not keep.any():
        raise OptionError(f"--unlabelled leaves nothing of {features.path}")
    cells, marks = cells[keep], cells[~keep & ~is_blank]
    if cells.dtype.kind == "U" and _are_numbers(cells) and not _are_numbers(marks):
        cells = cells.astype(np.int64)  # a mark such as "?" made text of the whole column
    try:
        labels = as_labels(cells)
    except InputError as error:
        raise InputError(
            f"the field {field!r} of {features.path} is not of classes: {error}; to learn "
            "numbers, name it with --target"
        ) from error
    return features.take(keep), labels


def _with_numbers(
    features: Features, fields: tuple[str, ...], unlabelled: tuple[str, ...]
) -> tuple[Features, Array]:
    """The features that have a number in every field, and those numbers (features, fields)."""
    numbers = np.column_stack([_measurements(features, field) for field in fields])
    gaps = ~np.isfinite(with_gaps(numbers, fields, unlabelled))
    for field, is_blank in zip(fields, gaps.T, strict=True):
        _note_blanks(features, field, is_blank)
    if not (keep := ~gaps.any(axis=1)).any():
        raise InputError(f"no feature of {features.path} has all of {', '.join(fields)}")
    return features.take(np.asarray(keep)), numbers[keep]


def _measurements(features: Features, field: str) -> Array:
    """A field's numbers, which a table joined in a GIS often leaves as text."""
    cells = _cells(features, field)[0]
    if cells.dtype.kind != "U":
        return cells.astype(np.float64)
    numbers = []
    for feature, cell in zip(features.ids, cells.tolist(), strict=True):
        number = parse_number(cell)
        if number is None or (number.is_ambiguous and number.mark == ","):
            raise InputError(
                f"the {field} of feature {feature} in {features.path} is {cell!r:.40}, which is "
                "not a plain number; correct it, or for classes give --field"
            )
        numbers.append(number.value)
    return np.array(numbers)


def _note_blanks(features: Features, field: str, is_blank: Array) -> None:
    if is_blank.all():
        raise InputError(
            f"the field {field!r} is empty throughout {features.path}; fill it in or name another"
        )
    if is_blank.any():
        notify(f"{features.mention(is_blank)} have no {field}, and are left out")


def _cells(features: Features, field: str) -> tuple[Array, Array]:
    """A field as numbers or as text without outer spaces, and where it is blank."""
    column = features.columns[field]
    if column.dtype.kind in "biuf":
        return column, np.isnan(column)
    text = np.array(["" if cell is None else str(cell).strip() for cell in column.tolist()])
    return text, text == ""
