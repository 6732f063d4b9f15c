"""The bytes of TIFF tiles, which workers compress so that the one writer only appends."""

import functools
import importlib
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

    @classmethod
    def of(cls, spec: sf.RasterSpec, compression: Compression, quality: int) -> "TileCodec":
        # Differences help measured integers. Labels repeat as they are, and floats gain little.
        is_measured = spec.dtype.kind != "f" and spec.dtype.itemsize < 8 and not spec.classes
        return cls(compression, is_measured and compression in ("deflate", "zstd"), quality)

    def encode(self, block: sf.Array) -> bytes | memoryview:
        import imagecodecs

        tile = _interleaved(_differences(block) if self.predictor else block)
        if self.compression == "deflate":
            compress = fast_zlib().compress if fast_zlib() else imagecodecs.deflate_encode
            return bytes(compress(tile, level=_LEVEL))
        if self.compression == "zstd":
            return bytes(imagecodecs.zstd_encode(tile.data, level=_LEVEL))
        if self.compression == "jpeg":
            # Subsampled colour would bleed differently at the edges of tiles of each size.
            return bytes(imagecodecs.jpeg8_encode(tile, self.quality, subsampling="444"))
        return tile.reshape(-1).view(np.uint8).data

    def decode(self, data: bytes | memoryview, shape: tuple[int, ...], dtype: Any) -> sf.Array:
        """The block of `shape` that `encode` was given."""
        import imagecodecs

        tile = np.empty((*shape[1:], shape[0]), dtype)
        if self.compression == "none":
            tile = np.frombuffer(data, dtype).reshape(tile.shape)
        elif self.compression == "jpeg":
            imagecodecs.jpeg8_decode(data, out=tile)
        else:
            decompress = getattr(imagecodecs, f"{self.compression}_decode")
            decompress(data, out=tile.reshape(-1).view(np.uint8))
        return np.moveaxis(
            imagecodecs.delta_decode(tile, axis=1) if self.predictor else tile, -1, 0
        )


@functools.cache
def fast_zlib() -> Any:
    """ISA-L is several times as fast as libdeflate, but is not built for every processor."""
    try:
        return importlib.import_module("isal.isal_zlib")
    except ImportError:
        return None


def _differences(block: sf.Array) -> sf.Array:
    result = np.empty_like(block)
    np.subtract(block.reshape(-1)[1:], block.reshape(-1)[:-1], out=result.reshape(-1)[1:])
    result[..., 0] = block[..., 0]
    return result


def _interleaved(block: sf.Array) -> sf.Array:
    # A band at a time is several times as fast as copying the transposed array.
    return np.stack(list(block), axis=-1) if len(block) > 1 else block
