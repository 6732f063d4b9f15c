"""The `calc` stage."""

import numpy as np

import specflow as sf
from specflow.raster import bands_named
from specflow_plugins.spatial.expression import FUNCTIONS, parse
from specflow_plugins.spatial.selection import with_features


class Calc(sf.Stage):
    """Band arithmetic, such as "ndvi = (nir - red) / (nir + red)". It never runs code.

    A band is its name, its number (b3), its wavelength (660nm) or band("red edge"). Semicolons
    separate outputs, and a later one may use an earlier one's name. Comparisons, `and`, `or` and
    `not` give 1 or 0. A result is nodata where a band that it uses is, and where it is not finite.
    """

    name = "calc"

    expression: str = sf.option(
        ...,
        f"Numbers, bands, + - * / ** %, pi, nodata and the functions {', '.join(FUNCTIONS)}.",
        metavar="TEXT",
    )
    keep: bool = sf.option(False, "Keep the input's bands, before the results.")

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        formulas, count = parse(self.expression, spec), len(spec.bands)
        made = bands_named(formula.name for formula in formulas)
        alone = spec.derive(bands=made, quantity=None, tone=None, viewing=None, sensor=None)
        output = with_features(spec, made, self.name) if self.keep else alone
        used = {index for formula in formulas for index in formula.layers if index < count}
        singly = {index: spec.of_bands([index]) for index in used}

        def apply(block: sf.Array, window: sf.Window) -> sf.Array:
            result = np.empty((len(output.bands), *window.shape), output.dtype)
            if self.keep:
                result[:count] = spec.decode(block)
            layers = {index: one.decode(block[index, None])[0] for index, one in singly.items()}
            for number, formula in enumerate(formulas):
                plane = result[number - len(formulas)]
                with np.errstate(all="ignore"):
                    plane[:] = formula.evaluate(layers, output.dtype)
                np.copyto(plane, np.nan, where=np.isinf(plane))
                for index in formula.layers:
                    # The input's own NaN is copied, since it may mark saturation.
                    if spec.may_have_gaps or index >= count:
                        np.copyto(plane, layers[index], where=np.isnan(layers[index]))
                layers[count + number] = plane
            return result

        planes = len(used) + max(formula.depth for formula in formulas) + 2
        unused = tuple(index for index in range(count) if index not in used and not self.keep)
        scratch = planes * output.dtype.itemsize
        return sf.Step(output, apply, scratch=scratch, stored=True, unused_bands=unused)
