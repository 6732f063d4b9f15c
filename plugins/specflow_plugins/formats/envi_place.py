"""Georeferencing in ENVI headers. GDAL knows ENVI's projections, and is shown a one-pixel file."""

import math
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import specflow as sf
from specflow_plugins.formats.gdal import open_dataset

PLACE_KEYS = ("map info", "projection info", "coordinate system string")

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


def read_place(header: sf.EnviHeader) -> dict[str, Any]:
    """The `crs` and `transform` of a spec."""
    if "map info" not in header:
        return {}
    entries = {key: " ".join(header.text(key).split()) for key in PLACE_KEYS if key in header}
    entries["map info"] = ", ".join(_map_info(header))
    lines = "".join(f"{key} = {{{value}}}\n" for key, value in entries.items())
    with _in_memory((_ONE_PIXEL + lines).encode(), bytes(2)) as (_, data):
        try:
            with open_dataset(data.name) as dataset:
                crs, transform = dataset.crs, dataset.transform
        except (OSError, ValueError) as error:
            raise header.fault("map info", "or its coordinate system cannot be read") from error
    on_earth = crs and not crs.to_wkt().startswith(("LOCAL_CS", "ENGCRS"))
    if "coordinate system string" in header and not on_earth:
        sf.notify(f"the coordinate system in {header.path} is not understood; give it with --crs")
    return {"crs": crs.to_wkt() if on_earth else None, "transform": transform}


def _map_info(header: sf.EnviHeader) -> list[str]:
    """The items of `map info`, checked, and with Resonon's spellings made standard."""
    items = [
        re.sub(r"^(units|rotation)[ =]+", lambda key: f"{key[1].lower()}=", item, flags=re.I)
        for item in header.items("map info")
    ]
    angles = [item.removeprefix("rotation=") for item in items if item.startswith("rotation=")]
    numeric = sf.EnviHeader(header.path, {"map info": [",".join(items[1:7] + angles)]})
    numbers = numeric.numbers("map info")
    if len(numbers) - len(angles) < 6 or not all(numbers[4:6]):
        raise header.fault("map info", "needs a projection, a pixel, its place and a pixel size")
    if items[0].upper() == "UTM" and len(items) > 8 and len(letter := items[8].upper()) == 1:
        south = letter < "N" or (letter == "S" and not _BAND_S[0] < numbers[3] < _BAND_S[1])
        items[8] = "South" if south else "North"
    return items


def place_entries(spec: sf.RasterSpec) -> dict[str, str]:
    """The header's entries for a spec's place. Refuses a grid that they cannot describe."""
    if spec.transform is None:
        return {}
    profile = {"width": 1, "height": 1, "count": 1, "dtype": "uint8", "driver": "ENVI"}
    # In memory, because GDAL would write to a full disk without a word.
    with _in_memory(b"", b"") as (text, data):
        open_dataset(data.name, "w", crs=spec.crs, transform=spec.transform, **profile).close()
        header = sf.read_envi_header("place.hdr", bytes(text.getbuffer()).decode())
    entries = {key: header.text(key) for key in PLACE_KEYS if key in header}
    # GDAL leaves the rotation out for some projections.
    if spec.transform.b and "rotation" not in entries.get("map info", "rotation"):
        angle = math.degrees(math.atan2(spec.transform.b, spec.transform.a))
        entries["map info"] += f", rotation={angle!r}"
    written = sf.EnviHeader(header.path, {key: [value] for key, value in entries.items()})
    kept = read_place(written).get("transform", spec.transform.identity())
    if sf.grid_difference(spec, spec.replace(transform=kept)):
        raise sf.OptionError(
            "an ENVI header cannot describe this raster's sheared or rotated grid; "
            "write .tif or .zarr"
        )
    return entries
