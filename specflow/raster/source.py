"""The contracts for sources of pixels, and for the readers that open them."""

import uuid
import weakref
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from specflow.arrays import Array
from specflow.errors import InputError
from specflow.identity import digest, file_stamp
from specflow.options import Options
from specflow.raster import handles
from specflow.raster.spec import RasterSpec
from specflow.raster.window import Window


class Source(ABC):
    """Pixels that can be read by window, from any thread or process. It must pickle."""

    spec: RasterSpec
    """The size, type, place and meaning of what `read` gives."""
    block_shape: tuple[int, int] = (1, 1)
    """The (height, width) of the blocks that are decoded whole; reads are aligned to them."""
    scratch: int = 0
    """Bytes a pixel that `read` works in, beyond its result, if it computes its pixels."""
    files: tuple[Path, ...] = ()
    """Every file that the pixels depend on, the one that the user named first."""
    opened_with: tuple[Any, ...] = ()
    """Set by the core: the reader's name and options, if the user chose any."""

    @abstractmethod
    def read(self, window: Window) -> Array:
        """The stored values in `window`, as (band, y, x) in `spec.dtype`."""

    def fingerprint(self) -> str:
        """Text that changes when the pixels may have. Without files, a job never resumes."""
        if not self.files:
            return uuid.uuid4().hex
        return digest([file_stamp(path) for path in self.files], self.spec, *self.opened_with)


class FileSource(Source):
    """A source that reads through a handle, which the core keeps from being shared."""

    @abstractmethod
    def open_handle(self) -> Any:
        """Open the file. The result needs a `close` method."""

    def handle(self) -> AbstractContextManager[Any]:
        """Borrow a handle for this thread: `with self.handle() as file: ...`."""
        fresh = object()
        owner = vars(self).setdefault("_handle_owner", fresh)
        if owner is fresh:
            weakref.finalize(self, handles.release, owner)
        return handles.borrow(owner, self.open_handle)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_handle_owner"}


class ArraySource(Source):
    """A NumPy or Dask array, or anything else that slices like one."""

    def __init__(self, array: Any, spec: RasterSpec) -> None:
        self.array = array
        self.spec = spec
        self.block_shape = getattr(array, "chunksize", (1, 1, 1))[1:]

    def read(self, window: Window) -> Array:
        return np.asarray(computed(self.array[:, window.rows, window.columns]), self.spec.dtype)


class Reader(ABC):
    """Opens one kind of file."""

    name: ClassVar[str]
    fallback: ClassVar[bool] = False
    """Tried only when no other reader accepts the file."""
    reads_urls: ClassVar[bool] = False
    """It is also offered URLs, each as a `specflow.remote.RemotePath`."""
    options: ClassVar[type[Options]] = Options
    """Fields that become options of every command and of `sf.open`, and keywords of `open`."""

    @abstractmethod
    def accepts(self, path: Path) -> bool:
        """Whether the file is of this kind, judged by its name or first bytes."""

    @abstractmethod
    def open(self, path: Path, *args: Any, **options: Any) -> Source:
        """Check the file and describe it, reading no pixels. Raise `InputError` if damaged."""

    def describe(self, path: Path) -> RasterSpec | None:
        """For `info`: the spec in a file that only describes pixels, such as a lone header."""
        return None

    def variables(self, path: Path) -> dict[str, str]:
        """For `info`: the name and the layout of each image, in a file that can hold several."""
        return {}


def as_pixels(values: Any) -> Array:
    """Values in memory as an array of a type that files can hold. Masked cells become NaN."""
    if np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(np.result_type(values.dtype, np.float32)), np.nan)
    array = np.asarray(values)
    return array.astype(pixel_type(array.dtype), copy=False)


def pixel_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type that files can hold such values in."""
    if dtype.kind == "c":
        raise InputError("complex pixels are not supported; save their magnitude or real part")
    held = {"bool": "uint8", "float16": "float32", "float128": "float64"}
    return np.dtype(held.get(dtype.name, dtype))


def computed(block: Any) -> Array:
    """A slice of a NumPy or Dask array, made on this thread, which is already a worker's."""
    is_lazy = hasattr(block, "compute")
    return np.asarray(block.compute(scheduler="synchronous") if is_lazy else block)
