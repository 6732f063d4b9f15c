"""The `view-angle` stage."""

from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np

import specflow as sf
from specflow.raster import common_spec
from specflow_plugins.mosaic import view_geometry as geometry
from specflow_plugins.mosaic.adjustment import levels_of
from specflow_plugins.mosaic.cells import CellGrid, require_placed
from specflow_plugins.mosaic.gain_field import Found, gain_pass, rescaled
from specflow_plugins.mosaic.seams import MIN_CELLS, find_seams
from specflow_plugins.mosaic.sun import SunStage, ground_steps
from specflow_plugins.mosaic.view_fit import DARKEST, fit_profile

_MIN_CELLS_TO_FIT = 200


class ViewAngle(SunStage, sf.SceneStage):
    """Level the brightness across strips of any heading, to that at nadir.

    One profile a band is fitted to all the strips and their overlaps. Without --flight-line or
    --angles, a strip is taken to have been flown along the middle of its footprint. With the
    sun's position the profile is the modified Walthall model.
    """

    name = "view-angle"

    flight_line: sf.InputFile | None = sf.option(
        None,
        "Flight lines, or the stations of a frame camera, in a vector file. Each scene takes the "
        "nearest.",
        per_capture=True,
    )
    angles: sf.RasterInput | None = sf.option(
        None,
        "Each scene's view angles in degrees, such as {name}_angles.tif: one band of signed angles "
        "across the track, or the zenith angle and the azimuth from the ground to the camera.",
        per_capture=True,
    )
    mask: sf.RasterInput | None = sf.option(
        None,
        "Fit only where this raster is not 0, such as in forest. Every pixel is corrected.",
        per_capture=True,
    )

    def plan_scenes(self, scenes: sf.Scenes, own: Sequence[Self]) -> list[sf.Step]:
        remedy = "for a strip as it was scanned, use `! cross-track`"
        require_placed(self.name, scenes.names, scenes, remedy)
        for stage in own:
            stage._check_rasters()
        specs = [scene.spec for scene in scenes]
        done = {record.name for spec in specs for record in spec.history or ()}
        if self.name in done:
            raise sf.InputError("the input has been through `! view-angle` already; drop the stage")
        if "merge" in done:
            raise sf.InputError(
                "view-angle needs the strips apart, so put it before `! merge`; "
                "the tiles of one strip are joined by --mosaic"
            )
        orders = common_spec("level", specs, scenes.names)[1]
        grid = CellGrid.over(specs)
        suns = [stage.sun(spec) for stage, spec in zip(own, specs, strict=True)]

        def measure(scenes: sf.Scenes) -> Found:
            windows = [grid.window(spec) for spec in specs]
            surveys = scenes.map(partial(_means_and_darkest, grid), scenes, self.name)
            images, darkest = (
                [each[order] for each, order in zip(kind, orders, strict=True)]
                for kind in zip(*surveys, strict=True)
            )
            views = _Views(scenes, grid, windows, images)
            terms = [
                geometry.walthall_terms(views.of(n, own[n]), sun) for n, sun in enumerate(suns)
            ]
            for image, window, stage in zip(images, windows, own, strict=True):
                if stage.mask is not None:
                    share = grid.resampled((stage.mask.map(_is_chosen), window))[0]
                    image[:, ~(share >= 0.5)] = np.nan
            counts = [np.isfinite(image).any(axis=0).sum() for image in images]
            if sum(count for count in counts if count >= MIN_CELLS) < _MIN_CELLS_TO_FIT:
                where = " within --mask; check its place and its CRS" * (self.mask is not None)
                raise sf.InputError(f"view-angle has too few valid pixels to fit{where}")
            profile, own_haze, even_haze = fit_profile(
                images, windows, terms, np.transpose(darkest)
            )
            gains = (np.exp(-np.tensordot(profile, each, 1), dtype=np.float32) for each in terms)
            return list(zip(gains, own_haze.T, even_haze.T, strict=True))

        fit = gain_pass(scenes, grid, orders, measure)
        return [
            sf.Step(out, fit, scratch=out.pixel_bytes, stored=True, keeps_glints=True)
            for out in map(rescaled, specs)
        ]

    def _check_rasters(self) -> None:
        if self.flight_line and self.angles is not None:
            raise sf.OptionError("view-angle: give --flight-line or --angles, not both")
        for flag, raster, most in (("--angles", self.angles, 2), ("--mask", self.mask, 1)):
            if raster is not None and not raster.spec.transform:
                raise sf.InputError(f"view-angle: {flag} has no transform to say where it lies")
            if raster is not None and len(raster.spec.bands) > most:
                raise sf.InputError(
                    f"view-angle: {flag} has {len(raster.spec.bands)} bands and may have {most}; "
                    "write those to a file with `! bands`"
                )


