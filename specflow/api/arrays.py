"""Rasters from arrays."""

from typing import Any

import numpy as np

from specflow.api.overrides import Overrides
from specflow.api.raster import Raster
from specflow.errors import InputError, OptionError
from specflow.raster.cf import Variable
from specflow.raster.crs import as_wkt
from specflow.raster.labelled import LabelledSource
from specflow.raster.metadata import Band
from specflow.raster.source import ArraySource, as_pixels, pixel_type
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
    spec = RasterSpec(
        bands=(Band(),) * len(cube),
        height=cube.shape[1],
        width=cube.shape[2],
        dtype=pixel_type(cube.dtype),
        **georeferencing(crs, transform),
    )
    return Raster(Overrides(**overrides).applied_to(ArraySource(cube, spec)))


def from_xarray(array: Any, **overrides: Any) -> Raster:
    """A raster over a `DataArray`, lazily, with its CRS, transform, nodata and wavelengths."""
    if not hasattr(array, "dtype"):
        raise InputError("give one DataArray of the Dataset, such as dataset['data']")
    attributes = dict(array.attrs)
    for name in {"grid_mapping", "coordinates"} & array.encoding.keys():
        attributes.setdefault(name, array.encoding[name])
    # `variable` slices without reading, which `data` would do for an array that is not chunked.
    data = array.data if array.chunks else array.variable
    source = LabelledSource(
        Variable(tuple(map(str, array.dims)), data, attributes),
        {str(name): Variable(c.dims, c.variable, c.attrs) for name, c in array.coords.items()},
        # xarray forgets the stored type at the first arithmetic.
        as_stored=np.dtype(array.encoding.get("dtype", float)).kind in "iu",
    )
    # Arithmetic drops the encoding. Like any array in memory, the result has no known stages.
    if "specflow" in attributes and not array.encoding:
        source.spec = source.spec.edited_elsewhere().replace(history=None)
    if array.chunks:
        source.block_shape = data.chunksize[source.axes[-2]], data.chunksize[source.axes[-1]]
    return Raster(Overrides(**overrides).applied_to(source))


def georeferencing(crs: Any, transform: Any) -> dict[str, Any]:
    """A CRS and a transform in any of their usual forms, as `RasterSpec` holds them."""
    if transform is not None:
        from affine import Affine

        try:
            transform = Affine(*tuple(transform)[:6])
        except (TypeError, ValueError) as error:
            raise OptionError(f"transform is an Affine or six numbers, not {transform}") from error
    return {"crs": None if crs is None else as_wkt(crs), "transform": transform}
