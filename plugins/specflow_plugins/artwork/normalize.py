"""The `normalize` stage."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import specflow as sf
from specflow.options import Numbers
from specflow_plugins.artwork.region import Moments, Region, RegionOptions

_NOT_LINEAR = ("rgb", "lab", "class", "index", "features")
_SATURATED_SHARE = 0.02


class _Seen(NamedTuple):
    """The white patch, as far as it lies above the row `bottom`."""

    patch: Moments
    bottom: int


class Normalize(RegionOptions, sf.Stage):
    """Scale each band so that a white patch reads its own reflectance.

    It evens out the exposures of a chart and an object. The input must be linear in light.
    """

    name = "normalize"

    levels: Numbers = sf.option(
        (),
        "The patch's value in each band, as `specflow pick` shows it. It stands in for --at, "
        "saves a pass over the image, and serves when the patch is in another shot.",
        per_capture=True,
    )
    reflectance: Numbers = sf.option(
        (1.0,), "The patch's reflectance, as a fraction: one, or one a band.", per_capture=True
    )

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        if spec.quantity in _NOT_LINEAR:
            raise sf.InputError(
                f"normalize needs values that are linear in light, not {spec.quantity}; "
                "for an encoded picture put `! linearize` first"
            )
        spec.require_linear(self.name)
        if self.levels:
            spec.refuse_repeat(self.record())
        count = len(spec.bands)
        if len(self.reflectance) not in (1, count) or not all(0 < r < 2 for r in self.reflectance):
            raise sf.OptionError(
                f"normalize: --reflectance takes 1 or {count} fractions, such as 0.9"
            )
        regions = self.regions(spec.window)
        if bool(regions) == bool(self.levels):
            raise sf.OptionError(
                "normalize needs its white patch: give --at and --radius, or --region, or --levels"
            )
        output = spec.derive(quantity="xyz" if spec.quantity == "xyz" else "reflectance")
        if regions:
            return sf.Step(output, self._first_pass(spec, regions), keeps_glints=True)
        if len(self.levels) != count or min(self.levels) <= 0:
            raise sf.OptionError(f"normalize: --levels takes {count} positive numbers, one a band")
        return sf.Step(output, self._scaling(spec, np.array(self.levels)), keeps_glints=True)

    def _scaling(
        self, spec: sf.RasterSpec, levels: sf.Array
    ) -> Callable[[sf.Array, sf.Window], sf.Array]:
        white = spec.viewing.white if spec.viewing and spec.quantity == "xyz" else 1
        gains = (np.multiply(self.reflectance, white) / levels).astype(spec.float_dtype)
        return lambda block, window: block * gains[:, None, None]

    def _first_pass(self, spec: sf.RasterSpec, regions: list[Region]) -> sf.FirstPass[_Seen]:
        top = spec.saturation_level or np.inf
        bottom = max(region.window.bottom for region in regions)

        def measure(block: sf.Array, window: sf.Window) -> _Seen:
            pixels = np.hstack([region.select(block, window) for region in regions])
            saturated = (pixels >= top) | spec.decoded().saturated(pixels)
            return _Seen(Moments.of(np.vstack([pixels, saturated])), window.bottom)

        def combine(earlier: _Seen, later: _Seen) -> _Seen:
            return _Seen(earlier.patch + later.patch, later.bottom)

        def finish(seen: _Seen) -> Callable[[sf.Array, sf.Window], sf.Array]:
            levels, saturated = np.split(seen.patch.mean, 2)
            if saturated.max() > _SATURATED_SHARE:
                raise sf.InputError(
                    f"normalize: {saturated.max():.0%} of the white patch is saturated in "
                    f"{spec.band_labels[saturated.argmax()]}; point at a grey patch and give its "
                    "--reflectance, or drop an alpha band with `! bands`"
                )
            if not (levels > 0).all():
                band = spec.band_labels[np.argmin(levels > 0)]
                raise sf.InputError(
                    f"normalize: the white patch is black or nodata in {band}; check its place"
                )
            return self._scaling(spec, levels)

        return sf.FirstPass(
            measure, combine, finish, lambda seen: seen.bottom >= bottom, per_capture=True
        )
