"""The `linearize` stage."""

import numpy as np

import specflow as sf


class Linearize(sf.Stage):
    """Undo a camera's or a file's tone curve, so that values are proportional to light."""

    name = "linearize"

    gamma: float = sf.option(..., "The decoding exponent, such as 2.2.", gt=0)
    white: float | None = sf.option(None, "The value that becomes 1.", gt=0)

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        is_fraction = spec.dtype.kind == "f" or spec.is_scaled
        white = self.white or spec.white_level or (1 if is_fraction else np.iinfo(spec.dtype).max)

        def apply(block: sf.Array, window: sf.Window) -> sf.Array:
            return np.asarray(np.copysign(np.abs(block / white) ** self.gamma, block))

        return sf.Step(spec.derive(quantity="linear", white_level=1.0), apply)
