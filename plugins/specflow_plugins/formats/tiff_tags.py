"""What GDAL neither checks nor tells of a TIFF."""

import dataclasses
import html
import logging
import math
import re
import struct
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import specflow as sf
from specflow_plugins.formats.tiff_blocks import block_shape, is_ordinary

_INCHES = {2: 1.0, 3: 1 / 2.54}
_LARGEST_BLOCK = 128 * 2**20  # several workers could not each hold a larger one
_OVERVIEW_OR_MASK = 0b101

# tifffile complains on stderr of tags that only GDAL need read, such as the lowest float as nodata.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class TiffPage(NamedTuple):
    """One image of a TIFF file."""

    index_in_file: int
    block_shape: tuple[int, int]
    offset: int
    name: str | None
    sequential: bool
    """Its compressed blocks are so large that reading a window decodes much of the image."""
    ordinary: bool
    """`TiffSource` can read it."""


class TiffFacts(NamedTuple):
    pages: list[TiffPage]
    fields: dict[str, Any]
    """Those of a spec."""
    xmp: str


def inspect_tiff(path: Path) -> TiffFacts:
    """Refuse a truncated file, which GDAL opens, and read the tags that it hides."""
    import tifffile

    try:
        with tifffile.TiffFile(path) as tiff:
            first = tiff.pages.first
            images = [page.aspage() for page in tiff.pages]
            _check_whole(path, tiff, images)
            full = [p for p in images if p is first or not p.subfiletype & _OVERVIEW_OR_MASK]
            alike = [page for page in full if page.shape == first.shape]
            if left_out := len(full) - len(alike):
                sf.notify(f"{left_out} of the pages of {path} differ in size, and are left out")
            xmp = first.tags.valueof("XMP", b"")
            xmp = xmp.decode(errors="replace") if isinstance(xmp, bytes) else str(xmp)
            return TiffFacts(list(map(_page, alike)), _fields(first), xmp)
    except sf.SpecflowError:
        raise
    except (ValueError, LookupError, TypeError, ArithmeticError, struct.error) as error:
        raise sf.InputError(f"{path} is damaged or cut short: {error}") from error


def _check_whole(path: Path, tiff: Any, pages: list[Any]) -> None:
    end = max(int(np.add(page.dataoffsets, page.databytecounts).max()) for page in pages)
    # The last page that could be read points to another if pages were lost.
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    (following,) = struct.unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize))
    size = path.stat().st_size
    if end > size or following:
        raise sf.InputError(f"{path} is truncated at {size:,} bytes; copy or export it again")
    if (tiff.imagej_metadata or {}).get("images", 1) > len(pages) * pages[0].samplesperpixel:
        raise sf.InputError(f"{path} is an ImageJ stack without pages; save it as OME-TIFF")


def _page(page: Any) -> TiffPage:
    is_large = math.prod(page.chunks) * page.bitspersample > 8 * _LARGEST_BLOCK
    is_one_strip = not page.is_tiled and page.rowsperstrip >= page.imagelength
    name = page.tags.valueof("PageName")
    sequential = page.compression != 1 and (is_large or is_one_strip)
    return TiffPage(
        page.index,
        block_shape(page),
        page.offset,
        name if isinstance(name, str) else None,
        sequential,
        # GDAL can decode a huge strip of bytes a line at a time, which tifffile cannot.
        is_ordinary(page) and not (sequential and is_large and page.bitspersample == 8),
    )


def _fields(page: Any) -> dict[str, Any]:
    fields: dict[str, Any] = {"orientation": int(page.tags.valueof("Orientation", 1))}
    inches = _INCHES.get(int(page.resolutionunit))
    if inches and "XResolution" in page.tags and all(page.resolution):
        fields["resolution"] = tuple(count / inches for count in page.resolution)
    # Some programs put the brightest pixel here, and others the type's limit whatever the data.
    ceiling = int(np.max(page.tags.valueof("MaxSampleValue", 0)))
    if 255 <= ceiling < 2**page.bitspersample - 1 and ceiling & (ceiling + 1) == 0:
        fields["white_level"] = float(ceiling)
    elif page.tags.valueof("Make") == "MicaSense" and page.bitspersample == 16:
        fields["white_level"] = 4095.0 * 16  # 12 bits, stored in the upper ones
    exif = page.tags.valueof("ExifTag")
    if isinstance(exif, dict) and "ExposureTime" in exif and "FocalLength" in exif:
        fields["capture"] = "frame"
    return fields


def with_camera_band(spec: sf.RasterSpec, xmp: str) -> sf.RasterSpec:
    """A one-band spec with what MicaSense and similar cameras record in Pix4D's XMP keys."""

    def value(key: str) -> str:
        match = re.search(rf'Camera:{key}(?:="|>(?:\s*<rdf:\w+>)*)([^<"]*)', xmp)
        return html.unescape(match[1]).strip() if match else ""

    if len(spec.bands) > 1 or not (name := value("BandName")):
        return spec
    centre, width = (
        float(text) or None if re.fullmatch(r"[0-9]{1,6}(\.[0-9]*)?", text) else None
        for text in map(value, ("CentralWavelength", "WavelengthFWHM"))
    )
    band = dataclasses.replace(spec.bands[0], name=name, wavelength=centre, fwhm=width)
    return spec.replace(bands=(band,))
