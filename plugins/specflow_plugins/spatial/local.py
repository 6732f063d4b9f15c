"""The `local-mean` and `local-std` stages: context and texture as features."""

import dataclasses
import re
from typing import ClassVar

import numpy as np

import specflow as sf
from specflow.options import Words
from specflow_plugins.spatial.neighbourhood import LARGEST_RADIUS, local_moment
from specflow_plugins.spatial.selection import (
    BAND_LIST_HELP,
    band_indices,
    with_features,
)

_LOCAL_FEATURE = re.compile(r"_(mean|std)_\d+x\d+$")


class _LocalFeature(sf.Stage):
    statistic: ClassVar[str]

    radius: int = sf.option(
        1, "Pixels on each side of the centre: 4 is a 9 x 9 square.", ge=1, le=LARGEST_RADIUS
    )
    bands: Words | None = sf.option(
        None,
        f"The bands to describe: {BAND_LIST_HELP}. By default, all but earlier local features.",
        min_length=1,
    )
    keep: bool = sf.option(True, "Keep the input's bands, before the new ones.")

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        spec.require_values(self.name)
        chosen = self._chosen(spec)
        side = 2 * self.radius + 1
        bands, labels = spec.signature.bands, spec.band_labels
        added = tuple(
            dataclasses.replace(
                bands[index],
                name=f"{labels[index].replace(' ', '')}_{self.statistic}_{side}x{side}",
            )
            for index in chosen
        )
        output = with_features(spec, added, self.name)
        output = output if self.keep else output.replace(bands=added)
        kept = len(output.bands) - len(added)
        deviation = self.statistic == "std"
        # A deviation is a small difference between large sums, so it needs double precision.
        weights = np.ones(side, np.float64 if deviation else output.dtype)

        def apply(block: sf.Array, window: sf.Window) -> sf.Array:
            result = np.empty((len(output.bands), *window.shape), output.dtype)
            result[:kept] = block[:kept]
            for index, plane in zip(chosen, result[kept:], strict=True):
                local_moment(block[index], weights, deviation, plane)
            return result

        return sf.Step(output, apply, halo=self.radius)

    def _chosen(self, spec: sf.RasterSpec) -> list[int]:
        if self.bands:
            return band_indices(spec, self.bands)
        labels = spec.band_labels
        own = [index for index, label in enumerate(labels) if not _LOCAL_FEATURE.search(label)]
        return own or list(range(len(labels)))


class LocalMean(_LocalFeature):
    """Add each band's mean over the square around a pixel, as a band such as nir_mean_3x3.

    Nodata, and what lies past the image's edge, is left out of the mean.
    """

    name = "local-mean"
    statistic = "mean"


class LocalStd(_LocalFeature):
    """Add each band's standard deviation over the square around a pixel, such as nir_std_3x3.

    It divides by the number of valid pixels in the square, not by one less.
    """

    name = "local-std"
    statistic = "std"
