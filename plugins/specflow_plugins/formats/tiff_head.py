"""The head of a GeoTIFF: its directories and tags, which come before every tile."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np

import specflow as sf
from specflow_plugins.formats.gdal_metadata import geotiff_of_one_pixel, palette
from specflow_plugins.formats.pictures import INKS, is_rgb
from specflow_plugins.formats.tiff_credits import DIRECTORIES, credit_tags, directory_bytes
from specflow_plugins.formats.tiff_seal import TILE_CHECKSUM, Seal, head_crc
from specflow_plugins.formats.tiff_tiles import TileCodec

_GDAL_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 42112, 42113, 50844)
_GDAL_NODATA, _ORIENTATION = 42113, 274
_TEXT = 2
_CLASSIC_LIMIT = 4e9
# GDAL knows a Cloud Optimized GeoTIFF by these lines. The space is room for it to write YES.
_COG_LAYOUT = (
    b"LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
    b"BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n "
)


@dataclass(kw_only=True)
class TiffLayout(sf.Sink):
    """A tiled TIFF, as far as its head describes it."""

    codec: TileCodec
    cog: bool

    @property
    def planes(self) -> int:
        """Viewers expect a picture or a COG interleaved. Other bands can be read one by one."""
        return 1 if self.cog or is_rgb(self.spec) else len(self.spec.bands)

    def blank_head(self) -> bytes:
        """The head at its final size, before the tiles have places."""
        import tifffile

        tiles = [self.planes * math.prod(self.grid(level)) for level in range(self.levels)]
        tile_bytes = math.prod(self.chunk_shape) * self.spec.pixel_bytes / self.planes
        is_big = sum(tiles) * (1.02 * tile_bytes + 64) > _CLASSIC_LIMIT
        settings, first = self._settings()
        with tifffile.TiffWriter(file := io.BytesIO(), bigtiff=is_big, byteorder="<") as tiff:
            tiff.filehandle.write(self._preamble())
            for level, count in enumerate(tiles):
                tiff.write(
                    repeat(b"", count),
                    shape=self._array_shape(level),
                    subfiletype=int(level > 0),
                    **(settings if level else settings | first),
                )
        head = self._amended(file.getvalue())
        checksums = 0 if self.codec.checks_itself else sum(tiles)
        head += bytes(checksums * TILE_CHECKSUM.itemsize)
        return Seal(head_size=len(head), tile_checksums=checksums).written_into(head)

    def _preamble(self) -> bytes:
        if not self.cog:
            return Seal().line()
        lines = _COG_LAYOUT + Seal().line()
        return b"GDAL_STRUCTURAL_METADATA_SIZE=%06d bytes\n" % len(lines) + lines

    def _array_shape(self, level: int) -> tuple[int, ...]:
        shape, bands = self.extent(level).shape, len(self.spec.bands)
        if bands == 1:
            return shape
        return (bands, *shape) if self.planes > 1 else (*shape, bands)

    def _settings(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """tifffile's settings for every level, and those for the first alone."""
        spec, compression, gdal_tags = self.spec, self.codec.compression, _gdal_tags(self.spec)
        turned = [(_ORIENTATION, "H", 1, spec.orientation)] if spec.orientation != 1 else []
        settings = {
            "dtype": spec.dtype,
            "tile": self.chunk_shape,
            # Only with a codec's name does tifffile accept tiles of no length.
            "compression": compression if compression in ("zstd", "jpeg") else "adobe_deflate",
            "predictor": self.codec.predictor,
            "metadata": None,
            "software": f"specflow {sf.__version__}",
            "extratags": [tag for tag in gdal_tags if tag[0] == _GDAL_NODATA] + turned,
            **_colour_settings(spec),
        }
        if len(spec.bands) > 1:
            settings["planarconfig"] = "separate" if self.planes > 1 else "contig"
        if compression == "jpeg":
            settings |= {"photometric": "ycbcr", "subsampling": (1, 1)}
        # tifffile refuses pointers to directories, so each goes in under the code before its own.
        pointers = [(code - 1, "I", 1, 0) for code in self._directories()]
        described = credit_tags(spec.credits) if spec.credits else []
        first: dict[str, Any] = {"extratags": gdal_tags + turned + pointers + described}
        if spec.resolution:
            first |= {"resolution": spec.resolution, "resolutionunit": "inch"}
        return settings, first

    def _directories(self) -> dict[int, Any]:
        entries = {code: getattr(self.spec.credits, name, ()) for name, code in DIRECTORIES.items()}
        return {code: each for code, each in entries.items() if each}

    def _amended(self, written: bytes) -> bytearray:
        """The head with what tifffile cannot write."""
        import tifffile

        head = bytearray(written + bytes(len(written) % 2))
        with tifffile.TiffFile(io.BytesIO(written)) as tiff:
            for page in (each.aspage() for each in tiff.pages):
                if self.codec.compression == "none":
                    _overwrite(head, page.tags["Compression"], 1)
                if self.codec.bits:
                    _overwrite(head, page.tags["BitsPerSample"], self.codec.bits)
            for code, entries in self._directories().items():
                pointer = tiff.pages.first.tags[code - 1]
                head[pointer.offset : pointer.offset + 2] = code.to_bytes(2, "little")
                _overwrite(head, pointer, len(head))
                head += directory_bytes(entries, tiff.tiff, len(head))
        return head


