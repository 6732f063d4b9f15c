"""The choice of an SVM's design, width and cost, and its calibration, by cross-validation."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

import specflow as sf
from specflow.engine import parallel_map
from specflow.validation import subsample
from specflow_plugins.classify.svm.discriminant import fit_discriminant
from specflow_plugins.classify.svm.features import Design, FeatureSpace
from specflow_plugins.classify.svm.solver import ROUGH_TOLERANCE, FoldSolver
from specflow_plugins.classify.tuning import ClassWeights, split_lone_groups

_FOLDS = 5
_SAMPLES_PER_CLASS = 10
_LEAST_GAIN = 5e-4

# Widths are in units of 1 / the features' variance, and costs of 1 / the kernel's.
_FIRST_WIDTH, _WIDTH_STEP, _WIDTH_LIMITS = 1.0, 4, (1 / 64, 1024)
_COSTS = 10 ** np.arange(-0.5, 3.1, 0.5)
_COSTS_ALWAYS_TRIED = 2  # Below this the loss is often flat.

# A candidate ties with the best if it is within so many standard errors, or this much loss.
_TIE_STANDARD_ERRORS, _TIE_LOSS = 0.5, 0.002
_MORE_VECTORS = 1.15  # So many times the fewest are about as quick.


def are_few(values: sf.Array) -> bool:
    """Whether there are so few samples for their bands that a plane can part any two classes."""
    return bool(len(values) <= 2 * values.shape[1])


@dataclass(frozen=True)
class Setting:
    """All that is chosen for an SVM."""

    design: Design
    gamma: float | None
    cost: float
    discriminant: float
    """The weight of the linear discriminant's log-odds in each decision."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """A setting, with what it gave on the held-out samples."""

    setting: Setting
    width: float
    """`gamma` in units that compare between designs; 0 if there is none."""
    vectors: int
    """The support vectors of all folds."""
    slope: float
    """The log-odds for each unit of decision that best predict the held-out classes."""
    losses: sf.Array

    @property
    def loss(self) -> float:
        return float(self.losses.sum())


