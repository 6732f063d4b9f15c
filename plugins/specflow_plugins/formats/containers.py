"""Files of named arrays: NetCDF, HDF5, MATLAB and NumPy."""

import dataclasses
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

import specflow as sf
from specflow.options import suggest
from specflow.raster import LabelledSource, Variable, axis_roles
from specflow_plugins.formats import container_metadata as metadata
from specflow_plugins.formats import stored_arrays
from specflow_plugins.formats.gdal import open_dataset
from specflow_plugins.formats.gdal_reader import GdalReader
from specflow_plugins.formats.hdf5 import hdf5_variables
from specflow_plugins.formats.magic import first_bytes
from specflow_plugins.formats.named_arrays import (
    ArrayOptions,
    as_bands,
    by_role,
    input_errors,
    several_images,
    shown,
    stated_roles,
)

# By a file's first bytes.
_KINDS: dict[bytes, Callable[[Path], dict[str, Variable]]] = {
    b"MATLAB 7.3": hdf5_variables,
    b"MATLAB 5": stored_arrays.matlab_variables,
    b"\x93NUMPY": stored_arrays.numpy_variables,
    b"CDF\1": stored_arrays.netcdf_variables,
    b"CDF\2": stored_arrays.netcdf_variables,
    b"\x89HDF": hdf5_variables,
}
_RASTERS_IN_HDF5 = (".kea", ".bag")
_LARGEST_BLOCK = 128 * 2**20
_SHORT_NAMES = {"longitude": "lon", "latitude": "lat"}


class ContainerReader(sf.Reader):
    """NetCDF, HDF5, MATLAB and NumPy files."""

    name = "arrays"
    options = ArrayOptions

    def accepts(self, path: Path) -> bool:
        return path.suffix.lower() not in _RASTERS_IN_HDF5 and bool(_kind(path))

    def variables(self, path: Path) -> dict[str, str]:
        try:
            container = Container(path)
        except sf.InputError:  # `open` says why, unless GDAL can read the file.
            return {}
        return {name: container.layout(name) for name in container.images}

    def open(
        self, path: Path, variable: Sequence[str] | None = None, axes: Sequence[str] | None = None
    ) -> sf.Source:
        may_be_map = not (variable or axes)
        # GDAL needs no extra to understand a map's projection.
        if may_be_map and _kind(path).startswith(b"CDF") and _is_map(path) and _suits_gdal(path):
            return GdalReader().open(path)
        try:
            container = Container(path)
            names = [container.find(name) for name in variable or ()] or [container.main_image()]
            with input_errors(f"{path} is damaged, or its metadata is not understood"):
                parts = [ContainerSource(container, name, axes) for name in names]
        except sf.InputError:
            if may_be_map and _is_map(path):
                return GdalReader().open(path)
            raise
        return as_bands(parts, names)


class Container:
    """The variables of a file, by their paths in it."""

    def __init__(self, path: Path) -> None:
        self.path, kind = path, _kind(path)
        with input_errors(f"{path} is damaged or cut short"):
            self.variables = _KINDS[kind](path)
        self.is_matlab = kind.startswith(b"MATLAB")
        # HDF5 lists the axes of a MATLAB array backwards; users know them as MATLAB shows them.
        self.as_shown = slice(None, None, -1 if kind == b"MATLAB 7.3" else 1)
        self.images = [name for name, each in self.variables.items() if _is_image(each)]

    def layout(self, name: str) -> str:
        image = self.variables[name]
        return shown(image.data.shape[self.as_shown], image.dimensions)

    def find(self, wanted: str) -> str:
        """The image with this path, or the only one whose path ends so."""
        if wanted.strip("/") in self.images:
            return wanted.strip("/")
        found = [name for name in self.images if _short_name(name) == _short_name(wanted)]
        if len(found) != 1 or "/" in wanted:
            hint = suggest(wanted, found or self.images)
            raise sf.OptionError(f"--variable {wanted} is not one image in {self.path}; {hint}")
        return found[0]

    def main_image(self) -> str:
        """A cube goes before the planes that come with it, and a group before those within it."""
        auxiliary = {"lon", "lat"}
        for each in self.variables.values():
            for key in ("coordinates", "bounds"):
                auxiliary.update(map(_short_name, str(each.attributes.get(key, "")).split()))
        ranks = {
            name: (_long_axes(self.variables[name]) < 3, name.count("/"))
            for name in self.images
            if _short_name(name) not in auxiliary
        }
        if not ranks:
            raise sf.InputError(
                f"{self.path} holds no image, which is an array of numbers with rows and columns"
                + ("; save it by itself, not in a struct or a cell" if self.is_matlab else "")
            )
        best = [name for name, rank in ranks.items() if rank == min(ranks.values())]
        if len(best) > 1:
            raise several_images(self.path, best)
        return best[0]

    def roles(
        self, name: str, axes: Sequence[str] | None, wavelengths: Variable | None
    ) -> list[str]:
        """Which of an image's axes are y, x and band."""
        image = self.variables[name]
        shape = image.data.shape[self.as_shown]
        if _long_axes(image) > 3:
            suits_gdal = _is_map(self.path, any_axes=True)
            raise sf.InputError(
                f"{name} in {self.path} is {self.layout(name)}, but an image has rows, columns "
                "and at most bands; select one in xarray, and pass that to sf.from_xarray"
                + ", or take every plane as a band with --reader gdal"
                * suits_gdal
            )
        if axes:
            return stated_roles(axes, shape)[self.as_shown]
        outline = Variable(image.dimensions[self.as_shown], np.broadcast_to(0, shape), {})
        coordinates = metadata.coordinates_of(name, self.variables)
        roles = metadata.evident_roles(outline, coordinates, wavelengths)
        if not roles and name.endswith("/Reflectance_Data"):
            roles = ["y", "x", "band"]
        if not roles and self.is_matlab and _suits_matlab(shape):
            roles = ["y", "x", "band"]
        if not roles:
            raise sf.OptionError(
                f"{self.path} does not tell which axes of {self.layout(name)} are rows, columns "
                "and bands; give --axes y,x,band if the bands come last, or --axes band,y,x "
                "(if a stage reads this file, first `run` it into a .tif that way)"
            )
        return roles[self.as_shown]


