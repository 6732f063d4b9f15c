"""Classes that users name in options, and true labels in a model's own terms."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from specflow.arrays import Array
from specflow.errors import InputError, OptionError, listed
from specflow.learning.samples import Samples
from specflow.options import as_items, suggest
from specflow.raster.metadata import Category

_MOST_UNKNOWN = 200


def named_numbers(value: Any) -> Any:
    """Text such as `birch=2,pine=1`, or a mapping, as a dict with text keys."""
    if not isinstance(value, str):
        return {str(k): v for k, v in value.items()} if isinstance(value, Mapping) else value
    pairs = [item.rpartition("=") for item in as_items(value)]
    numbers = {name.strip(): number for name, _, number in pairs}
    if "" in numbers or len(numbers) < len(pairs):
        raise ValueError("write each class once with its number, such as birch=2,pine=1.5")
    return numbers


def by_class(
    given: Mapping[str, float], classes: Sequence[Category], option: str, default: float | None
) -> list[float]:
    """Numbers given by class name or value, in the order of `classes`."""
    position = {str(each.value): index for index, each in enumerate(classes)}
    position |= {each.label: index for index, each in enumerate(classes)}
    for name in given.keys() - position.keys():
        known = (each.label for each in classes)
        raise OptionError(f"{option} names {name!r}, which is no class; {suggest(name, known)}")
    found = {position[name]: number for name, number in given.items()}
    if default is None and (absent := [c.label for i, c in enumerate(classes) if i not in found]):
        raise OptionError(f"{option} lacks {listed(absent)}; give a number for every class")
    return [found.get(index, default or 0.0) for index in range(len(classes))]


class MatchedLabels(NamedTuple):
    """True labels in terms of a model's classes."""

    positions: Array
    """Of each sample among the model's classes, followed by the `unknown` ones."""
    unknown: list[Any]
    readings: list[str]
    """Which name each bare number was taken for."""


def align_labels(
    classes: Sequence[Category], samples: Samples, subject: str = "model"
) -> MatchedLabels:
    """Match labels by name where both sides have names, and otherwise by their value in a map."""
    by_label = {each.label: index for index, each in enumerate(classes)}
    by_value = {each.value: index for index, each in enumerate(classes)}
    # Letter case counts only where it tells two of the classes apart.
    by_caseless = {label.casefold(): index for label, index in by_label.items()}
    if len(by_caseless) < len(by_label):
        by_caseless = {}
    has_names, is_text = any(each.name for each in classes), samples.has_text_labels
    positions: list[int] = []
    unknown: list[Any] = []
    readings = []
    for label, own in zip(samples.class_labels.tolist(), samples.classes, strict=True):
        found = by_label.get(own.label, by_caseless.get(own.label.casefold())) if own.name else None
        has_value = not is_text or own in samples.legend
        if found is None and has_value and not (own.name and has_names):
            found = by_value.get(own.value)
            if found is not None and has_names:
                readings.append(f"{label} is {classes[found].label}")
        if found is None:
            found = len(classes) + len(unknown)
            unknown.append(own.name or label)
        positions.append(found)
    if len(unknown) == len(positions) or len(unknown) > _MOST_UNKNOWN:
        raise InputError(
            f"the labels ({listed(unknown)}) are not the {subject}'s classes "
            f"({listed(by_label)}); check --field, or give their values with --classes"
        )
    return MatchedLabels(np.array(positions)[samples.class_indices], unknown, readings)
