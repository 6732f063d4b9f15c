"""A labelled array as a source: one from xarray, or from a file of named variables such as Zarr.

Standard metadata wins over specflow's own attribute, which other programs copy but never update.
"""

import base64
import dataclasses
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from specflow.arrays import Array
from specflow.errors import InputError, notify
from specflow.raster.cf import CREDITS, Variable, flag_attributes, is_recomputed
from specflow.raster.cf_bands import read_bands
from specflow.raster.cf_place import in_crs_units, read_crs, read_transform, slice_transform
from specflow.raster.credits import Credits
from specflow.raster.metadata import Band, Category, class_colour
from specflow.raster.source import Source, computed, pixel_type
from specflow.raster.spec import RasterSpec
from specflow.raster.window import Window

_AXIS_NAMES = {
    "y": "y lat latitude row line northing downtrack scanline projection_y_coordinate",
    "x": "x lon longitude col column sample easting crosstrack projection_x_coordinate",
    "band": "band wavelength wl wvl channel c radiation_wavelength",
}
_SAMPLE_SIDE = 64


class LabelledSource(Source):
    """An array with named dimensions in any order, described by CF or GeoZarr metadata."""

    clipped: Array | None = None
    """The value in each band that marks a saturated cell."""

    def __init__(
        self, image: Variable, coordinates: Mapping[str, Variable], *, as_stored: bool = False
    ) -> None:
        """`as_stored` says that no arithmetic has been done on the values since they were saved."""
        self.array = image.data
        self.axes = _raster_axes(axis_roles(image.dimensions, coordinates), self.array.shape)
        count, height, width = (1, *(self.array.shape[axis] for axis in self.axes))[-3:]
        dtype = _stated_type(image)
        markers = _nodata_values(image, dtype)
        nodata, self.other_nodata = next(iter(markers), None), markers[1:]
        # Plain bands come first, so that the limits are checked before anything is allocated.
        bands = (Band(),) * min(count, 10**6)
        spec = RasterSpec(bands=bands, height=height, width=width, dtype=dtype, nodata=nodata)
        *band, y, x = (image.dimensions[axis] for axis in self.axes)
        own = json.loads(image.attributes.get("specflow", "{}"))
        written = [Band(**each) for each in own.get("bands", ())]
        bands = read_bands(count, _along(coordinates, band), image.attributes, written)
        spec = _with_own_metadata(spec.replace(bands=bands), own, written)
        spec = _with_credits(_with_flags(spec, image.attributes), image.attributes)
        self.spec = _with_place(spec, image.attributes, coordinates, y, x)

        if is_recomputed(image):
            self.spec = self.spec.edited_elsewhere()
        by_band = spec.is_scaled and ("scale" in coordinates or "scales" in image.attributes)
        if by_band and dtype.kind == "f" and not as_stored and self._is_decoded():
            self.spec = self.spec.replace(bands=self.spec.signature.bands)
        # xarray decodes the integer that marks clipped cells as if it were a value.
        if dtype.kind == "f" and (code := own.get("saturation_code")):
            applied = [Band()] if self.spec.is_scaled else bands if by_band else written[:1]
            self.clipped = np.array([[[code * each.scale + each.offset]] for each in applied])

    def read(self, window: Window) -> Array:
        index: list[int | slice] = [0] * len(self.array.shape)
        for axis, part in zip(
            self.axes[::-1], (window.columns, window.rows, slice(None)), strict=False
        ):
            index[axis] = part
        block = computed(self.array[tuple(index)])
        if sorted(self.axes) != list(self.axes):  # even an idle view would be copied for stages
            block = block.transpose(np.argsort(np.argsort(self.axes)))
        pixels = np.ascontiguousarray(block if block.ndim == 3 else block[None], self.spec.dtype)
        if self.other_nodata:
            marker = self.spec.dtype.type(self.spec.nodata)
            pixels = np.where(np.isin(pixels, self.other_nodata), marker, pixels)
        if self.clipped is not None:
            pixels = np.where(
                np.isclose(pixels, self.clipped, 1e-6, 0), RasterSpec.SATURATED, pixels
            )
        return pixels

    def _is_decoded(self) -> bool:
        """Whether the scales by band have been applied. Their labels stay behind either way."""
        spec, side = self.spec, _SAMPLE_SIDE
        scales, offsets = np.array([(each.scale, each.offset) for each in spec.bands]).T
        for top in range(0, spec.height, max(side, spec.height // 16)):
            window = Window(top, top * spec.width // spec.height, side, side)
            block = self.read(window.intersect(spec.window))
            valid = ~spec.missing(block)
            if not valid.any():
                continue
            if not (block[valid] % 1).any():
                return False
            codes = ((block.T - offsets) / scales).T[valid]
            if np.abs(codes - codes.round()).max() < 0.05:
                return True
            break
        raise InputError(
            "the array has a scale for each band, and its values do not tell whether that has been "
            "applied; in xarray, apply it if it has not, and drop the coordinates `scale` and "
            "`offset`, or the attributes `scales` and `offsets`"
        )


def axis_roles(dimensions: Sequence[str], coordinates: Mapping[str, Variable]) -> list[str]:
    """For each dimension, "y", "x", "band" or "", as its name or its coordinate tells."""
    roles: list[str] = []
    for name in dimensions:
        stated = coordinates[name].attributes if name in coordinates else {}
        clues = (name, stated.get("axis"), stated.get("standard_name"))
        words = {str(clue).lower().removesuffix("s") for clue in clues}
        fitting = (role for role, names in _AXIS_NAMES.items() if words & set(names.split()))
        roles.append(next((role for role in fitting if role not in roles), ""))
    along = coordinates["wavelength"].dimensions if "wavelength" in coordinates else ()
    if "band" not in roles and len(dimensions) > 2 and len(along) == 1 and along[0]:
        pairs = zip(dimensions, roles, strict=True)
        roles = [role or ("band" if name == along[0] else "") for name, role in pairs]
    return roles


def _raster_axes(roles: Sequence[str], shape: Sequence[int]) -> tuple[int, ...]:
    """The positions of (band,) y and x. Where the names do not tell, that is their order."""

    def named(role: str) -> list[int]:
        return [roles.index(role)] if role in roles else []

    plane = named("y") + named("x")
    if len(plane) < 2:
        known, plane = plane, [axis for axis in range(len(shape)) if axis not in named("band")][-2:]
        if named("x") == plane[:1] or named("y") == plane[1:]:
            plane.reverse()
        elif any(axis not in plane and shape[axis] > 1 for axis in known):
            raise InputError(
                f"only {roles[known[0]]} is known among the array's axes; name the others, with "
                "--axes for a file, or by renaming them y, x and band in xarray"
            )
    others = [axis for axis in range(len(shape)) if axis not in plane]
    long = [axis for axis in others if shape[axis] != 1]
    if len(plane) < 2 or len(long) > 1:
        raise InputError(
            f"an image has rows, columns and at most bands, but this array is {tuple(shape)}; "
            "select an image from it in xarray, and pass that to sf.from_xarray"
        )
    return *(long or named("band") or others)[:1], *plane


def _along(coordinates: Mapping[str, Variable], band: Sequence[str]) -> dict[str, Variable]:
    """The coordinates of the bands, with their labels as "band". A single band's are scalars."""
    found = {name: each for name, each in coordinates.items() if each.dimensions == tuple(band)}
    return ({"band": found[band[0]]} if band and band[0] in found else {}) | found


def _stated_type(image: Variable) -> np.dtype[Any]:
    dtype = np.dtype(image.data.dtype)
    # NetCDF 3 has signed types only, so an attribute says how to take them.
    kind = {"true": "u", "false": "i"}.get(str(image.attributes.get("_Unsigned")).lower())
    if kind and dtype.kind in "iu":
        return np.dtype(f"{kind}{dtype.itemsize}")
    return pixel_type(dtype)


def _nodata_values(image: Variable, dtype: np.dtype[Any]) -> list[float]:
    """Each value that marks missing data, as pixels of `dtype` would hold it."""
    markers = [
        float(marker)
        for key in ("_FillValue", "missing_value", "nodata")
        if image.attributes.get(key) is not None
        for marker in np.ravel(image.attributes[key])
    ]
    stored = np.dtype(image.data.dtype)
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            held = np.array(markers).astype(stored).tolist()
        return list(dict.fromkeys(math.nan if math.isnan(each) else each for each in held))
    limits = np.iinfo(dtype)
    whole = [marker for marker in markers if marker.is_integer()]
    if stored.kind != dtype.kind:
        whole = [(marker - limits.min) % 2**limits.bits + limits.min for marker in whole]
    return list(dict.fromkeys(each for each in whole if limits.min <= each <= float(limits.max)))


def _with_place(
    spec: RasterSpec,
    attributes: Mapping[str, Any],
    coordinates: Mapping[str, Variable],
    y: str,
    x: str,
) -> RasterSpec:
    def numbers(name: str, dimension: str) -> Variable | None:
        found = coordinates.get(name)
        is_axis = found and found.dimensions == (dimension,) and found.data.dtype.kind in "uif"
        return found if is_axis else None

    # CF also allows the form "crs: x y".
    name = str(attributes.get("grid_mapping", "spatial_ref")).partition(":")[0]
    grid_mapping = coordinates[name].attributes if name in coordinates else {}
    pixels = slice_transform(numbers("pixel_column", x), numbers("pixel_row", y))
    if (pixels.a, pixels.e) == (1, 1):
        spec = spec.cropped(Window(round(pixels.f), round(pixels.c), spec.height, spec.width))
    elif spec.gcps or spec.rpcs:
        notify("the array was thinned or flipped, so its GCPs and RPCs no longer hold")
        spec = spec.replace(gcps=None, rpcs=None)
    crs = read_crs(grid_mapping, attributes)
    across, down = in_crs_units(numbers(x, x), numbers(y, y), crs)
    transform = read_transform({**attributes, **grid_mapping}, across, down, pixels)
    return spec.replace(crs=crs, transform=transform)


def _with_own_metadata(
    spec: RasterSpec, own: Mapping[str, Any], written: Sequence[Band]
) -> RasterSpec:
    if not own:
        return spec
    # The annotations know bands by their position, which may have changed.
    spec = spec.with_annotations(json.dumps(own.get("annotations", own))).replace(bands=spec.bands)
    if spec.dtype.kind == "f":  # xarray turns integers that have nodata into floats
        spec = spec.replace(full_scale=spec.full_scale or own.get("largest_code"))
    # A profile describes its own channels, in their order.
    if own.get("icc_profile") and _identities(spec.bands) == _identities(written):
        spec = spec.replace(icc_profile=base64.b64decode(own["icc_profile"]))
    return spec.replace(orientation=own.get("orientation", 1))


def _with_credits(spec: RasterSpec, attributes: Mapping[str, Any]) -> RasterSpec:
    stated: dict[str, Any] = {
        field: str(attributes[name]) for name, field in CREDITS.items() if name in attributes
    }
    if not stated:
        return spec
    return spec.replace(credits=dataclasses.replace(spec.credits or Credits(), **stated))


def _identities(bands: Sequence[Band]) -> list[tuple[str | None, float | None]]:
    return [(band.name, band.wavelength) for band in bands]


def _with_flags(spec: RasterSpec, attributes: Mapping[str, Any]) -> RasterSpec:
    """The classes that CF's flags list. With masks they are bits, and not classes."""
    values = np.ravel(attributes.get("flag_values", ())).tolist()
    meanings = str(attributes.get("flag_meanings", "")).split()
    if not values or len(values) != len(meanings) or "flag_masks" in attributes:
        return spec
    written = flag_attributes(spec)
    if (values, " ".join(meanings)) == (written.get("flag_values"), written.get("flag_meanings")):
        return spec
    colours = {category.value: category.colour for category in spec.classes}
    classes = tuple(
        Category(int(value), meaning, colours.get(value, class_colour(index)))
        for index, (value, meaning) in enumerate(zip(values, meanings, strict=True))
    )
    return spec.replace(quantity="class", classes=classes)
