"""Tests the checksums of the TIFF blocks that GDAL is about to decode.

GDAL takes a damaged block that decodes to enough bytes as sound, and returns wrong pixels.
"""

from __future__ import annotations

import functools
import math
import uuid
import zlib
from collections.abc import Iterable
from itertools import accumulate, product
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

import specflow as sf
from specflow_plugins.formats.tiff_blocks import DEFLATE, ZSTD, open_tiff, stored_shape
from specflow_plugins.formats.tiff_seal import TileChecksums
from specflow_plugins.formats.tiff_strips import inflated_pieces
from specflow_plugins.formats.tiff_tags import is_tiff
from specflow_plugins.formats.tiff_tiles import fast_zlib

_ZSTD_HAS_CHECKSUM = 0b100
_REACH = 4  # pixels that a resampling kernel draws on, to each side

Box = tuple[float, float, float, float]
"""Top, left, bottom and right."""
EVERYWHERE = 0.0, 0.0, 2.0**31, 2.0**31


class Member(NamedTuple):
    """Part of another raster within a VRT. Where nothing is known, both boxes are `EVERYWHERE`."""

    blocks: BlockCheck
    taken: Box
    placed: Box
    resamples: bool

    def behind(self, box: Box) -> Box:
        """The member's pixels that a box of the VRT draws on."""
        if self.taken == EVERYWHERE:
            return EVERYWHERE
        taken, placed, wanted = np.reshape([self.taken, self.placed, box], (3, 2, 2))
        scale = (taken[1] - taken[0]) / (placed[1] - placed[0])
        margin = np.outer([-1, 1], _REACH * np.maximum(scale, 1)) * self.resamples
        top, left, bottom, right = (
            taken[0] + (wanted.clip(*placed) - placed[0]) * scale + margin
        ).ravel()
        return top, left, bottom, right


class BlockCheck:
    """A raster's own files and its members. Each block is checked once in each process."""

    def __init__(
        self, shape: tuple[int, int], files: Iterable[Path], members: Iterable[Member] = ()
    ) -> None:
        self.shape, self.files = shape, [file.absolute() for file in files]
        self.members = list(dict.fromkeys(members))
        self._edges = np.reshape([member.placed for member in self.members], (-1, 4))
        self._opening = uuid.uuid4()

    def check(self, box: Box, resampled: bool = False) -> None:
        """Refuse a box with a damaged block behind it. Only resampling draws on overviews."""
        for path in self.files:
            try:
                for page in _pages(path, self._opening):
                    if resampled or not page.is_overview:
                        page.check(path, box, self.shape)
            except (ValueError, LookupError, RuntimeError, (fast_zlib() or zlib).error) as error:
                raise sf.InputError(f"{path} is damaged or cut short: {error}") from error
        overlaps = (self._edges[:, :2] < box[2:]) & (self._edges[:, 2:] > box[:2])
        for index in np.flatnonzero(overlaps.all(axis=1)):
            member = self.members[index]
            member.blocks.check(member.behind(box), resampled or member.resamples)

    def has_gaps(self) -> bool:
        """Whether there are members, and pixels that none of them covers."""
        if not self.members:
            return False
        import shapely

        covered = shapely.union_all(shapely.box(*self._edges.round().T))
        return not covered.covers(shapely.box(0, 0, *self.shape))

    def covered(self, window: sf.Window) -> sf.Array:
        """Which pixels of a window lie in a member."""
        corners = self._edges.round().reshape(-1, 2, 2) - (window.top, window.left)
        corners = corners.clip(0, window.shape).astype(int)
        covered = np.zeros(window.shape, bool)
        for (top, left), (bottom, right) in corners[(corners[:, 0] < corners[:, 1]).all(axis=1)]:
            covered[top:bottom, left:right] = True
        return covered


class _Page(NamedTuple):
    """The arrays are (planes, rows, columns) of blocks."""

    shape: tuple[int, int]
    block_shape: tuple[int, int]
    compression: int
    checksums: TileChecksums
    most_bytes: int
    is_overview: bool
    offsets: sf.Array
    unchecked_bytes: sf.Array

    def check(self, path: Path, box: Box, whole: tuple[int, int]) -> None:
        """`box` is in the pixels of a raster of shape `whole`, which this page covers."""
        start, stop = np.reshape(box, (2, 2)).clip(0, whole) * self.shape / whole / self.block_shape
        rows, columns = map(slice, map(math.floor, start), map(math.ceil, stop))
        offsets, lengths = self.offsets[:, rows, columns], self.unchecked_bytes[:, rows, columns]
        if lengths.any():
            with path.open("rb") as file:
                for block in product(*map(range, lengths.shape)):
                    if length := int(lengths[block]):
                        self._check_block(file, int(offsets[block]), length)
                        lengths[block] = 0

    def _check_block(self, file: BinaryIO, offset: int, length: int) -> None:
        import imagecodecs

        file.seek(offset)
        if self.compression in DEFLATE:
            sizes = accumulate(map(len, inflated_pieces(file, length)))
            if any(size > self.most_bytes for size in sizes):
                raise ValueError("a deflate block does not end where it should")
        elif self.compression != ZSTD:
            self.checksums.check(offset, file.read(length))
        elif (frame := file.read(length))[4] & _ZSTD_HAS_CHECKSUM:
            imagecodecs.zstd_decode(frame, out=self.most_bytes)


@functools.lru_cache(1024)
def _pages(path: Path, opening: uuid.UUID) -> list[_Page]:
    """The pages that may have checksums. Kept here: a cluster's tasks each get a new source."""
    if not is_tiff(path):
        return []
    found, checksums = [], TileChecksums(path)
    with open_tiff(path) as tiff:
        for page in (each.aspage() for each in tiff.pages):
            if page.compression in (*DEFLATE, ZSTD) or checksums:
                shape, block = (page.imagelength, page.imagewidth), stored_shape(page)
                grid = -1, -(-shape[0] // block[0]), -(-shape[1] // block[1])
                places = np.reshape([page.dataoffsets, page.databytecounts], (2, *grid))
                coding = page.compression, checksums, 16 * math.prod(page.chunks)
                found.append(_Page(shape, block, *coding, page.is_reduced, *places))
    return found
