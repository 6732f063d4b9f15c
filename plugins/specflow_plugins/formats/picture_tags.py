"""What GDAL neither checks nor tells of a PNG or a JPEG."""

import dataclasses
import io
import os
import struct
from pathlib import Path
from typing import Any

import specflow as sf
from specflow.raster import Credits
from specflow_plugins.formats.pictures import srgb_profile
from specflow_plugins.formats.tiff_credits import as_text
from specflow_plugins.formats.tiff_tags import TIFF_ERRORS, camera_fields, stated_fields

_METRES_AN_INCH = 0.0254
_KEPT_CHUNKS = b"IHDR", b"sBIT", b"pHYs", b"eXIf", b"gAMA", b"sRGB"
_RGB, _RGBA = 2, 6
_LINEAR_GAMMA = 100_000


def inspect_png(path: Path) -> dict[str, Any]:
    """Refuse a truncated file, which GDAL may read as zeros; return fields of the spec."""
    from PIL.PngImagePlugin import PngImageFile

    chunks, info = _png_chunks(path), _pillow_info(PngImageFile, path)
    fields = _with_texts(
        _from_exif(chunks.get(b"eXIf", b"")),
        creator=info.get("Author"),
        rights=info.get("Copyright"),
        description=info.get("Description"),
        xmp=info.get("xmp"),
    )
    if len(physical := chunks.get(b"pHYs", b"")) == 9:
        across, down, in_metres = struct.unpack(">IIB", physical)
        if across and down and in_metres:
            fields["resolution"] = tuple(round(n * _METRES_AN_INCH, 1) for n in (across, down))
    depth, colour_type = chunks[b"IHDR"][8:10]
    # PNG keeps the significant bits at the top of each sample.
    bits = max(chunks.get(b"sBIT", b"")[:3], default=0)
    if depth == 16 and 8 <= bits <= 16:
        fields["white_level"] = float((2**bits - 1) << (16 - bits))
    if b"sRGB" in chunks:
        fields["tone"] = "encoded"
        if colour_type in (_RGB, _RGBA) and b"iCCP" not in chunks:
            fields["icc_profile"] = srgb_profile()
    elif gamma := int.from_bytes(chunks.get(b"gAMA", b"")):
        fields["tone"] = "linear" if gamma == _LINEAR_GAMMA else "encoded"
    return fields


def _png_chunks(path: Path) -> dict[bytes, bytes]:
    chunks: dict[bytes, bytes] = {}
    with path.open("rb") as file:
        file.seek(8)
        while len(head := file.read(8)) == 8:
            length, kind = struct.unpack(">I4s", head)
            if kind == b"IEND":
                return chunks
            kept = min(length, 2**16) if kind in _KEPT_CHUNKS else 0
            chunks[kind] = file.read(kept)
            file.seek(length - kept + 4, os.SEEK_CUR)
    raise sf.InputError(f"{path} is truncated: it lacks a PNG's end; copy or export it again")


def inspect_jpeg(path: Path) -> dict[str, Any]:
    """Fields of the spec. A JPEG has been through a tone curve, unless its profile denies it."""
    from PIL.JpegImagePlugin import JpegImageFile

    info = _pillow_info(JpegImageFile, path)
    fields = _with_texts(_from_exif(info.get("exif", b"")), xmp=info.get("xmp"))
    if (dpi := info.get("dpi")) and all(count > 0 for count in dpi):
        fields["resolution"] = tuple(map(float, dpi))
    return fields | {"tone": "encoded"}


def _pillow_info(kind: Any, path: Path) -> dict[str, Any]:
    """Pillow reads only the header here; GDAL decodes the pixels."""
    try:
        with kind(path) as image:
            return dict(image.info)
    except (SyntaxError, ValueError):  # Pillow does not know every kind, such as a 12-bit JPEG.
        return {}


def _from_exif(data: bytes) -> dict[str, Any]:
    """An Exif block is a TIFF with no pixels."""
    import tifffile

    try:
        with tifffile.TiffFile(io.BytesIO(data.removeprefix(b"Exif\0\0"))) as tiff:
            return stated_fields(tiff.pages.first) | camera_fields(tiff.pages.first)
    except TIFF_ERRORS:  # The pixels do not depend on it.
        return {}


def _with_texts(fields: dict[str, Any], **texts: Any) -> dict[str, Any]:
    given: dict[str, Any] = {name: as_text(text) for name, text in texts.items() if text}
    if given:
        fields["credits"] = dataclasses.replace(fields.get("credits") or Credits(), **given)
    return fields
