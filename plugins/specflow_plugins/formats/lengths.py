"""Refuses the cut files whose missing pixels GDAL would read as zeros."""

import math
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import specflow as sf
from specflow_plugins.formats.magic import first_bytes

_PCIDSK_BLOCK = 512
_PCRASTER_HEADER = 256


def require_length(path: Path, needed: int) -> None:
    if (size := path.stat().st_size) < needed:
        raise sf.InputError(
            f"{path} is truncated: it has {size:,} bytes of {needed:,}; copy it again"
        )


def check_length(files: tuple[Path, ...], driver: str, spec: sf.RasterSpec) -> None:
    """`spec` is that of the stored pixels."""
    path = files[0]
    bits = math.log2(spec.full_scale + 1) if spec.full_scale else 8 * spec.dtype.itemsize
    pixel_bytes = int(math.prod(spec.shape) * bits // 8)
    if driver == "EHdr":
        require_length(path, pixel_bytes)
    elif driver == "PCRaster":
        require_length(path, _PCRASTER_HEADER + pixel_bytes)
    elif driver == "PCIDSK":
        _check_pcidsk_length(path)
        for channel in files:
            if channel.suffix[1:].isdigit():  # It holds one band, with no header.
                require_length(channel, pixel_bytes // len(spec.bands))
    elif driver == "netCDF":
        check_netcdf_length(path)


def _check_pcidsk_length(path: Path) -> None:
    """The header gives the first block of the pixels, counted from 1, and how many they fill."""
    with path.open("rb") as file:
        header = file.read(_PCIDSK_BLOCK)
        try:
            require_length(path, max(_ends_of_tiles(file, header), default=0))
        except (struct.error, LookupError, ZeroDivisionError) as error:
            raise sf.InputError(f"{path} is truncated or damaged; copy it again") from error
    start, count = header[304:320].strip(), header[320:336].strip()
    if start.isdigit() and count.isdigit():
        require_length(path, (int(start) - 1 + int(count)) * _PCIDSK_BLOCK)


def _ends_of_tiles(file: BinaryIO, header: bytes) -> Iterator[int]:
    """Where each tiled band or overview ends. A directory lists the blocks that each one fills."""
    file.seek((int(header[440:456]) - 1) * _PCIDSK_BLOCK)
    table = file.read(int(header[456:464]) * _PCIDSK_BLOCK)
    segments = list(struct.iter_unpack("c3x8s11s9s", table))
    for state, name, start, length in segments:
        if (state, name.strip()) != (b"A", b"TileDir"):
            continue
        # A segment's content follows a header of two blocks.
        file.seek((int(start) + 1) * _PCIDSK_BLOCK)
        directory = file.read((int(length) - 2) * _PCIDSK_BLOCK)
        order = ">" if directory[509:510] == b"B" else "<"
        count, block_bytes = struct.unpack_from(f"{order}2I", directory, 10)
        layers, blocks = directory[512 : 512 + 18 * count], 512 + 56 * count + 18
        for _, first, _, size in struct.iter_unpack(f"{order}HIIQ", layers):
            if size:
                last, rest = divmod(size - 1, block_bytes)
                entry = blocks + 6 * (first + last)
                segment, block = struct.unpack_from(f"{order}HI", directory, entry)
                content = (int(segments[segment - 1][2]) + 1) * _PCIDSK_BLOCK
                yield content + block * block_bytes + rest + 1


def check_netcdf_length(path: Path) -> None:
    """Only the classic format needs this, since the HDF5 library checks a file's length itself."""
    if first_bytes(path, 4) not in (b"CDF\1", b"CDF\2"):
        return
    from scipy.io import netcdf_file

    try:
        netcdf_file(path, mmap=True).close()
    except (ValueError, LookupError) as error:
        raise sf.InputError(f"{path} is truncated or damaged; copy it again") from error
