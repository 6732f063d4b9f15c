"""The `render` stage."""

import dataclasses
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator

import specflow as sf
from specflow.colour import LightInput, Observer, xyz_to_lab, xyz_weights
from specflow.raster import Viewing, bands_named
from specflow_plugins.artwork import colour_input
from specflow_plugins.artwork.colour_input import ColourInput
from specflow_plugins.artwork.encoding import NODATA, Encoder
from specflow_plugins.artwork.icc import profile_of
from specflow_plugins.artwork.spaces import (
    SPACES,
    Adaptation,
    Space,
    SpaceName,
    ToneCurve,
    adaptation_matrix,
)

_SPELLINGS = {
    "adobe-rgb": ("adobe", "adobergb", "adobergb1998"),
    "eci-rgb": ("eci", "ecirgb", "ecirgbv2"),
    "prophoto": ("prophotorgb", "romm", "rommrgb"),
}
_SAME_WHITE = 2e-3


def _as_space(value: Any) -> Any:
    word = "".join(filter(str.isalnum, str(value).lower()))
    return next((name for name, others in _SPELLINGS.items() if word in others), word)


SpaceInput = Annotated[SpaceName, BeforeValidator(_as_space)]


class Render(sf.Stage):
    """Turn reflectance, XYZ, L*a*b* or profiled RGB into colour in a standard space.

    RGB comes with its ICC profile, and the pixels that the space cannot hold are clipped and
    counted. Where the camera saturated, it is white. Write it as .tif for a master.
    """

    name = "render"

    space: Annotated[Literal[SpaceName, "xyz", "lab"], BeforeValidator(_as_space)] = sf.option(
        "prophoto", "The colour space of the result. XYZ has Y = 1 for white."
    )
    illuminant: LightInput | None = sf.option(
        None,
        "The light: a CIE name or a measured spectrum's file. By default D50 for spectra, and "
        "otherwise the one that the input is for.",
        metavar="NAME|FILE",
    )
    observer: Observer | None = sf.option(
        None, "The CIE observer, in degrees; by default the input's, or 2."
    )
    adaptation: Adaptation | None = sf.option(
        None,
        "How one white is carried to another. By default bradford takes the light's white to that "
        "of an RGB space; none keeps the light's cast. It must be given to move colours that were "
        "made for one --illuminant to another.",
    )
    depth: Annotated[Literal[8, 16], BeforeValidator(int)] = sf.option(16, "Bits a channel of RGB.")
    input_space: SpaceInput | None = sf.option(
        None, "The space of RGB input that has no ICC profile, or a wrong one."
    )

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        source = self._source(spec)
        output = spec.derive(dtype=np.float32, viewing=source.viewing, sensor=None)
        if self.space == "xyz" or self.space == "lab":
            output, apply = self._colorimetric(source, spec, output)
        else:
            output, apply = self._encoded(source, spec, output, SPACES[self.space])
        scratch = len(spec.bands) * (spec.float_dtype.itemsize + 1) + 96
        return sf.Step(output, apply, scratch=scratch, stored=True)

    def _source(self, spec: sf.RasterSpec) -> ColourInput:
        profile = self._input_profile(spec)
        if len(spec.bands) == 3 and spec.quantity in ("xyz", "lab") and not self.input_space:
            if spec.viewing is None and self.illuminant is None:
                raise sf.InputError("render: the input does not name its light; give --illuminant")
            viewing = spec.viewing or self._viewing("2")
            return self._adapted(colour_input.from_colorimetry(spec, viewing))
        if len(spec.bands) == 3 and profile:
            return self._adapted(colour_input.from_rgb(spec, profile))
        if self.input_space:
            hint = "; if the last is alpha, give --alpha" * (len(spec.bands) == 4)
            raise sf.OptionError(
                f"render: --input-space needs 3 bands, not {len(spec.bands)}{hint}"
            )
        if spec.wavelengths and len(spec.bands) > 3:
            return colour_input.from_spectra(spec, self.illuminant or "D50", self.observer or "2")
        raise sf.InputError(
            f"render cannot tell the colour of these {len(spec.bands)} bands; for a camera's "
            "values put `! predict` first, for spectra give --wavelengths, for RGB without an "
            "ICC profile give --input-space, and drop an alpha band with `! bands`"
        )

    def _input_profile(self, spec: sf.RasterSpec) -> bytes | None:
        if self.input_space is None:
            return spec.icc_profile
        space = SPACES[self.input_space]
        if spec.tone == "linear" and not spec.icc_profile:  # only the primaries remain to apply
            space = dataclasses.replace(space, curve=ToneCurve(1.0))
        return profile_of(space)

    def _viewing(self, observer: str) -> Viewing:
        assert self.illuminant is not None
        return xyz_weights((360, 780), self.illuminant, self.observer or observer)[1]

    def _adapted(self, source: ColourInput) -> ColourInput:
        """The colours under --illuminant, which for three bands can only be estimated."""
        given = source.viewing
        if self.observer not in (None, given.observer):
            raise sf.OptionError(
                f"render: the input is for the {given.observer}° observer, and only spectra can "
                "be rendered for another; leave out --observer"
            )
        if self.illuminant is None:
            return source
        wanted = self._viewing(given.observer)
        is_same = np.allclose(wanted.white, given.white, rtol=0, atol=_SAME_WHITE)
        if not is_same and self.adaptation in (None, "none"):
            raise sf.OptionError(
                f"render: the input holds colours under {given.illuminant}, and only spectra tell "
                f"those under {wanted.illuminant}; render spectra, leave out --illuminant, or "
                "accept an estimate with --adaptation bradford"
            )
        matrix = adaptation_matrix(given.white, wanted.white, self.adaptation or "bradford")
        return ColourInput(source.linear, matrix @ source.matrix, wanted)

    def _colorimetric(
        self, source: ColourInput, given: sf.RasterSpec, spec: sf.RasterSpec
    ) -> tuple[sf.RasterSpec, Any]:
        if "depth" in self.model_fields_set:
            raise sf.OptionError(f"render: {self.space} is written as floats; leave out --depth")

        def apply(block: sf.Array, window: sf.Window) -> sf.Array:
            colours = sf.mix(source.matrix, source.linear(block))
            if self.space == "lab":
                lab = xyz_to_lab(np.moveaxis(colours, 0, -1), source.viewing.white)
                colours = np.moveaxis(lab, -1, 0)
            if given.marks_saturation:
                colours[:, given.saturated_pixels(block, np.isnan(colours[0]))] = spec.SATURATED
            return colours

        names = ("X", "Y", "Z") if self.space == "xyz" else ("L*", "a*", "b*")
        tone = "linear" if self.space == "xyz" else "encoded"
        return spec.replace(bands=bands_named(names), quantity=self.space, tone=tone), apply

    def _encoded(
        self, source: ColourInput, given: sf.RasterSpec, spec: sf.RasterSpec, space: Space
    ) -> tuple[sf.RasterSpec, Any]:
        adapt = adaptation_matrix(source.viewing.white, space.white, self.adaptation or "bradford")
        matrix = np.linalg.solve(space.to_xyz, adapt @ source.matrix)
        dtype = np.uint8 if self.depth == 8 else np.uint16
        has_nodata = given.nodata is not None or given.dtype.kind == "f"
        encode = Encoder(matrix, space.curve, dtype, reserve=has_nodata)

        def apply(block: sf.Array, window: sf.Window) -> sf.Flagged:
            codes, clipped = encode(source.linear(block))
            flags = {f"pixels were clipped to fit {space.title}": clipped}
            if given.marks_saturation:
                glints = given.saturated_pixels(block, codes[0] == NODATA)
                np.copyto(codes, np.iinfo(dtype).max, where=glints)
                flags["pixels were saturated, and are shown as white"] = glints
            return sf.Flagged(codes, flags)

        output = spec.replace(
            bands=bands_named(("red", "green", "blue")),
            quantity="rgb",
            dtype=dtype,
            nodata=NODATA if has_nodata else None,
            white_level=float(np.iinfo(dtype).max),
            marks_saturation=False,
            icc_profile=profile_of(space),
        )
        return output, apply
