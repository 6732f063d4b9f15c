"""The `destripe` stage."""

from typing import Literal

import numpy as np

import specflow as sf
from specflow_plugins.radiometry.columns import Columns, column_step

_OUTLIER = 6  # median absolute deviations: four standard deviations of normal scatter
_RADII = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
_STUCK = 1e-3  # of the neighbours' deviation


class Destripe(sf.Stage):
    """Remove stripes along a strip, by giving each column the statistics of its neighbours.

    It needs enough lines for neighbouring columns to see alike ground: an edge that runs the whole
    length of the strip is taken for a stripe. Where there is a white reference, use `flat-field`.
    """

    name = "destripe"

    radius: int | None = sf.option(
        None,
        "Columns on each side that count as neighbours. By default, whichever best predicts a "
        "column from the others; give it for stripes that are several columns wide.",
        ge=1,
        le=1000,
    )
    mode: Literal["both", "gain", "offset"] = sf.option(
        "both",
        "What differs between detectors. `both` matches the mean and the standard deviation; the "
        "others match the mean alone, and need fewer lines.",
    )

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        def terms(columns: Columns) -> tuple[sf.Array, sf.Array]:
            radii = (self.radius,) if self.radius else _RADII
            mean = np.array([_trend(band, radii) for band in columns.mean])
            deviation = np.array([_trend(band, radii) for band in columns.deviation])
            gain = np.ones_like(mean)
            if self.mode != "offset":
                ratio = (
                    mean / columns.mean if self.mode == "gain" else deviation / columns.deviation
                )
                gain = np.where((ratio > 0) & np.isfinite(ratio), ratio, 1)
            dark = np.zeros_like(mean) if self.mode == "gain" else columns.mean - mean / gain
            return dark, np.where(columns.deviation < _STUCK * deviation, np.nan, gain)

        return column_step(spec, self.name, terms, sigma_clip=True)


def _trend(values: sf.Array, radii: tuple[int, ...]) -> sf.Array:
    """What each column would have without stripes.

    Stripes differ from one column to the next and the ground does not, so the radius that best
    predicts a column left out is the one that parts the two.
    """
    from scipy import ndimage

    if (seen := np.isfinite(values)).sum() < 3:
        return values
    medians = np.zeros_like(values)
    side = 2 * max(radii[0], 5) + 1
    medians[seen] = ndimage.median_filter(values[seen], side, mode="mirror")
    # On a slope the median is the column's own value, so the scatter is taken from the steps.
    scatter = np.median(np.abs(np.diff(values[seen])))
    despiked = np.where(np.abs(values - medians) <= _OUTLIER * scatter, values, medians)
    fits = [_local_lines(despiked, seen, radius) for radius in radii]
    line, _ = min(fits, key=lambda fit: fit[1])
    return line


def _local_lines(values: sf.Array, seen: sf.Array, radius: int) -> tuple[sf.Array, float]:
    """At each column, a weighted line through its neighbours; and the leave-one-out error."""
    from scipy import ndimage

    steps = np.arange(-radius, radius + 1.0)
    weights = 1 - np.abs(steps) / (radius + 1)

    def moment(of: sf.Array | float, power: int) -> sf.Array:
        kernel = weights * steps**power
        return np.asarray(ndimage.correlate1d(np.where(seen, of, 0), kernel, mode="constant"))

    mass, first, second = (moment(1.0, power) for power in range(3))
    second += 1e-9  # a column without neighbours has no slope
    determinant = mass * second - first**2
    line = (second * moment(values, 0) - first * moment(values, 1)) / determinant
    own_share = second / determinant
    left_out = ((values - line) / (1 - own_share))[seen & (own_share < 0.99)]
    return line, float(np.mean(left_out**2)) if len(left_out) else np.inf
