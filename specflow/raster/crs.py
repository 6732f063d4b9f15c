"""Coordinate reference systems, and points moved between them."""

from typing import Any

import numpy as np

from specflow.arrays import Array
from specflow.errors import OptionError

_BATCH = 2**17  # coordinates, which rasterio returns as Python lists


def parse_crs(crs: Any) -> Any:
    """rasterio's `CRS`, from WKT, an EPSG code or any other form that it knows."""
    import rasterio

    try:
        with rasterio.Env():  # without it GDAL prints the error too
            return rasterio.CRS.from_user_input(crs)
    except ValueError as error:
        raise OptionError(f"{crs!r:.60} is not a known CRS; write it like EPSG:3067") from error


def as_wkt(crs: Any) -> str:
    """A CRS in any form as WKT, which is how a spec holds it."""
    return str(parse_crs(crs).to_wkt())


def crs_name(crs: str) -> str:
    """Its code, such as EPSG:3067, or else its title."""
    return ":".join(parse_crs(crs).to_authority() or ()) or as_wkt(crs).split('"')[1]


def same_crs(first: str | None, second: str | None) -> bool:
    """Whether two CRSs agree. One that is not known agrees with any."""
    return not (first and second) or first == second or bool(parse_crs(first) == parse_crs(second))


def reprojected(points: Array, source: str | None, target: str | None) -> Array:
    """Points (2, ...) in another CRS, with NaN for those that have no place in it."""
    from rasterio import Env
    from rasterio._err import CPLE_AppDefinedError, CPLE_NotSupportedError
    from rasterio.warp import transform

    def moved(some: Array) -> Array:
        try:
            return np.array(transform(source, target, *some))
        except CPLE_NotSupportedError:  # nothing relates the two, as with a local grid
            return np.full(some.shape, np.nan)
        except CPLE_AppDefinedError:  # one point fails them all
            if some.shape[1] == 1:
                return np.full((2, 1), np.nan)
            return np.hstack([moved(half) for half in np.array_split(some, 2, axis=1)])

    if same_crs(source, target):
        return points
    with Env():  # without it GDAL prints each error
        batches = np.array_split(points.reshape(2, -1), points.size // _BATCH + 1, axis=1)
        result = np.hstack([moved(batch) for batch in batches]).reshape(points.shape)
    return np.where(np.isfinite(result), result, np.nan)


def reproject(points: Array, source: str | None, target: str | None) -> Array:
    """The same for points (n, 2), as shapely has them."""
    return reprojected(points.T, source, target).T
