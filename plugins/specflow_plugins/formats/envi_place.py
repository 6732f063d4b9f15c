"""Georeferencing in ENVI headers. GDAL knows ENVI's projections, and is shown a one-pixel file."""

import dataclasses
import json
import math
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

import specflow as sf
from specflow.raster import (
    ControlPoint,
    GroundControl,
    RationalPolynomials,
    as_wkt,
    grid_difference,
    parse_crs,
)
from specflow.tables import EnviHeader, read_envi_header
from specflow_plugins.formats.gdal import open_dataset

_GRID_KEYS = ("map info", "projection info", "coordinate system string")
PLACE_KEYS = (*_GRID_KEYS, "geo points", "rpc info")

# GDAL takes a datum that it does not know for WGS 84. These are EPSG codes for common ones.
_DATUMS = {
    "tokyo": 4301,
    "tokyomean": 4301,
    "jgd2000": 4612,
    "pulkovo1942": 4284,
    "arc1960": 4210,
    "etrs89": 4258,
    "etrs1989": 4258,
    "nad83": 4269,
    "nad27": 4267,
    "sirgas2000": 4674,
    "gda94": 4283,
    "gda2020": 7844,
    "nzgd2000": 4167,
}
_ONE_PIXEL = "ENVI\nsamples = 1\nlines = 1\nbands = 1\ndata type = 1\ninterleave = bsq\n"
_BAND_S = (3.54e6, 4.44e6)  # the northings of UTM's latitude band S, which is north of the equator


@contextmanager
def _in_memory(header: bytes, data: bytes) -> Iterator[tuple[Any, Any]]:
    from rasterio.io import MemoryFile

    folder = uuid.uuid4().hex
    with (
        MemoryFile(header or None, folder, "place.hdr") as header_file,
        MemoryFile(data or None, folder, "place.img") as data_file,
    ):
        yield header_file, data_file


def read_place(header: EnviHeader) -> dict[str, Any]:
    """The `crs`, `transform`, `gcps` and `rpcs` of a spec."""
    return {"gcps": _gcps(header), "rpcs": _rpcs(header), **_grid(header)}


def _grid(header: EnviHeader) -> dict[str, Any]:
    if "map info" not in header:
        return {"crs": None, "transform": None}
    items = _map_info(header)
    entries = {key: " ".join(header.text(key).split()) for key in _GRID_KEYS if key in header}
    entries["map info"] = ", ".join(items)
    lines = "".join(f"{key} = {{{value}}}\n" for key, value in entries.items())
    with _in_memory((_ONE_PIXEL + lines).encode(), bytes(2)) as (_, data):
        try:
            with open_dataset(data.name) as dataset:
                crs = dataset.crs
        except (OSError, ValueError) as error:
            raise header.fault("map info", "or its coordinate system cannot be read") from error
    wkt = None
    if crs and not crs.to_wkt().startswith(("LOCAL_CS", "ENGCRS")):
        wkt = crs.to_wkt() if _states_wkt(header) else _on_named_datum(crs, items)
    if not wkt and not items[0].lower().startswith(("arbitrary", "pixel")):
        sf.notify(
            f"the datum or projection of {header.path} is not stated, or not understood, so it has "
            "no CRS; give one with --crs"
        )
    return {"crs": wkt, "transform": _transform(items)}


def _states_wkt(header: EnviHeader) -> bool:
    from rasterio import Env
    from rasterio.crs import CRS

    with Env(), suppress(ValueError):
        return bool(CRS.from_wkt(header.text("coordinate system string")))
    return False


def _on_named_datum(crs: Any, items: list[str]) -> str | None:
    """GDAL's reading of `map info` as WKT, without its guesses at the datum."""
    words = (re.sub("[^a-z0-9]", "", item.lower()) for item in items[7:] if "=" not in item)
    datum = next((w for w in words if w not in ("", "north", "south") and not w.isdigit()), None)
    if datum is None:
        return None if items[0].upper() == "UTM" else str(crs.to_wkt())
    if datum in ("wgs84", "wgs1984") or 'DATUM["WGS_1984"' not in crs.to_wkt():
        return str(crs.to_wkt())
    if datum not in _DATUMS:
        return None
    base = crs.from_epsg(_DATUMS[datum])
    if crs.is_geographic:
        return str(base.to_wkt())
    definition = crs.to_dict(projjson=True) | {"base_crs": base.to_dict(projjson=True)}
    definition["name"] = f"{definition['base_crs']['name']} / {definition['conversion']['name']}"
    definition.pop("id", None)
    return str(crs.from_user_input(json.dumps(definition)).to_wkt())


