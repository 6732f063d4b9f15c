"""The `terrain` stage."""

import operator

import numpy as np

import specflow as sf
from specflow.pipeline import StageInput
from specflow_plugins.mosaic.gain_field import rescaled
from specflow_plugins.mosaic.sun import SunStage, ground_steps

_MIN_PIXELS = 100
_LEAST_LIGHT = 0.05  # A slope that faces away from the sun would otherwise be divided by 0.


class Terrain(SunStage):
    """Remove the shading of slopes, by the sun-canopy-sensor correction with a constant (SCS+C).

    Each band's constant, which stands for skylight, is fitted to the image.
    """

    name = "terrain"

    dem: sf.RasterInput = sf.option(
        ..., "Heights of the ground in metres, on any grid.", per_capture=True
    )

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        spec.require_values(self.name)
        spec.require_linear(self.name)
        if any(record.name == self.name for record in spec.history or ()):
            raise sf.InputError("the input has been through `! terrain` already; drop the stage")
        if (sun := self.sun(spec)) is None:
            raise sf.OptionError("terrain: give --sun-azimuth and --sun-elevation, or --time")
        if not spec.transform:
            raise sf.InputError("terrain needs an image on a map grid, to know its slopes")
        if (count := len(self.dem.spec.bands)) != 1:
            raise sf.InputError(f"--dem must have one band of heights, and has {count}")
        zenith, azimuth = sun
        to_ground = np.linalg.inv(ground_steps(spec)).T.astype(np.float32)
        sun_east, sun_north = (
            np.sin(zenith) * np.array([np.sin(azimuth), np.cos(azimuth)])
        ).tolist()
        sun_up = float(np.cos(zenith))

        def cosines(heights: sf.Array) -> tuple[sf.Array, sf.Array]:
            """Of the sun's incidence on the ground, and of the slope."""
            by_column, by_row = _rise(heights[0, 1:-1]), _rise(heights[0, :, 1:-1].T).T
            east, north = (a * by_column + b * by_row for a, b in to_ground)
            slope = 1 / np.sqrt(1 + east**2 + north**2)
            return (sun_up - sun_east * east - sun_north * north) * slope, slope

        def measure(block: sf.Array, window: sf.Window, heights: sf.Array) -> sf.Array:
            incidence = cosines(heights)[0].astype(np.float64)
            sums = []
            for band in block:
                valid = np.isfinite(band) & (incidence > 0)
                x, y = incidence[valid], band[valid].astype(np.float64)
                sums.append([len(x), x.sum(), y.sum(), x @ x, x @ y])
            return np.array(sums).T

        def finish(sums: sf.Array) -> object:
            constant, is_shaded = _skylight(sums, spec)

            def apply(block: sf.Array, window: sf.Window, heights: sf.Array) -> sf.Flagged:
                incidence, slope = cosines(heights)
                light = np.maximum(np.maximum(incidence, 0) + constant, _LEAST_LIGHT)
                gain = (sun_up * slope + constant) / light
                unknown = np.isnan(slope)
                np.copyto(gain, 1, where=unknown | ~is_shaded)
                unknown &= np.isfinite(block).any(axis=0)
                label = "pixels have no height in --dem, and were left as they were"
                return sf.Flagged(block * gain, {label: unknown})

            return apply

        return sf.Step(
            rescaled(spec),
            sf.FirstPass(measure, operator.add, finish, per_capture=True),
            scratch=48 + 12 * len(spec.bands),
            inputs=(StageInput(self.dem, "cubic", halo=1),),
        )


def _rise(heights: sf.Array) -> sf.Array:
    """Central differences along the rows, or one-sided ones beside a gap."""
    steps = np.diff(heights, axis=1)
    before, after = steps[:, :-1], steps[:, 1:]
    return np.asarray((np.fmin(before, after) + np.fmax(before, after)) / 2)


def _skylight(sums: sf.Array, spec: sf.RasterSpec) -> tuple[sf.Array, sf.Array]:
    """C, the intercept over the slope of each band's line on incidence; and whether it rises."""
    count, x, y, xx, xy = sums
    if count.max() < _MIN_PIXELS:
        raise sf.InputError(
            f"terrain: only {count.max():.0f} valid pixels have a height and face the sun, which "
            "is too few to fit; check that --dem covers the image"
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = xx / count - (x / count) ** 2
        slope = (xy / count - x * y / count**2) / variance
        constant = np.maximum(y / count / slope - x / count, 0)
    is_shaded = (count >= _MIN_PIXELS) & (variance > 1e-8) & (slope > 0)
    if left := [spec.band_labels[band] for band in np.flatnonzero(~is_shaded & (count > 0))]:
        sf.notify(
            f"terrain left {len(left)} of {len(count)} bands as they were (the first is "
            f"{left[0]}): they are no brighter on slopes that face the sun. Unless the ground is "
            "flat, check the sun's angles"
        )
    by_band = np.where(is_shaded, constant, 0).astype(spec.float_dtype)
    return by_band[:, None, None], is_shaded[:, None, None]
