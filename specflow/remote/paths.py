"""A URL as a `Path`, so that options, readers and fingerprints take it like any other."""

import contextlib
import dataclasses
import functools
import glob
import io
import json
import os
import re
import shutil
import stat
import tempfile
from fnmatch import fnmatchcase
from itertools import compress
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, NoReturn, Self

from specflow.errors import InputError, MissingFileError, OptionError
from specflow.remote.objects import ObjectFile, StoredObject, Version
from specflow.remote.stores import AccessRefused, concurrently

if TYPE_CHECKING:
    _ConcretePath = Path
else:
    _ConcretePath = type(Path())  # Before Python 3.12, `Path` itself cannot be a base.

_URL = re.compile(r"(https?|s3|gs|az)://(?:([^/?]*)@)?([^/?]+)/?(.*)", re.IGNORECASE)
_ZARR_METADATA = (".zgroup", ".zarray", ".zattrs", ".zmetadata", "zarr.json")
_LARGEST_COPY = 2 * 2**30

# The files that GDAL reads with a vector file, by the suffix of the one that the user names.
COMPANIONS = {
    ".shp": (".shx", ".dbf", ".prj", ".cpg"),
    ".tab": (".dat", ".map", ".id"),
    ".mif": (".mid",),
    ".gml": (".xsd",),
    ".csv": (".csvt", ".prj"),
}


def is_url(text: object) -> bool:
    return isinstance(text, str) and bool(_URL.fullmatch(text))


def as_path(given: str | os.PathLike[str]) -> Path:
    """The path or the URL that a user gave. Text from inside a file must never be passed here."""
    if isinstance(given, RemotePath):
        return given
    if not (isinstance(given, str) and (url := _URL.fullmatch(given))):
        return Path(given).expanduser()
    scheme, login, host, rest = url.groups("")
    key, _, query = rest.partition("?")
    stored = StoredObject(f"{scheme.lower()}://{host}", key.strip("/"), login, query)
    if (login or query) and not stored.is_on_web:
        raise OptionError(f"{stored} takes its credentials from the environment; give it as that")
    if {"", ".", ".."} & set(stored.key.split("/")) and stored.key:
        raise OptionError(f"{stored} has an empty part, `.` or `..`; write it without")
    return RemotePath.of(stored, {})


def latest(path: Path) -> Path:
    """The same path, with nothing remembered of what a server has said."""
    return RemotePath.of(path.stored, {}) if isinstance(path, RemotePath) else path


