"""Huge compressed strips, decoded as a stream. Libraries hold such a strip whole in memory."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

import specflow as sf
from specflow_plugins.formats.tiff_blocks import DEFLATE, LZW, TiffSource, open_tiff
from specflow_plugins.formats.tiff_tiles import fast_zlib

_STEP_BYTES = 2**22
_CLEAR, _END, _MOST_CODES = 256, 257, 5120
_LONGEST_RUN = (_MOST_CODES + 1) ** 2 // 2  # the most bytes that LZW packs between two clear codes


def can_stream(page: Any) -> bool:
    return not page.is_tiled and page.compression in (LZW, *DEFLATE) and all(page.databytecounts)


def streamed_lines(source: TiffSource) -> Iterator[sf.Array]:
    """The page from top to bottom, in blocks of a few lines."""
    spec = source.spec
    count = max(1, _STEP_BYTES // (spec.width * spec.pixel_bytes))
    try:
        with open_tiff(source.path) as tiff:
            page = tiff.pages[source.page].aspage()
            strips = np.split(np.transpose([page.dataoffsets, page.databytecounts]), page.shaped[0])
            planes = [_plane_lines(source.path, page, each, count) for each in strips]
            for blocks in zip(*planes, strict=True):
                yield np.concatenate(blocks)
    except (ValueError, (fast_zlib() or zlib).error) as error:
        raise sf.InputError(f"{source.files[0]} is damaged or cut short: {error}") from error


def _plane_lines(path: Path, page: Any, strips: sf.Array, count: int) -> Iterator[sf.Array]:
    line_bytes = page.imagewidth * page.shaped[-1] * page.dtype.itemsize
    decode = _lzw_pieces if page.compression == LZW else inflated_pieces
    with path.open("rb") as file:
        for index, (offset, length) in enumerate(strips.tolist()):
            file.seek(offset)
            pieces, waiting = decode(file, length), bytearray()
            height = min(page.rowsperstrip, page.imagelength - index * page.rowsperstrip)
            for top in range(0, height, count):
                wanted = min(count, height - top) * line_bytes
                while len(waiting) < wanted:
                    if (piece := next(pieces, None)) is None:
                        raise ValueError("a strip has too few pixels")
                    waiting += piece
                yield _as_block(page, waiting[:wanted])
                del waiting[:wanted]
            for _ in pieces:  # The checksum comes last.
                pass


def _as_block(page: Any, lines: bytearray) -> sf.Array:
    import tifffile

    # The predictor for floats has an order of bytes of its own.
    order = page.parent.byteorder if page.predictor in (1, 2) else "="
    pixels = np.frombuffer(lines, page.dtype.newbyteorder(order)).astype(page.dtype, copy=False)
    pixels = pixels.reshape(-1, page.imagewidth, page.shaped[-1])
    restore = tifffile.TIFF.UNPREDICTORS[page.predictor]
    return np.asarray(restore(pixels, axis=-2)).transpose(2, 0, 1)


def inflated_pieces(file: BinaryIO, length: int) -> Iterator[bytes]:
    """The next `length` bytes of a file, inflated a few megabytes at a time and checked."""
    inflater = (fast_zlib() or zlib).decompressobj()
    while not inflater.eof:
        if not (data := inflater.unconsumed_tail):
            data = file.read(min(length, _STEP_BYTES // 16))
            length -= len(data)
        piece = inflater.decompress(data, _STEP_BYTES)
        if not (data or piece or inflater.eof):
            raise ValueError("a deflate block does not end where it should")
        yield piece


def _lzw_pieces(file: BinaryIO, length: int) -> Iterator[bytes]:
    decoded = np.empty(_STEP_BYTES + _LONGEST_RUN, np.uint8)
    data, bit, has_ended = b"", 0, False
    while not has_ended:
        more = file.read(min(length, max(0, _STEP_BYTES // 4 - len(data) + bit // 8)))
        data, length = data[bit // 8 :] + more, length - len(more)
        codes = np.frombuffer(data + bytes(3), np.uint8)
        bit, size, has_ended = _lzw_runs(codes, bit % 8, length == 0, decoded)
        if bit < 0:
            raise ValueError("a strip has a code that LZW does not allow")
        yield decoded[:size].tobytes()


@sf.compiled
def _lzw_runs(data: sf.Array, bit: int, is_last: bool, out: sf.Array) -> tuple[int, int, bool]:
    """Decode from `bit` up to a clear code, after which decoding can go on with no state.

    Gives the next bit (negative for bad data), the bytes decoded, and whether the strip has ended.
    The string of code 258 + n is that of the run's nth code, and the byte that follows it in `out`.
    """
    starts = np.zeros(_MOST_CODES + 1, np.int64)
    end, size, count = 8 * (len(data) - 3), 0, 0
    while True:
        width = 9 + (count >= 254) + (count >= 766) + (count >= 1790)
        if bit + width > end:
            return bit, size, True
        byte = bit >> 3
        word = (np.int64(data[byte]) << 16) | (np.int64(data[byte + 1]) << 8) | data[byte + 2]
        code = (word >> (24 - width - (bit & 7))) & ((1 << width) - 1)
        bit += width
        starts[count] = size
        if code == _END:
            return bit, size, True
        if code == _CLEAR:
            count = 0
            if size >= _STEP_BYTES or (not is_last and end - bit < 12 * (_MOST_CODES + 1)):
                return bit, size, False
            continue
        if code - 258 >= count or count == _MOST_CODES:
            return -1, size, True
        if code < _CLEAR:
            out[size] = code
            size += 1
        else:
            for place in range(starts[code - 258], starts[code - 257] + 1):
                out[size] = out[place]
                size += 1
        count += 1
