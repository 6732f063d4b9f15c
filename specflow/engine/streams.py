"""Live sources, and how their lines or frames are gathered into strips that stages can run on."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from specflow.arrays import Array
from specflow.errors import InputError, UsageError
from specflow.pipeline.planned import cut
from specflow.pipeline.recipe import Computed, Recipe
from specflow.pipeline.tallies import sum_tallies
from specflow.raster.source import ArraySource, Source, as_pixels
from specflow.raster.spec import RasterSpec
from specflow.raster.window import Window


class Strip(NamedTuple):
    """Rows of the output, from `top`: one under another, these windows of these recipes."""

    top: int
    parts: list[tuple[Recipe, Window]]

    @property
    def bottom(self) -> int:
        return self.top + sum(window.height for _, window in self.parts)

    def chunks(self, part: Window, shape: tuple[int, int]) -> Iterator[Computed]:
        """The chunks in `part` of the strip. With frames, each may be joined from several."""
        windows = list(part.split(shape))
        layers = [
            recipe.chunks([Window(rows.top, w.left, rows.height, w.width) for w in windows])
            for recipe, rows in self.parts
        ]
        for window, *pieces in zip(windows, *layers, strict=True):
            block = np.concatenate([piece.block for piece in pieces], axis=1)
            yield Computed(window, block, sum_tallies(piece.tallies for piece in pieces))


class StripBuilder:
    """Takes blocks as they arrive, and gives each strip of `rows` once all its input is there."""

    def __init__(self, recipe: Recipe, rows: int) -> None:
        self.recipe, self.rows = recipe, rows
        self.top = 0

    @abstractmethod
    def add(self, block: Array) -> Iterator[Strip]: ...

    @abstractmethod
    def end(self) -> Iterator[Strip]:
        """What remains, now that nothing more will come."""


@dataclass
class _LineBuffer(Source):
    """Some lines of a stream."""

    spec: RasterSpec
    lines: Array
    covered: Window

    def read(self, window: Window) -> Array:
        return cut(self.lines, self.covered, window)


class _Lines(StripBuilder):
    def __init__(self, recipe: Recipe, rows: int) -> None:
        super().__init__(recipe, rows)
        self.given = recipe.source.spec
        self.received = 0
        self._open_buffer(None)

    def _next_window(self) -> Window:
        spec = self.recipe.spec
        return Window(self.top, 0, min(self.rows, spec.height - self.top), spec.width)

    def _open_buffer(self, before: _LineBuffer | None) -> None:
        """Room for the lines behind the next strip, with those that the last one shares."""
        # Once a crop has all its rows, the buffer is empty and later lines are dropped.
        needed = Window(self.given.height, 0, 0, 0)
        if self.top < self.recipe.spec.height:
            needed = self.recipe.windows(self._next_window())[0]
        covered = Window(needed.top, 0, needed.height, self.given.width)
        lines = np.empty((len(self.given.bands), *covered.shape), self.given.dtype)
        self.buffer = _LineBuffer(self.given, lines, covered)
        if before and (shared := covered.intersect(before.covered)).pixels:
            self.buffer.read(shared)[...] = before.read(shared)

    def add(self, block: Array) -> Iterator[Strip]:
        for line in range(block.shape[1]):
            if (row := self.received - self.buffer.covered.top) >= 0:
                self.buffer.lines[:, row] = block[:, line]
            self.received += 1
            while self.received == self.buffer.covered.bottom:
                yield self._strip(Recipe(self.buffer, self.recipe.stages))
                self._open_buffer(self.buffer)

    def _strip(self, recipe: Recipe) -> Strip:
        strip = Strip(self.top, [(recipe, self._next_window())])
        self.top = strip.bottom
        return strip

    def end(self) -> Iterator[Strip]:
        if self.received:
            self.given = self.given.replace(height=self.received)
            self.recipe = self.recipe.ended(
                _LineBuffer(self.given, self.buffer.lines, self.buffer.covered)
            )
            while self.top < self.recipe.spec.height:
                yield self._strip(self.recipe)


class _Frames(StripBuilder):
    def __init__(self, recipe: Recipe, rows: int) -> None:
        super().__init__(recipe, rows)
        self.strip = Strip(0, [])

    def add(self, block: Array) -> Iterator[Strip]:
        # Copied, because a camera's driver may fill the same buffer again.
        frame = Recipe(ArraySource(block.copy(), self.recipe.source.spec), self.recipe.stages)
        done, (height, width) = 0, frame.spec.window.shape
        while done < height:
            rows = min(height - done, self.strip.top + self.rows - self.strip.bottom)
            self.strip.parts.append((frame, Window(done, 0, rows, width)))
            done += rows
            if self.strip.bottom == self.strip.top + self.rows:
                full, self.strip = self.strip, Strip(self.strip.bottom, [])
                yield full

    def end(self) -> Iterator[Strip]:
        if self.strip.parts:
            yield self.strip


class StreamSource(Source):
    """Lines of one endless image, or frames that are each an image. It can be read once."""

    def __init__(self, items: Iterator[Any], spec: RasterSpec, *, frames: bool) -> None:
        self.spec, self.frames = spec, frames
        self._unread = [items]  # Copies of this source share the list, so all see it emptied.

    def read(self, window: Window) -> Array:
        raise UsageError("a live stream cannot be read by window; write it to a file first")

    def strip_builder(self, recipe: Recipe, rows: int) -> StripBuilder:
        return (_Frames if self.frames else _Lines)(recipe, rows)

    @property
    def is_spent(self) -> bool:
        return not self._unread

    def blocks(self) -> Iterator[Array]:
        """Each item as (band, y, x), checked against the first."""
        bands, height, width = self.spec.shape
        for number, item in enumerate(self._unread.pop()):
            block = as_block(item, frames=self.frames)
            expected = bands, height if self.frames else block.shape[1], width
            if block.shape != expected or not np.can_cast(block.dtype, self.spec.dtype):
                raise InputError(
                    f"item {number} of the stream is {block.dtype} of (band, y, x) {block.shape}, "
                    f"but the first set {self.spec.dtype} of {expected}"
                )
            yield block


def as_block(item: Any, *, frames: bool) -> Array:
    """A frame, a line or several lines as (band, y, x)."""
    if isinstance(item, bytes | bytearray):
        raise InputError("the stream gave bytes; make arrays of them with np.frombuffer")
    block = as_pixels(item)
    if block.ndim == 3:
        return block
    if block.ndim == 2:
        return block[None] if frames else block[:, None]
    if block.ndim == 1 and not frames:
        return block[None, None]
    kind = "frame is (band, y, x)" if frames else "line is (band, x)"
    raise InputError(f"a {kind}, not of shape {block.shape}")
