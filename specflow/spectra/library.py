"""Spectra in ENVI spectral libraries: a header, and a binary file with a line for each."""

import re
from pathlib import Path

import numpy as np

from specflow import limits
from specflow.errors import InputError, MissingFileError
from specflow.spectra.stored import RawSpectra
from specflow.tables.envi_header import EnviHeader, read_envi_header

LIBRARY_SUFFIXES = (".hdr", ".sli", ".slb")

_DELETED = -1e30  # the USGS libraries mark deleted values with -1.23e34


def library_header(path: Path) -> EnviHeader:
    """The header of the library of which `path` is either file."""
    limits.require_file(path)
    if path.suffix.lower() == ".hdr":
        return read_envi_header(path)
    names = (stem + suffix for stem in (path.name, path.stem) for suffix in (".hdr", ".HDR"))
    if found := next(filter(Path.is_file, map(path.with_name, names)), None):
        return read_envi_header(found)
    raise MissingFileError(f"{path} needs its header, {path.stem}.hdr, beside it")


def read_library(path: Path) -> RawSpectra:
    header = library_header(path)
    bands, count, length = header.shape
    if not header.is_library or bands != 1:
        raise InputError(f"{path} is an image, not a spectral library; take spectra with `pick`")
    if length > limits.BANDS or count * length * 8 > limits.TABLE_BYTES:
        raise InputError(
            f"{path} declares {count} spectra of {length} values, past the limits of "
            f"{limits.BANDS} wavelengths and {limits.TABLE_BYTES // 8:,} values"
        )
    data = header.data_file(None if path == header.path else path)
    try:
        stored = np.fromfile(data, header.dtype, count * length, offset=header.offset)
    except OSError as error:
        raise InputError(f"cannot read {data}: {error.strerror}") from error
    with np.errstate(all="ignore"):
        gaps = (stored == header.number("data ignore value", finite=False)) | (stored < _DELETED)
        values = np.where(gaps, np.nan, stored.astype(np.float64)).reshape(count, length)
    if good := header.numbers("bbl", length):
        values[:, np.equal(good, 0)] = np.nan
    centres = header.wavelengths(length)[0]
    return RawSpectra(
        None if None in centres else np.array(centres),
        values,
        header.items("spectra names", count),
        scale=_scale(header),
        companion=data if path == header.path else header.path,
    )


def _scale(header: EnviHeader) -> float | None:
    scale = header.number("reflectance scale factor")
    if scale is not None and scale <= 0:
        raise header.fault("reflectance scale factor", "must be above zero")
    titled = re.search(
        r"reflectance ?[(\[] ?[*x] ?(10{2,4})[)\]]", header.text("z plot titles"), re.I
    )
    return scale or (float(titled[1]) if titled else None)
