"""Vector files that would make GDAL contact a server which they name."""

import re
from pathlib import Path
from typing import IO

from specflow.errors import InputError

_STEP = 2**20
_OVERLAP = 2**12
_POINTERS = re.compile(
    rb"<(OGRVRTDataSource|OGRWFSDataSource|(wfs:)?WFS_Capabilities)|gdal_streamed"
)
_LINKED_CRS = re.compile(rb'"crs"\s*:\s*\{[^{}]*(\{[^{}]*\}[^{}]*)?"type"\s*:\s*"(link|url)"')


def refuse_links(path: Path, file: IO[bytes]) -> None:
    """Read `file`, which is from `path`, and close it. GDAL goes by content, not by suffix."""
    import pyogrio

    # A layer that was saved from a web service names the schema there.
    pyogrio.set_gdal_config_options(
        {"GML_DOWNLOAD_WFS_SCHEMA": False, "GML_DOWNLOAD_SCHEMA": False}
    )
    with file:
        text = file.read(_STEP)
        if _POINTERS.search(text[: 8 * _OVERLAP]):
            raise InputError(
                f"{path} only points to other data, which may be on any server; "
                "copy that into a GeoPackage with ogr2ogr or a GIS"
            )
        is_json = b"{" in text[:64] and b"\0" not in text[:64]
        while is_json and text:
            if _LINKED_CRS.search(text.lower()):
                raise InputError(
                    f"{path} gives its CRS as a link, which is never followed; write it as "
                    '"crs": {"type": "name", "properties": {"name": "EPSG:N"}}'
                )
            text = (more := file.read(_STEP)) and text[-_OVERLAP:] + more
