"""Every command by name: the core's and the plugins'."""

from specflow.commands.command import Command
from specflow.commands.evaluate import Evaluate
from specflow.commands.info import Info
from specflow.commands.listings import Plugins, Stages
from specflow.commands.run import Run
from specflow.commands.sample import Sample
from specflow.commands.train import Train
from specflow.errors import OptionError, PluginError
from specflow.options import suggest
from specflow.registry.discovery import registry

CORE_COMMANDS: dict[str, type[Command]] = {
    command.name: command for command in (Info, Run, Train, Evaluate, Sample, Stages, Plugins)
}


def command_names() -> list[str]:
    return list(dict.fromkeys([*CORE_COMMANDS, *registry.commands.names()]))


def find_command(name: str) -> type[Command]:
    if name in CORE_COMMANDS:
        for _, _, rival in registry.commands.loaded(name):
            raise PluginError(f"the command {name!r} is offered by specflow itself and by {rival}")
        return CORE_COMMANDS[name]
    if name not in registry.commands:
        raise OptionError(f"unknown command {name!r}; {suggest(name, command_names())}")
    return registry.commands[name]
