"""What the classifiers' searches share: their limits, class weights and samples."""

import numpy as np

import specflow as sf

_MOST_CLASSES = 100


def check_class_count(samples: sf.Samples, estimator: str) -> None:
    if len(samples.classes) > _MOST_CLASSES:
        raise sf.InputError(
            f"there are {len(samples.classes):,} classes, and the limit of {estimator} is "
            f"{_MOST_CLASSES}; check that --field names the class and not an identifier"
        )


def balanced_weights(classes: sf.Array) -> sf.Array:
    """The weight for each class's samples that makes all classes count alike."""
    counts = np.bincount(classes)
    return np.asarray(counts.mean() / counts)


def subsample(samples: sf.Samples, size: int) -> sf.Array:
    """The positions of up to `size` samples, drawn so that small classes keep a fair number."""
    classes = np.zeros(len(samples), int) if samples.labels is None else samples.class_indices
    counts = np.bincount(classes)
    order = np.lexsort((np.random.default_rng(0).permutation(len(classes)), classes))
    rank = np.empty(len(classes))
    rank[order] = np.arange(len(classes)) - np.repeat(np.cumsum(counts) - counts, counts)
    quota = np.maximum(counts, len(classes) / len(counts) / 4)
    return np.sort(np.argsort(rank / quota[classes], kind="stable")[:size])


def split_lone_groups(samples: sf.Samples) -> sf.Samples:
    """If fewer than two classes have several groups, split each class's only group by sample."""
    if np.sum(samples.groups_per_class > 1) >= 2:
        return samples
    is_lone = np.isin(samples.class_indices, np.flatnonzero(samples.groups_per_class == 1))
    own = len(samples) + np.arange(len(samples))
    return samples.replace(groups=np.where(is_lone, own, samples.group_indices))
