"""The binary files of ASD's field spectrometers."""

import struct
from pathlib import Path

import numpy as np

import specflow as sf
from specflow.spectra import RawSpectra, SpectraReader
from specflow_plugins.formats.magic import first_bytes

# The kind of data, the first wavelength, the step, the type of number and how many there are.
_HEADER = struct.Struct("<186xB4xffB4xH278x")
# Whether a white reference was taken, and the length of the remark that comes before it.
_REFERENCE = struct.Struct("<H16xH")
_TYPES = {0: "<f4", 1: "<i4", 2: "<f8"}
_REFLECTANCE = 1
_FIRST_VERSION = b"ASD"
_VERSIONS = [_FIRST_VERSION, *(b"as%d" % version for version in range(2, 10))]


class AsdReader(SpectraReader):
    """The first version stores what was shown. Later ones store counts, and the white's too."""

    name = "asd"

    def accepts(self, path: Path) -> bool:
        # Older software numbers its files: leaf.000, leaf.001.
        if path.suffix[1:].isdecimal():
            return first_bytes(path, 3) in _VERSIONS
        return path.suffix.lower() == ".asd"

    def read(self, path: Path, *, reflectance: bool) -> RawSpectra:
        content = first_bytes(path, 2**21)  # That is more than two spectra can fill.
        if content[:3] not in _VERSIONS:
            raise sf.InputError(f"{path} is not in ASD's format; if it is text, call it .txt")
        try:
            kind, first, step, number, count = _HEADER.unpack_from(content)
            target = np.frombuffer(content, _TYPES[number], count, _HEADER.size)
            white = _white_reference(content, target)
        except (struct.error, KeyError, ValueError) as error:
            raise sf.InputError(f"{path} is damaged or cut short; copy it again") from error
        wavelengths, values = first + step * np.arange(count), target[None].astype(float)
        if not reflectance or (kind == _REFLECTANCE and content.startswith(_FIRST_VERSION)):
            return RawSpectra(wavelengths, values, [path.stem], scale=1)
        if white is None:
            raise sf.InputError(
                f"{path} holds no reflectance: it was saved without a white reference; read it "
                "and the white's file with read_spectra(..., reflectance=False), and divide them"
            )
        with np.errstate(all="ignore"):
            return RawSpectra(wavelengths, values / white, [path.stem], scale=1)


def _white_reference(content: bytes, target: sf.Array) -> sf.Array | None:
    if content.startswith(_FIRST_VERSION):
        return None
    start = _HEADER.size + target.nbytes
    was_taken, remark = _REFERENCE.unpack_from(content, start)
    start += _REFERENCE.size + remark
    return np.frombuffer(content, target.dtype, len(target), start) if was_taken else None
