"""Where a scene has data, coarsely, and how far each place is from its edge."""

import math
from dataclasses import dataclass, replace

import numpy as np

import specflow as sf
from specflow.commands import blocks_of

_CELLS = 2**15  # in a scene: the footprints of 2,000 scenes then take 16 MB


@dataclass(frozen=True, eq=False)
class Footprint:
    """Two masks of square cells, packed as bits."""

    side: int
    """Of a cell, in pixels."""
    columns: int
    touched: sf.Array
    """The cells that hold any data."""
    filled: sf.Array
    """The cells that hold mostly data."""

    def touches(self, window: sf.Window) -> bool:
        """Whether there may be data in a window of the scene."""
        top, left = window.top // self.side, window.left // self.side
        bottom, right = -(-window.bottom // self.side), -(-window.right // self.side)
        return bool(np.unpackbits(self.touched[top:bottom], axis=1)[:, left:right].any())

    def distances(self) -> sf.Array:
        """Pixels from each cell's centre to the nodata, with a border of one more cell all round.

        They end at the last filled cell, because the true edge may lie anywhere beyond its centre.
        """
        from scipy.ndimage import distance_transform_edt

        filled = np.unpackbits(self.filled, axis=1, count=self.columns)
        cells = distance_transform_edt(np.pad(filled, 1, mode="edge"))
        return np.asarray(np.maximum(cells - 1, 0) * self.side, np.float32)


def find_footprint(scene: sf.Raster) -> Footprint | None:
    """The scene's footprint, or None if it is the whole rectangle."""
    outlined = _before_corrections(scene)
    footprint = _measured(outlined)
    if footprint and outlined is not scene and _fills_nodata(scene, footprint):
        return _measured(scene)
    return footprint


def _before_corrections(scene: sf.Raster) -> sf.Raster:
    """The scene without its last stages, if they neither move nor mask pixels.

    That is quicker to read, and often needs no reading at all.
    """
    stages = list(scene.recipe.stages)
    while stages and not stages[-1].step.reads and (stages[-1].job or not stages[-1].step.neutral):
        stages.pop()
    if len(stages) == len(scene.recipe.stages):
        return scene
    return sf.Raster(replace(scene.recipe, stages=tuple(stages)))


def _fills_nodata(scene: sf.Raster, footprint: Footprint) -> bool:
    empty = np.argwhere(np.unpackbits(~footprint.touched, axis=1, count=footprint.columns))
    if not len(empty):
        return False
    top, left = (int(cell) * footprint.side for cell in empty[0])
    return bool(_has_data(scene.spec, scene.read(sf.Window(top, left, 1, 1))).any())


def _has_data(spec: sf.RasterSpec, block: sf.Array) -> sf.Array:
    """The pixels that were captured, which saturated ones were."""
    gaps = np.asarray(spec.missing(block).all(axis=0))
    return ~gaps | spec.saturated_pixels(block, gaps)


def _measured(scene: sf.Raster) -> Footprint | None:
    spec = scene.spec
    if spec.nodata is None and spec.dtype.kind != "f":
        return None
    side = math.ceil(math.sqrt(spec.window.pixels / _CELLS))
    heights, widths = (np.diff([*range(0, size, side), size]) for size in spec.window.shape)
    counts = np.zeros((len(heights), len(widths)), np.int64)
    for window, block in blocks_of(scene):
        _count_in_cells(_has_data(spec, block), window.top, window.left, side, counts)
    if (filled := 2 * counts > np.outer(heights, widths)).all():
        return None
    return Footprint(
        side, len(widths), np.packbits(counts > 0, axis=1), np.packbits(filled, axis=1)
    )


@sf.compiled
def _count_in_cells(mask: sf.Array, top: int, left: int, side: int, counts: sf.Array) -> None:
    height, width = mask.shape
    for row in range(height):
        for cell in range(left // side, (left + width - 1) // side + 1):
            start = cell * side - left
            counts[(top + row) // side, cell] += mask[row, max(start, 0) : start + side].sum()
