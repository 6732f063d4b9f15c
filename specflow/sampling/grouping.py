"""Groups by place, for samples that are sorted by the object they came from."""

import numpy as np

from specflow.arrays import Array
from specflow.sampling.quota import stretches
from specflow.sampling.regions import _components

_SLICES = 5


def _boxes(owners: Array, points: Array) -> tuple[Array, Array]:
    """For each sample, the low and the high corner of the box around its object's samples."""
    starts, counts = stretches(owners)
    low, high = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
    return np.repeat(low, counts, axis=0), np.repeat(high, counts, axis=0)


def joined_by_place(groups: Array, places: Array) -> Array:
    """`groups`, in which those that share one of `places` (n, k) have become one."""
    _, first, place = np.unique(places, axis=0, return_index=True, return_inverse=True)
    if len(first) == len(places):
        return groups
    names, own = np.unique(groups, return_inverse=True)
    joined = _components(len(names), own, own[first][place.ravel()])
    return np.asarray(names[np.unique(joined, return_index=True)[1]][joined[own]])


def square_blocks(owners: Array, points: Array) -> Array:
    """The unit square that each point is in. An object that would fit in one is not divided."""
    low, high = _boxes(owners, points)
    is_small = (high - low < 1).all(axis=1, keepdims=True)
    squares = np.floor(np.where(is_small, (low + high) / 2, points))
    return np.unique(squares, axis=0, return_inverse=True)[1].ravel() + 1


def slices(owners: Array, points: Array) -> Array:
    """Each object in a few slices across its longer side."""
    low, high = _boxes(owners, points)
    longer = np.arange(len(points)), np.argmax(high - low, axis=1)
    along = (points - low)[longer] / np.maximum((high - low)[longer], 1e-300)
    return np.asarray(owners * _SLICES + np.minimum(along * _SLICES, _SLICES - 1).astype(int) + 1)
