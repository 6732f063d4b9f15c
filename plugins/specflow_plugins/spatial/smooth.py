"""The `smooth` stage."""

import numpy as np

import specflow as sf
from specflow_plugins.spatial.neighbourhood import LARGEST_RADIUS, local_moment

_SIGMAS = 4


class Smooth(sf.Stage):
    """Lower the noise of every band, with a Gaussian or with the mean of a square.

    Nodata, and what lies past the image's edge, has no weight. Nodata stays nodata, and a
    saturated cell saturated.
    """

    name = "smooth"

    sigma: float | None = sf.option(
        None, "The Gaussian's standard deviation in pixels.", gt=0, le=LARGEST_RADIUS // _SIGMAS
    )
    radius: int | None = sf.option(
        None,
        "Pixels on each side of the centre. By default 1, or with --sigma four times that.",
        ge=1,
        le=LARGEST_RADIUS,
    )

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        spec.require_values(self.name)
        output, level = spec.decoded(), spec.held_level
        radius = self.radius or (int(_SIGMAS * self.sigma + 0.5) if self.sigma else 1)
        distances = np.arange(-radius, radius + 1) / (self.sigma or np.inf)
        weights = np.exp(-(distances**2) / 2).astype(output.dtype)

        def apply(block: sf.Array, window: sf.Window) -> sf.Array:
            result = np.empty_like(block)
            for plane, smoothed in zip(block, result, strict=True):
                local_moment(plane, weights, False, smoothed)
            if level and (clipped := block >= level).any():
                np.copyto(result, block, where=clipped)
            return result

        return sf.Step(output, apply, halo=radius)
