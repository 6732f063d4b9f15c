"""From bands that are linear in light to the integers of an RGB file, in one compiled pass."""

import numpy as np

import specflow as sf
from specflow_plugins.artwork.spaces import ToneCurve

NODATA = 1
"""Looks black, yet leaves 0 to real black and the top code to real white."""

_STEPS = 2**14
_TILE = 1024
_TOLERANCE = 5e-4  # of white: profiles round their matrices by this much, which is no clipping


class Encoder:
    """Mixes bands into linear RGB, clips it, and applies a tone curve."""

    def __init__(
        self, matrix: sf.Array, curve: ToneCurve, dtype: type[np.unsignedinteger], reserve: bool
    ) -> None:
        self.matrix = np.ascontiguousarray(matrix, np.float32)
        self.dtype, self.reserve = dtype, reserve
        # Over the fourth root of light, the curves are smooth enough to interpolate, even at black.
        light = np.minimum(np.arange(_STEPS + 2) / _STEPS, 1) ** 4
        self.table = (curve.encode(light) * np.iinfo(dtype).max).astype(np.float32)

    def __call__(self, block: sf.Array) -> tuple[sf.Array, sf.Array]:
        """The codes (3, y, x) of a block, and which of its pixels were clipped."""
        values = np.require(block.reshape(len(block), -1), np.float32, ["C", "W"])
        codes = np.empty((3, values.shape[1]), self.dtype)
        clipped = np.zeros(values.shape[1], bool)
        _encode(values, self.matrix, self.table, self.reserve, codes, clipped)
        return codes.reshape(3, *block.shape[1:]), clipped.reshape(block.shape[1:])


@sf.compiled
def _encode(
    values: sf.Array,
    matrix: sf.Array,
    table: sf.Array,
    reserve: bool,
    codes: sf.Array,
    clipped: sf.Array,
) -> None:
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    low, high = np.float32(-_TOLERANCE), np.float32(1 + _TOLERANCE)
    light = np.empty((3, _TILE), np.float32)
    red, green, blue = light[0], light[1], light[2]
    missing = np.empty(_TILE, np.bool_)
    for start in range(0, values.shape[1], _TILE):
        count = min(_TILE, values.shape[1] - start)
        light.fill(0)
        for band in range(len(values)):
            row = values[band, start : start + count]
            to_red, to_green, to_blue = matrix[0, band], matrix[1, band], matrix[2, band]
            for pixel in range(count):
                red[pixel] += to_red * row[pixel]
                green[pixel] += to_green * row[pixel]
                blue[pixel] += to_blue * row[pixel]
        for pixel in range(count):
            missing[pixel] = not np.isfinite(red[pixel] + green[pixel] + blue[pixel])
        flags = clipped[start : start + count]
        for channel in range(3):
            level, out = light[channel], codes[channel, start : start + count]
            for pixel in range(count):
                value = zero if missing[pixel] else level[pixel]
                flags[pixel] |= (value < low) | (value > high)
                level[pixel] = np.sqrt(np.sqrt(min(max(value, zero), one))) * np.float32(_STEPS)
            for pixel in range(count):
                step = np.uint32(level[pixel])
                below, above = table[step], table[step + np.uint32(1)]
                level[pixel] = below + (level[pixel] - np.float32(step)) * (above - below)
            for pixel in range(count):
                code = np.int32(level[pixel] + half)
                beside = np.int32(0) if level[pixel] < one else np.int32(NODATA + 1)
                code = beside if reserve & (code == NODATA) else code
                out[pixel] = np.int32(NODATA) if missing[pixel] else code
