"""Commands as Python functions, whose signatures come from their declarations."""

import inspect
import textwrap
import typing
from collections.abc import Callable, Iterator
from functools import cache
from inspect import Parameter
from pathlib import Path
from typing import Any, Literal, get_origin

from pydantic.fields import FieldInfo

from specflow.commands.command import Command
from specflow.errors import OptionError
from specflow.field_kinds import alternatives, choices, flag_fields, positional_fields
from specflow.keywords import as_keywords

_HINTS: dict[Any, str] = {bool: "bool", int: "int", float: "float", str: "str", Path: "PathLike"}


class _Shown(str):
    """Text that `inspect` shows in a signature without quotes."""

    def __repr__(self) -> str:
        return str(self)


@cache
def as_function(command: type[Command]) -> Callable[..., Any]:
    """A command as a Python function, which returns its outcome."""
    positional = positional_fields(command)

    def function(*arguments: Any, **options: Any) -> Any:
        if len(arguments) > len(positional):
            raise OptionError(f"{command.name} takes these arguments: {', '.join(positional)}")
        return command(**dict(zip(positional, arguments, strict=False)), **options).run()

    described = (
        textwrap.fill(f"{name}: {as_keywords(field.description)}", 96, subsequent_indent="    ")
        for name, field, _ in _fields(command)
        if field.description
    )
    function.__name__ = function.__qualname__ = command.name.replace("-", "_")
    function.__module__ = "specflow"
    function.__doc__ = "\n".join([as_keywords(inspect.getdoc(command) or ""), "", *described])
    vars(function)["__signature__"] = signature(command)
    return function


def signature(command: type[Command]) -> inspect.Signature:
    parameters = [
        Parameter(name, kind, default=_default(field), annotation=_Shown(_hint(field)))
        for name, field, kind in _fields(command)
    ]
    outcome = typing.get_type_hints(command.run).get("return", Parameter.empty)
    return inspect.Signature(parameters, return_annotation=outcome)


def _fields(command: type[Command]) -> Iterator[tuple[str, FieldInfo, Any]]:
    arguments = positional_fields(command)
    yield from ((name, field, Parameter.POSITIONAL_OR_KEYWORD) for name, field in arguments.items())
    keywords: dict[str, FieldInfo] = {}
    for options in (command, *command.extra_options()):
        keywords |= {n: f for n, f in flag_fields(options).items() if n not in keywords}
    fields = command.model_fields
    keywords |= {name: fields[name] for name in ("stages", "progress") if name in fields}
    yield from ((n, f, Parameter.KEYWORD_ONLY) for n, f in keywords.items() if n not in arguments)


def _default(field: FieldInfo) -> Any:
    return Parameter.empty if field.is_required() else field.default


def _hint(field: FieldInfo) -> str:
    """The type that a caller may give. An option that converts its value takes many."""
    kinds = list(alternatives(field.annotation))
    if choices(field):
        hint = f"Literal{choices(field)}"
    elif all(get_origin(kind) is not Literal and kind in _HINTS for kind in kinds):
        hint = " | ".join(_HINTS[kind] for kind in kinds)
    else:
        return "Any"
    return f"{hint} | None" if field.default is None else hint
