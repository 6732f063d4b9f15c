"""Uncompressed pixels in a file, read by position."""

from dataclasses import dataclass
from io import FileIO
from typing import Any

import numpy as np

import specflow as sf

_SEEK_BYTES = 8 * 2**10  # a shorter gap is quicker to read than to step over
_CACHED_BYTES = 2**19


@dataclass(frozen=True)
class FlatLayout:
    """Where the values of a (band, y, x) cube lie in a file."""

    shape: tuple[int, int, int]
    dtype: np.dtype[Any]
    interleave: str = "bil"
    offset: int = 0

    def read(self, file: FileIO, window: sf.Window) -> sf.Array:
        """A window in native byte order. From BIL it is a view, which stages copy by the chunk."""
        bands, height, width = self.shape
        if self.interleave == "bil":
            runs = np.empty((window.height * bands, window.width), self.dtype)
            self._read_runs(file, window.top * bands * width + window.left, width, runs)
            block = runs.reshape(window.height, bands, window.width).transpose(1, 0, 2)
        else:
            block = np.empty((bands, *window.shape), self.dtype)
            if self.interleave == "bip":
                self.read_pixels(file, window, block)
            else:
                for band, runs in enumerate(block):
                    start = (band * height + window.top) * width + window.left
                    self._read_runs(file, start, width, runs)
        if self.dtype.isnative:
            return block
        return block.byteswap(inplace=True).view(self.dtype.newbyteorder("="))

    def read_pixels(self, file: FileIO, window: sf.Window, block: sf.Array) -> None:
        """BIP into `block`, a few lines at a time, to transpose them in the processor's cache."""
        bands, _, width = self.shape
        lines = max(1, _CACHED_BYTES // block[:, 0].nbytes)
        for part in window.split((lines, window.width)):
            runs = np.empty((part.height, part.width * bands), self.dtype)
            self._read_runs(file, (part.top * width + part.left) * bands, width * bands, runs)
            block[:, part.within(window).rows] = runs.reshape(*part.shape, -1).transpose(2, 0, 1)

    def _read_runs(self, file: FileIO, start: int, stride: int, runs: sf.Array) -> None:
        """Fill each row of `runs` from values that begin `stride` apart."""
        count, length = runs.shape
        size = self.dtype.itemsize
        if stride == length:
            self._read_into(file, start, runs)
        elif (stride - length) * size >= _SEEK_BYTES:
            for index, run in enumerate(runs):
                self._read_into(file, start + index * stride, run)
        else:
            step = min(count, max(1, _CACHED_BYTES // (stride * size)))
            whole = np.empty((step, stride), self.dtype)
            for index in range(0, count, step):
                part = runs[index : index + step]
                span = whole.reshape(-1)[: (len(part) - 1) * stride + length]
                self._read_into(file, start + index * stride, span)
                part[:] = whole[: len(part), :length]

    def _read_into(self, file: FileIO, start: int, values: sf.Array) -> None:
        file.seek(self.offset + start * self.dtype.itemsize)
        unfilled = values.reshape(-1).view(np.uint8).data
        while unfilled:
            if not (count := file.readinto(unfilled)):
                raise sf.InputError(f"{file.name} was cut short while it was being read")
            unfilled = unfilled[count:]
