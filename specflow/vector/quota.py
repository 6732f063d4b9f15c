"""A seeded draw of samples, capped by polygon and by class, from a stream of any length."""

from typing import NamedTuple

import numpy as np

from specflow.arrays import Array
from specflow.sampling.classes import UNLIMITED
from specflow.vector.coverage import joined_ranges


def run_lengths(keys: Array) -> tuple[Array, Array]:
    """Where each run of equal keys starts, and its length."""
    starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]][: len(keys)])
    return starts, np.diff(starts, append=len(keys))


def _ranks(sorted_keys: Array) -> Array:
    counts = run_lengths(sorted_keys)[1]
    return joined_ranges(np.zeros_like(counts), counts)


class Candidates(NamedTuple):
    """Possible samples, one a row."""

    owners: Array
    keys: Array
    """Random numbers, of which the lowest are drawn first."""
    scenes: Array
    places: Array
    """(n, 2): column and row."""
    values: Array

    def take(self, index: Array) -> "Candidates":
        return Candidates(*(column[index] for column in self))


class Quota:
    """Draws the lowest random keys. With `round_robin`, one from each object of a class in turn.

    What is drawn depends on the keys alone, not on the order or size of the parts offered.
    """

    def __init__(
        self, classes: Array, per_object: int, per_class: Array, round_robin: bool
    ) -> None:
        self.classes, self.per_class, self.round_robin = classes, per_class, round_robin
        # Once a class is full, no later turn or higher key can get in, which spares most sorting.
        self._turns = np.minimum(per_class, per_object)
        self._highest_keys = np.full(len(per_class), UNLIMITED)
        self._parts: list[Candidates] = []
        self._kept = self._held = 0

    def choose(self, owners: Array, keys: Array) -> Array:
        """The positions of those that the caps allow. Any thread may call it."""
        index = np.flatnonzero(keys <= self._highest_keys[self.classes[owners]])
        if self._turns.min() == UNLIMITED:
            return index
        # A sample's turn is its rank among those of its object.
        index = index[np.argsort(owners[index].astype(np.int64) << 32 | keys[index])]
        turns, classes = _ranks(owners[index]), self.classes[owners[index]]
        early = turns < self._turns[classes]
        index, turns, classes = index[early], turns[early], classes[early]
        # Each class then takes samples in this order until it has no room.
        order = np.lexsort((owners[index], keys[index], turns * self.round_robin, classes))
        index, turns, classes = index[order], turns[order], classes[order]
        room = self.per_class[classes] - _ranks(classes)
        last = room == 1
        if self.round_robin:
            np.minimum.at(self._turns, classes[last], turns[last] + 1)
        else:
            np.minimum.at(self._highest_keys, classes[last], keys[index[last]])
        return np.asarray(index[room > 0])

    def offer(self, part: Candidates) -> None:
        self._parts.append(part)
        self._held += len(part.owners)
        if self._held > 2 * self._kept:
            self.drawn()

    def drawn(self) -> Candidates | None:
        """The draw from all that was offered."""
        if not self._parts:
            return None
        joined = Candidates(*map(np.concatenate, zip(*self._parts, strict=True)))
        self._parts = [joined.take(self.choose(joined.owners, joined.keys))]
        self._kept = self._held = len(self._parts[0].owners)
        return self._parts[0]
