"""The float64 winner of a one-against-one vote, from cheaper sums wherever those settle it."""

import math
import threading
from functools import cached_property
from typing import Any

import numpy as np

from specflow.arrays import Array
from specflow.compiling import compiled
from specflow.kernels.cells import Cells
from specflow.kernels.expansion import Expansion
from specflow.kernels.series import Series

UNSURE = -1

# An SVM's decisions are about 1 at its margin. With a bound past this, so many pixels would be
# done twice that float64 alone is faster.
_USEFUL_BOUND = 0.7
_WORTH_CELLS = 100_000  # Cells pay for themselves after about this many pixels.
_CELL_ERROR = 0.007  # This typical error in a decision leaves a few votes in a thousand unsure.


@compiled
def vote(sums: Array, bounds: Array, scales: Array, classes: int) -> Array:
    """The class with most votes, the first among equals as in libsvm.

    `UNSURE` where sums that are off by `bounds[pair] * scales[pixel]` could have another winner.
    """
    count = sums.shape[1]
    sure, open_ = np.zeros((classes, count), np.int32), np.zeros((classes, count), np.int32)
    pair = 0
    for first in range(classes):
        for second in range(first + 1, classes):
            row, bound = sums[pair], bounds[pair]
            for pixel in range(count):
                sure[first, pixel] += row[pixel] > bound * scales[pixel]
                open_[second, pixel] += not row[pixel] > bound * scales[pixel]
            for pixel in range(count):
                sure[second, pixel] += row[pixel] <= -bound * scales[pixel]
                open_[first, pixel] += not row[pixel] <= -bound * scales[pixel]
            pair += 1
    winners, most = np.zeros(count, np.int32), sure[0].copy()
    for candidate in range(1, classes):
        for pixel in range(count):
            ahead = sure[candidate, pixel] > most[pixel]
            winners[pixel] = candidate if ahead else winners[pixel]
            most[pixel] = max(most[pixel], sure[candidate, pixel])
    for rival in range(classes):
        for pixel in range(count):
            could_win = open_[rival, pixel] + (rival < winners[pixel]) > most[pixel]
            winners[pixel] = UNSURE if could_win and rival != winners[pixel] else winners[pixel]
    return winners


def pair_winners(decisions: Array, classes: int) -> Array:
    """The class (n,) that wins the most of the decisions (pairs, n), as libsvm counts them."""
    winners = vote(decisions, np.zeros(len(decisions)), np.ones(decisions.shape[1]), classes)
    # Only sums that overflowed to NaN leave a vote open; libsvm would give the last class.
    return np.asarray(winners % classes)


class Voter:
    """Classifies features with one expansion. It may be called from many threads.

    Each cheaper way to the sums comes with a bound, and hands on the pixels that it cannot settle.
    """

    def __init__(self, expansion: Expansion, classes: int) -> None:
        self.expansion = expansion
        self.classes = classes
        self._seen = 0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Voter, (self.expansion, self.classes)

    def __call__(self, features: Array) -> Array:
        self._seen += features.shape[1]
        with self._lock:
            prepared = self._cells if self._seen > _WORTH_CELLS else None
        if prepared is None:
            return self._in_float32(features)
        cells, norms, noise = prepared
        sums, errors = cells(features)
        errors += noise
        winners = vote(self.expansion.add_trend(sums, features), norms, errors, self.classes)
        unsure = np.flatnonzero(winners == UNSURE)
        # A pixel that its cell could not settle is too close to a boundary for float32 as well.
        is_close = np.isfinite(errors[unsure])
        for rest, way in ((unsure[is_close], self.exactly), (unsure[~is_close], self._in_float32)):
            if len(rest):
                winners[rest] = way(features.take(rest, axis=1))
        return winners

    @cached_property
    def _cells(self) -> tuple[Cells, Array, float] | None:
        if (series := Series.of(self.expansion)) is None:
            return None
        norms = series.norms()
        # A series costs more with more pairs, so it pays to leave more pixels to the full sum.
        allowed = _CELL_ERROR * len(norms) ** 0.4 / max(float(np.sqrt(np.mean(norms**2))), 1e-9)

        if (grid := series.choose_grid(allowed)) is None:
            return None
        min_visits = math.ceil(series.build_cost(grid) / series.sum_cost)
        importance = 1 / np.maximum(norms, 1e-300)
        return Cells(series, grid, importance, min_visits), norms, series.noise(importance)

    def _in_float32(self, features: Array) -> Array:
        bound = self.expansion.float32_error
        if not np.median(bound) < _USEFUL_BOUND:
            return self.exactly(features)
        sums = self.expansion.evaluate(features, "float32")
        winners = vote(sums, bound, np.ones(features.shape[1]), self.classes)
        if len(unsure := np.flatnonzero(winners == UNSURE)):
            winners[unsure] = self.exactly(features.take(unsure, axis=1))
        return winners

    def exactly(self, features: Array) -> Array:
        return pair_winners(self.expansion.evaluate(features), self.classes)
