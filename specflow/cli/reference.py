"""Prints the manual's reference page from the declarations: `python -m specflow.cli.reference`."""

import importlib
import inspect
import pkgutil
from collections.abc import Iterable, Iterator, Mapping
from types import ModuleType

from pydantic.fields import FieldInfo

import specflow
from specflow.api.scenes import SceneOptions
from specflow.commands.catalogue import command_names, find_command
from specflow.engine.writing import WriteOptions
from specflow.field_docs import field_docs
from specflow.field_kinds import default_text, flag_fields, is_switch, metavar, positional_fields
from specflow.options import Options, flag, hint
from specflow.registry.discovery import registry
from specflow.sampling.gather import SampleOptions
from specflow.validation.evaluation import ScoreOptions

_SHARED: dict[str, type[Options]] = {
    "Inputs": SceneOptions,
    "Truth": SampleOptions,
    "Scoring": ScoreOptions,
    "Running": WriteOptions,
}

_OPENING = """# Reference

[Commands](#commands) · [Shared options](#shared-options) · [Stages](#stages) ·
[Estimators](#estimators) · [Output formats](#output-formats) · [Kernels](#kernels) ·
[Sensors](#sensors) · [Python](#python)

Generated from the declarations by `make docs`.

- In Python and in pipeline files, `--integration-time` is `integration_time`.
- Every command takes `--json`, and `-o` is short for `--output`.
- `train` also takes its estimator's options, and `run` those of its output's format.
- A switch that is on by default, or is chosen for you, has an opposite such as `--no-log`.
- An estimator's parameter with no default is chosen by cross-validation, unless its row says how.
- An option marked † belongs to one capture, so it may differ between training and prediction.
"""

_PYTHON = """## Python

The public API is the names below, and each command as a function, such as `sf.select_bands`.
`help()` has the details. [The Python guide](guides/python.md) shows those for everyday use; the
packages are mostly for plugins, as in `from specflow.colour import xyz_to_lab`.
"""
_CONTRACTS = (
    specflow.Step,
    specflow.FirstPass,
    specflow.RasterSpec,
    specflow.Kernel,
    specflow.Source,
    specflow.Estimator,
    specflow.Model,
)


def _table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> Iterator[str]:
    lines = [
        "| " + " | ".join(c.replace("|", "\\|") for c in row) + " |" for row in (header, *rows)
    ]
    if len(lines) > 1:
        yield "\n".join([lines[0], "|---" * len(list(header)) + "|", *lines[1:], ""])


def _options(fields: Mapping[str, FieldInfo]) -> Iterator[str]:
    rows = [
        (
            f"`{flag(name)}{'' if is_switch(field) else ' ' + metavar(field)}`"
            + " †" * bool(hint(field, "per_capture")),
            field.description or "",
            default_text(field),
        )
        for name, field in fields.items()
    ]
    return _table(("Option", "Meaning", "Default"), rows)


def _declaration(options: type[Options], heading: str) -> Iterator[str]:
    yield f"### {heading}\n\n{inspect.getdoc(options)}\n"
    groups = {title: shared for title, shared in _SHARED.items() if issubclass(options, shared)}
    elsewhere = {name for shared in groups.values() for name in shared.model_fields}
    yield from _options({n: f for n, f in flag_fields(options).items() if n not in elsewhere})
    if groups:
        yield f"Also: {', '.join(f'[{title.lower()}](#{title.lower()})' for title in groups)}.\n"


def _first_line(value: object) -> str:
    own = inspect.isclass(value) or inspect.isfunction(value)
    is_ours = own and value.__module__.startswith("specflow")
    return (value.__doc__ or "").strip().partition("\n")[0] if is_ours else ""


def _parts() -> Iterator[str]:
    yield _OPENING
    yield "## Commands\n"
    for command in map(find_command, command_names()):
        arguments = [metavar(field) for field in positional_fields(command).values()]
        words = [command.name, *["ESTIMATOR"] * (command.name == "train"), *arguments]
        yield from _declaration(command, f"`specflow {' '.join(words)}`")
    yield "## Shared options\n"
    seen: set[str] = set()
    for title, shared in _SHARED.items():
        yield f"### {title}\n"
        fields = {
            n: f for o in (shared, *shared.extra_options()) for n, f in flag_fields(o).items()
        }
        yield from _options({name: field for name, field in fields.items() if name not in seen})
        seen |= fields.keys()
    for title, catalogue in (("Stages", registry.stages), ("Estimators", registry.estimators)):
        yield f"## {title}\n"
        for declared in catalogue:
            yield from _declaration(declared, f"`{declared.name}`")
    yield "## Output formats\n"
    for writer in registry.writers:
        yield from _declaration(writer, f"{writer.name} ({', '.join(writer.suffixes)})")
    yield "## Kernels\n"
    kernels = [(f"`{k.name}`", k.summary(), ", ".join(k.defaults)) for k in registry.kernels]
    yield from _table(("Kernel", "Function", "Parameters"), kernels)
    yield "## Sensors\n"
    sensors = [
        (f"`{s.name}`", s.description, ", ".join(f"{b.name} {b.wavelength:g}" for b in s.bands))
        for s in registry.sensors
    ]
    yield from _table(("Sensor", "What it is", "Band centres, nm"), sensors)
    yield _PYTHON
    yield from _names(specflow, "sf.")
    for contract in _CONTRACTS:
        yield f"### Fields of `sf.{contract.__name__}`\n"
        yield from _table(
            ("Field", "Meaning"), ((f"`{n}`", t) for n, t in field_docs(contract).items())
        )
    for found in pkgutil.iter_modules(specflow.__path__, "specflow."):
        if found.name not in ("specflow.__main__", "specflow.cli"):
            package = importlib.import_module(found.name)
            if "__all__" in vars(package):
                yield f"### `{found.name}`\n\n{package.__doc__}\n"
                yield from _names(package)


def _names(module: ModuleType, prefix: str = "") -> Iterator[str]:
    rows = [(f"`{prefix}{name}`", _first_line(vars(module)[name])) for name in module.__all__]
    yield from _table(("Name", "What it is"), [row for row in rows if row[1]])
    if others := [name for name, text in rows if not text]:
        yield f"Types for fields, and the rest: {', '.join(others)}.\n"


def reference() -> str:
    return "\n".join(_parts())


if __name__ == "__main__":
    print(reference(), end="")
