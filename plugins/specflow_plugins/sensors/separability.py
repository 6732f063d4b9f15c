"""The Jeffries-Matusita distance between classes, and the forward selection of bands by it."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

import specflow as sf

_RIDGE = 1e-8  # of each band's variance, so that a band that repeats another adds nothing
_MOST_RIVALS = 3

Bands = tuple[int, ...]
"""Positions among the candidates."""


def log_overlap(
    base: sf.Array, candidates: sf.Array, labels: sf.Array, noise: float = 0.0, is_log: bool = False
) -> sf.Array:
    """For `base` (n, k) with each candidate (n, c): log of the mean of exp(-B) over class pairs.

    B is the Bhattacharyya distance between normal classes. Unlike the Jeffries-Matusita distance,
    2 (1 - exp(-B)), this still ranks bands when all of them separate well. `noise` is a share of
    the signal, whose logarithms the values are if `is_log`.
    """
    size = base.shape[1]
    values = np.column_stack([base, candidates])
    spread = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1)
    values = values / spread
    sets = np.array([[*range(size), size + each] for each in range(candidates.shape[1])])
    classes = []
    for label in np.unique(labels):
        own = values[labels == label]
        centred = own - own.mean(axis=0)
        covariance = centred.T @ centred / max(len(own) - 1, 1)
        covariance += np.diag(_RIDGE + noise**2 * (spread**-2 if is_log else (own**2).mean(axis=0)))
        blocks = covariance[sets[:, :, None], sets[:, None, :]]
        classes.append((own.mean(axis=0)[sets], blocks, np.linalg.slogdet(blocks)[1]))
    total, pairs = np.full(len(sets), -np.inf), list(itertools.combinations(classes, 2))
    for (mean, first, first_log_det), (other_mean, second, second_log_det) in pairs:
        gap, pooled = mean - other_mean, (first + second) / 2
        mean_term = (gap * np.linalg.solve(pooled, gap[..., None])[..., 0]).sum(axis=1) / 8
        covariance_term = np.linalg.slogdet(pooled)[1] / 2 - (first_log_det + second_log_det) / 4
        total = np.logaddexp(total, -mean_term - covariance_term)
    return np.asarray(total - np.log(max(len(pairs), 1)))


def is_lognormal(values: sf.Array) -> bool:
    """Whether the columns are likelier under log-normal distributions than under normal ones."""
    varying = values[:, np.ptp(values, axis=0) > 0]
    if values.min() <= 0 or not varying.size:
        return False
    logs = np.log(varying)
    return bool(np.sum(np.log(logs.std(axis=0) / varying.std(axis=0)) + logs.mean(axis=0)) < 0)


def jeffries_matusita(overlap: sf.Array) -> sf.Array:
    """The mean distance, from 0 to 2, given `log_overlap`."""
    return np.asarray(-2 * np.expm1(overlap))


@dataclass(frozen=True)
class Round:
    """The choice of one band."""

    scores: sf.Array
    """Each candidate's `log_overlap`; NaN if it overlaps a band already added."""
    best: Bands
    """The chosen band, then bands elsewhere in the spectrum that tie with it by distance."""


@dataclass(frozen=True)
class ForwardSelection:
    """Adds bands one at a time, given the samples' responses in existing and candidate bands."""

    base: sf.Array
    candidates: sf.Array
    labels: sf.Array
    edges: sf.Array
    """(candidates, 2), in nm."""
    noise: float
    is_log: bool

    def values(self, chosen: Sequence[int]) -> sf.Array:
        return np.column_stack([self.base, self.candidates[:, list(chosen)]])

    def distance_before(self) -> float:
        """The mean distance with the existing bands alone."""
        if not self.base.size:
            return 0.0
        first, last = self.base[:, :-1], self.base[:, -1:]
        overlap = log_overlap(first, last, self.labels, self.noise, self.is_log)
        return float(jeffries_matusita(overlap)[0])

    def edges_of(self, bands: Bands) -> tuple[tuple[float, float], ...]:
        return tuple((low, high) for low, high in self.edges[list(bands)].tolist())

    def rounds(self, count: int, rows: sf.Array, accuracy: Callable[[Bands], float]) -> list[Round]:
        """Add the best band `count` times, judging by `rows`. `accuracy` settles a tie."""
        chosen: Bands = ()
        rounds, taken = [], np.zeros(len(self.edges), bool)
        while len(chosen) < count:
            if taken.all():
                raise sf.OptionError(
                    f"there is no room for {count} bands; lower --count, or widen --range"
                )
            base, labels = self.values(chosen)[rows], self.labels[rows]
            scores = log_overlap(base, self.candidates[rows], labels, self.noise, self.is_log)
            scores[taken] = np.nan
            best = self._tied_for_best(scores, len(labels) / len(np.unique(labels)))
            if len(best) > 1:
                accuracies = {each: accuracy((*chosen, each)) for each in best}
                best.sort(key=accuracies.__getitem__, reverse=True)
            rounds.append(Round(scores, tuple(best)))
            chosen += (best[0],)
            taken |= overlaps(self.edges, *self.edges[best[0]])
        return rounds

    def _tied_for_best(self, scores: sf.Array, class_size: float) -> list[int]:
        """The best of each separate stretch of candidates within a standard error of the best."""
        least = np.nanmin(scores)
        # Between two classes of n samples, the Bhattacharyya distance B has a variance near B / n.
        close = np.flatnonzero(scores <= least + np.sqrt(abs(least) / class_size))
        is_apart = (np.diff(close) > 1) & (self.edges[close[1:], 0] >= self.edges[close[:-1], 1])
        stretches = np.split(close, np.flatnonzero(is_apart) + 1)
        best = [int(each[scores[each].argmin()]) for each in stretches]
        return sorted(best, key=scores.__getitem__)[:_MOST_RIVALS]


def overlaps(edges: sf.Array, low: float, high: float) -> sf.Array:
    """Which bands share more than an edge with the band from `low` to `high`."""
    return np.asarray((edges[:, 1] > low + 0.01) & (edges[:, 0] < high - 0.01))
