"""Every command by name: the core's and the plugins'."""

from collections.abc import Callable
from typing import Any

from specflow.commands.command import Command
from specflow.commands.evaluate import Evaluate
from specflow.commands.info import Info
from specflow.commands.listings import Plugins, Stages
from specflow.commands.run import Run
from specflow.commands.sample import Sample
from specflow.commands.train import Train
from specflow.errors import OptionError, PluginError
from specflow.field_kinds import positional_fields
from specflow.options import suggest
from specflow.registry.discovery import registry

CORE_COMMANDS: dict[str, type[Command]] = {
    command.name: command for command in (Info, Run, Train, Evaluate, Sample, Stages, Plugins)
}


def command_names() -> list[str]:
    return list(dict.fromkeys([*CORE_COMMANDS, *registry.commands.names()]))


def find_command(name: str) -> type[Command]:
    if name in CORE_COMMANDS and name in registry.commands:
        offender = registry.commands.provider(name)
        raise PluginError(f"the command {name!r} is offered by specflow itself and by {offender}")
    if name not in command_names():
        raise OptionError(f"unknown command {name!r}; {suggest(name, command_names())}")
    return CORE_COMMANDS.get(name) or registry.commands[name]


def as_function(command: type[Command]) -> Callable[..., Any]:
    """A command as a Python function, which returns its outcome."""

    def function(*arguments: Any, **options: Any) -> Any:
        positional = positional_fields(command)
        if len(arguments) > len(positional):
            raise OptionError(f"{command.name} takes these arguments: {', '.join(positional)}")
        extra = {name for each in command.extra_options() for name in each.model_fields}
        if extras := {name: options.pop(name) for name in extra & options.keys()}:
            options["extras"] = extras
        return command(**dict(zip(positional, arguments, strict=False)), **options).run()

    described = (f"{n}: {f.description}" for n, f in command.model_fields.items() if f.description)
    function.__name__ = function.__qualname__ = command.name.replace("-", "_")
    function.__doc__ = "\n".join([command.__doc__ or "", "", *described])
    return function
