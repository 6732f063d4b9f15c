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


def share_interval(hits: Array, groups: Array | None = None) -> list[float] | None:
    """A 95% interval for the mean of `hits`: Wilson's, at the effective size of the groups.

    None for no samples, or for one group of several, which says nothing of any other.
    """
    sums, sizes = _by_group(hits, groups), _by_group(np.ones(len(hits)), groups)
    count, size, z = len(sizes), float(len(hits)), Z_95
    if not count or count == 1 < size:
        return None
    share = float(sums.sum()) / size
    if count < size:
        from scipy.special import stdtrit

        if 0 < share < 1:
            variance = np.sum((sums - share * sizes) ** 2) * count / (count - 1) / size**2
            size, z = (
                min(size, share * (1 - share) / (variance or 1e-300)),
                stdtrit(count - 1, 0.975),
            )
        else:  # nothing shows how alike a group's samples are, so each group counts as one
            size = size**2 / np.sum(sizes**2)
    centre, scale = share + z * z / (2 * size), 1 + z * z / size
    reach = z * math.sqrt(share * (1 - share) / size + z * z / (4 * size * size))
    return [float(np.clip(end / scale, 0, 1).round(12)) for end in (centre - reach, centre + reach)]


def mcnemar(first: Any, second: Any, groups: Any = None) -> dict[str, Any]:
    """McNemar's test of two classifiers, from whether each got each sample right.

    It is exact for single samples. With groups it is Obuchowski's (1998), in which a group's
    disagreements count together.
    """
    first, second = np.asarray(first), np.asarray(second)
    if first.dtype != bool or second.dtype != bool or first.shape != second.shape:
        raise InputError("give two arrays of one length that say whether each sample is right")
    leads = _by_group(first.astype(float) - second, groups)
    leads = leads[leads != 0]
    if is_exact := bool(np.all(np.abs(leads) == 1)):
        from scipy.special import bdtr

        fewer = min(np.sum(leads > 0), np.sum(leads < 0))
        p_value = min(2 * float(bdtr(fewer, len(leads), 0.5)), 1.0) if len(leads) else 1.0
    else:
        p_value = math.erfc(abs(leads.sum()) / np.linalg.norm(leads) / math.sqrt(2))
    return {
        "test": "exact" if is_exact else "by group",
        "only_first": int(np.sum(first & ~second)),
        "only_second": int(np.sum(second & ~first)),
        "p_value": p_value,
    }
