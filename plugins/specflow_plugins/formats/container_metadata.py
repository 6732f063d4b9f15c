"""What a file of arrays says of one of its images, in the terms that `LabelledSource` reads."""

from collections.abc import Mapping
from math import prod
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from specflow.raster import Variable, as_wkt, axis_roles
from specflow.tables import EnviHeader
from specflow_plugins.formats.envi_place import read_place

# Lists of one value for each band, under the names that NEON, EMIT and papers give them.
_BAND_LISTS = {
    "wavelength": ("wavelength", "wavelengths", "wl", "wvl", "wave", "lambda"),
    "fwhm": ("fwhm",),
    "good": ("good_wavelengths", "bbl"),
}
_NEON_PLACE = "Metadata/Coordinate_System"


def _nearest_first(name: str, variables: Mapping[str, Variable]) -> list[PurePosixPath]:
    """Every variable, by how many groups it shares with `name`, and then by its own depth."""
    groups = set(PurePosixPath(name).parents)
    paths = map(PurePosixPath, variables)
    return sorted(paths, key=lambda path: (-len(groups & set(path.parents)), len(path.parts)))


def coordinates_of(name: str, variables: Mapping[str, Variable]) -> dict[str, Variable]:
    """The scalars and vectors in the image's own group and in those above it."""
    groups = PurePosixPath(name).parents
    return {
        path.name: variables[str(path)]
        for path in _nearest_first(name, variables)[::-1]
        if path.parent in groups and len(variables[str(path)].dimensions) < 2
    }


def band_lists(name: str, variables: Mapping[str, Variable]) -> dict[str, Variable]:
    """Wavelengths and the like, from the image's attributes or any group, if they fit an axis."""
    image = variables[name]
    unit = {"units": image.attributes.get("wavelength_units")}
    listed = [(key, Variable((), np.array(each), unit)) for key, each in image.attributes.items()]
    paths = _nearest_first(name, variables)
    # A list beside another group's cube is that cube's, which may be of another sensor.
    taken = {path.parent for path in paths if len(variables[str(path)].data.shape) > 2}
    taken -= set(PurePosixPath(name).parents)
    listed += [(path.name, variables[str(path)]) for path in paths if path.parent not in taken]
    found: dict[str, Variable] = {}
    for kind, spellings in _BAND_LISTS.items():
        for key, each in listed:
            length = prod(each.data.shape)
            fits = length in each.data.shape and length in image.data.shape
            if key.lower() in spellings and fits and each.data.dtype.kind in "buif":
                attributes = {key.lower(): value for key, value in each.attributes.items()}
                found.setdefault(kind, Variable(each.dimensions, each.values.ravel(), attributes))
    return found


def evident_roles(
    image: Variable, coordinates: Mapping[str, Variable], wavelengths: Variable | None
) -> list[str] | None:
    """Which axes are y, x and band, if names, wavelengths or lengths of 1 tell."""
    shape, roles = image.data.shape, axis_roles(image.dimensions, coordinates)
    long = [axis for axis, length in enumerate(shape) if length > 1]
    if wavelengths and "band" not in roles and len(shape) > 2:
        fitting = [axis for axis in long if shape[axis] == len(wavelengths.data)]
        named = [axis for axis in fitting if (image.dimensions[axis],) == wavelengths.dimensions]
        if len(fitting := named or fitting) == 1 and not roles[fitting[0]]:
            roles[fitting[0]] = "band"
    missing = [role for role in ("y", "x") if role not in roles]
    free = [axis for axis in long if not roles[axis]]
    if missing and len(free) != len(missing):
        return None
    for axis, role in zip(free, missing or ["band"] * ("band" not in roles), strict=False):
        roles[axis] = role
    return roles


def neon_metadata(
    path: Path, name: str, variables: Mapping[str, Variable]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """NEON's own attributes as CF's, and the fields of a spec that its files state."""
    stated = variables[name].attributes
    attributes, fields = {"nodata": stated.get("Data_Ignore_Value")}, dict[str, Any]()
    if divisor := stated.get("Scale_Factor"):
        attributes["scale_factor"] = 1 / float(divisor)
    if name.endswith("/Reflectance_Data"):
        fields["quantity"] = "reflectance"
    for group in PurePosixPath(name).parents:
        if map_info := variables.get(str(group / _NEON_PLACE / "Map_Info")):
            place = read_place(EnviHeader(path, {"map info": [str(map_info.values[0])]}))
            fields |= {"crs": place["crs"], "transform": place["transform"], "capture": "ortho"}
        if code := variables.get(str(group / _NEON_PLACE / "EPSG Code")):
            fields["crs"] = as_wkt(int(code.values[0]))
    is_neon = "quantity" in fields or "transform" in fields
    return (attributes, fields) if is_neon else ({}, {})