def _means_and_darkest(grid: CellGrid, scene: sf.Raster) -> tuple[sf.Array, sf.Array]:
    """The darkest pixels show the haze. Reflectance has none left, so there they count as 0."""
    samples: list[sf.Array] = []
    means, pixels = grid.means(scene, samples), np.hstack(samples)
    is_hazy = (pixels > 0).any(axis=1) & (scene.spec.quantity != "reflectance")
    return means, levels_of([pixels], DARKEST)[:, 0] * is_hazy


def _is_chosen(mask: sf.Array) -> sf.Array:
    return np.asarray(np.abs(mask) > 0, np.float32)


class _Views:
    """Finds the views of each scene's cells, from whatever its options give."""

    def __init__(
        self, scenes: sf.Scenes, grid: CellGrid, windows: list[sf.Window], images: list[sf.Array]
    ) -> None:
        self.names, self.grid, self.windows = scenes.names, grid, windows
        self.to_ground = ground_steps(scenes[0].spec)
        self.valid = [np.asarray(np.isfinite(image).any(axis=0)) for image in images]
        self.neighbours: list[list[int]] = [[] for _ in images]
        for seam in find_seams(windows, images):
            self.neighbours[seam.first].append(seam.second)
            self.neighbours[seam.second].append(seam.first)

    def of(self, index: int, stage: ViewAngle) -> sf.Array:
        points, valid, name = self._points(index), self.valid[index], self.names[index]
        if valid.sum() < MIN_CELLS:
            sf.notify(f"view-angle left {name} as it was: it has too few valid pixels")
            return np.zeros_like(points)
        if stage.angles is not None:
            is_signed = len(stage.angles.spec.bands) == 1
            raster = stage.angles if is_signed else stage.angles.map(geometry.as_views)
            angles = self.grid.resampled((raster, self.windows[index]))
            known = angles[0, valid & np.isfinite(angles[0])]
            if known.size < 0.9 * valid.sum() or not np.ptp(known):
                raise sf.InputError(
                    f"view-angle: --angles must cover {name} and vary across it; give each scene "
                    "its own file, as in --angles {name}_angles.tif"
                )
            return geometry.views_from_angles(points, angles)
        if stage.flight_line:
            views = geometry.views_from_lines(points, valid, self._lines(stage))
            if views is None:
                raise sf.InputError(f"view-angle: no flight line is near {name}; check their CRS")
            return views
        others = [self._footprint(other) for other in self.neighbours[index]]
        return geometry.whole_swath(self._footprint(index), others).views(points)

    def _points(self, index: int) -> sf.Array:
        """The cells' centres (2, y, x), to the east and north, in a unit of their own."""
        top, left, *shape = self.windows[index]
        rows, columns = np.indices(shape) + 0.5
        return np.tensordot(self.to_ground, [columns + left, rows + top], 1)

    def _footprint(self, index: int) -> sf.Array:
        return np.asarray(self._points(index)[:, self.valid[index]])

    def _lines(self, stage: ViewAngle) -> sf.Array:
        import shapely

        assert stage.flight_line
        lines = sf.read_features(stage.flight_line, crs=self.grid.crs, lines=True).geometries
        lines = lines[~shapely.is_missing(lines)]
        to_cells = ~self.grid.transform
        return np.asarray(
            shapely.transform(lines, lambda xy: (self.to_ground @ (to_cells @ xy.T)).T)
        )
