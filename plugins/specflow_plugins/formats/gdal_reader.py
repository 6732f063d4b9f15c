"""Anything that rasterio opens."""

from pathlib import Path
from typing import Any

import specflow as sf
from specflow.raster import StackSource
from specflow.remote import RemotePath
from specflow_plugins.formats import tiff_colours
from specflow_plugins.formats.envi_reader import EnviReader
from specflow_plugins.formats.gdal_source import GdalSource
from specflow_plugins.formats.picture_tags import inspect_jpeg, inspect_png
from specflow_plugins.formats.pictures import RGB
from specflow_plugins.formats.recoded import with_exact_nodata
from specflow_plugins.formats.spool import SpooledSource
from specflow_plugins.formats.tiff_blocks import TiffSource
from specflow_plugins.formats.tiff_strips import streamed_lines
from specflow_plugins.formats.tiff_tags import TiffPage, inspect_tiff, is_tiff, with_camera_band

_PICTURES = {"PNG": inspect_png, "JPEG": inspect_jpeg}
_FOR_SCREENS = {"WEBP", "AVIF", "HEIF"}
_WORTH_SPOOLING = 2**20


class GdalReader(sf.Reader):
    """TIFF, PNG, JPEG, VRT, JPEG 2000 and GDAL's other formats."""

    name = "gdal"
    fallback = True
    reads_urls = True

    def accepts(self, path: Path) -> bool:
        if isinstance(path, RemotePath):  # Other formats may name further files and URLs.
            return is_tiff(path)
        return not path.is_dir() or (path / "hdr.adf").exists()  # An ArcInfo grid is a folder.

    def open(self, path: Path) -> sf.Source:
        if is_tiff(path):
            return _tiff(path)
        source = GdalSource(path)
        if source.driver == "ENVI":  # It is a data file with an unusual suffix.
            return EnviReader().open(path)
        if source.driver in _PICTURES:
            return _picture(source, _PICTURES[source.driver](path))
        if source.driver in _FOR_SCREENS:
            source.spec = source.spec.replace(tone="encoded")
        return with_exact_nodata(source)


def _tiff(path: Path) -> sf.Source:
    pages, fields, camera_fields = inspect_tiff(path)
    first = GdalSource(path, _as_stored(pages[0]))
    first.spec = first.spec.replace(**fields)
    if not first.is_ours:
        first.spec = with_camera_band(_with_tags(first.spec, camera_fields))
    images = [_pixels_of(first, pages[0], image) for image in range(pages[0].images)]
    images += [_pixels_of(_later_page(first, page), page) for page in pages[1:]]
    if len(images) == 1:
        return images[0]
    stack = StackSource(images)
    names = [page.name for page in pages]
    if len(set(names)) == len(names) == len(stack.spec.bands):
        stack.spec = stack.spec.with_band_names(names)
    return stack


def _as_stored(page: TiffPage) -> str:
    """The prefix that keeps GDAL from turning inks or L*a*b* into a rough RGBA."""
    return "GTIFF_RAW:" if page.photometric in (tiff_colours.CMYK, tiff_colours.CIELAB) else ""


def _later_page(first: GdalSource, page: TiffPage) -> GdalSource:
    """It has bands, a type and gaps of its own, and shares the rest with the first page."""
    source = GdalSource(first.files[0], f"{_as_stored(page)}GTIFF_DIR:off:{page.offset}:")
    own = {name: getattr(source.spec, name) for name in ("bands", "dtype", "nodata", "full_scale")}
    source.spec = first.spec.replace(**own)
    return source


def _pixels_of(described: GdalSource, page: TiffPage, image: int = 0) -> sf.Source:
    source: sf.Source = described
    if page.is_ordinary and not described.is_masked:
        source = TiffSource(described, page.index_in_file, page.block_shape, image)
    elif image:
        raise sf.InputError("a stack without pages cannot have a mask; save it as OME-TIFF")
    if page.is_streamed and source is not described:
        source = SpooledSource(source, streamed_lines)
    elif page.is_sequential:
        source = _spooled(source)
    if described.is_ours:
        return source
    return tiff_colours.as_values(with_exact_nodata(source), page.photometric)


def _picture(source: GdalSource, fields: dict[str, Any]) -> sf.Source:
    spec = _with_tags(source.spec, fields)
    # Aerial photographs are often false colour, whatever the format calls its channels.
    if source.colours[:3] == RGB and spec.transform is None:
        bands = zip(spec.bands, source.colours, strict=True)
        spec = spec.with_band_names(band.name or colour for band, colour in bands)
    source.spec = spec
    return _spooled(source)


def _with_tags(spec: sf.RasterSpec, fields: dict[str, Any]) -> sf.RasterSpec:
    if spec.transform is not None:  # A camera's tags outlive orthorectification.
        fields = fields | {"capture": spec.capture}
    return spec.replace(**fields)


def _spooled(source: sf.Source) -> sf.Source:
    """These formats decode from the top, so each window would cost as much as all before it."""
    size = source.spec.window.pixels * source.spec.pixel_bytes
    return SpooledSource(source) if size > _WORTH_SPOOLING else source
