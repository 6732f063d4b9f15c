"""Which pixels a geometry covers: those whose centre is in a polygon, and the one under a point.

GDAL's rasteriser rounds differently in each window, and gives a pixel to one geometry only. Here
all geometries of a window are scanned at once, in the coordinates of the whole image.
"""

from typing import Any

import numpy as np

from specflow.arrays import Array
from specflow.raster.spec import RasterSpec
from specflow.raster.window import Window


def to_pixels(points: Array, spec: RasterSpec) -> Array:
    """Map coordinates (n, 2) as columns and rows."""
    if (grid := spec.transform) is None:
        return points
    x, y = points[:, 0] - grid.c, points[:, 1] - grid.f
    if not (grid.b or grid.d):  # a plain division keeps a point on a pixel's edge exactly there
        return np.column_stack([x / grid.a, y / grid.e])
    turned = np.column_stack([grid.e * x - grid.b * y, grid.a * y - grid.d * x])
    return np.asarray(turned / grid.determinant)


def to_map(pixels: Array, spec: RasterSpec) -> Array:
    """Columns and rows (..., 2) as map coordinates."""
    if (grid := spec.transform) is None:
        return pixels
    x, y = pixels[..., 0], pixels[..., 1]
    return np.stack([grid.a * x + grid.b * y + grid.c, grid.d * x + grid.e * y + grid.f], axis=-1)


def corners(windows: Any, spec: RasterSpec) -> Array:
    """The four corners of each window on the map, as (n, 4, 2)."""
    top, left, height, width = np.array(windows, float).T
    columns, rows = [left, left + width, left + width, left], [top, top, top + height, top + height]
    return to_map(np.transpose([columns, rows]), spec)


def joined_ranges(starts: Array, lengths: Array) -> Array:
    """The ranges `start, start + 1, ...` of the given lengths, one after another."""
    result: Array = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    result += np.arange(len(result))
    return result


def runs(geometries: Array, spec: RasterSpec, window: Window) -> tuple[Array, Array, Array]:
    """Stretches of covered pixels, by geometry: its index, the first pixel and the length.

    Pixels are numbered row by row within `window`.
    """
    import shapely

    parts, owners = geometries, np.arange(len(geometries))
    while (shapely.get_type_id(parts) > shapely.GeometryType.POLYGON).any():
        parts, whole = shapely.get_parts(parts, return_index=True)
        owners = owners[whole]
    is_point = shapely.get_type_id(parts) == shapely.GeometryType.POINT
    part, start, length = _polygon_runs(parts, spec, window)  # a point has no rings
    if not is_point.any():
        return owners[part], start, length
    points, dot = shapely.get_coordinates(parts[is_point], return_index=True)
    column, row = (np.floor(to_pixels(points, spec)) - (window.left, window.top)).T
    inside = (row >= 0) & (row < window.height) & (column >= 0) & (column < window.width)
    owner = np.r_[owners[part], owners[is_point][dot[inside]]]
    start = np.r_[start, (row * window.width + column)[inside].astype(np.int64)]
    order = np.argsort(owner, kind="stable")
    return owner[order], start[order], np.r_[length, np.ones(inside.sum(), np.int64)][order]


def _polygon_runs(polygons: Array, spec: RasterSpec, window: Window) -> tuple[Array, Array, Array]:
    import shapely

    rings, ring_owner = shapely.get_rings(polygons, return_index=True)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    x, y = to_pixels(points, spec).T
    next_row = np.clip(np.ceil(y - 0.5), window.top, window.bottom).astype(np.int64)
    edge = np.flatnonzero((ring[:-1] == ring[1:]) & (next_row[:-1] != next_row[1:]))
    # Every edge runs downwards, so that two polygons that share it get the same crossings.
    rises = y[edge] > y[edge + 1]
    upper, lower = edge + rises, edge + ~rises
    heights = next_row[lower] - next_row[upper]
    row = joined_ranges(next_row[upper], heights)
    upper, lower = np.repeat(upper, heights), np.repeat(lower, heights)
    crossing = x[upper] + (row + 0.5 - y[upper]) * (x[lower] - x[upper]) / (y[lower] - y[upper])
    column = np.clip(np.floor(crossing + 0.5), window.left, window.right).astype(np.int64)
    # Sorted by polygon, row and column, the crossings go in and out by turns.
    stride = window.pixels + 1
    keys = ring_owner[ring[upper]] * stride + (row - window.top) * window.width
    keys = np.sort(keys + column - window.left)
    polygon, start = np.divmod(keys[::2], stride)
    return polygon, start, keys[1::2] - keys[::2]


def rasterize(geometries: Any, spec: RasterSpec, window: Window) -> Array:
    """For each pixel of `window`, the index of the last geometry that covers it, or -1.

    The geometries are in the raster's CRS. A pixel gets the same answer in any window.
    """
    import shapely

    geometries = np.asarray(geometries, object)
    outline, bounds = to_map(window.grow(1).corners, spec), shapely.bounds(geometries)
    meets = (bounds[:, :2] <= outline.max(axis=0)) & (bounds[:, 2:] >= outline.min(axis=0))
    near = np.flatnonzero(meets.all(axis=1))
    owner, start, length = runs(geometries[near], spec, window)
    indices = np.full(window.pixels, -1, np.int32)
    np.maximum.at(
        indices, joined_ranges(start, length), np.repeat(near[owner].astype(np.int32), length)
    )
    return indices.reshape(window.shape)
