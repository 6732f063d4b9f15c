"""The `flat-field` stage."""

from contextlib import suppress
from typing import Any

import numpy as np

import specflow as sf
from specflow.options import Integers
from specflow_plugins.radiometry.coefficients import (
    ByBand,
    ByDetector,
    images_in,
    per_band,
    per_detector,
)
from specflow_plugins.radiometry.correction import (
    REPAIR_HELP,
    Correction,
    Field,
    by_band,
    require_uncorrected,
    within,
)
from specflow_plugins.radiometry.panels import Reflectance, as_fractions, seen_by
from specflow_plugins.radiometry.references import ORIGIN_HELP, is_line_scan, name_of

_TONE_STAGES = ("linearize", "radiance")
_SAMPLE_SIDE = 256


class FlatField(sf.Stage):
    """Turn counts into reflectance: (scene - dark) / (white - dark) * the panel's reflectance.

    A line scanner's references are averaged to one value a detector, however many lines they
    have; a frame camera's are used pixel by pixel. Where the files do not say which it is, put
    `--capture line` or `--capture frame` before the first `!`. If the scene has been through
    `linearize`, the references are linearized in the same way.
    """

    name = "flat-field"

    white: ByDetector = sf.option(
        ...,
        "An image of the white panel. For stacked inputs, a file for each: with commas between, "
        "or as a quoted pattern such as 'white_*.png'.",
        per_capture=True,
        metavar="FILE",
    )
    dark: ByDetector | None = sf.option(
        None,
        "An image taken without light, or a black level as a number.",
        per_capture=True,
        metavar="FILE|NUMBER",
    )
    white_dark: ByDetector | None = sf.option(
        None,
        "The dark image for --white, if its exposure was not the scene's.",
        per_capture=True,
        metavar="FILE|NUMBER",
    )
    reflectance: Reflectance = sf.option(
        (1.0,),
        "The panel's reflectance: a fraction, one for each band, or a file with its spectrum.",
        per_capture=True,
        metavar="NUMBER|FILE",
    )
    integration_time: ByBand | None = sf.option(
        None, "The scene's exposure, for all bands or for each.", per_capture=True, metavar="TIME"
    )
    white_integration_time: ByBand | None = sf.option(
        None, "The exposure of --white, in the same unit.", per_capture=True, metavar="TIME"
    )
    saturation: float | None = sf.option(
        None,
        "Cells of this value or more become nodata: 4095 for 12 bits. By default, the file's "
        "white level, or else the top of its integer type.",
        per_capture=True,
        gt=0,
    )
    dead_below: float = sf.option(
        0.02,
        "A detector is dead if its white - dark is at most this share of its band's median.",
        per_capture=True,
        ge=0,
        lt=1,
    )
    repair: bool = sf.option(False, REPAIR_HELP, per_capture=True)
    origin: Integers | None = sf.option(
        None, ORIGIN_HELP, per_capture=True, metavar="X[,Y]", min_length=1, max_length=2
    )

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        require_uncorrected(spec, self.name, "reflectance")
        scale = self._panel(spec) * self._exposure_ratio(spec)
        lines = is_line_scan(spec, images_in(self.white, self.dark, self.white_dark), self.name)

        def field(given: ByDetector, flag: str) -> Field:
            if images := images_in(given):
                given = tuple(_linearized_like_scene(each, spec, flag) for each in images)
            level = self.saturation or spec.white_level
            return per_detector(
                given, spec, flag, lines=lines, origin=self.origin, saturation=level
            )

        white, dark = field(self.white, "--white"), field(self.dark or 0.0, "--dark")
        darks = (
            [dark] if self.white_dark is None else [dark, field(self.white_dark, "--white-dark")]
        )
        least = self.dead_below * _typical_response(white, darks[-1], spec)
        level = self.saturation or spec.saturation_level
        correction = Correction(
            spec,
            scale,
            least,
            white,
            *darks,
            formula=_dark_and_gain,
            saturation=level,
            repair=self.repair,
        )
        return correction.step(spec.derive(quantity="reflectance"))

    def _panel(self, spec: sf.RasterSpec) -> sf.Array:
        if not isinstance(panel := self.reflectance, sf.SpectralTable):
            if len(panel) not in (1, len(spec.bands)) or min(panel) == 0:
                raise sf.OptionError(
                    f"--reflectance takes one number above 0, or {len(spec.bands)}: one a band"
                )
            return by_band(as_fractions(panel, "--reflectance"))
        if len(panel) > 1:
            raise sf.OptionError(f"--reflectance holds {len(panel)} spectra; give only the panel's")
        return by_band(seen_by(panel, spec))

    def _exposure_ratio(self, spec: sf.RasterSpec) -> sf.Array:
        scene, white = self.integration_time, self.white_integration_time
        if scene is None and white is None:
            return by_band(1)
        if scene is None or white is None:
            raise sf.OptionError(
                "flat-field: give both --integration-time and --white-integration-time, or neither"
            )
        longer = per_band(white, spec, "--white-integration-time", positive=True)
        return np.asarray(longer / per_band(scene, spec, "--integration-time", positive=True))


def _dark_and_gain(
    scale: sf.Array, least: sf.Array, white: sf.Array, *darks: sf.Array
) -> list[sf.Array]:
    response = white - darks[-1]
    gain = scale / response
    if (dead := (response <= least) | np.isnan(darks[0])).any():
        gain = np.where(dead, np.nan, gain)
    return [darks[0], gain]


def _typical_response(white: Field, dark: Field, spec: sf.RasterSpec) -> sf.Array:
    """Each band's median of white - dark: along a line, or about the middle of a frame."""
    window = sf.Window(0, 0, 1, spec.width)
    if callable(white) or callable(dark):
        middle = sf.Window(spec.height // 2, spec.width // 2, 0, 0).grow(_SAMPLE_SIDE // 2)
        window = middle.intersect(spec.window)
    response = within(white, window) - within(dark, window)
    sound = [band[~np.isnan(band)] for band in response]
    if not any(map(len, sound)):
        raise sf.InputError(
            "--white is saturated or nodata throughout; take it again with a shorter exposure, "
            "and give both integration times"
        )
    medians = np.array([np.median(band) if len(band) else np.nan for band in sound])
    if np.sum(medians <= 0) > np.sum(medians > 0):
        raise sf.InputError("--white is no brighter than --dark; check that they are not swapped")
    return by_band(np.fmax(medians, 0))


def _linearized_like_scene(reference: sf.Raster, spec: sf.RasterSpec, flag: str) -> sf.Raster:
    """The reference after the scene's `linearize`, since both must have the same tone curve."""

    def tones(of: sf.RasterSpec) -> list[Any]:
        return [record for record in of.history or () if record.name in _TONE_STAGES]

    wanted, done = tones(spec), tones(reference.spec)
    if not done and [record.name for record in wanted] == ["linearize"]:
        # A dark frame is too dim for linearize's check of the bit depth, which the scene passed.
        white = reference.spec.saturation_level
        with suppress(sf.UsageError):  # a history names a file of curves without its folder
            reference = reference.pipe("linearize", **{"white": white} | wanted[0].options)
    if [record.key for record in tones(reference.spec)] != [record.key for record in wanted]:
        scene, other = (" ".join(f"! {r}" for r in side) or "none" for side in (wanted, done))
        raise sf.InputError(
            f"flat-field: the scene and {name_of(reference, flag)} have been through different "
            f"stages; run the same on both\n  scene:     {scene}\n  reference: {other}"
        )
    return reference
