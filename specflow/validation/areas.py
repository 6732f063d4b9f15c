"""Accuracy and class areas from a probability sample of a map (Olofsson et al. 2014)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from specflow.arrays import Array
from specflow.errors import InputError
from specflow.learning.samples import Samples
from specflow.validation.proportions import Z_95


def are_points(samples: Samples) -> bool:
    """Whether each sample is the one pixel of its feature."""
    names = samples.names
    return names is not None and samples.variance is None and len(set(names)) == len(names)


def require_points(samples: Samples) -> None:
    if samples.group_indices.max() + 1 < len(samples):
        raise InputError(
            "area estimates need a probability sample of single points, but these samples come in "
            "polygons or groups; give points, without --group-by or --block-size"
        )


def area_estimates(confusion: Array, mapped: Array, names: Sequence[str]) -> dict[str, Any]:
    """Equations (1)-(11), for counts (true, mapped) and the area that is mapped as each class.

    The map's classes are the strata; those without a sample are left out. Each figure comes
    with the half-width of its 95% interval.
    """
    counts = confusion.sum(axis=0)
    total = mapped[counts > 0].sum()
    weights, within = mapped * (counts > 0) / total, confusion / np.maximum(counts, 1)
    # One sample shows no variance, so a stratum of one gets the greatest there can be.
    spreads = np.where(counts > 1, within * (1 - within) / np.maximum(counts - 1, 1), 0.25)
    shares, variances = within * weights, spreads * weights**2
    true, right, right_variance = shares.sum(axis=1), shares.diagonal(), variances.diagonal()
    with np.errstate(invalid="ignore", divide="ignore"):
        producers = right / true
        omitted = variances.sum(axis=1) - right_variance
        producers_variance = (
            right_variance * (1 - producers) ** 2 + omitted * producers**2
        ) / true**2
    estimates = {
        "area": (true * total, variances.sum(axis=1) * total**2),
        "users": (np.where(counts, within.diagonal(), np.nan), spreads.diagonal()),
        "producers": (producers, producers_variance),
    }
    per_class: dict[str, Any] = {
        name: {"mapped_area": float(area)} for name, area in zip(names, mapped, strict=True)
    }
    for key, (values, variance) in estimates.items():
        for name, value, margin in zip(names, values, Z_95 * np.sqrt(variance), strict=True):
            is_known = np.isfinite(value)
            per_class[name][key] = float(value) if is_known else None
            per_class[name][f"{key}_margin"] = float(margin) if is_known else None
    return {
        "accuracy": float(right.sum()),
        "accuracy_margin": float(Z_95 * np.sqrt(right_variance.sum())),
        "per_class": per_class,
    }
