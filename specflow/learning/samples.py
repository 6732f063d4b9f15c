"""Pixels with their truth."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from specflow import limits
from specflow.arrays import Array
from specflow.errors import InputError
from specflow.learning.images import Image
from specflow.raster.metadata import Band, Category, Signature, class_colour
from specflow.report.sections import Section

WEIGHT = "sample weight"
"""The heading of `Samples.weights` in a table."""

_PER_SAMPLE = (
    "values",
    "labels",
    "targets",
    "groups",
    "weights",
    "names",
    "variance",
    "positions",
    "places",
    "cells",
)
_GAP_CODES = (99, 999, 9999, 99999, 999999, 999.9, 9999.9, 32767, 32768, 65535)


@dataclass(frozen=True, kw_only=True, eq=False)
class Samples:
    """Values (n, bands) with labels, with targets, or with neither."""

    values: Array
    """(n, bands), finite."""
    signature: Signature
    """What the values mean."""
    labels: Array | None = None
    """(n,) text or whole numbers."""
    legend: tuple[Category, ...] = ()
    """Values and colours for the labels, where the user gave them."""
    targets: Array | None = None
    """(n, k), such as spectra."""
    target: Signature | None = None
    """What the targets mean."""
    groups: Array | None = None
    """(n,): samples of one group, a polygon say, are held out together."""
    weights: Array | None = None
    """(n,): how many labelled pixels or rows each stands for, where a cap drew only some."""
    names: Array | None = None
    """(n,): what reports call each sample."""
    variance: Array | None = None
    """(n, bands): the variance of single pixels, where each sample is a mean of several."""
    positions: Array | None = None
    """(n, 2): x and y, on the map if the image has a transform and otherwise in pixels."""
    cells: Array | None = None
    """(n, 2): column and row, from 0, where the samples lie in a grid. Reports keep that layout."""
    images: tuple[Image, ...] = ()
    """The images that they are single pixels of, if they are."""
    places: Array | None = None
    """(n, 3): which of `images` each lies in, and its row and column there."""
    provenance: Mapping[str, Any] = field(default_factory=dict)
    """How the samples were taken, as JSON. A model keeps it."""
    sections: tuple[Section, ...] = ()
    """Parts of a report that show how the samples were taken."""
    files: tuple[Path, ...] = ()
    """The files that they came from, which no output may replace."""

    def __post_init__(self) -> None:
        values = _matrix(self.values, "the samples")
        object.__setattr__(self, "values", values)
        if values.shape[1] != len(self.signature.bands):
            raise InputError(
                f"the samples have {values.shape[1]} bands, but "
                f"{len(self.signature.bands)} names or wavelengths were given"
            )
        if self.labels is not None:
            object.__setattr__(self, "labels", as_labels(self.labels))
        if self.targets is not None:
            targets = _matrix(np.reshape(self.targets, (len(self.targets), -1)), "the targets")
            target = self.target or Signature((Band(),) * targets.shape[1])
            if len(target.bands) != targets.shape[1]:
                raise InputError(
                    f"the targets have {targets.shape[1]} columns, but "
                    f"{len(target.bands)} wavelengths were given"
                )
            object.__setattr__(self, "targets", targets)
            object.__setattr__(self, "target", target)
        if self.groups is not None:
            object.__setattr__(self, "groups", _as_groups(self.groups))
        for name, column in self._columns().items():
            if len(column) != len(values):
                raise InputError(f"there are {len(values)} samples but {len(column)} {name}")
            object.__setattr__(self, name, np.asarray(column))

    def __len__(self) -> int:
        return len(self.values)

    def _columns(self) -> dict[str, Array]:
        columns = {name: vars(self)[name] for name in _PER_SAMPLE}
        return {name: column for name, column in columns.items() if column is not None}

    @property
    def identifiers(self) -> dict[str, Array]:
        """Each sample's name, group, x, y and weight, where known, as a table's columns."""
        x, y = (None, None) if self.positions is None else self.positions.T
        known = {"name": self.names, "group": self.groups, "x": x, "y": y, WEIGHT: self.weights}
        return {heading: column for heading, column in known.items() if column is not None}

    def replace(self, **changes: Any) -> Samples:
        return dataclasses.replace(self, **changes)

    def take(self, index: Array) -> Samples:
        """The samples at some positions, or where a mask is true."""
        return self.replace(**{name: column[index] for name, column in self._columns().items()})

    def of_bands(self, order: Sequence[int], signature: Signature) -> Samples:
        """These samples in the bands at `order`, which `signature` describes."""
        variance = None if self.variance is None else self.variance[:, order]
        images = tuple(image.of_bands(order) for image in self.images)
        values = self.values[:, order]
        return self.replace(values=values, variance=variance, signature=signature, images=images)

    def by_image(self, read: Callable[[Image, Array, Array], Array]) -> Array:
        """A row for each sample, from `read(image, rows, columns)` for those in each image."""
        if not self.images or self.places is None:
            raise InputError(
                "this model needs the pixels around each sample; take samples from an image with "
                "--labels, as pixels and not as means"
            )
        numbers, rows, columns = self.places.T
        members = {number: numbers == number for number in np.unique(numbers)}
        parts = [read(self.images[n], rows[own], columns[own]) for n, own in members.items()]
        return np.concatenate(parts)[np.argsort(np.argsort(numbers, kind="stable"))]

    def patches(self, radius: int) -> Array:
        """The square (n, bands, side, side) around each sample; NaN for nodata and past an edge."""
        return self.by_image(lambda image, rows, columns: image.patches(rows, columns, radius))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"images": ()}  # a recipe's functions cannot be pickled

    @classmethod
    def join(cls, parts: Sequence[Samples]) -> Samples:
        """Samples of one kind, one after another. The caller keeps their groups apart."""
        tables = [part._columns() for part in parts]
        columns: dict[str, Any] = dict.fromkeys(_PER_SAMPLE)
        if any(part.weights is not None for part in parts):
            tables = [{"weights": np.ones(len(table["values"]))} | table for table in tables]
        for name in set.intersection(*map(set, tables)):
            columns[name] = np.concatenate([table[name] for table in tables])
        if any(part.images != parts[0].images for part in parts):
            columns["places"] = None
        sections = {id(section): section for part in parts for section in part.sections}
        files = dict.fromkeys(file for part in parts for file in part.files)
        return parts[0].replace(**columns, sections=tuple(sections.values()), files=tuple(files))

    @cached_property
    def _encoded(self) -> tuple[Array, Array]:
        if self.labels is None:
            raise InputError("the samples have no labels; give --labels or --field")
        distinct, indices = np.unique(self.labels, return_inverse=True)
        if len(distinct) > limits.CLASSES:
            raise InputError(f"there are {len(distinct)} classes; the limit is {limits.CLASSES}")
        return distinct, indices

    @property
    def has_text_labels(self) -> bool:
        return self.labels is not None and self.labels.dtype.kind == "U"

    @property
    def class_labels(self) -> Array:
        """The distinct labels, sorted."""
        return self._encoded[0]

    @property
    def class_indices(self) -> Array:
        """For each sample, the position of its label in `class_labels`."""
        return self._encoded[1]

    @property
    def class_weights(self) -> Array:
        """For each of `class_labels`, the mean of its `weights`: 1 unless a cap thinned it."""
        return np.bincount(self.class_indices, self.weights) / np.bincount(self.class_indices)

    @cached_property
    def group_indices(self) -> Array:
        """For each sample, its group as a number from 0. Without groups, each has its own."""
        if self.groups is None:
            return np.arange(len(self))
        return np.asarray(np.unique(self.groups, return_inverse=True)[1])

    @property
    def groups_per_class(self) -> Array:
        """For each of `class_labels`, the number of groups that hold it."""
        count = len(self.class_labels)
        return np.bincount(np.unique(self.group_indices * count + self.class_indices) % count)

    @property
    def classes(self) -> tuple[Category, ...]:
        """How a map shows each of `class_labels`: numbers as they are, text as 1 to n."""
        is_text = self.has_text_labels
        given = {each.name if is_text else each.value: each for each in self.legend}
        classes = []
        for index, label in enumerate(self.class_labels.tolist()):
            value, name = (index + 1, label) if is_text else (label, None)
            classes.append(given.get(label) or Category(value, name, class_colour(index)))
        return tuple(classes)


def _matrix(values: Any, what: str) -> Array:
    try:
        matrix = np.ascontiguousarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be numbers: {error}") from error
    if matrix.ndim != 2 or not matrix.size:
        raise InputError(f"{what} must be a (samples, bands) array, not of shape {matrix.shape}")
    if len(bad := np.flatnonzero(~np.isfinite(matrix).all(axis=1))):
        raise InputError(
            f"{what} hold NaN or infinity in {len(bad)} rows, first in {bad[0]}; leave those out"
        )
    return matrix


def _as_groups(values: Any) -> Array:
    groups = np.asarray(values)
    if groups.ndim != 1:
        raise InputError(f"there must be one group a sample, not an array of shape {groups.shape}")
    return groups.astype(str) if groups.dtype.kind == "O" else groups


def gap_codes(numbers: Array) -> list[float]:
    """The values among one target's that mean "not measured": usual codes, far from the rest."""
    is_usual = np.isin(np.abs(numbers).round(2), _GAP_CODES) | (np.abs(numbers) > 1e30)
    rest = numbers[~is_usual & np.isfinite(numbers)]
    if not len(rest):
        return []
    usual, low, high = np.unique(numbers[is_usual & np.isfinite(numbers)]), rest.min(), rest.max()
    reach = 3 * max(high - low, abs(low), abs(high))
    is_far = (usual < (0 if low >= 0 else low - reach)) | (usual > max(high + reach, 99))
    return list(usual[is_far].tolist())


def as_labels(values: Any) -> Array:
    """Labels as text or as integers. Floats must be whole."""
    labels = np.asarray(values)
    if labels.dtype.kind == "O":
        if any(label is None or label != label for label in labels.flat):
            raise InputError("some labels are missing; leave those samples out")
        labels = np.array(labels.tolist())
    if labels.ndim != 1:
        raise InputError(f"there must be one label a sample, not an array of shape {labels.shape}")
    if labels.dtype.kind in "UST":
        return np.array(labels.tolist()).astype(str)
    if labels.dtype.kind == "f":
        is_whole = (np.abs(labels) < 2**53) & (labels == labels.round())
        if not is_whole.all():
            odd = labels[~is_whole][0]
            raise InputError(f"labels must be text or whole numbers, but one is {odd}")
    return labels.astype(np.int64)
