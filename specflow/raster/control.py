"""What places a raster that is not yet on a map grid: control points, or a sensor model."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass


@dataclass(frozen=True)
class ControlPoint:
    """A place in the image, measured from its corner, and the same place on the ground."""

    row: float
    column: float
    x: float
    y: float
    z: float = 0.0


@dataclass(frozen=True)
class GroundControl:
    """Ground control points (GCPs), and the CRS of their coordinates as WKT."""

    points: tuple[ControlPoint, ...]
    crs: str | None = None

    def measured_from(self, top: int, left: int) -> GroundControl:
        moved = (
            dataclasses.replace(point, row=point.row - top, column=point.column - left)
            for point in self.points
        )
        return GroundControl(tuple(moved), self.crs)


@dataclass(frozen=True, kw_only=True)
class RationalPolynomials:
    """The RPCs that take WGS 84 coordinates to pixels, named as in rasterio's `RPC`."""

    line_off: float
    samp_off: float
    lat_off: float
    long_off: float
    height_off: float
    line_scale: float
    samp_scale: float
    lat_scale: float
    long_scale: float
    height_scale: float
    line_num_coeff: tuple[float, ...]
    line_den_coeff: tuple[float, ...]
    samp_num_coeff: tuple[float, ...]
    samp_den_coeff: tuple[float, ...]
    err_bias: float | None = None
    err_rand: float | None = None

    def measured_from(self, top: int, left: int) -> RationalPolynomials:
        return dataclasses.replace(
            self, line_off=self.line_off - top, samp_off=self.samp_off - left
        )
