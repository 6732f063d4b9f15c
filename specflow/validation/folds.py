"""Folds for cross-validation that keep groups whole and spread each class, and subsamples."""

import numpy as np

from specflow.arrays import Array
from specflow.learning.samples import Samples

Fold = tuple[Array, Array]
"""The positions to train on, and those held out."""


def make_folds(samples: Samples, count: int, seed: int = 0) -> list[Fold]:
    """Up to `count` folds, which hold out each sample once; fewer if there are fewer groups."""
    groups = samples.group_indices
    sizes = np.bincount(groups)
    if (count := min(count, len(sizes))) < 2:
        return []
    classes = np.zeros(len(samples), int) if samples.labels is None else samples.class_indices
    strata = np.empty(len(sizes), int)
    strata[groups] = classes
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    if np.array_equal(strata[groups], classes):
        # Class by class and largest first, groups are dealt round the folds.
        fold_of = np.empty(len(sizes), int)
        dealt = shuffled[np.lexsort((-sizes[shuffled], strata[shuffled]))]
        fold_of[dealt] = np.arange(len(sizes)) % count
    else:
        fold_of = _place_mixed(samples, shuffled, count)
    held = (fold_of[groups] == fold for fold in range(count))
    return [(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in held]


def _place_mixed(samples: Samples, shuffled: Array, count: int) -> Array:
    """The fold of each group, where groups hold several classes.

    Groups with the rarest classes go first, each to the fold that has least of its classes so far.
    """
    groups, classes, spread = samples.group_indices, samples.class_indices, samples.groups_per_class
    members = np.split(classes[np.argsort(groups)], np.cumsum(np.bincount(groups))[:-1])
    # Nothing can keep a class with one group in every fold, so it has no say in the order.
    rarity = np.where(spread > 1, spread, len(groups))
    rarest = np.array([rarity[own].min() for own in members])
    totals, held = np.bincount(classes), np.zeros((count, len(spread)), int)
    sizes, fold_of = np.zeros(count, int), np.empty(len(members), int)
    for group in shuffled[np.argsort(rarest[shuffled], kind="stable")]:
        kinds, own = np.unique(members[group], return_counts=True)
        # A fold that holds the whole of a class leaves none of it to train on.
        would_lose = (held[:, kinds] + own == totals[kinds]).sum(axis=1)
        crowding = held[:, kinds] @ (own / totals[kinds] ** 2)
        fold = fold_of[group] = np.lexsort((sizes, crowding, would_lose))[0]
        held[fold, kinds] += own
        sizes[fold] += own.sum()
    return fold_of


def subsample(samples: Samples, size: int) -> Array:
    """The positions of up to `size` samples, drawn so that small classes keep a fair number."""
    classes = np.zeros(len(samples), int) if samples.labels is None else samples.class_indices
    counts = np.bincount(classes)
    order = np.lexsort((np.random.default_rng(0).permutation(len(classes)), classes))
    rank = np.empty(len(classes))
    rank[order] = np.arange(len(classes)) - np.repeat(np.cumsum(counts) - counts, counts)
    quota = np.maximum(counts, len(classes) / len(counts) / 4)
    return np.sort(np.argsort(rank / quota[classes], kind="stable")[:size])
