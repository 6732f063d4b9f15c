"""Compact regions of one colour, any of which may be a chart's patch."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from specflow.arrays import Array

# Steps in the logarithm of the values, from pixel to pixel. No one limit suits every patch.
_EDGE_LIMITS = 0.01, 0.02, 0.04, 0.08, 0.16, 0.32
_FEWEST_PIXELS = 4
_LEAST_FILL = 0.85  # of the parallelogram that has the same moments
_MOST_ELONGATED = 4


@dataclass(frozen=True)
class Regions:
    """The centres (n, 2) as x and y, the areas (n,), and the mean values (n, bands)."""

    centres: Array
    areas: Array
    values: Array

    def __len__(self) -> int:
        return len(self.areas)

    def take(self, index: Array) -> Regions:
        return Regions(self.centres[index], self.areas[index], self.values[index])

    def by_size(self, fewest: int) -> Iterator[Regions]:
        """Overlapping sets of regions that are about as large as each other, each region once."""
        from scipy.spatial import KDTree

        least = _FEWEST_PIXELS
        while (self.areas >= least).sum() >= fewest:
            alike = self.take((self.areas >= least) & (self.areas < 6 * least))
            least *= 2
            if len(alike) >= fewest:
                alike = alike.take(np.argsort(-alike.areas, kind="stable"))
                distances, others = KDTree(alike.centres).query(alike.centres, len(_EDGE_LIMITS))
                is_near = distances < 0.35 * np.sqrt(alike.areas[others])
                is_larger = others < np.arange(len(alike))[:, None]
                yield alike.take(~(is_near & is_larger).any(axis=1))


def flat_regions(picture: Array, largest: float) -> Regions:
    """The regions of a picture (bands, y, x) that are enclosed by edges, up to an area."""
    from scipy import ndimage

    edges, found = _edges(picture), []
    for limit in _EDGE_LIMITS:
        labels = ndimage.label(edges < limit, output=np.intp)[0].ravel()
        areas = np.bincount(labels)
        is_kept = (areas >= _FEWEST_PIXELS) & (areas <= largest)
        is_kept[0] = False
        pixels = np.flatnonzero(is_kept[labels])
        members = (np.cumsum(is_kept) - 1)[labels[pixels]]
        found.append(_compact(picture, members, *np.divmod(pixels, edges.shape[1])))
    return Regions(*map(np.concatenate, zip(*found, strict=True)))


def _edges(picture: Array) -> Array:
    """The relative change across each corner between pixels, in the band where it is greatest."""
    strongest = np.zeros(np.subtract(picture.shape[1:], 1), np.float32)
    for band in picture:
        some = band[::4, ::4][np.isfinite(band[::4, ::4])]
        if len(some) and (spread := some.mean() - some.min()) > 0:
            # The floor keeps the noise in the blacks from counting as edges.
            levels = np.log(np.maximum(band - some.min(), 0) + 0.2 * spread)
            np.maximum(strongest, np.abs(levels[1:, 1:] - levels[:-1, :-1]), out=strongest)
            np.maximum(strongest, np.abs(levels[1:, :-1] - levels[:-1, 1:]), out=strongest)
    return strongest


def _compact(picture: Array, members: Array, y: Array, x: Array) -> tuple[Array, Array, Array]:
    """The fields of `Regions`, for those that are filled, convex and not long."""
    areas = np.bincount(members)

    def mean(values: Array) -> Array:
        return np.asarray(np.bincount(members, values) / areas)

    centre_x, centre_y = mean(x), mean(y)
    xx, yy = mean(x * x) - centre_x**2 + 1 / 12, mean(y * y) - centre_y**2 + 1 / 12
    spread = np.sqrt(xx * yy - (mean(x * y) - centre_x * centre_y) ** 2)
    is_filled = areas > _LEAST_FILL * 12 * spread
    is_compact = is_filled & (xx + yy < (_MOST_ELONGATED + 1 / _MOST_ELONGATED) * spread)
    values = np.transpose([mean(band[y, x]) for band in picture])
    centres = np.column_stack([centre_x, centre_y]) + 1  # edges lie at the pixels' corners
    return centres[is_compact], areas[is_compact], values[is_compact]
