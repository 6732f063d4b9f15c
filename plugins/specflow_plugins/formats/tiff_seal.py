"""The checksums in a TIFF that specflow wrote.

A line of text before the first directory gives the file's size, and the size and CRC of its head:
the directories and all their tags. Deflate and Zstandard tiles carry a checksum of their own, and
those of other tiles end the head. No tag points to any of this, so other programs pass it by, and
a copy that they make has none of it.

The line comes first so that damage which reaches from it into the tags destroys the directory too.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from specflow_plugins.formats.magic import first_bytes
from specflow_plugins.formats.tiff_tiles import crc32

TILE_CHECKSUM = np.dtype([("offset", "<u8"), ("crc", "<u4")])

_LINE = re.compile(rb"SPECFLOW_SEAL=" + rb",".join([rb"([0-9a-f]{12})"] * 4) + rb"\n")
_LINE_WITHIN = 512
_IF_EDITED = "if another program changed it in place, copy it with `rio convert`"


@dataclass(frozen=True)
class Seal:
    file_size: int = 0
    head_size: int = 0
    head_crc: int = 0
    tile_checksums: int = 0
    """How many there are at the end of the head."""

    @classmethod
    def of(cls, path: Path) -> "Seal | None":
        line = _LINE.search(first_bytes(path, _LINE_WITHIN))
        return cls(*(int(number, 16) for number in line.groups())) if line else None

    def line(self) -> bytes:
        return b"SPECFLOW_SEAL=%012x,%012x,%012x,%012x\n" % tuple(vars(self).values())

    def written_into(self, head: bytes | bytearray) -> bytes:
        return _LINE.sub(self.line(), head, count=1)

    def is_extended(self, path: Path) -> bool:
        """GDAL edits a file by appending new directories and tiles, which we cannot vouch for."""
        return path.stat().st_size > self.file_size

    def check_head(self, path: Path, pages: Sequence[Any]) -> None:
        """Raise `ValueError` if the directories, or the places of the tiles, are damaged."""
        if self.is_extended(path):
            return
        if (size := path.stat().st_size) < self.file_size:
            raise ValueError(f"it has {size:,} bytes of {self.file_size:,}; copy it again")
        if head_crc(first_bytes(path, min(self.head_size, size)), pages) != self.head_crc:
            raise ValueError(f"its tags fail their checksum; {_IF_EDITED}")
        offsets = np.concatenate([page.dataoffsets for page in pages])
        is_placed = offsets.min() >= self.head_size and len(np.unique(offsets)) == len(offsets)
        if not (is_placed and all(all(page.databytecounts) for page in pages)):
            raise ValueError("its list of tiles has lost some; copy it again")


def head_crc(head: bytes | bytearray, pages: Sequence[Any]) -> int:
    """It leaves out the places of the tiles, which GDAL changes when it edits pixels."""
    masked = bytearray(Seal().written_into(head))
    for page in pages:
        for tag in page.tags["TileOffsets"], page.tags["TileByteCounts"]:
            place = slice(tag.valueoffset, tag.valueoffset + tag.valuebytecount)
            masked[place] = bytes(len(masked[place]))
    return crc32(masked)


class TileChecksums:
    """Those of a file's uncompressed or JPEG tiles. It is false for a file that has none."""

    def __init__(self, path: Path) -> None:
        seal = Seal.of(path) or Seal()
        start = seal.head_size - seal.tile_checksums * TILE_CHECKSUM.itemsize
        with path.open("rb") as file:
            file.seek(start)
            table = np.frombuffer(file.read(seal.head_size - start), TILE_CHECKSUM)
        self._offsets, self._crcs = table["offset"].astype(np.int64), table["crc"]
        self._is_extended = seal.is_extended(path)

    def __bool__(self) -> bool:
        return len(self._offsets) > 0

    def check(self, offset: int, tile: bytes) -> None:
        """Raise `ValueError` unless the tile is what was written at `offset`."""
        index = min(int(np.searchsorted(self._offsets, offset)), len(self._offsets) - 1)
        is_listed = self._offsets[index] == offset
        if not (crc32(tile) == self._crcs[index] if is_listed else self._is_extended):
            raise ValueError(f"a tile fails its checksum; {_IF_EDITED}")
