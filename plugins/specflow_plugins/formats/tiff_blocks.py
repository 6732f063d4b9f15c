"""The pixels of an ordinary TIFF, decoded without GDAL.

tifffile is faster, and checks each deflate block's own checksum as it goes.
"""

from contextlib import nullcontext
from dataclasses import dataclass
from io import FileIO
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

import specflow as sf
from specflow.remote import RemotePath
from specflow_plugins.formats.flat_file import FlatLayout
from specflow_plugins.formats.tiff_seal import TileChecksums

LZW, DEFLATE, ZSTD = 5, (8, 32946), 50000

_NONE = 1
_YCBCR = 6
_CACHED_BYTES = 2**18


def open_tiff(path: Path) -> Any:
    import tifffile

    return tifffile.TiffFile(path.open("rb") if isinstance(path, RemotePath) else path)


def is_ordinary(page: Any) -> bool:
    return bool(
        page.compression in (_NONE, LZW, *DEFLATE, ZSTD)
        and page.photometric != _YCBCR
        and page.dtype is not None
        and page.dtype.name != "float16"
        and (page.bitspersample, page.fillorder, page.imagedepth) == (8 * page.dtype.itemsize, 1, 1)
    )


def stored_shape(page: Any) -> tuple[int, int]:
    if page.is_tiled:
        return page.tilelength, page.tilewidth
    return min(page.rowsperstrip, page.imagelength), page.imagewidth


def block_shape(page: Any, is_sealed: bool) -> tuple[int, int]:
    """What must be read whole: a block, or a line of one with no compression and no checksum."""
    height, width = stored_shape(page)
    return 1 if page.compression == _NONE and not is_sealed else height, width


@dataclass
class _Handle:
    tiff: Any
    page: Any
    file: Any
    checksums: TileChecksums
    is_flat: bool
    """The pixels lie uncompressed in one run."""

    def decoded(self, index: int) -> Any:
        """A block as (y, x, band)."""
        self.file.seek(offset := self.page.dataoffsets[index])
        data = self.file.read(self.page.databytecounts[index])
        if self.checksums:
            self.checksums.check(offset, data)
        return self.page.decode(data, index)[0][0]

    def close(self) -> None:
        self.tiff.close()
        self.file.close()


class TiffSource(sf.FileSource):
    """One page of a TIFF, as `described` by GDAL.

    Some stacks have a single page, and their other images follow its pixels: `image` picks one.
    """

    def __init__(
        self, described: sf.Source, page: int, block: tuple[int, int], image: int = 0
    ) -> None:
        self.spec, self.files = described.spec, described.files
        self.block_shape = block
        self.path: Path = self.files[0].absolute()
        self.page, self.image = page, image
        self.sparse = self.spec.nodata or 0

    def open_handle(self) -> _Handle:
        tiff = open_tiff(self.path)
        page = tiff.pages[self.page].aspage()
        if isinstance(self.path, RemotePath):
            return _Handle(tiff, page, self.path.open("rb"), TileChecksums(self.path), False)
        is_flat = page.is_final and not page.is_tiled and all(page.databytecounts)
        return _Handle(tiff, page, FileIO(self.path), TileChecksums(self.path), is_flat)

    def read(self, window: sf.Window) -> sf.Array:
        try:
            with self.handle() as handle:
                if handle.is_flat:
                    return self._layout(handle.page, self.spec.shape, 0).read(handle.file, window)
                return self._read_blocks(handle, window)
        except sf.SpecflowError:
            raise
        except (RuntimeError, ValueError, LookupError, OSError) as error:
            raise sf.InputError(
                f"{self.files[0]} is damaged or cut short in {window}: {error}"
            ) from error

    def _layout(self, page: Any, shape: tuple[int, int, int], block: int) -> FlatLayout:
        dtype = page.dtype.newbyteorder(page.parent.byteorder)
        interleave = "bip" if page.shaped[-1] > 1 else "bsq"
        return FlatLayout(
            shape, dtype, interleave, page.dataoffsets[block] + self.image * page.nbytes
        )

    def _read_blocks(self, handle: _Handle, window: sf.Window) -> sf.Array:
        page, spec = handle.page, self.spec
        planes, samples = page.shaped[0], page.shaped[-1]
        height, width = stored_shape(page)
        down, across = -(-spec.height // height), -(-spec.width // width)
        rows = range(window.top // height, -(-window.bottom // height))
        columns = range(window.left // width, -(-window.right // width))
        is_raw = page.compression == _NONE and page.predictor == 1 and not handle.checksums
        result = np.empty((len(spec.bands), *window.shape), spec.dtype)
        blocks = {
            (plane * down + row) * across + column: sf.Window(
                row * height, column * width, height, width
            )
            for row, column, plane in product(rows, columns, range(planes))
        }

        def byte_range(index: int) -> tuple[int, int]:
            start, length = page.dataoffsets[index], page.databytecounts[index]
            if not (is_raw and length):
                return start, start + length
            start += self.image * page.nbytes
            lines = blocks[index].intersect(window).within(blocks[index])
            line_bytes = width * samples * page.dtype.itemsize
            return start + lines.top * line_bytes, start + lines.bottom * line_bytes

        is_remote = isinstance(self.path, RemotePath)
        with handle.file.holding(map(byte_range, blocks)) if is_remote else nullcontext():
            for index, block in blocks.items():
                plane, part = index // (down * across), block.intersect(window)
                wanted, place = part.within(block), part.within(window)
                target = result[plane * samples : (plane + 1) * samples, place.rows, place.columns]
                if not page.databytecounts[index]:
                    target[...] = self.sparse
                elif is_raw:
                    layout = self._layout(page, (samples, height, width), index)
                    layout.read_pixels(handle.file, wanted, target)
                else:
                    _transpose(handle.decoded(index)[wanted.rows, wanted.columns], target)
        return result


def _transpose(pixels: sf.Array, target: sf.Array) -> None:
    """(y, x, band) into (band, y, x), a few lines at a time, within the processor's cache."""
    lines = max(1, _CACHED_BYTES // target[:, 0].nbytes)
    for top in range(0, target.shape[1], lines):
        target[:, top : top + lines] = pixels[top : top + lines].transpose(2, 0, 1)
