"""A raster's values as script files, the only data that a page can load without a server."""

import base64
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

import specflow as sf
from specflow.engine import Chunk, Piece, Placed

_FILE_BYTES = 2**20


def file_side(spec: sf.RasterSpec) -> int:
    """The side of the square of pixels that one file holds."""
    return min(512, 2 ** int(math.log2(_FILE_BYTES / spec.pixel_bytes) / 2))


def stored_type(spec: sf.RasterSpec) -> np.dtype[np.generic]:
    """The type in the files. JavaScript's numbers are doubles."""
    return np.dtype("<f8") if spec.dtype.itemsize == 8 else spec.dtype.newbyteorder("<")


class ValuesWriter(sf.Writer):
    """ROW_COLUMN.js calls `specflowValues` with a deflated (band, y, x) square, in base64."""

    name = "values"
    suffixes = ()

    def plan(self, spec: sf.RasterSpec, name: str, side: int) -> sf.Sink:
        return _Values(spec, name, (file_side(spec),) * 2)

    def recognises(self, path: Path) -> bool:
        return path.is_dir()


class _Values(sf.Sink):
    shares_files = False

    def encode(self, block: sf.Array, chunk: Chunk) -> list[Piece]:
        import imagecodecs

        stored = self.padded(block).astype(stored_type(self.spec), copy=False)
        text = base64.b64encode(imagecodecs.deflate_encode(stored, level=1))
        name = f"{self.name}/{chunk.row}_{chunk.column}.js"
        return [Piece(name, b'specflowValues("%b");\n' % text, 0)]

    def finish(self, folder: Path, chunks: Mapping[Chunk, Sequence[Placed]]) -> None:
        """Every file is whole as it is written."""
