"""Turns words into a command, runs it, and reports the outcome or the error."""

import errno
import gc
import importlib.util
import inspect
import json
import math
import sys
import warnings
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import click

from specflow.cli.chain import HELP_FLAGS, parse_stage, split_chain, stage_command, stray_stage
from specflow.cli.parameters import given_values, parameters_of
from specflow.commands.catalogue import command_names, find_command
from specflow.commands.command import Command
from specflow.commands.train import Train
from specflow.errors import OptionError, SpecflowError, SpecflowWarning, without_secrets
from specflow.interrupts import signals_as_interrupts
from specflow.keywords import at_command_line
from specflow.learning.estimator import Estimator
from specflow.options import Options
from specflow.registry.discovery import registry
from specflow.version import __version__

_INTERRUPTED = 130
_BAD_PATH = {errno.EACCES, errno.ELOOP, errno.ENAMETOOLONG, errno.ENOENT, errno.ENOTDIR}


class _Choices(click.Group):
    """Subcommands that are built only when they are used."""

    def __init__(
        self,
        names: Callable[[], list[str]],
        declaration: Callable[[str], type[Options]],
        build: Callable[[str], click.Command],
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        self.names, self.declaration, self.build = names, declaration, build

    def list_commands(self, ctx: click.Context) -> list[str]:
        return self.names()

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        is_completing = ctx.resilient_parsing
        return None if is_completing and cmd_name not in self.names() else self.build(cmd_name)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if "!" not in args:
            return super().resolve_command(ctx, args)
        # Only the shell's completion gets here; `main` takes the stages off first.
        stages = _Choices(registry.stages.names, registry.stages.__getitem__, stage_command)
        return "!", stages, args[len(args) - args[::-1].index("!") :]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Estimators" if self.name == Train.name else "Commands"):
            formatter.write_dl([(name, self.declaration(name).summary()) for name in self.names()])


def _runnable(command: type[Command], estimator: type[Estimator] | None = None) -> click.Command:
    declarations = [command, *command.extra_options()]

    @click.pass_context
    def execute(context: click.Context, /, as_json: bool, **parsed: Any) -> int:
        values = {k: v for each in declarations for k, v in given_values(parsed, each).items()}
        if estimator:
            values["estimator"] = estimator.name
            values["estimator_options"] = own = given_values(parsed, estimator)
            (values if estimator.owns_target(own.get("target")) else own).pop("target", None)
        if context.obj:
            if "stages" not in command.model_fields:
                raise OptionError(f"{command.name} takes no stages")
            values["stages"] = context.obj
        if "progress" in command.model_fields:
            values["progress"] = True
        try:
            outcome = command(**values).run()
        except KeyboardInterrupt as interrupt:  # click would turn it into an error of its own
            _report("interrupted", interrupt)
            return _INTERRUPTED
        print(json.dumps(_strict(outcome.figures()), indent=2) if as_json else outcome)
        return int(getattr(outcome, "exit_status", 0))

    as_json = click.Option(["--json", "as_json"], is_flag=True, help="Print the result as JSON.")
    shown = estimator or command
    return click.Command(
        shown.name,
        callback=execute,
        params=[*parameters_of(shown, *declarations), as_json],
        help=inspect.getdoc(shown),
        epilog="Stages follow `!`; `specflow stages` lists them."
        * ("stages" in command.model_fields),
    )


def _strict(value: Any) -> Any:
    """Figures as strict JSON, which has neither NaN nor NumPy's types."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _command(name: str) -> click.Command:
    command = find_command(name)
    if command is Train:
        return _Choices(
            registry.estimators.names,
            registry.estimators.__getitem__,
            lambda name: _runnable(Train, registry.estimators[name]),
            name=name,
            help=inspect.getdoc(Train),
            subcommand_metavar="ESTIMATOR INPUT... [OPTIONS] [! STAGE]...",
        )
    return _runnable(command)


def application() -> click.Command:
    group = _Choices(
        command_names,
        find_command,
        _command,
        name="specflow",
        help="Process spectral imagery of any size: calibrate it, estimate reflectance, classify.",
        context_settings={"help_option_names": HELP_FLAGS, "max_content_width": 100},
    )
    return click.version_option(__version__, message="specflow %(version)s")(group)


def _report(text: str, error: BaseException) -> None:
    print(
        f"specflow: {without_secrets(text)}",
        *getattr(error, "__notes__", ()),
        sep="\n",
        file=sys.stderr,
    )


def _show_warnings() -> None:
    shown: set[str] = set()

    def show(message: Warning | str, *details: Any, **more: Any) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            print(f"note: {message}", file=sys.stderr)

    warnings.simplefilter("always", SpecflowWarning)
    warnings.showwarning = show


def main(arguments: Sequence[str] | None = None, *, is_whole_process: bool = False) -> int:
    """Run the command line, and return its exit status."""
    with signals_as_interrupts(), warnings.catch_warnings(), at_command_line():
        _show_warnings()
        try:
            # rasterio and numba spend a tenth of a second on importing these just to look for them.
            if is_whole_process and all(plugin.is_built_in for plugin in registry.listed):
                _postpone_import("boto3")
                _postpone_import("scipy.linalg.cython_blas")
            own, chain = split_chain(sys.argv[1:] if arguments is None else arguments)
            stages = tuple(map(parse_stage, chain))
            return int(application().main(own, "specflow", standalone_mode=False, obj=stages) or 0)
        except click.exceptions.Exit as done:
            return done.exit_code
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            return error.exit_code
        except click.ClickException as error:
            _report(f"error: {error.format_message()}{stray_stage(own)}", error)
            return error.exit_code
        except (click.Abort, KeyboardInterrupt):
            return _INTERRUPTED
        except SpecflowError as error:
            _report(f"error: {error}", error)
            return error.exit_status
        except OSError as error:
            is_named = error.filename and error.strerror
            _report(f"error: {f'{error.filename}: {error.strerror}' if is_named else error}", error)
            return 2 if error.errno in _BAD_PATH else 1
        except MemoryError as error:
            _report("error: out of memory; lower --memory or --workers", error)
            return 1


def _postpone_import(name: str) -> None:
    """Let `import name` cost nothing until the module is used.

    A submodule that is imported first would be loaded twice, so this is not for others' code.
    """
    if name in sys.modules or not (spec := importlib.util.find_spec(name.partition(".")[0])):
        return
    stand_in = sys.modules[name] = ModuleType(name)
    stand_in.__spec__ = spec

    def attribute(wanted: str) -> Any:
        if sys.modules.get(name) is stand_in:
            del sys.modules[name]
        return getattr(importlib.import_module(name), wanted)

    vars(stand_in)["__getattr__"] = attribute


def program() -> int:
    """`main`, in a process of its own."""
    # Imports make hundreds of thousands of objects that live to the end. Searching them for
    # cycles, on the way and at exit, would take a third of a short job.
    gc.freeze()
    gc.set_threshold(100_000, 20, 20)
    try:
        return main(is_whole_process=True)
    finally:
        gc.freeze()
