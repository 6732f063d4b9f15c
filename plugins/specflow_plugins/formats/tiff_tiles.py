"""The bytes of TIFF tiles, which workers compress so that the one writer only appends."""

import functools
import importlib
import math
import zlib
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

import specflow as sf

Compression = Literal["deflate", "zstd", "jpeg", "none"]

_LEVEL = 1  # the libraries' default levels take several times as long, and save little


@dataclass(frozen=True)
class TileCodec:
    """Between a contiguous (band, y, x) block and one tile that interleaves its bands."""

    compression: Compression
    predictor: bool
    quality: int
    bits: int | None
    """Samples are packed into this many, where that is fewer than their type has."""

    @classmethod
    def of(cls, spec: sf.RasterSpec, compression: Compression, quality: int) -> "TileCodec":
        bits = None if compression == "jpeg" else _picture_bits(spec)
        # Differences help measured integers. Labels repeat as they are, and floats gain little.
        is_measured = spec.dtype.kind != "f" and spec.dtype.itemsize < 8 and not spec.classes
        predictor = is_measured and compression in ("deflate", "zstd") and not bits
        return cls(compression, predictor, quality, bits)

    @property
    def checks_itself(self) -> bool:
        """Whether each tile ends in a checksum that its decoder tests."""
        return self.compression in ("deflate", "zstd")

    def encode(self, block: sf.Array) -> bytes | memoryview:
        import imagecodecs

        tile = _interleaved(_differences(block) if self.predictor else block)
        if self.bits:
            tile = _packed(tile, self.bits)
        if self.compression == "deflate":
            compress = fast_zlib().compress if fast_zlib() else imagecodecs.deflate_encode
            return bytes(compress(tile, level=_LEVEL))
        if self.compression == "zstd":
            from numcodecs import Zstd  # That of imagecodecs writes no checksum.

            return bytes(Zstd(_LEVEL, checksum=True).encode(tile))
        if self.compression == "jpeg":
            # Subsampled colour would bleed differently at the edges of tiles of each size.
            return bytes(imagecodecs.jpeg8_encode(tile, self.quality, subsampling="444"))
        return tile.reshape(-1).view(np.uint8).data

    def decode(self, data: bytes | memoryview, shape: tuple[int, ...], dtype: Any) -> sf.Array:
        """The block of `shape` that `encode` was given."""
        import imagecodecs

        if self.compression == "jpeg":
            return np.asarray(imagecodecs.jpeg8_decode(data)).transpose(2, 0, 1)
        if self.compression != "none":
            size = math.prod(shape) * np.dtype(dtype).itemsize  # a guess would decode it twice
            data = getattr(imagecodecs, f"{self.compression}_decode")(data, out=size)
        if self.bits:
            data = imagecodecs.packints_decode(data, dtype, self.bits).data
        tile = np.frombuffer(data, dtype).reshape(*shape[1:], shape[0])
        if self.predictor:
            tile = imagecodecs.delta_decode(tile, axis=1)
        return np.moveaxis(tile, -1, 0)


def _picture_bits(spec: sf.RasterSpec) -> int | None:
    """Viewers spread a profile over a sample's bits, so a 12-bit picture must stay one."""
    if not (spec.icc_profile and spec.dtype == np.uint16) or spec.marks_saturation:
        return None
    has_room = 0 <= (spec.nodata or 0) <= (spec.full_scale or 0)
    return next((n for n in (10, 12, 14) if spec.full_scale == 2**n - 1 and has_room), None)


def _packed(tile: sf.Array, bits: int) -> sf.Array:
    if tile.max() >> bits:
        raise sf.InputError(
            f"the picture has values above its full scale of {2**bits - 1}; give --dtype float32"
        )
    every_bit = np.unpackbits(tile.astype(">u2").view(np.uint8)).reshape(-1, 16)
    return np.packbits(every_bit[:, -bits:])


@functools.cache
def fast_zlib() -> Any:
    """ISA-L is several times as fast as libdeflate, but is not built for every processor."""
    try:
        return importlib.import_module("isal.isal_zlib")
    except ImportError:
        return None


def crc32(data: bytes | bytearray | memoryview) -> int:
    return int((fast_zlib() or zlib).crc32(data))


def _differences(block: sf.Array) -> sf.Array:
    result = np.empty_like(block)
    np.subtract(block.reshape(-1)[1:], block.reshape(-1)[:-1], out=result.reshape(-1)[1:])
    result[..., 0] = block[..., 0]
    return result


def _interleaved(block: sf.Array) -> sf.Array:
    # A band at a time is several times as fast as copying the transposed array.
    return np.stack(list(block), axis=-1) if len(block) > 1 else block
