"""A stage."""

import numpy as np

import specflow as sf


class UnitBrightness(sf.Stage):
    """Divide each pixel by its brightness, so that sunlit and shaded pixels look alike."""

    name = "unit-brightness"

    floor: float = sf.option(1e-6, "Darker pixels are divided by this instead.", gt=0)

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        if len(spec.bands) < 2:
            raise sf.InputError("unit-brightness needs at least two bands")

        def divide(pixels: sf.Array) -> sf.Array:
            brightness = sum(pixels.T) / len(spec.bands)  # band by band: the same in any chunk
            return pixels / np.maximum(brightness, self.floor)[:, None]

        return sf.pixelwise(spec.derive(quantity="features"), divide)