def sealed_head(blank: bytes, seal: Seal, tiles: Sequence[sf.Array]) -> bytes:
    """The finished head. Each level's `tiles` are rows of offset, length and CRC, in TIFF order."""
    import tifffile

    head = bytearray(blank)
    with tifffile.TiffFile(io.BytesIO(blank)) as tiff:
        pages = [page.aspage() for page in tiff.pages]
        for page, rows in zip(pages, tiles, strict=True):
            _overwrite(head, page.tags["TileOffsets"], rows[:, 0])
            _overwrite(head, page.tags["TileByteCounts"], rows[:, 1])
        if seal.tile_checksums:
            offsets, _, crcs = np.concatenate(tiles).T
            table = np.empty(len(offsets), TILE_CHECKSUM)
            table["offset"], table["crc"] = offsets, crcs
            head[-table.nbytes :] = table[np.argsort(offsets)].tobytes()
        crc = head_crc(head, pages)
    return Seal(seal.file_size, len(head), crc, seal.tile_checksums).written_into(head)


def _overwrite(head: bytearray, tag: Any, values: Any) -> None:
    np.frombuffer(head, "<" + tag.dataformat[-1], tag.count, tag.valueoffset)[:] = values


def _colour_settings(spec: sf.RasterSpec) -> dict[str, Any]:
    bands, profile = len(spec.bands), spec.icc_profile
    if is_rgb(spec) or (bands > 3 and profile and profile[16:20] == b"RGB "):
        # Left to itself, tifffile would tag a fourth band as alpha.
        return {"photometric": "rgb", "extrasamples": [0] * (bands - 3), "iccprofile": profile}
    if spec.band_names == INKS:
        return {"photometric": "separated", "iccprofile": profile}
    if (colours := palette(spec)) is not None:
        return {"photometric": "palette", "colormap": colours}
    return {"photometric": "minisblack", "iccprofile": profile if bands <= 2 else None}


def _gdal_tags(spec: sf.RasterSpec) -> list[tuple[Any, ...]]:
    """The georeferencing and metadata tags, as GDAL writes them."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(geotiff_of_one_pixel(spec))) as tiff:
        tags = [tag.astuple() for tag in tiff.pages.first.tags if tag.code in _GDAL_TAGS]
    # tifffile ends text with a NUL of its own.
    return [(c, kind, n, v.rstrip(b"\0") if kind == _TEXT else v) for c, kind, n, v, _ in tags]
