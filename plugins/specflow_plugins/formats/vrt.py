"""The files behind a VRT, checked before GDAL sees them.

GDAL would fetch a URL, and read a short cube as zeros.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import specflow as sf
from specflow.tables import read_text
from specflow_plugins.formats.block_check import EVERYWHERE, BlockCheck, Box, Member
from specflow_plugins.formats.lengths import check_netcdf_length, require_length
from specflow_plugins.formats.magic import first_bytes

_DEEPEST = 32
_VARIABLE = re.compile(r'(?:NETCDF|HDF5):("[^"]+"|[^:]+):[^:"]+', re.IGNORECASE)
_SIDECARS = ".ovr", ".OVR", ".msk", ".MSK"


def is_vrt(path: Path) -> bool:
    return b"<VRTDataset" in first_bytes(path, 1024)


def inspect_vrt(path: Path) -> tuple[tuple[Path, ...], BlockCheck]:
    """Every file that a VRT draws on, itself first, and the check of their blocks."""
    files: dict[Path, None] = {path: None}
    checks: dict[Path, BlockCheck] = {}

    def of_member(member: Path, depth: int) -> BlockCheck:
        if (resolved := member.resolve()) not in checks:
            files[member] = None
            checks[resolved] = BlockCheck((1, 1), [])  # a VRT may draw on itself
            checks[resolved] = of_vrt(member, depth) if is_vrt(member) else of_raster(member)
        return checks[resolved]

    def of_raster(member: Path) -> BlockCheck:
        raster = sf.open(member)
        files.update(dict.fromkeys(raster.files))
        return BlockCheck(raster.spec.window.shape, filter(Path.is_file, raster.files))

    def of_vrt(member: Path, depth: int) -> BlockCheck:
        if depth > _DEEPEST:
            raise sf.InputError(f"{path} nests VRTs past the limit of {_DEEPEST}; flatten it")
        shape, root = _parse(member)
        members = []
        for source, element, is_variable in _sources(member, root):
            files[source] = None
            inner = BlockCheck((1, 1), [])
            if _is_raw(element):
                require_length(source, _raw_length(element, shape))
            elif is_variable:
                check_netcdf_length(source)
            else:
                inner = of_member(source, depth + 1)
            members.append(Member(inner, *_place(element)))
        sidecars = [file for end in _SIDECARS if (file := Path(f"{member}{end}")).is_file()]
        files.update(dict.fromkeys(sidecars))
        return BlockCheck(shape, sidecars, members)

    check = of_member(path, 1)
    return tuple(files), check


def _parse(path: Path) -> tuple[tuple[int, int], Any]:
    from defusedxml import ElementTree

    try:
        root = ElementTree.fromstring(read_text(path, 256 * 2**20))
        sizes = _attributes(root)
        return (int(sizes.get("rasterysize", 1)), int(sizes.get("rasterxsize", 1))), root
    except (ElementTree.ParseError, ValueError) as error:
        raise sf.InputError(f"{path} is not a valid VRT: {error}") from error


def _attributes(element: Any) -> dict[str, str]:
    return {key.lower(): value for key, value in element.attrib.items()}


def _sources(path: Path, root: Any) -> Iterator[tuple[Path, Any, bool]]:
    """Each file that is named, the element that names it, and whether it names a variable in it."""
    for parent in root.iter():
        for element in parent:
            if element.tag.lower() not in ("sourcefilename", "sourcedataset"):
                continue
            variable = _VARIABLE.fullmatch(element.text or "")
            name = variable[1].strip('"') if variable else element.text or ""
            is_relative = _attributes(element).get("relativetovrt", "1" if _is_raw(parent) else "0")
            member = path.parent / name if is_relative == "1" else Path(name)
            if not member.exists():
                raise sf.InputError(
                    f"{path} refers to {name:.200}, which is not a file on this machine; "
                    "fetch it, or build the VRT again"
                )
            yield member, parent, bool(variable)


def _is_raw(element: Any) -> bool:
    """A band that names a file itself reads it as bare pixels, with no header."""
    return bool(element.tag == "VRTRasterBand")


def _raw_length(band: Any, shape: tuple[int, int]) -> int:
    """The bytes that a raw band needs of its file. Its steps may be negative."""
    bits = re.search(r"\d+", _attributes(band).get("datatype", ""))
    size = int(bits[0]) // 8 if bits else 1
    given = {child.tag.lower(): child.text or "" for child in band}
    try:
        pixel_step = int(given.get("pixeloffset", size))
        line_step = int(given.get("lineoffset", pixel_step * shape[1]))
        start = int(given.get("imageoffset", 0))
    except ValueError as error:
        raise sf.InputError(f"a raw band's offsets must be whole numbers: {error}") from error
    return start + max(line_step, 0) * (shape[0] - 1) + max(pixel_step, 0) * (shape[1] - 1) + size


def _place(source: Any) -> tuple[Box, Box, bool]:
    """What a source takes of its file, where it puts that, and whether it resamples."""
    try:
        taken, placed = _box(source.find("SrcRect")), _box(source.find("DstRect"))
    except (AttributeError, TypeError, ValueError):  # a warp states neither
        return EVERYWHERE, EVERYWHERE, True
    moves = [to - start for start, to in zip(taken, placed, strict=True)]
    is_moved = moves[:2] == moves[2:] and all(edge.is_integer() for edge in (*taken, *placed))
    return taken, placed, not is_moved or source.find("Kernel") is not None


def _box(rectangle: Any) -> Box:
    top, left, height, width = (float(rectangle.get(k)) for k in ("yOff", "xOff", "ySize", "xSize"))
    if not (height > 0 and width > 0 and abs(top) + abs(left) + height + width < EVERYWHERE[2]):
        raise ValueError
    return top, left, top + height, left + width
