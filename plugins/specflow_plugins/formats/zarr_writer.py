"""Zarr. Workers write the chunk files themselves; the metadata follows when all are there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

import specflow as sf
from specflow_plugins.formats.zarr_layout import CODEC, array_path, is_zarr, metadata_files

# Noisy values barely shrink, yet compressing them takes longer than all the rest of a job. A chunk
# whose sample of lines shrinks by less than a quarter is stored as it is, in the same Blosc frame.
_POOR_RATIO = 0.75
_TRIAL_STEP = 32
_WORTH_A_TRIAL = 2**19


class ZarrWriter(sf.Writer):
    """A Zarr group that xarray, GDAL and OME-Zarr readers open."""

    name = "Zarr"
    suffixes = (".zarr",)
    grows = True

    zarr_format: Literal[2, 3] = sf.option(2, "Zarr: the version. Many GDAL builds read only 2.")
    overviews: bool | None = sf.option(None, "Add a pyramid of halved images.")

    def plan(self, spec: sf.RasterSpec, name: str, side: int) -> sf.Sink:
        levels = sf.pyramid_levels(spec, max(side, 256)) if self.overviews else 1
        shape = side if spec.live else min(side, spec.height), min(side, spec.width)
        return _Zarr(spec, name, shape, levels, self.zarr_format)

    def recognises(self, path: Path) -> bool:
        return is_zarr(path) or (path.is_dir() and not any(path.iterdir()))


@dataclass
class _Zarr(sf.Sink):
    version: Literal[2, 3] = 2

    shares_files = False

    def encode(self, block: sf.Array, chunk: sf.Chunk) -> list[sf.Piece]:
        level = CODEC["clevel"]
        if block.nbytes > _WORTH_A_TRIAL:
            trial = np.ascontiguousarray(block[:, ::_TRIAL_STEP])
            is_padded = block.shape[1:] != self.chunk_shape
            if len(_blosc(trial, level)) > _POOR_RATIO * trial.nbytes and not is_padded:
                level = 0
        data = _blosc(self.padded(block), level)
        key = f"{'c/' * (self.version == 3)}0/{chunk.row}/{chunk.column}"
        return [sf.Piece(f"{self.name}/{array_path(chunk.level)}/{key}", data, offset=0)]

    def decode(self, pieces: Sequence[sf.Piece]) -> sf.Array:
        import imagecodecs

        data = imagecodecs.blosc_decode(pieces[0].data, numthreads=1)
        return np.frombuffer(data, self.spec.dtype).reshape(-1, *self.chunk_shape)

    def finish(self, folder: Path, chunks: Mapping[sf.Chunk, Sequence[sf.Placed]]) -> None:
        for key, data in metadata_files(self, self.version).items():
            # A live output is read while this is repeated, so each file is replaced at once.
            with sf.saving(folder / self.name / key, overwrite=True) as temporary:
                temporary.write_bytes(data)


def _blosc(block: sf.Array, level: int) -> bytes:
    import imagecodecs

    settings = {"compressor": CODEC["cname"], "shuffle": 1, "typesize": block.itemsize}
    data: bytes = imagecodecs.blosc_encode(block, level, numthreads=1, **settings)
    return data
