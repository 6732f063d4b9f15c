"""Who made a picture, and with what."""

from dataclasses import dataclass, field

ExifEntry = tuple[int, int, str]
"""A tag's code, its TIFF type, and its little-endian bytes in hexadecimal."""


@dataclass(frozen=True, kw_only=True)
class Credits:
    """The descriptive metadata of a picture, which a master keeps."""

    creator: str | None = None
    rights: str | None = None
    description: str | None = None
    make: str | None = None
    """The camera's maker."""
    model: str | None = None
    date: str | None = None
    exif: tuple[ExifEntry, ...] = field(default=(), repr=False)
    gps: tuple[ExifEntry, ...] = field(default=(), repr=False)
    xmp: str | None = field(default=None, repr=False)
