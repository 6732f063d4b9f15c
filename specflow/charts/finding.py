"""Finds a chart: a lattice of flat regions whose values follow the reference in just one way."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from specflow.api.raster import Raster
from specflow.arrays import Array
from specflow.charts.grid import ChartGrid, project
from specflow.charts.lattice import Lattice, lattices
from specflow.charts.order import as_light, misfit_of
from specflow.charts.regions import flat_regions
from specflow.errors import InputError
from specflow.raster.window import Window
from specflow.threads import parallel_map

_MOST_PIXELS, _FEWEST_PIXELS = 2**22, 2**15  # of a picture that is searched
_PIECE_CELLS = 2**22
_MOST_BANDS = 5
_PITCH = 24  # pixels from patch to patch, at which a chart is seen well
_FEWEST_PATCHES, _LEAST_SHARE = 9, 1 / 3
# Natural logarithms of odds: against chance, and against the next best turn or shift.
_SURE, _AHEAD = 18, 9
_MOST_MISFIT = 0.5  # a camera's own rendering gives up to 0.35, and a wrong turn over 0.8
_MOST_UNCERTAIN = 0.08  # of a patch: the standard error of a corner
_TURNS_AND_FLIPS = [
    np.diag(signs)[:, axes] for signs in product((1, -1), repeat=2) for axes in ([0, 1], [1, 0])
]
_REMEDY = "give its --corners X,Y X,Y X,Y X,Y"


@dataclass(frozen=True)
class FoundChart:
    """Where a chart lies, which of its patches were made out, and their misfit."""

    grid: ChartGrid
    seen: Array
    misfit: float

    @property
    def pitch(self) -> float:
        """The least distance from one patch to the next, in pixels."""
        outlines = self.grid.outlines(1)
        return float(np.linalg.norm(outlines - np.roll(outlines, 1, axis=1), axis=-1).min())

    def holds(self, points: Array) -> Array:
        return _inside(self.grid.to_chart(points), (self.grid.columns, self.grid.rows))

    def covers(self, other: FoundChart) -> bool:
        return bool(self.holds(other.grid.corners.mean(axis=0, keepdims=True))[0])


def find_chart(image: Raster, size: tuple[int, int], responses: Array, bands: Array) -> FoundChart:
    """The one chart of `size`, whose patches may give `responses` (patches, filters) in `bands`."""
    name = f"{size[0]}x{size[1]} chart"
    if min(size) < 2 or math.prod(size) < _FEWEST_PATCHES:
        raise InputError(f"a {name} has too few patches or rows to be found safely; {_REMEDY}")
    image.prepare()  # first passes run once, before the threads start
    spread = np.unique(np.linspace(0, len(bands) - 1, _MOST_BANDS).round().astype(int))
    search = _Search(image, bands[spread], size, responses[:, ::3])
    charts = search.everywhere()
    where = image.files[0].name if image.files else "the image"
    if not charts:
        raise InputError(
            f"no {name} that matches the reference was found in {where}; check --chart COLSxROWS "
            f"and --spectra, or if it is tiny, blurred or mostly hidden, {_REMEDY}"
        )
    if len(charts) > 1:
        choices = ", or ".join(f"--corners {each.grid.corners_text}" for each in charts[:4])
        raise InputError(f"{where} shows {len(charts)} charts that match; give {choices}")
    return charts[0]


@dataclass(frozen=True)
class _Search:
    image: Raster
    bands: Array
    size: tuple[int, int]
    responses: Array

    def everywhere(self) -> list[FoundChart]:
        """The charts in a reduced copy of the image, or else in tiles that are four times finer."""
        whole = self.image.spec.window
        factor = 2 ** max(math.ceil(math.log(whole.pixels / _MOST_PIXELS, 4)), 0)
        if (charts := self._within(whole, factor)) or factor == 1:
            return charts
        factor = max(factor // 4, 1)
        margin = factor * round(_PITCH * math.hypot(*self.size) / 2)
        side = factor * math.isqrt(_MOST_PIXELS) * 3 // 4
        for tile in whole.split((side, side)):
            charts += self._within(tile.grow(margin).intersect(whole), factor)
        return _distinct(charts)

    def _within(self, window: Window, factor: int) -> list[FoundChart]:
        """The charts at the coarsest scale that shows any, each checked by a closer look."""
        for picture, scale in _scales(self._read(window, factor), factor):
            glimpsed = _distinct(self._in_picture(picture, window, scale))
            if charts := _distinct([each for one in glimpsed for each in self._closer(one)]):
                return charts
        return []

    def _closer(self, chart: FoundChart) -> list[FoundChart]:
        """The chart as a closer look shows it, unless it then proves part of a larger one."""
        factor = 2 ** max(int(math.log2(chart.pitch / _PITCH)), 0)
        around = Window.around(chart.grid.corners).grow(round(2 * chart.pitch))
        window = around.intersect(self.image.spec.window)
        scales = _scales(self._read(window, factor), factor, chart.pitch)
        found = [each for view, scale in scales for each in self._in_picture(view, window, scale)]
        return [each for each in found if chart.covers(each)]

    def _read(self, window: Window, factor: int) -> Array:
        """The window in a few bands, with one pixel for `factor` by `factor` of its own."""
        spec, step = self.image.spec, max(factor // 2, 1)
        bands = list(range(3)) if spec.quantity == "lab" else self.bands.tolist()
        chosen = spec.of_bands(bands)

        def reduced(piece: Window) -> Array:
            stored = self.image.read(piece)[bands, step // 2 :: step, step // 2 :: step]
            values = np.moveaxis(chosen.decode(stored, np.float32), 0, -1)
            return _binned(np.moveaxis(as_light(values, spec), -1, 0), factor // step)

        rows = factor * max(_PIECE_CELLS // (len(spec.bands) * window.width * factor), 1)
        return np.concatenate(parallel_map(reduced, window.split((rows, window.width))), axis=1)

    def _in_picture(self, picture: Array, window: Window, scale: float) -> list[FoundChart]:
        count, found = math.prod(self.size), list[FoundChart]()
        fewest = max(_FEWEST_PATCHES, math.ceil(_LEAST_SHARE * count))
        if min(picture.shape[1:]) < 2 * min(self.size):
            return []
        for regions in flat_regions(picture, picture[0].size / count).by_size(fewest):
            for lattice in lattices(regions, max(self.size)):
                centres = lattice.regions.centres * scale + (window.left, window.top)
                is_known = any(fewest <= c.holds(centres).sum() <= c.seen.sum() for c in found)
                if len(lattice) >= fewest and not is_known:
                    placed = Lattice(replace(lattice.regions, centres=centres), lattice.cells)
                    found += filter(None, [self._recognised(placed, fewest)])
        return found

    def _recognised(self, lattice: Lattice, fewest: int) -> FoundChart | None:
        """The chart on a lattice, if its values leave no doubt of it, nor its centres of where."""
        ways = sorted(self._ways(lattice, fewest), key=lambda way: -way[0])
        if not ways:
            return None
        (odds, misfit, cells), rival = ways[0], ways[1][0] if len(ways) > 1 else 0
        if misfit > _MOST_MISFIT or odds < max(_SURE, rival + _AHEAD):
            return None
        inside, bordering = _inside(cells, self.size), _inside(cells + 1, np.add(self.size, 2))
        if (bordering & ~inside).sum() > sum(self.size):  # the grid goes on: it is another chart
            return None
        patches = Lattice(lattice.regions, cells).take(inside).without_strays()
        outline = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * self.size - 0.5
        if patches.uncertainty(outline) > _MOST_UNCERTAIN:
            return None
        grid = ChartGrid(*self.size, project(patches.homography(), outline).round(1))
        seen = np.isin(np.arange(len(grid)), cells[inside] @ (1, grid.columns))
        return FoundChart(grid, seen, misfit) if grid.winding else None

    def _ways(self, lattice: Lattice, fewest: int) -> Iterator[tuple[float, float, Array]]:
        """Each way to lay the chart on most of a lattice: its log odds, its misfit, the cells."""
        from numpy.lib.stride_tricks import sliding_window_view

        values = lattice.regions.values
        values = values[:, np.ptp(values, axis=0) > 0]  # an alpha band says nothing
        if not values.size:
            return
        # Bands that vary independently are so many tests; three like bands are one.
        tests = values.shape[1] ** 2 / (np.corrcoef(values.T) ** 2).sum()
        placements = []
        for turn in _TURNS_AND_FLIPS:
            cells = lattice.cells @ turn
            cells += self.size - cells.min(axis=0)
            taken = np.zeros(cells.max(axis=0) + self.size, int)
            taken[tuple(cells.T)] = 1
            placements.append((cells, sliding_window_view(taken, self.size).sum(axis=(2, 3))))
        enough = max(0.7 * max(counts.max() for _, counts in placements), fewest)
        for cells, counts in placements:
            for origin in np.argwhere(counts >= enough):
                inside = _inside(placed := cells - origin, self.size)
                expected = self.responses[placed[inside] @ (1, self.size[0])]
                misfit = misfit_of(values[inside], expected)
                # By chance, n values correlate this well about once in misfit ** (2 - n).
                yield tests * (2 - inside.sum()) * math.log(max(misfit, 0.02)), misfit, placed


def _inside(cells: Array, size: tuple[int, int] | Array) -> Array:
    return np.asarray(((cells >= 0) & (cells < size)).all(axis=1))


def _scales(
    picture: Array, factor: int, pitch: float | None = None
) -> Iterator[tuple[Array, float]]:
    """A picture at each scale, the coarsest first, with the image's pixels to one of its own."""
    from scipy import ndimage

    pyramid = [(picture, factor)]
    while (pitch / factor > _PITCH / 2) if pitch else (picture[0].size > 4 * _FEWEST_PIXELS):
        picture, factor = _binned(picture, 2), 2 * factor
        pyramid.append((picture, factor))
    yield from reversed(pyramid)
    picture, factor = pyramid[0]
    if (pitch < _PITCH / 2) if pitch else (factor == 1 and 4 * picture[0].size <= _MOST_PIXELS):
        # A patch of a few pixels has a flat middle only between them.
        doubled = picture.repeat(2, axis=1).repeat(2, axis=2)
        yield ndimage.gaussian_filter(doubled, 0.8, axes=(1, 2)), 0.5


def _binned(picture: Array, factor: int) -> Array:
    height, width = (length // factor * factor for length in picture.shape[1:])
    parts = (picture[:, y:height:factor, x:width:factor] for y, x in np.ndindex(factor, factor))
    return np.asarray(sum(parts) / factor**2, np.float32)


def _distinct(charts: list[FoundChart]) -> list[FoundChart]:
    """Of the sightings of each chart, the one with the most patches."""
    kept: list[FoundChart] = []
    for chart in sorted(charts, key=lambda each: -each.seen.sum()):
        if not any(each.covers(chart) for each in kept):
            kept.append(chart)
    return kept
