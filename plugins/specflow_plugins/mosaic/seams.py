"""Where reduced scenes overlap, and how much they disagree there."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import specflow as sf

MIN_CELLS = 16
"""An overlap with fewer valid cells says too little to fit anything."""

_BLOCK = 4  # Disagreement is measured, and overlap held out, in squares of this many cells a side.
_NOISE_FLOOR = 0.005


class Seam(NamedTuple):
    """The rectangle of cells that two scenes share, as a window of each."""

    first: int
    second: int
    in_first: sf.Window
    in_second: sf.Window
    valid: sf.Array
    """The cells that are in use."""

    def sides(self, images: Sequence[sf.Array]) -> tuple[sf.Array, sf.Array]:
        """What each of the two scenes' arrays holds in the cells in use, as (bands, cells)."""
        return (
            part(images[self.first], self.in_first)[:, self.valid],
            part(images[self.second], self.in_second)[:, self.valid],
        )


def part(image: sf.Array, window: sf.Window) -> sf.Array:
    return image[..., window.rows, window.columns]


def find_seam(
    first: int, second: int, windows: Sequence[sf.Window], images: Sequence[sf.Array]
) -> Seam:
    """The seam of two scenes whose windows on the common grid intersect."""
    shared = windows[first].intersect(windows[second])
    here, there = shared.within(windows[first]), shared.within(windows[second])
    valid = np.isfinite(part(images[first], here) + part(images[second], there)).any(axis=0)
    return Seam(first, second, here, there, np.asarray(valid))


def find_seams(windows: Sequence[sf.Window], images: Sequence[sf.Array]) -> list[Seam]:
    """Every pair of scenes that share enough valid cells."""
    top, left, bottom, right = np.array([(w.top, w.left, w.bottom, w.right) for w in windows]).T
    seams = []
    for first, w in enumerate(windows):
        meets = (top < w.bottom) & (bottom > w.top) & (left < w.right) & (right > w.left)
        others = [int(other) for other in np.flatnonzero(meets) if other > first]
        seams += [find_seam(first, other, windows, images) for other in others]
    return [seam for seam in seams if seam.valid.sum() >= MIN_CELLS]


def hold_out(seams: Sequence[Seam], windows: Sequence[sf.Window]) -> tuple[list[Seam], list[Seam]]:
    """The seams without one square in five, and with only those.

    The squares lie on the common grid, so ground that is held out of one seam is held out of all.
    """
    fitted, held_out = [], []
    for seam in seams:
        corner = windows[seam.first]
        height, width = seam.valid.shape
        rows, columns = np.arange(height)[:, None], np.arange(width)
        rows = (rows + corner.top + seam.in_first.top) // _BLOCK
        columns = (columns + corner.left + seam.in_first.left) // _BLOCK
        held = (columns + 2 * rows) % 5 == 0
        if not (seam.valid & ~held).any():
            held[:] = False
        fitted.append(seam._replace(valid=seam.valid & ~held))
        held_out.append(seam._replace(valid=seam.valid & held))
    return fitted, held_out


def disagreements(seam: Seam, images: Sequence[sf.Array]) -> sf.Array:
    """|a - b| / ((a + b) / 2) of each square's means, averaged over the bands."""
    rows, columns = np.nonzero(seam.valid)
    squares = rows // _BLOCK * seam.valid.shape[1] + columns // _BLOCK
    a, b = seam.sides(images)
    difference, size = (
        np.array([np.bincount(squares, band) for band in np.nan_to_num(each)])
        for each in (a - b, (np.abs(a) + np.abs(b)) / 2)
    )
    bands = (size > 0).sum(axis=0)
    relative = np.abs(difference) / np.where(size > 0, size, np.inf)
    return np.asarray(relative.sum(axis=0)[bands > 0] / bands[bands > 0])


def typical_disagreement(seams: Sequence[Seam], images: Sequence[sf.Array]) -> float:
    """The mean over the seams of their median disagreement, which a cloud does not move."""
    found = [disagreements(seam, images) for seam in seams if seam.valid.any()]
    return float(np.mean([np.median(each) for each in found if each.size] or [0]))


def robust_weights(residuals: sf.Array, least_spread: float = 0) -> sf.Array:
    """Geman-McClure weights of relative residuals (bands, ..., cells), which have no NaN.

    A cloud, a glint or a felled stand is far from the median of its seam in some band, and loses
    its weight in all.
    """
    centred = residuals - np.median(residuals, axis=-1, keepdims=True)
    distance = np.sqrt(np.mean(centred**2, axis=0))
    return np.asarray(
        (1 + (distance / (4 * np.maximum(spread(distance), least_spread))) ** 2) ** -2
    )


def spread(residuals: sf.Array) -> sf.Array:
    """The median size of residuals along the last axis, and never quite 0."""
    return np.asarray(np.median(np.abs(residuals), axis=-1, keepdims=True) + _NOISE_FLOOR)


def mean_disagreements(seams: Sequence[Seam], images: Sequence[sf.Array]) -> list[float]:
    """Each seam's mean disagreement, or NaN if it has no cells."""
    found = (disagreements(seam, images) if seam.valid.any() else np.empty(0) for seam in seams)
    return [float(each.mean()) if each.size else np.nan for each in found]
