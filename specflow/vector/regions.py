"""The connected regions of a label raster, as objects on the grids of scenes."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from specflow.api.raster import Raster
from specflow.arrays import Array
from specflow.errors import InputError, notify
from specflow.graphs import connected_components
from specflow.learning.samples import as_labels
from specflow.raster.crs import reproject
from specflow.raster.spec import RasterSpec
from specflow.raster.window import Window
from specflow.threads import parallel_map
from specflow.vector.coverage import to_map, to_pixels
from specflow.vector.placing import ObjectOptions, missed, unit_lengths

_SIDE = 512
_LATTICE = 32  # pixels between the points that are reprojected; the rest are interpolated
_NUDGE = 1e-6  # so that rounding does not decide the label of a centre that lies on an edge


class _Survey(NamedTuple):
    """The parts of regions in one tile: their labels and sizes, and which reach each edge."""

    labels: Array
    sizes: Array
    top: Array
    bottom: Array
    left: Array
    right: Array


class Regions:
    """Patches of one label, joined at edges or corners. Only tiles under the scenes are read."""

    def __init__(
        self,
        raster: Raster,
        options: ObjectOptions,
        unlabelled: Array,
        scenes: list[tuple[str, RasterSpec]],
    ) -> None:
        self.name = raster.files[0].name if raster.files else "the label raster"
        if len(raster.spec.bands) > 1:
            raise InputError(
                f"{self.name} has {len(raster.spec.bands)} bands; labels have one. If they are "
                "another variable of that file, name it as FILE/VARIABLE; `info` lists them"
            )
        self.recipe, self.spec = raster.prepare(), raster.spec
        self.options, self.unlabelled = options, unlabelled
        tiles = sorted({tile for scene in scenes for tile in self.on(*scene).tiles()})
        if not tiles:
            name, spec = scenes[0]
            outline = self.on(name, spec).to_labels(np.array([[0, 0], spec.shape[:0:-1]]))
            box = to_map(self.spec.window.corners, self.spec)
            raise missed(self.name, box, name, to_map(outline, self.spec))
        surveys = dict(zip(tiles, parallel_map(self._survey, tiles), strict=True))
        self._join({tile: survey for tile, survey in surveys.items() if len(survey.labels)})

    def on(self, scene: str, spec: RasterSpec) -> RegionCover:
        own = self.spec
        if own.transform is None or spec.transform is None:
            if own.window != spec.window:
                raise InputError(
                    f"{self.name} has {own.width} x {own.height} pixels and {scene} {spec.width} x "
                    f"{spec.height}; unless both are georeferenced, they must be of one size"
                )
            return RegionCover(self, spec.replace(transform=own.transform), None)
        if own.transform == spec.transform and not (own.crs and spec.crs):
            return RegionCover(self, spec, None)
        crs = self.options.crs_of(self.name, own.crs, scene, spec)
        return RegionCover(self, spec, crs)

    def numbers(self, tile: tuple[int, int]) -> Array:
        """The region at each pixel of a tile, or -1."""
        window = self._window(tile)
        numbers = np.append(self.of_part[tile], -1)[_parts(self._read(window))[0]]
        if self.options.buffer:
            numbers[self._near_edge(window)] = -1
        return np.asarray(numbers)

    def _window(self, tile: tuple[int, int]) -> Window:
        # Neighbours share a row or a column, through which their parts are joined.
        window = Window(tile[0] * _SIDE, tile[1] * _SIDE, _SIDE + 1, _SIDE + 1)
        return window.intersect(self.spec.window)

    def _read(self, window: Window) -> Array:
        """Labels as floats, with infinity for none, which unlike NaN equals itself."""
        labels = self.spec.decode(self.recipe.compute(window))[0]
        return np.where(np.isfinite(labels) & ~np.isin(labels, self.unlabelled), labels, np.inf)

    def _survey(self, tile: tuple[int, int]) -> _Survey:
        parts, labels = _parts(self._read(self._window(tile)))
        try:
            labels = as_labels(labels)
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from error
        sizes = np.bincount(parts[:_SIDE, :_SIDE].ravel() + 1, minlength=len(labels) + 1)[1:]
        edges = parts[0], parts[-1], parts[:, 0], parts[:, -1]
        return _Survey(labels, sizes, *(edge.copy() for edge in edges))

    def _join(self, surveys: dict[tuple[int, int], _Survey]) -> None:
        """Number the regions, each of which is the parts that meet at the tiles' edges."""
        if not surveys:
            raise InputError(f"{self.name} holds only nodata where it lies on the image")
        ends = np.cumsum([0, *(len(survey.labels) for survey in surveys.values())])
        first = dict(zip(surveys, ends, strict=False))
        links = [np.empty((2, 0), np.int64)]
        for (row, column), survey in surveys.items():
            seams = []
            if (below := (row + 1, column)) in surveys:
                seams.append((survey.bottom, first[below] + surveys[below].top))
            if (beside := (row, column + 1)) in surveys:
                seams.append((survey.right, first[beside] + surveys[beside].left))
            for ours, theirs in seams:
                links.append(np.array([first[row, column] + ours, theirs])[:, ours >= 0])
        region = connected_components(ends[-1], np.hstack(links).T)
        self.of_part = dict(zip(surveys, np.split(region, ends[1:-1]), strict=True))
        labels = np.concatenate([survey.labels for survey in surveys.values()])
        self.labels = np.empty(region.max() + 1, np.int64)
        self.labels[region] = labels
        self._note_background(labels, np.concatenate([each.sizes for each in surveys.values()]))

    def _note_background(self, labels: Array, sizes: Array) -> None:
        share = sizes[labels == 0].sum() / sizes.sum()
        if share > 1 / 3 and all(each.value or not each.name for each in self.spec.classes):
            notify(
                f"0 is taken as a class, and it is {share:.0%} of {self.name}; "
                "if it is the background, pass --unlabelled 0"
            )

    def _near_edge(self, window: Window) -> Array:
        from scipy import ndimage

        origin, right, below = to_map(np.array([[0.0, 0], [1, 0], [0, 1]]), self.spec)
        metres = unit_lengths(self.spec.crs, origin[1])
        steps = [math.hypot(*(step - origin) * metres) for step in (below, right)]
        around = window.grow(math.ceil(self.options.buffer / min(steps)) + 1)
        around = around.intersect(self.spec.window)
        labels = self._read(around)
        is_inner = ndimage.minimum_filter(labels, 3) == ndimage.maximum_filter(labels, 3)
        if is_inner.all():
            return np.zeros(window.shape, bool)
        distances = ndimage.distance_transform_edt(is_inner, steps) + min(steps) / 2
        part = window.within(around)
        return np.asarray(distances[part.rows, part.columns] < self.options.buffer)


