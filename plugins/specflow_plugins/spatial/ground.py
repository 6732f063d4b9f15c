"""Where an image's pixels lie on the ground: by its transform, its GCPs or its RPCs."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import specflow as sf
from specflow.raster import as_wkt, reprojected


def cell_area(points: sf.Array) -> float:
    """The usual area between neighbouring points, (2, y, x); NaN if none have a place."""
    across, down = np.diff(points[:, :-1], axis=2), np.diff(points[:, :, :-1], axis=1)
    areas = np.abs(across[0] * down[1] - across[1] * down[0])
    areas = areas[np.isfinite(areas)]
    return float(np.median(areas)) if areas.size else np.nan


@dataclasses.dataclass(frozen=True)
class Ground:
    """Between an image's pixels, counted from its corner, and coordinates in any CRS."""

    spec: sf.RasterSpec
    elevation: float

    @property
    def crs(self) -> str | None:
        """That of the image's own coordinates."""
        if self.spec.transform:
            return self.spec.crs
        return (self.spec.gcps.crs or self.spec.crs) if self.spec.gcps else as_wkt(4326)

    def coordinates(self, columns: sf.Array, rows: sf.Array, crs: str | None) -> sf.Array:
        if self.spec.transform:
            return reprojected(np.array(self.spec.transform @ (columns, rows)), self.crs, crs)
        with self._transformer() as transformer:
            points = transformer.xy(rows.ravel(), columns.ravel(), self.elevation, offset="ul")
        return reprojected(np.reshape(points, (2, *columns.shape)), self.crs, crs)

    def pixels(self, grid: sf.RasterSpec, columns: sf.Array, rows: sf.Array) -> sf.Array:
        """Where the columns and rows of `grid` lie in an image that has GCPs or RPCs."""
        assert grid.transform is not None
        x, y = points = reprojected(np.array(grid.transform @ (columns, rows)), grid.crs, self.crs)
        if (known := np.isfinite(x)).any():
            with self._transformer() as transformer:
                found = transformer.rowcol(x[known], y[known], self.elevation, op=np.positive)
            points[:, known] = found[::-1]
        return points

    @contextmanager
    def _transformer(self) -> Iterator[Any]:
        """One of GDAL's, which neither pickle nor can be shared by threads."""
        from rasterio import Env, control, rpc, transform

        with Env():
            if self.spec.gcps:
                points = [dataclasses.astuple(point) for point in self.spec.gcps.points]
                gcps = [control.GroundControlPoint(*p, id=str(n)) for n, p in enumerate(points)]
                transformer = transform.GCPTransformer(gcps)
            else:
                transformer = transform.RPCTransformer(rpc.RPC(**vars(self.spec.rpcs)))
            with transformer:
                yield transformer
