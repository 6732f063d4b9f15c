"""Checks the deflate blocks that GDAL is about to decode.

GDAL takes a damaged block that inflates to enough bytes as sound, and returns wrong pixels.
"""

import math
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

import specflow as sf
from specflow_plugins.formats.tiff_blocks import DEFLATE, stored_shape
from specflow_plugins.formats.tiff_tiles import fast_zlib

_MAGIC = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_STEP = 2**16  # of compressed bytes, which inflate a thousandfold at most
_EVERYWHERE = sf.Window(0, 0, 2**31, 2**31)


class _Blocks(NamedTuple):
    """Those of one page. The arrays are (planes, rows, columns)."""

    shape: tuple[int, int]
    most_bytes: int
    is_overview: bool
    offsets: sf.Array
    unchecked_bytes: sf.Array


@dataclass
class _File:
    path: Path

    @cached_property
    def pages(self) -> list[_Blocks]:
        import tifffile

        with self.path.open("rb") as file:
            if file.read(4) not in _MAGIC:
                return []
        found = []
        with tifffile.TiffFile(self.path) as tiff:
            for page in (each.aspage() for each in tiff.pages):
                if page.compression in DEFLATE:
                    height, width = stored_shape(page)
                    grid = -1, -(-page.imagelength // height), -(-page.imagewidth // width)
                    places = np.reshape([page.dataoffsets, page.databytecounts], (2, *grid))
                    most = 16 * math.prod(page.chunks)
                    found.append(_Blocks((height, width), most, page.is_reduced, *places))
        return found

    def check(self, window: sf.Window | None) -> None:
        """Without a window, everything, overviews too."""
        part = _EVERYWHERE.intersect(window or _EVERYWHERE)
        for (height, width), most, is_overview, offsets, unchecked in self.pages:
            rows = slice(part.top // height, -(-part.bottom // height))
            columns = slice(part.left // width, -(-part.right // width))
            starts, lengths = offsets[:, rows, columns], unchecked[:, rows, columns]
            if (window and is_overview) or not lengths.any():
                continue
            with self.path.open("rb") as file:
                for block in product(*map(range, lengths.shape)):
                    if length := int(lengths[block]):
                        file.seek(starts[block])
                        _inflate(file, length, most)
                        lengths[block] = 0


def _inflate(file: BinaryIO, length: int, most: int) -> None:
    inflater, size = (fast_zlib() or zlib).decompressobj(), 0
    for done in range(0, length, _STEP):
        size += len(inflater.decompress(file.read(min(_STEP, length - done))))
        if inflater.eof or size > most:
            break
    if not inflater.eof:
        raise ValueError("a deflate block does not end where it should")


class Part(NamedTuple):
    """A file behind a raster."""

    path: Path
    covers: sf.Window | None = None
    """The part of the raster that it supplies, if that is known."""
    origin: tuple[int, int] | None = None
    """Where its first pixel lies in the raster, if it is not resampled."""


class DeflateCheck:
    """Refuses a window that has a damaged block behind it. Each block is checked once."""

    def __init__(self, parts: Iterable[Part]) -> None:
        self.parts = list(dict.fromkeys(parts))
        self.files = {part.path: _File(part.path.absolute()) for part in self.parts}
        windows = (part.covers or _EVERYWHERE for part in self.parts)
        self.edges = np.reshape([(w.top, w.left, w.bottom, w.right) for w in windows], (-1, 4))

    def __call__(self, window: sf.Window) -> None:
        starts_before = self.edges[:, :2] < (window.bottom, window.right)
        ends_after = self.edges[:, 2:] > (window.top, window.left)
        for index in np.flatnonzero((starts_before & ends_after).all(axis=1)):
            path, covers, origin = self.parts[index]
            own = origin and window.intersect(covers or window).within(sf.Window(*origin, 0, 0))
            try:
                self.files[path].check(own)
            except (ValueError, LookupError, (fast_zlib() or zlib).error) as error:
                raise sf.InputError(f"{path} is damaged or cut short: {error}") from error
