"""Where a raster's values clip."""

import numpy as np

from specflow.raster.spec import RasterSpec


def saturation_level(spec: RasterSpec) -> float | None:
    """The white level, or else the top of an unscaled integer type; None if it is not known."""
    if spec.white_level is not None or spec.dtype.kind == "f" or spec.is_scaled:
        return spec.white_level
    return float(np.iinfo(spec.dtype).max)
