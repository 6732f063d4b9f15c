"""A command's inputs as scenes, each with its own stages."""

import difflib
import math
import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, InstanceOf

from specflow.api.opening import COMBINATIONS, OpenOptions, as_inputs, expanded
from specflow.api.raster import Raster
from specflow.errors import InputError, OptionError
from specflow.options import InputFile, Options, flag, option
from specflow.pipeline.calls import StageCall, read_pipeline
from specflow.pipeline.stage import Stage
from specflow.tables.delimited import read_table
from specflow.tables.table import Table

_MISSPELT = 0.85  # "band" is this like "bands", but "quality" is not this like "quantity"

Inputs = Annotated[tuple[Path | Raster, ...], BeforeValidator(as_inputs)]


class StageOptions(Options):
    """The stages that follow `!`, and those of a pipeline file."""

    pipeline: InputFile | None = option(None, "A TOML file of stages, run before those after `!`.")
    stages: tuple[InstanceOf[StageCall] | InstanceOf[Stage], ...] = ()

    @property
    def all_stages(self) -> tuple[StageCall | Stage, ...]:
        """Those of the pipeline file, and then the others."""
        return (*(read_pipeline(self.pipeline) if self.pipeline else ()), *self.stages)

    def piped(self, raster: Raster, columns: Mapping[str, str] | None = None) -> Raster:
        """A raster after these stages, with a scene's `columns` filled into their options."""
        for stage in self.all_stages:
            raster = raster.pipe(stage if isinstance(stage, Stage) else stage.build(columns))
        return raster


@dataclass(frozen=True)
class Scene:
    """One image of a job. Nothing is opened until `open`, so that a bad scene stops no other."""

    name: str
    inputs: tuple[Path | Raster, ...]
    options: "SceneOptions"
    columns: Mapping[str, str] = field(default_factory=dict)
    """Its row of the scenes file, by lower-case column name."""

    def open(self) -> Raster:
        """The scene after its stages."""
        return self.options.piped(self.open_inputs(), self.columns)

    def open_inputs(self) -> Raster:
        """The scene before its stages. Its own columns go before the command's options."""
        if not self.inputs:
            raise InputError(f"{self.options.scenes} gives no path for {self.name}; fill it in")
        shared, own = self.options.values_for(OpenOptions), dict[str, Any]()
        for column, cell in self.columns.items():
            if cell and (name := _option_name(column)) in OpenOptions.model_fields:
                own[name] = cell
        if own.keys() & COMBINATIONS and OpenOptions(**own).combination:
            shared = {name: value for name, value in shared.items() if name not in COMBINATIONS}
        return OpenOptions(**(shared | own)).open_inputs(self.inputs)


class SceneOptions(OpenOptions, StageOptions):
    """The inputs of a command, and how they make up scenes."""

    inputs: Inputs = option((), "Raster files.", positional=True, metavar="INPUT...")
    each: bool = option(
        False, "The inputs are separate scenes. In stage options, {name} is a file's stem."
    )
    scenes: InputFile | None = option(
        None,
        "A table of scenes in place of INPUT. Its `path` column holds a file or a pattern; columns "
        "such as `name`, `bands` and `nodata` describe it; any column fills {column} in stage "
        "options.",
        metavar="FILE.csv",
    )

    @property
    def is_batch(self) -> bool:
        return self.each or self.scenes is not None

    def list_scenes(self) -> list[Scene]:
        if self.scenes:
            if self.inputs or self.each:
                raise OptionError("--scenes names the inputs itself; give no others, nor --each")
            return self._listed_in(self.scenes)
        inputs = expanded(self.inputs)
        if not self.each:
            return [Scene(_name(self.inputs[0], 1), tuple(inputs), self)]
        if self.stack or self.mosaic:
            raise OptionError(
                f"--each and {flag(str(self.combination))} exclude each other; "
                "for scenes of several files each, list them in a --scenes table"
            )
        names = [_name(each, number) for number, each in enumerate(inputs, start=1)]
        return [
            Scene(name, (each,), self, {"name": name})
            for name, each in zip(names, inputs, strict=True)
        ]

    def _listed_in(self, file: Path) -> list[Scene]:
        table = read_table(file, header=True)
        table.index("path")
        header = [name.lower() for name in table.header or ()]
        if twice := [name for name, count in Counter(header).items() if name and count > 1]:
            raise InputError(f"{file} has two columns called {twice[0]!r}; rename one")
        self._refuse_misspelt(file, header)
        rows = zip(*(_cells(table, column) for column in range(table.width)), strict=True)
        scenes = []
        for number, row in enumerate(rows, start=1):
            cells = dict(zip(header, row, strict=True))
            paths = _paths(cells["path"], file.parent)
            name = cells.get("name") or (_name(paths[0], number) if paths else f"row {number}")
            columns = {column: _located(cell, file.parent) for column, cell in cells.items()}
            scenes.append(Scene(name, paths, self, columns | {"name": name}))
        return scenes

    def _refuse_misspelt(self, file: Path, header: list[str]) -> None:
        """A column that nothing uses is a remark, unless it seems meant as an option."""
        known = {"name", "path", *OpenOptions.model_fields}
        absent = known - set(map(_option_name, header))
        calls = (stage for stage in self.all_stages if isinstance(stage, StageCall))
        used = {column for call in calls for column in call.columns}
        for column in header:
            if column in used or (name := _option_name(column)) in known:
                continue
            meant = [each for each in absent if sorted(each) == sorted(name)]
            if meant := meant or difflib.get_close_matches(name, absent, cutoff=_MISSPELT):
                raise InputError(
                    f"nothing uses the column {column!r} of {file}; did you mean {meant[0]}? "
                    f"Rename it to that, or if it is a remark, to '{column} (note)'"
                )


def _option_name(column: str) -> str:
    return re.sub("[ -]", "_", column)


def _paths(cell: str, folder: Path) -> tuple[Path, ...]:
    """The files or patterns in a cell, between semicolons. It may have been typed on Windows."""
    texts = (text.strip() for text in cell.replace("\\", "/").split(";"))
    return tuple(folder / Path(text).expanduser() for text in texts if text)


def _cells(table: Table, column: int) -> list[str]:
    """A column's text, with decimal commas as points: an option would read "2,5" as a list."""
    cells = table.text(column)
    if not (any("," in cell for cell in cells) and table.is_numeric(column)):
        return cells
    return ["" if math.isnan(n) else f"{n:.15g}" for n in table.numbers([column], gaps=True)[:, 0]]


def _name(source: Path | Raster, number: int) -> str:
    """A file's stem; for a pattern, what comes before the wildcard, or else its folder's name."""
    path = source if isinstance(source, Path) else next(iter(source.files), None)
    if path is None:
        return f"scene-{number}"
    fixed, *wild = re.split(r"[*?[]", str(path))
    if not wild or path.exists():
        return path.stem
    return Path(fixed).absolute().name.rstrip("-_. ") or f"scene-{number}"


def _located(cell: str, folder: Path) -> str:
    """A cell that names a file beside the table, as a path that works from anywhere."""
    path = folder / cell.replace("\\", "/")
    # Unlike Path.exists, this does not raise on a long remark.
    return str(path.absolute()) if path.suffix and os.path.exists(path) and cell else cell  # noqa: PTH110
