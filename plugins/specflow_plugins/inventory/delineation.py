"""Tree tops, and the pixels of each one's crown, in a block of heights.

Every decision looks only a bounded distance around a pixel, which a watershed's flooding does not.
So a block with a wide enough halo gives exactly the crowns of the whole image.
"""

import math
from dataclasses import dataclass

import numpy as np

import specflow as sf

_TALLEST_TO_WIDEN = 60.0  # metres; windows and crowns grow no further, which bounds the halo
_CROWN_BASE = 0.5  # a crown ends where the canopy falls below this share of its top
_SLOPE_WEIGHT = 0.3  # a top that is straight uphill counts as this much nearer
_GAUSSIAN_REACH = 3.0


@dataclass(frozen=True)
class Delineation:
    """The rules, in metres. A width is a constant and a share of the tree's height."""

    pixel: tuple[float, float]
    """The step from row to row, and from column to column."""
    min_height: float
    smoothing: float
    window: tuple[float, float]
    max_width: tuple[float, float]

    @property
    def halo(self) -> int:
        """The pixels around a top that bear on its crown: as far as its rivals' windows."""
        crown, window = (_radii(each, np.inf) for each in (self.max_width, self.window))
        metres = 2 * crown + window + _GAUSSIAN_REACH * self.smoothing
        return math.ceil(float(metres) / min(self.pixel)) + 4

    def segment(self, heights: sf.Array) -> tuple[sf.Array, sf.Array]:
        """The row and column of each top (n, 2), and for each pixel the index of its top, or -1."""
        from scipy import ndimage

        sigma = [self.smoothing / step for step in self.pixel]
        canopy = _fill_pits(np.pad(heights, 1, "edge"))
        canopy = ndimage.gaussian_filter(canopy, sigma, mode="nearest", truncate=_GAUSSIAN_REACH)
        padded = np.pad(canopy, 1, "edge")
        peaks = np.argwhere(_are_peaks(padded, self.min_height))
        windows = _radii(self.window, canopy[*peaks.T])
        tops = peaks[_are_highest(canopy, peaks, windows, self.pixel)]
        reaches = _radii(self.max_width, canopy[*tops.T])
        return tops, _assign(padded, tops, reaches, self.pixel, self.min_height)


def top_heights(heights: sf.Array, tops: sf.Array) -> sf.Array:
    """The greatest height at or beside each top, which smoothing may have moved and lowered."""
    around = np.clip(
        tops[:, None] + np.argwhere(np.ones((3, 3))) - 1, 0, np.subtract(heights.shape, 1)
    )
    return np.asarray(heights[around[..., 0], around[..., 1]].max(axis=1))


def _radii(width: tuple[float, float], heights: sf.Array | float) -> sf.Array:
    return np.asarray((width[0] + width[1] * np.minimum(heights, _TALLEST_TO_WIDEN)) / 2, float)


@sf.compiled
def _fill_pits(padded: sf.Array) -> sf.Array:
    """Raise each pixel to its second lowest neighbour, as laser pulses slip through a crown."""
    filled = padded[1:-1, 1:-1].copy()
    for y in range(filled.shape[0]):
        for x in range(filled.shape[1]):
            lowest = second = np.float32(np.inf)
            for near in range(9):
                if near != 4:
                    height = padded[y + near // 3, x + near % 3]
                    second = min(second, max(lowest, height))
                    lowest = min(lowest, height)
            filled[y, x] = max(filled[y, x], second)
    return filled


@sf.compiled
def _are_peaks(padded: sf.Array, min_height: float) -> sf.Array:
    """Which pixels have no higher neighbour."""
    peaks = np.empty((padded.shape[0] - 2, padded.shape[1] - 2), np.bool_)
    for y in range(peaks.shape[0]):
        for x in range(peaks.shape[1]):
            highest = np.float32(min_height)
            for near in range(9):
                highest = max(highest, padded[y + near // 3, x + near % 3])
            peaks[y, x] = padded[y + 1, x + 1] == highest
    return peaks


@sf.compiled
def _are_highest(
    canopy: sf.Array, peaks: sf.Array, radii: sf.Array, pixel: tuple[float, float]
) -> sf.Array:
    """Which peaks are the highest within their radius. Of equal heights, the first is."""

    def is_highest(row: int, column: int, radius: float) -> bool:
        own, down, across = canopy[row, column], int(radius / pixel[0]), int(radius / pixel[1])
        for y in range(max(row - down, 0), min(row + down + 1, canopy.shape[0])):
            for x in range(max(column - across, 0), min(column + across + 1, canopy.shape[1])):
                wins = canopy[y, x] > own or (canopy[y, x] == own and (y, x) < (row, column))
                if wins and math.hypot((y - row) * pixel[0], (x - column) * pixel[1]) <= radius:
                    return False
        return True

    found = np.empty(len(peaks), np.bool_)
    for index in range(len(peaks)):
        found[index] = is_highest(peaks[index, 0], peaks[index, 1], radii[index])
    return found


@sf.compiled
def _assign(
    padded: sf.Array, tops: sf.Array, radii: sf.Array, pixel: tuple[float, float], min_height: float
) -> sf.Array:
    """Give each pixel to the nearest top that is above it and within reach, uphill ones first."""
    height, width = padded.shape[0] - 2, padded.shape[1] - 2
    owners = np.full((height, width), -1, np.int32)
    costs = np.full((height, width), np.inf, np.float32)
    for index in range(len(tops)):
        row, column, radius = tops[index, 0], tops[index, 1], radii[index]
        top = padded[row + 1, column + 1]
        base, down = max(min_height, _CROWN_BASE * top), int(radius / pixel[0])
        for y in range(max(row - down, 0), min(row + down + 1, height)):
            dy = (row - y) * pixel[0]
            across = int(math.sqrt(max(radius**2 - dy**2, 0)) / pixel[1])
            for x in range(max(column - across, 0), min(column + across + 1, width)):
                if not base <= padded[y + 1, x + 1] <= top:
                    continue
                dx = (column - x) * pixel[1]
                rise_y = (padded[y + 2, x + 1] - padded[y, x + 1]) / pixel[0]
                rise_x = (padded[y + 1, x + 2] - padded[y + 1, x]) / pixel[1]
                uphill = (rise_y * dy + rise_x * dx) / math.sqrt(rise_y**2 + rise_x**2 + 1e-12)
                cost = np.float32(math.sqrt(dy**2 + dx**2) - _SLOPE_WEIGHT * uphill)
                if cost < costs[y, x]:
                    costs[y, x], owners[y, x] = cost, index
    return owners
