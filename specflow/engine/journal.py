"""Stores pieces, and keeps the checksummed record of finished chunks that a rerun resumes from."""

import json
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from specflow.engine.writer import Chunk, Piece, Placed, Sink
from specflow.pipeline.tallies import Tallies, add_tallies
from specflow.threads import for_each_in_order

_TASK_BYTES = 2048  # One task checks the chunks in this much of the journal.


class Entry(NamedTuple):
    """A finished chunk."""

    chunk: Chunk
    placed: Sequence[Placed]
    tallies: Tallies


def checksum(data: bytes | memoryview) -> int:
    from imagecodecs import deflate_crc32  # the same sum as zlib's, several times faster

    return int(deflate_crc32(data))


def store(folder: Path, piece: Piece, piece_checksum: int) -> Placed:
    """Write one piece. Python's own files report a full disk, which GDAL's often do not."""
    path = folder / piece.file
    flags = os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0)
    try:
        descriptor = os.open(path, flags, 0o666)
    except FileNotFoundError:
        # `folder` itself is never made here, or a late worker could recreate it after publishing.
        for parent in reversed(Path(piece.file).parents[:-1]):
            (folder / parent).mkdir(exist_ok=True)
        descriptor = os.open(path, flags, 0o666)
    with os.fdopen(descriptor, "wb") as file:
        offset = file.seek(0, os.SEEK_END) if piece.offset is None else file.seek(piece.offset)
        length = file.write(piece.data)
    return Placed(piece.file, offset, length, piece_checksum, piece.note)


class Journal(Mapping[Chunk, Sequence[Placed]]):
    """The finished chunks, one line each, of which only the positions are held in memory.

    A torn line, or a chunk whose bytes have changed, counts as not done.
    """

    def __init__(self, path: Path, folder: Path, sink: Sink) -> None:
        self.path, self.folder = path, folder
        self.tallies: Tallies = {}
        self._starts = [np.full(sink.grid(level), -1) for level in range(sink.levels)]

    def __contains__(self, chunk: Any) -> bool:
        level, row, column = chunk
        rows, columns = self._starts[level].shape
        return bool(row < rows and column < columns and self._starts[level][row, column] >= 0)

    def __getitem__(self, chunk: Chunk) -> Sequence[Placed]:
        if chunk in self:
            with self.path.open("rb") as file:
                file.seek(self._starts[chunk.level][chunk[1:]])
                if entry := _parse(file.readline()):
                    return entry.placed
        raise KeyError(chunk)

    def __iter__(self) -> Iterator[Chunk]:
        for level, starts in enumerate(self._starts):
            yield from (Chunk(level, int(y), int(x)) for y, x in np.argwhere(starts >= 0))

    def __len__(self) -> int:
        return sum(int(np.count_nonzero(starts >= 0)) for starts in self._starts)

    def add(self, entries: Iterable[Entry], path: Path | None = None) -> None:
        with (path or self.path).open("ab") as file:
            for entry in entries:
                self._starts[entry.chunk.level][entry.chunk[1:]] = file.tell()
                add_tallies(self.tallies, entry.tallies)
                text = json.dumps(entry, separators=(",", ":")).encode()
                file.write(b"%08x %b\n" % (zlib.crc32(text), text))

    def recover(self, workers: int) -> None:
        """Take over an earlier run's sound chunks, and drop everything else that it left."""
        ends: dict[str, int] = {}
        (fresh := self.path.with_suffix(".new")).write_bytes(b"")

        def keep(entries: list[Entry]) -> None:
            self.add(entries, fresh)
            for each in (placed for entry in entries for placed in entry.placed):
                ends[each.file] = max(ends.get(each.file, 0), each.offset + each.length)

        if self.path.exists():
            with self.path.open("rb") as file:
                tasks = iter(lambda: file.readlines(_TASK_BYTES), [])
                for_each_in_order(self._sound, tasks, keep, workers=workers, ahead=4 * workers)
        fresh.replace(self.path)
        self._trim_files(ends)

    def _trim_files(self, ends: Mapping[str, int]) -> None:
        """Cut each file at the end of its last sound piece, and delete those that have none."""
        for path in sorted(self.folder.rglob("*"), reverse=True):
            end = ends.get(path.relative_to(self.folder).as_posix())
            if end is not None:
                if path.stat().st_size > end:
                    os.truncate(path, end)
            elif not path.is_dir():
                path.unlink()
            elif not any(path.iterdir()):
                path.rmdir()

    def is_intact(self, placed: Placed) -> bool:
        exists = (self.folder / placed.file).exists()
        return exists and checksum(placed.load(self.folder)) == placed.checksum

    def _sound(self, lines: list[bytes]) -> list[Entry]:
        entries = filter(None, map(_parse, lines))
        return [entry for entry in entries if all(map(self.is_intact, entry.placed))]


def _parse(line: bytes) -> Entry | None:
    stated, _, text = line.rstrip(b"\n").partition(b" ")
    if not text or stated != b"%08x" % zlib.crc32(text):
        return None
    chunk, placed, tallies = json.loads(text)
    return Entry(Chunk(*chunk), [Placed(*each) for each in placed], tallies)
