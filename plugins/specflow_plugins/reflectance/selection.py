"""Chooses a recipe by held-out error, with one decomposition for all σ² and target transforms."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

import specflow as sf
from specflow_plugins.reflectance.recipe import Problem, Recipe
from specflow_plugins.reflectance.targets import Coding, Truth

Criterion = Literal["both", "rmse", "de2000"]

_SIGMA2 = 10.0 ** np.arange(-9, 2, 2)  # of the kernel's mean eigenvalue
_SIGMA2_STEPS = (0.1, 10.0), (0.3, 3.0)
_GAMMA = 1 / 16, 1 / 4, 1.0  # over the features' total variance
_GAMMA_REACH = 2.0**-10, 2.0**8
_COMPONENTS = 4, 6, 8, 10, 12, 16, 20, 24, 32
_NEGLIGIBLE = 1.002
_SPARSE_HANDICAP, _EXPOSURE_HANDICAP = 2.0, 1.15
_ROUNDING = 1e-5  # of σ²: an error this small in the kernel leaves the scores' ranking alone
_MOST_WEIGHTS = 8
_BATCH_VALUES = 2**21


class Trial(NamedTuple):
    score: float
    recipe: Recipe
    errors: dict[str, float]
    """The mean held-out `rmse`, and `de2000` where it was used."""


def best_of(trials: Iterable[Trial]) -> Trial:
    return min(trials, key=lambda trial: trial.score)


def safest_of(trials: Iterable[Trial], samples: int, bands: int) -> Trial:
    """The best trial, allowing for what held-out samples cannot show: how a model extrapolates.

    A curved model that does not scale with the light fails on pixels brighter than its samples.
    And with too few samples to reach even the corners of the bands' space, any curved model is
    flattered, since held-out samples have neighbours and other materials will have none.
    """

    def handicap(recipe: Recipe) -> float:
        if recipe.is_linear:
            return 1.0
        sparse = _SPARSE_HANDICAP if math.log2(samples) < bands else 1.0
        return sparse * (1.0 if recipe.homogeneous else _EXPOSURE_HANDICAP)

    return min(trials, key=lambda trial: trial.score * handicap(trial.recipe))


@dataclass(frozen=True, eq=False)
class Search:
    """Tunes recipes on one problem. Values that the user gave are the only ones tried."""

    problem: Problem
    truth: Truth
    folds: sf.Array
    """For each sample, the fold with which it is held out."""
    criterion: Criterion
    gammas: Sequence[float] | None
    sigma2: Sequence[float] | None
    _codings: dict[tuple[object, ...], Coding] = field(default_factory=dict)

    @cached_property
    def _groups(self) -> list[sf.Array]:
        _, folds, sizes = np.unique(
            np.repeat(self.folds, self.problem.copies), return_inverse=True, return_counts=True
        )
        rows = np.argsort(folds, kind="stable")
        return [rows[sizes[folds[rows]] == size].reshape(-1, size) for size in np.unique(sizes)]

    @cached_property
    def _targets(self) -> sf.Array:
        return np.repeat(self.problem.targets, self.problem.copies, axis=0)

    def _coding(self, recipe: Recipe) -> Coding:
        key = recipe.homogeneous, recipe.logit, recipe.components, recipe.trend
        if key not in self._codings:
            self._codings[key] = self.problem.coding(recipe)
        return self._codings[key]

    def _errors(self, predicted: sf.Array) -> dict[str, sf.Array]:
        """Mean errors of predictions (candidates, rows, k)."""
        gaps = predicted - self._targets
        squares = np.einsum("...k,...k->...", gaps, gaps) / gaps.shape[-1]
        errors = {"rmse": np.sqrt(squares).mean(axis=1)}
        if self.criterion != "rmse":
            labs = np.broadcast_arrays(self.truth.lab(self._targets), self.truth.lab(predicted))
            errors["de2000"] = sf.delta_e_2000(*labs).mean(axis=1)
        return errors

    def score(self, path: sf.RidgePath, recipe: Recipe, sigma2: sf.Array) -> list[Trial]:
        """The recipe with each σ²."""
        step = max(_BATCH_VALUES // self._targets.size, 1)
        if len(sigma2) > step:
            parts = np.split(sigma2, range(step, len(sigma2), step))
            return [trial for part in parts for trial in self.score(path, recipe, part)]
        coding = self._coding(recipe)
        with np.errstate(all="ignore"):
            coded = path.held_out(coding.coded, sigma2 * self.problem.copies, self._groups)
            predicted = coding.decode(coded)
            errors = self._errors(
                predicted * self.problem.levels if recipe.homogeneous else predicted
            )
        # The geometric mean has no units: a tenth off either error is worth the same.
        scores = errors.get(self.criterion, None)
        if scores is None:
            scores = np.sqrt(errors["rmse"] * errors["de2000"])
        return [
            Trial(
                float(scores[index]) if np.isfinite(scores[index]) else math.inf,
                recipe.replace(sigma2=float(value)),
                {name: float(each[index]) for name, each in errors.items()},
            )
            for index, value in enumerate(sigma2)
        ]

    def _tune_sigma2(self, path: sf.RidgePath, recipe: Recipe) -> Trial:
        if self.sigma2:
            return best_of(self.score(path, recipe, np.array(self.sigma2)))
        unit = path.eigenvalues.sum() / len(path.rows) or 1.0
        best = best_of(self.score(path, recipe, unit * _SIGMA2))
        for steps in _SIGMA2_STEPS:
            best = best_of([best, *self.score(path, recipe, best.recipe.sigma2 * np.array(steps))])
        return best

    def _at_width(self, recipe: Recipe, logits: Sequence[bool]) -> list[Trial]:
        path = self.problem.path(recipe, _ROUNDING * min(self.sigma2 or [0]))
        return [self._tune_sigma2(path, recipe.replace(logit=logit)) for logit in logits]

    def tune(self, recipe: Recipe, logits: Sequence[bool]) -> list[Trial]:
        """The finalists among the recipe's widths, σ², and targets with or without the logit."""

        def at(gamma: float) -> Trial:
            return best_of(self._at_width(recipe.replace(gamma=gamma), logits))

        if not recipe.has_width:
            return self._at_width(recipe, logits)
        if self.gammas:
            best = best_of(sf.parallel_map(at, self.gammas))
        else:
            values = self.problem.values
            unit = 1 / (recipe.features(values).rows(values).var(axis=0).sum() or 1.0)
            best = _descend(lambda share: at(float(share * unit)))
        return [self._tune_weights(best) if recipe.wants_weights else best]

    def _tune_weights(self, best: Trial) -> Trial:
        """Stretch or shrink one band at a time; with many bands, one run of neighbours."""
        bands = self.problem.values.shape[1]
        best = best._replace(recipe=best.recipe.replace(band_weights=(1.0,) * bands))
        for step in (2.0, 2.0, math.sqrt(2)):
            for run in np.array_split(np.arange(bands), min(bands, _MOST_WEIGHTS)):
                for factor in (step, 1 / step):
                    weights = np.array(best.recipe.band_weights)
                    weights[run] *= factor
                    changed = best.recipe.replace(band_weights=tuple(weights.tolist()))
                    [trial] = self._at_width(changed, [changed.logit])
                    if trial.score < best.score:
                        best = trial
                        break
        return best

    def compress(self, best: Trial) -> Trial:
        """The fewest principal components that cost no accuracy to speak of: they run faster."""
        recipe, outputs = best.recipe, self._coding(best.recipe).coded.shape[1]
        path, sigma2 = self.problem.path(recipe), np.array([recipe.sigma2])
        for count in (count for count in _COMPONENTS if count < outputs):
            [trial] = self.score(path, recipe.replace(components=count), sigma2)
            if all(
                trial.errors[name] <= _NEGLIGIBLE * error for name, error in best.errors.items()
            ):
                return trial
        return best


def _descend(at: Callable[[float], Trial]) -> Trial:
    """Try a coarse grid, go on past its end while that helps, then look beside the best."""
    trials = dict(zip(_GAMMA, sf.parallel_map(at, _GAMMA), strict=True))

    def beside_best(step: float) -> list[float]:
        best = min(trials, key=lambda share: trials[share].score)
        wanted = (share for share in (best / step, best * step) if share not in trials)
        return [share for share in wanted if _GAMMA_REACH[0] <= share <= _GAMMA_REACH[1]]

    for step in (4, 2):
        while shares := beside_best(step):
            trials.update(zip(shares, sf.parallel_map(at, shares), strict=True))
    return best_of(trials.values())
