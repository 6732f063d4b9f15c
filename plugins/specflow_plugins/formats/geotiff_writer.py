"""Tiled GeoTIFF. Directories come first, tiles are appended, and their places filled in last."""

import dataclasses
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise, product
from pathlib import Path
from typing import BinaryIO, Self

import numpy as np

import specflow as sf
from specflow.engine import Chunk, Piece, Placed, pyramid_levels
from specflow.raster import bands_named, for_screens, is_srgb
from specflow_plugins.formats import pictures
from specflow_plugins.formats.gdal_metadata import sidecar_text
from specflow_plugins.formats.tiff_blocks import open_tiff
from specflow_plugins.formats.tiff_credits import for_the_public
from specflow_plugins.formats.tiff_head import TiffLayout, sealed_head
from specflow_plugins.formats.tiff_seal import Seal
from specflow_plugins.formats.tiff_tags import TIFF_ERRORS, is_tiff
from specflow_plugins.formats.tiff_tiles import Compression, TileCodec, crc32


class GeoTiffWriter(sf.Writer):
    """Tiled GeoTIFF; BigTIFF when it may pass 4 GB."""

    name = "GeoTIFF"
    suffixes = (".tif", ".tiff")
    writes_urls = True

    compress: Compression | None = sf.option(
        None, "GeoTIFF: the compression; by default deflate. jpeg loses detail, and nodata."
    )
    quality: int = sf.option(90, "GeoTIFF: the quality of JPEG tiles.", ge=1, le=100)
    iiif: bool = sf.option(
        False, "GeoTIFF: an 8-bit sRGB pyramid for IIIF servers, as `display` shows the raster."
    )
    overviews: bool | None = sf.option(
        None, "Add a pyramid of halved images; by default only to a GeoTIFF class map."
    )
    cog: bool = sf.option(False, "GeoTIFF: lay it out as a Cloud Optimized GeoTIFF.")

    def adapted(self, spec: sf.RasterSpec) -> tuple[Self, list[sf.Stage]]:
        if not self.iiif or is_srgb(spec):
            return self, []
        compress = self.compress or ("deflate" if spec.classes else None)
        return self.model_copy(update={"compress": compress}), [for_screens(spec)]

    def default_dtype(self, spec: sf.RasterSpec) -> str | None:
        """A picture's codes that a stage made floats are codes again: viewers take 1.0 as white."""
        is_picture = spec.icc_profile or spec.tone == "encoded"
        if is_picture and spec.dtype.kind == "f" and (spec.full_scale or 1) > 1:
            return None if spec.is_scaled else "uint8" if spec.full_scale == 255 else "uint16"
        return None

    def plan(self, spec: sf.RasterSpec, name: str, side: int) -> sf.Sink:
        pictures.check_profile_holds(spec)
        compression = self.compress or ("jpeg" if self.iiif else "deflate")
        if compression != "jpeg" and "quality" in self.model_fields_set:
            raise sf.OptionError("--quality is for JPEG tiles; add --compress jpeg")
        if self.iiif or compression == "jpeg":
            spec = self._access_copy(spec, compression)
        side, levels = self._pyramid(spec, side)
        codec = TileCodec.of(spec, compression, self.quality)
        return _GeoTiff(spec, name, (side, side), levels, codec=codec, cog=self.cog)

    def _access_copy(self, spec: sf.RasterSpec, compression: Compression) -> sf.RasterSpec:
        """The spec of a picture for screens and for the public."""
        if not is_srgb(spec):
            raise sf.OptionError(
                f"{'--iiif' if self.iiif else '--compress jpeg'} needs 8-bit sRGB, or viewers "
                f"would show wrong colours; put `! display` last, with no --dtype"
            )
        return spec.replace(
            bands=bands_named(pictures.RGB),
            credits=spec.credits and for_the_public(spec.credits),
            # JPEG would change the marker, and turn other values into it.
            nodata=None if compression == "jpeg" else spec.nodata,
        )

    def _pyramid(self, spec: sf.RasterSpec, side: int) -> tuple[int, int]:
        """The side of a tile, and the number of levels."""
        if self.cog or self.iiif:
            side = 2 ** max(7, round(math.log2(side)))
            return side, pyramid_levels(spec, side if self.iiif else max(side, 256))
        side = 16 * math.ceil(min(side, max(spec.height, spec.width)) / 16)
        has_overviews = bool(spec.classes) if self.overviews is None else self.overviews
        return side, pyramid_levels(spec, max(side, 256)) if has_overviews else 1

    def recognises(self, path: Path) -> bool:
        if not is_tiff(path):
            return False
        if Seal.of(path):
            return True
        try:
            with open_tiff(path) as tiff:  # Release 0.1 had no seal.
                return bool(tiff.pages.first.software.startswith("specflow 0.1"))
        except TIFF_ERRORS:
            return False


