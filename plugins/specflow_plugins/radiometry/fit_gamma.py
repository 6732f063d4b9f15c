"""The `fit-gamma` command."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import specflow as sf
from specflow.charts import ChartOptions
from specflow.colour import ColourTable, Reference, ReferenceInput
from specflow.commands import SceneOptions
from specflow.engine import saving
from specflow.sampling import SampleOptions
from specflow_plugins.radiometry.linearize import Linearize
from specflow_plugins.radiometry.panels import seen_by

_FLAT_BETWEEN = (440, 680)  # nm: white pigments fall away below, and dyes rise above
_GREY = 0.08  # the most that a grey's spectrum deviates, as a share of its mean
_FEWEST_GREYS = 4
_GAMMAS = (0.2, 6.0)


@dataclass(frozen=True)
class GammaFit:
    """The options of `linearize` that turn the grey patches into their reflectance."""

    options: dict[str, Any]
    greys: tuple[str, ...]
    rmse: list[float]
    """For each band, on the patches that were fitted."""

    @property
    def stage(self) -> Linearize:
        return Linearize(**self.options)

    def figures(self) -> dict[str, Any]:
        return self.options | {"greys": self.greys, "residual_rmse": self.rmse}

    def __str__(self) -> str:
        flags = (
            f"--{name} {','.join(f'{number:g}' for number in np.ravel(numbers))}"
            for name, numbers in self.options.items()
        )
        return (
            f"Fitted to {len(self.greys)} grey patches, with a residual RMSE of at most "
            f"{max(self.rmse):.2g} in reflectance:\n  ! linearize {' '.join(flags)}"
        )


class FitGamma(sf.Command, SceneOptions, ChartOptions):
    """Fit a camera's tone curve to the grey patches of a chart, for `linearize`.

    Each band gets an exponent, a black level and a scale. The greys are the patches whose spectra
    are flat. The input is an image of the chart, or a table with a row for each patch.
    """

    name = "fit-gamma"

    spectra: ReferenceInput = sf.option(
        ..., "The spectra, L*a*b* or XYZ of the patches.", metavar="FILE"
    )
    output: Path | None = sf.option(
        None, "Save the stage as a file for --pipeline.", short="-o", metavar="FILE.toml"
    )
    overwrite: bool = sf.option(False, "Replace an existing output.")

    def run(self) -> GammaFit:
        given = self.values_for(SceneOptions) | self.values_for(ChartOptions)
        samples = SampleOptions(**given, spectra=self.spectra).gather()
        greys, light = _greys(samples, self.spectra)
        top = greys.values.max()
        white = self.white_level or (1.0 if top <= 2 else 255.0 if top <= 255 else max(top, 65535))
        fits = [
            _fit_band(recorded, reflectance, white, label)
            for recorded, reflectance, label in zip(
                greys.values.T, light.T, samples.signature.band_labels, strict=True
            )
        ]
        gamma, black, scale, rmse = (
            [float(f"{n:.6g}") for n in each] for each in np.transpose(fits)
        )
        options = {"gamma": gamma, "black": black, "scale": scale, "white": float(white)}
        if self.output:
            lines = (f"{name} = {json.dumps(value)}\n" for name, value in options.items())
            inputs = samples.files + self.named_files()
            with saving(self.output, overwrite=self.overwrite, inputs=inputs) as path:
                path.write_text('[[stage]]\nname = "linearize"\n' + "".join(lines), "utf-8")
        names = range(1, len(greys) + 1) if greys.names is None else greys.names
        return GammaFit(options, tuple(map(str, names)), rmse)


def _greys(samples: sf.Samples, reference: Reference) -> tuple[sf.Samples, sf.Array]:
    """The grey patches, and their reflectance in each band."""
    targets = np.asarray(samples.targets)
    if isinstance(reference, ColourTable):
        judged = targets / reference.viewing.white
    else:
        low, high = _FLAT_BETWEEN
        central = (reference.wavelengths >= low) & (reference.wavelengths <= high)
        judged = targets[:, central] if central.sum() > 1 else targets
    level = judged.mean(axis=1)
    is_grey = judged.std(axis=1) < _GREY * level
    if (shades := len(np.unique(level[is_grey].round(2)))) < _FEWEST_GREYS:
        raise sf.InputError(
            f"fit-gamma needs {_FEWEST_GREYS} shades of grey, but --spectra has {shades} among "
            "the usable patches; photograph a chart with a grey scale, without clipping it"
        )
    greys = samples.take(is_grey)
    if samples.signature.wavelengths and isinstance(reference, sf.SpectralTable):
        spectra = sf.SpectralTable(reference.wavelengths, targets[is_grey])
        return greys, seen_by(spectra, samples.signature)
    return greys, np.broadcast_to(level[is_grey, None], greys.values.shape)


def _fit_band(recorded: sf.Array, light: sf.Array, white: float, label: str) -> list[float]:
    """Least squares for `recorded = black + gain * light ** (1 / gamma)`.

    For a given gamma the rest is a straight line, so the search has one dimension.
    """
    from scipy.optimize import minimize_scalar

    def line(gamma: float) -> tuple[float, float, float]:
        encoded = light ** (1 / gamma)
        gain, black = np.polyfit(encoded, recorded, 1)
        return gain, black, np.sum((black + gain * encoded - recorded) ** 2)

    search = minimize_scalar(lambda gamma: line(gamma)[2], bounds=_GAMMAS, options={"xatol": 1e-8})
    gamma = float(search.x)
    gain, black, _ = line(gamma)
    if gain <= 0 or black >= white or np.isclose(gamma, _GAMMAS, rtol=1e-3).any():
        raise sf.InputError(
            f"fit-gamma: in {label}, the greys follow no rising power of their reflectance; check "
            "the order of the patches, or give `linearize` a measured --curve"
        )
    encoded = (recorded - black) / gain
    error = np.sign(encoded) * np.abs(encoded) ** gamma - light
    return [gamma, black, ((white - black) / gain) ** gamma, np.sqrt(np.mean(error**2))]
