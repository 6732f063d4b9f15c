"""A raster's place on the ground after its pixels have been moved."""

from __future__ import annotations

import dataclasses
import math
from typing import TYPE_CHECKING

from specflow.raster.control import GroundControl, RationalPolynomials
from specflow.raster.spec import RasterSpec

if TYPE_CHECKING:
    from affine import Affine


def regridded(spec: RasterSpec, shape: tuple[int, int], to_source: Affine) -> RasterSpec:
    """`spec` on a grid of `shape` whose (column, row) lies at `to_source @ (column, row)` in it."""
    a, b, _, d, e = to_source[:5]
    ppi = spec.resolution
    return spec.replace(
        height=shape[0],
        width=shape[1],
        transform=spec.transform and spec.transform @ to_source,
        gcps=spec.gcps and _moved_points(spec.gcps, ~to_source),
        rpcs=_scaled_model(spec.rpcs, ~to_source) if spec.rpcs and not (b or d) else None,
        resolution=ppi
        and (1 / math.hypot(a / ppi[0], d / ppi[1]), 1 / math.hypot(b / ppi[0], e / ppi[1])),
    )


def _moved_points(gcps: GroundControl, move: Affine) -> GroundControl:
    places = [move @ (point.column, point.row) for point in gcps.points]
    points = (
        dataclasses.replace(point, column=column, row=row)
        for point, (column, row) in zip(gcps.points, places, strict=True)
    )
    return GroundControl(tuple(points), gcps.crs)


def _scaled_model(rpcs: RationalPolynomials, move: Affine) -> RationalPolynomials:
    # RPCs count from the first pixel's centre, and transforms from its corner.
    column, row = move @ (rpcs.samp_off + 0.5, rpcs.line_off + 0.5)
    return dataclasses.replace(
        rpcs,
        samp_off=column - 0.5,
        line_off=row - 0.5,
        samp_scale=rpcs.samp_scale * move.a,
        line_scale=rpcs.line_scale * move.e,
    )
