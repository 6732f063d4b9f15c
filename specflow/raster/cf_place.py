"""The CRS and transform of a labelled array, by the conventions of CF, GDAL and GeoZarr."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from specflow.arrays import Array
from specflow.errors import InputError, notify
from specflow.raster.cf import Variable
from specflow.raster.crs import as_wkt, parse_crs

_CRS_KEYS = (
    *("crs_wkt", "spatial_ref", "proj:wkt2", "proj:code", "proj:epsg", "proj:projjson"),
    *("_CRS", "crs"),
)
_KILOMETRES = ("km", "kilometer", "kilometre")
_EQUATOR = 40_075  # km


def read_crs(grid_mapping: Mapping[str, Any], attributes: Mapping[str, Any]) -> str | None:
    """WKT. The grid mapping comes first, since that is what rioxarray updates."""
    try:
        return _stated_crs(grid_mapping) or _stated_crs(attributes)
    except (ValueError, LookupError, RuntimeError) as error:
        reason = error.__cause__ or error
        notify(f"the array's coordinate system is not understood ({reason}); give it with --crs")
    except ImportError:
        notify("a CRS given as CF parameters needs `pip install pyproj`; or give it with --crs")
    return None


def _stated_crs(attributes: Mapping[str, Any]) -> str | None:
    stated = next((attributes[key] for key in _CRS_KEYS if attributes.get(key)), None)
    if isinstance(stated, dict):  # GDAL offers several forms at once
        stated = stated.get("wkt") or stated.get("projjson") or stated.get("url") or stated
    if isinstance(stated, str) and stated.endswith("]"):
        return stated
    if stated is None and "grid_mapping_name" in attributes:
        import pyproj

        stated = pyproj.CRS.from_cf(dict(attributes)).to_wkt()
    return None if stated is None else as_wkt(stated)


def in_crs_units(
    x: Variable | None, y: Variable | None, crs: str | None
) -> tuple[Variable | None, Variable | None]:
    """Weather and ice grids count in kilometres, though their CRS is mostly in metres."""
    if x is None or y is None:
        return x, y
    units = {str(axis.attributes.get("units")).lower().removesuffix("s") for axis in (x, y)}
    # xarray keeps the unit when a user multiplies by 1000.
    if units - set(_KILOMETRES) or max(np.abs(axis.values).max() for axis in (x, y)) > _EQUATOR:
        return x, y
    metres = parse_crs(crs).linear_units_factor[1] if crs and parse_crs(crs).is_projected else 1
    factor = 1000 / metres
    return x._replace(data=x.values * factor), y._replace(data=y.values * factor)


def read_transform(
    attributes: Mapping[str, Any], x: Variable | None, y: Variable | None, pixels: Any
) -> Any:
    """The transform. Slicing leaves the stated one behind, so the coordinates win.

    `pixels` maps the array's pixels to those that the stated transform was written for.
    """
    from affine import Affine

    stated = _stated_transform(attributes)
    if x is None or y is None or (stated and (stated.b or stated.d)):
        return stated and stated @ pixels
    a, c = _axis(x.values, "x", (stated.a, stated.c) if stated else None)
    e, f = _axis(y.values, "y", (stated.e, stated.f) if stated else None)
    return Affine(a, 0, c, 0, e, f)


def slice_transform(columns: Variable | None, rows: Variable | None) -> Any:
    """From the pixels of a slice to those of the array that it was cut from."""
    from affine import Affine

    a, c = _axis(columns.values + 0.5, "column", (1, 0)) if columns else (1, 0)
    e, f = _axis(rows.values + 0.5, "row", (1, 0)) if rows else (1, 0)
    return Affine(a, 0, c, 0, e, f)


def _stated_transform(attributes: Mapping[str, Any]) -> Any:
    from affine import Affine

    if "GeoTransform" in attributes:
        return Affine.from_gdal(*map(float, attributes["GeoTransform"].split()))
    if "spatial:transform" not in attributes:
        return None
    transform = Affine(*attributes["spatial:transform"][:6])
    is_of_centres = attributes.get("spatial:registration") == "node"
    return transform @ Affine.translation(-0.5, -0.5) if is_of_centres else transform


def _axis(stored: Array, name: str, stated: tuple[float, float] | None) -> tuple[float, float]:
    """The step along an axis, and the edge of its first pixel."""
    centres = stored.astype(np.float64)
    # Degrees in float32 are rounded by a good part of a fine pixel.
    rounding = float(np.spacing(np.abs(stored).max())) if stored.dtype.kind == "f" else 0.0
    places = np.arange(len(centres)) + 0.5
    spanned = (centres[-1] - centres[0]) / (len(centres) - 1) if len(centres) > 1 else 1.0
    candidates = [stated, (stated[0], centres[0] - stated[0] / 2)] if stated else []
    for step, edge in [*candidates, (spanned, centres[0] - spanned / 2)]:
        tolerance = 0.01 * abs(step) + min(rounding, abs(step) / 2)
        if np.abs(edge + step * places - centres).max() < tolerance:
            return float(step), float(edge)
    raise InputError(
        f"the {name} coordinates are not evenly spaced, so they are not a grid; "
        "interpolate them onto one in xarray, or drop them"
    )
