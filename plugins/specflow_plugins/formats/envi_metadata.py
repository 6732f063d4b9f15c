"""A spec as the entries of an ENVI header, and back."""

import base64
import json
import math
import re
import textwrap
from collections.abc import Iterable
from dataclasses import replace
from typing import Any
from urllib.parse import quote, unquote

import numpy as np

import specflow as sf
from specflow.raster import Category, class_colour
from specflow.tables import EnviHeader
from specflow_plugins.formats.envi_place import PLACE_KEYS, place_entries, read_place

OWN_KEY = "specflow metadata"
_RESERVED = re.compile(r"[,{};#=]|%(?=[0-9a-fA-F]{2})|[^\S ]|[\x00-\x1f]|^ | $|(?<= ) ")
_WIDTH = 78  # GDAL drops a very long line, and every key after it


def read_spec(header: EnviHeader) -> sf.RasterSpec:
    """Everything that a header says of its image."""
    if header.is_library:
        raise sf.InputError(f"{header.path} is a spectral library; give it where spectra are taken")
    if header.is_of_another_format:
        kind = header.text("file type")
        raise sf.InputError(f"{header.path} describes a file of type {kind:.40}; open that file")
    count, height, width = header.shape
    ceiling = _ceiling(header)
    # Resonon's raw cubes repeat their ceiling as a reflectance scale factor.
    factor = header.number("reflectance scale factor")
    factor = None if factor == ceiling and factor != 1 else factor
    spec = sf.RasterSpec(
        bands=_bands(header, count, factor),
        height=height,
        width=width,
        dtype=header.dtype,
        nodata=_nodata(header),
    )
    spec = _with_own_metadata(spec, header) if OWN_KEY in header else _as_foreign(spec, header)
    # Other programs copy our key as it is, so what the standard keys say wins.
    if (classes := _classes(header)) and not _lists_classes(header, spec):
        spec = spec.replace(quantity="class", classes=classes)
    elif factor and not classes:
        spec = spec.replace(quantity="reflectance")
    if ceiling and not spec.is_scaled:
        spec = spec.replace(white_level=ceiling)
    return spec


def _as_foreign(spec: sf.RasterSpec, header: EnviHeader) -> sf.RasterSpec:
    spec = spec.replace(**read_place(header), history=())
    if spec.transform and not header.text("map info").lower().startswith("arbitrary"):
        return spec.replace(capture="ortho")
    # BIL is the order in which a line scanner records; frame cameras write a band at a time.
    is_scan = header.interleave == "bil" and len(spec.bands) > 1
    return spec.replace(capture="line" if is_scan else None)


def _lists_classes(header: EnviHeader, spec: sf.RasterSpec) -> bool:
    """Whether the header's classes are those that would be written for `spec`."""
    entries = {key: [str(value).strip("{}")] for key, value in _class_entries(spec).items()}
    return _classes(header) == _classes(EnviHeader(header.path, entries))


def _ceiling(header: EnviHeader) -> float | None:
    if header.dtype.kind == "f":  # the key outlives calibration
        return None
    bits = header.integer("bit depth", 0)
    return header.number("ceiling") or (2.0**bits - 1 if 0 < bits <= 32 else None)


def _nodata(header: EnviHeader) -> float | None:
    marker, dtype = header.number("data ignore value", finite=False), header.dtype
    if marker is None:
        return None
    if dtype.kind == "f":
        # Headers round the lowest float to a few digits, which no pixel then equals.
        extreme = math.copysign(np.finfo(dtype).max, marker)
        with np.errstate(over="ignore"):
            near = math.isclose(marker, extreme, rel_tol=2e-5)
            return extreme if near else float(dtype.type(marker))
    info = np.iinfo(dtype)
    return marker if marker.is_integer() and info.min <= marker <= info.max else None


def _bands(header: EnviHeader, count: int, factor: float | None) -> tuple[sf.Band, ...]:
    centres, widths = header.wavelengths(count)
    names = header.items("band names", count) or [""] * count
    gains = header.numbers("data gain values", count) or [1.0] * count
    offsets = header.numbers("data offset values", count) or [0.0] * count
    if factor is not None and factor < 0:
        raise header.fault("reflectance scale factor", "is negative")
    if factor and factor != 1:  # gains beside it are left over from the radiance it was made from
        gains, offsets = [1 / factor] * count, [0.0] * count
    bad = [not good for good in header.numbers("bbl", count)] or [False] * count
    spelt = unquote if OWN_KEY in header else str
    # A band's own number is a placeholder, not a name.
    named = [
        None if name.lower() in ("", f"{number}", f"band {number}") else spelt(name)
        for number, name in enumerate(names, start=1)
    ]
    return tuple(map(sf.Band, named, centres, widths, gains, offsets, bad))


def _classes(header: EnviHeader) -> tuple[Category, ...]:
    if "classification" not in header.text("file type").lower():
        return ()
    names = header.items("class names")
    lookup = [min(max(int(n), 0), 255) for n in header.numbers("class lookup", 3 * len(names))]
    colours = list(zip(lookup[::3], lookup[1::3], lookup[2::3], strict=True))
    return tuple(
        Category(value, name or None, colours[value] if colours else class_colour(value))
        for value, name in enumerate(names)
    )


