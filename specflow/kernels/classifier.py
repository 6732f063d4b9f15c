"""Classes by the votes of a kernel expansion's outputs, one against one."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import Any, Self

import numpy as np
from pydantic import PositiveFloat, model_validator

from specflow.arrays import Array
from specflow.kernels.approximation import Approximation
from specflow.kernels.expansion import Expansion
from specflow.kernels.features import FeatureMap
from specflow.kernels.voting import UNSURE, Voter, pair_winners, vote
from specflow.learning.estimator import Model
from specflow.raster.metadata import Band, bands_named

_LARGEST_EXPONENT = 500.0
_TOLERANCE = 9e-5  # Of the promised 1e-4, this leaves room for storing the result as float32.


class KernelClassifier(Model):
    """An SVM, or any model with one decision function for each pair of classes."""

    features: FeatureMap
    expansion: Expansion
    chosen: dict[str, Any] = {}  # noqa: RUF012
    """The estimator's parameters, to show."""
    slope: PositiveFloat | None = None
    """The log-odds of a pair's first class for each unit of its decision function, if known."""
    class_names: tuple[str, ...] = ()
    """For the bands of the probabilities, which need a `slope`."""

    @property
    def class_count(self) -> int:
        return (1 + math.isqrt(1 + 8 * self.expansion.outputs)) // 2

    @model_validator(mode="after")
    def _check_pairs(self) -> Self:
        if math.comb(self.class_count, 2) != self.expansion.outputs:
            raise ValueError(f"{self.expansion.outputs} outputs are not one for each pair")
        if self.slope and len(self.class_names) != self.class_count:
            raise ValueError("probabilities need a name for each class")
        return self

    @cached_property
    def _voter(self) -> Voter:
        return Voter(self.expansion, self.class_count)

    @cached_property
    def _approximation(self) -> Approximation:
        # A probability moves by at most half as much as the log-odds do.
        return Approximation(self.expansion, None, _TOLERANCE / max((self.slope or 0) / 2, 1))

    @property
    def scratch(self) -> int:
        return self.expansion.scratch + 8 * self.features.bands

    def predict(self, pixels: Array) -> Array:
        return self._voter(self.features(pixels))

    def decisions(self, pixels: Array) -> Array:
        """The float64 decision function (pairs, n); positive for the first class of a pair."""
        return np.asarray(self.expansion.evaluate(self.features(pixels)))

    @property
    def layers(self) -> dict[str, tuple[Band, ...]]:
        """The margin is the winner's least decision against any rival: 1 at the SVM's margin.

        Confidence is the winner's probability, or without calibration its margin.
        """
        layers = {name: bands_named([name]) for name in ("confidence", "margin")}
        if self.slope:
            layers["probabilities"] = bands_named(f"p({name})" for name in self.class_names)
        return layers

    def layer(self, name: str, pixels: Array) -> Array:
        return self.predict_layers(pixels, [name])[name]

    def predict_layers(self, pixels: Array, names: Sequence[str]) -> dict[str, Array]:
        features, count = self.features(pixels), self.class_count
        decisions = self._approximation(features)
        bounds = np.full(len(decisions), self._approximation.tolerance)
        winners = vote(decisions, bounds, np.ones(features.shape[1]), count)
        if len(unsure := np.flatnonzero(winners == UNSURE)):
            decisions[:, unsure] = self.expansion.evaluate(features.take(unsure, axis=1))
            winners[unsure] = pair_winners(decisions.take(unsure, axis=1), count)
        of_winners = winners.astype(np.intp) * len(winners) + np.arange(len(winners))
        found = {"prediction": winners}
        if "margin" in names or not self.slope:
            margins = _least_leads(decisions, count).take(of_winners)[None]
            found |= {"margin": margins, "confidence": margins}
        if self.slope and {"confidence", "probabilities"} & set(names):
            found["probabilities"] = class_probabilities(self.slope * decisions, count)
            found["confidence"] = found["probabilities"].take(of_winners)[None]
        return found

    def details(self) -> dict[str, Any]:
        count = len(self.expansion.centres)  # a linear model is a matrix, and keeps none
        return self.chosen | ({"support vectors": count} if count else {})


def _least_leads(decisions: Array, classes: int) -> Array:
    leads = np.full((classes, decisions.shape[1]), np.inf)
    for (first, second), lead in zip(combinations(range(classes), 2), decisions, strict=True):
        np.minimum(leads[first], lead, out=leads[first])
        np.minimum(leads[second], -lead, out=leads[second])
    return leads


def class_probabilities(log_odds: Array, classes: int) -> Array:
    """Probabilities (classes, n) from each pair's log-odds (pairs, n), after Price et al. 1995."""
    inverses = np.ones((classes, log_odds.shape[1]))
    for (first, second), row in zip(combinations(range(classes), 2), log_odds, strict=True):
        odds = np.exp(np.clip(row, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))
        inverses[first] += 1 / odds
        inverses[second] += odds
    shares = 1 / inverses
    return np.asarray(shares / sum(shares))  # row by row: the same order for any number of pixels
