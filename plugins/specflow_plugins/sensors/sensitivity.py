"""`specflow sensitivity`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, NonNegativeInt

import specflow as sf
from specflow.charts import ChartOptions
from specflow.colour import Lights
from specflow.commands import OpenOptions, StageOptions
from specflow.options import Numbers, Wavelengths, as_items, flag
from specflow.raster import bands_named
from specflow.sampling import SampleOptions, is_table
from specflow.spectra import SpectraOptions
from specflow_plugins.sensors import checks, evidence, model_selection
from specflow_plugins.sensors.curves import Curves
from specflow_plugins.sensors.digitize import NOISE_POWERS, Noise
from specflow_plugins.sensors.fits import Criterion, Fit
from specflow_plugins.sensors.inputs import Sources, is_in_memory, options_for
from specflow_plugins.sensors.problem import (
    Problem,
    Shot,
    channel_problem,
    design_matrix,
    fitted_responses,
)

_STEPS = (2, 5, 10, 20, 50, 100)
_USUAL_POINTS, _FEWEST_POINTS, _MOST_POINTS = 256, 8, 512
_ONLY_FOR = {
    "criterion": ("tikhonov", "fourier"),
    "peaks": ("tikhonov", "fourier"),
    "peak_prior": ("fourier",),
    "order": ("fourier",),
    "gain": ("tikhonov",),
}

Estimate = tuple[sf.Array, sf.Array, dict[str, Any]]
"""A curve, its standard deviation, and what was chosen for it."""


def _colours_of(grid: sf.Array, curves: sf.Array) -> tuple[str, ...] | None:
    """Names for the channels of a colour camera, by where they peak; None for any other sensor."""
    zones = np.digitize(grid[curves.argmax(axis=1)], (400, 495, 570, 680))
    if sorted(zones) != [1, 2, 3]:
        return None
    return tuple(("blue", "green", "red")[zone - 1] for zone in zones)


class Sensitivity(sf.Plotting, ChartOptions, SpectraOptions, OpenOptions, StageOptions):
    """Estimate a sensor's spectral sensitivities from its responses to known patches.

    The responses must be linear and free of a black level; stages after `!` can make them so. The
    curves that are written serve as --sensor in other commands.
    """

    name = "sensitivity"

    inputs: Sources = sf.option(
        ...,
        "A table with a row for each patch, or an image of a chart; or one for each light.",
        positional=True,
        metavar="RESPONSES...",
        min_length=1,
    )
    spectra: sf.SpectraInput = sf.option(..., "The patches' reflectance spectra.", metavar="FILE")
    illuminant: Lights = sf.option(
        ...,
        "The light: a CIE name or a file. For several, after commas, give an input for each, or "
        "one input with all channels under the first light, then all under the next.",
        metavar="NAME|FILE",
        min_length=1,
    )
    output: Path | None = sf.option(None, "The curves to write.", short="-o", metavar="CURVES.csv")
    wavelengths: Wavelengths | None = sf.option(
        None,
        "Where to estimate, as START:STOP:STEP; the sensor is taken to be blind elsewhere. By "
        "default all that the spectra and the lights cover.",
        metavar="NM",
    )
    same_exposure: bool = sf.option(
        False,
        "The lights' powers are in one unit, and the sensor's gain did not change between them. "
        "Otherwise each light has a gain of its own in each channel.",
    )
    method: Literal["average", "tikhonov", "fourier"] | None = sf.option(
        None,
        "Average many smooth fits by their evidence, or choose one Tikhonov or Fourier fit by "
        "--criterion. By default average, unless an option of another method is given.",
    )
    criterion: Criterion | None = sf.option(
        None, "What chooses the fit; by default gcv for tikhonov and bic for fourier."
    )
    peaks: Annotated[tuple[NonNegativeInt, ...], BeforeValidator(as_items)] | None = sf.option(
        None,
        "How many peaks a curve has: one number, or one for each channel; 0 for any shape. By "
        "default fourier finds them, and tikhonov takes any shape.",
    )
    peak_prior: Numbers | None = sf.option(
        None, "A prior for bic: where each channel's main peak is expected.", metavar="NM,..."
    )
    peak_prior_width: float = sf.option(
        10.0, "The standard deviation of that prior.", metavar="NM", gt=0
    )
    order: int | None = sf.option(None, "Fix the order of the Fourier series.", ge=1)
    gain: float | None = sf.option(
        None, "Fix the Tikhonov gain; the search covers 1e-15 to 1e-4.", ge=1e-18, le=1
    )
    noise: Noise | None = sf.option(
        None,
        "How the noise grows with the signal. By default the evidence decides for average, and "
        "the other methods take it as constant.",
    )

    def run(self) -> Curves:
        method, grid = self._method(), self._grid()
        parts = self._gather()
        self.check_outputs(file for part in parts for file in part.files)
        names, shots = self._shots(parts, grid)
        if self.peaks and len(self.peaks) not in (1, len(names)):
            raise sf.OptionError(f"--peaks needs one number, or one for each of {', '.join(names)}")
        if self.peak_prior and len(self.peak_prior) != len(names):
            raise sf.OptionError(f"--peak-prior needs a number for each of {', '.join(names)}")
        noise, problems = self._problems(shots, grid, method)
        estimates = [
            self._estimate(method, problem, channel, names[channel])
            for channel, problem in enumerate(problems)
        ]
        shapes, deviations, choices = zip(*estimates, strict=True)
        units = np.array([[problem.unit] for problem in problems])
        values, deviation = units * shapes, units * deviations
        fitted, scale = fitted_responses(shots, values), float(values.max())
        if len(shots) > 1 and not self.trust_chart:
            checks.require_one_sensor(shots, fitted)
        if not parts[0].signature.band_names:
            names = _colours_of(grid, values) or names
        criterion = "" if method == "average" else f" and {self._criterion(method).upper()}"
        curves = Curves(
            wavelengths=grid,
            values=(values / scale).round(9),
            deviation=deviation / scale,
            names=names,
            scale=scale,
            method=f"{method}{criterion}, with {noise} noise",
            choices=choices,
            observed=np.vstack([shot.values for shot in shots]),
            fitted=np.vstack(fitted),
            output=self.output,
        )
        if self.output:
            sf.write_spectra(self.output, curves.table, overwrite=self.overwrite)
        self.save_plot(curves.plot)
        return curves

    def _method(self) -> str:
        given = [name for name in _ONLY_FOR if getattr(self, name) is not None]
        method = self.method or ("tikhonov" if self.gain else "fourier" if given else "average")
        for name in given:
            if method not in _ONLY_FOR[name]:
                methods = " or ".join(_ONLY_FOR[name])
                raise sf.OptionError(f"{flag(name)} is for --method {methods}")
        if self.peak_prior and self._criterion(method) != "bic":
            raise sf.OptionError("--peak-prior is for --criterion bic")
        if self.sensor:
            raise sf.OptionError("sensitivity estimates the sensor, so it takes no --sensor")
        return method

    def _criterion(self, method: str) -> Criterion:
        return self.criterion or ("gcv" if method == "tikhonov" else "bic")

    def _grid(self) -> sf.Array:
        tables = (self.spectra, *self.illuminant)
        lows, highs = [t.wavelengths.min() for t in tables], [t.wavelengths.max() for t in tables]
        low, high = max(lows), min(highs)
        covered = (
            f"the spectra cover {lows[0]:g}-{highs[0]:g} nm and the light "
            f"{max(lows[1:]):g}-{min(highs[1:]):g} nm"
        )
        if self.wavelengths:
            grid = np.array(self.wavelengths)
            if grid.min() < low or grid.max() > high:
                raise sf.OptionError(f"{covered}, so --wavelengths must lie where these overlap")
            steps = np.diff(grid)
            if not _FEWEST_POINTS <= len(grid) <= _MOST_POINTS or not (
                steps[0] > 0 and np.allclose(steps, steps[0])
            ):
                raise sf.OptionError(
                    f"--wavelengths must be {_FEWEST_POINTS} to {_MOST_POINTS} even, rising steps, "
                    "such as 400:700:5"
                )
            return grid
        step = next((each for each in _STEPS if high - low < each * _USUAL_POINTS), _STEPS[-1])
        grid = np.arange(np.ceil(low), high + 1e-9, step)
        if len(grid) < _FEWEST_POINTS:
            raise sf.InputError(f"{covered}, which do not overlap enough; check their wavelengths")
        if high - low < 0.8 * (highs[0] - lows[0]) or low > 420 > lows[0] or high < 680 < highs[0]:
            sf.notify(f"{covered}; the sensor is taken to be blind outside {low:g}-{high:g} nm")
        return grid

    def _gather(self) -> list[sf.Samples]:
        """The samples of each input."""
        sources = [self.inputs] if self.combination else [(each,) for each in self.inputs]
        if len(sources) not in (1, len(self.illuminant)):
            raise sf.OptionError(
                f"there are {len(sources)} inputs but {len(self.illuminant)} lights; give an "
                "--illuminant for each, or combine the images with --stack or --average"
            )
        return [self._samples(each) for each in sources]

    def _samples(self, inputs: tuple[Any, ...]) -> sf.Samples:
        first = inputs[0]
        own = ["inputs", "illuminant", "wavelengths", *SpectraOptions.model_fields]
        if is_in_memory(first):
            return self._without_excluded(self._from_array(first))
        if not is_table(first):
            return sf.sample(inputs, **options_for(SampleOptions, self, own))
        options = options_for(SampleOptions, self, [*own, "exclude", "trust_chart"])
        return self._without_excluded(sf.sample(inputs, **options))

    def _without_excluded(self, samples: sf.Samples) -> sf.Samples:
        numbers = np.array([f"row {number + 1}" for number in range(len(samples))])
        names = numbers if samples.names is None else samples.names.astype(str)
        known = np.char.lower(names)
        if unknown := [name for name in self.exclude if name.lower() not in known]:
            raise sf.OptionError(
                f"--exclude: there is no row {unknown[0]!r}; the first is {names[0]}"
            )
        kept = ~np.isin(known, [name.lower() for name in self.exclude])
        checks.require_enough(kept.sum() * len(self.illuminant))
        return samples.replace(names=names).take(kept)

    def _from_array(self, source: Any) -> sf.Samples:
        if self.stages or self.pipeline:
            raise sf.OptionError("stages run on files and rasters, not on an array of responses")
        values = np.asarray(source.values if isinstance(source, sf.Samples) else source)
        values = values[:, None] if values.ndim == 1 else values
        if values.ndim != 2 or len(values) != len(self.spectra):
            raise sf.InputError(
                f"the responses have the shape {values.shape}, but there are {len(self.spectra)} "
                "spectra; give a row for each"
            )
        bands = source.signature.bands if isinstance(source, sf.Samples) else None
        bands = bands_named(self.bands) if self.bands else bands
        return sf.Samples(
            values=values,
            signature=sf.Signature(bands or (sf.Band(),) * values.shape[1]),
            targets=self.spectra.values,
            names=None if self.spectra.names is None else np.array(self.spectra.names),
        )

    def _shots(self, parts: list[sf.Samples], grid: sf.Array) -> tuple[tuple[str, ...], list[Shot]]:
        """The channels' names, and the usable patches under each light."""
        labels, repeats = parts[0].signature.band_labels, len(self.illuminant) // len(parts)
        if any(part.signature.band_labels != labels for part in parts):
            raise sf.InputError("the inputs have different channels; name them alike, in one order")
        if len(labels) % repeats:
            raise sf.OptionError(
                f"{len(labels)} channels cannot be shared among {repeats} lights; give an input "
                "for each light, or every channel under each"
            )
        count = len(labels) // repeats
        names = labels[:count]
        if repeats > 1 and parts[0].signature.band_names:
            stems = tuple(re.sub(r"[ _-]?1$", "", name) for name in names)
            names = stems if len(set(stems) - {""}) == count else names
        # Stages change the scale of the white level, and an image's sampler has applied it.
        level = None if self.stages or self.pipeline else self.white_level
        blocks = [(part, values) for part in parts for values in np.hsplit(part.values, repeats)]
        shots = []
        for (part, values), light in zip(blocks, self.illuminant, strict=True):
            spectra = sf.SpectralTable(self.spectra.wavelengths, np.asarray(part.targets))
            shot = Shot(design_matrix(spectra, light, grid), values, np.asarray(part.names))
            checks.require_signal(shot, names)
            shots.append(checks.without_saturated(shot, level))
        if self.same_exposure:
            columns = zip(*((s.design, s.values, s.names) for s in shots), strict=True)
            shots = [Shot(*map(np.concatenate, columns))]
        checks.require_enough(sum(len(shot.names) - 1 for shot in shots) + 1)
        checks.require_colours(shots)
        for shot in () if self.trust_chart else shots:
            checks.require_consistent(shot)
        return names, shots

    def _problems(
        self, shots: list[Shot], grid: sf.Array, method: str
    ) -> tuple[Noise, list[Problem]]:
        """The model of the noise, and each channel's problem under it."""
        fixed = self.noise or (None if method == "average" else "constant")
        channels = range(shots[0].values.shape[1])
        choices = [
            (noise, [channel_problem(shots, channel, grid, power) for channel in channels])
            for noise, power in NOISE_POWERS.items()
            if fixed in (None, noise)
        ]
        return max(choices, key=lambda choice: sum(map(evidence.noise_model_evidence, choice[1])))

    def _estimate(self, method: str, problem: Problem, channel: int, name: str) -> Estimate:
        if method == "average":
            return *evidence.average(problem), {}
        peaks = self.peaks[channel % len(self.peaks)] if self.peaks else None
        if method == "fourier":
            fits = model_selection.fourier_candidates(problem, peaks, self.order)
        else:
            fits = model_selection.tikhonov_candidates(problem, peaks, self.gain)
        if not fits:
            raise sf.InputError(
                f"no {method} curve of that shape fits {name}; ask for fewer --peaks"
            )

        def score(fit: Fit) -> float:
            peak = problem.grid[fit.curve.argmax()]
            offset = peak - self.peak_prior[channel] if self.peak_prior else 0
            return fit.score(self._criterion(method)) + (offset / self.peak_prior_width) ** 2

        best = min(fits, key=score)
        setting = {"order": best.order} if method == "fourier" else {"gain": best.gain}
        return best.curve, best.deviation, {**setting, "freedom": best.dof}
