"""Where a raster's values clip."""

from specflow.raster.spec import RasterSpec


def saturation_level(spec: RasterSpec) -> float | None:
    """The white level, or else the largest code that was recorded; None if it is not known."""
    return spec.white_level or spec.largest_code
