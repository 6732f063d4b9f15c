"""Small outputs (models, tables, reports) that are whole or absent."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from specflow.errors import OutputExistsError, SpecflowError, UsageError, WriteError


def refuse_inputs(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse an output that is an input, holds one or lies inside one."""
    target = path.resolve()
    for source in inputs:
        resolved = source.resolve()
        if resolved.is_relative_to(target) or target.is_relative_to(resolved):
            raise OutputExistsError(f"{path} would replace the input {source}; name another output")


def check_target(path: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work is done, a file that `saving` would refuse."""
    refuse_inputs(path, inputs)
    if path.is_dir():
        raise OutputExistsError(f"{path} is a folder; name a file")
    if path.exists() and not overwrite:
        raise OutputExistsError(f"{path} exists; pass --overwrite to replace it")


def make_folder(folder: Path) -> None:
    """Create the folder of an output."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise UsageError(f"cannot create {folder}: {error.strerror}; choose another") from error


@contextmanager
def saving(path: str | Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a temporary path, and move the file written there to `path` once the block ends."""
    target = Path(path)
    check_target(target, overwrite=overwrite, inputs=inputs)
    make_folder(target.parent)
    with write_errors(target):
        folder = Path(tempfile.mkdtemp(".partial", f"{target.name}.", target.parent))
        try:
            yield folder / target.name
            (folder / target.name).replace(target)
        finally:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def write_errors(target: str | Path) -> Iterator[None]:
    """Turn the system's errors into one that names the output."""
    try:
        yield
    except OSError as error:
        if isinstance(error, SpecflowError):
            raise
        raise WriteError(f"cannot write {target}: {error.strerror or error}") from error
