"""Turns a picture as its orientation tag says, for viewers that know no such tag."""

import specflow as sf
from specflow.raster import Placement, regridded

# Whether rows and columns swap, and whether the stored rows and the stored columns run backwards.
_TURNS = {
    2: (False, False, True),
    3: (False, True, True),
    4: (False, True, False),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


class _Upright(sf.Stage):
    name = "upright"

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        from affine import Affine

        swaps, rows_back, columns_back = _TURNS[spec.orientation]
        down, across = -1 if rows_back else 1, -1 if columns_back else 1
        to_source = Affine(across, 0, spec.width * columns_back, 0, down, spec.height * rows_back)
        if swaps:
            to_source @= Affine.permutation()

        def apply(block: sf.Array, window: sf.Window) -> sf.Array:
            flipped = block[:, ::down, ::across]
            return flipped.swapaxes(1, 2) if swaps else flipped

        shape = (spec.width, spec.height) if swaps else spec.window.shape
        output = regridded(spec, shape, to_source).replace(orientation=1)
        return sf.Step(
            output, apply, stored=True, reads=Placement.of(to_source).behind, neutral=True
        )


def upright(spec: sf.RasterSpec) -> list[sf.Stage]:
    return [_Upright()] if spec.orientation in _TURNS else []
