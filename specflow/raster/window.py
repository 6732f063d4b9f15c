"""Rectangles of pixels."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from specflow.arrays import Array


class Window(NamedTuple):
    """A rectangle of pixels, in the order of an array's axes."""

    top: int
    left: int
    height: int
    width: int

    @classmethod
    def around(cls, points: Array, slack: float = 0.0) -> Window:
        """The smallest window that holds points (n, 2), as x and y, but for `slack` of a pixel."""
        left, top = map(int, np.floor(points.min(axis=0) + slack))
        right, bottom = map(int, np.ceil(points.max(axis=0) - slack))
        return cls(top, left, bottom - top, right - left)

    @property
    def bottom(self) -> int:
        return self.top + self.height

    @property
    def right(self) -> int:
        return self.left + self.width

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def pixels(self) -> int:
        return self.height * self.width

    @property
    def rows(self) -> slice:
        return slice(self.top, self.bottom)

    @property
    def columns(self) -> slice:
        return slice(self.left, self.right)

    @property
    def corners(self) -> Array:
        """(4, 2): x and y, clockwise from the top left."""
        x, y = (self.left, self.right), (self.top, self.bottom)
        return np.array([(x[0], y[0]), (x[1], y[0]), (x[1], y[1]), (x[0], y[1])], np.float64)

    def within(self, outer: Window) -> Window:
        """This window, measured from the corner of `outer`."""
        return Window(self.top - outer.top, self.left - outer.left, self.height, self.width)

    def grow(self, margin: int) -> Window:
        return Window(
            self.top - margin, self.left - margin, self.height + 2 * margin, self.width + 2 * margin
        )

    def intersect(self, other: Window) -> Window:
        """The pixels in both; it has none if they do not meet."""
        top, left = max(self.top, other.top), max(self.left, other.left)
        bottom, right = min(self.bottom, other.bottom), min(self.right, other.right)
        return Window(top, left, max(bottom - top, 0), max(right - left, 0))

    def union(self, other: Window) -> Window:
        """The smallest window that holds both."""
        top, left = min(self.top, other.top), min(self.left, other.left)
        bottom, right = max(self.bottom, other.bottom), max(self.right, other.right)
        return Window(top, left, bottom - top, right - left)

    def split(self, shape: tuple[int, int]) -> Iterator[Window]:
        """Windows of at most `shape` that cover this one, row by row."""
        height, width = shape
        for top in range(self.top, self.bottom, height):
            for left in range(self.left, self.right, width):
                yield Window(
                    top, left, min(height, self.bottom - top), min(width, self.right - left)
                )

    def __str__(self) -> str:
        return f"rows {self.top}-{self.bottom - 1}, columns {self.left}-{self.right - 1}"
