"""What the classifiers' searches share: their limits, class weights and samples."""

from typing import NamedTuple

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


class ClassWeights(NamedTuple):
    """How much a sample of each class counts."""

    priors: sf.Array
    """How many labelled pixels it stands for."""
    factors: sf.Array
    """What the user asked for."""

    @classmethod
    def of(cls, samples: sf.Samples, *, balanced: bool) -> "ClassWeights":
        """Weights for the labels' own proportions, or for all classes to count alike."""
        ones = np.ones(len(samples.classes))
        if balanced:
            return cls(ones, balanced_weights(samples.class_indices))
        return cls(samples.class_weights, ones)

    @property
    def total(self) -> sf.Array:
        return np.asarray(self.priors * self.factors)

    @property
    def in_pairs(self) -> sf.Array:
        """Factors on C (classes, rivals). In each pair, the class that was thinned less keeps C."""
        return np.asarray(self.total[:, None] / np.minimum.outer(self.priors, self.priors))


def split_lone_groups(samples: sf.Samples) -> sf.Samples:
    """If fewer than two classes have several groups, split each class's only group by sample."""
    if np.sum(samples.groups_per_class > 1) >= 2:
        return samples
    is_lone = np.isin(samples.class_indices, np.flatnonzero(samples.groups_per_class == 1))
    own = len(samples) + np.arange(len(samples))
    return samples.replace(groups=np.where(is_lone, own, samples.group_indices))
