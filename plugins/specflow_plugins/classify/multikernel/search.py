"""Chooses kernels, and how to weigh them, by cross-validation: the part that estimators share.

Each kernel is first tried alone, at the width that suits it. Only then are the best combined,
because alignment over a wide bank favours narrow kernels, which generalise badly.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import ClassVar, Literal, NamedTuple

import numpy as np

import specflow as sf
from specflow.engine import parallel_map
from specflow.kernels import FeatureMap
from specflow.validation import Fold, subsample
from specflow_plugins.classify.multikernel.bank import BankOptions, Family, require_order
from specflow_plugins.classify.multikernel.scores import KernelScores, Score
from specflow_plugins.classify.multikernel.views import ViewMap, on_columns
from specflow_plugins.classify.multikernel.weights import (
    Products,
    alignment_weights,
    frobenius_products,
    lp_norm_weights,
)
from specflow_plugins.classify.svm.gram import Gram
from specflow_plugins.classify.tuning import (
    ClassWeights,
    check_class_count,
    split_lone_groups,
)

Method = Literal["single", "alignment", "centred", "lp-norm"]

_FOLDS = 3
_TUNING_BYTES = 2**28  # for the bank's matrices on the tuning samples
_GAMMA1 = (0.01, 1.0)
_LP_COST, _LP_TUNING_TOLERANCE = 10.0, 0.03


class Combination(NamedTuple):
    """A learned kernel, and the value of the estimator's own parameter that went best with it."""

    features: ViewMap
    mixture: sf.Mixture
    setting: float
    findings: KernelScores


