"""Stages as the user wrote them, on the command line or in a pipeline file."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from specflow import limits
from specflow.errors import InputError, OptionError
from specflow.options import relative_to, suggest
from specflow.pipeline.stage import Stage
from specflow.registry.discovery import registry
from specflow.remote import as_path

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


@dataclass(frozen=True)
class StageCall:
    """A stage's name and unchecked options, whose text may hold a scene's `{column}`."""

    name: str
    options: Mapping[str, Any] = field(default_factory=dict)
    folder: Path | None = None
    """Where relative paths start from."""

    @property
    def columns(self) -> set[str]:
        """The names of the scene's columns that its options take."""
        texts = (
            str(value) for value in self.options.values() if isinstance(value, str | list | tuple)
        )
        return {name.strip().lower() for text in texts for name in _PLACEHOLDER.findall(text)}

    def build(self, columns: Mapping[str, str] | None = None) -> Stage:
        """The stage, with `columns` filled in and its options checked."""
        stage_type = registry.stages[self.name]
        options = {
            key.replace("-", "_"): _fill(value, columns) if columns else value
            for key, value in self.options.items()
        }
        with relative_to(self.folder):
            return stage_type(**options)


def _fill(value: Any, columns: Mapping[str, str]) -> Any:
    if isinstance(value, list | tuple):
        return [_fill(item, columns) for item in value]
    if not isinstance(value, str):
        return value

    def cell(match: re.Match[str]) -> str:
        column = match[1].strip().lower()
        if column not in columns:
            raise OptionError(f"the scenes have no column {match[1]!r}; {suggest(column, columns)}")
        return columns[column]

    return _PLACEHOLDER.sub(cell, value)


def read_pipeline(path: str | Path) -> tuple[StageCall, ...]:
    """The `[[stage]]` tables of a TOML file."""
    file = as_path(path)
    text = limits.read_text(file, limits.PIPELINE_BYTES)
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid TOML: {error}") from error
    tables = document.pop("stage", [])
    if document or not isinstance(tables, list) or not tables:
        found = f", not {next(iter(document))!r}" if document else ""
        raise InputError(f"{file} must hold [[stage]] tables and nothing else{found}")
    if len(tables) > limits.STAGES:
        raise InputError(f"{file} has more than the limit of {limits.STAGES:,} stages")
    calls = []
    for number, table in enumerate(tables, start=1):
        if not isinstance(table, dict) or not isinstance(table.get("name"), str):
            raise InputError(f'{file}: stage {number} needs a name, such as name = "predict"')
        calls.append(StageCall(table.pop("name"), table, file.parent))
    return tuple(calls)