class ContainerSource(LabelledSource):
    def __init__(self, container: Container, name: str, axes: Sequence[str] | None) -> None:
        self.files = (container.path,)
        stored, variables = container.variables[name], container.variables
        lists = metadata.band_lists(name, variables)
        roles = container.roles(name, axes, lists.get("wavelength"))
        coordinates = by_role(metadata.coordinates_of(name, variables), stored.dimensions, roles)
        mapping = str(stored.attributes.get("grid_mapping"))
        if mapping in variables:  # Only its attributes count, whatever dimensions it was given.
            coordinates.setdefault(
                mapping, Variable((), np.zeros(()), variables[mapping].attributes)
            )
        count = stored.data.shape[roles.index("band")] if "band" in roles else None
        for kind, each in lists.items():
            if len(each.data) == count:
                coordinates[kind] = each._replace(dimensions=("band",))
        attributes, fields = metadata.neon_metadata(container.path, name, variables)
        image = Variable(tuple(roles), stored.data, {**stored.attributes, **attributes})
        super().__init__(image, coordinates)
        history = self.spec.history if "specflow" in stored.attributes else ()
        self.spec = self.spec.replace(**fields, history=history)
        if "good" in coordinates:
            flags = zip(self.spec.bands, coordinates["good"].values, strict=True)
            bands = tuple(dataclasses.replace(band, bad=not good) for band, good in flags)
            self.spec = self.spec.replace(bands=bands)
        self.valid_range = _valid_range(image, self.spec)
        if self.valid_range and self.spec.nodata is None:
            self._mark_outside(*self.valid_range)
        self._turn_north_up(stored.dimensions[roles.index("y")], coordinates.get("y"))
        if self.array.chunks:
            self._follow_chunks(self.array.chunks)
        self.array.order = self.axes

    def _mark_outside(self, low: float, high: float) -> None:
        """Without a fill value, a value that is not valid can stand for the others."""
        dtype = self.spec.dtype
        ends = (math.nan,) if dtype.kind == "f" else (np.iinfo(dtype).max, np.iinfo(dtype).min)
        nodata = next((end for end in ends if not low <= end <= high), None)
        self.spec = self.spec.replace(nodata=nodata)

    def _follow_chunks(self, chunks: Sequence[int]) -> None:
        block = chunks[self.axes[-2]], chunks[self.axes[-1]]
        is_large = math.prod(block) * self.spec.pixel_bytes > _LARGEST_BLOCK
        slab_bytes = chunks[0] * math.prod(self.array.shape[1:]) * self.array.dtype.itemsize
        if is_large and slab_bytes <= _LARGEST_BLOCK:
            self.array = stored_arrays.UnpackedArray(self.files[0], self.array, chunks[0])
        else:
            self.block_shape = block
            self.scratch = self.spec.pixel_bytes  # One chunk is held at a time, not all its bands.

    def _turn_north_up(self, name: str, y: Variable | None) -> None:
        """Many NetCDF maps run from south to north. GDAL turns them, so their grids are alike."""
        from affine import Affine

        spec = self.spec
        is_described = y and {"units", "standard_name", "axis"} & set(y.attributes)
        is_on_map = spec.crs or is_described or _short_name(name) == "lat"
        self.is_flipped = bool(is_on_map and spec.transform and spec.transform.e > 0)
        if self.is_flipped:
            self.spec = spec.replace(transform=spec.transform @ Affine(1, 0, 0, 0, -1, spec.height))

    def read(self, window: sf.Window) -> sf.Array:
        top = self.spec.height - window.bottom if self.is_flipped else window.top
        with input_errors(f"{self.files[0]} is damaged in {window}"):
            pixels = super().read(sf.Window(top, window.left, *window.shape))
        if self.valid_range and self.spec.nodata is not None:
            low, high = self.valid_range
            pixels[(pixels < low) | (pixels > high)] = self.spec.nodata
        return np.ascontiguousarray(pixels[:, ::-1]) if self.is_flipped else pixels