class MultiKernelEstimator(BankOptions, sf.Estimator):
    """An estimator that learns its kernel. Subclasses say how they classify with a given one."""

    highest_order: ClassVar[float] = 1
    """The highest `Kernel.order` that it can use: 1 if it has a constant beside its kernel."""
    tuning_samples: ClassVar[int] = 1200
    """The most samples that cross-validation uses."""

    method: Method | None = sf.option(
        None,
        "How kernels are weighed: by alignment with the ideal kernel, by centred alignment, by the "
        "SVM's objective (lp-norm), or not at all (the best single one). By default, whichever "
        "does best in cross-validation.",
    )
    gamma1: float | None = sf.option(
        None, "Alignment's regulariser: the higher, the more even the weights.", ge=0, le=1
    )
    p: float = sf.option(
        1.5, "The norm of lp-norm's weights: 1 picks few kernels, more spreads them.", ge=1, le=100
    )
    class_weights: Literal["balanced"] | None = sf.option(
        None, "With balanced, every class counts alike whatever its number of samples."
    )

    @property
    @abstractmethod
    def settings(self) -> Sequence[float]:
        """The values to try for the estimator's own parameter. Ties go to the first."""

    @abstractmethod
    def held_out(
        self, gram: sf.Array, classes: sf.Array, weights: ClassWeights, fold: Fold
    ) -> sf.Array:
        """The classes (settings, held-out samples) that training on the rest of a fold gives."""

    @property
    def remedy_for_rare_classes(self) -> str | None:
        return None if self.class_weights == "balanced" else "--class-weights balanced"

    def weights_of(self, samples: sf.Samples) -> ClassWeights:
        return ClassWeights.of(samples, balanced=bool(self.class_weights))

    @property
    def lp_cost(self) -> float:
        """The C of the SVMs that lp-norm fits."""
        return _LP_COST

    def combine(self, samples: sf.Samples) -> Combination:
        """Learn the kernel: the best single one, or a weighted sum that is clearly better."""
        check_class_count(samples, self.name)
        views, families = self.bank(samples)
        for family in families:
            require_order(family.kernels[0], 1, self.highest_order, self.name)
        size = min(self.tuning_samples, math.isqrt(_TUNING_BYTES // 8 // len(families)))
        search = _KernelSelection(self, views.features(), samples.take(subsample(samples, size)))
        if len(families) == len(families[0].kernels) == len(self.settings) == 1:
            search.folds = []  # There is nothing to choose.
        pool = search.rank_kernels(families)
        weightings = search.score_weightings(pool, list(self._weightings(len(pool))))
        best = max(weightings, key=lambda weighting: weightings[weighting].score, default=None)
        if best and (self.method or weightings[best].clearly_beats(pool[0].result)):
            name, result, weights = str(best), weightings[best], search.weigh(best, pool, samples)
        else:
            name, result, weights = "a single kernel", pool[0].result, np.ones(1)
        weighted = list(
            zip(pool, np.pad(weights, (0, len(pool) - len(weights))).tolist(), strict=True)
        )
        mixture = sum((weight * each.mixture for each, weight in weighted if weight), sf.Mixture())
        findings = KernelScores(
            choice=result.named(name),
            measure="mean class accuracy" if self.class_weights else "accuracy",
            kernels=tuple(each.result.named(each.name, weight) for each, weight in weighted),
            combinations=tuple(
                each.named(str(weighting)) for weighting, each in weightings.items()
            ),
        )
        return Combination(*views.trimmed(mixture), result.setting, findings)

    def _weightings(self, kernels: int) -> Iterator[_Weighting]:
        if kernels < 2 or self.method == "single":
            return
        sizes = [kernels] if self.kernel and self.method else sorted({2, kernels})
        methods: list[Method] = (
            [self.method] if self.method else ["centred", "alignment", "lp-norm"]
        )
        gamma1s = _GAMMA1 if self.gamma1 is None else [self.gamma1]
        for size, method in product(sizes, methods):
            for parameter in [self.p] if method == "lp-norm" else gamma1s:
                yield _Weighting(method, size, parameter)


class _Result(NamedTuple):
    hits: sf.Array
    """What each held-out group adds to the score."""
    setting: float

    @property
    def score(self) -> float:
        return round(float(self.hits.sum()), 12)  # so that equal counts tie

    def named(self, name: str, weight: float = 0.0) -> Score:
        return Score(name=name, score=self.score if len(self.hits) else None, weight=weight)

    def clearly_beats(self, other: _Result) -> bool:
        """By more than a standard error: the best of many tries is often ahead by luck alone."""
        gains = self.hits - other.hits
        return bool(gains.sum() > np.linalg.norm(gains))


class _Kernel(NamedTuple):
    name: str
    mixture: sf.Mixture
    """Scaled to a mean diagonal of 1."""
    result: _Result


def _score(kernel: _Kernel) -> float:
    return kernel.result.score


@dataclass(frozen=True)
class _Weighting:
    """A way to weigh the best `size` kernels."""

    method: Method
    size: int
    parameter: float

    def __str__(self) -> str:
        method = "centred alignment" if self.method == "centred" else self.method
        parameter = "p" if self.method == "lp-norm" else "gamma1"
        return f"{method} of {self.size} kernels ({parameter}={self.parameter:g})"

    def align(self, products: Products) -> sf.Array:
        own = [*range(self.size), -1]
        matrix = products.centred if self.method == "centred" else products.plain
        return alignment_weights(matrix[np.ix_(own, own)], self.parameter)


class _KernelSelection:
    """Cross-validation on a bounded number of samples."""

    def __init__(
        self, estimator: MultiKernelEstimator, features: FeatureMap, samples: sf.Samples
    ) -> None:
        self.estimator, self.features = estimator, features
        self.rows, self.classes = features.rows(samples.values), samples.class_indices
        self.weights = estimator.weights_of(samples)
        samples = split_lone_groups(samples)
        self.groups, self.folds = samples.group_indices, _scorable_folds(samples)
        self.grams: sf.Array = np.empty(0)

    def _best_setting(self, predictions: Sequence[sf.Array]) -> _Result:
        """The best setting, from what `held_out` gave for each fold."""
        settings = self.estimator.settings
        if not self.folds:
            return _Result(np.zeros(0), settings[len(settings) // 2])
        held = np.concatenate([test for _, test in self.folds])
        worth = self.weights.total[self.classes[held]]
        hits = (np.hstack(predictions) == self.classes[held]) * worth / worth.sum()
        best = hits.sum(axis=1).round(12).argmax()
        return _Result(np.bincount(self.groups[held], hits[best]), settings[best])

    def _score_alone(self, kernel: sf.Mixture, place: str) -> _Kernel:
        name = f"{on_columns(kernel, None)} on {place}"
        gram = kernel.finite_gram(self.rows)
        # Splines of the distance are zero on the diagonal, so their mean magnitude stands in.
        is_definite = not kernel.order(self.rows.shape[1])
        size = float(gram.diagonal().mean() if is_definite else np.abs(gram).mean()) or 1.0
        kernel *= 1 / size
        gram = gram / size if is_definite else Gram(kernel, self.rows).whole()
        held_out = partial(self.estimator.held_out, gram, self.classes, self.weights)
        # A family is usually tried at three or four widths.
        found = parallel_map(held_out, self.folds, workers=1, share=0.35)
        return _Kernel(name, kernel, self._best_setting(found))

    def rank_kernels(self, families: list[Family]) -> list[_Kernel]:
        """Each family's kernel at its best width, best first."""
        tried = parallel_map(self._tune_width, families, share=0.5)
        # With only one kernel on offer, its widths are what there is to combine.
        pool = tried[0] if len(tried) == 1 else [max(each, key=_score) for each in tried]
        return sorted(pool, key=_score, reverse=True)

    def _tune_width(self, family: Family) -> list[_Kernel]:
        """Kernels from the middle width outwards, for as long as their scores rise."""
        middle = len(family.kernels) // 2
        tried = [self._score_alone(family.kernels[middle], family.place)]
        for onward in family.kernels[middle + 1 :], family.kernels[:middle][::-1]:
            if max(tried, key=_score) is not tried[0]:
                break
            for kernel in onward:
                tried.append(self._score_alone(kernel, family.place))
                if max(tried, key=_score) is not tried[-1]:
                    break
        return tried

    def score_weightings(
        self, pool: list[_Kernel], weightings: list[_Weighting]
    ) -> dict[_Weighting, _Result]:
        """Score each weighting, with its weights learned afresh in each fold."""
        if not weightings:
            return {}
        self.grams = np.empty((len(pool), len(self.rows), len(self.rows)))
        for gram, kernel in zip(self.grams, pool, strict=True):
            gram[:] = Gram(kernel.mixture, self.rows).whole()
        found = parallel_map(partial(self._in_fold, weightings), self.folds, share=0.8)
        return {
            weighting: self._best_setting([fold[weighting] for fold in found])
            for weighting in weightings
        }

    def _in_fold(self, weightings: list[_Weighting], fold: Fold) -> dict[_Weighting, sf.Array]:
        def tiles(left: sf.Array, right: sf.Array) -> sf.Array:
            return np.stack([gram[left].take(right, axis=1) for gram in self.grams])

        products = frobenius_products(tiles, len(self.grams), self.classes, fold[0])
        known: dict[bytes, sf.Array] = {}  # Different methods often agree on the weights.

        def held_out(weighting: _Weighting) -> sf.Array:
            if weighting.method == "lp-norm":
                weights = self._lp_norm(weighting, fold[0], tolerance=_LP_TUNING_TOLERANCE)
            else:
                weights = weighting.align(products)
            if (key := np.trim_zeros(weights.round(2), "b").tobytes()) not in known:
                gram = np.tensordot(weights, self.grams[: weighting.size], 1)
                known[key] = self.estimator.held_out(gram, self.classes, self.weights, fold)
            return known[key]

        found = parallel_map(held_out, weightings, workers=1, share=1)
        return dict(zip(weightings, found, strict=True))

    def _lp_norm(self, weighting: _Weighting, among: sf.Array, **options: float) -> sf.Array:
        grams, cost = self.grams[: weighting.size], self.estimator.lp_cost
        return lp_norm_weights(
            grams, self.classes, among, weighting.parameter, cost, self.weights.in_pairs, **options
        )

    def weigh(self, weighting: _Weighting, pool: list[_Kernel], samples: sf.Samples) -> sf.Array:
        """The final weights: alignment's from all `samples`, lp-norm's from the tuning samples."""
        if weighting.method == "lp-norm":
            return self._lp_norm(weighting, np.arange(len(self.rows)))
        rows = self.features.rows(samples.values)
        kernels = [Gram(each.mixture, rows) for each in pool[: weighting.size]]

        def tiles(left: sf.Array, right: sf.Array) -> sf.Array:
            return np.stack([kernel(left, right) for kernel in kernels])

        everyone = np.arange(len(rows))
        return weighting.align(
            frobenius_products(tiles, weighting.size, samples.class_indices, everyone)
        )


def _scorable_folds(samples: sf.Samples) -> list[Fold]:
    """Folds that train on several classes, and hold out some sample of one of those."""
    classes = samples.class_indices
    return [
        (train, test)
        for train, test in sf.make_folds(samples, _FOLDS)
        if np.ptp(classes[train]) and np.isin(classes[test], classes[train]).any()
    ]
