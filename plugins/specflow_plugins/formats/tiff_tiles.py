"""The bytes of TIFF tiles, which workers compress so that the one writer only appends."""

from typing import Any, Literal

import numpy as np

import specflow as sf

Compression = Literal["deflate", "zstd", "none"]

_LEVEL = 1  # the libraries' default levels take several times as long, and save little


def has_predictor(spec: sf.RasterSpec, compression: Compression) -> bool:
    """Differences help measured integers. Labels repeat as they are, and floats gain little."""
    return compression != "none" and spec.dtype.kind != "f" and not spec.classes


def encode_tile(block: sf.Array, compression: Compression, predictor: bool) -> bytes:
    """One tile of all the bands in a contiguous `block`."""
    import imagecodecs

    if len(block) > 1:
        tile = np.empty((*block.shape[1:], len(block)), block.dtype)
        for band, plane in enumerate(_differences(block) if predictor else block):
            tile[..., band] = plane
    else:
        tile = _differences(block) if predictor else block
    if compression == "none":
        return tile.tobytes()
    encode: Any = (
        imagecodecs.deflate_encode if compression == "deflate" else imagecodecs.zstd_encode
    )
    return bytes(encode(tile, level=_LEVEL))


def _differences(block: sf.Array) -> sf.Array:
    result = np.empty_like(block)
    np.subtract(block.reshape(-1)[1:], block.reshape(-1)[:-1], out=result.reshape(-1)[1:])
    result[..., 0] = block[..., 0]
    return result


def decode_tile(
    data: bytes | memoryview,
    compression: Compression,
    predictor: bool,
    shape: tuple[int, int],
    dtype: np.dtype[Any],
) -> sf.Array:
    """The (band, y, x) block that `encode_tile` was given."""
    import imagecodecs

    if compression != "none":
        decode: Any = (
            imagecodecs.deflate_decode if compression == "deflate" else imagecodecs.zstd_decode
        )
        data = decode(data)
    tile = np.frombuffer(data, dtype).reshape(*shape, -1)
    return np.moveaxis(imagecodecs.delta_decode(tile, axis=1) if predictor else tile, -1, 0)
