"""A picture as small files at every scale, which any web host can serve."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Literal

import numpy as np

import specflow as sf
from specflow.engine import Chunk, Piece, Placed, parallel_map

TILE = 256
TileFormat = Literal["jpg", "png"]

_TASK_LEVELS = 3
_FROM_RGBX: dict[str, Any] = {"colorspace": 7, "outcolorspace": "ycbcr", "optimize": False}


@dataclass(kw_only=True)
class Pyramid(sf.Sink):
    """Level 0 is the full size, and each level is half the one before, down to `levels_in_all`.

    A chunk writes all the tiles that lie within it, and leaves a halved copy of its smallest, from
    which `finish` makes the rest. So no level is made from a JPEG.
    """

    format: TileFormat
    quality: int
    has_classes: bool
    shares_files = False

    @property
    @abstractmethod
    def levels_in_all(self) -> int:
        """How many levels the layout has."""

    @abstractmethod
    def paths(self, tile: Chunk) -> list[str]:
        """The files that hold a tile."""

    @abstractmethod
    def describe(self, folder: Path) -> None:
        """Write the file that tells a viewer about the tiles."""

    @property
    def size(self) -> int:
        return self.spec.window.pixels * (4 if self.format == "png" else 1)

    @property
    def _levels_in_chunk(self) -> int:
        return (self.chunk_shape[0] // TILE).bit_length()

    def encode(self, block: sf.Array, chunk: Chunk) -> list[Piece]:
        # A JPEG has no transparency, so there nodata stays black.
        if self.spec.nodata is not None and self.format == "png":
            is_valid = (block != self.spec.nodata).any(axis=0, keepdims=True)
            block = np.concatenate([block, is_valid * np.uint8(255)])
        pieces: list[Piece] = []
        for level in range(self._levels_in_chunk):
            count = self.chunk_shape[0] // TILE >> level
            pieces += self._tiles(block, Chunk(level, chunk.row * count, chunk.column * count))
            block = self._halved(block)
        name = f"{self.name}.halved/{chunk.row}_{chunk.column}"
        return [*pieces, Piece(name, block.tobytes(), 0, block.shape)]

    def _halved(self, block: sf.Array) -> sf.Array:
        if self.has_classes:  # A mean of two classes' colours is in no legend.
            return block[:, ::2, ::2]
        _, height, width = block.shape
        if height % 2 or width % 2:
            block = np.pad(block, [(0, 0), (0, height % 2), (0, width % 2)], "edge")
        # Two neighbouring sums share a word, in whose upper half one product adds them.
        pairs = np.add(block[:, ::2], block[:, 1::2], dtype=np.uint16, order="C").view(np.uint32)
        pairs *= 0x10001
        pairs += 2 << 16
        pairs >>= 18
        return pairs.astype(np.uint8)

    def _tiles(self, block: sf.Array, first: Chunk) -> Iterator[Piece]:
        """The files of a block that starts at the tile `first`."""
        import imagecodecs

        if first.level >= self.levels_in_all:
            return
        # Packing the bands into words is several times faster than transposing them.
        words = block[-1].astype("<u4", order="C")
        for band in block[-2::-1]:
            words <<= 8
            words |= band
        pixels = words.view(np.uint8).reshape(*words.shape, 4)
        for window in sf.Window(0, 0, *words.shape).split((TILE, TILE)):
            tile = pixels[window.rows, window.columns]
            if self.format == "png":
                data = imagecodecs.png_encode(tile[..., : len(block)].copy(), level=1)
            else:
                data = imagecodecs.jpeg8_encode(tile, self.quality, **_FROM_RGBX)
            row, column = first.row + window.top // TILE, first.column + window.left // TILE
            for path in self.paths(Chunk(first.level, row, column)):
                yield Piece(path, bytes(data), 0)

    def finish(self, folder: Path, chunks: Mapping[Chunk, Sequence[Placed]]) -> None:
        made: dict[Chunk, sf.Array] = {}

        def halved(tile: Chunk) -> sf.Array:
            """Write a tile and those below it, depth first so that memory stays flat."""
            if tile in made:
                return made.pop(tile)
            if tile.level < self._levels_in_chunk:
                kept = chunks[Chunk(0, tile.row, tile.column)][-1]
                return np.frombuffer(kept.load(folder), np.uint8).reshape(kept.note)
            rows, columns = (
                range(2 * start, min(2 * start + 2, count))
                for start, count in zip(tile[1:], self.tile_grid(tile.level - 1), strict=True)
            )
            block = np.block([[halved(Chunk(tile.level - 1, y, x)) for x in columns] for y in rows])
            for piece in self._tiles(block, tile):
                (folder / piece.file).parent.mkdir(parents=True, exist_ok=True)
                (folder / piece.file).write_bytes(piece.data)
            return self._halved(block)

        if (top := self.levels_in_all - 1) >= self._levels_in_chunk:
            level = min(top, self._levels_in_chunk + _TASK_LEVELS - 1)
            tasks = [Chunk(level, *place) for place in product(*map(range, self.tile_grid(level)))]
            made.update(zip(tasks, parallel_map(halved, tasks), strict=True))
            halved(Chunk(top, 0, 0))
        self.describe(folder)

    def tile_grid(self, level: int) -> tuple[int, int]:
        height, width = self.extent(level).shape
        return -(-height // TILE), -(-width // TILE)

    def tile_window(self, tile: Chunk) -> sf.Window:
        """A tile's pixels, in those of its level."""
        whole = sf.Window(tile.row * TILE, tile.column * TILE, TILE, TILE)
        return whole.intersect(self.extent(tile.level))
