"""Small outputs (models, tables, reports) that are whole or absent."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from specflow.errors import OutputExistsError, SpecflowError, UsageError, WriteError
from specflow.limits import refuse_url
from specflow.remote import RemotePath, as_path

# Models, first passes, alignments, reports and plots say who made them, as they did in 0.1.
_MARK = re.compile(rb"specflow(-model|-alignment| first pass)|Made with specflow|Matplotlib")
_ENDS = 2**16


def ends_of(path: Path) -> bytes:
    """The first and last bytes of a file, where it says what it is."""
    with path.open("rb") as file:
        start = file.read(_ENDS)
        file.seek(max(len(start), path.stat().st_size - _ENDS))
        return start + file.read()


def not_ours(path: Path, kind: str = "output") -> OutputExistsError:
    return OutputExistsError(
        f"{path} exists, and holds something that specflow did not write as its {kind}, so "
        "--overwrite will not replace it; remove it yourself or name another output"
    )


def refuse_inputs(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse an output that is an input, holds one or lies inside one."""
    refuse_url(path)
    # `resolve` raises on a loop of links.
    target = path if isinstance(path, RemotePath) else Path(os.path.realpath(path))
    for source in inputs:
        pairs = zip(source.resolve().parts, target.parts, strict=False)
        if all(ours == theirs for ours, theirs in pairs):
            raise OutputExistsError(f"{path} would replace the input {source}; name another output")


def require_writable(path: Path) -> None:
    """Refuse a path that cannot be made, or that its owner has made read-only."""
    folder = next(filter(os.path.lexists, path.absolute().parents))
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise UsageError(
            f"cannot create {path}: {folder} is not a folder that you may write in; choose another"
        )
    if path.exists() and not path.is_symlink() and not os.access(path, os.W_OK):
        raise OutputExistsError(f"{path} is read-only; make it writable, or name another output")


def check_target(
    path: Path, *, overwrite: bool, inputs: Iterable[Path] = (), marked: bool = False
) -> None:
    """Refuse, before any work is done, a file that `saving` would refuse.

    `marked` says that the new file will name its maker, so that the old one must too.
    """
    refuse_inputs(path, inputs)
    if isinstance(path, RemotePath):
        return check_object(path, overwrite=overwrite)
    if path.is_dir():
        raise OutputExistsError(f"{path} is a folder; name a file")
    if marked and path.is_file() and (old := ends_of(path)) and not _MARK.search(old):
        raise not_ours(path)
    if os.path.lexists(path) and not overwrite:
        raise OutputExistsError(f"{path} exists; pass --overwrite to replace it")
    return require_writable(path)


def _require_alike(old: Path, new: Path) -> None:
    """A table has no room for a mark, but it never takes the place of an image or an archive."""
    before, after = ends_of(old), ends_of(new)
    lacks_mark = _MARK.search(after) and not _MARK.search(before)
    if before and (lacks_mark or (b"\0" in before) != (b"\0" in after)):
        raise not_ours(old)


def check_object(path: RemotePath, *, overwrite: bool) -> None:
    """Refuse a URL that takes no output, or that holds an object which must be kept."""
    if path.stored.is_on_web or not path.stored.key:
        raise UsageError(
            f"cannot write to {path}; give a local path, or s3://BUCKET/NAME, gs:// or az://"
        )
    if (found := path.stored.version()) and not found.is_ours:
        raise OutputExistsError(
            f"{path} exists and specflow did not put it there, so it is never replaced; "
            "remove it yourself or name another output"
        )
    if found and not overwrite:
        raise OutputExistsError(f"{path} exists; pass --overwrite to replace it")


def flush(path: Path) -> None:
    """Put a file or a folder on disk, lest a power cut take both it and what it replaces."""
    for each in filter(Path.is_file, (path, *path.rglob("*"))):
        with each.open("r+b") as file:
            os.fsync(file.fileno())


def make_folder(folder: Path) -> None:
    """Create the folder of an output."""
    refuse_url(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise UsageError(f"cannot create {folder}: {error.strerror}; choose another") from error


@contextmanager
def saving(path: str | Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a temporary path, and move the file written there to `path` once the block ends."""
    target = as_path(path)
    check_target(target, overwrite=overwrite, inputs=inputs)
    if isinstance(target, RemotePath):
        with tempfile.TemporaryDirectory() as local:
            yield Path(local, target.name)
            check_target(target, overwrite=overwrite)
            target.stored.put(Path(local, target.name))
        return
    make_folder(target.parent)
    with write_errors(target):
        folder = Path(tempfile.mkdtemp(".partial", f"{target.name}.", target.parent))
        try:
            yield folder / target.name
            check_target(target, overwrite=overwrite)  # something may have appeared since
            if target.exists():
                _require_alike(target, folder / target.name)
                flush(folder)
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