def _transform(items: list[str]) -> Any:
    """The grid, turned about its tie pixel. GDAL turns it about the corner, and shears it."""
    from affine import Affine

    column, row, x, y, width, height = map(float, items[1:7])
    angle = next((float(i.partition("=")[2]) for i in items if i.startswith("rotation=")), 0.0)
    if abs(angle) == 180:  # how GDAL writes rows that run from south to north
        pixel = Affine.scale(width, height)
    else:
        pixel = Affine.rotation(angle) @ Affine.scale(width, -height)
    return Affine.translation(x, y) @ pixel @ Affine.translation(1 - column, 1 - row)


def _gcps(header: EnviHeader) -> GroundControl | None:
    """Each point is a column and a row, counted from 1, and then a latitude and a longitude."""
    if not (numbers := header.numbers("geo points")):
        return None
    if len(numbers) % 4:
        raise header.fault("geo points", "needs four numbers for each point")
    points = tuple(
        ControlPoint(row - 1, column - 1, longitude, latitude)
        for column, row, latitude, longitude in np.reshape(numbers, (-1, 4)).tolist()
    )
    return GroundControl(points, as_wkt(4326))


def _rpcs(header: EnviHeader) -> RationalPolynomials | None:
    """Five offsets, five scales, four polynomials and, for a subset, its first row and column."""
    if not (numbers := header.numbers("rpc info")):
        return None
    if len(numbers) < 90:
        raise header.fault("rpc info", f"lists {len(numbers)} values where 90 are needed")
    names = [field.name for field in dataclasses.fields(RationalPolynomials)]
    polynomials = [tuple(numbers[start : start + 20]) for start in range(10, 90, 20)]
    fields: dict[str, Any] = dict(zip(names, [*numbers[:10], *polynomials], strict=False))
    top, left, *_ = map(int, [*numbers[90:], 0, 0])
    return RationalPolynomials(**fields).measured_from(top, left)


def _map_info(header: EnviHeader) -> list[str]:
    """The items of `map info`, checked, and with Resonon's spellings made standard."""
    items = [
        re.sub(r"^(units|rotation)[ =]+", lambda key: f"{key[1].lower()}=", item, flags=re.I)
        for item in header.items("map info")
    ]
    angles = [item.removeprefix("rotation=") for item in items if item.startswith("rotation=")]
    numeric = EnviHeader(header.path, {"map info": [",".join(items[1:7] + angles)]})
    numbers = numeric.numbers("map info")
    if len(numbers) - len(angles) < 6 or not all(numbers[4:6]):
        raise header.fault("map info", "needs a projection, a pixel, its place and a pixel size")
    items[1:7] = map(repr, numbers[:6])
    if items[0].upper() == "UTM" and len(items) > 8 and len(letter := items[8].upper()) == 1:
        south = letter < "N" or (letter == "S" and not _BAND_S[0] < numbers[3] < _BAND_S[1])
        items[8] = "South" if south else "North"
    return items


def place_entries(spec: sf.RasterSpec) -> dict[str, str]:
    """The header's entries for a spec's place. Refuses a grid that they cannot describe."""
    entries = _grid_entries(spec)
    if spec.gcps and spec.gcps.crs and parse_crs(spec.gcps.crs).to_epsg() == 4326:
        rows = [(p.column + 1, p.row + 1, p.y, p.x) for p in spec.gcps.points]
        entries["geo points"] = _one_a_line(np.ravel(rows))
    if spec.rpcs:
        entries["rpc info"] = _one_a_line(np.hstack(dataclasses.astuple(spec.rpcs)[:14]))
    return entries


def _one_a_line(numbers: sf.Array) -> str:
    return ",\n".join(map(str, numbers.tolist()))


def _grid_entries(spec: sf.RasterSpec) -> dict[str, str]:
    if spec.transform is None:
        return {}
    profile = {"width": 1, "height": 1, "count": 1, "dtype": "uint8", "driver": "ENVI"}
    # In memory, because GDAL would write to a full disk without a word.
    with _in_memory(b"", b"") as (text, data):
        open_dataset(data.name, "w", crs=spec.crs, transform=spec.transform, **profile).close()
        header = read_envi_header("place.hdr", bytes(text.getbuffer()).decode())
    entries = {key: header.text(key) for key in _GRID_KEYS if key in header}
    # GDAL leaves the rotation out for some projections.
    if spec.transform.b and "rotation" not in entries.get("map info", "rotation"):
        angle = math.degrees(math.atan2(spec.transform.b, spec.transform.a))
        entries["map info"] += f", rotation={angle!r}"
    written = EnviHeader(header.path, {key: [value] for key, value in entries.items()})
    kept = _transform(_map_info(written)) if "map info" in written else spec.transform.identity()
    if grid_difference(spec, spec.replace(transform=kept)):
        raise sf.OptionError(
            "an ENVI header cannot describe this raster's sheared or rotated grid; "
            "write .tif or .zarr"
        )
    return entries
