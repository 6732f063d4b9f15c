"""The area of each class of a map, and a stratified random sample of its pixels."""

from collections import defaultdict

import numpy as np

import specflow as sf
from specflow.sampling import scramble
from specflow.vector import pixel_areas
from specflow_plugins.inventory.blocks import Blocks
from specflow_plugins.inventory.class_map import ClassMap

_Stratum = tuple[int, float, sf.Array]


class Strata:
    """One pass over a map. It keeps up to `most` pixels of each class, in a random order.

    Each pixel gets an exponential waiting time at the rate of its area, and the earliest are kept.
    That draws in proportion to area, without replacement, and alike for any blocks.
    """

    def __init__(self, blocks: Blocks, class_map: ClassMap, most: int = 0, seed: int = 0) -> None:
        self.blocks, self.class_map, self.most, self.seed = blocks, class_map, most, seed
        self.areas: dict[int, float] = defaultdict(float)
        self._drawn: dict[int, sf.Array] = defaultdict(lambda: np.empty((2, 0)))
        blocks.each(self._survey, self._add)
        if not self.areas:
            raise sf.InputError(f"{class_map.name} holds only nodata; check --nodata")
        self.classes = class_map.classes(self.areas)

    def _survey(self, window: sf.Window) -> list[_Stratum]:
        spec, found = self.blocks.spec, []
        block, areas = self.blocks.read(window)[self.class_map.band], pixel_areas(spec, window)
        for value in self.class_map.values_in(block):
            own, drawn = block == value, np.empty((2, 0))
            if self.most:
                rows, columns = np.nonzero(own)
                places = (rows + window.top) * spec.width + columns + window.left
                times = -np.log1p(scramble(places, self.seed) / -(2.0**32)) / areas[rows]
                drawn = self._earliest(np.array([times, places]))
            found.append((int(value), float(own.sum(axis=1) @ areas), drawn))
        return found

    def _add(self, found: list[_Stratum]) -> None:
        for value, area, drawn in found:
            self.areas[value] += area
            self._drawn[value] = self._earliest(np.hstack([self._drawn[value], drawn]))

    def _earliest(self, drawn: sf.Array) -> sf.Array:
        """The first of some waiting times and places (2, n), in order."""
        if drawn.shape[1] > self.most:
            drawn = drawn[:, drawn[0] <= np.partition(drawn[0], self.most)[self.most]]
        return drawn[:, np.lexsort(drawn[::-1])[: self.most]]

    def draw(self) -> dict[int, sf.Array]:
        """`most` pixels in all, by class: half shared equally, and half in proportion to area."""
        values = sorted(self.areas)
        if self.most < 4 * len(values):
            raise sf.OptionError(
                f"{self.class_map.name} has {len(values)} classes, each of which needs two points; "
                f"give --draw {4 * len(values)} at the very least"
            )
        areas = np.array([self.areas[value] for value in values])
        shares = (1 / len(values) + areas / areas.sum()) / 2
        # Sainte-Laguë's rule gives whole numbers, and passes on what a small class cannot hold.
        sizes = [self._drawn[value].shape[1] for value in values]
        claims = [
            (np.arange(size) + 0.5) / share for size, share in zip(sizes, shares, strict=True)
        ]
        order = np.argsort(np.concatenate(claims), kind="stable")[: self.most]
        counts = np.bincount(np.repeat(np.arange(len(values)), sizes)[order], minlength=len(values))
        return {
            value: self._drawn[value][1, :count].astype(np.int64)
            for value, count in zip(values, counts, strict=True)
        }
