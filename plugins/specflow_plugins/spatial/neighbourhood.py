"""Weighted means and deviations over the square around each pixel."""

import numpy as np

import specflow as sf

LARGEST_RADIUS = 127


@sf.compiled
def local_moment(plane: sf.Array, weights: sf.Array, deviation: bool, out: sf.Array) -> None:
    """The mean or the standard deviation under `weights` x `weights`, summed in their type.

    Nodata and what lies past the edge have no weight. Each sum is made afresh, in a fixed order:
    a running sum's rounding would depend on where the chunk starts.
    """
    height, width = plane.shape
    radius = len(weights) // 2
    moments = 3 if deviation else 2
    down = np.zeros((moments, width + 2 * radius), weights.dtype)
    across = np.zeros((moments, width), weights.dtype)
    zero = down[0, 0]
    mass, total = down[0, radius:], down[1, radius:]
    squares = down[moments - 1, radius:]
    for y in range(height):
        down[:] = 0
        for near in range(max(y - radius, 0), min(y + radius + 1, height)):
            row, weight = plane[near], weights[near - y + radius]
            for x in range(width):
                valid = abs(row[x]) < np.inf
                mass[x] += weight if valid else zero
                total[x] += weight * (row[x] if valid else zero)
            if deviation:
                for x in range(width):
                    value = row[x] if abs(row[x]) < np.inf else zero
                    squares[x] += weight * value * value
        across[:] = 0
        for moment in range(moments):
            sums = across[moment]
            for shift in range(len(weights)):
                shifted, weight = down[moment, shift:], weights[shift]
                for x in range(width):
                    sums[x] += weight * shifted[x]
        row, result, count, first, second = plane[y], out[y], across[0], across[1], across[-1]
        if deviation:
            for x in range(width):
                spread = max(count[x] * second[x] - first[x] * first[x], zero)
                result[x] = np.sqrt(spread) / count[x]
        else:
            for x in range(width):
                result[x] = first[x] / count[x]
        for x in range(width):
            result[x] = result[x] if abs(row[x]) < np.inf else row[x] - row[x]  # keeps a NaN
