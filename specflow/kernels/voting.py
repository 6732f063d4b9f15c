"""The float64 winner of a one-against-one vote, from float32 sums wherever those settle it."""

import numpy as np

from specflow.arrays import Array
from specflow.compiling import compiled
from specflow.kernels.expansion import Expansion

UNSURE = -1

# An SVM's decisions are about 1 at its margin. With a bound past this, so many pixels would be
# done twice that float64 alone is faster.
_USEFUL_BOUND = 0.7


@compiled
def vote(sums: Array, errors: Array, classes: int) -> Array:
    """The class with most votes, the first among equals as in libsvm.

    `UNSURE` where sums that are off by `errors` could have another winner.
    """
    count = sums.shape[1]
    sure, open_ = np.zeros((classes, count), np.int32), np.zeros((classes, count), np.int32)
    pair = 0
    for first in range(classes):
        for second in range(first + 1, classes):
            row, error = sums[pair], errors[pair]
            for pixel in range(count):
                sure[first, pixel] += row[pixel] > error
                open_[second, pixel] += not row[pixel] > error
            for pixel in range(count):
                sure[second, pixel] += row[pixel] <= -error
                open_[first, pixel] += not row[pixel] <= -error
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


class Voter:
    """Classifies features with one expansion. It may be called from many threads."""

    def __init__(self, expansion: Expansion, classes: int) -> None:
        self.expansion = expansion
        self.classes = classes

    def __call__(self, features: Array) -> Array:
        bound = self.expansion.float32_error
        if not np.median(bound) < _USEFUL_BOUND:
            return self.exactly(features)
        winners = vote(self.expansion.evaluate(features, "float32"), bound, self.classes)
        if len(unsure := np.flatnonzero(winners == UNSURE)):
            winners[unsure] = self.exactly(features.take(unsure, axis=1))
        return winners

    def exactly(self, features: Array) -> Array:
        sums = self.expansion.evaluate(features)
        # Only sums that overflowed to NaN leave a vote open; libsvm would give the last class.
        return np.asarray(vote(sums, np.zeros(len(sums)), self.classes) % self.classes)
