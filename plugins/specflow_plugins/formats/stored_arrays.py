"""The arrays in NumPy, MATLAB 5 and classic NetCDF files, each read only when it is sliced."""

import itertools
import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import specflow as sf
from specflow.raster import Variable
from specflow_plugins.formats.lengths import check_netcdf_length, require_length
from specflow_plugins.formats.spool import Spool

Box = tuple[slice, ...]

# What NetCDF puts in cells that were never written. Its bytes have no such value.
_NETCDF_FILLS = {
    "i2": 1 - 2**15,
    "i4": 1 - 2**31,
    "i8": 2 - 2**63,
    "u2": 2**16 - 1,
    "u4": 2**32 - 1,
    "u8": 2**64 - 2,
    **dict.fromkeys(["f4", "f8"], 9.969209968386869e36),
}
_CACHED_BYTES = 2**17
_MATLAB_NUMBERS = ("double", "single", "logical", "int", "uint")
_loading = threading.Lock()


class StoredArray(ABC):
    """An array in a file, which pickles without its values."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunks: tuple[int, ...] | None = None
    """The shape of the pieces that are decoded whole."""
    order: Sequence[int] = ()
    """The axes that should come last in the memory of a slice, which saves transposing it later."""

    @abstractmethod
    def fill(self, box: Box, out: sf.Array) -> None:
        """Copy the values in `box` to `out`."""

    def __getitem__(self, index: Any) -> sf.Array:
        index = (slice(None),) * len(self.shape) if index is ... else index
        box = tuple(
            slice(*part.indices(length)[:2]) if isinstance(part, slice) else slice(part, part + 1)
            for part, length in zip(index, self.shape, strict=True)
        )
        order = [*(axis for axis in range(len(box)) if axis not in self.order), *self.order]
        out = np.empty([box[axis].stop - box[axis].start for axis in order], self.dtype)
        out = out.transpose(np.argsort(order))
        self.fill(box, out)
        return out[tuple(slice(None) if isinstance(part, slice) else 0 for part in index)]


def pieces(box: Box, chunks: Sequence[int]) -> Iterator[tuple[tuple[int, ...], Box, Box]]:
    """Each chunk that meets `box`: its corner, and their overlap within it and within the box."""
    starts = (range(p.start - p.start % n, p.stop, n) for p, n in zip(box, chunks, strict=True))
    for corner in itertools.product(*starts):
        in_chunk, in_box = [], []
        for part, start, length in zip(box, corner, chunks, strict=True):
            low, high = max(part.start, start), min(part.stop, start + length)
            in_chunk.append(slice(low - start, high - start))
            in_box.append(slice(low - part.start, high - part.start))
        yield corner, tuple(in_chunk), tuple(in_box)


class MappedArray(StoredArray):
    """Uncompressed values. The file is mapped for one read at a time, so its pages are let go."""

    def __init__(
        self,
        path: Path,
        offset: int,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        strides: tuple[int, ...] | None = None,
    ) -> None:
        self.path, self.offset, self.shape, self.strides = path.absolute(), offset, shape, strides
        self.stored_type, self.dtype = dtype, dtype.newbyteorder("=")

    def fill(self, box: Box, out: sf.Array) -> None:
        file = np.memmap(self.path, mode="r")
        values = np.ndarray(self.shape, self.stored_type, file, self.offset, self.strides)[box]
        # A few lines at a time, so that they are transposed within the processor's cache.
        slowest = int(np.argmax(np.where(np.array(values.shape) > 1, values.strides, 0)))
        values, out = values.swapaxes(0, slowest), out.swapaxes(0, slowest)
        step = max(1, _CACHED_BYTES // values[0].nbytes)
        is_transposed = np.argmin(values.strides) != np.argmin(out.strides)
        for start in range(0, len(values), step):
            lines = values[start : start + step]
            # Reading them in the file's order first lets the processor fetch ahead.
            out[start : start + step] = lines.copy("K") if is_transposed else lines


class UnpackedArray(StoredArray):
    """Compressed planes, which every window would decode, unpacked once into a temporary file."""

    def __init__(self, path: Path, packed: StoredArray, planes: int) -> None:
        self.path, self.packed, self.planes = path, packed, planes
        self.shape, self.dtype = packed.shape, packed.dtype

    def fill(self, box: Box, out: sf.Array) -> None:
        file = vars(self).setdefault("_spool", Spool()).filled_from(self.path, self._slabs)
        MappedArray(file, 0, self.shape, self.dtype).fill(box, out)

    def _slabs(self) -> Iterator[sf.Array]:
        whole = [slice(None)] * (len(self.shape) - 1)
        for start in range(0, self.shape[0], self.planes):
            yield self.packed[(slice(start, start + self.planes), *whole)].reshape(1, 1, -1)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_spool"}


class MatlabArray(StoredArray):
    """Version 5 compresses a variable as one stream, so it is loaded whole, once in a process."""

    def __init__(self, path: Path, name: str, shape: tuple[int, ...]) -> None:
        self.path, self.name, self.shape = path.absolute(), name, shape
        self.loaded: sf.Array | None = None

    @property
    def dtype(self) -> np.dtype[Any]:  # type: ignore[override]
        return self._values().dtype.newbyteorder("=")

    def fill(self, box: Box, out: sf.Array) -> None:
        out[...] = self._values()[box]

    def _values(self) -> sf.Array:
        from scipy.io import loadmat

        with _loading:
            if self.loaded is None:
                self.loaded = loadmat(str(self.path), variable_names=[self.name])[self.name]
            return self.loaded

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"loaded": None}


def unnamed(array: Any) -> Variable:
    return Variable(("",) * len(array.shape), array, {})


def plain_attributes(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Attributes as Python's own numbers, text and lists."""

    def plain(value: Any) -> Any:
        items = np.ravel(value).tolist()
        items = [each.decode(errors="replace") if type(each) is bytes else each for each in items]
        return items[0] if len(items) == 1 else items

    return {name: plain(value) for name, value in attributes.items()}