class GridSearch:
    """Cross-validation on at most about `most` of the samples, with whole groups held out.

    Without `gammas` or `costs`, these are searched.
    """

    def __init__(
        self,
        samples: sf.Samples,
        weights: ClassWeights,
        most: int,
        gammas: Sequence[float],
        costs: Sequence[float],
        discriminants: Sequence[float],
    ) -> None:
        self.gammas, self.costs, self.discriminants = gammas, sorted(set(costs)), discriminants
        # With few samples a low cost gains by giving up rare classes, and a linear model is no
        # safer than a curved one.
        is_few = are_few(samples.values)
        self._relative_costs = _COSTS[_COSTS > _COSTS_ALWAYS_TRIED] if is_few else _COSTS
        self._tie_errors = 0 if is_few else _TIE_STANDARD_ERRORS
        sizes = np.bincount(samples.class_indices)
        kept = subsample(samples, max(most, _SAMPLES_PER_CLASS * len(sizes)))
        by_class = kept[np.argsort(samples.class_indices[kept], kind="stable")]
        samples = split_lone_groups(samples.take(by_class))
        self.values, self.classes = samples.values, samples.class_indices
        self.groups, self.folds = samples.group_indices, sf.make_folds(samples, _FOLDS)
        self.weights = weights._replace(priors=weights.priors * sizes / np.bincount(self.classes))
        # A sample says nothing of the parameters if its class is not learned without it.
        shares = np.zeros(len(samples))
        for train, test in self.folds:
            learned = np.unique(self.classes[train])
            shares[test] = np.isin(self.classes[test], learned) * (len(learned) > 1)
        shares *= self.weights.total[self.classes]
        self._label_shares = shares / (shares.sum() or 1)
        # At a cap's full weights, a few large polygons would choose the model on their own.
        shares /= np.sqrt(weights.priors)[self.classes]
        self.shares = shares / (shares.sum() or 1)
        self._discriminant_leads: dict[bool, sf.Array] = {}

    @property
    def can_score(self) -> bool:
        return bool(self.shares.any())

    def best(self, designs: Sequence[Design]) -> Candidate:
        """Compare the designs at one width, then walk the best one's width while its loss falls."""
        spaces = parallel_map(lambda each: FeatureSpace(each, self.values, self.classes), designs)
        if any(self.discriminants):
            by_curve = {space.design.log: space for space in spaces}
            found = parallel_map(self._held_out_discriminant, by_curve.values())
            self._discriminant_leads = dict(zip(by_curve, found, strict=True))
        tried = self._run((each, gamma) for each in spaces for gamma in self._first_gammas(each))
        if not self.gammas and (curved := [each for each in tried if each.width]):
            design = _least_loss(curved).setting.design
            space = next(each for each in spaces if each.design is design)
            while widths := _next_widths([c for c in tried if c.setting.design is design]):
                tried += self._run((space, width / space.variance) for width in widths)
        return self._cheapest(tried)

    def _first_gammas(self, space: FeatureSpace) -> Sequence[float | None]:
        if not space.design.has_width:
            return [None]
        return self.gammas or [_FIRST_WIDTH / space.variance]

    def _run(self, jobs: Iterable[tuple[FeatureSpace, float | None]]) -> list[Candidate]:
        found = parallel_map(lambda job: list(self._climb(*job)), jobs, share=0.7)
        return list(chain.from_iterable(found))

    def _climb(self, space: FeatureSpace, gamma: float | None) -> Iterator[Candidate]:
        """Candidates at rising costs. High costs are slow, so they end once they gain nothing."""
        width = round((gamma or 0) * space.variance, 9)
        gamma = _rounded(gamma) if gamma and not self.gammas else gamma
        gram = space.gram(gamma).whole()
        spread = max(gram.diagonal().mean() - gram.mean(), 1e-9)
        weights = self.weights.in_pairs
        solvers = [FoldSolver(gram, self.classes, fold, weights) for fold in self.folds]
        leads, last = np.zeros((len(self.weights.priors), len(gram))), np.array(np.inf)
        for cost in self.costs or map(_rounded, self._relative_costs / spread):
            vectors = 0
            for solver in solvers:
                solver.solve(cost, ROUGH_TOLERANCE)
                leads[:, solver.test] = solver.leads()
                vectors += solver.vectors
            candidates = []
            for weight in self.discriminants:
                blend = (
                    leads + weight * self._discriminant_leads[space.design.log] if weight else leads
                )
                setting = Setting(space.design, gamma, cost, weight)
                candidates.append(Candidate(setting, width, vectors, *self._calibrate(blend)))
            yield from candidates
            losses = np.array([each.loss for each in candidates])
            if (
                not self.costs
                and cost * spread > _COSTS_ALWAYS_TRIED
                and (losses > last - _LEAST_GAIN).all()
            ):
                return
            last = losses

    def _held_out_discriminant(self, space: FeatureSpace) -> sf.Array:
        """The log-odds (rivals, n) of each held-out sample's own class against each other."""
        rows, scores = space.standard_rows, np.zeros((len(self.weights.priors), len(self.classes)))
        for train, test in self.folds:
            fitted = fit_discriminant(rows[train], self.classes[train], self.weights.total)
            scores[:, test] = (fitted[0] + rows[test] @ fitted[1:]).T
        return np.asarray(np.take_along_axis(scores, self.classes[None], axis=0) - scores)

    def _calibrate(self, leads: sf.Array) -> tuple[float, sf.Array]:
        """The best slope, and each sample's share of the Brier score at it.

        That score ranks like the error rate, with less noise.
        """
        from scipy.optimize import minimize_scalar

        is_rival = np.arange(len(leads))[:, None] != self.classes
        against = np.where(is_rival & (self.shares > 0), -leads, -np.inf).astype(np.float32)

        def losses(log_slope: float) -> sf.Array:
            odds = np.exp(np.clip(np.float32(2**log_slope) * against, -30, 30))
            wrong = odds.sum(axis=0)
            errors = (wrong**2 + np.square(odds).sum(axis=0)) / (1 + wrong) ** 2
            # As after Platt (1999), one imagined error keeps the slope finite.
            return np.asarray(errors + 2 / len(wrong) / (1 + wrong))

        best = minimize_scalar(
            lambda x: losses(x) @ self._label_shares, bounds=(-4, 7), options={"xatol": 0.1}
        )
        return float(2**best.x), losses(best.x) * self.shares

    def _cheapest(self, candidates: Sequence[Candidate]) -> Candidate:
        """Among the candidates that tie with the best, the quickest to predict.

        A linear kernel is one matrix, a wider one lets more pixels skip the full sum, and that
        sum is shorter with fewer support vectors.
        """
        best, group_shares = _least_loss(candidates), np.bincount(self.groups, self.shares)

        def ties(candidate: Candidate) -> bool:
            excess = np.bincount(self.groups, candidate.losses - best.losses)
            error = np.linalg.norm(excess - excess.sum() * group_shares)
            return bool(excess.sum() <= max(self._tie_errors * error, _TIE_LOSS))

        tied = list(filter(ties, candidates))
        width = min(each.width for each in tied)
        widest = [each for each in tied if each.width == width]
        most = _MORE_VECTORS * min(each.vectors for each in widest) if width else np.inf
        return _least_loss(each for each in widest if each.vectors <= most)


def _least_loss(candidates: Iterable[Candidate]) -> Candidate:
    return min(candidates, key=lambda each: each.loss)


def _next_widths(tried: list[Candidate]) -> list[float]:
    """The neighbours of the best width that have not been tried."""
    best, known = _least_loss(tried).width, {each.width for each in tried}
    beside = best / _WIDTH_STEP, best * _WIDTH_STEP
    return [w for w in beside if w not in known and _WIDTH_LIMITS[0] <= w <= _WIDTH_LIMITS[1]]


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