class RemotePath(_ConcretePath):
    """Its text holds no login or query, so neither does any message, history or journal.

    Paths that derive from one URL share what the server has said of them, and so read one version.
    """

    stored: StoredObject
    _known: dict[Any, Any]

    @classmethod
    def of(cls, stored: StoredObject, known: dict[Any, Any]) -> Self:
        path = cls(str(stored))
        path.stored, path._known = stored, known
        return path

    def __reduce__(self) -> Any:
        # A worker needs the version that the job began with, but not the bytes seen so far.
        version = self._known.get(("version", self.stored.key))
        known = {("version", self.stored.key): version._replace(start=b"")} if version else {}
        return RemotePath.of, (self.stored, known)

    def __str__(self) -> str:
        return "/".join(self.parts).replace(":/", "://", 1)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RemotePath) and self.stored == other.stored

    def __hash__(self) -> int:
        return hash(self.stored)

    def _at(self, key: PurePosixPath) -> Self:
        if key.is_absolute() or ".." in key.parts:
            raise InputError(f"{self} names {key}, which lies outside it")
        return self.of(dataclasses.replace(self.stored, key="/".join(key.parts)), self._known)

    def __truediv__(self, name: Any) -> Self:
        return self._at(PurePosixPath(self.stored.key, name))

    @property
    def parent(self) -> Self:
        return self._at(PurePosixPath(self.stored.key).parent)

    @property
    def parents(self) -> tuple[Self, ...]:
        return (self.parent, *self.parent.parents) if self.stored.key else ()

    def with_name(self, name: str) -> Self:
        return self.parent / name

    def with_suffix(self, suffix: str) -> Self:
        return self.with_name(self.stem + suffix)

    def absolute(self) -> Self:
        return self

    def resolve(self, strict: bool = False) -> Self:
        return self

    def expanduser(self) -> Self:
        return self

    def _remembered(self, question: str) -> Any:
        if (key := (question, self.stored.key)) not in self._known:
            self._known[key] = getattr(self.stored, question)()
        return self._known[key]

    @property
    def version(self) -> Version | None:
        if not self.stored.key or self._is_ruled_out():
            return None
        if self.name in _ZARR_METADATA and ("version", self.stored.key) not in self._known:
            self.parent._look_for_zarr()
        found: Version | None = self._remembered("version")
        return found

    def _is_ruled_out(self) -> bool:
        """Whether its folder is known to be a file, or to list no such name."""
        folder = self.parent.stored.key
        as_file, names = self._known.get(("version", folder)), self._known.get(("names", folder))
        is_unlisted = names is not None and self.name not in names
        return bool(self.stored.key and (is_unlisted or (as_file and as_file.size)))

    def _look_for_zarr(self) -> None:
        """Ask at once for the metadata that a reader would ask for one by one."""
        members = (self / name for name in _ZARR_METADATA)
        wanted = [member for member in members if not member._is_ruled_out()]
        with contextlib.suppress(AccessRefused):
            concurrently(lambda member: member._remembered("version"), wanted)

    def _required_version(self) -> Version:
        if not (version := self.version):
            raise MissingFileError(f"{self} does not exist; check the URL")
        return version

    def is_file(self, **_: Any) -> bool:
        """Without the right to list, a store refuses access to what does not exist."""
        try:
            return bool(self.version)
        except AccessRefused:
            return False

    def is_dir(self, **_: Any) -> bool:
        """A web server lists no folders, so there only a Zarr store counts as one."""
        if self.is_file() or self._is_ruled_out():
            return False
        if self.stored.is_on_web:
            return any(concurrently(RemotePath.is_file, (self / name for name in _ZARR_METADATA)))
        return bool(self._remembered("names"))

    def exists(self, **_: Any) -> bool:
        return self.is_file() or self.is_dir() or bool(self.version)

    def stat(self, **_: Any) -> os.stat_result:
        kind, size = (
            (stat.S_IFDIR, 0) if self.is_dir() else (stat.S_IFREG, self._required_version().size)
        )
        return os.stat_result((kind, 0, 0, 1, 0, 0, size, 0, 0, 0))

    def iterdir(self) -> Any:
        names = self._zarr_members() if self.stored.is_on_web else self._remembered("names")
        members = [self / name for name in names]
        if self.suffix == ".zarr":
            concurrently(
                lambda member: member._look_for_zarr() if member.is_dir() else None, members
            )
        return iter(members)

    def _zarr_members(self) -> list[str]:
        for folder in (self, *self.parents[:2]):
            for name in filter(lambda name: (folder / name).is_file(), (".zmetadata", "zarr.json")):
                document = json.loads((folder / name).read_bytes())
                if keys := (document.get("consolidated_metadata") or document).get("metadata"):
                    below = (folder / key for key in keys)
                    depth = len(self.parts)
                    inside = (p.parts[depth:] for p in below if p.parts[:depth] == self.parts)
                    return sorted({parts[0] for parts in inside if parts})
        raise InputError(
            f"a web server does not list what is in {self}; give an s3://, gs:// or az:// URL, "
            "or for a Zarr store, run zarr.consolidate_metadata on it"
        )

    def rglob(self, pattern: Any, **_: Any) -> Any:
        return (self / name for name in self.stored.listing() if Path(name).match(pattern))

    def matches(self) -> list[Self]:
        """What this pattern matches, folder by folder."""
        found = [self._at(PurePosixPath())]
        for part in self.stored.key.split("/"):
            if glob.has_magic(part):
                found = [p for each in found for p in each.iterdir() if fnmatchcase(p.name, part)]
            else:
                found = [each / part for each in found]
        if not (found := [*compress(found, concurrently(RemotePath.exists, found))]):
            raise MissingFileError(f"nothing matches {self}; check the pattern")
        return found

    def companions(self) -> list[Self]:
        return [self.with_suffix(end) for end in COMPANIONS.get(self.suffix.lower(), ())]

    def stamp(self) -> str:
        """Text that changes when the object does, or a companion, or anything in a folder."""
        members = [self, *self.companions()]
        if self.is_dir():
            if not self.stored.is_on_web:
                return repr(sorted(self.stored.listing().items()))
            members = [self / name for name in _ZARR_METADATA]
        return repr(concurrently(lambda each: each.is_file() and each.stored.stamp(), members))

    def open(self, mode: str = "r", buffering: int = -1, *text: Any, **options: Any) -> Any:
        if set(mode) - set("rbt"):
            self._refuse()
        file = ObjectFile(self.stored, self._required_version())
        return file if "b" in mode else io.TextIOWrapper(io.BytesIO(file.read()), *text, **options)

    def read_bytes(self) -> bytes:
        if self.name in _ZARR_METADATA:  # These are read many times, and most are absent.
            if not self.is_file():
                raise MissingFileError(f"{self} does not exist; check the URL")
            return bytes(self.open("rb").read())
        return self.stored.whole()

    def __fspath__(self) -> str:
        """A local copy that lasts as long as the process, for libraries that open files by name."""
        return str(_local_copy(self, self._required_version()))

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise OptionError(f"{self} is a URL, and this is written locally only; give a local path")

    mkdir = touch = unlink = rename = replace = _refuse


@functools.cache
def _copies() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="specflow-")


@functools.cache
def _local_copy(path: RemotePath, version: Version) -> Path:
    if version.size > _LARGEST_COPY:
        raise InputError(f"{path} is too large to fetch whole; download it, and give its path")
    folder = Path(tempfile.mkdtemp(dir=_copies().name))
    for member in filter(RemotePath.is_file, (path, *path.companions())):
        with (folder / member.name).open("wb") as copy:
            shutil.copyfileobj(member.open("rb"), copy, 2**25)
    return folder / path.name
