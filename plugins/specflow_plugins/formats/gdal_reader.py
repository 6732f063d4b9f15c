"""Anything that rasterio opens."""

import copy
import dataclasses
import math
from pathlib import Path
from typing import Any

import numpy as np

import specflow as sf
from specflow_plugins.formats.deflate_check import DeflateCheck
from specflow_plugins.formats.envi_reader import EnviReader
from specflow_plugins.formats.gdal import open_dataset, read_spec, root_cause
from specflow_plugins.formats.picture_tags import inspect_jpeg, inspect_png
from specflow_plugins.formats.spool import SpooledSource
from specflow_plugins.formats.tiff_blocks import TiffSource
from specflow_plugins.formats.tiff_tags import TiffPage, inspect_tiff, with_camera_band
from specflow_plugins.formats.vrt import inspect_vrt, is_vrt

# Otherwise GDAL fills in what it cannot decode, and says nothing.
_STRICT = {
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,
    "VRT_NUM_THREADS": 1,  # its own threads race for the pixels where resampled sources meet
}
_PICTURES = {"PNG": inspect_png, "JPEG": inspect_jpeg}
_WORTH_SPOOLING = 2**20


class GdalSource(sf.FileSource):
    def __init__(self, path: Path) -> None:
        from rasterio.enums import MaskFlags

        self.name = str(path.absolute())
        self.files, blocks = inspect_vrt(path) if is_vrt(path) else ((path,), None)
        with self.open_handle() as dataset:
            if not dataset.count:
                inside = ", ".join(dataset.subdatasets[:5]) or "nothing"
                raise sf.InputError(f"{path} has no bands of its own; it holds {inside}")
            self.driver = dataset.driver
            self.colours = tuple(colour.name for colour in dataset.colorinterp)
            self.spec = read_spec(dataset)
            self.block_shape = dataset.block_shapes[0]
            self.files += tuple(filter(Path.exists, map(Path, dataset.files[1:])))
            # A mask band, or a marker that differs by band, cannot be said with one nodata value.
            self.masked = dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]
            self.masked |= len(set(map(str, dataset.nodatavals))) > 1
        own = filter(Path.is_file, self.files)
        self.blocks = blocks or DeflateCheck(self.spec.window.shape, own)
        if self.masked:
            floats = {"dtype": self.spec.float_dtype, "nodata": math.nan}
            self.spec = self.spec.replace(full_scale=self.spec.largest_code, **floats)

    def open_handle(self) -> Any:
        from rasterio.errors import RasterioError

        try:
            return open_dataset(self.name)
        except RasterioError as error:
            raise sf.InputError(
                f"{self.files[0]} is not a raster, or is damaged or cut short: {root_cause(error)}"
            ) from error

    def read(self, window: sf.Window) -> sf.Array:
        from rasterio import Env
        from rasterio.errors import RasterioError

        self.blocks.check((window.top, window.left, window.bottom, window.right))
        ranges = (window.top, window.bottom), (window.left, window.right)
        block = np.empty((len(self.spec.bands), *window.shape), self.spec.dtype)
        try:
            with self.handle() as dataset, Env(**_STRICT):
                if len(set(dataset.dtypes)) == 1:
                    dataset.read(window=ranges, out=block)
                else:
                    for index, band in enumerate(block, start=1):
                        dataset.read(index, window=ranges, out=band)
                if self.masked:
                    block[dataset.read_masks(window=ranges) == 0] = np.nan
                    block[block == np.array(dataset.nodatavals, block.dtype)[:, None, None]] = (
                        np.nan
                    )
        except RasterioError as error:
            raise sf.InputError(
                f"{self.files[0]} is damaged or cut short in {window}: {root_cause(error)}"
            ) from error
        return block


class GdalReader(sf.Reader):
    """TIFF, PNG, JPEG, VRT, JPEG 2000 and GDAL's other formats."""

    name = "gdal"
    fallback = True

    def accepts(self, path: Path) -> bool:
        return not path.is_dir() or (path / "hdr.adf").exists()  # an ArcInfo grid is a folder

    def open(self, path: Path) -> sf.Source:
        source = GdalSource(path)
        if source.driver == "ENVI":  # a data file with an unusual suffix
            return EnviReader().open(path)
        if source.driver == "GTiff":
            return _tiff(source)
        if source.driver == "EHdr":
            _check_length(source)
        if source.driver in _PICTURES:
            return _picture(source, _PICTURES[source.driver](path))
        return source


def _check_length(source: GdalSource) -> None:
    """GDAL reads what is missing from an ESRI cube as zeros."""
    spec, path = source.spec, source.files[0]
    bits = math.log2(spec.white_level + 1) if spec.white_level else 8 * spec.dtype.itemsize
    if (size := path.stat().st_size) < (needed := int(math.prod(spec.shape) * bits // 8)):
        raise sf.InputError(
            f"{path} is truncated: it has {size:,} bytes of {needed:,}; copy it again"
        )


def _tiff(source: GdalSource) -> sf.Source:
    pages, fields, xmp = inspect_tiff(source.files[0])
    source.spec = with_camera_band(_with_tags(source.spec, fields), xmp)
    if len(pages) == 1:
        return _pixels_of(source, pages[0])
    stack = sf.StackSource([_page(source, page) for page in pages])
    names = [page.name for page in pages]
    if len(set(names)) == len(names) == len(stack.spec.bands):
        bands = zip(stack.spec.bands, names, strict=True)
        stack.spec = stack.spec.replace(
            bands=tuple(dataclasses.replace(band, name=name) for band, name in bands)
        )
    return stack


def _page(first: GdalSource, page: TiffPage) -> sf.Source:
    source = copy.copy(first)
    source.name = f"GTIFF_DIR:off:{page.offset}:{first.name}"
    with source.open_handle() as dataset:
        own = read_spec(dataset)
    dtype = own.float_dtype if source.masked else own.dtype
    source.spec = first.spec.replace(bands=own.bands, dtype=dtype)
    return _pixels_of(source, page)


def _pixels_of(described: GdalSource, page: TiffPage) -> sf.Source:
    is_direct = page.ordinary and not described.masked
    source = TiffSource(described, page.index_in_file, page.block_shape) if is_direct else described
    return _spooled(source) if page.sequential else source


def _picture(source: GdalSource, fields: dict[str, Any]) -> sf.Source:
    spec = _with_tags(source.spec, fields)
    # Aerial photographs are often false colour, whatever the format calls its channels.
    if source.colours[:3] == ("red", "green", "blue") and spec.transform is None:
        bands = zip(spec.bands, source.colours, strict=True)
        spec = spec.replace(
            bands=tuple(dataclasses.replace(b, name=b.name or colour) for b, colour in bands)
        )
    source.spec = spec
    return _spooled(source)


def _with_tags(spec: sf.RasterSpec, fields: dict[str, Any]) -> sf.RasterSpec:
    if spec.transform is not None:  # a camera's tags outlive orthorectification
        fields = fields | {"capture": spec.capture}
    return spec.replace(**fields)


def _spooled(source: sf.Source) -> sf.Source:
    """These formats decode from the top, so each window would cost as much as all before it."""
    size = source.spec.window.pixels * source.spec.pixel_bytes
    return SpooledSource(source) if size > _WORTH_SPOOLING else source
