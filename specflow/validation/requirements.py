"""Conditions on an evaluation's figures, such as `accuracy>=0.8`."""

import operator
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, InstanceOf

from specflow.errors import OptionError
from specflow.options import as_items, suggest

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CONDITION = re.compile(r"([^<>]{1,200})([<>]=?)\s*(-?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(%?)")


class Requirement(NamedTuple):
    """A figure, by its dotted path in the JSON, against a limit."""

    figure: str
    comparison: str
    limit: float

    def check(self, figures: Mapping[str, Any]) -> dict[str, Any]:
        """The figure's value, and whether it meets the condition. A missing value meets none."""
        numbers = dict(_numbers(figures))
        if self.figure not in numbers:
            raise OptionError(
                f"--require names {self.figure!r}, which is no figure of this model; "
                f"{suggest(self.figure, numbers)}"
            )
        value = numbers[self.figure]
        if self.figure.endswith(("accuracy", "users", "producers")) and self.limit > 1:
            raise OptionError(f"--require: {self.figure} is at most 1; write {self.limit:g}%")
        is_met = value is not None and bool(_COMPARISONS[self.comparison](value, self.limit))
        condition = f"{self.figure}{self.comparison}{self.limit:g}"
        return {"condition": condition, "value": value, "met": is_met}


def _numbers(figures: Mapping[str, Any], path: str = "") -> Iterator[tuple[str, float | None]]:
    for name, value in figures.items():
        if isinstance(value, Mapping):
            yield from _numbers(value, f"{path}{name}.")
        elif isinstance(value, int | float | None):
            yield path + name, value


def _parse(text: Any) -> Requirement:
    if isinstance(text, Requirement):
        return text
    if not (found := _CONDITION.fullmatch(str(text).strip())):
        raise ValueError("write conditions in quotes, such as 'accuracy>=0.8' or 'de2000.mean<2'")
    figure, comparison, limit, percent = found.groups()
    return Requirement(figure.strip(), comparison, float(limit) / (100 if percent else 1))


Requirements = Annotated[
    tuple[InstanceOf[Requirement], ...],
    BeforeValidator(lambda value: [_parse(item) for item in as_items(value)]),
]