def _valid_range(image: Variable, spec: sf.RasterSpec) -> tuple[float, float] | None:
    """CF takes stored values outside it for missing. Ends of another type are in other units."""
    stated = image.attributes
    ends = stated.get("valid_min", -math.inf), stated.get("valid_max", math.inf)
    ends = stated.get("valid_range", ends)
    if np.shape(ends) != (2,):
        return None
    given = [end for end in ends if end not in (-math.inf, math.inf)]
    kinds = float if spec.dtype.kind == "f" else int
    if not (given and all(isinstance(end, kinds) for end in given)):
        return None
    low, high = ends
    if spec.dtype.kind != image.data.dtype.kind:  # `_Unsigned` holds for the ends too.
        low, high = (np.array(e).astype(spec.dtype).item() if e in given else e for e in ends)
    return (low, high) if low <= high else None


def _suits_matlab(shape: Sequence[int]) -> bool:
    """MATLAB's images have their bands last, but some scripts save a stack of planes."""
    if len(shape) != 3:
        return False
    return not (shape[0] != shape[1] == shape[2] or 3 * shape[0] < min(shape[1:]))


def _long_axes(variable: Variable) -> int:
    return sum(length > 1 for length in variable.data.shape)


def _is_image(variable: Variable) -> bool:
    is_placed = {"x", "y"} <= set(variable.dimensions)
    is_stored = isinstance(variable.data, stored_arrays.StoredArray)
    return is_stored and (_long_axes(variable) > 1 or is_placed)


def _short_name(name: str) -> str:
    last = name.rpartition("/")[2].lower()
    return _SHORT_NAMES.get(last, last)


def _kind(path: Path) -> bytes:
    return next(filter(first_bytes(path, 16).startswith, _KINDS), b"")


def _suits_gdal(path: Path) -> bool:
    """GDAL takes x before y for rows, and misses some wavelengths, limits and a second marker."""
    try:
        container = Container(path)
        name = container.main_image()
    except (sf.InputError, sf.OptionError):
        return True
    dimensions, _, attributes = container.variables[name]
    if "missing_value" in attributes and attributes["missing_value"] != attributes.get(
        "_FillValue"
    ):
        return False
    if {"valid_range", "valid_min", "valid_max"} & set(attributes):
        return False
    coordinates = metadata.coordinates_of(name, container.variables)
    units = [
        coordinates[axis].attributes.get("units") for axis in dimensions if axis in coordinates
    ]
    if any(str(unit).lower().startswith(("km", "kilomet")) for unit in units):
        return False  # Beside a WKT, GDAL takes them for metres.
    roles = axis_roles(dimensions, coordinates)
    lists = set(metadata.band_lists(name, container.variables))
    return roles[-2:] != ["x", "y"] and lists <= {"wavelength"} & set(dimensions)


def _is_map(path: Path, *, any_axes: bool = False) -> bool:
    """Whether GDAL finds one image on a map grid, whose bands lie along one axis or any."""
    from rasterio.errors import RasterioError

    try:
        with open_dataset(path) as dataset:
            # GDAL makes bands of the leading dimensions, even if those are the rows.
            leading = re.findall(r"[^{},]+", dataset.tags().get("NETCDF_DIM_EXTRA", ""))
            rows_lead = {"x", "y", "lat", "lon"} & set(map(_short_name, leading))
            if not dataset.count or dataset.transform.is_identity or rows_lead:
                return False
            last = dataset.tags(dataset.count)
            places = (f"NETCDF_DIM_{name}" for name in leading)
            return any_axes or sum(dataset.tags(1).get(at) != last.get(at) for at in places) < 2
    except RasterioError:
        return False
