"""Tiled GeoTIFF. Directories come first, tiles are appended, and their places filled in last."""

import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise, product, repeat
from pathlib import Path
from typing import Any

import numpy as np

import specflow as sf
from specflow_plugins.formats.gdal import open_dataset, root_cause, write_metadata
from specflow_plugins.formats.pictures import (
    RENDER_FOR_SCREENS,
    check_profile_holds,
    is_rgb,
    is_srgb,
)
from specflow_plugins.formats.tiff_tiles import Compression, TileCodec

_GDAL_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 42112, 42113)
_GDAL_NODATA, _ORIENTATION = 42113, 274
_TEXT = 2
_CLASSIC_LIMIT = 4e9
_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


class GeoTiffWriter(sf.Writer):
    """Tiled GeoTIFF; BigTIFF when it may pass 4 GB."""

    name = "GeoTIFF"
    suffixes = (".tif", ".tiff")

    compress: Compression | None = sf.option(
        None, "GeoTIFF: the compression; by default deflate. jpeg loses detail, and nodata."
    )
    quality: int = sf.option(90, "GeoTIFF: the quality of JPEG tiles.", ge=1, le=100)
    iiif: bool = sf.option(
        False, "GeoTIFF: an 8-bit sRGB pyramid for IIIF servers; by default of JPEG tiles."
    )
    overviews: bool | None = sf.option(
        None, "Add a pyramid of halved images; by default only to a GeoTIFF class map."
    )
    cog: bool = sf.option(False, "GeoTIFF: lay it out as a Cloud Optimized GeoTIFF.")

    def plan(self, spec: sf.RasterSpec, name: str, side: int) -> sf.Sink:
        codec = TileCodec.of(spec, self._compression(spec), self.quality)
        if self.iiif or codec.compression == "jpeg":
            spec = spec.replace(bands=sf.bands_named(("red", "green", "blue")))
        if codec.compression == "jpeg":
            spec = spec.replace(nodata=None)  # the value would not survive, and others become it
        is_pyramid = self.cog or self.iiif
        if is_pyramid:
            side = 2 ** max(7, round(math.log2(side)))
        else:
            side = 16 * math.ceil(min(side, max(spec.height, spec.width)) / 16)
        wanted = is_pyramid or (bool(spec.classes) if self.overviews is None else self.overviews)
        levels = sf.pyramid_levels(spec, side if self.iiif else max(side, 256)) if wanted else 1
        return _GeoTiff(spec, name, (side, side), levels, codec=codec, cog=self.cog)

    def _compression(self, spec: sf.RasterSpec) -> Compression:
        """The one to use, if it and the layout suit the raster."""
        compression = self.compress or ("jpeg" if self.iiif else "deflate")
        check_profile_holds(spec)
        if (self.iiif or compression == "jpeg") and not is_srgb(spec):
            culprit = "--iiif" if self.iiif else "--compress jpeg"
            raise sf.OptionError(
                f"{culprit} needs 8-bit sRGB, or viewers would show wrong colours; "
                + RENDER_FOR_SCREENS
            )
        if compression == "jpeg" and self.cog:
            raise sf.OptionError("--cog would compress JPEG tiles twice; use --compress deflate")
        if compression != "jpeg" and "quality" in self.model_fields_set:
            raise sf.OptionError("--quality is for JPEG tiles; add --compress jpeg")
        return compression

    def recognises(self, path: Path) -> bool:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(4) in (*_MAGIC, b"")


