"""Patterns of file names, and the order of the files in a stack."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path

from specflow.errors import MissingFileError, OptionError, listed, notify
from specflow.limits import refuse_url
from specflow.remote import RemotePath

_DIGITS = re.compile(r"([0-9]+)")
_MOST_TYPED = 12


def natural_key(path: Path) -> list[str | int]:
    """Sorts band_2 before band_10."""
    parts = _DIGITS.split(str(path).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def expand(path: Path) -> list[Path]:
    """The files that a pattern matches, in natural order; a path that exists is no pattern."""
    refuse_url(path)
    if not glob.has_magic(str(path)) or path.exists():
        return [path]
    if isinstance(path, RemotePath):
        return sorted(path.matches(), key=natural_key)
    # A folder that exists is taken as it is spelt, brackets and all.
    folder = next(parent for parent in path.parents if parent.exists())
    names = glob.glob(str(path.relative_to(folder)), root_dir=folder, recursive=True)  # noqa: PTH207
    if not names:
        raise MissingFileError(f"no file matches {path}; check the pattern")
    return sorted((folder / name for name in names), key=natural_key)


def stack_order(files: Sequence[Path]) -> list[Path]:
    """The files as given, unless a shell's `*` put a numbered series in the order 1, 10, 2."""
    natural = sorted(files, key=natural_key)
    if natural == list(files) or not _is_whole_series(files):
        return list(files)
    if len(files) > 2 and _is_alphabetical(files):
        notify(
            f"stacking by number ({_shown(natural)}); --keep-order keeps the order given "
            f"({_shown(files)})"
        )
        return natural
    if len(files) > _MOST_TYPED and natural[::-1] != list(files):
        # As a folder lists them, most likely; but the order may have been worked out.
        raise OptionError(
            f"the numbered files are in no clear order ({_shown(files)}); name them by a pattern "
            f"such as 'band_*{files[0].suffix}', or give --keep-order"
        )
    notify(f"stacking in the order given ({_shown(files)}), which is not that of their numbers")
    return list(files)


def _series(path: Path) -> tuple[Path, str]:
    return path.parent, _DIGITS.sub("0", path.name)


def _is_whole_series(files: Sequence[Path]) -> bool:
    """Whether the names differ only in their numbers, and a `*` there would match no others."""
    is_unlisted = isinstance(files[0], RemotePath) and files[0].stored.is_on_web
    if is_unlisted or len(set(map(_series, files))) > 1 or not files[0].parent.is_dir():
        return False
    columns = zip(*(_DIGITS.split(file.name) for file in files), strict=True)
    pattern = "".join(re.escape(c[0]) if len(set(c)) == 1 else "[0-9]+" for c in columns)
    alike = (file for file in files[0].parent.iterdir() if re.fullmatch(pattern, file.name))
    return sorted(alike) == sorted(files)


def _is_alphabetical(files: Sequence[Path]) -> bool:
    names = [file.name for file in files]
    letters = [re.sub(r"[\W_]", "", name) for name in names]  # as most locales sort
    return names == sorted(names) or letters == sorted(letters)


def _shown(files: Sequence[Path]) -> str:
    return listed((file.name for file in files), 3)
