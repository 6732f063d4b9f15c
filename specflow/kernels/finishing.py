"""The last step of a regression, fused: basis, offset, logistic and gain in one pass."""

import numpy as np
from numba.extending import register_jitable

from specflow.arrays import Array
from specflow.kernels import simd
from specflow.kernels.kernel import exp
from specflow.kernels.loops import vectorised
from specflow.kernels.simd import add, aligned, load, multiply, splat, store

_LANES = simd.VECTOR_BYTES // 8
_VECTORS = 4  # the sums of a pass stay in the first-level cache
_WIDTH = _VECTORS * _LANES
_FLAT = 80.0  # the logistic is 0 or 1 out here, and its exponential still fits float32


@register_jitable(**simd.INLINED)
def _combine(tile: Array, weights: Array, offset: float) -> None:
    """Mix the tile's lines of pixels into the line that follows them."""
    for vector in range(0, _VECTORS, 2):
        upper = lower = splat(tile, offset)
        for row in range(np.uintp(len(weights))):
            weight, place = splat(tile, weights[row]), np.intp(row) * _VECTORS + vector
            upper = add(upper, multiply(load(tile, place), weight))
            lower = add(lower, multiply(load(tile, place + 1), weight))
        store(tile, len(weights) * _VECTORS + vector, upper)
        store(tile, len(weights) * _VECTORS + vector + 1, lower)


@vectorised
def finish(
    sums: Array,
    basis: Array,
    offset: Array,
    gains: Array,
    logistic: bool,
    out: Array,
    start: int,
    adds: bool,
) -> None:
    """Write or add `gains * curve(basis @ sums + offset)` to the columns of `out` from `start` on.

    An empty basis is the identity. It is applied in float64, the rest in the precision of `out`.
    Unsigned indices spare numba's test for negative ones, which would keep the loops scalar.
    """
    real, depth = out.dtype.type, len(sums)
    rows = aligned(depth + 1, _WIDTH).ravel()
    tile, mixed = rows.reshape(-1, _LANES), rows[depth * _WIDTH :]
    gain, line = np.zeros(_WIDTH, out.dtype), np.zeros(_WIDTH, out.dtype)
    for left in range(0, sums.shape[1], _WIDTH):
        count = np.uintp(min(_WIDTH, sums.shape[1] - left))
        for row in range(np.uintp(depth)):
            for lane in range(count):
                rows[row * np.uintp(_WIDTH) + lane] = sums[row, np.uintp(left) + lane]
        for lane in range(count):
            gain[lane] = gains[np.uintp(left) + lane]
        for band in range(np.uintp(len(out))):
            if len(basis):
                _combine(tile, basis[band], offset[band])
            else:
                for index in range(np.uintp(_WIDTH)):
                    mixed[index] = rows[band * np.uintp(_WIDTH) + index] + offset[band]
            # Always a whole line, so that no pixel falls to a scalar tail with other rounding.
            if logistic:
                for index in range(_WIDTH):
                    line[index] = -mixed[index]
                for index in range(_WIDTH):
                    line[index] = gain[index] / (real(1) + exp(min(line[index], real(_FLAT))))
            else:
                for index in range(_WIDTH):
                    line[index] = gain[index] * real(mixed[index])
            target = out[band, start + left :]
            for lane in range(count):
                target[lane] = target[lane] + line[lane] if adds else line[lane]
