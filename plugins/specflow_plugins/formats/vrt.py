"""The files behind a VRT, checked before GDAL sees them."""

import functools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import specflow as sf
from specflow_plugins.formats.deflate_check import Part


def is_vrt(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b"<VRTDataset" in file.read(1024)


def vrt_parts(path: Path) -> list[Part]:
    """The files that a VRT draws on. GDAL would fetch a URL, and read a short cube as zeros."""
    behind, is_nested = functools.cache(_files_behind), functools.cache(is_vrt)
    parts = []
    for member, is_raster, element in _sources(path):
        covers, origin = _place(element)
        # Where a VRT within this one puts its own files is not worked out.
        origin = None if is_nested(member) else origin
        parts += [Part(file, covers, origin) for file in behind(member, is_raster)]
    return parts


def _files_behind(first: Path, is_first_raster: bool) -> list[Path]:
    files: dict[Path, None] = {}
    pending, seen = [(first, is_first_raster)], set()
    while pending:
        member, is_raster = pending.pop()
        if (resolved := member.resolve()) in seen:
            continue
        seen.add(resolved)
        files[member] = None
        if is_vrt(member):
            pending += [source[:2] for source in _sources(member)]
        elif is_raster:
            files |= dict.fromkeys(sf.open(member).files)
    return list(files)


def _place(source: Any) -> tuple[sf.Window | None, tuple[int, int] | None]:
    """What a source covers, and where its file's first pixel lands if it is only moved."""
    try:
        taken, (top, left, height, width) = (
            [float(source.find(name).get(key)) for key in ("yOff", "xOff", "ySize", "xSize")]
            for name in ("SrcRect", "DstRect")
        )
        covers = sf.Window(*map(math.floor, (top, left, height, width)))
        origin = round(top - taken[0]), round(left - taken[1])
    except (AttributeError, TypeError, ValueError, OverflowError):  # a warp states neither
        return None, None
    is_whole = all(number.is_integer() for number in (*taken, top, left))
    if is_whole and taken[2:] == [height, width] and source.find("Kernel") is None:
        return covers, origin
    return covers.grow(2), None


def _sources(path: Path) -> Iterator[tuple[Path, bool, Any]]:
    from defusedxml import ElementTree

    try:
        root = ElementTree.fromstring(sf.read_text(path, 256 * 2**20))
    except (ElementTree.ParseError, ValueError) as error:
        raise sf.InputError(f"{path} is not a valid VRT: {error}") from error
    for parent in root.iter():
        for element in parent:
            if element.tag.lower() in ("sourcefilename", "sourcedataset"):
                name = element.text or ""
                flags = {key.lower(): value for key, value in element.attrib.items()}
                member = path.parent / name if flags.get("relativetovrt") == "1" else Path(name)
                if not member.exists():
                    raise sf.InputError(
                        f"{path} refers to {name:.200}, which is not a file on this machine; "
                        "fetch it, or build the VRT again"
                    )
                # A raw band's file has no header.
                yield member, parent.tag != "VRTRasterBand", parent