@dataclass(kw_only=True)
class _GeoTiff(sf.Sink):
    codec: TileCodec
    cog: bool

    @property
    def companions(self) -> tuple[str, ...]:
        # Stale sidecars would override the new file's nodata, mask and overviews, or place it.
        sidecars = (self.name + suffix for suffix in (".aux.xml", ".ovr", ".msk"))
        return *sidecars, f"{Path(self.name).stem}.tfw"

    @property
    def _planes(self) -> int:
        """A picture's bands are interleaved, as viewers expect; others can be read one by one."""
        return 1 if is_rgb(self.spec) else len(self.spec.bands)

    @property
    def _staged_name(self) -> str:
        return f"{self.name}.tiled" if self.cog else self.name

    def start(self, folder: Path) -> None:
        import tifffile

        shared, first = self._tags()
        tiles = sum(math.prod(self.grid(level)) for level in range(self.levels))
        big = 1.02 * tiles * math.prod(self.chunk_shape) * self.spec.pixel_bytes > _CLASSIC_LIMIT
        with tifffile.TiffWriter(head := io.BytesIO(), bigtiff=big, byteorder="<") as tiff:
            for level in range(self.levels):
                shape = self.extent(level).shape
                planar = (self._planes, *shape) if self._planes > 1 else shape
                tiff.write(
                    repeat(b"", self._planes * math.prod(self.grid(level))),
                    shape=(*shape, 3) if is_rgb(self.spec) else planar,
                    subfiletype=int(level > 0),
                    **(shared | ({} if level else first)),
                )
        (path := folder / self._staged_name).touch()
        with path.open("r+b") as file:
            file.write(head.getbuffer())

    def _tags(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """tifffile's settings for every level, and those for the first alone."""
        spec, gdal_tags = self.spec, _gdal_tags(self.spec)
        turned = [(_ORIENTATION, "H", 1, spec.orientation)] if spec.orientation != 1 else []
        palette = _palette(spec)
        one_band = "minisblack" if palette is None else "palette"
        shared = {
            "dtype": spec.dtype,
            "tile": self.chunk_shape,
            # Even with no compression, a codec's name makes tifffile accept tiles of no length.
            "compression": "deflate"
            if self.codec.compression == "none"
            else self.codec.compression,
            "predictor": self.codec.predictor,
            "photometric": "rgb" if is_rgb(spec) else one_band,
            "planarconfig": "separate" if self._planes > 1 else None,
            "colormap": palette,
            "iccprofile": spec.icc_profile if is_rgb(spec) or len(spec.bands) == 1 else None,
            "metadata": None,
            "software": f"specflow {sf.__version__}",
            "extratags": [tag for tag in gdal_tags if tag[0] == _GDAL_NODATA] + turned,
        }
        if self.codec.compression == "jpeg":
            shared |= {"photometric": "ycbcr", "subsampling": (1, 1)}
        first: dict[str, Any] = {"extratags": gdal_tags + turned}
        if spec.resolution:
            first |= {"resolution": spec.resolution, "resolutionunit": "inch"}
        return shared, first

    def encode(self, block: sf.Array, chunk: sf.Chunk) -> list[sf.Piece]:
        if self.codec.compression == "jpeg":  # a step to black would ring into the picture
            lacking = np.subtract((3, *self.chunk_shape), block.shape)
            block = np.pad(block, [(0, count) for count in lacking], "edge")
        tiles = [self.codec.encode(plane) for plane in np.split(self.padded(block), self._planes)]
        return [sf.Piece(self._staged_name, b"".join(tiles), note=[len(tile) for tile in tiles])]

    def decode(self, pieces: Sequence[sf.Piece]) -> sf.Array:
        (piece,) = pieces
        shape = len(self.spec.bands) // self._planes, *self.chunk_shape
        tiles = (piece.data[a:b] for a, b in pairwise(accumulate(piece.note, initial=0)))
        return np.concatenate([self.codec.decode(tile, shape, self.spec.dtype) for tile in tiles])

    def finish(self, folder: Path, chunks: Mapping[sf.Chunk, Sequence[sf.Placed]]) -> None:
        import tifffile

        with tifffile.TiffFile(folder / self._staged_name, mode="r+") as tiff:
            for level, page in enumerate(tiff.pages):
                grid = product(*map(range, self.grid(level)))
                placed = [chunks[sf.Chunk(level, *place)][0] for place in grid]
                lengths = np.array([each.note for each in placed])
                offsets = lengths.cumsum(axis=1) - lengths + [[each.offset] for each in placed]
                tags = page.aspage().tags
                tags["TileOffsets"].overwrite(offsets.T.ravel().tolist())
                tags["TileByteCounts"].overwrite(lengths.T.ravel().tolist(), dtype="I")
                if self.codec.compression == "none":
                    tags["Compression"].overwrite(1)
        if self.cog:
            self._copy_as_cog(folder / self._staged_name, folder / self.name)
        if names := _category_names(self.spec):
            (folder / self.companions[0]).write_text(names, encoding="utf-8")

    def _copy_as_cog(self, tiled: Path, target: Path) -> None:
        import rasterio.shutil

        try:
            with open_dataset(tiled) as dataset:
                rasterio.shutil.copy(
                    dataset,
                    target,
                    driver="COG",
                    compress=self.codec.compression,
                    level=1,
                    predictor="yes" if self.codec.predictor else "no",
                    blocksize=self.chunk_shape[0],
                    overviews="force_use_existing",
                    bigtiff="if_safer",
                    copy_src_mdd="yes",
                )
            # GDAL does not always report a full disk, so every block is read back.
            for level in range(self.levels):
                with open_dataset(
                    target, "r", **({"overview_level": level - 1} if level else {})
                ) as copy:
                    for (row, column), window in copy.block_windows(1):
                        copy.block_size(1, row, column)
                        copy.read(window=window)
        except Exception as error:  # GDAL's own errors share no public base class
            raise sf.WriteError(
                f"cannot write {self.name} as a COG: {root_cause(error)}"
            ) from error
        tiled.unlink()


def _gdal_tags(spec: sf.RasterSpec) -> list[tuple[Any, ...]]:
    """The georeferencing and metadata tags, as GDAL writes them into a file of one pixel."""
    import tifffile
    from rasterio.io import MemoryFile

    profile = {"crs": spec.crs, "transform": spec.transform, "nodata": spec.nodata}
    size = {"width": 1, "height": 1, "count": len(spec.bands), "dtype": spec.dtype}
    with MemoryFile() as memory:
        with open_dataset(
            memory.name, "w", driver="GTiff", photometric="minisblack", **profile, **size
        ) as dataset:
            write_metadata(dataset, spec)
        written = bytes(memory.getbuffer())
    with tifffile.TiffFile(io.BytesIO(written)) as tiff:
        tags = [tag.astuple() for tag in tiff.pages.first.tags if tag.code in _GDAL_TAGS]
    # tifffile ends text with a NUL of its own.
    return [(c, kind, n, v.rstrip(b"\0") if kind == _TEXT else v) for c, kind, n, v, _ in tags]


def _palette(spec: sf.RasterSpec) -> sf.Array | None:
    if not spec.classes or len(spec.bands) > 1 or spec.dtype not in (np.uint8, np.uint16):
        return None
    palette = np.zeros((3, np.iinfo(spec.dtype).max + 1), np.uint16)
    for category in spec.classes:
        palette[:, category.value] = np.multiply(category.colour, 257)
    return palette


def _category_names(spec: sf.RasterSpec) -> str | None:
    """The sidecar from which GDAL and QGIS take class names; TIFF has no tag for them."""
    from xml.sax.saxutils import escape

    names = {category.value: category.name for category in spec.classes if category.name}
    if not names or not 0 <= min(names) <= max(names) < 2**16:
        return None
    shown = ("".join(filter(str.isprintable, names.get(v, ""))) for v in range(max(names) + 1))
    categories = "".join(f"<Category>{escape(name)}</Category>\n" for name in shown)
    return (
        f'<PAMDataset><PAMRasterBand band="1"><CategoryNames>\n{categories}'
        "</CategoryNames></PAMRasterBand></PAMDataset>\n"
    )
