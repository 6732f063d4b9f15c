"""Zarr. Workers write the chunk files themselves; the metadata follows when all are there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Literal

import numpy as np

import specflow as sf
from specflow.engine import Chunk, Piece, Placed, pyramid_levels, saving
from specflow_plugins.formats.zarr_layout import (
    BLOSC_HEADER,
    CHECKSUMS,
    CODEC,
    DIMENSIONS,
    RECORD,
    array_path,
    metadata_files,
    was_written_here,
)

# Noisy values barely shrink, yet compressing them takes longer than all the rest of a job. A chunk
# whose sample of lines shrinks by less than a quarter is stored as it is, in the same Blosc frame.
_POOR_RATIO = 0.75
_TRIAL_STEP = 61
_WORTH_A_TRIAL = 2**19
_AS_IT_IS = 0b0010_0010  # the flags for LZ4, and for data that was only copied


class ZarrWriter(sf.Writer):
    """A Zarr group that xarray, GDAL and OME-Zarr readers open."""

    name = "Zarr"
    suffixes = (".zarr",)
    grows = True
    writes_urls = True

    zarr_format: Literal[2, 3] = sf.option(2, "Zarr: the version. Many GDAL builds read only 2.")
    overviews: bool | None = sf.option(None, "Add a pyramid of halved images.")

    def plan(self, spec: sf.RasterSpec, name: str, side: int) -> sf.Sink:
        levels = pyramid_levels(spec, max(side, 256)) if self.overviews else 1
        height = width = side
        # A scanner's cube has small chunks, and is read and corrected faster in long runs.
        if spec.capture == "line" and len(spec.bands) >= 64 and 16 <= side <= 128 and levels == 1:
            height, width = side // 4, side * 4
        shape = height if spec.live else min(height, spec.height), min(width, spec.width)
        return _Zarr(spec, name, shape, levels, self.zarr_format)

    def recognises(self, path: Path) -> bool:
        return path.is_dir() and (_is_own_store(path) or not any(path.iterdir()))


def _is_own_store(path: Path) -> bool:
    """Whether specflow wrote this store, and nobody has added anything to it since."""
    import zarr

    try:
        array = zarr.open_array(folder := path / array_path(0), mode="r")
    except (KeyError, OSError, ValueError):
        return False
    own = {"data", "overviews", *DIMENSIONS, *str(array.attrs.get("coordinates", "")).split()}
    own |= {".zgroup", ".zattrs", ".zmetadata", "zarr.json", ".DS_Store"}
    return was_written_here(folder, array) and {member.name for member in path.iterdir()} <= own


@dataclass
class _Zarr(sf.Sink):
    version: Literal[2, 3] = 2

    shares_files = False

    def encode(self, block: sf.Array, chunk: Chunk) -> list[Piece]:
        key = f"{'c/' * (self.version == 3)}0/{chunk.row}/{chunk.column}"
        file, whole = f"{self.name}/{array_path(chunk.level)}/{key}", self.padded(block)
        if _would_shrink(whole):
            return [Piece(file, _compressed(whole), 0)]
        size, start = whole.nbytes, BLOSC_HEADER.size
        header = BLOSC_HEADER.pack(2, 1, _AS_IT_IS, whole.itemsize, size, 2**16, start + size)
        data = whole.reshape(-1).view(np.uint8).data
        return [Piece(file, header, 0), Piece(file, data, start)]

    def decode(self, pieces: Sequence[Piece]) -> sf.Array:
        import imagecodecs

        data = imagecodecs.blosc_decode(b"".join(piece.data for piece in pieces), numthreads=1)
        return np.frombuffer(data, self.spec.dtype).reshape(-1, *self.chunk_shape)

    def finish(self, folder: Path, chunks: Mapping[Chunk, Sequence[Placed]]) -> None:
        self._record_checksums(folder / self.name, chunks)
        for key, data in metadata_files(self, self.version).items():
            # A live output is read while this is repeated, so each file is replaced at once.
            with saving(folder / self.name / key, overwrite=True) as temporary:
                temporary.write_bytes(data)

    def _record_checksums(self, store: Path, chunks: Mapping[Chunk, Sequence[Placed]]) -> None:
        """The core has summed each piece for its journal, so this reads no pixels."""
        for level, of_level in groupby(chunks, key=lambda chunk: chunk.level):
            path = store / array_path(level) / CHECKSUMS
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            with path.open("r+b") as file:
                for chunk in of_level:
                    first, *rest = chunks[chunk]
                    file.seek((chunk.row * self.grid(level)[1] + chunk.column) * RECORD.size)
                    after = rest[0].checksum if rest else 0
                    file.write(RECORD.pack(first.length, first.checksum, after))


def _would_shrink(block: sf.Array) -> bool:
    if block.nbytes <= _WORTH_A_TRIAL:
        return True
    trial = np.ascontiguousarray(block.reshape(-1, block.shape[-1])[::_TRIAL_STEP])
    return len(_compressed(trial)) <= _POOR_RATIO * trial.nbytes


def _compressed(block: sf.Array) -> bytes:
    import imagecodecs

    settings = {"compressor": CODEC["cname"], "shuffle": 1, "typesize": block.itemsize}
    data: bytes = imagecodecs.blosc_encode(block, CODEC["clevel"], numthreads=1, **settings)
    return data
