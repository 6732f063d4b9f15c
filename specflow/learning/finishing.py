"""The last step of a regression, fused: basis, offset, logistic and gain in one pass."""

import numpy as np

from specflow.arrays import Array
from specflow.kernels import simd
from specflow.kernels.kernel import exp
from specflow.kernels.loops import vectorised
from specflow.kernels.simd import add, load, multiply, splat, store

_LANES = simd.VECTOR_BYTES // 8
_VECTORS = 8  # a pass writes this many to each band, which is long enough to stream
_FLAT = 80.0  # the logistic is 0 or 1 out here, and its exponential still fits float32


@vectorised
def finish(
    sums: Array, basis: Array, offset: Array, gains: Array, logistic: bool, out: Array, start: int
) -> None:
    """Write `gains * curve(basis @ sums + offset)` into the columns of `out` from `start` on.

    An empty basis is the identity. It is applied in float64, the rest in the precision of `out`.
    """
    real, width = out.dtype.type, _VECTORS * _LANES
    inputs, mixed = np.zeros((len(sums), width)), np.zeros(width)
    tile, mixed_tile = inputs.reshape(-1, _LANES), mixed.reshape(-1, _LANES)
    gain, line = np.zeros(width, out.dtype), np.zeros(width, out.dtype)
    for left in range(0, sums.shape[1], width):
        count = min(width, sums.shape[1] - left)
        for row in range(len(sums)):
            source, padded = sums[row, left : left + count], inputs[row]
            for lane in range(count):
                padded[lane] = source[lane]
        gain[:count] = gains[left : left + count]
        for band in range(len(out)):
            for vector in range(0, _VECTORS, 2):
                first = second = splat(tile, offset[band])
                for row in range(len(sums)) if len(basis) else range(band, band + 1):
                    weight = splat(tile, basis[band, row] if len(basis) else 1.0)
                    place = row * _VECTORS + vector
                    first = add(first, multiply(load(tile, place), weight))
                    second = add(second, multiply(load(tile, place + 1), weight))
                store(mixed_tile, vector, first)
                store(mixed_tile, vector + 1, second)
            # Always a whole line, so that no pixel falls to a scalar tail with other rounding.
            if logistic:
                for lane in range(width):
                    odds = exp(min(-real(mixed[lane]), real(_FLAT)))
                    line[lane] = gain[lane] / (real(1) + odds)
            else:
                for lane in range(width):
                    line[lane] = gain[lane] * real(mixed[lane])
            target = out[band, start + left : start + left + count]
            for lane in range(count):
                target[lane] = line[lane]
