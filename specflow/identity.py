"""Fingerprints, which tell whether two jobs or two stages are the same."""

import contextlib
import dataclasses
import datetime
import enum
import functools
import hashlib
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from types import FunctionType
from typing import Any, Protocol, TypeGuard, runtime_checkable

import numpy as np
from pydantic import BaseModel

from specflow import limits
from specflow.code_identity import UnknownIdentity, code_identity
from specflow.errors import without_secrets
from specflow.remote.paths import COMPANIONS, RemotePath

_PLAIN = str | int | float | None
_TOLD_BY_REPR = bytes | complex | range | np.generic | np.dtype | enum.Enum | datetime.date

_identify: ContextVar[Any] = ContextVar("identify", default=None)


@runtime_checkable
class Named(Protocol):
    """An option's value that a history shows by its name: a sensor, a model."""

    name: str


@runtime_checkable
class FromFiles(Protocol):
    """An option's value that was read from files, which no output may replace."""

    @property
    def files(self) -> tuple[Path, ...]: ...


@runtime_checkable
class Identified(FromFiles, Protocol):
    """An option's value that stands for data: a raster, a model."""

    def fingerprint(self) -> str: ...


@runtime_checkable
class Registered(Protocol):
    """A value that names something which a plugin has registered, such as a kernel."""

    @property
    def definition(self) -> Any: ...


def _is_identified(value: Any) -> TypeGuard[Identified]:
    # Testing for a protocol is slow, and a job has thousands of values.
    return hasattr(value, "fingerprint") and isinstance(value, Identified)


def file_stamp(path: Path) -> str:
    """Text that changes when a file does, or a companion of it, or anything in a folder."""
    if isinstance(path, RemotePath):
        return digest(str(path), path.stamp())
    path = path.absolute()
    suffixes = COMPANIONS.get(path.suffix.lower(), ())
    members = [path, *(path.with_suffix(case) for s in suffixes for case in (s, s.upper()))]
    if path.is_dir():
        members = sorted(path.rglob("*"))
    stamps = []
    for member in members:
        with contextlib.suppress(OSError):
            # `cp -p` restores the modification time, but nothing can restore the change time.
            status = member.stat()
            stamps.append((str(member), status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    with contextlib.suppress(OSError):
        # SQLite keeps saved edits in this log. Reading a database may create or touch an empty one.
        if (status := Path(f"{path}-wal").stat()).st_size:
            stamps.append(("log", status.st_size, status.st_mtime_ns, 0))
    return hashlib.sha256(repr((path, stamps)).encode()).hexdigest()


def job_digest(*values: Any) -> str:
    """A hash of values and of the code behind them. If that is unknown, it never recurs."""
    # The fingerprints of thousands of scenes within one job look at each package once.
    identify = _identify.get() or functools.cache(code_identity)
    token = _identify.set(identify)
    try:
        definitions = frozenset(_definition(each) for each in objects_in(values, strict=True))
        return digest(values, identify(definitions))
    except UnknownIdentity:
        return uuid.uuid4().hex
    finally:
        _identify.reset(token)


def _definition(value: Any) -> type | FunctionType:
    if hasattr(value, "definition") and isinstance(value, Registered):
        return value.definition.function  # type: ignore[no-any-return]
    return value if isinstance(value, type | FunctionType) else type(value)


def objects_in(value: Any, *, strict: bool = False) -> Iterator[Any]:
    """The stages, sources, models and other structured objects within a value.

    With `strict`, functions are given too, and a value that `digest` might take for another
    raises `UnknownIdentity`. What is inside an `Identified` value is its fingerprint's concern.
    """
    if isinstance(value, _PLAIN | Path | _TOLD_BY_REPR):
        return
    members: Iterable[Any] = ()
    if isinstance(value, list | tuple | Mapping):
        members = value.values() if isinstance(value, Mapping) else value
    elif isinstance(value, np.ndarray):
        if strict and (value.dtype.hasobject or type(value) is not np.ndarray):
            raise UnknownIdentity("the array's bytes do not tell all of it")
    elif isinstance(value, type | FunctionType) and "<" not in value.__qualname__:
        # Lambdas and local functions share their names, so they go by `repr`, which has an address.
        yield from [value] if strict else ()
    elif _is_identified(value):
        yield value
        members, strict = [each for name, each in vars(value).items() if name[0] != "_"], False
    elif isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        yield value
        members = hashed_fields(value).values()
    elif strict:
        raise UnknownIdentity(f"a {type(value).__name__} cannot be compared with an earlier one")
    for member in members:
        yield from objects_in(member, strict=strict)


def hashed_fields(value: Any) -> dict[str, Any]:
    if isinstance(value, BaseModel):
        later = getattr(value, "later_fields", ())
        return {
            # An `OutputFile` counts by its name, not by what it holds.
            name: repr(getattr(value, name)) if field.exclude else getattr(value, name)
            for name, field in type(value).model_fields.items()
            if name not in later or getattr(value, name) is not field.default
        }
    # A field that is added with `hash=False` changes no hash that an earlier release has stored.
    fields = (field for field in dataclasses.fields(value) if field.hash is not False)
    return {field.name: getattr(value, field.name) for field in fields}


def digest(*values: Any) -> str:
    """A hash of values by content. Files too large to read at once count by their stamp."""
    hasher = hashlib.sha256()
    for part in _parts(values):
        hasher.update(len(part).to_bytes(8) + part)
    return hasher.hexdigest()


def _parts(value: Any) -> Iterator[bytes]:
    if isinstance(value, _PLAIN):
        yield repr(value).encode()
    elif isinstance(value, type | FunctionType):
        yield f"{value.__module__}.{value.__qualname__}".encode()
    elif isinstance(value, list | tuple):
        yield b"["
        for item in value:
            yield from _parts(item)
        yield b"]"
    elif _is_identified(value):
        yield value.fingerprint().encode()
    elif isinstance(value, Path):
        yield _file_content(value)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}".encode() + value.tobytes()
    elif isinstance(value, Mapping):
        yield from _parts(sorted(value.items()))
    elif isinstance(value, BaseModel):
        yield from _parts(hashed_fields(value))
    elif dataclasses.is_dataclass(value):
        yield from _parts(list(hashed_fields(value).values()))
    else:
        yield repr(value).encode()


def _file_content(path: Path) -> bytes:
    """A small file's bytes, or else paths, sizes and times. Model files hold hashes of this."""
    if not path.exists():
        return repr(path).encode()
    if path.is_file() and path.stat().st_size <= limits.HEADER_BYTES:
        return path.read_bytes()
    if isinstance(path, RemotePath):
        return file_stamp(path).encode()
    members = sorted(path.rglob("*")) if path.is_dir() else [path]
    stats = ((str(member.absolute()), member.stat()) for member in members)
    return repr([(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats]).encode()


def files_in(value: Any) -> tuple[Path, ...]:
    """The files that an option's value stands for."""
    if isinstance(value, Path):
        return (value,)
    if isinstance(value, list | tuple):
        return tuple(path for item in value for path in files_in(item))
    return tuple(value.files) if isinstance(value, FromFiles) else ()


def describe(value: Any) -> Any:
    """An option's value as JSON for a history. Files appear by name, without their folders."""
    if isinstance(value, _PLAIN):
        return without_secrets(value) if isinstance(value, str) else value
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if files := files_in(value):
        return files[0].name
    return (isinstance(value, Named) and value.name) or type(value).__name__
