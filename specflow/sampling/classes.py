"""The options that classes and measured numbers share as truth, in a table or on a map."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from specflow.arrays import Array
from specflow.errors import OptionError, notify
from specflow.learning.samples import Samples, gap_codes
from specflow.options import InputFile, Names, Options, Words, flag, option
from specflow.sampling.legend import read_legend, with_legend
from specflow.tables.identifiers import one_spelling

UNLIMITED = 2**62
PER_CLASS = 1000


class ClassOptions(Options):
    """Which columns hold the classes or numbers, and how their samples are drawn and held out."""

    field: str | None = option(None, "The column that holds the classes.", metavar="NAME")
    target: Names = option(
        (),
        "The columns that hold numbers to learn, in place of classes. When a model is evaluated, "
        "by default those that it learned.",
        metavar="NAME,...",
    )
    unlabelled: Words = option(
        (), "Values that mean no class or number, such as 0 or -9999.", metavar="A,B,..."
    )
    classes: InputFile | None = option(
        None, "A table of each class's value, name and colour (#rrggbb).", metavar="FILE.csv"
    )
    max_per_class: int | None = option(
        None,
        f"The most samples of a class, drawn evenly from its polygons; 0 for all. By default "
        f"{PER_CLASS}, or one a feature if that is more; all when a model is evaluated. With "
        "--target, the samples count as one class.",
        ge=0,
        lt=UNLIMITED,
    )
    sample_seed: int = option(0, "Another number draws other samples under the caps.", ge=0)
    group_by: str | None = option(
        None,
        "A column, such as the plot, whose samples are held out together. By default each polygon "
        "is a group.",
        metavar="FIELD",
    )
    random_pixels: bool = option(
        False, "Hold out single pixels. Their neighbours are trained on, so scores are too high."
    )

    _scored_classes: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _check_targets(self) -> Self:
        for name in ("field", "classes"):
            if self.target and getattr(self, name):
                raise ValueError(f"{flag(name)} is for classes and --target for numbers; give one")
        if len({name.casefold() for name in self.target}) < len(self.target):
            raise ValueError("--target names a column twice")
        return self

    def with_truth_of(self, provenance: Mapping[str, Any]) -> Self:
        """These options with a model's class names, and its targets unless they name a truth."""
        target = self.target if self.field or self.target else tuple(provenance.get("target", ()))
        options = self.model_copy(update={"target": target} if target else {})
        options._scored_classes = tuple(provenance.get("class_names", ()))
        return options

    def respelled(self, labels: Array) -> Array:
        """Labels in one spelling each: if they have one, that of `--classes` or of the model."""
        listed = [each.label for each in read_legend(self.classes)] if self.classes else None
        return one_spelling(labels, [*(listed or self._scored_classes), *self.unlabelled])

    def with_legend(self, samples: Samples) -> Samples:
        """`samples` with the values, names and colours of `--classes`."""
        return with_legend(samples, self.classes) if self.classes else samples


def with_gaps(numbers: Array, names: Sequence[str], unlabelled: tuple[str, ...]) -> Array:
    """Targets (n, names) with NaN for the values of --unlabelled, and for evident codes of gaps."""
    numbers = np.where(np.isin(numbers, void_numbers(unlabelled)), np.nan, numbers)
    for name, column in zip(names, numbers.T, strict=True):
        for code in gap_codes(column):
            notify(f"{code:g} lies far from every other {name}, and is taken for 'not measured'")
            column[column == code] = np.nan
    return numbers


def void_numbers(unlabelled: tuple[str, ...]) -> Array:
    """The values of --unlabelled, where the truth is numbers."""
    try:
        return np.array(unlabelled, float)
    except ValueError as error:
        raise OptionError("the labels are numbers, so --unlabelled takes numbers") from error
