"""Georeferenced tiles as one image."""

import copy
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from specflow.arrays import Array
from specflow.errors import InputError
from specflow.raster.combined import (
    CombinedSource,
    check_same_meaning,
    in_one_band_order,
    name_pair,
    with_all_bad_marks,
)
from specflow.raster.source import Source
from specflow.raster.stack import corner_shifts, crs_difference
from specflow.raster.window import Window

_TOLERANCE = 0.05  # pixels: world files round their coordinates
_TILES_IN_USE = 256


class MosaicSource(CombinedSource):
    """Where tiles overlap, the last one that has data wins. Where there is none, it is nodata."""

    def __init__(self, tiles: Sequence[Source]) -> None:
        tiles = in_one_band_order(tiles)
        check_same_meaning("mosaic", tiles)
        places = _places(tiles)
        if len(set(places)) == 1:
            raise InputError(
                f"{name_pair(*tiles[:2])} cover the same ground, so they are not tiles; "
                "give --stack if they are bands, or --each if they are scenes"
            )
        extent = functools.reduce(Window.union, places)
        self.index = _TileIndex([place.within(extent) for place in places])
        specs = [tile.spec for tile in tiles]
        encodings = {
            (spec.dtype, str(spec.nodata), *((band.scale, band.offset) for band in spec.bands))
            for spec in specs
        }
        lacks_marker = specs[0].nodata is None and not self.index.covers(extent.within(extent))
        super().__init__(tiles, decodes=len(encodings) > 1 or lacks_marker)
        # The corner is taken from the tiles that lie on it, so their order does not round it.
        corner, place = min(zip(specs, places, strict=True), key=lambda pair: pair[1])
        assert corner.transform is not None
        shift = corner.transform.translation(extent.left - place.left, 0)
        self.spec = self.spec.replace(
            bands=with_all_bad_marks(self.spec.bands, specs),
            height=extent.height,
            width=extent.width,
            transform=corner.transform @ shift,
            capture="ortho",
        )

    @functools.cached_property
    def _tile(self) -> Callable[[int], Source]:
        """Copies of the tiles last read. A copy's handles and temporary files go when it does."""
        parts = self.parts
        return functools.lru_cache(_TILES_IN_USE)(lambda number: copy.copy(parts[number]))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_tile"}

    def read(self, window: Window) -> Array:
        spec = self.spec
        block = np.full((len(spec.bands), *window.shape), spec.nodata or 0, spec.dtype)
        drawn = np.zeros(window.shape, bool)
        for number, part in self.index.meeting(window):
            values = self.read_part(self._tile(number), part.within(self.index.places[number]))
            here = part.within(window)
            overlaps = drawn[here.rows, here.columns].any()
            target = block[:, here.rows, here.columns]
            np.copyto(target, values, where=~spec.missing(values) if overlaps else True)
            drawn[here.rows, here.columns] = True
        return block


class _TileIndex:
    """Finds the tiles under a window through a grid of cells as large as the largest tile."""

    def __init__(self, places: Sequence[Window]) -> None:
        self.places = places
        self.cell = max(place.height for place in places), max(place.width for place in places)
        self.cells: dict[tuple[int, int], list[int]] = {}
        for number, place in enumerate(places):
            for cell in self._cells_under(place):
                self.cells.setdefault(cell, []).append(number)

    def _cells_under(self, window: Window) -> Iterator[tuple[int, int]]:
        height, width = self.cell
        return itertools.product(
            range(window.top // height, (window.bottom - 1) // height + 1),
            range(window.left // width, (window.right - 1) // width + 1),
        )

    def meeting(self, window: Window) -> list[tuple[int, Window]]:
        """The tiles that meet a window, in order, each with the part of it that they cover."""
        near = {number for cell in self._cells_under(window) for number in self.cells.get(cell, ())}
        parts = ((number, self.places[number].intersect(window)) for number in sorted(near))
        return [(number, part) for number, part in parts if part.pixels]

    def covers(self, extent: Window) -> bool:
        if sum(place.pixels for place in self.places) < extent.pixels:
            return False
        return all(map(self._covers_cell, extent.split(self.cell)))

    def _covers_cell(self, cell: Window) -> bool:
        parts = [part for _, part in self.meeting(cell)]
        if cell in parts:
            return True
        # Between neighbouring edges of tiles, all pixels are covered or none is.
        rows = np.unique([(part.top, part.bottom) for part in (cell, *parts)])
        columns = np.unique([(part.left, part.right) for part in (cell, *parts)])
        covered = np.zeros((len(rows) - 1, len(columns) - 1), bool)
        for part in parts:
            down = slice(*rows.searchsorted((part.top, part.bottom)))
            covered[down, slice(*columns.searchsorted((part.left, part.right)))] = True
        return bool(covered.all())


def _places(tiles: Sequence[Source]) -> list[Window]:
    """Where each tile lies on the first one's grid."""
    for tile in tiles:
        if tile.spec.transform is None or tile.spec.transform.is_degenerate:
            raise InputError(
                f"{tile.files[0]} is not georeferenced, so it has no place in a mosaic; "
                "put its world file (.tfw) beside it"
            )
    first, places = tiles[0], []
    with_crs = next((tile for tile in tiles if tile.spec.crs), first)
    for tile in tiles:
        shifts = corner_shifts(first.spec, tile.spec)
        left, top = shifts[:, 0].round()
        other, problem = with_crs, crs_difference(with_crs.spec, tile.spec)
        if not problem and not np.ptp(shifts, axis=1).max() <= _TOLERANCE:
            other, problem = first, "their pixels differ in size or direction"
        elif not problem and (off := np.abs(shifts[:, 0] - (left, top)).max()) > _TOLERANCE:
            other, problem = first, f"their grids lie {off:.2g} of a pixel apart"
        if problem:
            raise InputError(
                f"cannot mosaic {name_pair(other, tile)}: {problem}; "
                "join them with `! merge` in place of --mosaic"
            )
        places.append(Window(int(top), int(left), *tile.spec.window.shape))
    return places
