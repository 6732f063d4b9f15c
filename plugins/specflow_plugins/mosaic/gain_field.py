"""`gain * (value - dark) + added`, with a gain that varies smoothly over a scene."""

from collections.abc import Callable
from math import ceil

import numpy as np

import specflow as sf
from specflow.commands import ScenePass
from specflow_plugins.mosaic.cells import CellGrid, plain_values

Found = list[tuple[sf.Array, sf.Array, sf.Array]]
"""Each scene's gain, dark level and what is added back, with the bands in a common order."""


def gain_pass(
    scenes: sf.Scenes,
    grid: CellGrid,
    orders: list[list[int]],
    measure: Callable[[sf.Scenes], Found],
) -> ScenePass[Found]:
    """The pass of a stage that fits such a correction to all its scenes."""
    specs = [scene.spec for scene in scenes]

    def finish(found: Found, index: int) -> GainField:
        own_order = np.argsort(orders[index])
        return GainField(specs[index], grid, *(each[own_order] for each in found[index]))

    return ScenePass(measure, finish)


def rescaled(spec: sf.RasterSpec) -> sf.RasterSpec:
    """The spec of values that keep their meaning, though a gain has moved their white level."""
    return spec.decoded().replace(white_level=None)


class GainField:
    """A block function on stored values. The gain is bilinear between nodes, a cell apart.

    `gain` is (bands, y, x) over the scene's cells, or (bands, 1, 1).
    """

    def __init__(
        self,
        spec: sf.RasterSpec,
        grid: CellGrid,
        gain: sf.Array,
        dark: sf.Array,
        added: sf.Array,
    ) -> None:
        from scipy.ndimage import map_coordinates

        self.spec = spec
        self.step = max(round(abs(grid.affine(spec, spec.window).determinant) ** -0.5), 1)
        if gain[0].size == 1:
            self.step = max(spec.height, spec.width)
        rows, columns = (np.arange(ceil(n / self.step) + 1) * self.step for n in spec.shape[1:])
        column, row = grid.locate(spec, columns + 0.5, rows[:, None] + 0.5) - 0.5
        cells = grid.window(spec)
        places = row - cells.top, column - cells.left
        nodes = [map_coordinates(band, places, order=1, mode="nearest") for band in gain]
        self.nodes, self.dark, self.added = (
            np.array(each, spec.float_dtype) for each in (nodes, dark.ravel(), added.ravel())
        )

    def __call__(self, block: sf.Array, window: sf.Window) -> sf.Array:
        result = np.empty(block.shape, self.spec.float_dtype)
        values, nodata = plain_values(self.spec, block)
        place = window.top, window.left, self.step
        _apply(values, nodata, self.nodes, self.dark, self.added, place, result)
        return result


@sf.compiled
def _apply(
    values: sf.Array,
    nodata: float,
    nodes: sf.Array,
    dark: sf.Array,
    added: sf.Array,
    place: tuple[int, int, int],
    result: sf.Array,
) -> None:
    bands, height, width = values.shape
    top, left, step = place
    columns = np.arange(left, left + width)
    across = (columns % step / step).astype(nodes.dtype)
    down = (np.arange(top, top + height) % step / step).astype(nodes.dtype)
    columns //= step
    gap = np.full(1, np.nan, nodes.dtype)[0]
    upper, change = np.empty(width, nodes.dtype), np.empty(width, nodes.dtype)
    for band in range(bands):
        less, more = dark[band], added[band]
        for y in range(height):
            if y == 0 or (top + y) % step == 0:
                above, below = nodes[band, (top + y) // step], nodes[band, (top + y) // step + 1]
                for x in range(width):
                    node = columns[x]
                    upper[x] = above[node] + across[x] * (above[node + 1] - above[node])
                    change[x] = below[node] + across[x] * (below[node + 1] - below[node]) - upper[x]
            source, target, share = values[band, y], result[band, y], down[y]
            for x in range(width):
                corrected = (upper[x] + share * change[x]) * (source[x] - less) + more
                target[x] = gap if source[x] == nodata else corrected
