"""What an option's annotation means for the command line, the reference and the schema."""

import inspect
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from specflow.options import Options, hint

_NOT_FLAGS = {"stages", "extras", "estimator", "estimator_options", "progress"}


def alternatives(annotation: Any) -> Iterator[Any]:
    """The types that an annotation allows, without None or `Annotated`."""
    origin = get_origin(annotation)
    if origin is Annotated:
        yield from alternatives(get_args(annotation)[0])
    elif origin in (Union, types.UnionType):
        for alternative in get_args(annotation):
            yield from alternatives(alternative)
    elif annotation is not types.NoneType:
        yield annotation


def choices(field: FieldInfo) -> list[Any]:
    """Every value that the option may have, if it is one of a few."""
    kinds = list(alternatives(field.annotation))
    if all(get_origin(kind) is Literal for kind in kinds):
        return [choice for kind in kinds for choice in get_args(kind)]
    return []


def is_switch(field: FieldInfo) -> bool:
    return list(alternatives(field.annotation)) == [bool]


def metavar(field: FieldInfo) -> str:
    """What stands for an option's value in help."""
    if given := hint(field, "metavar"):
        return str(given)
    if choices(field):
        return "|".join(map(str, choices(field)))
    kind = next(alternatives(field.annotation))
    if get_origin(kind) is tuple:
        return "A,B,..."
    return {int: "N", float: "NUMBER", str: "TEXT"}.get(kind, "FILE")


def default_text(field: FieldInfo) -> str:
    """An option's default as it would be typed, or nothing if it has none worth showing."""
    if field.is_required():
        return "required"
    default = field.default
    if is_switch(field):
        return "on" if default else ""
    if isinstance(default, tuple):
        return ",".join(map(str, default))
    return str(default) if isinstance(default, str | int | float | Path) else ""


def takes_many(field: FieldInfo) -> bool:
    """Whether a positional field takes any number of arguments."""
    return str(hint(field, "metavar")).endswith("...")


def positional_fields(options: type[Options]) -> dict[str, FieldInfo]:
    """The arguments, in order."""
    fields = [item for item in options.model_fields.items() if hint(item[1], "positional")]
    return dict(sorted(fields, key=lambda item: takes_many(item[1])))


def flag_fields(options: type[Options]) -> dict[str, FieldInfo]:
    """The fields that are flags: the declaration's own first, then those of each base."""
    hidden = _NOT_FLAGS | positional_fields(options).keys()
    declared = (name for base in options.__mro__ for name in inspect.get_annotations(base))
    fields = options.model_fields
    return {name: fields[name] for name in declared if name in fields and name not in hidden}
