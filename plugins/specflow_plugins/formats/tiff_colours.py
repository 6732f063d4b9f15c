"""TIFFs whose codes are not plain values: WhiteIsZero, and L*a*b*."""

from functools import partial

import numpy as np

import specflow as sf
from specflow.colour import D50
from specflow_plugins.formats.pictures import INKS
from specflow_plugins.formats.recoded import RecodedSource

WHITE_IS_ZERO, CMYK, CIELAB, ICCLAB, ITULAB = 0, 5, 8, 9, 10


def as_values(source: sf.Source, photometric: int) -> sf.Source:
    """The source with the values that its codes stand for."""
    spec = source.spec
    if photometric == WHITE_IS_ZERO and spec.largest_code and spec.dtype.kind != "i":
        top = int(spec.largest_code)
        inverted = spec.replace(nodata=None if spec.nodata is None else top - spec.nodata)
        return RecodedSource(source, inverted, partial(np.subtract, top))
    if photometric in (CIELAB, ICCLAB, ITULAB):
        is_signed = photometric == CIELAB and spec.dtype == np.int16
        if photometric == ITULAB or not (spec.largest_code in (255, 65535) or is_signed):
            raise sf.InputError("only 8- and 16-bit CIELAB and ICCLAB are read; save it as one")
        lab = spec.with_band_names(("L*", "a*", "b*")).derive(
            quantity="lab", viewing=D50, tone=None
        )
        return RecodedSource(source, lab, partial(_lab, spec, photometric))
    if photometric == CMYK and len(spec.bands) >= len(INKS):
        source.spec = spec.with_band_names(INKS)
    return source


def _lab(spec: sf.RasterSpec, photometric: int, block: sf.Array) -> sf.Array:
    values = spec.decode(block)
    lightness, opponents = values[0], values[1:3]
    step = 1 if spec.largest_code == 255 else 256
    if photometric == CIELAB:  # only a* and b* are signed, whatever the sample format says
        lightness %= 256 * step
        lightness *= 100 / (256 * step - 1)
        opponents[opponents >= 128 * step] -= 256 * step
    else:
        lightness *= 100 / (255 * step)
        opponents -= 128 * step
    opponents /= step
    return values
