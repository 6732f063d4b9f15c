"""Where the pixels of one grid lie in another."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from specflow.arrays import Array
from specflow.compiling import compiled
from specflow.raster.crs import parse_crs, reprojected
from specflow.raster.spec import RasterSpec
from specflow.raster.stack import crs_difference
from specflow.raster.window import Window

if TYPE_CHECKING:
    from affine import Affine

_TOLERANCE = 0.002  # of a pixel, between the points that are placed exactly
_PATCH = 32  # points a side that are placed together, and remembered
_ROUNDING = 1e-6  # of a pixel


@dataclass(frozen=True)
class Placement:
    """From a column and row of the output to those of the input, both from a pixel's corner."""

    locate: Callable[[Array, Array], Array]
    """Columns and rows of one shape to (2, *shape) in the input; NaN where there is no place."""
    affine: Affine | None = None
    """The same, where it is that simple."""
    spacing: int = 16
    """Otherwise, the pixels between the points that are placed exactly."""
    seam: float = math.inf
    """A step of more columns than this has gone round the globe, where the input is in degrees."""

    @classmethod
    def of(cls, to_input: Affine) -> Placement:
        return cls(partial(_moved, to_input), to_input)

    @classmethod
    def shifted(cls, rows: int, columns: int) -> Placement:
        """For an output whose first pixel is that one of the input."""
        from affine import Affine

        return cls.of(Affine.translation(columns, rows))

    @classmethod
    def between(cls, output: RasterSpec, given: RasterSpec) -> Placement:
        """By the transforms and CRSs of two grids. One without a CRS is in the other's."""
        assert output.transform is not None
        assert given.transform is not None
        turn = _full_turn(given.crs)
        if not (crs_difference(output, given) or (turn and _meet_round_globe(output, given, turn))):
            return cls.of(~given.transform @ output.transform)
        seam = turn / 2 * abs((~given.transform).a) or math.inf
        return cls(partial(_reprojected, output, given, turn), seam=seam)

    def then(self, further: Placement) -> Placement:
        """From this output, through its input, to the input of `further`."""
        if self.affine and further.affine:
            return Placement.of(further.affine @ self.affine)
        return Placement(lambda columns, rows: further.locate(*self.locate(columns, rows)))

    @property
    def offset(self) -> tuple[float, float] | None:
        """The columns and rows by which the grids differ, if they differ in nothing else."""
        if self.affine is None:
            return None
        a, b, column, d, e, row = self.affine[:6]
        is_alike = max(abs(a - 1), abs(b), abs(d), abs(e - 1)) < _ROUNDING**2
        return (float(column), float(row)) if is_alike else None

    @property
    def shift(self) -> tuple[int, int] | None:
        """The rows and columns by which the grids differ, if their pixels coincide."""
        if self.offset is None:
            return None
        column, row = self.offset
        is_whole = max(abs(column - round(column)), abs(row - round(row))) < _ROUNDING
        return (round(row), round(column)) if is_whole else None

    def refined(self, extent: Window) -> Placement:
        """With its points so close that straight lines between them will do all over `extent`."""
        (x, y), spacing = _probes(extent, 9), self.spacing
        middle = self.locate(x, y)
        while spacing > 1 and not self.affine:
            half = spacing / 2
            ends = [self.locate(x + i, y + j) for i in (-half, half) for j in (-half, half)]
            # Nine points in ten decide, since one may lie on a pole or the date line.
            errors = np.abs(np.mean(ends, axis=0) - middle).max(axis=0)[np.isfinite(middle[0])]
            if not errors.size or np.mean(errors < _TOLERANCE) >= 0.9:
                break
            spacing //= 2
        return replace(self, spacing=spacing)

    def centres(self, window: Window) -> Array:
        """(2, y, x): the column and row of each pixel's centre, the same in any window."""
        if self.affine:
            a, b, c, d, e, f = self.affine[:6]
            x = np.arange(window.left, window.right) + 0.5
            y = np.arange(window.top, window.bottom)[:, None] + 0.5
            centres = np.empty((2, *window.shape))
            np.add(a * x, b * y + c, out=centres[0])
            np.add(d * x, e * y + f, out=centres[1])
            return centres
        centres = np.empty((2, *window.shape))
        first = window.top % self.spacing, window.left % self.spacing
        _interpolate(lattice := self._lattice(window), self.spacing, first, centres)
        if self._crosses_seam(lattice):  # A straight line over it would sweep across the input.
            jumps = np.ptp(sliding_window_view(lattice[0], (2, 2)), axis=(2, 3)) > self.seam
            rows, columns = np.indices(window.shape)
            exact = jumps[(rows + first[0]) // self.spacing, (columns + first[1]) // self.spacing]
            places = columns[exact] + window.left + 0.5, rows[exact] + window.top + 0.5
            centres[:, exact] = self.locate(*places)
        return centres

    def _crosses_seam(self, points: Array) -> bool:
        return bool(np.fmax.reduce(points[0], None) - np.fmin.reduce(points[0], None) > self.seam)

    def _lattice(self, window: Window) -> Array:
        """The exact places of every `spacing`th centre, in and around a window."""
        top, left = window.top // self.spacing, window.left // self.spacing
        bottom, right = ((end - 1) // self.spacing + 2 for end in (window.bottom, window.right))
        rows = range(top // _PATCH, (bottom - 1) // _PATCH + 1)
        columns = range(left // _PATCH, (right - 1) // _PATCH + 1)
        points = np.block([[_patch(self, row, column) for column in columns] for row in rows])
        part = Window(top % _PATCH, left % _PATCH, bottom - top, right - left)
        return np.ascontiguousarray(points[:, part.rows, part.columns])

    def behind(self, window: Window, margin: float = 0) -> Window:
        """The input's pixels within `margin` of the centres in `window`; none if it has none."""
        if not window.pixels:
            return Window(0, 0, 0, 0)
        if self.affine:
            columns, rows = [window.left, window.right - 1], [window.top, window.bottom - 1]
            points = self.locate(*np.meshgrid(np.add(columns, 0.5), np.add(rows, 0.5)))
        else:
            points = self._lattice(window)
        lows, highs = (extreme.reduce(points, axis=(1, 2)) for extreme in (np.fmin, np.fmax))
        if np.isnan(lows).any():
            return Window(0, 0, 0, 0)
        if self._crosses_seam(points):
            lows[0], highs[0] = lows[0] - self.seam, highs[0] + self.seam
        left, top = (math.floor(low - margin - _ROUNDING) for low in lows)
        right, bottom = (math.floor(high + margin + 2 * _ROUNDING) + 1 for high in highs)
        return Window(top, left, bottom - top, right - left)

    def meets(self, output: Window, given: Window) -> bool:
        """Whether the two may overlap, judged by a few points however large they are."""
        x, y = self.locate(*_probes(output, 33))
        if not (seen := np.isfinite(x + y)).any():
            return False
        x, y = x[seen], y[seen]
        return bool(
            x.max() > 0 and x.min() < given.width and y.max() > 0 and y.min() < given.height
        )

    def pixel_size(self, extent: Window) -> tuple[float, float]:
        """How many of the input's columns and rows an output pixel spans, over most of `extent`."""
        x, y = _probes(extent, 5)
        here = self.locate(x, y)
        spans = np.hypot(self.locate(x + 1, y) - here, self.locate(x, y + 1) - here).reshape(2, -1)
        if not (spans := spans[:, np.isfinite(spans).all(axis=0)]).size:
            return 1.0, 1.0
        across, down = np.median(spans, axis=1).round(6).tolist()
        return across, down


def _probes(extent: Window, count: int) -> tuple[Array, ...]:
    columns = np.linspace(extent.left, extent.right, count)
    return np.meshgrid(columns, np.linspace(extent.top, extent.bottom, count))


def _moved(transform: Affine, columns: Array, rows: Array) -> Array:
    return np.array(transform @ (columns, rows))


@lru_cache(64)
def _full_turn(crs: str | None) -> float:
    """The span of longitudes round the globe; 0 in a CRS that has none."""
    if not crs or not (parsed := parse_crs(crs)).is_geographic:
        return 0
    return float(round(math.tau / parsed.units_factor[1], 6))


def _west_and_east(grid: RasterSpec) -> tuple[float, float]:
    assert grid.transform is not None
    corners = _moved(grid.transform, *grid.window.corners.T)[0]
    return corners.min(), corners.max()


def _meet_round_globe(one: RasterSpec, other: RasterSpec, turn: float) -> bool:
    (west, east), (other_west, other_east) = _west_and_east(one), _west_and_east(other)
    return any(
        min(east + shift, other_east) - max(west + shift, other_west) > _ROUNDING
        for shift in (-turn, turn)
    )


def _beside(grid: RasterSpec, longitudes: Array, turn: float) -> Array:
    """Longitudes as a grid counts them, which may be from 0 to 360, or on past the date line."""
    west, east = _west_and_east(grid)
    turns = np.round((longitudes - (west + east) / 2) / turn)
    return np.where(
        (west <= longitudes) & (longitudes <= east), longitudes, longitudes - turn * turns
    )


def _reprojected(
    output: RasterSpec, given: RasterSpec, turn: float, columns: Array, rows: Array
) -> Array:
    assert output.transform is not None
    assert given.transform is not None
    x, y = reprojected(_moved(output.transform, columns, rows), output.crs, given.crs)
    return _moved(~given.transform, _beside(given, x, turn) if turn else x, y)


@lru_cache(512)
def _patch(placement: Placement, row: int, column: int) -> Array:
    across, down = ((at * _PATCH + np.arange(_PATCH)) * placement.spacing for at in (column, row))
    return placement.locate(*np.meshgrid(across + 0.5, down + 0.5))


@compiled
def _interpolate(lattice: Array, spacing: int, first: tuple[int, int], out: Array) -> None:
    """Fills `out`, which begins `first` rows and columns past the lattice's first point."""
    shares = np.arange(spacing) / spacing
    line = np.empty((lattice.shape[2] - 1, spacing))
    for axis in range(2):
        for row in range(out.shape[1]):
            above, past = divmod(row + first[0], spacing)
            upper, lower = lattice[axis, above], lattice[axis, above + 1]
            known = upper + (lower - upper) * shares[past]
            for cell in range(len(line)):
                start, step = known[cell], known[cell + 1] - known[cell]
                for column in range(spacing):
                    line[cell, column] = start + step * shares[column]
            wanted = line.reshape(-1)[first[1] :]
            for column in range(out.shape[2]):
                out[axis, row, column] = wanted[column]
