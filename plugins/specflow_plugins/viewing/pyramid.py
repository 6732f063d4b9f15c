"""A picture as small files at every scale, which any web host can serve."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

import specflow as sf
from specflow.engine import Chunk, Piece, Placed, parallel_map

if TYPE_CHECKING:
    from PIL.Image import Image

TILE = 256
TileFormat = Literal["jpg", "png"]

_TASK_LEVELS = 3


@dataclass(kw_only=True)
class Pyramid(sf.Sink):
    """Level 0 is the full size, and each level is half the one before, down to `levels_in_all`.

    A chunk writes all the tiles that lie within it, and leaves a halved copy of its smallest, from
    which `finish` makes the rest. So no level is made from a JPEG.
    """

    format: TileFormat
    quality: int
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
        from PIL import Image

        planes = list(block)
        if self.spec.nodata is not None:
            is_valid = (block != self.spec.nodata).any(axis=0)
            # A JPEG has no transparency, so there nodata stays black.
            planes += [is_valid * np.uint8(255)] * (self.format == "png")
        image = Image.merge("RGBA"[: len(planes)], [Image.fromarray(plane) for plane in planes])
        pieces: list[Piece] = []
        for level in range(self._levels_in_chunk):
            count = self.chunk_shape[0] // TILE >> level
            pieces += self._tiles(image, Chunk(level, chunk.row * count, chunk.column * count))
            image = image.reduce(2)
        name = f"{self.name}.halved/{chunk.row}_{chunk.column}"
        return [*pieces, Piece(name, image.tobytes(), 0, (*image.size, len(planes)))]

    def _tiles(self, image: Image, first: Chunk) -> Iterator[Piece]:
        """The files of an image that starts at the tile `first`."""
        import imagecodecs

        if first.level >= self.levels_in_all:
            return
        pixels = np.asarray(image)
        for top, left in product(range(0, image.height, TILE), range(0, image.width, TILE)):
            tile = np.ascontiguousarray(pixels[top : top + TILE, left : left + TILE])
            if self.format == "png":
                data = imagecodecs.png_encode(tile, level=1)
            else:
                data = imagecodecs.jpeg8_encode(tile, level=self.quality, optimize=False)
            place = Chunk(first.level, first.row + top // TILE, first.column + left // TILE)
            yield from (Piece(path, bytes(data), 0) for path in self.paths(place))

    def finish(self, folder: Path, chunks: Mapping[Chunk, Sequence[Placed]]) -> None:
        from PIL import Image

        made: dict[Chunk, Image] = {}

        def halved(tile: Chunk) -> Image:
            """Write a tile and those below it, depth first so that memory stays flat."""
            if tile in made:
                return made.pop(tile)
            if tile.level < self._levels_in_chunk:
                kept = chunks[Chunk(0, tile.row, tile.column)][-1]
                width, height, bands = kept.note
                return Image.frombytes("RGBA"[:bands], (width, height), kept.load(folder))
            rows, columns = self.tile_grid(tile.level - 1)
            image = None
            for y, x in product((0, 1), (0, 1)):
                below = Chunk(tile.level - 1, 2 * tile.row + y, 2 * tile.column + x)
                if below.row < rows and below.column < columns:
                    quarter = halved(below)
                    image = image or Image.new(quarter.mode, self.tile_window(tile).shape[::-1])
                    image.paste(quarter, (x * TILE // 2, y * TILE // 2))
            assert image is not None
            for piece in self._tiles(image, tile):
                (folder / piece.file).parent.mkdir(parents=True, exist_ok=True)
                (folder / piece.file).write_bytes(piece.data)
            return image.reduce(2)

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
