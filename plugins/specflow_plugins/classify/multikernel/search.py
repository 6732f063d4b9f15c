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
from specflow_plugins.classify import svm_search
from specflow_plugins.classify.multikernel.bank import BankOptions, Family
from specflow_plugins.classify.multikernel.findings import Findings, Trial
from specflow_plugins.classify.multikernel.grams import Definite, finite_gram, require_order
from specflow_plugins.classify.multikernel.views import ViewMap, on_columns
from specflow_plugins.classify.multikernel.weights import (
    Products,
    alignment_weights,
    frobenius_products,
    lp_norm_weights,
)

Method = Literal["single", "alignment", "centred", "lp-norm"]

_FOLDS = 3
_MOST_CLASSES = 100
_TUNING_BYTES = 2**28  # for the bank's matrices on the tuning samples
_GAMMA1 = (0.01, 1.0)
_LP_COST, _LP_TUNING_TOLERANCE = 10.0, 0.03


class Combination(NamedTuple):
    """A learned kernel, and the value of the estimator's own parameter that went best with it."""

    features: ViewMap
    mixture: sf.Mixture
    setting: float
    findings: Findings


class Combining(BankOptions, sf.Estimator):
    """An estimator that learns its kernel. Subclasses say how they classify with a given one."""

    highest_order: ClassVar[float] = 1
    """Of conditional definiteness: 1 for a method that has a constant beside its kernel."""
    tuning_samples: ClassVar[int] = 1200
    """The most that cross-validation uses."""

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
    def held_out(self, gram: sf.Array, classes: sf.Array, fold: sf.Fold) -> sf.Array:
        """The classes (settings, held-out samples) that training on the rest of a fold gives."""

    def class_factors(self, classes: sf.Array) -> sf.Array:
        """How much a sample of each class counts."""
        counts = np.bincount(classes)
        return counts.mean() / counts if self.class_weights else np.ones(len(counts))

    @property
    def lp_cost(self) -> float:
        """The C of the SVMs that lp-norm fits."""
        return _LP_COST

    def combine(self, samples: sf.Samples) -> Combination:
        if len(samples.classes) > _MOST_CLASSES:
            raise sf.InputError(
                f"there are {len(samples.classes):,} classes, and the limit of {self.name} is "
                f"{_MOST_CLASSES}; is --field an identifier?"
            )
        views, families = self.bank(samples)
        for family in families:
            require_order(family.kernels[0], 1, self.highest_order, self.name)
        size = min(self.tuning_samples, math.isqrt(_TUNING_BYTES // 8 // len(families)))
        search = _Search(self, views.features(), samples.take(spread_sample(samples, size)))
        if len(families) == len(families[0].kernels) == len(self.settings) == 1:
            search.folds = []  # there is nothing to choose
        tried = sf.parallel_map(search.climb, families)
        # With only one kernel on offer, its widths are what there is to combine.
        pool = tried[0] if len(tried) == 1 else [max(each, key=_merit) for each in tried]
        pool.sort(key=_merit, reverse=True)
        plans = search.try_plans(pool, list(self._plans(len(pool))))
        best = max(plans, key=lambda plan: plans[plan].score, default=None)
        if best and (self.method or plans[best].clearly_beats(pool[0].result)):
            name, result, weights = str(best), plans[best], search.weigh(best, pool, samples)
        else:
            name, result, weights = "a single kernel", pool[0].result, np.ones(1)
        shares = np.pad(weights, (0, len(pool) - len(weights))).tolist()
        parts = [share * each.mixture for share, each in zip(shares, pool, strict=True) if share]

        def trial(name: str, result: _Result, weight: float = 0.0) -> Trial:
            return Trial(name=name, score=result.score if search.folds else None, weight=weight)

        findings = Findings(
            choice=trial(name, result),
            measure="mean class accuracy" if self.class_weights else "accuracy",
            kernels=tuple(trial(k.name, k.result, s) for k, s in zip(pool, shares, strict=True)),
            combinations=tuple(trial(str(plan), result) for plan, result in plans.items()),
        )
        return Combination(*views.trimmed(sum(parts, sf.Mixture())), result.setting, findings)

    def _plans(self, kernels: int) -> Iterator[_Plan]:
        if kernels < 2 or self.method == "single":
            return
        sizes = [kernels] if self.kernel and self.method else sorted({2, kernels})
        methods: list[Method] = (
            [self.method] if self.method else ["centred", "alignment", "lp-norm"]
        )
        gamma1s = _GAMMA1 if self.gamma1 is None else [self.gamma1]
        for size, method in product(sizes, methods):
            for parameter in [self.p] if method == "lp-norm" else gamma1s:
                yield _Plan(method, size, parameter)


def spread_sample(samples: sf.Samples, size: int) -> sf.Array:
    """The positions of up to `size` samples, drawn so that small classes keep a fair number."""
    classes = np.zeros(len(samples), int) if samples.labels is None else samples.class_indices
    counts = np.bincount(classes)
    order = np.lexsort((np.random.default_rng(0).permutation(len(classes)), classes))
    rank = np.empty(len(classes))
    rank[order] = np.arange(len(classes)) - np.repeat(np.cumsum(counts) - counts, counts)
    quota = np.maximum(counts, len(classes) / len(counts) / 4)
    return np.sort(np.argsort(rank / quota[classes], kind="stable")[:size])


class _Result(NamedTuple):
    hits: sf.Array
    """What each held-out group adds to the score."""
    setting: float

    @property
    def score(self) -> float:
        return round(float(self.hits.sum()), 12)  # so that equal counts tie

    def clearly_beats(self, other: _Result) -> bool:
        """By more than a standard error: the best of many tries is often ahead by luck alone."""
        gains = self.hits - other.hits
        return bool(gains.sum() > np.linalg.norm(gains))


class _Kernel(NamedTuple):
    name: str
    mixture: sf.Mixture
    """Scaled to a mean diagonal of 1."""
    result: _Result


def _merit(kernel: _Kernel) -> float:
    return kernel.result.score


@dataclass(frozen=True)
class _Plan:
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


class _Search:
    """Cross-validation on a bounded number of samples."""

    def __init__(self, estimator: Combining, features: sf.FeatureMap, samples: sf.Samples) -> None:
        self.estimator, self.features = estimator, features
        self.rows, self.classes = features.rows(samples.values), samples.class_indices
        self.class_factors = estimator.class_factors(self.classes)
        samples = svm_search.split_lone_groups(samples)
        self.groups, self.folds = samples.group_indices, _telling_folds(samples)
        self.grams: sf.Array = np.empty(0)

    def _judge(self, predictions: Sequence[sf.Array]) -> _Result:
        """The best setting, from what `held_out` gave for each fold."""
        settings = self.estimator.settings
        if not self.folds:
            return _Result(np.zeros(0), settings[len(settings) // 2])
        held = np.concatenate([test for _, test in self.folds])
        worth = self.class_factors[self.classes[held]]
        hits = (np.hstack(predictions) == self.classes[held]) * worth / worth.sum()
        best = hits.sum(axis=1).round(12).argmax()
        return _Result(np.bincount(self.groups[held], hits[best]), settings[best])

    def _alone(self, kernel: sf.Mixture, place: str) -> _Kernel:
        name = f"{on_columns(kernel, None)} on {place}"
        gram = finite_gram(kernel, self.rows)
        # Splines of the distance have no diagonal, so their mean magnitude stands in.
        is_definite = not kernel.order(self.rows.shape[1])
        size = float(gram.diagonal().mean() if is_definite else np.abs(gram).mean()) or 1.0
        kernel *= 1 / size
        gram = gram / size if is_definite else Definite(kernel, self.rows).whole()
        found = [self.estimator.held_out(gram, self.classes, fold) for fold in self.folds]
        return _Kernel(name, kernel, self._judge(found))

    def climb(self, family: Family) -> list[_Kernel]:
        """Kernels from the middle width outwards, for as long as their scores rise."""
        middle = len(family.kernels) // 2
        tried = [self._alone(family.kernels[middle], family.place)]
        for onward in family.kernels[middle + 1 :], family.kernels[:middle][::-1]:
            if max(tried, key=_merit) is not tried[0]:
                break
            for kernel in onward:
                tried.append(self._alone(kernel, family.place))
                if max(tried, key=_merit) is not tried[-1]:
                    break
        return tried

    def try_plans(self, pool: list[_Kernel], plans: list[_Plan]) -> dict[_Plan, _Result]:
        """Score each plan with weights learned afresh in each fold, as a held-out score needs."""
        if not plans:
            return {}
        self.grams = np.empty((len(pool), len(self.rows), len(self.rows)))
        for gram, kernel in zip(self.grams, pool, strict=True):
            gram[:] = Definite(kernel.mixture, self.rows).whole()
        found = sf.parallel_map(partial(self._in_fold, plans), self.folds)
        return {plan: self._judge([fold[plan] for fold in found]) for plan in plans}

    def _in_fold(self, plans: list[_Plan], fold: sf.Fold) -> dict[_Plan, sf.Array]:
        def tiles(left: sf.Array, right: sf.Array) -> sf.Array:
            return np.stack([gram[left].take(right, axis=1) for gram in self.grams])

        products = frobenius_products(tiles, len(self.grams), self.classes, fold[0])
        found: dict[_Plan, sf.Array] = {}
        known: dict[bytes, sf.Array] = {}  # different plans often agree on the weights
        for plan in plans:
            if plan.method == "lp-norm":
                weights = self._lp_norm(plan, fold[0], tolerance=_LP_TUNING_TOLERANCE)
            else:
                weights = plan.align(products)
            if (key := np.trim_zeros(weights.round(2), "b").tobytes()) not in known:
                gram = np.tensordot(weights, self.grams[: plan.size], 1)
                known[key] = self.estimator.held_out(gram, self.classes, fold)
            found[plan] = known[key]
        return found

    def _lp_norm(self, plan: _Plan, among: sf.Array, **options: float) -> sf.Array:
        grams, cost = self.grams[: plan.size], self.estimator.lp_cost
        return lp_norm_weights(
            grams, self.classes, among, plan.parameter, cost, self.class_factors, **options
        )

    def weigh(self, plan: _Plan, pool: list[_Kernel], samples: sf.Samples) -> sf.Array:
        """The final weights: alignment's from all `samples`, lp-norm's from the tuning samples."""
        if plan.method == "lp-norm":
            return self._lp_norm(plan, np.arange(len(self.rows)))
        rows = self.features.rows(samples.values)
        kernels = [Definite(each.mixture, rows) for each in pool[: plan.size]]

        def tiles(left: sf.Array, right: sf.Array) -> sf.Array:
            return np.stack([kernel.gram(left, right) for kernel in kernels])

        everyone = np.arange(len(rows))
        return plan.align(frobenius_products(tiles, plan.size, samples.class_indices, everyone))


def _telling_folds(samples: sf.Samples) -> list[sf.Fold]:
    """Folds that train on several classes, and hold out some sample of one of those."""
    classes = samples.class_indices
    return [
        (train, test)
        for train, test in sf.make_folds(samples, _FOLDS)
        if np.ptp(classes[train]) and np.isin(classes[test], classes[train]).any()
    ]