@dataclass(kw_only=True)
class _GeoTiff(TiffLayout):
    """A piece holds one tile for each plane. Its note is their lengths, and then their CRCs."""

    @property
    def companions(self) -> tuple[str, ...]:
        # Stale sidecars would override the new file's nodata, mask and overviews, or place it.
        sidecars = (self.name + suffix for suffix in (".aux.xml", ".ovr", ".msk"))
        return *sidecars, f"{Path(self.name).stem}.tfw"

    @property
    def _staged_name(self) -> str:
        return f"{self.name}.tiled" if self.cog else self.name

    def start(self, folder: Path) -> None:
        (path := folder / self._staged_name).touch()
        with path.open("r+b") as file:
            file.write(self.blank_head())

    def encode(self, block: sf.Array, chunk: Chunk) -> list[Piece]:
        if self.codec.compression == "jpeg":  # A step to black would ring into the picture.
            lacking = np.subtract((3, *self.chunk_shape), block.shape)
            block = np.pad(block, [(0, count) for count in lacking], "edge")
        tiles = [self.codec.encode(plane) for plane in np.split(self.padded(block), self.planes)]
        crcs = [0 if self.codec.checks_itself else crc32(tile) for tile in tiles]
        return [Piece(self._staged_name, b"".join(tiles), note=[*map(len, tiles), *crcs])]

    def decode(self, pieces: Sequence[Piece]) -> sf.Array:
        (piece,) = pieces
        shape = len(self.spec.bands) // self.planes, *self.chunk_shape
        edges = pairwise(accumulate(piece.note[: self.planes], initial=0))
        tiles = (piece.data[start:end] for start, end in edges)
        return np.concatenate([self.codec.decode(tile, shape, self.spec.dtype) for tile in tiles])

    def finish(self, folder: Path, chunks: Mapping[Chunk, Sequence[Placed]]) -> None:
        staged, target = folder / self._staged_name, folder / self.name
        seal = Seal.of(staged)
        assert seal, "`start` wrote one"
        tiles = [self._tiles_of(level, chunks) for level in range(self.levels)]
        with staged.open("rb") as source, target.open("wb" if self.cog else "r+b") as file:
            blank = source.read(seal.head_size)
            if self.cog:
                file.write(blank)
                for rows in reversed(tiles):
                    _copy_for_cog(source, file, rows)
            seal = dataclasses.replace(seal, file_size=file.seek(0, os.SEEK_END))
            file.seek(0)
            file.write(sealed_head(blank, seal, tiles))
        if self.cog:
            staged.unlink()
        if sidecar := sidecar_text(self.spec):
            (folder / f"{self.name}.aux.xml").write_text(sidecar, encoding="utf-8")

    def _tiles_of(self, level: int, chunks: Mapping[Chunk, Sequence[Placed]]) -> sf.Array:
        """A row of offset, length and CRC for each tile, plane by plane as a TIFF lists them."""
        grid = product(*map(range, self.grid(level)))
        placed = [chunks[Chunk(level, *place)][0] for place in grid]
        lengths, crcs = np.split(np.array([each.note for each in placed]), 2, axis=1)
        offsets = lengths.cumsum(axis=1) - lengths + [[each.offset] for each in placed]
        return np.stack([offsets.T.ravel(), lengths.T.ravel(), crcs.T.ravel()], axis=1)


def _copy_for_cog(source: BinaryIO, target: BinaryIO, tiles: sf.Array) -> None:
    """Append each tile between the leader and trailer that GDAL expects, and note its place."""
    for row in tiles:
        source.seek(row[0])
        tile = source.read(row[1])
        target.write(len(tile).to_bytes(4, "little"))
        row[0] = target.tell()
        target.write(tile + tile[-4:])
