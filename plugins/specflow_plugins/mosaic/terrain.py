"""The `terrain` stage."""

from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np

import specflow as sf
from specflow.commands import ScenePass
from specflow.pipeline import StageInput
from specflow.raster import METRES_IN, common_spec, height_unit
from specflow.vector import is_in_feet
from specflow_plugins.mosaic.gain_field import rescaled
from specflow_plugins.mosaic.sun import SunStage, ground_steps
from specflow_plugins.mosaic.terrain_fit import direct_share, pooled_shares

_LEAST_LIGHT = 0.05  # A slope that faces away from the sun would otherwise be divided by 0.
_FEW_WITHOUT_HEIGHT = 0.01


class _Sunlight(SunStage):
    """Adds a band of the sunlight on each slope, over that on level ground."""

    name = "terrain"

    dem: sf.RasterInput = sf.option(
        ...,
        "Heights of the ground on any grid, in metres unless the file states another unit.",
        per_capture=True,
    )

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        slopes = _Slopes(self, spec)

        def apply(block: sf.Array, window: sf.Window, heights: sf.Array) -> sf.Array:
            return np.concatenate([block, slopes.light_and_cosine(heights)[0][None]])

        output = spec.decoded().replace(bands=(*spec.decoded().bands, sf.Band()), icc_profile=None)
        return sf.Step(output, apply, scratch=48, inputs=slopes.inputs)


class Terrain(sf.SceneStage, _Sunlight):
    """Remove the shading of slopes, by the sun-canopy-sensor correction with a constant (SCS+C).

    Each band's constant, which stands for skylight, is fitted to the scenes. A scene that shows no
    shading is left as it is.
    """

    name = "terrain"

    def plan_scenes(self, scenes: sf.Scenes, own: Sequence[Self]) -> list[sf.Step]:
        specs = [scene.spec for scene in scenes]
        slopes = list(map(_Slopes, own, specs))
        orders = common_spec("level", specs, scenes.names)[1]
        if any(_may_be_in_feet(stage.dem.spec) for stage in own):
            sf.notify(
                "terrain: --dem is mapped in feet, but its heights are taken for metres; if they "
                'are feet too, convert it with `! calc --expression "b1 * 0.3048"`'
            )

        def measure(scenes: sf.Scenes) -> sf.Array:
            lit = [s.pipe(_Sunlight(**dict(stage))) for s, stage in zip(scenes, own, strict=True)]
            found, unknown = zip(*scenes.map(direct_share, lit, self.name), strict=True)
            ordered = [each[:, order] for each, order in zip(found, orders, strict=True)]
            shares = pooled_shares(np.array(ordered))
            if (most := max(unknown)) > _FEW_WITHOUT_HEIGHT:
                sf.notify(
                    f"terrain: --dem has no heights under {most:.0%} of "
                    f"{scenes.names[unknown.index(most)]}, which keeps its shading there"
                )
            if left := [scenes.names[n] for n in np.flatnonzero(~shares.any(axis=1))]:
                sf.notify(
                    f"terrain left {len(left)} of {len(scenes)} scenes as they were (the first is "
                    f"{left[0]}): they are not plainly brighter on slopes that face the sun. If "
                    "they look shaded, check the sun's angles"
                )
            return shares

        def finish(shares: sf.Array, index: int) -> partial[sf.Flagged]:
            own_shares = shares[index, np.argsort(orders[index]), None, None]
            return partial(slopes[index].levelled, own_shares.astype(specs[index].float_dtype))

        fit = ScenePass(measure, finish)
        return [
            sf.Step(
                rescaled(spec),
                fit,
                scratch=48 + 12 * len(spec.bands),
                inputs=each.inputs,
                keeps_glints=True,
            )
            for spec, each in zip(specs, slopes, strict=True)
        ]


def _may_be_in_feet(dem: sf.RasterSpec) -> bool:
    return is_in_feet(dem.crs) and not height_unit(dem.bands[0].unit)


class _Slopes:
    """How the sun meets the ground under one scene."""

    def __init__(self, stage: _Sunlight, spec: sf.RasterSpec) -> None:
        spec.require_values(stage.name)
        spec.require_linear(stage.name)
        if any(record.name == stage.name for record in spec.history or ()):
            raise sf.InputError("the input has been through `! terrain` already; drop the stage")
        if (sun := stage.sun(spec)) is None:
            raise sf.OptionError("terrain: give --sun-azimuth and --sun-elevation, or --time")
        if not spec.transform:
            raise sf.InputError("terrain needs an image on a map grid, to know its slopes")
        if (count := len(stage.dem.spec.bands)) != 1:
            raise sf.InputError(f"--dem must have one band of heights, and has {count}")
        zenith, azimuth = sun
        self.inputs = (StageInput(stage.dem, "cubic", halo=1),)
        metres = METRES_IN[height_unit(stage.dem.spec.bands[0].unit) or "m"]
        self.to_ground = (metres * np.linalg.inv(ground_steps(spec)).T).astype(np.float32)
        self.to_sun = (np.tan(zenith) * np.array([np.sin(azimuth), np.cos(azimuth)])).tolist()

    def light_and_cosine(self, heights: sf.Array) -> tuple[sf.Array, sf.Array]:
        """cos(incidence) / cos(zenith), and the cosine of the slope."""
        by_column, by_row = _rise(heights[0, 1:-1]), _rise(heights[0, :, 1:-1].T).T
        east, north = (a * by_column + b * by_row for a, b in self.to_ground)
        cosine = 1 / np.sqrt(1 + east**2 + north**2)
        return (1 - self.to_sun[0] * east - self.to_sun[1] * north) * cosine, cosine

    def levelled(
        self, direct: sf.Array, block: sf.Array, window: sf.Window, heights: sf.Array
    ) -> sf.Flagged:
        light, cosine = self.light_and_cosine(heights)
        received = np.maximum(1 + direct * (np.maximum(light, 0) - 1), _LEAST_LIGHT)
        gain = (1 + direct * (cosine - 1)) / received
        unknown = np.isnan(cosine)
        np.copyto(gain, 1, where=unknown)
        unknown &= np.isfinite(block).any(axis=0)
        label = "pixels have no height in --dem, and were left as they were"
        return sf.Flagged(block * gain, {label: unknown})


def _rise(heights: sf.Array) -> sf.Array:
    """Central differences along the rows, or one-sided ones beside a gap."""
    steps = np.diff(heights, axis=1)
    before, after = steps[:, :-1], steps[:, 1:]
    return np.asarray((np.fmin(before, after) + np.fmax(before, after)) / 2)
