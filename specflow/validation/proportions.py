"""Intervals and tests for shares of samples, where the samples of a group go together."""

import math
from typing import Any

import numpy as np

from specflow.arrays import Array
from specflow.errors import InputError

Z_95 = 1.959963984540054


def _by_group(values: Array, groups: Any) -> Array:
    """The sum of `values` in each group."""
    if groups is None:
        return np.asarray(values, float)
    return np.bincount(np.unique(groups, return_inverse=True)[1], values)


def share_interval(
    hits: Array, groups: Array | None = None, weights: Array | None = None
) -> list[float] | None:
    """A 95% interval for the weighted mean of `hits`: Wilson's, at the groups' effective size.

    None for no samples, or for one group of several, which says nothing of any other.
    """
    weights = np.ones(len(hits)) if weights is None or not len(hits) else weights / weights.mean()
    sums, sizes = _by_group(hits * weights, groups), _by_group(weights, groups)
    count, size = len(sizes), len(hits)
    if not count or count == 1 < size:
        return None
    share = float(sums.sum() / sizes.sum())
    # If all agree, nothing shows how alike a group's samples are, so each group counts as one.
    if share in (0, 1) or (count == size and not np.ptp(weights)):
        return _wilson(share, size**2 / np.sum(sizes**2), Z_95)
    from scipy.special import stdtrit

    variance = np.sum((sums - share * sizes) ** 2) * count / (count - 1) / size**2
    effective_size = min(size, share * (1 - share) / variance) if variance else size
    return _wilson(share, effective_size, stdtrit(count - 1, 0.975))


def _wilson(share: float, size: float, z: float) -> list[float]:
    centre, scale = share + z * z / (2 * size), 1 + z * z / size
    half_width = z * math.sqrt(share * (1 - share) / size + z * z / (4 * size * size))
    ends = np.array([centre - half_width, centre + half_width]) / scale
    return list(np.clip(ends, 0, 1).round(12).tolist())


def mcnemar(first: Any, second: Any, groups: Any = None) -> dict[str, Any]:
    """McNemar's test of two classifiers, from whether each got each sample right.

    It is exact for single samples. With groups it is Obuchowski's (1998), in which a group's
    disagreements count together.
    """
    first, second = np.asarray(first), np.asarray(second)
    if first.dtype != bool or second.dtype != bool or first.shape != second.shape:
        raise InputError("give two arrays of one length that say whether each sample is right")
    differences = _by_group(first.astype(float) - second, groups)
    differences = differences[differences != 0]
    if is_exact := bool(np.all(np.abs(differences) == 1)):
        from scipy.special import bdtr

        fewer = min(np.sum(differences > 0), np.sum(differences < 0))
        p_value = (
            min(2 * float(bdtr(fewer, len(differences), 0.5)), 1.0) if len(differences) else 1.0
        )
    else:
        p_value = math.erfc(abs(differences.sum()) / np.linalg.norm(differences) / math.sqrt(2))
    return {
        "test": "exact" if is_exact else "by group",
        "only_first": int(np.sum(first & ~second)),
        "only_second": int(np.sum(second & ~first)),
        "p_value": p_value,
    }
