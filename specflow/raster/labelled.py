"""Specs from coordinates and attributes, as xarray holds them in memory and in Zarr."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from specflow.arrays import Array
from specflow.errors import InputError
from specflow.raster.meaning import Band
from specflow.raster.spec import RasterSpec

_MICROMETRES = {"um", "µm", "μm", "micrometer", "micrometers", "micrometre", "micron", "microns"}
_Y_NAMES = {"y", "lat", "latitude", "row", "line", "northing"}
_X_NAMES = {"x", "lon", "longitude", "col", "column", "sample", "easting"}


def raster_axes(names: Sequence[str]) -> tuple[int, ...]:
    """The positions of (band,) y and x among dimensions; the last two if the names do not tell."""
    if len(names) not in (2, 3):
        raise InputError(f"an image has two or three dimensions, not {len(names)}")
    y = next((axis for axis, name in enumerate(names) if name.lower() in _Y_NAMES), None)
    x = next((axis for axis, name in enumerate(names) if name.lower() in _X_NAMES), None)
    if y is None or x is None:
        y, x = len(names) - 2, len(names) - 1
    return *(axis for axis in range(len(names)) if axis not in (y, x)), y, x


def labelled_spec(
    shape: tuple[int, int, int],
    dtype: np.dtype[Any],
    coordinates: Mapping[str, Array],
    attributes: Mapping[str, Any],
) -> RasterSpec:
    """The spec of a (band, y, x) array.

    `coordinates` may have "band", "wavelength", "y" and "x". `attributes` are the array's own
    with those of its grid mapping, and "wavelength_units".
    """
    stored_as = {"bool": np.uint8, "float16": np.float32}.get(dtype.name, dtype)
    legacy = attributes.get("_CRS")
    crs = attributes.get("crs_wkt") or attributes.get("proj:wkt2") or (legacy or {}).get("wkt")
    # Built first with plain bands, so that the limits are checked before anything is allocated.
    spec = RasterSpec(
        bands=(Band(),) * min(shape[0], 10**6),
        height=shape[1],
        width=shape[2],
        dtype=np.dtype(stored_as),
        crs=crs,
        transform=_transform(coordinates, attributes),
    )
    return spec.replace(bands=_bands(shape[0], coordinates, attributes))


def _bands(
    count: int, coordinates: Mapping[str, Array], attributes: Mapping[str, Any]
) -> tuple[Band, ...]:
    names: Any = np.atleast_1d(coordinates.get("band", ())).tolist()
    if not (names and all(isinstance(name, str) for name in names)):
        names = attributes.get("long_name")
    if not isinstance(names, list | tuple) or len(names) != count:
        names = [None] * count
    centres: Any = [None] * count
    if np.size(coordinates.get("wavelength", ())) == count:
        factor = 1e3 if str(attributes.get("wavelength_units")).lower() in _MICROMETRES else 1.0
        centres = (np.atleast_1d(coordinates["wavelength"]) * factor).tolist()
    scale, offset = float(attributes.get("scale_factor", 1)), float(attributes.get("add_offset", 0))
    return tuple(
        Band(name, nm, None, scale, offset) for name, nm in zip(names, centres, strict=True)
    )


def _transform(coordinates: Mapping[str, Array], attributes: Mapping[str, Any]) -> Any:
    from affine import Affine

    stated = None
    if "GeoTransform" in attributes:
        stated = Affine.from_gdal(*map(float, attributes["GeoTransform"].split()))
    elif "spatial:transform" in attributes:
        stated = Affine(*attributes["spatial:transform"][:6])
    if "x" not in coordinates or "y" not in coordinates or (stated and (stated.b or stated.d)):
        return stated
    # Slicing an array moves its coordinates and leaves the stated transform behind.
    a, c = _axis(coordinates["x"], "x", (stated.a, stated.c) if stated else None)
    e, f = _axis(coordinates["y"], "y", (stated.e, stated.f) if stated else None)
    return Affine(a, 0, c, 0, e, f)


def _axis(centres: Array, name: str, stated: tuple[float, float] | None) -> tuple[float, float]:
    """The step along an axis, and the edge of its first pixel."""
    centres = np.asarray(centres, np.float64)
    places = np.arange(len(centres)) + 0.5
    spanned = (centres[-1] - centres[0]) / (len(centres) - 1) if len(centres) > 1 else 1.0
    candidates = [stated, (stated[0], centres[0] - stated[0] / 2)] if stated else []
    for step, edge in [*candidates, (spanned, centres[0] - spanned / 2)]:
        if np.abs(edge + step * places - centres).max() <= 0.01 * abs(step):
            return float(step), float(edge)
    raise InputError(f"the {name} coordinates are not evenly spaced, so they are not a grid")
