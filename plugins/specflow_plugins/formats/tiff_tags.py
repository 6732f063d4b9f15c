"""What GDAL neither checks nor tells of a TIFF."""

from pathlib import Path
from typing import Any

import numpy as np

import specflow as sf

_INCHES = {2: 1.0, 3: 1 / 2.54}


def inspect_tiff(path: Path) -> dict[str, Any]:
    """Refuse a truncated file, which GDAL opens; return the spec's fields that tags give."""
    import tifffile

    try:
        with tifffile.TiffFile(path) as tiff:
            page = tiff.pages.first
            end = int(np.add(page.dataoffsets, page.databytecounts).max())
            fields: dict[str, Any] = {"orientation": int(page.tags.valueof("Orientation", 1))}
            if "XResolution" in page.tags and (inches := _INCHES.get(int(page.resolutionunit))):
                fields["resolution"] = tuple(count / inches for count in page.resolution)
    except (ValueError, IndexError) as error:
        raise sf.InputError(f"{path} is damaged or cut short: {error}") from error
    if end > (size := path.stat().st_size):
        raise sf.InputError(
            f"{path} is truncated: it has {size:,} bytes of {end:,}; copy or export it again"
        )
    return fields
