"""Zarr arrays whose chunks are checked as they are read.

Blosc has no checksum and trusts the lengths in its header, so a cut chunk decodes to wrong values
or crashes it. GDAL reads no checksum that goes with Blosc, so ours are in a file beside the chunks.
"""

import asyncio
import math
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from imagecodecs import deflate_crc32
from zarr.storage import LocalStore

import specflow as sf
from specflow_plugins.formats.zarr_layout import BLOSC_HEADER, CHECKSUMS, RECORD

_ABSENT = 2**64 - 1  # in the index of a shard


def open_checked(folder: Path) -> Any:
    """The array in `folder`, to read."""
    return zarr.open_array(_CheckedStore(folder), mode="r")


class _CheckedStore(LocalStore):
    def __init__(self, root: Path, *, read_only: bool = True) -> None:
        super().__init__(root, read_only=read_only)
        array: Any = zarr.open_array(root, mode="r")
        self.grid = array.cdata_shape
        self.has_checksums = (root / CHECKSUMS).exists()
        last = array.compressors[-1] if array.compressors else None
        self.is_blosc = "Blosc" in type(last).__name__ and not array.shards
        # An index at the end of a shard is lost with any cut, which zarr notices itself.
        self.index_entries = 0
        if array.shards:
            sharding = array.metadata.codecs[0].to_dict()["configuration"]
            if sharding.get("index_location") == "start":
                self.index_entries = math.prod(array.shards) // math.prod(array.chunks)

    async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Any:
        found = await super().get(key, prototype, byte_range)
        if key[-1].isdigit() or key == "c":
            data = None if found is None else found.as_numpy_array().data
            if self.has_checksums:
                await asyncio.to_thread(self._compare, key, data)
            elif data is not None and self._is_cut(key, data):
                raise sf.InputError(f"{self.root / key} is damaged or cut short; copy it again")
        return found

    def _is_cut(self, key: str, data: memoryview) -> bool:
        if self.is_blosc:
            return len(data) < BLOSC_HEADER.size or BLOSC_HEADER.unpack_from(data)[-1] != len(data)
        if self.index_entries and data:
            file = self.root / key
            with file.open("rb") as shard:
                index = np.frombuffer(shard.read(16 * self.index_entries), "<u8").reshape(-1, 2)
            return bool((index[index[:, 0] != _ABSENT].sum(axis=1) > file.stat().st_size).any())
        return not data

    def _compare(self, key: str, data: memoryview | None) -> None:
        row, column = map(int, key.split("/")[-2:])
        with (self.root / CHECKSUMS).open("rb") as file:
            file.seek((row * self.grid[-1] + column) * RECORD.size)
            split, *stated = RECORD.unpack(file.read(RECORD.size).ljust(RECORD.size, b"\0"))
        parts = (data[:split], data[split:]) if data else ()
        if [deflate_crc32(part) if part else 0 for part in parts] != stated:
            raise sf.InputError(
                f"{self.root / key} is damaged: it does not match its checksum. Copy the store "
                f"again; or, if you changed it in place, delete {self.root / CHECKSUMS}"
            )
