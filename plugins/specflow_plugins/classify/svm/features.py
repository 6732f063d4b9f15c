"""Samples as an SVM's kernel sees them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

import specflow as sf
from specflow.kernels import FeatureMap, whitening
from specflow_plugins.classify.svm.gram import Gram


@dataclass(frozen=True)
class Design:
    """A kernel and the transform of its inputs: all that is chosen besides gamma and C."""

    kernel: str
    parameters: Mapping[str, int | float] = field(default_factory=dict)
    log: bool = False
    shrinkage: float = 0.0

    def mixture(self, gamma: float | None = None) -> sf.Mixture:
        return sf.parse_kernel(self.kernel, gamma=gamma, parameters=self.parameters)

    @property
    def has_width(self) -> bool:
        return self.mixture(1.0) != self.mixture(2.0)

    @property
    def is_raw(self) -> bool:
        return self.uses("raw") or self.uses("direction")

    def uses(self, metric: str) -> bool:
        return self.mixture().uses(metric)


class FeatureSpace:
    """The features of some samples under one design, and their kernel matrices at any width."""

    def __init__(self, design: Design, values: sf.Array, classes: sf.Array) -> None:
        self.design, self._values = design, values
        self.features = _feature_map(design, values, classes)
        self.rows = self.features.rows(values)

    @cached_property
    def standard_rows(self) -> sf.Array:
        """The features before any whitening."""
        return self.features.model_copy(update={"matrix": None}).rows(self._values)

    @property
    def variance(self) -> float:
        """The sum over the features, which is half the mean squared distance between samples."""
        return float(self.rows.var(axis=0).sum()) or 1.0

    def gram(self, gamma: float | None) -> Gram:
        return Gram(self.design.mixture(gamma), self.rows, np.float32)


def _feature_map(design: Design, values: sf.Array, classes: sf.Array) -> FeatureMap:
    features = FeatureMap.fit(values, design.mixture(), log=design.log)
    if design.uses("covariance") and design.shrinkage:
        standard = features.model_copy(update={"matrix": None}).rows(values)
        return features.model_copy(update={"matrix": whitening(standard, design.shrinkage)})
    if design.uses("bands") and not design.uses("covariance"):
        # Each band counts by the share of its variance that lies between the classes.
        rows = features.rows(values)
        own = (rows[classes == label] for label in np.unique(classes))
        between = sum(len(each) * (each.mean(axis=0) - rows.mean(axis=0)) ** 2 for each in own)
        if (total := np.mean(between)) > 0:
            return features.model_copy(update={"scale": features.scale * np.sqrt(between / total)})
    return features
