"""Images that cannot be read by window, unpacked once into a temporary file."""

import copy
import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from io import FileIO
from pathlib import Path
from typing import Any

import numpy as np

import specflow as sf
from specflow.errors import WriteError
from specflow_plugins.formats.flat_file import FlatLayout

_STRIP_BYTES = 4 * 2**20


Lines = Callable[[Any], Iterator[sf.Array]]
"""Gives a source's pixels from top to bottom, in blocks of its full width."""


def read_lines(source: sf.Source) -> Iterator[sf.Array]:
    spec, block_height = source.spec, source.block_shape[0]
    blocks = max(1, _STRIP_BYTES // (block_height * spec.width * spec.pixel_bytes))
    decoder = copy.copy(source)  # Its handle, with the decoder's buffers, goes when it does.
    return map(decoder.read, spec.window.split((blocks * block_height, spec.width)))


class Spool:
    """A temporary file that lasts as long as this object."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.path: Path | None = None

    def filled_from(self, origin: Path, blocks: Callable[[], Iterator[sf.Array]]) -> Path:
        with self.lock:
            if self.path is None:
                try:
                    self.path = self._write(blocks())
                except OSError as error:
                    raise WriteError(
                        f"cannot unpack {origin} into {tempfile.gettempdir()}: "
                        f"{error.strerror}; set TMPDIR to a folder with room"
                    ) from error
            return self.path

    def _write(self, blocks: Iterator[sf.Array]) -> Path:
        descriptor, name = tempfile.mkstemp(".bil", "specflow-")
        weakref.finalize(self, Path(name).unlink, missing_ok=True)
        with os.fdopen(descriptor, "wb") as file:
            for block in blocks:
                for line in block.transpose(1, 0, 2):
                    file.write(np.ascontiguousarray(line).data)
        return Path(name)


class SpooledSource(sf.FileSource):
    """A source that is read from top to bottom once in each process, when first needed."""

    def __init__(self, sequential: sf.Source, lines: Lines = read_lines) -> None:
        self.sequential, self.lines = sequential, lines
        self.spec, self.files = sequential.spec, sequential.files
        self.block_shape = 1, self.spec.width

    def open_handle(self) -> FileIO:
        spool = vars(self).setdefault("_spool", Spool())
        return FileIO(spool.filled_from(self.files[0], lambda: self.lines(self.sequential)))

    def read(self, window: sf.Window) -> sf.Array:
        with self.handle() as file:
            return FlatLayout(self.spec.shape, self.spec.dtype).read(file, window)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_spool"}
