"""What GDAL neither checks nor tells of a TIFF."""

import dataclasses
import html
import json
import logging
import math
import re
import struct
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import specflow as sf
from specflow_plugins.formats.lengths import require_length
from specflow_plugins.formats.magic import first_bytes
from specflow_plugins.formats.tiff_blocks import block_shape, is_ordinary, open_tiff
from specflow_plugins.formats.tiff_credits import read_credits
from specflow_plugins.formats.tiff_seal import Seal
from specflow_plugins.formats.tiff_strips import can_stream

TIFF_ERRORS = ValueError, LookupError, TypeError, ArithmeticError, struct.error
"""What tifffile raises on a damaged file."""

_INCHES = {2: 1.0, 3: 1 / 2.54}
_MAGIC = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_LARGEST_BLOCK = 128 * 2**20  # Several workers could not each hold a larger one.
_LARGEST_ONLY_STRIP = 32 * 2**20  # It is unpacked outside the memory plan.
_OVERVIEW_OR_MASK = 0b101

# tifffile complains on stderr of tags that only GDAL need read, such as the lowest float as nodata.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class TiffPage(NamedTuple):
    """One image of a TIFF file."""

    index_in_file: int
    block_shape: tuple[int, int]
    offset: int
    name: str | None
    photometric: int
    is_sequential: bool
    """Its compressed blocks are so large that reading a window decodes much of the image."""
    is_ordinary: bool
    """`TiffSource` can read it."""
    is_streamed: bool
    """Its strips are too large to hold, and `streamed_lines` can read them."""
    images: int
    """More than one in a stack whose further images have no page of their own."""


class TiffFacts(NamedTuple):
    pages: list[TiffPage]
    fields: dict[str, Any]
    """Those of a spec that the tags state."""
    camera_fields: dict[str, Any]
    """Those that hold only for the camera's own values, and not for a result made from them."""


def is_tiff(path: Path) -> bool:
    return first_bytes(path, 4) in _MAGIC


def inspect_tiff(path: Path) -> TiffFacts:
    """Refuse a damaged file, which GDAL may open, and read the tags that it hides."""
    try:
        with open_tiff(path) as tiff:
            first = tiff.pages.first
            every = [page.aspage() for page in tiff.pages]
            _check_whole(path, tiff, every)
            if seal := Seal.of(path):
                seal.check_head(path, every)
            full = [p for p in every if p is first or not p.subfiletype & _OVERVIEW_OR_MASK]
            alike = [page for page in full if page.shape == first.shape]
            if left_out := len(full) - len(alike):
                sf.notify(f"{left_out} of the pages of {path} differ in size, and are left out")
            images = _images_a_page(path, tiff, len(full))
            pages = [_page(path, page, images, is_sealed=bool(seal)) for page in alike]
            return TiffFacts(pages, stated_fields(first), camera_fields(first))
    except sf.SpecflowError:
        raise
    except TIFF_ERRORS as error:
        raise sf.InputError(f"{path} is damaged or cut short: {error}") from error


def _check_whole(path: Path, tiff: Any, pages: list[Any]) -> None:
    end = max(map(_end_of, pages))
    # The last page that could be read points to another if pages were lost.
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    (following,) = struct.unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize))
    size = path.stat().st_size
    if end > size or following:
        raise sf.InputError(f"{path} is truncated at {size:,} bytes; copy or export it again")


