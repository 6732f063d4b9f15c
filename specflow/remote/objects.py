"""One object in a store: its version, its bytes by range, and putting it there."""

import bisect
import functools
import io
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from specflow.errors import InputError, MissingFileError
from specflow.remote.stores import RangeRefused, attempt, concurrently, connect

_PAGE = 2**16
_LARGEST_REQUEST = 4 * 2**20
_WORTH_BRIDGING = 2**14  # Reading a gap of this size costs less than a second request.
_LARGEST_UNRANGED = 64 * 2**20
_UPLOAD_PARTS = 9000  # S3 takes 10,000.
_THIS_PROCESS = uuid.uuid4()
_OUR_MARK = {"specflow": "output"}


class Version(NamedTuple):
    """What a server says of an object."""

    size: int
    tag: str
    """Its ETag and version, or else its time of change."""
    is_ours: bool
    start: bytes
    """Its first bytes, which came with the answer."""


def _tag(meta: Any) -> str:
    if meta["e_tag"] or meta["version"]:
        return f"{meta['e_tag']} {meta['version']}"
    return str(meta["last_modified"]) if meta["last_modified"].timestamp() else ""


@dataclass(frozen=True)
class StoredObject:
    """The object `key` at `origin`, which is `scheme://host`."""

    origin: str
    key: str
    login: str = field(repr=False)
    query: str = field(repr=False)

    def __str__(self) -> str:
        return f"{self.origin}/{self.key}".removesuffix("/")

    @property
    def is_on_web(self) -> bool:
        return self.origin.startswith("http")

    def _ask(self, method: str, *arguments: Any, then: Any = None, **options: Any) -> Any:
        """Call a method of the store on this key. `then` reads the reply, in the same attempt."""

        def request() -> Any:
            call = getattr(connect(self.origin, self.login, self.query), method)
            reply = call(unquote(self.key) if self.is_on_web else self.key, *arguments, **options)
            return then(reply) if then else reply

        return attempt(str(self), request)

    def version(self) -> Version | None:
        """None if there is no such object. It uses GET, since a signed URL allows no HEAD."""

        def described(reply: Any) -> Version:
            meta, is_ours = reply.meta, _OUR_MARK.items() <= reply.attributes.items()
            is_small = reply.range[1] <= _LARGEST_UNRANGED
            return Version(
                meta["size"], _tag(meta), is_ours, bytes(reply.bytes()) if is_small else b""
            )

        try:
            try:
                found: Version = self._ask("get", options={"range": (0, _PAGE)}, then=described)
            except RangeRefused:  # The object is empty, or the server is a simple one.
                found = self._ask("get", then=described)
        except MissingFileError:
            return None
        return found

    def stamp(self) -> str | None:
        """Text that changes when the object does, or with each run if the server does not tell."""
        found = self.version()
        return found and f"{found.size} {found.tag or _THIS_PROCESS}"

    def whole(self) -> bytes:
        return bytes(self._ask("get", then=lambda reply: reply.bytes()))

    def part(self, tag: str, start: int, stop: int) -> memoryview:
        """Bytes of the version `tag`, and of no other."""

        def checked(reply: Any) -> memoryview:
            if _tag(reply.meta) != tag:
                raise InputError(f"{self} has changed since it was opened; run the command again")
            return memoryview(reply.bytes())

        data: memoryview = self._ask("get", options={"range": (start, stop)}, then=checked)
        return data

    def listing(self) -> dict[str, tuple[int, str]]:
        """The size and ETag of each object below this key, by its name from here."""
        found = self._ask("list", chunk_size=1000, then=lambda stream: stream.collect())
        start = len(self.key) + bool(self.key)
        return {m["path"][start:]: (m["size"], m["e_tag"]) for m in found if m["path"][start:]}

    def names(self) -> list[str]:
        """What lies directly below this key."""
        found = self._ask("list_with_delimiter")
        keys = {*found["common_prefixes"], *(each["path"] for each in found["objects"])}
        return sorted(key.rpartition("/")[2] for key in keys - {self.key})

    def put(self, content: bytes | Path) -> None:
        """The object appears whole or not at all, with a mark that specflow wrote it."""
        size = content.stat().st_size if isinstance(content, Path) else len(content)
        part = max(16 * 2**20, size // _UPLOAD_PARTS)
        self._ask("put", content, attributes=_OUR_MARK, chunk_size=part, max_concurrency=4)

    def copy_to(self, other: "StoredObject") -> None:
        self._ask("copy", other.key)

    def delete(self, names: Sequence[str]) -> None:
        """Delete the objects of these names below this key."""
        keys = [f"{self.key}/{name}".removeprefix("/") for name in names]
        if keys:
            attempt(str(self), lambda: connect(self.origin, self.login, self.query).delete(keys))


@functools.lru_cache(256)
def _page(stored: StoredObject, tag: str, start: int, stop: int) -> memoryview:
    return stored.part(tag, start, stop)


class ObjectFile(io.RawIOBase):
    """One version of an object, as a file. Small reads, as of a header, share cached pages."""

    def __init__(self, stored: StoredObject, version: Version) -> None:
        self.stored, self.version, self.position = stored, version, 0
        self.name = str(stored)
        self._starts: list[int] = []
        self._held: list[memoryview] = []

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self.position = int(offset) + (0, self.position, self.version.size)[whence]
        return self.position

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        data = self.read(len(target))
        target[: len(data)] = data
        return len(data)

    def read(self, size: int | None = -1) -> bytes:
        start, end = self.position, self.version.size
        stop = end if size is None or size < 0 else min(end, start + int(size))
        if stop <= start:
            return b""
        self.position = stop
        if stop <= len(self.version.start):
            return self.version.start[start:stop]
        index = bisect.bisect(self._starts, start) - 1
        if index >= 0 and stop - (first := self._starts[index]) <= len(self._held[index]):
            return bytes(self._held[index][start - first : stop - first])
        if stop - start > _PAGE or not self.version.tag:
            steps = range(start, stop, _LARGEST_REQUEST)
            runs = ([at, min(at + _LARGEST_REQUEST, stop)] for at in steps)
            return b"".join(concurrently(self._fetch, runs))
        pages = range(start - start % _PAGE, stop, _PAGE)
        data = b"".join(_page(self.stored, self.version.tag, p, min(p + _PAGE, end)) for p in pages)
        return data[start - pages[0] : stop - pages[0]]

    @contextmanager
    def holding(self, ranges: Iterable[tuple[int, int]]) -> Iterator[None]:
        """Fetch each (start, stop) at once, neighbours together, for the reads in this block."""
        runs: list[list[int]] = []
        for start, stop in sorted(ranges):
            is_near = runs and start - runs[-1][1] <= _WORTH_BRIDGING
            if is_near and stop - runs[-1][0] <= _LARGEST_REQUEST:
                runs[-1][1] = max(stop, runs[-1][1])
            elif stop > start:
                runs.append([start, stop])
        self._starts, self._held = [run[0] for run in runs], concurrently(self._fetch, runs)
        try:
            yield
        finally:
            self._starts, self._held = [], []

    def _fetch(self, run: list[int]) -> memoryview:
        if run[1] <= len(self.version.start):
            return memoryview(self.version.start)[run[0] : run[1]]
        return self.stored.part(self.version.tag, *run)
