"""Identifies the code behind a class or a function: its package, and all that this imports."""

import hashlib
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.machinery import all_suffixes
from importlib.util import find_spec
from pathlib import Path
from types import FunctionType, ModuleType

import numpy as np

_STARTED = time.time_ns()
_IMPORT = re.compile(rb"\n[ \t]*(?:from +(\w+)[\w.]* +import|import +([\w., ]+))")
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


class UnknownIdentity(Exception):
    """Nothing shows whether this is the same as it was in an earlier run."""


def code_identity(definitions: Iterable[type | FunctionType]) -> list[object]:
    """Values that change when the code of any of these classes or functions may have.

    Their own packages, and the user's modules that those import, count by content. Other installed
    libraries count by the time of their installation.
    """
    names, modules = set(), set()
    for definition in definitions:
        _require_importable(definition)
        names.add(f"{definition.__module__}.{definition.__qualname__}")
        modules.add(definition.__module__)
    own = {module.partition(".")[0] for module in modules}
    packages: dict[str, object] = {}
    pending = list(own)
    while pending:
        name = pending.pop()
        if name not in packages and name not in sys.stdlib_module_names:
            packages[name], imported = _package(name, is_own=name in own)
            pending.extend(imported)
    modules |= {helper for module in modules for helper in _helpers(module)}
    return [sys.version, sorted(names), packages, {name: _constants(name) for name in modules}]


def _helpers(module: str) -> Iterator[str]:
    """The user's modules that a module has imported whole."""
    for value in vars(sys.modules[module]).values():
        if isinstance(value, ModuleType) and value.__name__ in sys.modules:
            is_standard = value.__name__.partition(".")[0] in sys.stdlib_module_names
            folders = Path(vars(value).get("__file__") or "").parts
            if not (is_standard or _LIBRARY_FOLDERS.intersection(folders)):
                yield value.__name__


def _require_importable(definition: type | FunctionType) -> None:
    """Refuse what a notebook, a script or a function defines, as it may use any variable there."""
    module = definition.__module__
    if module.partition(".")[0] in sys.stdlib_module_names and module != "builtins":
        return
    found: object = None if module == "__main__" else sys.modules.get(module)
    for name in definition.__qualname__.split("."):
        found = getattr(found, name, None)
    if found is not definition:
        raise UnknownIdentity(f"{definition.__qualname__} is not at the top level of a module")


def _constants(module: str) -> dict[str, object]:
    """A module's public numbers, text and arrays, which a notebook can set without an edit."""
    values = vars(sys.modules[module]).items()
    plain = str | int | float | np.ndarray
    return {name: value for name, value in values if isinstance(value, plain) and name[0] != "_"}


def _package(name: str, *, is_own: bool) -> tuple[object, set[str]]:
    """The identity of a top-level package or module, and the names that it imports."""
    try:
        spec = find_spec(name)
    except ValueError:
        spec = None
    places = []
    if spec and spec.submodule_search_locations:
        places = [Path(folder) for folder in spec.submodule_search_locations]
    elif spec and spec.has_location:
        places = [Path(str(spec.origin))]
    if not places and (is_own or sys.modules.get(name)):
        raise UnknownIdentity(f"the module {name} has no file")
    if not is_own and all(_LIBRARY_FOLDERS.intersection(place.parts) for place in places):
        # Not a folder's own time, which changes when Python caches its bytecode.
        entries = [place / "__init__.py" if place.is_dir() else place for place in places]
        return [entry.stat().st_mtime_ns for entry in entries if entry.exists()], set()
    hashes, imported = hashlib.sha256(), set()
    for file in (file for place in places for file in _code_files(place)):
        status = os.stat(file)  # noqa: PTH116
        if _has_changed(file, status):
            raise UnknownIdentity(f"{file} was edited, and may differ from what Python has loaded")
        content, names = _read_code(file, status.st_ctime_ns)
        hashes.update(content)
        imported |= names
    return hashes.hexdigest(), imported


def _has_changed(file: str, status: os.stat_result) -> bool:
    """Whether it has since Python started. uv links a file into many environments at any time."""
    if status.st_ctime_ns <= _STARTED or status.st_nlink == 1:
        return status.st_ctime_ns > _STARTED
    return max(status.st_mtime_ns, Path(file).parent.stat().st_mtime_ns) > _STARTED


def _code_files(place: Path) -> Iterator[str]:
    """As text, since every job lists hundreds, and `Path` would double the time."""
    if not place.is_dir():
        yield str(place)
    suffixes = tuple(suffix for suffix in all_suffixes() if suffix != ".pyc")
    for folder, _, names in sorted(os.walk(place)):
        yield from (f"{folder}/{name}" for name in sorted(names) if name.endswith(suffixes))


@cache
def _read_code(file: str, changed: int) -> tuple[bytes, set[str]]:
    """A file's hash, and the top-level names that it imports, also inside functions."""
    with open(file, "rb", buffering=0) as opened:  # noqa: PTH123
        code = opened.read()
    found = set(_IMPORT.findall(b"\n" + code) if file.endswith(".py") else ())
    listed = b",".join(package or several for package, several in found).decode()
    return hashlib.sha256(code).digest(), set(re.findall(r"(?:^|,) *(\w+)", listed))
