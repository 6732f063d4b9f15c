"""The arrays in HDF5 files, which NetCDF 4 and MATLAB 7.3 files are too."""

import importlib
import math
from pathlib import Path
from typing import Any

import numpy as np

import specflow as sf
from specflow.raster import Variable
from specflow_plugins.formats.stored_arrays import (
    Box,
    MappedArray,
    StoredArray,
    is_matlab_number,
    pieces,
    plain_attributes,
    with_netcdf_fill,
)

_DEFLATE, _SHUFFLE = 1, 2
_DECODED_HERE: tuple[list[int], ...] = ([], [_DEFLATE], [_SHUFFLE], [_SHUFFLE, _DEFLATE])
_LONGEST_COORDINATE = 2**22
_LINKS = ("DIMENSION_LIST", "REFERENCE_LIST")


class Hdf5Array(StoredArray):
    """h5py lets one thread in at a time, so it fetches chunks, which are decoded outside it."""

    def __init__(self, path: Path, dataset: Any) -> None:
        self.path, self.name = path.absolute(), dataset.name
        self.shape, self.chunks = dataset.shape, dataset.chunks
        self.stored_type, self.dtype = dataset.dtype, dataset.dtype.newbyteorder("=")
        self.is_elsewhere = bool(dataset.external or dataset.is_virtual)
        settings = dataset.id.get_create_plist()
        self.filters = [settings.get_filter(n)[0] for n in range(settings.get_nfilters())]
        self.is_plain = self.filters in _DECODED_HERE and _is_as_in_numpy(dataset)

    def fill(self, box: Box, out: sf.Array) -> None:
        if self.is_elsewhere:  # HDF5 would fill in for a file that is missing
            raise sf.InputError(f"{self.path} keeps {self.name} in other files; open those")
        h5py = _library("h5py", self.path)
        if not all(map(h5py.h5z.filter_avail, self.filters)):
            _library("hdf5plugin", self.path)
        with h5py.File(self.path) as file:
            dataset = file[self.name]
            if not (self.chunks and self.is_plain):
                out[...] = dataset[box]
                return
            for corner, in_chunk, in_box in pieces(box, self.chunks):
                out[in_box] = self._chunk(dataset, corner, self.chunks)[in_chunk]

    def _chunk(self, dataset: Any, corner: tuple[int, ...], shape: tuple[int, ...]) -> Any:
        from imagecodecs import deflate_decode

        try:
            skipped_filters, stored = dataset.id.read_direct_chunk(corner)
        except (RuntimeError, OSError, ValueError, MemoryError):  # It may never have been written.
            skipped_filters = True
        if skipped_filters:
            return dataset[tuple(slice(at, at + n) for at, n in zip(corner, shape, strict=True))]
        if _DEFLATE in self.filters:
            stored = deflate_decode(stored, out=math.prod(shape) * self.dtype.itemsize)
        values = np.frombuffer(stored, np.uint8)
        if _SHUFFLE in self.filters:
            values = _unshuffled(values.reshape(self.dtype.itemsize, -1))
        return values.view(self.stored_type).reshape(shape)


def _unshuffled(planes: sf.Array) -> sf.Array:
    """Values from planes of their first bytes, second bytes and so on, by shifts for speed."""
    words = planes[-1].astype(f"<u{len(planes)}")
    for plane in planes[-2::-1]:
        words <<= 8
        words |= plane
    return np.asarray(words)


def _is_as_in_numpy(dataset: Any) -> bool:
    """HDF5 also has numbers with padding bits, which only it can convert."""
    from h5py import h5t

    return bool(
        dataset.dtype.itemsize <= 8 and dataset.id.get_type() == h5t.py_create(dataset.dtype)
    )


def _library(name: str, path: Path) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise sf.InputError(
            f"{path} is stored as HDF5, which needs pip install 'specflow-imaging[hdf5]'"
        ) from None


def hdf5_variables(path: Path) -> dict[str, Variable]:
    """The datasets of every group, by their paths. Links to other files are not followed."""
    h5py, found = _library("h5py", path), {}

    def visit(name: str, item: Any) -> None:
        is_data = isinstance(item, h5py.Dataset) and item.size and not name.startswith("#")
        if is_data and (variable := _variable(path, item)):
            found[name] = variable

    with h5py.File(path) as file:
        file.visititems(visit)
    return found


def _variable(path: Path, dataset: Any) -> Variable | None:
    attributes = plain_attributes({k: dataset.attrs[k] for k in dataset.attrs if k not in _LINKS})
    is_bare_dimension = str(attributes.get("NAME")).startswith("This is a netCDF dimension")
    if is_bare_dimension or not is_matlab_number(attributes.get("MATLAB_class", "double")):
        return None
    if (data := _data(path, dataset)) is None:
        return None
    # Older NetCDF libraries do not sign their files, but they attach dimensions.
    if "_NCProperties" in dataset.file.attrs or (dataset.fillvalue and any(dataset.dims)):
        attributes = with_netcdf_fill(attributes, dataset.dtype)
    if dataset.is_scale and dataset.ndim == 1:
        names = [dataset.name]
    else:
        names = [axis[0].name if len(axis) else axis.label for axis in dataset.dims]
    return Variable(tuple(name.rpartition("/")[2] for name in names), data, attributes)


def _data(path: Path, dataset: Any) -> Any:
    """Coordinates and text are read at once, and images when they are sliced."""
    from h5py import check_string_dtype

    is_small = dataset.ndim < 2 and dataset.size <= _LONGEST_COORDINATE
    if is_small and check_string_dtype(dataset.dtype):
        return np.asarray(dataset.asstr("utf-8", "replace")[()], str)
    if dataset.dtype.kind not in "buifc":
        return None
    if dataset.id.get_offset() and dataset.id.get_storage_size() and _is_as_in_numpy(dataset):
        array: Any = MappedArray(path, dataset.id.get_offset(), dataset.shape, dataset.dtype)
    else:
        array = Hdf5Array(path, dataset)
    if not dataset.ndim:
        return np.asarray(dataset[()])
    return array[...] if is_small else array
