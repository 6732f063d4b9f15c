"""A spec as the coordinates and attributes of a labelled array, by the CF conventions."""

import base64
import dataclasses
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from specflow.raster.spec import RasterSpec

CREDITS = {
    "creator_name": "creator",
    "license": "rights",
    "summary": "description",
    "date_created": "date",
    "instrument_make": "make",
    "instrument": "model",
}
"""Attributes, named as in the ACDD where it has a name, and the fields of `Credits`."""


class Variable(NamedTuple):
    """An array with named dimensions, as xarray, Zarr and NetCDF hold one."""

    dimensions: tuple[str, ...]
    data: Any
    """Anything with a shape and a dtype that slices like a NumPy array."""
    attributes: Mapping[str, Any]

    @property
    def values(self) -> Any:
        return np.atleast_1d(np.asarray(self.data[...]))


def cf_metadata(spec: RasterSpec) -> tuple[dict[str, Variable], dict[str, Any]]:
    """The coordinates and the attributes of a (band, y, x) array, apart from its nodata value."""
    coordinates = _place_coordinates(spec) | _band_coordinates(spec)
    own = {
        "version": 2,
        "annotations": json.loads(spec.annotations()),
        "bands": [dataclasses.asdict(band) for band in spec.bands],
        "icc_profile": spec.icc_profile and base64.b64encode(spec.icc_profile).decode(),
        "orientation": spec.orientation,
        "largest_code": spec.largest_code,
        "saturation_code": spec.saturation_code,
    }
    attributes = {"specflow": json.dumps(own), **flag_attributes(spec)}
    auxiliary = [name for name in coordinates if name not in ("band", "y", "x")]
    attributes["coordinates"] = " ".join([*auxiliary, "band"])  # see `is_recomputed`
    if spec.credits:
        texts = {name: getattr(spec.credits, field) for name, field in CREDITS.items()}
        attributes |= {name: text for name, text in texts.items() if text}
    if spec.is_scaled and "scale" not in coordinates:
        attributes |= {"scale_factor": spec.bands[0].scale, "add_offset": spec.bands[0].offset}
    return coordinates, attributes


def is_recomputed(image: Variable) -> bool:
    """Whether xarray has made new values of an array of ours.

    It keeps attributes through arithmetic, but then lists the coordinates afresh: in alphabetical
    order, and without "band" while that is a dimension.
    """
    listed = str(image.attributes.get("coordinates", "")).split()
    is_marked = "version" in json.loads(image.attributes.get("specflow", "{}"))
    is_our_list = listed[-1:] == ["band"] and (len(listed) > 1 or "band" in image.dimensions)
    return is_marked and not is_our_list


def flag_attributes(spec: RasterSpec) -> dict[str, Any]:
    if not spec.classes:
        return {}
    return {
        "flag_values": [category.value for category in spec.classes],
        "flag_meanings": " ".join("_".join(category.label.split()) for category in spec.classes),
        "class_names": [category.label for category in spec.classes],
    }


def _band_coordinates(spec: RasterSpec) -> dict[str, Variable]:
    numbers = np.arange(1, len(spec.bands) + 1, dtype=np.int32)
    coordinates = {"band": Variable(("band",), numbers, {})}
    if spec.wavelengths:
        coordinates["wavelength"] = Variable(("band",), np.array(spec.wavelengths), {"units": "nm"})
    if len({(band.scale, band.offset) for band in spec.bands}) > 1:
        # CF's scale_factor is one number; with these, values are `data * scale + offset`.
        for name in ("scale", "offset"):
            values = np.array([getattr(band, name) for band in spec.bands], float)
            coordinates[name] = Variable(("band",), values, {})
    return coordinates


def _place_coordinates(spec: RasterSpec) -> dict[str, Variable]:
    coordinates = {
        axis: Variable((axis,), centres, {"axis": axis.upper()})
        for axis, centres in spec.pixel_centres().items()
    }
    if spec.gcps or spec.rpcs or (spec.transform is not None and not coordinates):
        # These places cannot be given along the axes, so a slice must tell where it came from.
        coordinates["pixel_row"] = Variable(("y",), np.arange(spec.height, dtype=np.int32), {})
        coordinates["pixel_column"] = Variable(("x",), np.arange(spec.width, dtype=np.int32), {})
    if grid_mapping := spec.grid_mapping():
        coordinates["spatial_ref"] = Variable((), np.zeros((), np.int32), grid_mapping)
    return coordinates
