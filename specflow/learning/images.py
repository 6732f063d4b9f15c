"""The images that samples lie in, for models that see the pixels around each one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from specflow.arrays import Array
from specflow.pipeline.recipe import Recipe
from specflow.raster.window import Window

_TILE = 128


@dataclass(frozen=True, eq=False)
class Image:
    """Some bands of a recipe whose first passes are done."""

    recipe: Recipe
    bands: Sequence[int]

    def of_bands(self, order: Sequence[int]) -> "Image":
        return Image(self.recipe, [self.bands[index] for index in order])

    def blocks_around(
        self, rows: Array, columns: Array, radius: int, stride: int = 1
    ) -> Iterator[tuple[Array, Array, Array, Array]]:
        """For each tile: which of the pixels it has, a block around them, and their places in it.

        A block is decoded, reaches `radius` past its pixels or to the edge of the image, and
        starts at a multiple of `stride`.
        """
        spec = self.recipe.spec
        tiles = rows // _TILE * spec.width + columns // _TILE
        order = np.argsort(tiles, kind="stable")
        for own in np.split(order, np.flatnonzero(np.diff(tiles[order])) + 1) if len(rows) else ():
            y, x = rows[own], columns[own]
            top, left = (int(each.min() - radius) // stride * stride for each in (y, x))
            height, width = int(y.max()) + 1 + radius - top, int(x.max()) + 1 + radius - left
            window = Window(top, left, height, width).intersect(spec.window)
            block = spec.decode(self.recipe.compute(window))[list(self.bands)]
            yield own, block, y - window.top, x - window.left

    def patches(self, rows: Array, columns: Array, radius: int) -> Array:
        """The squares (n, bands, side, side) around some pixels, with NaN past the image's edge."""
        side = 2 * radius + 1
        found = np.empty((len(rows), len(self.bands), side, side), self.recipe.spec.float_dtype)
        for own, block, y, x in self.blocks_around(rows, columns, radius):
            margins = (0, 0), (radius, radius), (radius, radius)
            padded = np.pad(block, margins, constant_values=np.nan)
            squares = np.lib.stride_tricks.sliding_window_view(padded, (side, side), (1, 2))
            found[own] = squares[:, y, x].swapaxes(0, 1)
        return found
