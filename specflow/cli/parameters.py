"""click's parameters, derived from option declarations. Values stay text until pydantic checks."""

import inspect
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import click
from pydantic.fields import FieldInfo

from specflow.commands.catalogue import positional_fields, takes_many
from specflow.options import Options, flag, hint


def _plain_types(annotation: Any) -> Iterator[Any]:
    """The alternatives in an annotation, without None or `Annotated`."""
    origin = get_origin(annotation)
    if origin is Annotated:
        yield from _plain_types(get_args(annotation)[0])
    elif origin in (Union, types.UnionType):
        for alternative in get_args(annotation):
            yield from _plain_types(alternative)
    elif annotation is not types.NoneType:
        yield annotation


def _choices(field: FieldInfo) -> list[Any]:
    kinds = list(_plain_types(field.annotation))
    if all(get_origin(kind) is Literal for kind in kinds):
        return [choice for kind in kinds for choice in get_args(kind)]
    return []


def is_switch(field: FieldInfo) -> bool:
    return list(_plain_types(field.annotation)) == [bool]


def metavar(field: FieldInfo) -> str:
    """What stands for an option's value in help."""
    if given := hint(field, "metavar"):
        return str(given)
    if choices := _choices(field):
        return "|".join(map(str, choices))
    kind = next(_plain_types(field.annotation))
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


class _Text(click.ParamType):  # type: ignore[type-arg]
    """Text that completes as a choice or a file, and that picks a choice in any letter case."""

    name = "text"

    def __init__(self, field: FieldInfo) -> None:
        self.choices = {str(choice).lower(): choice for choice in _choices(field)}

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        return self.choices.get(str(value).lower(), value)

    def shell_complete(self, ctx: Any, param: Any, incomplete: str) -> Any:
        kind = click.Choice(list(self.choices)) if self.choices else click.Path()
        return kind.shell_complete(ctx, param, incomplete)


def _option(name: str, field: FieldInfo) -> click.Option:
    default = default_text(field)
    shown = default if default == "required" else f"default: {default}"
    text = f"{field.description or ''}  [{shown}]" if default else field.description
    if is_switch(field):
        spelling = flag(name) if field.default is False else f"{flag(name)}/{flag('no_' + name)}"
        return click.Option([spelling, name], is_flag=True, default=None, help=text)
    spellings = dict.fromkeys(filter(None, [hint(field, "short"), flag(name), flag(name).lower()]))
    return click.Option(
        [*spellings, name.lower()],
        type=_Text(field),
        nargs=hint(field, "words") or 1,
        multiple=True,  # so that a repeat can be refused, where click would keep the last
        metavar=metavar(field),
        help=text,
    )


def shown_fields(options: type[Options]) -> dict[str, FieldInfo]:
    """The fields that are flags: the declaration's own first, then those of each base."""
    hidden = {"stages", "extras", "estimator", "progress", *positional_fields(options)}
    declared = (name for base in options.__mro__ for name in inspect.get_annotations(base))
    fields = options.model_fields
    return {name: fields[name] for name in declared if name in fields and name not in hidden}


def parameters_of(*declarations: type[Options]) -> list[click.Parameter]:
    """Arguments and options. Where several declare one name, the first is shown."""
    parameters: dict[str, click.Parameter] = {}
    for options in declarations:
        for name in positional_fields(options):
            field = options.model_fields[name]
            many = takes_many(options, name)
            parameters[name] = click.Argument(
                [name],
                type=_Text(field),
                nargs=-1 if many else 1,
                required=field.is_required(),
                metavar=hint(field, "metavar"),
            )
        for name, field in shown_fields(options).items():
            parameters.setdefault(name, _option(name, field))
    return list(parameters.values())


def given_values(parsed: Mapping[str, Any], options: type[Options]) -> dict[str, Any]:
    """Those of click's values that the user gave and that `options` declares."""
    given = {}
    for name, field in options.model_fields.items():
        value = parsed.get(name.lower())
        if isinstance(value, tuple) and value and not hint(field, "positional"):
            if len(value) > 1:
                raise click.UsageError(f"{flag(name)} is given {len(value)} times; give it once")
            value = value[0]
        if value not in (None, ()):
            given[name] = value
    return given
