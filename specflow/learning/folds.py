"""Folds for cross-validation that keep groups whole and spread each class."""

import numpy as np

from specflow.arrays import Array
from specflow.learning.samples import Samples

Fold = tuple[Array, Array]
"""The positions to train on, and those held out."""


def make_folds(samples: Samples, count: int, seed: int = 0) -> list[Fold]:
    """Up to `count` folds, which hold out each sample once; fewer if there are fewer groups."""
    groups = np.arange(len(samples))
    if samples.groups is not None:
        groups = np.unique(samples.groups, return_inverse=True)[1]
    sizes = np.bincount(groups)
    strata = np.zeros(len(sizes), int)
    if samples.labels is not None:
        strata[groups] = samples.class_indices
    count = min(count, len(sizes))
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    # Class by class and largest first, groups are dealt round the folds.
    dealt = shuffled[np.lexsort((-sizes[shuffled], strata[shuffled]))]
    fold_of = np.empty(len(sizes), int)
    fold_of[dealt] = np.arange(len(sizes)) % count
    held = [fold_of[groups] == fold for fold in range(count)] if count > 1 else []
    return [(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in held]
