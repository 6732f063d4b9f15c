"""ENVI headers, of images and of spectral libraries.

The parser is our own because GDAL and Spectral Python each misread some real headers silently.
"""

import math
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from specflow import limits
from specflow.arrays import Array
from specflow.errors import InputError, MissingFileError, notify
from specflow.wavelength_units import Lengths, evident_unit, in_nanometres, spectral_unit

_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
_DATA_SUFFIXES = ("", ".img", ".dat", ".raw", ".bin", ".bil", ".bip", ".bsq", ".sli", ".cube")
_STRAY = " \ufffd"  # what NULs, and bytes that are not UTF-8, are decoded as
# A line without "=" is part of a remark, unless it is one of these keys, whose loss changes values.
_MISTYPED = re.compile(
    r"(byte order|header offset|data \w+ values?|reflectance scale factor|wavelength|map info|bbl)"
    r"[\s:]+[-\d{]|specflow \w*$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class EnviHeader:
    """A header's entries by lower-case key. Each is checked when it is asked for."""

    path: Path
    entries: Mapping[str, Sequence[str]]
    """Every value given to a key, without its braces."""

    TYPES = _TYPES
    DATA_SUFFIXES = _DATA_SUFFIXES

    def __contains__(self, key: str) -> bool:
        return bool(self.text(key))

    def fault(self, key: str, problem: str) -> InputError:
        return InputError(f"{self.path}: `{key}` {problem}; correct the header")

    def text(self, key: str) -> str:
        """A value as written; empty if there is none."""
        values = set(self.entries.get(key, [""]))
        if len(values) > 1:
            raise self.fault(key, "is given twice, with different values")
        return values.pop()

    def items(self, key: str, count: int | None = None) -> list[str]:
        """A list, which is either absent or has `count` items."""
        return self._split(key, self.text(key), count)

    def numbers(self, key: str, count: int | None = None, *, finite: bool = True) -> list[float]:
        """A list of numbers, which is either absent or has `count` items."""
        values = []
        for item in self._split(key, re.sub("[;#].*", "", self.text(key)), count):
            try:
                values.append(float(item.strip(_STRAY)))
            except ValueError:
                raise self.fault(key, f"holds {item!r:.40}, which is not a number") from None
            if finite and not math.isfinite(values[-1]):
                raise self.fault(key, f"holds {item!r:.40}, which is not a finite number")
        return values

    def _split(self, key: str, text: str, count: int | None) -> list[str]:
        text = text.strip().removesuffix(",")
        items = [" ".join(item.split()) for item in text.split(",")] if text else []
        if items and count is not None and len(items) != count:
            raise self.fault(key, f"lists {len(items)} values where {count} are needed")
        return items

    def number(self, key: str, *, finite: bool = True) -> float | None:
        return next(iter(self.numbers(key, 1, finite=finite)), None)

    def integer(self, key: str, default: int | None = None, *, least: int = 0) -> int:
        """A whole number, which is required unless it has a default."""
        if (value := self.number(key)) is None:
            if default is None:
                raise self.fault(key, "is missing")
            return default
        if not (value.is_integer() and least <= value <= 2**53):
            raise self.fault(key, f"is {value:g}, but must be a whole number from {least} up")
        return int(value)

    @property
    def is_library(self) -> bool:
        """A spectral library has a line for each spectrum, and a sample for each wavelength."""
        return "spectral library" in self.text("file type").lower()

    @property
    def is_of_another_format(self) -> bool:
        """ENVI also writes headers for files that describe themselves, such as TIFFs."""
        return bool(re.search("tiff|jpeg|hdf|meta|imagine", self.text("file type"), re.IGNORECASE))

    @property
    def shape(self) -> tuple[int, int, int]:
        """Bands, lines and samples."""
        bands, lines, samples = (self.integer(k, least=1) for k in ("bands", "lines", "samples"))
        if bands > limits.BANDS:
            raise self.fault("bands", f"is {bands}, past the limit of {limits.BANDS}")
        return bands, lines, samples

    @property
    def dtype(self) -> np.dtype[Any]:
        """The stored type, with its byte order: little-endian if none is stated."""
        code, order = self.integer("data type"), self.integer("byte order", 0)
        if code not in _TYPES:
            kind = "complex" if code in (6, 9) else "unknown"
            raise self.fault("data type", f"is {code} ({kind}), not one of {list(_TYPES)}")
        if order > 1:
            raise self.fault("byte order", f"is {order}, not 0 or 1")
        return np.dtype("<>"[order] + _TYPES[code])

    @property
    def offset(self) -> int:
        """The bytes before the first value in the data file."""
        return self.integer("header offset", 0)

    @property
    def interleave(self) -> str:
        found = self.text("interleave").partition(";")[0].strip().lower()
        if not found and self.shape[0] == 1:
            return "bsq"
        if found not in ("bil", "bip", "bsq"):
            raise self.fault("interleave", f"must be bil, bip or bsq, not {found!r:.40}")
        return found

    def wavelengths(self, count: int) -> tuple[Lengths, Lengths]:
        """The centre and the width of each of `count` bands in nanometres; None where not known."""
        centres, widths = (
            np.array(self.numbers(key, count) or [0.0] * count) for key in ("wavelength", "fwhm")
        )
        return in_nanometres(centres, widths, self._unit(centres))

    def _unit(self, centres: Array) -> str | None:
        stated = self.text("wavelength units").partition(";")[0].strip()
        # Old headers have µ in Latin-1.
        unit = spectral_unit(stated.replace("\ufffdm", "um"))
        if unit or stated.lower() == "index" or not centres.any():
            return unit
        if stated.lower() not in ("", "unknown", "<unspecified>", "none"):
            raise self.fault("wavelength units", f"is {stated!r:.40}, not nm, um, wavenumber, ...")
        if "wavenumber" in self.text("z plot titles").lower():
            return "wavenumber"
        return evident_unit(centres)

    def data_files(self) -> list[Path]:
        """The files beside the header that have its name and the suffix of a data file."""
        base = self.path.with_suffix("")
        names = (
            [base.with_name(base.name + spelt) for spelt in (suffix, suffix.upper())]
            for suffix in _DATA_SUFFIXES
        )
        return [file for pair in names for file in list(filter(Path.is_file, pair))[:1]]

    def data_file(self, named: Path | None = None) -> Path:
        """The file of values, `named` or found, checked to be as long as the header says."""
        if self.integer("file compression", 0):
            raise InputError(f"{self.path} has a compressed data file; unpack it with gunzip")
        for key in ("major frame offsets", "minor frame offsets"):
            if any(self.numbers(key)):
                raise InputError(f"{self.path} has `{key}`, which are not supported")
        needed = self.offset + math.prod(self.shape) * self.dtype.itemsize
        found = [named] if named else self.data_files()
        if not found:
            raise MissingFileError(
                f"{self.path} has no data file beside it; one called {self.path.stem} is needed, "
                f"bare or ending in {', '.join(_DATA_SUFFIXES[1:])}"
            )
        file, *others = [each for each in found if each.stat().st_size == needed] or found
        if others:
            raise InputError(f"{self.path} may describe {file} or {others[0]}; name the data file")
        self._check_length(file, needed)
        return file

    def _check_length(self, file: Path, needed: int) -> None:
        size = file.stat().st_size
        sizes = f"it has {size:,} bytes, and {self.path.name} describes {needed:,}"
        if size < needed:
            raise InputError(f"{file} is truncated: {sizes}; copy it again")
        if (size - self.offset) / (needed - self.offset) in (2, 4, 8):
            raise InputError(
                f"{file} does not fit its header: {sizes}; correct `data type`, `bands` or `lines`"
            )
        if size > needed:
            notify(f"the end of {file} is not read: {sizes}")


def read_envi_header(path: str | Path, text: str | None = None) -> EnviHeader:
    """Parse an ENVI header, or `text` as if it were there. Nothing is asked of its data file."""
    file = Path(path)
    first, _, rest = (text or _text_of(file)).lstrip().partition("\n")
    if not first.upper().startswith("ENVI"):
        if re.search(r"^NROWS\s", f"{first}\n{rest}", re.IGNORECASE | re.MULTILINE):
            raise InputError(f"{file} is an ESRI header, not ENVI; open its data file instead")
        raise InputError(f"{file} is not an ENVI header: its first line is not ENVI")
    entries: dict[str, list[str]] = {}
    for key, value in _entries(file, rest.split("\n")):
        entries.setdefault(" ".join(key.lower().split()), []).append(value.strip())
    return EnviHeader(file, entries)


def _text_of(file: Path) -> str:
    """Instruments leave NULs and bytes of other encodings in remarks, which cost no number."""
    return limits.read_text(file, errors="replace").replace("\0", " ")


def _entries(file: Path, text: Sequence[str]) -> Iterator[tuple[str, str]]:
    numbered = enumerate(map(str.strip, text), start=2)
    lines = deque((number, line) for number, line in numbered if line and line[0] != ";")
    while lines:
        number, line = lines.popleft()
        key, equals, value = map(str.strip, line.strip(_STRAY).partition("="))
        if not equals and _MISTYPED.match(line):
            raise InputError(f"{file}, line {number}: {line!r:.40} is not `key = value`")
        if not equals or key.startswith("#"):
            continue
        if not value and lines and lines[0][1].startswith("{"):
            value = lines.popleft()[1]
        if value.startswith("{"):
            parts, depth = [value], value.count("{") - value.count("}")
            while depth > 0:
                if not lines:
                    raise InputError(f"{file}, line {number}: the {{ of `{key:.40}` is not closed")
                parts.append(lines.popleft()[1])
                depth += parts[-1].count("{") - parts[-1].count("}")
            value = "\n".join(parts)[1:].rpartition("}")[0]
        yield key, value