def _end_of(page: Any) -> int:
    """Where its pixels end. Some programs count a short last strip as a full one."""
    ends = np.add(page.dataoffsets, page.databytecounts)
    if is_ordinary(page) and page.compression == 1 and page.shaped[0] == 1 and not page.is_tiled:
        lines = page.imagelength - (len(ends) - 1) * page.rowsperstrip
        ends[-1] = min(ends[-1], page.dataoffsets[-1] + lines * page.nbytes // page.imagelength)
    return int(ends.max())


def _images_a_page(path: Path, tiff: Any, pages: int) -> int:
    """ImageJ, MetaMorph and tifffile may give a stack one page, and put the other images after."""
    first = tiff.pages.first
    if tiff.is_imagej:
        images = tiff.imagej_metadata.get("images", 1)
    elif tiff.is_stk:
        images = first.tags["UIC2tag"].count
    elif '"truncated": true' in (stated := first.shaped_description or ""):
        images = math.prod(json.loads(stated)["shape"]) // first.size
    else:
        return 1
    if images <= pages * (first.samplesperpixel if tiff.is_imagej else 1):
        return 1
    if pages > 1 or not (first.is_final and is_ordinary(first)) or first.is_tiled:
        raise sf.InputError(f"{path} is a stack that lacks some of its pages; save it as OME-TIFF")
    require_length(path, first.dataoffsets[0] + images * first.nbytes)
    return int(images)


def _page(path: Path, page: Any, images: int, *, is_sealed: bool) -> TiffPage:
    block_bytes = math.prod(page.chunks) * page.bitspersample // 8
    is_one_strip = not page.is_tiled and page.rowsperstrip >= page.imagelength
    largest = _LARGEST_ONLY_STRIP if is_one_strip else _LARGEST_BLOCK
    is_huge = page.compression != 1 and block_bytes > largest and not is_sealed
    is_streamed = is_huge and is_ordinary(page) and can_stream(page)
    # Whatever the compression, GDAL can decode a single strip of bytes a line at a time.
    is_for_gdal = is_huge and is_one_strip and page.bitspersample == 8 and not is_streamed
    if is_huge and not (is_streamed or is_for_gdal):
        sf.notify(
            f"{path} has blocks of {block_bytes / 2**20:,.0f} MiB that are decoded whole, "
            "on top of --memory; a copy in tiles would need less"
        )
    name = page.tags.valueof("PageName")
    return TiffPage(
        index_in_file=page.index,
        block_shape=block_shape(page, is_sealed),
        offset=page.offset,
        name=name if isinstance(name, str) else None,
        photometric=int(page.photometric),
        is_sequential=is_huge or (page.compression != 1 and is_one_strip),
        is_ordinary=is_ordinary(page) and not is_for_gdal,
        is_streamed=is_streamed,
        images=images,
    )


def stated_fields(page: Any) -> dict[str, Any]:
    """The fields of a spec that a page states, or the Exif block of a JPEG or a PNG."""
    orientation = page.tags.valueof("Orientation")
    fields: dict[str, Any] = {
        "orientation": int(orientation) if orientation in range(1, 9) else 1,
        "credits": read_credits(page),
    }
    inches = _INCHES.get(page.tags.valueof("ResolutionUnit", 2))
    ratios = [page.tags.valueof(f"{axis}Resolution") for axis in "XY"]
    if inches and all(isinstance(each, tuple) and all(each) for each in ratios):
        fields["resolution"] = tuple(each[0] / each[1] / inches for each in ratios)
    return fields


def camera_fields(page: Any) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    # Some programs put the brightest pixel here, and others the type's limit whatever the data.
    ceiling = int(np.max(page.tags.valueof("MaxSampleValue", 0)))
    if 255 <= ceiling < 2**page.bitspersample - 1 and ceiling & (ceiling + 1) == 0:
        fields["white_level"] = float(ceiling)
    elif page.tags.valueof("Make") == "MicaSense" and page.bitspersample == 16:
        fields["white_level"] = 4095.0 * 16  # It stores 12 bits in the upper ones.
    exif = page.tags.valueof("ExifTag")
    if isinstance(exif, dict) and "ExposureTime" in exif and "FocalLength" in exif:
        fields["capture"] = "frame"
    return fields


def with_camera_band(spec: sf.RasterSpec) -> sf.RasterSpec:
    """A one-band spec with what MicaSense and similar cameras record in Pix4D's XMP keys."""
    xmp = (spec.credits and spec.credits.xmp) or ""

    def value(key: str) -> str:
        match = re.search(rf'Camera:{key}(?:="|>(?:\s*<rdf:\w+>)*)([^<"]*)', xmp)
        return html.unescape(match[1]).strip() if match else ""

    if len(spec.bands) > 1 or spec.bands[0].name or not (name := value("BandName")):
        return spec
    centre, width = (
        float(text) or None if re.fullmatch(r"[0-9]{1,6}(\.[0-9]*)?", text) else None
        for text in map(value, ("CentralWavelength", "WavelengthFWHM"))
    )
    band = dataclasses.replace(spec.bands[0], name=name, wavelength=centre, fwhm=width)
    return spec.replace(bands=(band,))
