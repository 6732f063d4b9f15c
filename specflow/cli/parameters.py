"""click's parameters, derived from option declarations. Values stay text until pydantic checks."""

from collections.abc import Mapping
from typing import Any

import click
from pydantic.fields import FieldInfo

from specflow.field_kinds import (
    choices,
    default_text,
    flag_fields,
    is_switch,
    metavar,
    positional_fields,
    takes_many,
)
from specflow.options import Options, flag, hint


class _Text(click.ParamType):  # type: ignore[type-arg]
    """Text that completes as a choice or a file, and that picks a choice in any letter case."""

    name = "text"

    def __init__(self, field: FieldInfo) -> None:
        self.choices = {str(choice).lower(): choice for choice in choices(field)}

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


def parameters_of(*declarations: type[Options]) -> list[click.Parameter]:
    """Arguments and options. Where several declare one name, the first is shown."""
    parameters: dict[str, click.Parameter] = {}
    for options in declarations:
        for name, field in positional_fields(options).items():
            parameters[name] = click.Argument(
                [name],
                type=_Text(field),
                nargs=-1 if takes_many(field) else 1,
                required=field.is_required(),
                metavar=hint(field, "metavar"),
            )
        for name, field in flag_fields(options).items():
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
