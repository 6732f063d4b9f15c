"""Opening datasets with GDAL, and what a spec looks like in its metadata."""

import base64
import functools
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import specflow as sf

_CACHE_BYTES = 16 * 2**20  # reads cover whole blocks; GDAL's default keeps 5% of the memory
# Small local files for these name a web service, or other datasets that may be remote.
_REMOTE_DRIVERS = {
    *("WMS", "WMTS", "WCS", "HTTP", "OGCAPI", "STACIT", "STACTA", "GTI", "GDALG", "DAAS", "EEDAI"),
    *("PLMOSAIC", "PLSCENES", "NGW", "KMLSUPEROVERLAY", "PostGISRaster"),
}
_DOMAIN = "SPECFLOW"
_NANOMETRES = {"nm": 1, "nanometer": 1, "nanometre": 1, "um": 1e3, "micrometer": 1e3, "micron": 1e3}


@functools.cache
def _configure() -> None:
    from rasterio.env import set_gdal_config
    from rasterio.errors import NotGeoreferencedWarning

    warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)
    if "GDAL_CACHEMAX" not in os.environ:
        set_gdal_config("GDAL_CACHEMAX", _CACHE_BYTES)


def open_dataset(path: Path | str, mode: str = "r", **profile: Any) -> Any:
    import rasterio

    _configure()
    # Listing a folder of thousands of tiles for each of them would take quadratic time.
    with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN=True) as environment:
        if mode != "r":
            return rasterio.open(path, mode, **profile)
        local = [driver for driver in environment.drivers() if driver not in _REMOTE_DRIVERS]
        return rasterio.DatasetReader(str(path), driver=local, **profile)


def root_cause(error: BaseException) -> str:
    """rasterio keeps GDAL's own message in the cause."""
    return root_cause(error.__cause__) if error.__cause__ else str(error)


def _number(text: str | None, factor: float | None) -> float | None:
    try:
        value = round(float(text or "") * (factor or 0), 9)
    except ValueError:
        return None
    return value if 0 < value < float("inf") else None


def _read_band(
    dataset: Any, index: int, description: str | None, scale: float, offset: float
) -> sf.Band:
    tags, imagery = dataset.tags(index), dataset.tags(index, ns="IMAGERY")
    unit = _NANOMETRES.get(tags.get("wavelength_units", "").lower().removesuffix("s"))
    wavelength = _number(tags.get("wavelength"), unit)
    wavelength = wavelength or _number(imagery.get("CENTRAL_WAVELENGTH_UM"), 1e3)
    fwhm = _number(imagery.get("FWHM_UM"), 1e3)
    # A description that only repeats the wavelength is there for GIS legends, and is not a name.
    name = None if wavelength and description == f"{wavelength:g} nm" else description
    return sf.Band(name or None, wavelength, fwhm, scale, offset, tags.get("bbl") == "0")


def _white_level(dataset: Any) -> float | None:
    bits = _number(dataset.tags(1, ns="IMAGE_STRUCTURE").get("NBITS"), 1)
    is_counts = dataset.dtypes[0].startswith("uint") and dataset.scales[0] == 1
    return 2**bits - 1 if bits and bits <= 32 and is_counts else None


def read_spec(dataset: Any) -> sf.RasterSpec:
    """Everything that a dataset says of itself. A band tagged as alpha is data like any other."""
    details = zip(
        dataset.indexes, dataset.descriptions, dataset.scales, dataset.offsets, strict=True
    )
    profile = dataset.tags(ns="COLOR_PROFILE").get("SOURCE_ICC_PROFILE")
    if any("complex" in dtype for dtype in dataset.dtypes):
        raise sf.InputError("complex pixels are not supported")
    spec = sf.RasterSpec(
        bands=tuple(_read_band(dataset, *each) for each in details),
        height=dataset.height,
        width=dataset.width,
        dtype=np.result_type(*dataset.dtypes),
        nodata=dataset.nodata,
        crs=dataset.crs.to_wkt() if dataset.crs else None,
        transform=None if dataset.transform.is_identity else dataset.transform,
        icc_profile=base64.b64decode(profile) if profile else None,
        white_level=_white_level(dataset),
    )
    return spec.with_annotations(dataset.tags(ns=_DOMAIN).get("metadata"))


def write_metadata(dataset: Any, spec: sf.RasterSpec) -> None:
    """Record all of a spec that the dataset was not created with."""
    dataset.update_tags(ns=_DOMAIN, metadata=spec.annotations())
    if spec.is_scaled:
        dataset.scales = [band.scale for band in spec.bands]
        dataset.offsets = [band.offset for band in spec.bands]
    for index, band in enumerate(spec.bands, start=1):
        if band.name or band.wavelength:
            dataset.set_band_description(index, band.label(index - 1))
        if band.wavelength:
            dataset.update_tags(
                index, wavelength=repr(band.wavelength), wavelength_units="Nanometers"
            )
            dataset.update_tags(
                index, ns="IMAGERY", CENTRAL_WAVELENGTH_UM=f"{band.wavelength / 1e3:.12g}"
            )
        if band.fwhm:
            dataset.update_tags(index, ns="IMAGERY", FWHM_UM=f"{band.fwhm / 1e3:.12g}")
        if band.bad:
            dataset.update_tags(index, bbl="0")
    dataset.update_tags(1, **{f"CLASS_{c.value}": c.name for c in spec.classes if c.name})
