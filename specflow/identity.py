"""Fingerprints, which tell whether two jobs or two stages are the same."""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from pydantic import BaseModel

from specflow import limits


@runtime_checkable
class Identified(Protocol):
    """An option's value that stands for data: a raster, a model."""

    @property
    def files(self) -> tuple[Path, ...]: ...

    def fingerprint(self) -> str: ...


def file_stamp(path: Path) -> list[tuple[str, int, int]]:
    """Path, size and modification time of a file, or of every file in a folder."""
    members = sorted(path.rglob("*")) if path.is_dir() else [path]
    stats = ((member, member.stat()) for member in members)
    return [(str(member.absolute()), stat.st_size, stat.st_mtime_ns) for member, stat in stats]


def digest(*values: Any) -> str:
    """A hash of values by content. Files too large to read at once count by their stamp."""
    hasher = hashlib.sha256()
    for part in _parts(values):
        hasher.update(len(part).to_bytes(8) + part)
    return hasher.hexdigest()


def _parts(value: Any) -> Iterator[bytes]:
    if isinstance(value, str | int | float | None):
        yield repr(value).encode()
    elif isinstance(value, list | tuple):
        yield b"["
        for item in value:
            yield from _parts(item)
        yield b"]"
    elif isinstance(value, Identified):
        yield value.fingerprint().encode()
    elif isinstance(value, Path):
        if value.is_file() and value.stat().st_size <= limits.HEADER_BYTES:
            yield value.read_bytes()
        else:
            yield repr(file_stamp(value) if value.exists() else value).encode()
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}".encode() + value.tobytes()
    elif isinstance(value, Mapping):
        yield from _parts(sorted(value.items()))
    elif isinstance(value, BaseModel):
        yield from _parts({name: getattr(value, name) for name in type(value).model_fields})
    elif dataclasses.is_dataclass(value):
        yield from _parts([getattr(value, field.name) for field in dataclasses.fields(value)])
    else:
        yield repr(value).encode()


def files_in(value: Any) -> tuple[Path, ...]:
    """The files that an option's value stands for."""
    if isinstance(value, Path):
        return (value,)
    if isinstance(value, list | tuple):
        return tuple(path for item in value for path in files_in(item))
    return tuple(getattr(value, "files", ()))


def describe(value: Any) -> Any:
    """An option's value as JSON for a history. Files appear by name, without their folders."""
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if files := files_in(value):
        return files[0].name
    return getattr(value, "name", None) or type(value).__name__
