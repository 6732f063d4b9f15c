"""The choice of an SVM's design, width and cost, and its calibration, by cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, combinations

import numpy as np

import specflow as sf
from specflow_plugins.classify.svm_solver import fold_decisions, run_up
from specflow_plugins.classify.svm_space import Design, Space

_FOLDS = 5
_LEAST_A_CLASS = 40

# Widths are in units of 1 / the features' variance, and costs of 1 / the kernel's.
_FIRST_WIDTHS, _MORE_WIDTHS, _NARROW_WIDTHS = (1 / 8, 2), (1 / 32, 1 / 2, 8), (32, 128, 512)
_COSTS = 10 ** np.arange(-1, 3.1, 0.5)
_FINALISTS = 2

_SLOPES = 2.0 ** np.arange(-2, 4.1, 0.5)
_NEAR_ERRORS, _NEAR_LOSS = 0.5, 0.002  # standard errors, and the loss that never matters
# As errors near a half, the logistic loss comes to prefer a model that leads nowhere.
_MANY_ERRORS = 0.4


@dataclass(frozen=True, eq=False)
class Trial:
    """One candidate, with the loss and the error of each held-out sample."""

    design: Design
    gamma: float | None
    width: float
    """`gamma` in units that compare between designs; 0 if there is none."""
    cost: float
    losses: sf.Array
    errors: sf.Array

    @property
    def loss(self) -> float:
        return float(self.losses.sum())


class Search:
    """Cross-validation on at most about `most` of the samples, with whole groups held out."""

    def __init__(self, samples: sf.Samples, weights: sf.Array, most: int) -> None:
        sizes = np.bincount(samples.class_indices)
        kept = np.minimum(np.maximum(sizes * most // len(samples), _LEAST_A_CLASS), sizes)
        shuffled = np.random.default_rng(0).permutation(len(samples))
        classes = samples.class_indices[shuffled]
        drawn = [shuffled[classes == kind][:count] for kind, count in enumerate(kept)]
        samples = split_lone_groups(samples.take(np.concatenate(drawn)))
        self.values, self.classes = samples.values, samples.class_indices
        self.groups, self.folds = samples.group_indices, sf.make_folds(samples, _FOLDS)
        self.weights = weights * (sizes / sizes.sum()) / (kept / kept.sum())
        # A sample says nothing of the parameters if its class is not learned without it.
        shares = np.zeros(len(samples))
        for train, test in self.folds:
            learned = np.unique(self.classes[train])
            shares[test] = np.isin(self.classes[test], learned) * (len(learned) > 1)
        shares *= self.weights[self.classes]
        self.shares = shares / (shares.sum() or 1)
        self.pairs = np.array(list(combinations(range(len(sizes)), 2)))

    def best(
        self, designs: Sequence[Design], gammas: Sequence[float], costs: Sequence[float]
    ) -> Trial:
        """The smoothest of the best candidates. Without `gammas` or `costs`, they are searched."""

        def run(chosen: Sequence[Design], widths: Sequence[float]) -> list[Trial]:
            found = sf.parallel_map(lambda each: self._try(each, widths, gammas, costs), chosen)
            return list(chain.from_iterable(found))

        def judged() -> list[Trial]:
            if min(each.errors.sum() for each in trials) < _MANY_ERRORS:
                return trials
            return [replace(each, losses=each.errors) for each in trials]

        def ranked() -> list[Trial]:
            return sorted((each for each in judged() if each.gamma), key=lambda each: each.loss)

        trials = run(designs, _FIRST_WIDTHS)
        if not gammas and ranked():
            leaders = {id(trial.design): trial.design for trial in ranked()}
            trials += run(list(leaders.values())[:_FINALISTS], _MORE_WIDTHS)
            for width in _NARROW_WIDTHS:
                if (leader := ranked()[0]).width == max(each.width for each in trials):
                    trials += run([leader.design], [width])
        return self._smoothest(judged())

    def _try(
        self,
        design: Design,
        widths: Sequence[float],
        gammas: Sequence[float],
        costs: Sequence[float],
    ) -> list[Trial]:
        space = Space(design, self.values, self.classes)
        grams, variance = space.whole_grams(), space.variance

        def at(width: float, gamma: float | None) -> list[Trial]:
            gram = grams(gamma)
            spread = max(gram.diagonal().mean() - gram.mean(), 1e-9)
            tried = costs or [_rounded(cost / spread) for cost in _COSTS]
            return [
                Trial(design, gamma, width, cost, self._losses(leads), (leads <= 0) * self.shares)
                for cost, leads in zip(tried, self._leads(gram, tried), strict=True)
            ]

        if not design.has_width:
            return at(0, None)
        settings = [(gamma * variance, gamma) for gamma in gammas]
        settings = settings or [(width, _rounded(width / variance)) for width in widths]
        return list(chain.from_iterable(sf.parallel_map(lambda each: at(*each), settings)))

    def _leads(self, gram: sf.Array, costs: Sequence[float]) -> sf.Array:
        """The least lead (costs, n) of each held-out sample's true class over any other."""
        leads = np.zeros((len(costs), len(self.classes)))
        for fold in self.folds:
            decisions = fold_decisions(gram, self.classes, fold, costs, self.weights)
            for kind in range(len(self.weights)):
                own = np.flatnonzero(self.classes[fold[1]] == kind)
                pairs, is_second = np.nonzero(self.pairs == kind)
                signed = decisions[:, pairs[:, None], own] * (1 - 2 * is_second)[:, None]
                leads[:, fold[1][own]] = signed.min(axis=1)
        return np.where(self.shares > 0, leads, 0)

    def _losses(self, leads: sf.Array) -> sf.Array:
        """The logistic loss at its best slope: it ranks like the error rate, with less noise."""
        losses = np.logaddexp(0, -_SLOPES[:, None] * leads) * self.shares
        return np.array(losses[losses.sum(axis=1).argmin()])

    def _smoothest(self, trials: Sequence[Trial]) -> Trial:
        best, group_shares = (
            min(trials, key=lambda t: t.loss),
            np.bincount(self.groups, self.shares),
        )

        def is_near(trial: Trial) -> bool:
            excess = np.bincount(self.groups, trial.losses - best.losses)
            error = np.linalg.norm(excess - excess.sum() * group_shares)
            return bool(excess.sum() <= max(_NEAR_ERRORS * error, _NEAR_LOSS))

        return min(filter(is_near, trials), key=lambda t: (t.width, t.loss, -t.cost))

    def slope(self, design: Design, gamma: float | None, cost: float) -> float | None:
        """The log-odds for each unit of decision that best predict the held-out classes."""
        if not (scored := self.shares > 0).any():
            return None
        gram = Space(design, self.values, self.classes).whole_grams()(gamma)
        decisions = np.empty((len(self.pairs), len(self.classes)))
        for fold in self.folds:
            found = fold_decisions(gram, self.classes, fold, list(run_up(cost)), self.weights)
            decisions[:, fold[1]] = found[-1]
        decisions, truth = decisions[:, scored], self.classes[scored]
        doubt = 1 / (len(truth) + 2)  # as in Platt 1999: no finite test proves certainty

        def loss(slope: float) -> float:
            each = sf.class_probabilities(slope * decisions, len(self.weights))
            right = np.clip(each[truth, np.arange(len(truth))], 1e-12, 1 - 1e-12)
            return float(-(np.log(right) + doubt * np.log1p(-right)) @ self.shares[scored])

        rough = min(2.0 ** np.arange(-3, 8), key=loss)
        return float(min(rough * 2 ** np.arange(-0.75, 1, 0.125), key=loss))


def split_lone_groups(samples: sf.Samples) -> sf.Samples:
    """Where whole groups cannot test two classes, classes in one group are held out by sample."""
    if np.sum(samples.groups_per_class > 1) >= 2:
        return samples
    is_lone = np.isin(samples.class_indices, np.flatnonzero(samples.groups_per_class == 1))
    own = len(samples) + np.arange(len(samples))
    return samples.replace(groups=np.where(is_lone, own, samples.group_indices))


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
