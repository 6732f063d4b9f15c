"""Tie points between two images, from small tiles in their overlap."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import specflow as sf
from specflow.engine import parallel_map
from specflow_plugins.artwork.matching import detail, fine_shift, whole_shift
from specflow_plugins.artwork.matrices import bounds, moved, translation
from specflow_plugins.artwork.reduced import Reduced, resampled

_TOLERANCE = 0.02  # pixels: after a step this small, the next would be far smaller
_SEARCH_MARGIN = 8  # pixels read around a tile, so that it is read only once
_NARROWEST = 10  # pixels
_INLIER_DISTANCE = 2.0  # pixels


class Tie(NamedTuple):
    """One place, as (x, y) in the full pixels of each of two images."""

    here: sf.Array
    there: sf.Array
    certainty: sf.Array
    """(2, 2): a square root of the inverse covariance of `here`."""


def overlap(first: Reduced, second: Reduced, matrix: sf.Array) -> sf.Window:
    """The part of `first` that `second` shows too. `matrix` goes from one image to the other."""
    back = np.linalg.inv(_between(first, second, matrix))
    return first.extent.intersect(bounds(back, second.extent.grow(-2)))


def tiles_in(area: sf.Window, side: int, most: int) -> list[sf.Window]:
    """Up to about `most` tiles, spread evenly to the ends of an area, and cut to its width."""
    if min(*area.shape, side) < _NARROWEST:
        return []
    height, width = (min(side, length) for length in area.shape)
    spacing = max(0.75 * side, np.sqrt(area.pixels / most), max(area.shape) / most)
    tops, lefts = (
        np.linspace(start, start + room, round(room / spacing) + 1).astype(int).tolist()
        if room > spacing / 2
        else [start + room // 2]
        for start, room in ((area.top, area.height - height), (area.left, area.width - width))
    )
    return [sf.Window(top, left, height, width) for top in tops for left in lefts]


def seen_in(first: Reduced, second: Reduced, window: sf.Window, matrix: sf.Array) -> sf.Array:
    """What `second` shows of a window of `first`."""
    between = _between(first, second, matrix)
    behind = bounds(between, window.grow(3)).intersect(second.extent)
    if not behind.pixels:
        return np.full((1, *window.shape), np.nan, np.float32)
    to_block = translation((-behind.left, -behind.top)) @ between
    return resampled(second.read(behind), to_block, window)


def follow(first: Reduced, second: Reduced, window: sf.Window, matrix: sf.Array) -> Tie | None:
    """Track a tile of `first` to a fraction of a pixel, from within a few of where it belongs."""
    between, fixed = _between(first, second, matrix), first.read(window)
    behind = bounds(between, window.grow(_SEARCH_MARGIN)).intersect(second.extent)
    if not behind.pixels:
        return None
    block, total = second.read(behind), np.zeros(2)
    to_block = translation((-behind.left, -behind.top)) @ between
    fixed = detail(fixed)
    for _ in range(12):
        match = fine_shift(fixed, detail(resampled(block, to_block @ translation(total), window)))
        if match is None or np.abs(total := total + match.shift).max() > _SEARCH_MARGIN - 2:
            return None
        if np.linalg.norm(match.shift) < _TOLERANCE:
            place = match.place + np.array([window.left, window.top])
            there = second.factor * moved(between, place + total)
            return Tie(first.factor * place, there, match.certainty / first.factor)
    return None


def follow_all(
    first: Reduced, second: Reduced, windows: Sequence[sf.Window], matrix: sf.Array
) -> list[Tie]:
    ties = parallel_map(lambda window: follow(first, second, window, matrix), windows)
    return [tie for tie in ties if tie]


def consensus(
    first: Reduced, second: Reduced, windows: Sequence[sf.Window], matrix: sf.Array, fewest: int
) -> sf.Array | None:
    """`matrix`, corrected to about a pixel by the similarity on which the most tiles agree.

    It may be off by a third of a tile.
    """

    def shift_of(window: sf.Window) -> complex:
        return complex(*whole_shift(first.read(window), seen_in(first, second, window, matrix)))

    shifts = np.array(parallel_map(shift_of, windows))
    places = np.array([complex(w.left + w.width / 2, w.top + w.height / 2) for w in windows])
    # As complex numbers, a similarity is a straight line; each pair of tiles proposes one.
    one, other = np.triu_indices(len(places), 1)
    slopes = (shifts[one] - shifts[other]) / (places[one] - places[other])
    proposed = shifts[one, None] + slopes[:, None] * (places - places[one, None])
    agree = (np.abs(proposed - shifts) < _INLIER_DISTANCE) & (np.abs(slopes[:, None]) < 0.2)
    if not agree.size or (best := agree[agree.sum(axis=1).argmax()]).sum() < fewest:
        return None
    correction = similarity_through(places[best], places[best] + shifts[best])
    return np.asarray(matrix @ first.to_image @ correction @ np.linalg.inv(first.to_image))


def similarity_through(here: sf.Array, there: sf.Array) -> sf.Array:
    """The least-squares similarity between points given as x + iy."""
    slope, shift = np.polyfit(here, there, 1)
    rows = [slope.real, -slope.imag, shift.real], [slope.imag, slope.real, shift.imag], [0, 0, 1]
    return np.array(rows)


def _between(first: Reduced, second: Reduced, matrix: sf.Array) -> sf.Array:
    """The matrix between two images, for their binned pixels."""
    return np.asarray(np.linalg.inv(second.to_image) @ matrix @ first.to_image)
