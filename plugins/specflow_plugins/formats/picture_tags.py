"""What GDAL neither checks nor tells of a PNG or a JPEG."""

import os
import struct
from pathlib import Path
from typing import Any

import specflow as sf

_ORIENTATION, _EXIF, _EXPOSURE_TIME, _FOCAL_LENGTH = 0x0112, 0x8769, 0x829A, 0x920A
_METRES_AN_INCH = 0.0254


def inspect_png(path: Path) -> dict[str, Any]:
    """Refuse a truncated file, which GDAL may read as zeros; return fields of the spec."""
    chunks = _png_chunks(path)
    fields = _from_exif(chunks.get(b"eXIf", b""))
    if len(physical := chunks.get(b"pHYs", b"")) == 9:
        across, down, in_metres = struct.unpack(">IIB", physical)
        if across and down and in_metres:
            fields["resolution"] = tuple(round(n * _METRES_AN_INCH, 1) for n in (across, down))
    # PNG keeps the significant bits at the top of each sample.
    bits = max(chunks.get(b"sBIT", b"")[:3], default=0)
    if chunks[b"IHDR"][8] == 16 and 8 <= bits <= 16:
        fields["white_level"] = float((2**bits - 1) << (16 - bits))
    return fields


def _png_chunks(path: Path) -> dict[bytes, bytes]:
    chunks: dict[bytes, bytes] = {}
    with path.open("rb") as file:
        file.seek(8)
        while len(head := file.read(8)) == 8:
            length, kind = struct.unpack(">I4s", head)
            if kind == b"IEND":
                return chunks
            kept = min(length, 2**16) if kind in (b"IHDR", b"sBIT", b"pHYs", b"eXIf") else 0
            chunks[kind] = file.read(kept)
            file.seek(length - kept + 4, os.SEEK_CUR)
    raise sf.InputError(f"{path} is truncated: it lacks a PNG's end; copy or export it again")


def inspect_jpeg(path: Path) -> dict[str, Any]:
    """Fields of the spec. Pillow reads only the header here; GDAL decodes the pixels."""
    from PIL.JpegImagePlugin import JpegImageFile

    try:
        with JpegImageFile(path) as image:
            info = image.info
    except SyntaxError:  # a kind that Pillow does not know, such as 12-bit
        return {}
    fields = _from_exif(info.get("exif", b""))
    if (dpi := info.get("dpi")) and all(count > 0 for count in dpi):
        fields["resolution"] = tuple(map(float, dpi))
    return fields


def _from_exif(data: bytes) -> dict[str, Any]:
    if not data:
        return {}
    from PIL.Image import Exif

    exif = Exif()
    try:
        exif.load(data)
        orientation, exposure = exif.get(_ORIENTATION), exif.get_ifd(_EXIF)
    except (SyntaxError, ValueError, struct.error):  # the pixels do not depend on it
        return {}
    return {
        "orientation": orientation if orientation in range(1, 9) else 1,
        "capture": "frame" if {_EXPOSURE_TIME, _FOCAL_LENGTH} <= exposure.keys() else None,
    }
