"""Several sources on one grid, as the bands of one."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from specflow.arrays import Array
from specflow.errors import InputError
from specflow.identity import digest
from specflow.raster.source import Source
from specflow.raster.spec import RasterSpec
from specflow.raster.window import Window

_SHARED = ("quantity", "history", "capture", "sensor", "white_level", "resolution")


class StackSource(Source):
    """The bands of each part in turn. Parts that are stored differently become floats."""

    def __init__(self, parts: Sequence[Source]) -> None:
        self.parts = tuple(parts)
        first = parts[0].spec
        for part in parts[1:]:
            _check_same_grid(parts[0], part)
        specs = [part.spec for part in parts]
        self.decodes = len({(spec.dtype, str(spec.nodata)) for spec in specs}) > 1
        if self.decodes:
            specs = [spec.derive(white_level=spec.white_level) for spec in specs]
        self.spec = first.replace(
            bands=tuple(band for spec in specs for band in spec.bands),
            dtype=np.result_type(*(spec.dtype for spec in specs)),
            nodata=math.nan if self.decodes else first.nodata,
            icc_profile=first.icc_profile if len(parts) == 1 else None,
            **{name: _common(specs, name) for name in _SHARED},
        )
        self.block_shape = parts[0].block_shape
        self.files = tuple(path for part in parts for path in part.files)

    def read(self, window: Window) -> Array:
        blocks = [part.read(window) for part in self.parts]
        if self.decodes:
            blocks = [part.spec.decode(b) for part, b in zip(self.parts, blocks, strict=True)]
        return np.concatenate(blocks, dtype=self.spec.dtype)

    def fingerprint(self) -> str:
        return digest(self.parts)


def _common(specs: Sequence[RasterSpec], field: str) -> Any:
    first = getattr(specs[0], field)
    return first if all(getattr(spec, field) == first for spec in specs) else None


def grid_difference(one: RasterSpec, other: RasterSpec) -> str | None:
    """How two rasters' grids differ, or None if their pixels coincide."""
    if one.window != other.window:
        return f"{one.width} x {one.height} pixels against {other.width} x {other.height}"
    if one.crs and other.crs and one.crs != other.crs:
        from rasterio.crs import CRS

        ours, theirs = CRS.from_wkt(one.crs), CRS.from_wkt(other.crs)
        if ours != theirs:
            return f"the CRS {ours.to_string():.60} against {theirs.to_string():.60}"
    if one.transform and other.transform:
        between = np.linalg.solve(
            *np.reshape([tuple(one.transform), tuple(other.transform)], (2, 3, 3))
        )
        corners = np.array([[0, one.width, 0], [0, 0, one.height], [1, 1, 1]])
        if (shift := np.abs(between @ corners - corners).max()) > 0.01:
            return f"their grids lie {shift:.3g} pixels apart"
    return None


def _check_same_grid(first: Source, other: Source) -> None:
    if difference := grid_difference(first.spec, other.spec):
        names = " and ".join(str(s.files[0]) if s.files else "an array" for s in (first, other))
        raise InputError(f"cannot stack {names}: {difference}; bring them to one grid first")
