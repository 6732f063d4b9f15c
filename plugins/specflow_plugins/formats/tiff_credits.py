"""A picture's credits, as the tags of a TIFF or of the Exif block in a JPEG or a PNG."""

import dataclasses
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from specflow.raster import Credits

ExifEntries = Sequence[tuple[int, int, str]]

DIRECTORIES = {"exif": 34665, "gps": 34853}
"""The tags that point to directories of their own."""

_TEXTS = {"description": 270, "make": 271, "model": 272, "date": 306, "creator": 315}
_TEXTS |= {"rights": 33432}
_XMP = 700
_BYTE, _ASCII = 1, 2
# These say how the old file was encoded, or point into it, as a maker's note does.
_NOT_CARRIED = {37121, 37122, 37500, 40961, 40962, 40963, 40965}
# Such a description lays out the old file's pages, and would mislead a reader of the new one.
_LAYOUTS = ("ImageJ=", "{", "<", "shape=", "Aperio")


def read_credits(page: Any) -> Credits | None:
    """What a page of tifffile's says, or None if it says nothing."""
    values = {name: page.tags.valueof(code) for name, code in _TEXTS.items()}
    found: dict[str, Any] = {name: as_text(value) for name, value in values.items()}
    if (found["description"] or "").startswith(_LAYOUTS):
        del found["description"]
    found["xmp"] = as_text(page.tags.valueof(_XMP))
    for name, code in DIRECTORIES.items():
        if code in page.tags:
            found[name] = _read_directory(page.parent, page.tags[code].valueoffset)
    return Credits(**found) if any(found.values()) else None


def as_text(value: Any) -> str | None:
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    return text.strip("\0 ") or None if isinstance(text, str) else None


def _read_directory(tiff: Any, offset: int) -> ExifEntries:
    import tifffile

    file, layout, entries = tiff.filehandle, tiff.tiff, []
    try:
        file.seek(offset)
        (count,) = struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))
        for index in range(count):
            place = offset + layout.tagnosize + index * layout.tagsize
            tag = tifffile.TiffTag.fromfile(tiff, offset=place)
            if tag.code not in _NOT_CARRIED:
                file.seek(tag.valueoffset)
                width = struct.calcsize("<" + tag.dataformat[-1])
                words = np.frombuffer(file.read(tag.valuebytecount), f"{tiff.byteorder}u{width}")
                entries.append((tag.code, int(tag.dtype), words.astype(f"<u{width}").data.hex()))
    except (ValueError, struct.error):
        pass  # The pixels do not depend on it, so what could be read is kept.
    return tuple(entries)


def credit_tags(given: Credits) -> list[tuple[Any, ...]]:
    """The texts and the XMP, as tifffile's `extratags`."""
    texts = {code: getattr(given, name) for name, code in _TEXTS.items()} | {_XMP: given.xmp}
    encoded = {code: text.encode() for code, text in texts.items() if text}
    return [(c, _BYTE if c == _XMP else _ASCII, len(text), text) for c, text in encoded.items()]


def directory_bytes(entries: ExifEntries, layout: Any, offset: int) -> bytes:
    """An Exif or GPS directory that is to lie at `offset`, in tifffile's `TiffFormat`."""
    import tifffile

    listed, values = struct.pack(layout.tagnoformat, len(entries)), b""
    start = offset + len(listed) + len(entries) * layout.tagsize + layout.offsetsize
    for code, kind, hexadecimal in sorted(entries):
        value = bytes.fromhex(hexadecimal)
        count = len(value) // struct.calcsize("<" + tifffile.TIFF.DATA_FORMATS[kind])
        if len(value) > layout.offsetsize:
            pointer = struct.pack(layout.offsetformat, start + len(values))
            value, values = pointer, values + value + bytes(len(value) % 2)
        listed += struct.pack(layout.tagformat1, code, kind)
        listed += struct.pack(layout.tagformat2, count, value)
    return listed + bytes(layout.offsetsize) + values


def for_the_public(given: Credits) -> Credits:
    """The credits of an access copy. Exif and XMP stay out: they hold places and serial numbers."""
    from defusedxml import ElementTree

    public = dataclasses.replace(given, exif=(), gps=(), xmp=None)
    try:
        root = ElementTree.fromstring(given.xmp or "")
    except (ElementTree.ParseError, ValueError):
        return public
    stated = {
        name: root.findtext(f".//{{http://purl.org/dc/elements/1.1/}}{name}//{{*}}li")
        for name in ("creator", "rights", "description")
        if not getattr(given, name)
    }
    return dataclasses.replace(public, **stated)
