"""Images with the coordinates of every pixel, as push-broom products come.

An aircraft rolls from line to line, so no smooth model will do. The triangles between neighbouring
pixels' centres are drawn on the map, and each map pixel takes its place from the one it lies in.
"""

import math
import re
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np

import specflow as sf
from specflow.raster import as_wkt, reprojected
from specflow_plugins.spatial.ground import cell_area

_TILE = 64
_AXES = (re.compile(r"lon|east|^x\b", re.IGNORECASE), re.compile(r"lat|north|^y\b", re.IGNORECASE))
_FILL = -9999  # what ENVI's geolocation files hold for no place, seldom saying so


class Swath:
    """A raster of coordinates, with the box that each tile of it covers in `crs`."""

    def __init__(self, raster: sf.Raster, image: sf.RasterSpec, crs: str | None) -> None:
        if raster.spec.window != image.window or len(raster.spec.bands) < 2:
            raise sf.InputError(
                "warp: --geolocation needs a band of longitudes and one of latitudes for the "
                f"image's {image.width} x {image.height} pixels, not {len(raster.spec.bands)} of "
                f"{raster.spec.width} x {raster.spec.height}; crop after `warp`, not before"
            )
        if _turns(image) != _turns(raster.spec):
            raise sf.InputError(
                "warp: --geolocation is for the image as it was; turn it afterwards"
            )
        labels = raster.spec.band_labels
        named = [[n for n, label in enumerate(labels) if axis.search(label)] for axis in _AXES]
        self.raster, self.bands = raster, [each[0] for each in named] if all(named) else [0, 1]
        self.tiles = list(image.window.split((_TILE, _TILE)))
        self.own_crs, self.crs = self._systems(image, crs)
        measures = np.array([_measured(self.coordinates(tile)) for tile in self.tiles])
        self.boxes = measures[:, :4]
        self.resolution = math.sqrt(np.nanmedian(measures[:, 4]))
        if not self.resolution > 0:
            raise sf.InputError("warp: the coordinates of --geolocation cover no ground")
        west, south = np.nanmin(self.boxes[:, :2], axis=0)
        east, north = np.nanmax(self.boxes[:, 2:], axis=0)
        self.bounds = west, south, east, north

    def _systems(self, image: sf.RasterSpec, crs: str | None) -> tuple[str, str]:
        """The CRS of the coordinates, and that of the map: by default, the UTM zone."""
        stored = (self._stored(tile).reshape(2, -1) for tile in self.tiles)
        placed = (point for points in stored for point in points.T[np.isfinite(points).all(0)])
        x, y = next(placed, (np.nan, np.nan))
        if np.isnan(x):
            raise sf.InputError("warp: --geolocation is all nodata; give the image's own")
        if abs(x) <= 360 and abs(y) <= 90:
            zone = int((x + 180) % 360 // 6) + (32601 if y >= 0 else 32701)
            return as_wkt(4326), crs or as_wkt(zone)
        if not (own := self.raster.spec.crs or image.crs or crs):
            raise sf.InputError(
                "warp: --geolocation does not hold longitudes and then latitudes in degrees; if "
                "they are map coordinates, give their CRS with --crs"
            )
        return own, crs or own

    def _stored(self, window: sf.Window) -> sf.Array:
        points = self.raster.read(window, decode=True)[self.bands].astype(np.float64)
        points[:, (points == _FILL).any(axis=0) | ~points.any(axis=0)] = np.nan
        return points

    def coordinates(self, window: sf.Window) -> sf.Array:
        """(2, y, x) for the window and one pixel around it, continued past the image's edge."""
        wanted = window.grow(1)
        inner = wanted.intersect(self.raster.spec.window)
        points = reprojected(self._stored(inner), self.own_crs, self.crs)
        rows = inner.top - wanted.top, wanted.bottom - inner.bottom
        columns = inner.left - wanted.left, wanted.right - inner.right
        return np.pad(points, ((0, 0), rows, columns), "reflect", reflect_type="odd")


def _turns(spec: sf.RasterSpec) -> list[str]:
    return [str(record) for record in spec.history or () if record.name in ("rotate", "slice")]


def _measured(points: sf.Array) -> list[float]:
    """The box around the points, and the usual area of a pixel."""
    low, high = (each.reduce(points, axis=(1, 2)) for each in (np.fmin, np.fmax))
    return [*low, *high, cell_area(points)]


@dataclass(frozen=True)
class SwathPlacement:
    """Where the pixels of a north-up map grid lie in a swath."""

    swath: Swath
    transform: Any
    affine = shift = None

    def refined(self, extent: sf.Window) -> Self:
        return self

    def behind(self, window: sf.Window, margin: float = 0) -> sf.Window:
        if not (tiles := self._tiles_under(window)):
            return sf.Window(0, 0, 0, 0)
        return reduce(sf.Window.union, tiles).grow(math.ceil(margin) + 1)

    def centres(self, window: sf.Window) -> sf.Array:
        centres = np.full((2, *window.shape), np.nan)
        for tile in self._tiles_under(window):
            x, y = ~self.transform @ tuple(self.swath.coordinates(tile))
            _draw(x - 0.5, y - 0.5, (tile.top, tile.left), (window.top, window.left), centres)
        return centres

    def pixel_size(self, extent: sf.Window) -> tuple[float, float]:
        size = math.sqrt(abs(self.transform.determinant)) / self.swath.resolution
        return size, size

    def _tiles_under(self, window: sf.Window) -> list[sf.Window]:
        x, y = self.transform @ tuple(window.corners.T)
        west, south, east, north = self.swath.boxes.T
        meets = (west <= x.max()) & (east >= x.min()) & (south <= y.max()) & (north >= y.min())
        return [self.swath.tiles[index] for index in np.flatnonzero(meets)]


@sf.compiled
def _draw(
    xs: sf.Array, ys: sf.Array, tile: tuple[int, int], corner: tuple[int, int], centres: sf.Array
) -> None:
    """Fills in `centres` from a tile's points, given in map pixels. Later triangles lie on top."""
    _, height, width = centres.shape
    slack = 1e-9  # so that no centre falls between two triangles
    for row in range(xs.shape[0] - 1):
        for column in range(xs.shape[1] - 1):
            for j, i, step in ((row, column, 1), (row + 1, column + 1, -1)):
                x, y = xs[j, i], ys[j, i]
                ax, ay = xs[j, i + step] - x, ys[j, i + step] - y
                bx, by = xs[j + step, i] - x, ys[j + step, i] - y
                area = ax * by - ay * bx
                if not abs(area) > 0:
                    continue
                left = max(math.ceil(x + min(ax, bx, 0) - slack), corner[1])
                right = min(math.floor(x + max(ax, bx, 0) + slack), corner[1] + width - 1)
                top = max(math.ceil(y + min(ay, by, 0) - slack), corner[0])
                bottom = min(math.floor(y + max(ay, by, 0) + slack), corner[0] + height - 1)
                for v in range(top, bottom + 1):
                    for u in range(left, right + 1):
                        s = ((u - x) * by - (v - y) * bx) / area
                        t = ((v - y) * ax - (u - x) * ay) / area
                        if s >= -slack and t >= -slack and s + t <= 1 + slack:
                            centres[0, v - corner[0], u - corner[1]] = tile[1] + i - 0.5 + step * s
                            centres[1, v - corner[0], u - corner[1]] = tile[0] + j - 0.5 + step * t
