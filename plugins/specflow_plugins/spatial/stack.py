"""The `stack` stage."""

import numpy as np

import specflow as sf
from specflow.options import Names
from specflow.pipeline import StageInput
from specflow.raster import Resampling
from specflow_plugins.spatial.selection import with_features


class Stack(sf.Stage):
    """Add the bands of another raster, such as canopy height, after the image's own.

    It is resampled to the image's grid and CRS. Where it has no value, the new bands are nodata.
    """

    name = "stack"

    layer: sf.RasterInput = sf.option(
        ..., "The other raster, or a pattern for its tiles.", per_capture=True
    )
    names: Names | None = sf.option(
        None, "Names for its bands, such as height. By default, their own, or `layer`."
    )
    resampling: Resampling | None = sf.option(
        None,
        "By default nearest for a class map, and otherwise average, which is the same as bilinear "
        "unless the layer is the finer.",
    )

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        spec.require_values(self.name)
        own = self.layer.spec
        count = len(own.bands)
        unnamed = ["layer"] if count == 1 else [f"layer{n + 1}" for n in range(count)]
        names = self.names or own.band_names or unnamed
        if len(names) != count or len({name.lower() for name in names if name}) != count:
            raise sf.OptionError(f"stack: --names must give {count} different names, one a band")
        output = with_features(spec, own.signature.with_band_names(names).bands, self.name)

        def apply(block: sf.Array, window: sf.Window, layer: sf.Array) -> sf.Array:
            return np.concatenate([block, layer], dtype=output.dtype)

        return sf.Step(output, apply, inputs=(StageInput(self.layer, self.resampling),))
