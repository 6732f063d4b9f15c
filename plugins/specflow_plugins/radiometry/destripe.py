"""The `destripe` stage."""

from typing import Literal

import numpy as np

import specflow as sf
from specflow_plugins.radiometry.columns import Columns, column_step

_OUTLIER = 6  # median absolute deviations: four standard deviations of normal scatter
_STUCK = 1e-3  # of the neighbours' deviation


class Destripe(sf.Stage):
    """Remove stripes along a strip, by giving each column the statistics of its neighbours.

    It needs enough lines for neighbouring columns to see alike ground: an edge that runs the whole
    length of the strip is taken for a stripe. Where there is a white reference, use `flat-field`.
    """

    name = "destripe"

    radius: int = sf.option(25, "Columns on each side that count as neighbours.", ge=1, le=1000)
    mode: Literal["both", "gain", "offset"] = sf.option(
        "both",
        "What differs between detectors. `both` matches the mean and the standard deviation; the "
        "others match the mean alone, and need fewer lines.",
    )

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        def terms(columns: Columns) -> tuple[sf.Array, sf.Array]:
            mean, deviation = (
                np.array([_trend(band, self.radius) for band in statistic])
                for statistic in (columns.mean, columns.deviation)
            )
            gain = np.ones_like(mean)
            if self.mode != "offset":
                ratio = (
                    mean / columns.mean if self.mode == "gain" else deviation / columns.deviation
                )
                gain = np.where((ratio > 0) & np.isfinite(ratio), ratio, 1)
            dark = np.zeros_like(mean) if self.mode == "gain" else columns.mean - mean / gain
            return dark, np.where(columns.deviation < _STUCK * deviation, np.nan, gain)

        return column_step(spec, self.name, terms)


def _trend(values: sf.Array, radius: int) -> sf.Array:
    """At each column, a straight line fitted to its neighbours, leaving out wild ones."""
    from scipy import ndimage

    if not (seen := np.isfinite(values)).any():
        return values
    medians = np.zeros_like(values)
    medians[seen] = ndimage.median_filter(values[seen], 2 * radius + 1, mode="mirror")
    distance = np.abs(values - medians)
    # On a slope the median is the column's own value, so the scatter is taken from the steps.
    scatter = np.median(np.abs(np.diff(values[seen]))) if seen.sum() > 1 else 0
    used = distance <= _OUTLIER * scatter
    steps = np.arange(-radius, radius + 1.0)

    def moment(of: sf.Array, power: int) -> sf.Array:
        return np.asarray(ndimage.correlate1d(np.where(used, of, 0), steps**power, mode="constant"))

    count, first, second = (moment(np.ones_like(values), power) for power in range(3))
    line = (second * moment(values, 0) - first * moment(values, 1)) / (count * second - first**2)
    return np.where(count > 1, line, medians)
