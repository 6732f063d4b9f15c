"""The pixels that a chunk counts at each stage, so that none is counted twice or left out."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from specflow.arrays import Array
from specflow.pipeline.stage import Step
from specflow.raster.window import Window


class Share(NamedTuple):
    """Pixels of a stage's output that are no other chunk's."""

    window: Window
    outline: Array | None = None
    """Behind a stage that turns the image, only those within these columns and rows, (2, n)."""

    def before(self, step: Step) -> Share:
        """The share of the step's input that lies behind this one."""
        if not (step.reads and self.window.pixels):
            return self
        needed, placement = step.reads(self.window), step.placement
        if placement and not (placement.shift and self.outline is None):
            outline = _border(self.window) if self.outline is None else self.outline
            return Share(needed, placement.locate(*outline))
        if needed.pixels == self.window.pixels:
            return Share(needed, self.outline if needed == self.window else None)
        return Share(_upright_share(step, self.window, needed))

    def mask(self) -> Array | None:
        """Which pixels of the window have their centre within the outline; None for all."""
        if self.outline is None:
            return None
        window = self.window
        start = self.outline[:, np.isfinite(self.outline).all(axis=0)] - 0.5
        end = np.roll(start, -1, axis=1)
        # Every edge runs downwards, so that the chunks on its two sides round it alike.
        (x0, y0), (x1, y1) = np.where(start[1] <= end[1], (start, end), (end, start))
        first, last = np.clip(np.ceil((y0, y1)), window.top, window.bottom).astype(int)
        edge = np.repeat(np.arange(len(first)), last - first)
        y = first[edge] + np.arange(len(edge)) - edge.searchsorted(edge)
        x = x0[edge] + (y - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
        column = np.clip(np.ceil(x), window.left, window.right).astype(int)
        crossings = np.zeros((window.height, window.width + 1), bool)
        np.logical_xor.at(crossings, (y - window.top, column - window.left), True)
        return np.logical_xor.accumulate(crossings[:, :-1], axis=1)


def _border(window: Window) -> Array:
    """The corners of the pixels all around a window, clockwise."""
    across, down = np.arange(window.width), np.arange(window.height)
    columns = across, np.full_like(down, window.width), window.width - across, 0 * down
    rows = 0 * across, down, np.full_like(across, window.height), window.height - down
    return np.array([np.hstack(columns) + window.left, np.hstack(rows) + window.top], float)


def _upright_share(step: Step, window: Window, needed: Window) -> Window:
    """Neighbours meet where the input of the first row or column of the later one begins."""
    reads = step.reads
    assert reads is not None
    height, width = step.spec.window.shape

    def row(y: int) -> int:
        return reads(Window(y, 0, 1, width)).top if y < height else needed.bottom

    def column(x: int) -> int:
        return reads(Window(0, x, height, 1)).left if x < width else needed.right

    top, left = row(window.top), column(window.left)
    share = Window(top, left, row(window.bottom) - top, column(window.right) - left)
    return share.intersect(needed)
