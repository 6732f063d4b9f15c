"""A PNG preview: a picture to look at, not data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import specflow as sf
from specflow.engine import Chunk, Piece, Placed
from specflow.raster import bands_named, preview_bands, preview_png
from specflow_plugins.formats.pictures import RGB
from specflow_plugins.formats.tiff_credits import for_the_public


class PngWriter(sf.Writer):
    """A reduced, 8-bit sRGB preview, as `display` shows the raster."""

    name = "PNG"
    suffixes = (".png",)

    preview_size: int = sf.option(2048, "PNG: the most pixels along a side.", ge=1, le=16384)

    def plan(self, spec: sf.RasterSpec, name: str, side: int) -> sf.Sink:
        step = math.ceil(max(spec.height, spec.width) / self.preview_size)
        return _Preview(spec, name, (side, side), step=step)

    def recognises(self, path: Path) -> bool:
        from PIL import Image

        try:
            with Image.open(path, formats=["PNG"]) as old:
                # The previews of release 0.1 say nothing of themselves.
                is_bare = old.tile[0][3] == "RGBA" and old.info.keys() <= {"icc_profile"}
                return is_bare or old.info.get("Software", "").startswith("specflow")
        except (OSError, Image.DecompressionBombError):
            return False


@dataclass
class _Preview(sf.Sink):
    step: int = 1

    @property
    def _shape(self) -> tuple[int, int]:
        return math.ceil(self.spec.height / self.step), math.ceil(self.spec.width / self.step)

    @property
    def written(self) -> sf.RasterSpec:
        is_turned = self.spec.orientation > 4  # The picture is written upright.
        height, width = self._shape[::-1] if is_turned else self._shape
        bands = bands_named((*RGB, "alpha"))
        return sf.RasterSpec(bands=bands, height=height, width=width, dtype=np.dtype(np.uint8))

    @property
    def size(self) -> int:
        return self.spec.window.pixels // self.step**2 * (3 * self.spec.dtype.itemsize + 4)

    def encode(self, block: sf.Array, chunk: Chunk) -> list[Piece]:
        window, step = self.window(chunk), self.step
        kept = block[
            preview_bands(self.spec), -window.top % step :: step, -window.left % step :: step
        ]
        corner = math.ceil(window.top / step), math.ceil(window.left / step)
        return [Piece(f"{self.name}.pixels", kept.tobytes(), note=(*corner, *kept.shape[1:]))]

    def finish(self, folder: Path, chunks: Mapping[Chunk, Sequence[Placed]]) -> None:
        spec, count = self.spec, len(preview_bands(self.spec))
        reduced = np.empty((count, *self._shape), spec.dtype)
        for (placed,) in chunks.values():
            window = sf.Window(*placed.note)
            pixels = np.frombuffer(placed.load(folder), spec.dtype)
            reduced[:, window.rows, window.columns] = pixels.reshape(count, *window.shape)
        spec = spec.replace(credits=spec.credits and for_the_public(spec.credits))
        (folder / self.name).write_bytes(preview_png(spec, reduced))
