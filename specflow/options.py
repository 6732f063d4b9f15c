"""Options are declared once, as fields; validation, flags and the reference derive from them."""

import difflib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any, ClassVar, get_args

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
)
from pydantic.fields import FieldInfo

from specflow import limits
from specflow.errors import OptionError, SpecflowError
from specflow.remote import RemotePath, as_path, is_url

__all__ = [
    "Integers",
    "Names",
    "Numbers",
    "Options",
    "OutputFile",
    "Wavelengths",
    "Words",
    "as_items",
    "flag",
    "locate",
    "suggest",
]

_base_folder: ContextVar[Path | None] = ContextVar("base_folder", default=None)


def option(
    default: Any,
    description: str,
    *,
    per_capture: bool = False,
    positional: bool = False,
    short: str | None = None,
    metavar: str | None = None,
    words: int = 1,
    **constraints: Any,
) -> Any:
    """Declare an option; a `default` of `...` makes it required.

    `per_capture` marks a value that belongs to one capture (a dark frame, an integration time),
    and so may differ between training and prediction. `positional`, `short`, `metavar` and `words`
    (how many values follow the flag) shape the command line. `constraints` are pydantic's: `gt=0`.
    """
    hints: dict[str, Any] = {
        "per_capture": per_capture,
        "positional": positional,
        "short": short,
        "metavar": metavar,
        "words": words,
    }
    return Field(default, description=description, json_schema_extra=hints, **constraints)


def hint(field: FieldInfo, name: str) -> Any:
    """What `option` was told about a field, or None."""
    extra = field.json_schema_extra
    return extra.get(name) if isinstance(extra, dict) else None


def flag(field_name: str) -> str:
    """The command line's spelling of an option."""
    return "--" + field_name.replace("_", "-")


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown `word`: the nearest known one, or all of them."""
    names = sorted(known)
    if near := difflib.get_close_matches(word.lower(), names, n=1):
        return f"did you mean {near[0]}?"
    return f"choose from {', '.join(names)}" if names else "there are none"


class Options(BaseModel):
    """A frozen set of validated options. Bad values raise `OptionError`."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        defer_build=True,  # start-up declares many of these and uses few
        protected_namespaces=(),
    )

    name: ClassVar[str] = ""

    def __init__(self, /, **values: Any) -> None:
        if foreign := values.keys() - type(self).model_fields.keys():
            for name in foreign & self.option_names():
                values["extras"] = {**values.get("extras", {}), name: values.pop(name)}
        for name, field in type(self).model_fields.items():
            # pydantic would make a local path of it.
            if is_url(values.get(name)) and _takes_path(field.annotation):
                values[name] = locate(values[name])
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise _explain(type(self), error) from None

    @classmethod
    def summary(cls) -> str:
        """The first line of the docstring."""
        return (cls.__doc__ or "").strip().partition("\n")[0]

    @classmethod
    def extra_options(cls) -> list[type["Options"]]:
        """Other declarations whose options this takes too, unchecked, in a field `extras`."""
        return []

    @classmethod
    def option_names(cls) -> set[str]:
        return {name for each in (cls, *cls.extra_options()) for name in each.model_fields}

    def values_for(self, other: type["Options"]) -> dict[str, Any]:
        """The options that were given here and that `other` takes too."""
        given = {name: value for name, value in self if name in self.model_fields_set}
        given |= given.pop("extras", {})
        return {name: given[name] for name in given.keys() & other.option_names()}

    @field_validator("*")
    @classmethod
    def _locate_paths(cls, value: Any) -> Any:
        if isinstance(value, tuple) and value and isinstance(value[0], Path):
            return tuple(locate(path) for path in value)
        return locate(value) if isinstance(value, Path) else value


def _takes_path(annotation: Any) -> bool:
    return annotation is Path or any(map(_takes_path, get_args(annotation)))


def _explain(options: type[Options], error: ValidationError) -> SpecflowError:
    problems = error.errors()
    # A misspelt option also shows up as a missing one, and is the better clue.
    problem = next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])
    for each in problems:
        if isinstance(cause := each.get("ctx", {}).get("error"), SpecflowError):
            return cause
    owner = f"{options.name}: " if options.name else ""
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if not problem["loc"]:
        return OptionError(owner + reason)
    culprit = flag(str(problem["loc"][0]))
    if problem["type"] == "extra_forbidden":
        known = map(flag, options.option_names())
        return OptionError(f"{owner}unknown option {culprit}; {suggest(culprit, known)}")
    if problem["type"] == "missing" and len(problem["loc"]) == 1:
        return OptionError(f"{owner}{culprit} is required")
    return OptionError(f"{owner}{culprit} cannot be {problem['input']!r:.60}: {reason}")


@contextmanager
def relative_to(folder: Path | None) -> Iterator[None]:
    """Within this block, options that are relative paths start from `folder`."""
    token = _base_folder.set(folder.absolute() if folder else None)
    try:
        yield
    finally:
        _base_folder.reset(token)


def locate(path: str | os.PathLike[str]) -> Path:
    """The file that an option names: in a pipeline file, relative to that file."""
    base, given = _base_folder.get(), as_path(path)
    if base and isinstance(given, RemotePath):
        raise OptionError(
            f"{given} is named in a file, and such a URL is never contacted; give that stage on "
            "the command line, or name a local copy"
        )
    return base / given if base else given


def as_items(value: Any) -> Any:
    """Comma-separated text, an array or one value, as a list."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    if isinstance(value, np.ndarray):
        return np.atleast_1d(value).tolist()
    return list(value) if isinstance(value, list | tuple | range) else [value]


def _as_words(value: Any) -> list[str]:
    return [str(item).strip() for item in as_items(value)]


def _as_wavelengths(value: Any) -> Any:
    if not (isinstance(value, str) and ":" in value):
        return as_items(value)
    try:
        start, stop, step = (float(part) for part in value.split(":"))
        count = int((stop - start) / step + 1e-9) + 1
    except (ValueError, ArithmeticError):
        raise ValueError("write START:STOP:STEP in nanometres, such as 400:700:10") from None
    if not 0 < count <= limits.BANDS:
        raise ValueError(f"the range must hold between 1 and {limits.BANDS} wavelengths")
    return (start + step * np.arange(count)).round(9).tolist()


def _existing(path: Path) -> Path:
    limits.require_file(locate(path))
    return path


Numbers = Annotated[tuple[float, ...], BeforeValidator(as_items)]
Integers = Annotated[tuple[int, ...], BeforeValidator(as_items)]
Names = Annotated[tuple[str, ...], BeforeValidator(as_items)]
Words = Annotated[tuple[str, ...], BeforeValidator(_as_words)]
"""Like `Names`, for a list in which numbers stand beside names."""
Wavelengths = Annotated[tuple[Annotated[float, Field(gt=0)], ...], BeforeValidator(_as_wavelengths)]
InputFile = Annotated[Path, AfterValidator(_existing)]
OutputFile = Annotated[Path | None, Field(exclude=True)]
"""A file that a stage may write, which is neither one of its inputs nor a part of its history."""
