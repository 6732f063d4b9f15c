"""The choice of an SVM's design, width and cost, and its calibration, by cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, combinations

import numpy as np

import specflow as sf
from specflow.engine import parallel_map
from specflow.kernels import class_probabilities
from specflow.validation import Fold
from specflow_plugins.classify.svm.features import Design, FeatureSpace
from specflow_plugins.classify.svm.solver import cost_path, fold_decisions
from specflow_plugins.classify.tuning import split_lone_groups

_FOLDS = 5
_LEAST_PER_CLASS = 40

# Widths are in units of 1 / the features' variance, and costs of 1 / the kernel's.
_FIRST_WIDTHS, _MORE_WIDTHS, _NARROW_WIDTHS = (1 / 8, 2), (1 / 32, 1 / 2, 8), (32, 128, 512)
_COSTS = 10 ** np.arange(-1, 3.1, 0.5)
_FINALISTS = 2

_SLOPES = 2.0 ** np.arange(-2, 4.1, 0.5)
# A candidate ties with the best if it is within so many standard errors, or this much loss.
_TIE_STANDARD_ERRORS, _TIE_LOSS = 0.5, 0.002
# Above this error rate the logistic loss favours margins near zero, so errors are compared instead.
_MANY_ERRORS = 0.4


@dataclass(frozen=True, eq=False)
class Candidate:
    """A choice of parameters, with the loss and the error of each held-out sample."""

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


class GridSearch:
    """Cross-validation on at most about `most` of the samples, with whole groups held out."""

    def __init__(self, samples: sf.Samples, weights: sf.Array, most: int) -> None:
        sizes = np.bincount(samples.class_indices)
        kept = np.minimum(np.maximum(sizes * most // len(samples), _LEAST_PER_CLASS), sizes)
        shuffled = np.random.default_rng(0).permutation(len(samples))
        classes = samples.class_indices[shuffled]
        drawn = [shuffled[classes == label][:count] for label, count in enumerate(kept)]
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
    ) -> Candidate:
        """The smoothest of the best candidates. Without `gammas` or `costs`, they are searched."""

        def run(chosen: Sequence[Design], widths: Sequence[float], share: float) -> list[Candidate]:
            found = parallel_map(
                lambda each: self._try(each, widths, gammas, costs), chosen, share=share
            )
            return list(chain.from_iterable(found))

        tried = run(designs, _FIRST_WIDTHS, 1 if gammas else 0.6)
        if not gammas and (ranked := _ranked(tried)):
            leaders = {id(each.design): each.design for each in ranked}
            tried += run(list(leaders.values())[:_FINALISTS], _MORE_WIDTHS, 0.8)
            for width in _NARROW_WIDTHS:  # These are tried while the narrowest so far is the best.
                if (leader := _ranked(tried)[0]).width == max(each.width for each in tried):
                    tried += run([leader.design], [width], 0.5)
        return self._smoothest(_comparable(tried))

    def _try(
        self,
        design: Design,
        widths: Sequence[float],
        gammas: Sequence[float],
        costs: Sequence[float],
    ) -> list[Candidate]:
        space = FeatureSpace(design, self.values, self.classes)
        grams, variance = space.whole_grams(), space.variance

        def at(width: float, gamma: float | None) -> list[Candidate]:
            gram = grams(gamma)
            spread = max(gram.diagonal().mean() - gram.mean(), 1e-9)
            tried = costs or [_rounded(cost / spread) for cost in _COSTS]
            return [
                Candidate(
                    design, gamma, width, cost, self._losses(margins), (margins <= 0) * self.shares
                )
                for cost, margins in zip(tried, self._margins(gram, tried), strict=True)
            ]

        if not design.has_width:
            return at(0, None)
        settings = [(gamma * variance, gamma) for gamma in gammas]
        settings = settings or [(width, _rounded(width / variance)) for width in widths]
        return list(chain.from_iterable(parallel_map(lambda each: at(*each), settings, share=1)))

    def _margins(self, gram: sf.Array, costs: Sequence[float]) -> sf.Array:
        """The least decision (costs, n) for each held-out sample's true class against another."""
        margins = np.zeros((len(costs), len(self.classes)))

        def hold_out(fold: Fold) -> None:
            decisions = fold_decisions(gram, self.classes, fold, costs, self.weights)
            for label in range(len(self.weights)):
                own = np.flatnonzero(self.classes[fold[1]] == label)
                pairs, is_second = np.nonzero(self.pairs == label)
                signed = decisions[:, pairs[:, None], own] * (1 - 2 * is_second)[:, None]
                margins[:, fold[1][own]] = signed.min(axis=1)

        parallel_map(hold_out, self.folds, workers=1, share=1)
        return np.where(self.shares > 0, margins, 0)

    def _losses(self, margins: sf.Array) -> sf.Array:
        """The logistic loss at its best slope: it ranks like the error rate, with less noise."""
        losses = np.logaddexp(0, -_SLOPES[:, None] * margins) * self.shares
        return np.array(losses[losses.sum(axis=1).argmin()])

    def _smoothest(self, candidates: Sequence[Candidate]) -> Candidate:
        """Among the candidates that tie with the best, the one with the widest kernel."""
        best = min(candidates, key=lambda each: each.loss)
        group_shares = np.bincount(self.groups, self.shares)

        def ties(candidate: Candidate) -> bool:
            excess = np.bincount(self.groups, candidate.losses - best.losses)
            error = np.linalg.norm(excess - excess.sum() * group_shares)
            return bool(excess.sum() <= max(_TIE_STANDARD_ERRORS * error, _TIE_LOSS))

        return min(filter(ties, candidates), key=lambda t: (t.width, t.loss, -t.cost))

    def slope(self, design: Design, gamma: float | None, cost: float) -> float | None:
        """The log-odds for each unit of decision that best predict the held-out classes."""
        if not (scored := self.shares > 0).any():
            return None
        gram = FeatureSpace(design, self.values, self.classes).whole_grams()(gamma)
        decisions = np.empty((len(self.pairs), len(self.classes)))
        for fold in self.folds:
            found = fold_decisions(gram, self.classes, fold, list(cost_path(cost)), self.weights)
            decisions[:, fold[1]] = found[-1]
        decisions, truth = decisions[:, scored], self.classes[scored]
        smoothing = 1 / (len(truth) + 2)  # Platt's (1999) smoothing keeps the slope finite.

        def loss(slope: float) -> float:
            each = class_probabilities(slope * decisions, len(self.weights))
            right = np.clip(each[truth, np.arange(len(truth))], 1e-12, 1 - 1e-12)
            return float(-(np.log(right) + smoothing * np.log1p(-right)) @ self.shares[scored])

        rough = min(2.0 ** np.arange(-3, 8), key=loss)
        return float(min(rough * 2 ** np.arange(-0.75, 1, 0.125), key=loss))


def _comparable(tried: list[Candidate]) -> list[Candidate]:
    """The candidates, with errors in place of losses if even the best makes many."""
    if min(each.errors.sum() for each in tried) < _MANY_ERRORS:
        return tried
    return [replace(each, losses=each.errors) for each in tried]


def _ranked(tried: list[Candidate]) -> list[Candidate]:
    """The candidates that have a width, best first."""
    return sorted((each for each in _comparable(tried) if each.gamma), key=lambda each: each.loss)


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
