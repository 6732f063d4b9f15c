"""Scenes reduced to the means of cells, on one grid that they all share.

Pixels are averaged straight into the shared cells, so overlaps compare the very same ground.
Resampling each scene's own reduced image would blur some more than others, and bias their gains.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil, nan
from typing import TYPE_CHECKING, Any, Self

import numpy as np

import specflow as sf
from specflow.commands import blocks_of, reduced
from specflow.raster import Placement, Resampler, reprojected

if TYPE_CHECKING:
    from affine import Affine

_CELLS_A_SCENE = 2**16
_VALUES_IN_ALL, _SAMPLED_VALUES = 2**22, 2**19


@dataclass(frozen=True)
class CellGrid:
    """Square cells, aligned with the first scene's pixels."""

    crs: str | None
    transform: "Affine"

    @classmethod
    def over(cls, specs: Sequence[sf.RasterSpec], others: Sequence[sf.RasterSpec] = ()) -> Self:
        """Cells no finer than any raster's pixels, and so large that memory stays bounded."""
        first = specs[0]
        assert first.transform
        pixels = cls(first.crs, first.transform)
        area = np.mean([pixels.window(spec).pixels for spec in specs])
        cells = np.clip(_VALUES_IN_ALL / (len(specs) * len(first.bands)), 1024, _CELLS_A_SCENE)
        rasters = (*specs, *others)
        sides = np.sqrt([abs(pixels.affine(each, each.window).determinant) for each in rasters])
        # Pixels of unlike sizes cover the same ground only if a cell holds many of them.
        least = np.full(len(sides), 2)
        if not np.allclose(sides[: len(specs)], 1, atol=0.02):
            least[: len(specs)] = 4
        size = max(np.sqrt(area / cells), *sides * np.clip(np.sqrt(area) / sides // 32, 1, least))
        return cls(first.crs, pixels.transform @ pixels.transform.scale(round(size)))

    def locate(self, spec: sf.RasterSpec, columns: Any, rows: Any) -> sf.Array:
        """The (column, row) among the cells of places in a raster's pixels."""
        assert spec.transform
        points = np.array(spec.transform @ tuple(np.broadcast_arrays(columns, rows)))
        return np.array(~self.transform @ tuple(reprojected(points, spec.crs, self.crs)))

    def affine(self, spec: sf.RasterSpec, window: sf.Window) -> "Affine":
        """From a window's pixels to the cells. Over a window, a change of CRS is nearly affine."""
        columns, rows = [window.left, window.right, window.left], [window.top] * 2 + [window.bottom]
        corner, right, below = self.locate(spec, columns, rows).T
        matrix = np.column_stack(
            [(right - corner) / window.width, (below - corner) / window.height]
        )
        return type(self.transform)(*matrix[0], corner[0], *matrix[1], corner[1])

    def window(self, spec: sf.RasterSpec) -> sf.Window:
        """The cells that a raster touches."""
        steps = np.linspace(0, 1, 5)
        places = self.locate(spec, steps * spec.width, steps[:, None] * spec.height)
        first = np.floor(places.min(axis=(1, 2)) + 1e-6).astype(int)
        size = np.ceil(places.max(axis=(1, 2)) - 1e-6).astype(int) - first
        return sf.Window(*first[::-1].tolist(), *size[::-1].tolist())

    def means(self, raster: sf.Raster, samples: list[sf.Array] | None = None) -> sf.Array:
        """A scene's mean in each cell; NaN where one is much emptier than most, as at an edge.

        `samples` receives some of its pixels, as (bands, pixels).
        """
        spec, cells = raster.spec, self.window(raster.spec)
        sums = np.zeros((2, len(spec.bands), *cells.shape))
        step = ceil((spec.window.pixels * len(spec.bands) / _SAMPLED_VALUES) ** 0.5)
        for window, block in blocks_of(raster):
            if samples is not None:
                some = block[:, -window.top % step :: step, -window.left % step :: step]
                samples.append(spec.decode(some.copy()).reshape(len(block), -1))
            grid = self.affine(spec, window)
            grid = grid.translation(-cells.left, -cells.top) @ grid @ grid.translation(0.5, 0.5)
            _accumulate(*plain_values(spec, block), np.array(grid[:6]), sums)
        total, count = sums
        # A cell that is 2.5 pixels wide is full with two.
        grid = self.affine(spec, spec.window)
        sides = np.maximum(1 / np.hypot(grid[:2], grid[3:5]), 1)
        share = 0.8 * np.prod(np.floor(sides + 0.02) / sides)
        enough = ceil(share * np.median(count[count > 0]) - 1e-6) if count.any() else 1
        return np.where(count >= enough, total / np.maximum(count, 1), nan).astype(np.float32)

    def resampled(self, raster_and_cells: tuple[sf.Raster, sf.Window]) -> sf.Array:
        """Another raster, of any grid, averaged over some cells. It is NaN where it has nothing."""
        raster, cells = raster_and_cells
        spec = sf.RasterSpec(
            bands=raster.spec.bands,
            height=cells.height,
            width=cells.width,
            dtype=np.dtype(np.float32),
            crs=self.crs,
            transform=self.transform @ self.transform.translation(cells.left, cells.top),
        )
        placement = Placement.between(spec, raster.spec)
        size = max(placement.pixel_size(spec.window))
        needed = placement.behind(spec.window, size).intersect(raster.spec.window)
        if not needed.pixels:
            return np.full(spec.shape, nan, np.float32)
        small = reduced(raster, max(int(size // 4), 1), needed)
        placement = Placement.between(spec, small.spec)
        resampler = Resampler.of(placement, small.spec.window, "average", spec.window)
        values = small.recipe.compute(resampler.needs(spec.window))
        return resampler.apply(values, spec.window).astype(np.float32)


def require_placed(
    stage: str, names: Sequence[str], rasters: Iterable[sf.Raster], remedy: str
) -> None:
    for name, raster in zip(names, rasters, strict=True):
        raster.spec.require_values(stage)
        if not raster.spec.transform:
            raise sf.InputError(f"{stage}: {name} has no transform to say where it lies; {remedy}")


def plain_values(spec: sf.RasterSpec, block: sf.Array) -> tuple[sf.Array, float]:
    """Values, and the one that marks nodata. Plain integers are spared a pass of decoding."""
    if block.dtype.kind == "f" or spec.is_scaled or spec.saturation_code is not None:
        return np.ascontiguousarray(spec.decode(block)), nan
    return np.ascontiguousarray(block), nan if spec.nodata is None else float(spec.nodata)


@sf.compiled
def _accumulate(values: sf.Array, nodata: float, grid: sf.Array, sums: sf.Array) -> None:
    bands, height, width = values.shape
    last_row, last_column = sums.shape[2] - 1, sums.shape[3] - 1
    # A row of pixels crosses the cells in runs, which all bands share.
    runs = np.empty((width + 1, 3), np.int64)
    for y in range(height):
        count = 0
        for x in range(width):
            column = min(max(int(grid[0] * x + grid[1] * y + grid[2]), 0), last_column)
            row = min(max(int(grid[3] * x + grid[4] * y + grid[5]), 0), last_row)
            if count == 0 or row != runs[count - 1, 1] or column != runs[count - 1, 2]:
                runs[count, 0], runs[count, 1], runs[count, 2] = x, row, column
                count += 1
        runs[count, 0] = width
        for band in range(bands):
            for run in range(count):
                total, valid = 0.0, 0
                for value in values[band, y, runs[run, 0] : runs[run + 1, 0]]:
                    if np.isfinite(value) and value != nodata:
                        total += value
                        valid += 1
                sums[0, band, runs[run, 1], runs[run, 2]] += total
                sums[1, band, runs[run, 1], runs[run, 2]] += valid
