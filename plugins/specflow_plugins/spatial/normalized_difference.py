"""The `normalized-difference` stage."""

import numpy as np

import specflow as sf
from specflow.options import Words
from specflow_plugins.spatial.selection import with_features

_VEGETATION = ("nir", "red")


class NormalizedDifference(sf.Stage):
    """The index (A - B) / (A + B) of two bands: by default, NDVI. Where A + B is 0, nodata."""

    name = "normalized-difference"

    bands: Words = sf.option(
        _VEGETATION,
        "A and B: names, numbers from 1, or wavelengths (800nm,670nm).",
        metavar="A,B",
        min_length=2,
        max_length=2,
    )
    keep: bool = sf.option(False, "Keep the input's bands, before the index.")

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        spec.require_values(self.name)
        pair = [spec.band_index(band) for band in self.bands]
        if pair[0] == pair[1]:
            raise sf.OptionError(f"{self.name}: both --bands are {spec.band_labels[pair[0]]}")
        labels = tuple(spec.band_labels[index].replace(" ", "").lower() for index in pair)
        index = sf.Band("ndvi" if labels == _VEGETATION else "_".join(("nd", *labels)))
        two = spec.of_bands(pair)

        def apply(block: sf.Array, window: sf.Window) -> sf.Array:
            first, second = two.decode(block[pair])
            result = (first - second) / (first + second)
            np.copyto(result, np.nan, where=np.isinf(result))
            return np.concatenate([spec.decode(block), result[None]]) if self.keep else result[None]

        alone = spec.derive(bands=(index,), quantity="index", viewing=None, sensor=None)
        output = with_features(spec, [index], self.name) if self.keep else alone
        return sf.Step(output, apply, scratch=6 * output.dtype.itemsize, stored=True)
