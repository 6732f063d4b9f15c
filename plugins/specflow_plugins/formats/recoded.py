"""Sources whose stored numbers are changed as they are read."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import specflow as sf
from specflow_plugins.formats.gdal_metadata import sidecar_nodata

_GDAL_TOLERANCE = 4 * float(np.finfo(np.float32).eps)


class RecodedSource(sf.Source):
    """Another source, with each block passed through `recode`."""

    def __init__(
        self, stored: sf.Source, spec: sf.RasterSpec, recode: Callable[[sf.Array], sf.Array]
    ) -> None:
        self.stored, self.spec, self.recode = stored, spec, recode
        self.files, self.block_shape = stored.files, stored.block_shape

    def read(self, window: sf.Window) -> sf.Array:
        return self.recode(self.stored.read(window))


def with_sidecar_nodata(source: sf.Source, sidecar: Path) -> sf.Source:
    """The source with the nodata that a GIS wrote into an `.aux.xml`, which wins over its own."""
    if not sidecar.is_file() or not (stated := sidecar_nodata(sidecar)):
        return source
    spec = source.spec
    source.files += (sidecar,)
    markers = [stated.get(number, spec.nodata) for number in range(1, len(spec.bands) + 1)]
    if len(set(map(str, markers))) == 1:
        source.spec = spec.replace(nodata=markers[0])
        return with_exact_nodata(source)
    floats = spec.as_floats()
    return RecodedSource(source, floats, partial(_masked, np.array(markers, floats.dtype)))


def _masked(markers: sf.Array, block: sf.Array) -> sf.Array:
    return np.where(block == markers[:, None, None], np.nan, block.astype(markers.dtype))


def with_exact_nodata(source: sf.Source) -> sf.Source:
    """Files state a float's nodata with too few digits, so GDAL masks the values near it too."""
    spec = source.spec
    if spec.dtype.kind != "f" or not spec.nodata or not math.isfinite(spec.nodata):
        return source
    size, largest = abs(spec.nodata), float(np.finfo(spec.dtype).max)
    near = size * (1 - _GDAL_TOLERANCE), size * (1 + _GDAL_TOLERANCE)
    bounds = (largest / 2, largest) if size > largest / 2 else near
    low, high = sorted(math.copysign(bound, spec.nodata) for bound in bounds)
    return RecodedSource(source, spec, partial(_snapped, low, high, spec.nodata))


def _snapped(low: float, high: float, nodata: float, block: sf.Array) -> sf.Array:
    # Most blocks have nothing on the far side of the nearer bound, and need one comparison.
    if (block <= high if nodata < 0 else block >= low).any():
        np.copyto(block, nodata, where=(low <= block) & (block <= high))
    return block
