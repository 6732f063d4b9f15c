"""The `resize` and `rotate` stages."""

import math

import specflow as sf
from specflow.raster import Placement, Resampling, regridded
from specflow_plugins.spatial.resampled import method_for, resampled


class Resize(sf.Stage):
    """Make the image smaller or larger. It keeps its place on the map, or its size in print."""

    name = "resize"

    scale: float | None = sf.option(
        None, "The factor for both sides: 0.5 halves them.", gt=0, le=1e6
    )
    width: int | None = sf.option(
        None, "Or the new width, as shown. Alone, it keeps the proportions.", ge=1
    )
    height: int | None = sf.option(None, "The new height, likewise.", ge=1)
    resampling: Resampling | None = sf.option(
        None,
        "By default nearest for a class map, and otherwise average, which enlarges as bilinear.",
    )

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        from affine import Affine

        if bool(self.scale) == bool(self.width or self.height):
            raise sf.OptionError("resize: give --scale, or else --width, --height or both")
        is_shown_turned = spec.orientation > 4
        width, height = (self.height, self.width) if is_shown_turned else (self.width, self.height)
        scale = self.scale or (width or 0) / spec.width or (height or 0) / spec.height
        width = width or max(round(spec.width * scale), 1)
        height = height or max(round(spec.height * scale), 1)
        to_input = Affine.scale(spec.width / width, spec.height / height)
        output = regridded(spec, (height, width), to_input)
        method = method_for(spec, self.resampling, "average")
        return resampled(spec, output, Placement.of(to_input), method)


class Rotate(sf.Stage):
    """Turn the image on a canvas that holds all of it. Quarter turns keep every value exactly."""

    name = "rotate"

    degrees: float = sf.option(..., "The angle, clockwise.", per_capture=True)
    resampling: Resampling | None = sf.option(
        None, "By default nearest for a class map, and otherwise cubic."
    )

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        from affine import Affine

        is_shown_mirrored = spec.orientation in (2, 4, 5, 7)
        turn = Affine.rotation(self.degrees if is_shown_mirrored else -self.degrees)
        cosine, sine = abs(turn.a), abs(turn.b)
        width = math.ceil(spec.width * cosine + spec.height * sine)
        height = math.ceil(spec.width * sine + spec.height * cosine)
        to_input = (
            Affine.translation(spec.width / 2, spec.height / 2)
            @ turn
            @ Affine.translation(-width / 2, -height / 2)
        )
        output = regridded(spec, (height, width), to_input)
        method = method_for(spec, self.resampling, "cubic") if self.degrees % 90 else "nearest"
        return resampled(spec, output, Placement.of(to_input), method)
