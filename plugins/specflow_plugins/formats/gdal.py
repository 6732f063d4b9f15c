"""Opening datasets with GDAL."""

import functools
import os
import warnings
from pathlib import Path
from typing import Any

_CACHE_BYTES = 16 * 2**20  # reads cover whole blocks; GDAL's default keeps 5% of the memory
# Small local files for these name a web service, or other datasets that may be remote.
_REMOTE_DRIVERS = {
    *("WMS", "WMTS", "WCS", "HTTP", "OGCAPI", "STACIT", "STACTA", "GTI", "GDALG", "DAAS", "EEDAI"),
    *("PLMOSAIC", "PLSCENES", "NGW", "KMLSUPEROVERLAY", "PostGISRaster"),
}


@functools.cache
def configure() -> None:
    from rasterio.env import set_gdal_config

    if "GDAL_CACHEMAX" not in os.environ:
        set_gdal_config("GDAL_CACHEMAX", _CACHE_BYTES)


def open_dataset(path: Path | str, mode: str = "r", **profile: Any) -> Any:
    import rasterio

    configure()
    # Each time, since a caller's `catch_warnings` takes the filter away again.
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    # Listing a folder of thousands of tiles for each of them would take quadratic time.
    with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN=True) as environment:
        if mode != "r":
            return rasterio.open(path, mode, **profile)
        local = [driver for driver in environment.drivers() if driver not in _REMOTE_DRIVERS]
        return rasterio.DatasetReader(str(path), driver=local, **profile)


def root_cause(error: BaseException) -> str:
    """rasterio keeps GDAL's own message in the cause."""
    return root_cause(error.__cause__) if error.__cause__ else str(error)