@dataclass(frozen=True)
class RegionCover:
    """Regions on one scene: a pixel is in the region under its centre."""

    regions: Regions
    spec: RasterSpec
    crs: str | None
    """That of the labels; None if they are simply in the scene's."""

    @property
    def count(self) -> int:
        return len(self.regions.labels)

    def to_labels(self, pixels: Array) -> Array:
        """Columns and rows (n, 2) of the scene as those of the label raster."""
        points = reproject(to_map(pixels.astype(float), self.spec), self.spec.crs, self.crs)
        if not np.isfinite(points).all():
            raise InputError(f"the image lies outside the CRS of {self.regions.name}")
        return to_pixels(points, self.regions.spec) + _NUDGE

    def tiles(self, window: Window | None = None) -> list[tuple[int, int]]:
        """The tiles of the label raster that may lie under a window, or under the scene."""
        top, left, height, width = window or self.spec.window
        grid = np.meshgrid(np.linspace(left, left + width, 17), np.linspace(top, top + height, 17))
        found = self.to_labels(np.reshape(grid, (2, -1)).T)
        low, high = np.floor(found.min(axis=0)).astype(int), np.ceil(found.max(axis=0)).astype(int)
        box = Window(*low[::-1], *(high - low)[::-1]).grow(1).intersect(self.regions.spec.window)
        rows = range(box.top // _SIDE, (box.bottom - 1) // _SIDE + 1) if box.pixels else ()
        columns = range(box.left // _SIDE, (box.right - 1) // _SIDE + 1)
        return [(row, column) for row in rows for column in columns]

    def blocks(self, shape: tuple[int, int]) -> tuple[list[Window], int]:
        labelled = self.regions.of_part.keys()
        windows = self.spec.window.split(shape)
        return [each for each in windows if labelled & self.tiles(each)], shape[0] * shape[1]

    def pixels(self, window: Window) -> tuple[Array, Array]:
        columns, rows = self._under(window)
        spec, owners = self.regions.spec, np.full(window.pixels, -1, np.int32)
        inside = (rows >= 0) & (rows < spec.height) & (columns >= 0) & (columns < spec.width)
        tile_rows, tile_columns = rows // _SIDE, columns // _SIDE
        for tile in self.regions.of_part.keys() & self.tiles(window):
            here = np.flatnonzero(inside & (tile_rows == tile[0]) & (tile_columns == tile[1]))
            if len(here):
                owners[here] = self.regions.numbers(tile)[rows[here] % _SIDE, columns[here] % _SIDE]
        pixels = np.flatnonzero(owners >= 0)
        pixels = pixels[np.argsort(owners[pixels], kind="stable")]
        return owners[pixels], pixels

    def _under(self, window: Window) -> Array:
        """The column and the row of the label under each pixel of `window`, as (2, pixels)."""
        down, down_part = np.divmod(np.arange(window.top, window.bottom) + 0.5, _LATTICE)
        along, along_part = np.divmod(np.arange(window.left, window.right) + 0.5, _LATTICE)
        knots = np.meshgrid(np.arange(along[0], along[-1] + 2), np.arange(down[0], down[-1] + 2))
        found = self.to_labels(np.reshape(knots, (2, -1)).T * _LATTICE).T.reshape(np.shape(knots))
        x, y = (along - along[0]).astype(int), (down - down[0]).astype(int)
        found = found[:, :, x] + np.diff(found, axis=2)[:, :, x] * (along_part / _LATTICE)
        found = found[:, y] + np.diff(found, axis=1)[:, y] * (down_part[:, None] / _LATTICE)
        return np.asarray(np.floor(found).reshape(2, -1), np.int64)


def _parts(labels: Array) -> tuple[Array, Array]:
    """The number of the patch at each labelled pixel, with -1 elsewhere; and each patch's label."""
    is_labelled = np.isfinite(labels)
    starts = is_labelled.copy()
    starts[:, 1:] &= labels[:, 1:] != labels[:, :-1]
    if not starts.any():
        return np.full(labels.shape, -1), labels[starts]
    run = np.cumsum(starts, dtype=np.int32).reshape(labels.shape) - 1
    links = []
    for upper, lower in (np.s_[:, :], np.s_[1:, :-1], np.s_[:-1, 1:]):
        above, below = np.s_[:-1, upper], np.s_[1:, lower]
        touch = (labels[above] == labels[below]) & (starts[above] | starts[below])
        links.append([run[above][touch], run[below][touch]])
    patch = connected_components(int(run[-1, -1]) + 1, np.hstack(links).T)
    of_patch = np.empty(patch.max() + 1, labels.dtype)
    of_patch[patch] = labels[starts]
    return np.where(is_labelled, patch[run], -1), of_patch
