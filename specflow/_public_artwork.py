"""Public names, to be merged into the package's list."""

from specflow.options import locate
from specflow.raster.saturation import saturation_level

__all__ = ["locate", "saturation_level"]
