"""The stages after each `!`."""

import inspect
from collections.abc import Sequence

import click

from specflow.cli.parameters import given_values, parameters_of
from specflow.errors import OptionError
from specflow.pipeline.calls import StageCall
from specflow.pipeline.stage import PassFiles
from specflow.registry.discovery import registry

HELP_FLAGS = ["-h", "--help"]


def split_chain(words: Sequence[str]) -> tuple[list[str], list[list[str]]]:
    """The command's own words, and those of each stage."""
    parts: list[list[str]] = [[]]
    for word in words:
        if word == "!":
            parts.append([])
        else:
            parts[-1].append(word)
    if not all(parts[1:]):
        raise OptionError("a stage's name must follow each `!`; `specflow stages` lists them")
    return parts[0], parts[1:]


def stray_stage(words: Sequence[str]) -> str:
    """The remedy, if words that could not be parsed hold a stage's name without its `!`."""
    names = [word for word in words if word in registry.stages.names()]
    return f"\nIf {names[0]} is meant as a stage, put `!` before it." if names else ""


def stage_command(name: str) -> click.Command:
    stage = registry.stages[name]
    parameters = parameters_of(stage, PassFiles)
    for each in parameters[len(parameters_of(stage)) :]:
        # Only a plan shows whether a stage makes a first pass, so `run --help` explains these.
        assert isinstance(each, click.Option)
        each.hidden = True
    return click.Command(name, params=parameters, help=inspect.getdoc(stage))


def parse_stage(words: Sequence[str]) -> StageCall:
    """One stage from its name and flags. With --help, prints that and exits."""
    name, *flags = words
    command = stage_command(name)
    try:
        context = command.make_context(f"! {name}", list(flags), help_option_names=HELP_FLAGS)
        declarations = PassFiles, registry.stages[name]
        given = [given_values(context.params, each) for each in declarations]
        return StageCall(name, given[0] | given[1])
    except click.UsageError as error:
        raise OptionError(
            f"{name}: {error.format_message()}\n`specflow run ! {name} --help` lists its options; "
            f"those of the command go before the first `!`.{stray_stage(flags)}"
        ) from None
