"""Chooses a configuration by held-out error. One decomposition serves every σ² and target."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

import specflow as sf
from specflow.engine import parallel_map, progress_share
from specflow.kernels import FeatureMap
from specflow_plugins.reflectance.fitting import Configuration, TrainingSet
from specflow_plugins.reflectance.reduced_set import probes_about, reduced_set
from specflow_plugins.reflectance.ridge import RidgePath
from specflow_plugins.reflectance.targets import Coding, Targets

Criterion = Literal["both", "rmse", "de2000"]

_SIGMA2 = 10.0 ** np.arange(-9, 2, 2)  # These multiply the kernel's mean eigenvalue.
_SIGMA2_STEPS = (0.1, 10.0), (0.3, 3.0)
_GAMMA = 1 / 16, 1 / 4, 1.0  # These are divided by the features' total variance.
_GAMMA_LIMITS = 2.0**-10, 2.0**8
_COMPONENTS = 4, 6, 8, 10, 12, 16, 20, 24, 32
_REDUCED_SETS = 32, 64, 96, 128, 192
_FAITHFUL = 0.25  # An independent error of this share of the model's own adds 3% to that.
_NEGLIGIBLE = 1.01
_TIE = 1.03  # Held-out scores that are this close do not tell two models apart.
_ROUNDING = 1e-5  # An error in the kernel of this share of σ² does not change the ranking.
_MOST_WEIGHTS = 8
_BATCH_VALUES = 2**21


class Trial(NamedTuple):
    score: float
    config: Configuration
    errors: dict[str, float]
    """The mean held-out `rmse`, and `de2000` where it was used."""


def best_of(trials: Iterable[Trial]) -> Trial:
    return min(trials, key=lambda trial: trial.score)


def cheapest_of(trials: Sequence[Trial]) -> Trial:
    """Among the trials that tie with the best, the quickest to predict.

    A linear kernel is one matrix, and a model that needs a fallback makes two sums.
    """
    limit = _TIE * best_of(trials).score
    return min(
        (trial for trial in trials if trial.score <= limit),
        key=lambda each: (each.config.kernel != "linear", not each.config.ends_linear, each.score),
    )


@dataclass(frozen=True, eq=False)
class RidgeSelection:
    """Tunes configurations. Values that the user gave are the only ones tried."""

    training: TrainingSet
    truth: Targets
    folds: sf.Array
    """For each sample, the fold with which it is held out."""
    criterion: Criterion
    gammas: Sequence[float] | None
    sigma2: Sequence[float] | None
    _codings: dict[tuple[object, ...], Coding] = field(default_factory=dict)

    @cached_property
    def _groups(self) -> list[sf.Array]:
        _, folds, sizes = np.unique(
            np.repeat(self.folds, self.training.copies), return_inverse=True, return_counts=True
        )
        rows = np.argsort(folds, kind="stable")
        return [rows[sizes[folds[rows]] == size].reshape(-1, size) for size in np.unique(sizes)]

    @cached_property
    def _targets(self) -> sf.Array:
        return np.repeat(self.training.targets, self.training.copies, axis=0)

    def _coding(self, config: Configuration) -> Coding:
        key = config.homogeneous, config.logit, config.components, config.trend
        if key not in self._codings:
            self._codings[key] = self.training.coding(config)
        return self._codings[key]

    def _errors(self, predicted: sf.Array, targets: sf.Array) -> dict[str, sf.Array]:
        """Mean errors of predictions (candidates, rows, k)."""
        gaps = predicted - targets
        squares = np.einsum("...k,...k->...", gaps, gaps) / gaps.shape[-1]
        if gaps.shape[-1] == 1:  # a single value has no RMSE of its own, only the samples together
            squares = squares.mean(axis=1, keepdims=True)
        errors = {"rmse": np.sqrt(squares).mean(axis=1)}
        if self.criterion != "rmse":
            labs = np.broadcast_arrays(self.truth.lab(targets), self.truth.lab(predicted))
            errors["de2000"] = sf.delta_e_2000(*labs).mean(axis=1)
        return errors

    def score(self, path: RidgePath, config: Configuration, sigma2: sf.Array) -> list[Trial]:
        """The configuration with each σ²."""
        step = max(_BATCH_VALUES // self._targets.size, 1)
        if len(sigma2) > step:
            parts = np.split(sigma2, range(step, len(sigma2), step))
            return [trial for part in parts for trial in self.score(path, config, part)]
        coding = self._coding(config)
        with np.errstate(all="ignore"):
            coded = path.held_out(coding.coded, sigma2 * self.training.copies, self._groups)
            predicted = coding.decode(coded)
            errors = self._errors(
                predicted * self.training.levels if config.homogeneous else predicted, self._targets
            )
        # The geometric mean has no units: a tenth off either error is worth the same.
        scores = errors.get(self.criterion, None)
        if scores is None:
            scores = np.sqrt(errors["rmse"] * errors["de2000"])
        return [
            Trial(
                float(scores[index]) if np.isfinite(scores[index]) else math.inf,
                config.replace(sigma2=float(value)),
                {name: float(each[index]) for name, each in errors.items()},
            )
            for index, value in enumerate(sigma2)
        ]

    def _tune_sigma2(self, path: RidgePath, config: Configuration) -> Trial:
        if self.sigma2:
            return best_of(self.score(path, config, np.array(self.sigma2)))
        unit = path.eigenvalues.sum() / len(path.rows) or 1.0
        best = best_of(self.score(path, config, unit * _SIGMA2))
        for steps in _SIGMA2_STEPS:
            best = best_of([best, *self.score(path, config, best.config.sigma2 * np.array(steps))])
        return best

    def _at_width(self, config: Configuration, logits: Sequence[bool]) -> list[Trial]:
        path = self.training.path(config, _ROUNDING * min(self.sigma2 or [0]))
        return [self._tune_sigma2(path, config.replace(logit=logit)) for logit in logits]

    def tune(self, config: Configuration, logits: Sequence[bool]) -> list[Trial]:
        """The finalists among the widths, σ², and targets with or without the logit."""

        def at(gamma: float) -> Trial:
            return best_of(self._at_width(config.replace(gamma=gamma), logits))

        if not config.has_width:
            return self._at_width(config, logits)
        if self.gammas:
            best = best_of(parallel_map(at, self.gammas, share=0.5 if config.wants_weights else 1))
        else:
            values = self.training.values
            unit = 1 / (config.features(values).rows(values).var(axis=0).sum() or 1.0)
            best = _tune_gamma(lambda share: at(float(share * unit)))
        return [self._tune_weights(best) if config.wants_weights else best]

    def _tune_weights(self, best: Trial) -> Trial:
        """Stretch or shrink one band at a time; with many bands, one run of neighbours."""
        bands = self.training.values.shape[1]
        best = best._replace(config=best.config.replace(band_weights=(1.0,) * bands))
        for step in (2.0, 2.0, math.sqrt(2)):
            for run in np.array_split(np.arange(bands), min(bands, _MOST_WEIGHTS)):
                for factor in (step, 1 / step):
                    weights = np.array(best.config.band_weights)
                    weights[run] *= factor
                    changed = best.config.replace(band_weights=tuple(weights.tolist()))
                    with progress_share(0.1):
                        [trial] = self._at_width(changed, [changed.logit])
                    if trial.score < best.score:
                        best = trial
                        break
        return best

    def compress(self, best: Trial) -> Trial:
        """The fewest principal components that cost no accuracy to speak of: they run faster."""
        config, outputs = best.config, self._coding(best.config).coded.shape[1]
        path, sigma2 = self.training.path(config), np.array([config.sigma2])
        for count in (count for count in _COMPONENTS if count < outputs):
            [trial] = self.score(path, config.replace(components=count), sigma2)
            if all(
                trial.errors[name] <= _NEGLIGIBLE * error for name, error in best.errors.items()
            ):
                return trial
        return best

    def reduce(self, best: Trial, training: TrainingSet) -> Trial:
        """The smallest reduced set that departs little from the full fit, beside its own error."""
        config, values = best.config, self.training.values
        model, coding = training.fit(config), training.coding(config)
        probes = probes_about(model.features.rows(values), seed=1).T
        levels = FeatureMap.level(values.T) if config.homogeneous else 1.0

        def predicted(expansion: sf.Expansion) -> sf.Array:
            found = coding.decode(expansion.evaluate(probes).T)
            return np.asarray(found * np.resize(levels, (len(found), 1)))

        wanted = predicted(model.expansion)
        for count in (each for each in _REDUCED_SETS if 2 * each <= len(model.expansion.centres)):
            gaps = self._errors(predicted(reduced_set(model.expansion, count))[None], wanted)
            if all(gaps[name] <= _FAITHFUL * error for name, error in best.errors.items()):
                return best._replace(config=config.replace(reduced_set=count))
        return best


def _tune_gamma(at: Callable[[float], Trial]) -> Trial:
    """Try a coarse grid, go on past its end while that helps, then look beside the best."""
    trials = dict(zip(_GAMMA, parallel_map(at, _GAMMA, share=0.4), strict=True))

    def beside_best(step: float) -> list[float]:
        best = min(trials, key=lambda share: trials[share].score)
        wanted = (share for share in (best / step, best * step) if share not in trials)
        return [share for share in wanted if _GAMMA_LIMITS[0] <= share <= _GAMMA_LIMITS[1]]

    for step in (4, 2):
        while shares := beside_best(step):
            trials.update(zip(shares, parallel_map(at, shares, share=0.4), strict=True))
    return best_of(trials.values())
