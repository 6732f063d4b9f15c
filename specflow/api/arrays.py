"""Rasters from arrays."""

import json
from typing import Any

import numpy as np

from specflow.api.overrides import Overrides
from specflow.api.raster import Raster
from specflow.errors import InputError, OptionError
from specflow.raster.labelled import labelled_spec, raster_axes
from specflow.raster.meaning import Band
from specflow.raster.source import ArraySource, as_pixels
from specflow.raster.spec import RasterSpec


def from_array(array: Any, *, crs: Any = None, transform: Any = None, **overrides: Any) -> Raster:
    """A raster over a NumPy or Dask array, (band, y, x) or (y, x), which is not copied.

    `crs` is anything that rasterio understands, and `transform` an `Affine`. The other options are
    those of `sf.open`.
    """
    if np.ma.isMaskedArray(array) or not hasattr(array, "dtype"):
        array = as_pixels(array)
    if array.ndim not in (2, 3):
        raise InputError(f"a raster is (band, y, x) or (y, x), not of shape {array.shape}")
    cube = array[None] if array.ndim == 2 else array
    stored_as = {"bool": np.uint8, "float16": np.float32}.get(cube.dtype.name, cube.dtype)
    spec = RasterSpec(
        bands=(Band(),) * len(cube),
        height=cube.shape[1],
        width=cube.shape[2],
        dtype=np.dtype(stored_as),
        **georeferencing(crs, transform),
    )
    return Raster(Overrides(**overrides).applied_to(ArraySource(cube, spec)))


def from_xarray(array: Any, **overrides: Any) -> Raster:
    """A raster over a `DataArray`, lazily, with its CRS, transform, nodata and wavelengths."""
    if not hasattr(array, "dtype"):
        raise InputError("give one DataArray of the Dataset, such as dataset['data']")
    names = list(map(str, array.dims))
    ordered = array.transpose(*(array.dims[axis] for axis in raster_axes(names)))
    if ordered.ndim == 2:
        ordered = ordered.expand_dims("band")
    roles = dict(zip(("band", "y", "x"), ordered.dims, strict=True), wavelength="wavelength")
    coordinates = {
        role: ordered[name].values for role, name in roles.items() if name in ordered.coords
    }
    attributes = dict(array.attrs)
    mapping = attributes.get("grid_mapping") or array.encoding.get("grid_mapping", "spatial_ref")
    if mapping in array.coords:
        attributes = dict(array[mapping].attrs) | attributes
    if "wavelength" in array.coords:
        attributes["wavelength_units"] = array["wavelength"].attrs.get("units")
    spec = labelled_spec(ordered.shape, ordered.dtype, coordinates, attributes)
    if (nodata := attributes.get("_FillValue", attributes.get("nodata"))) is not None:
        spec = spec.replace(nodata=float(nodata))
    if own := attributes.get("specflow"):
        spec = spec.with_annotations(json.dumps(json.loads(own).get("annotations", {})))
    # `variable` slices without reading, which `data` would do for an array that is not chunked.
    source = ArraySource(ordered.data if ordered.chunks else ordered.variable, spec)
    return Raster(Overrides(**overrides).applied_to(source))


def georeferencing(crs: Any, transform: Any) -> dict[str, Any]:
    """A CRS and a transform in any of their usual forms, as `RasterSpec` holds them."""
    if crs is not None:
        from rasterio import Env
        from rasterio.crs import CRS

        try:
            with Env():  # without it GDAL prints the error too
                crs = CRS.from_user_input(crs).to_wkt()
        except ValueError as error:
            raise OptionError(f"{crs!r} is not a CRS: {error}") from error
    if transform is not None:
        from affine import Affine

        try:
            transform = Affine(*tuple(transform)[:6])
        except (TypeError, ValueError) as error:
            raise OptionError(f"transform is an Affine or six numbers, not {transform}") from error
    return {"crs": crs, "transform": transform}