def _with_own_metadata(spec: sf.RasterSpec, header: EnviHeader) -> sf.RasterSpec:
    from affine import Affine

    try:
        own = json.loads(base64.b64decode(header.text(OWN_KEY)))
        exact = spec.replace(
            crs=own["crs"],
            transform=own["transform"] and Affine(*own["transform"]),
            icc_profile=base64.b64decode(own["icc_profile"]) or None,
            orientation=int(own["orientation"]),
        ).with_annotations(json.dumps(own["annotations"]))
        place, (count, *size) = own["place"], own.get("shape", spec.shape)
        if len(units := own.get("units", ())) == len(spec.bands):
            bands = zip(exact.bands, units, strict=True)
            exact = exact.replace(bands=tuple(replace(band, unit=unit) for band, unit in bands))
    except (ValueError, KeyError, TypeError) as error:
        raise header.fault(OWN_KEY, "is damaged, and can be removed") from error
    if count != len(spec.bands):
        exact = exact.replace(icc_profile=None)
    # The header rounds the place, so the exact one is used unless the header was edited.
    stated = {key: header.text(key) for key in PLACE_KEYS if key in header}
    if place == stated and size == [spec.height, spec.width]:
        return exact
    return exact.replace(**read_place(header))


def header_text(spec: sf.RasterSpec, interleave: str) -> str:
    """The header of a little-endian file. What ENVI has no key for goes into one of our own."""
    place = place_entries(spec)
    own = {
        "annotations": json.loads(spec.annotations()),
        "icc_profile": base64.b64encode(spec.icc_profile or b"").decode(),
        "orientation": spec.orientation,
        "crs": spec.crs,
        "transform": None if spec.transform is None else tuple(spec.transform)[:6],
        "place": place,
        "shape": spec.shape,
        "units": [band.unit for band in spec.bands],
    }
    codes = {np.dtype(name): code for code, name in EnviHeader.TYPES.items()}
    entries = {
        "samples": spec.width,
        "lines": spec.height,
        "bands": len(spec.bands),
        "header offset": 0,
        "file type": "ENVI Standard",
        "byte order": 0,
        "data ignore value": spec.nodata if spec.nodata is None else f"{spec.nodata:.17g}",
        **{key: f"{{{value}}}" for key, value in place.items()},
        **_class_entries(spec),
        **_band_entries(spec),
        # Keys that are required come late, so that a header that is cut short is refused.
        "data type": codes[spec.dtype],
        "interleave": interleave,
        OWN_KEY: _braced(textwrap.wrap(base64.b64encode(json.dumps(own).encode()).decode(), 76)),
    }
    return "ENVI\n" + "".join(f"{k} = {v}\n" for k, v in entries.items() if v is not None)


def _band_entries(spec: sf.RasterSpec) -> dict[str, Any]:
    bands, entries = spec.bands, dict[str, Any]()
    if any(band.name for band in bands):
        names = (band.name or f"Band {number}" for number, band in enumerate(bands, start=1))
        entries["band names"] = _listed(map(_escaped, names))
    for key in ("wavelength", "fwhm"):
        if any(lengths := [getattr(band, key) or 0 for band in bands]):
            entries |= {"wavelength units": "Nanometers", key: _listed(lengths)}
    if any(band.bad for band in bands):
        entries["bbl"] = _listed(int(not band.bad) for band in bands)
    if not spec.is_scaled:
        return entries
    (scale, offset), *others = {(band.scale, band.offset) for band in bands}
    if spec.quantity == "reflectance" and scale > 0 and not (offset or others):
        return entries | {"reflectance scale factor": f"{1 / scale:.15g}"}
    return entries | {
        "data gain values": _listed(band.scale for band in bands),
        "data offset values": _listed(band.offset for band in bands),
    }


def _class_entries(spec: sf.RasterSpec) -> dict[str, Any]:
    """ENVI lists a class for every value from 0, so this is for maps of small labels only."""
    by_value = {category.value: category for category in spec.classes}
    if not by_value or len(spec.bands) > 1 or not 0 <= min(by_value) <= max(by_value) < 256:
        return {}
    unused = Category(0, "Unclassified", (0, 0, 0))
    classes = [by_value.get(value, unused) for value in range(max(by_value) + 1)]
    return {
        "file type": "ENVI Classification",
        "classes": len(classes),
        "class names": _listed(_escaped(category.label) for category in classes),
        "class lookup": _listed(level for category in classes for level in category.colour),
    }


def _escaped(name: str) -> str:
    """ENVI has no quoting, so what would end a name is written as in a URL."""
    return _RESERVED.sub(lambda match: quote(match[0], safe=""), name)


def _listed(items: Iterable[Any]) -> str:
    lines = [""]
    for item in map(str, items):
        if lines[-1] and len(lines[-1]) + len(item) > _WIDTH:
            lines.append("")
        lines[-1] += f"{item}, "
    lines[-1] = lines[-1].removesuffix(", ")
    return _braced(lines)


def _braced(lines: Iterable[str]) -> str:
    return "{" + "".join(f"\n {line.rstrip()}" for line in lines) + "}"
