"""Stores pieces, and keeps the checksummed record of finished chunks that a rerun resumes from."""

import json
import os
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from specflow.engine.writer import Chunk, Piece, Placed
from specflow.stages.recipe import Tallies, add_tallies
from specflow.threads import parallel_map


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
        # Never `folder` itself: a straggler on a cluster must not bring a published job back.
        for parent in reversed(Path(piece.file).parents[:-1]):
            (folder / parent).mkdir(exist_ok=True)
        descriptor = os.open(path, flags, 0o666)
    with os.fdopen(descriptor, "wb") as file:
        offset = file.seek(0, os.SEEK_END) if piece.offset is None else file.seek(piece.offset)
        length = file.write(piece.data)
    return Placed(piece.file, offset, length, piece_checksum, piece.note)


class Journal:
    """One line a chunk. A torn line, or a chunk whose bytes have changed, counts as not done."""

    def __init__(self, path: Path, folder: Path) -> None:
        self.path = path
        self.folder = folder
        self.chunks: dict[Chunk, Sequence[Placed]] = {}
        self.tallies: Tallies = {}

    def recover(self, workers: int) -> None:
        """Take over an earlier run's sound chunks, and drop everything else that it left."""
        entries = list({entry.chunk: entry for entry in self._read()}.values())
        shares = [entries[start : start + 16] for start in range(0, len(entries), 16)]
        checked = parallel_map(lambda share: list(filter(self._is_sound, share)), shares, workers)
        ends: dict[Path, int] = {}
        sound = [entry for share in checked for entry in share]
        for entry in sound:
            self._remember(entry)
            for placed in entry.placed:
                path = self.folder / placed.file
                ends[path] = max(ends.get(path, 0), placed.offset + placed.length)
        fresh = self.path.with_suffix(".new")
        fresh.write_bytes(b"".join(map(_line, sound)))
        fresh.replace(self.path)
        for path in list(self.folder.rglob("*")):
            if path in ends:
                if path.stat().st_size > ends[path]:
                    os.truncate(path, ends[path])
            elif path.is_file():
                path.unlink()

    def add(self, entries: Sequence[Entry]) -> None:
        with self.path.open("ab") as file:
            file.write(b"".join(map(_line, entries)))
        for entry in entries:
            self._remember(entry)

    def _remember(self, entry: Entry) -> None:
        self.chunks[entry.chunk] = entry.placed
        add_tallies(self.tallies, entry.tallies)

    def _read(self) -> Iterator[Entry]:
        if not self.path.exists():
            return
        for line in self.path.read_bytes().splitlines():
            stated, _, text = line.partition(b" ")
            if stated == b"%08x" % zlib.crc32(text):
                chunk, placed, tallies = json.loads(text)
                yield Entry(Chunk(*chunk), [Placed(*each) for each in placed], tallies)

    def _is_sound(self, entry: Entry) -> bool:
        try:
            return all(checksum(each.load(self.folder)) == each.checksum for each in entry.placed)
        except FileNotFoundError:
            return False


def _line(entry: Entry) -> bytes:
    text = json.dumps(entry, separators=(",", ":")).encode()
    return b"%08x %b\n" % (zlib.crc32(text), text)
