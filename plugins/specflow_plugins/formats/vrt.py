"""The files behind a VRT, checked before GDAL sees them."""

from collections.abc import Iterator
from pathlib import Path

import specflow as sf


def is_vrt(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b"<VRTDataset" in file.read(1024)


def vrt_members(path: Path) -> tuple[Path, ...]:
    """The files that a VRT draws on. GDAL would fetch a URL, and read a short cube as zeros."""
    files: dict[Path, None] = {}
    pending, seen = [path], {path.resolve()}
    while pending:
        for member, is_raster in _sources(pending.pop()):
            if (resolved := member.resolve()) in seen:
                continue
            seen.add(resolved)
            files[member] = None
            if is_vrt(member):
                pending.append(member)
            elif is_raster:
                files |= dict.fromkeys(sf.open(member).files)
    return tuple(files)


def _sources(path: Path) -> Iterator[tuple[Path, bool]]:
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
                yield member, parent.tag != "VRTRasterBand"  # a raw band's file has no header
