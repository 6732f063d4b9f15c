"""The contract for output formats.

A writer only turns chunks into bytes. The core stores, checksums and journals them, which is how
every format gets resuming, failed writes noticed and whole outputs.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import numpy as np

from specflow.arrays import Array
from specflow.errors import OptionError
from specflow.options import Options
from specflow.pipeline.stage import Stage
from specflow.raster.spec import RasterSpec
from specflow.raster.window import Window
from specflow.registry.discovery import registry


class Chunk(NamedTuple):
    """A place in the output's grid. Each level above 0 is an overview of half the size."""

    level: int
    row: int
    column: int


class Piece(NamedTuple):
    """Bytes for a file of the output, named relative to the folder that holds the output."""

    file: str
    data: bytes | memoryview
    offset: int | None = None
    """Where in the file; None appends."""
    note: Sequence[int] = ()
    """Anything that `decode` or `finish` needs to know later."""


class Placed(NamedTuple):
    """Where a piece was stored."""

    file: str
    offset: int
    length: int
    checksum: int
    note: Sequence[int]

    def load(self, folder: Path) -> bytes:
        with (folder / self.file).open("rb") as file:
            file.seek(self.offset)
            return file.read(self.length)


@dataclass
class Sink(ABC):
    """One planned output. It must pickle."""

    spec: RasterSpec
    name: str
    """The output's file name, without its folder."""
    chunk_shape: tuple[int, int]
    levels: int = 1
    """More than 1 asks the core for overviews, and needs `decode`."""

    shares_files: ClassVar[bool] = True
    """Chunks share a file, so one ordered writer stores them. Otherwise workers do."""

    @property
    def companions(self) -> tuple[str, ...]:
        """Other files that belong to such an output. Old ones are replaced or removed with it."""
        return ()

    @property
    def written(self) -> RasterSpec:
        """What the finished output holds, as the run reports it."""
        return self.spec

    @property
    def size(self) -> int:
        """About how many bytes the output takes before compression."""
        pixels = sum(self.extent(level).pixels for level in range(self.levels))
        return pixels * self.spec.pixel_bytes

    def start(self, folder: Path) -> None:  # noqa: B027
        """Write what must come before the chunks. A resumed run calls it again."""

    @abstractmethod
    def encode(self, block: Array, chunk: Chunk) -> Sequence[Piece]:
        """The bytes of one chunk. `block` is cut short at the raster's edges."""

    def decode(self, pieces: Sequence[Piece]) -> Array:
        """The block, of the full `chunk_shape`, that `encode` made these pieces from."""
        raise NotImplementedError

    @abstractmethod
    def finish(self, folder: Path, chunks: Mapping[Chunk, Sequence[Placed]]) -> None:
        """Make the output in `folder` whole, now that every chunk is stored."""

    def extent(self, level: int) -> Window:
        return Window(0, 0, -(-self.spec.height >> level), -(-self.spec.width >> level))

    def grid(self, level: int = 0) -> tuple[int, int]:
        """Rows and columns of chunks."""
        extent = self.extent(level)
        return -(-extent.height // self.chunk_shape[0]), -(-extent.width // self.chunk_shape[1])

    def window(self, chunk: Chunk) -> Window:
        height, width = self.chunk_shape
        whole = Window(chunk.row * height, chunk.column * width, height, width)
        return whole.intersect(self.extent(chunk.level))

    def chunk_at(self, window: Window, level: int = 0) -> Chunk:
        return Chunk(level, window.top // self.chunk_shape[0], window.left // self.chunk_shape[1])

    def padded(self, block: Array) -> Array:
        """A contiguous block of the full `chunk_shape`."""
        if block.shape[1:] == self.chunk_shape:
            return np.ascontiguousarray(block)
        whole = np.full((len(block), *self.chunk_shape), self.spec.nodata or 0, block.dtype)
        whole[:, : block.shape[1], : block.shape[2]] = block
        return whole


def pyramid_levels(spec: RasterSpec, side: int) -> int:
    """How many levels it takes until one fits in a square of `side` pixels."""
    return ((max(spec.height, spec.width) - 1) // side).bit_length() + 1


class Writer(Options):
    """An output format. Its fields become options of `specflow run` and `Raster.write`."""

    suffixes: ClassVar[tuple[str, ...]]
    grows: ClassVar[bool] = False
    """Chunks do not depend on the height, and `finish` can be repeated: fit for a live stream.

    Each call of `finish` is then given the chunks that were stored since the last.
    """

    writes_urls: ClassVar[bool] = False
    """The output may go to object storage. Unless chunks share files, `finish` then finds none."""

    def adapted(self, spec: RasterSpec) -> tuple[Self, Sequence[Stage]]:
        """This writer as it suits a raster, and any stages that must come before `plan`."""
        return self, ()

    def default_dtype(self, spec: RasterSpec) -> str | None:
        """The `--dtype` of a run that gives none. With None, values keep their type."""
        return None

    @abstractmethod
    def plan(self, spec: RasterSpec, name: str, side: int) -> Sink:
        """Plan the output `name`, in chunks of about `side` squared pixels."""

    @abstractmethod
    def recognises(self, path: Path) -> bool:
        """Whether what is at `path` is our own output, so that `--overwrite` may replace it.

        It is also asked of a folder among the sink's `companions`.
        """


def writer_for(path: Path) -> type[Writer]:
    """The writer that an output's suffix picks."""
    writers = {suffix: writer for writer in registry.writers for suffix in writer.suffixes}
    if path.suffix.lower() not in writers:
        raise OptionError(f"cannot tell a format from {path}; end it in {', '.join(writers)}")
    return writers[path.suffix.lower()]
