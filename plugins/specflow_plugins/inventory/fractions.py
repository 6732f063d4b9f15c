"""The exact share of each pixel that polygons cover, and sums of a raster by those shares."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import specflow as sf
from specflow.vector import to_pixels

_BATCH_CELLS = 2**18
_NEGLIGIBLE = 1e-9  # a share this small is rounding error, which must not set a minimum


class Fractions(NamedTuple):
    """Some polygons' shares of the pixels in their boxes."""

    polygons: sf.Array
    boxes: sf.Array
    """(n, 4): left, top, right and bottom, within the block."""
    shares: sf.Array
    """The boxes one after another, each row by row."""


class Polygons:
    """Polygons in the columns and rows of a raster."""

    def __init__(self, geometries: sf.Array, spec: sf.RasterSpec) -> None:
        import shapely

        parts, owners = shapely.get_parts(shapely.orient_polygons(geometries), return_index=True)
        rings, part = shapely.get_rings(parts, return_index=True)
        points, self.rings = shapely.get_coordinates(rings, return_index=True)
        self.points = to_pixels(points, spec)
        self.starts = np.searchsorted(owners[part][self.rings], np.arange(len(geometries) + 1))
        self.bounds = np.zeros((len(geometries), 4))
        if len(drawn := np.flatnonzero(np.diff(self.starts))):
            self.bounds[drawn, :2] = np.floor(np.minimum.reduceat(self.points, self.starts[drawn]))
            self.bounds[drawn, 2:] = np.ceil(np.maximum.reduceat(self.points, self.starts[drawn]))

    def fractions(self, among: sf.Array, window: sf.Window) -> Iterator[Fractions]:
        """The shares of the polygons `among` in a window, a few at a time to bound the memory."""
        corner = np.array([window.left, window.top])
        boxes = self.bounds[among] - np.tile(corner, 2)
        boxes = np.clip(boxes, 0, np.tile(window.shape[::-1], 2)).astype(np.int64)
        sizes = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
        cuts = np.flatnonzero(np.diff(np.cumsum(sizes) // _BATCH_CELLS)) + 1
        for batch in np.split(np.arange(len(among)), cuts):
            shares, own = np.zeros(sizes[batch].sum()), among[batch]
            spans = np.column_stack([self.starts[own], self.starts[own + 1]])
            _cover(self.points, self.rings, spans, boxes[batch] + np.tile(corner, 2), shares)
            yield Fractions(own, boxes[batch], shares)


@sf.compiled
def _cover(
    points: sf.Array, rings: sf.Array, spans: sf.Array, boxes: sf.Array, shares: sf.Array
) -> None:
    """Each edge notes how the share changes where it crosses a row; sums along rows give it."""

    def cross(row: sf.Array, low: float, high: float, rise: float) -> None:
        # The column -1 stands for everything to the left of the box.
        first, last = max(math.floor(low), -1), max(math.floor(high), -1)
        for column in range(first, min(last + 1, len(row))):
            start, end = low if column == first else column, min(high, column + 1)
            part = rise * (end - start) / (high - low) if high > low else rise
            uncovered = (start + end) / 2 - column if column >= 0 else 1.0
            if column >= 0:
                row[column] += part * (1 - uncovered)
            if column + 1 < len(row):
                row[column + 1] += part * uncovered

    used = 0
    for polygon in range(len(boxes)):
        left, top, right, bottom = boxes[polygon]
        height, width = bottom - top, right - left
        cells = shares[used : used + height * width].reshape(height, width)
        used += cells.size
        for point in range(spans[polygon, 0], spans[polygon, 1] - 1):
            x0, y0 = points[point, 0] - left, points[point, 1] - top
            x1, y1 = points[point + 1, 0] - left, points[point + 1, 1] - top
            if y0 == y1 or rings[point] != rings[point + 1]:
                continue
            upper, lower = max(min(y0, y1), 0.0), min(max(y0, y1), height)
            for y in range(math.floor(upper), math.ceil(lower)):
                enters, leaves = max(upper, y), min(lower, y + 1)
                xa = x0 + (enters - y0) / (y1 - y0) * (x1 - x0)
                xb = x0 + (leaves - y0) / (y1 - y0) * (x1 - x0)
                cross(cells[y], min(xa, xb), max(xa, xb), math.copysign(leaves - enters, y1 - y0))
        for y in range(height):
            total = 0.0
            for x in range(width):
                total += cells[y, x]
                cells[y, x] = abs(total) if abs(total) > _NEGLIGIBLE else 0.0


@sf.compiled
def moments(boxes: sf.Array, shares: sf.Array, values: sf.Array, areas: sf.Array) -> sf.Array:
    """For each box and band: pixels, area, mean, sum of squared deviations, minimum and maximum.

    `areas` are those of a pixel in each row. NaN is left out.
    """
    found, used = np.empty((len(boxes), len(values), 6)), 0
    for polygon in range(len(boxes)):
        left, top, right, bottom = boxes[polygon]
        cells = shares[used : used + (bottom - top) * (right - left)]
        cells, used = cells.reshape(bottom - top, right - left), used + len(cells)
        for band in range(len(values)):
            count = area = total = squares = origin = 0.0
            least, most = np.inf, -np.inf
            for y in range(top, bottom):
                row, weights, before = values[band, y, left:right], cells[y - top], count
                for x in range(len(row)):
                    value, weight = np.float64(row[x]), weights[x]
                    if weight > 0 and math.isfinite(value):
                        if count == 0:
                            origin = value  # squares about one of the values lose no digits
                        count += weight
                        total += weight * (value - origin)
                        squares += weight * (value - origin) ** 2
                        least, most = min(least, value), max(most, value)
                area += (count - before) * areas[y]
            shift = total / count if count else 0.0
            found[polygon, band] = count, area, origin + shift, squares - total * shift, least, most
    return found


@sf.compiled
def class_areas(
    boxes: sf.Array, shares: sf.Array, values: sf.Array, classes: sf.Array, areas: sf.Array
) -> sf.Array:
    """The area (boxes, classes) of each of `classes`, which are the distinct values, sorted."""
    found, used = np.zeros((len(boxes), len(classes))), 0
    index = 0
    for polygon in range(len(boxes)):
        left, top, right, bottom = boxes[polygon]
        for y in range(top, bottom):
            for x in range(left, right):
                if shares[used] > 0 and math.isfinite(values[y, x]):
                    if values[y, x] != classes[index]:
                        index = int(np.searchsorted(classes, values[y, x]))
                    found[polygon, index] += shares[used] * areas[y]
                used += 1
    return found
