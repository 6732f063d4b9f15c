"""Turns a picture as its orientation tag says, for viewers that know no such tag."""

import specflow as sf
from specflow.raster import Placement, from_upright, regridded


class _Upright(sf.Stage):
    name = "upright"

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        to_source, swaps = from_upright(spec), spec.orientation > 4
        down, across = int(to_source.d + to_source.e), int(to_source.a + to_source.b)

        def apply(block: sf.Array, window: sf.Window) -> sf.Array:
            flipped = block[:, ::down, ::across]
            return flipped.swapaxes(1, 2) if swaps else flipped

        shape = (spec.width, spec.height) if swaps else spec.window.shape
        output = regridded(spec, shape, to_source).replace(orientation=1)
        return sf.Step(
            output, apply, stored=True, reads=Placement.of(to_source).behind, neutral=True
        )


def upright(spec: sf.RasterSpec) -> list[sf.Stage]:
    return [_Upright()] if spec.orientation in range(2, 9) else []