def with_netcdf_fill(attributes: dict[str, Any], dtype: np.dtype[Any]) -> dict[str, Any]:
    """A variable that states no fill value has its type's, after any other markers."""
    fill = _NETCDF_FILLS.get(dtype.str[1:])
    if fill is None or {"_FillValue", "specflow"} & set(attributes):  # Ours state their nodata.
        return attributes
    return attributes | {"nodata": [*np.ravel(attributes.get("nodata", [])), fill]}


def is_matlab_number(matlab_class: str) -> bool:
    return matlab_class.startswith(_MATLAB_NUMBERS)


def numpy_variables(path: Path) -> dict[str, Variable]:
    from numpy.lib import format as npy

    with path.open("rb") as file:
        is_first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, is_fortran, dtype = read_header(file)
        offset = file.tell()
    if dtype.kind not in "buifc":
        return {}
    require_length(path, offset + math.prod(shape) * dtype.itemsize)
    strides = tuple(dtype.itemsize * math.prod(shape[:axis]) for axis in range(len(shape)))
    array = MappedArray(path, offset, shape, dtype, strides if is_fortran else None)
    return {"array": unnamed(array)}


def matlab_variables(path: Path) -> dict[str, Variable]:
    from scipy.io import whosmat

    return {
        name: unnamed(MatlabArray(path, name, shape))
        for name, shape, matlab_class in whosmat(str(path))
        if is_matlab_number(matlab_class)
    }


def netcdf_variables(path: Path) -> dict[str, Variable]:
    from scipy.io import netcdf_file

    check_netcdf_length(path)
    with netcdf_file(path, mmap=True) as file:
        return {name: _netcdf_variable(path, each) for name, each in file.variables.items()}


def _netcdf_variable(path: Path, variable: Any) -> Variable:
    """SciPy gives a view of its own mapping of the file, which tells where the values lie."""
    view = whole = variable.data
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    if view.ndim < 2 or view.dtype.kind == "S":
        data: Any = view.astype(view.dtype.newbyteorder("="))
    else:
        offset = view.ctypes.data - whole.ctypes.data
        data = MappedArray(path, offset, view.shape, view.dtype, view.strides)
    attributes = with_netcdf_fill(plain_attributes(variable._attributes), view.dtype)
    return Variable(variable.dimensions, data, attributes)
