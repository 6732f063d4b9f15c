"""Prints the commands' signatures for type checkers: `python -m specflow.cli.stubs`."""

import textwrap
from collections.abc import Iterator
from inspect import Parameter
from typing import get_args

import specflow
from specflow.commands.catalogue import command_names, find_command
from specflow.commands.functions import signature

_OPENING = '''"""The commands as functions. Generated from their declarations by `make docs`."""

import os
from typing import Any, Literal, TypeAlias

{imports}

_Path: TypeAlias = str | os.PathLike[str]
'''


def _parameters(parameters: list[Parameter]) -> Iterator[str]:
    is_keyword = False
    for each in parameters:
        if each.kind is Parameter.KEYWORD_ONLY and not is_keyword:
            is_keyword = True
            yield "*"
        default = "" if each.default is Parameter.empty else " = ..."
        yield f"{each.name}: {each.annotation.replace('PathLike', '_Path')}{default}"


def stubs() -> str:
    modules, definitions = set(), []
    for command in command_names():
        if (name := command.replace("-", "_")) in specflow.__all__:
            continue
        declared = signature(find_command(command))
        outcomes = get_args(declared.return_annotation) or [declared.return_annotation]
        modules |= {outcome.__module__ for outcome in outcomes}
        # Lines break between parameters only.
        words = (text.replace(" ", "\0") for text in _parameters([*declared.parameters.values()]))
        lines = textwrap.wrap(", ".join(words), 96, break_long_words=False, break_on_hyphens=False)
        listed = textwrap.indent("\n".join(lines), "    ").replace("\0", " ")
        returns = " | ".join(f"{each.__module__}.{each.__qualname__}" for each in outcomes)
        definitions.append(f"def {name}(\n{listed}\n) -> {returns}: ...\n")
    imports = "\n".join(f"import {module}" for module in sorted(modules))
    return "\n".join([_OPENING.format(imports=imports), *definitions])


if __name__ == "__main__":
    print(stubs(), end="")
