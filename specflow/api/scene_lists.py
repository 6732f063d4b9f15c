"""The scenes that a list of files or a scenes table names, before they are opened."""

import difflib
import math
import os
import re
from collections import Counter
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from specflow.api.opening import COMBINATIONS, OpenOptions, expanded
from specflow.api.raster import Raster
from specflow.errors import InputError, OptionError
from specflow.options import flag
from specflow.remote import RemotePath, is_url
from specflow.tables.delimited import read_table
from specflow.tables.table import Table

_MISSPELT = 0.85  # "band" is this like "bands", but "quality" is not this like "quantity"


@dataclass(frozen=True)
class ListedScene:
    """A scene's name and inputs."""

    name: str
    inputs: tuple[Path | Raster, ...]
    columns: Mapping[str, str]
    """Its row of the scenes file, by lower-case column name."""
    table: Path | None = None

    def open_with(self, options: OpenOptions) -> Raster:
        """The scene before its stages. Its own columns go before the command's options."""
        if not self.inputs:
            raise InputError(f"{self.table} gives no path for {self.name}; fill it in")
        shared, own = options.values_for(OpenOptions), dict[str, Any]()
        for column, cell in self.columns.items():
            if cell and (name := _option_name(column)) in OpenOptions.option_names():
                own[name] = cell
        if own.keys() & COMBINATIONS and OpenOptions(**own).combination:
            shared = {name: value for name, value in shared.items() if name not in COMBINATIONS}
        return OpenOptions(**(shared | own)).open_inputs(self.inputs)


def each_input(inputs: Iterable[Path | Raster], options: OpenOptions) -> list[ListedScene]:
    """Each file or raster as a scene of its own."""
    listed = expanded(inputs)
    if options.stack or options.mosaic:
        raise OptionError(
            f"--each and {flag(str(options.combination))} exclude each other; "
            "for scenes of several files each, list them in a --scenes table"
        )
    names = [scene_name(each, number) for number, each in enumerate(listed, start=1)]
    return [
        ListedScene(name, (each,), {"name": name}) for name, each in zip(names, listed, strict=True)
    ]


def is_scene_table(source: object) -> bool:
    return isinstance(source, Path) and source.suffix.lower() in (".csv", ".tsv", ".txt", ".xlsx")


def read_scene_table(file: Path, used: Container[str] = ()) -> list[ListedScene]:
    """The scenes of a table. `used` are the columns that the stages are known to take."""
    if isinstance(file, RemotePath):
        raise InputError(f"a table of scenes names local files; download {file} to beside them")
    table = read_table(file, header=True)
    table.index("path")
    header = [name.lower() for name in table.header or ()]
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"{file} has two columns called {twice[0]!r}; rename one")
    _refuse_misspelt(file, header, used)
    rows = zip(*(_cells(table, column) for column in range(table.width)), strict=True)
    scenes = []
    for number, row in enumerate(rows, start=1):
        cells = dict(zip(header, row, strict=True))
        _refuse_urls(file, cells, used)
        paths = _paths(cells["path"], file.parent)
        name = cells.get("name") or (scene_name(paths[0], number) if paths else f"row {number}")
        columns = {column: _located(cell, file.parent) for column, cell in cells.items()}
        scenes.append(ListedScene(name, paths, columns | {"name": name}, file))
    return scenes


def _refuse_urls(file: Path, cells: Mapping[str, str], used: Container[str]) -> None:
    known = {"path", *OpenOptions.option_names()}
    for column, cell in cells.items():
        if (column in used or _option_name(column) in known) and is_url(cell.strip()):
            raise InputError(
                f"{file} names {cell}, and a URL in a file is never contacted; give the scenes' "
                "URLs on the command line with --each, or name local copies"
            )


def _refuse_misspelt(file: Path, header: list[str], used: Container[str]) -> None:
    """A column that nothing uses is a remark, unless it seems meant as an option."""
    known = {"name", "path", *OpenOptions.option_names()}
    absent = known - set(map(_option_name, header))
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


def scene_name(source: Path | Raster, number: int) -> str:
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
