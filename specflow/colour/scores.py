"""The colour errors of predicted spectra or colours."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from specflow.arrays import Array
from specflow.colour import cie
from specflow.colour.limits import STANDARDS
from specflow.errors import InputError, OptionError
from specflow.options import Options, option
from specflow.raster.metadata import Signature, Viewing
from specflow.report.sections import DataTable, Plot, Section
from specflow.report.summaries import summarise
from specflow.spectra.table import SpectralTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FADGI = STANDARDS["fadgi-2023"]
_SAME_WHITE = 1e-3
_MOST_SWATCHES = 300


class ColourScoreOptions(Options):
    """How predicted spectra and colours are scored."""

    score_illuminants: cie.Lights = option(
        (),
        "Lights for the colour errors, as CIE names or files. By default D50, or the light that a "
        "colour model was made for.",
        metavar="D50,A,...",
    )
    score_observer: cie.Observer | None = option(
        None, "The CIE observer for the colour errors. By default 2°, or a colour model's own."
    )


@dataclass(frozen=True, eq=False)
class ColourPairs:
    """True and predicted L*a*b* under one light."""

    viewing: Viewing
    truth: Array
    predicted: Array

    @cached_property
    def de76(self) -> Array:
        return np.asarray(np.linalg.norm(self.truth - self.predicted, axis=1))

    @cached_property
    def de2000(self) -> Array:
        return cie.delta_e_2000(self.truth, self.predicted)

    def figures(self) -> dict[str, Any]:
        viewing = {"illuminant": self.viewing.illuminant, "observer": self.viewing.observer}
        return viewing | {"de76": summarise(self.de76), "de2000": summarise(self.de2000)}

    def swatches(self, side: str, names: Array | None, cells: Array | None) -> Plot:
        """Each pair side by side over its error; named, and in its cell, if it has one alone."""
        shown, which = np.arange(len(self.truth)), "each sample"
        labels = [f"{error:.1f}" for error in self.de2000]
        if len(shown) > _MOST_SWATCHES:
            ranks = np.linspace(0, len(shown) - 1, _MOST_SWATCHES).round().astype(int)
            shown = np.argsort(-self.de2000)[ranks]
            which, cells = f"{_MOST_SWATCHES} samples, spread from the worst to the best", None
        if cells is None or names is None or len(np.unique(cells, axis=0)) < len(cells):
            row, column = np.divmod(np.arange(len(shown)), 12 if len(shown) <= 48 else 20)
        else:
            (column, row), which = cells.T, "each patch, in its place on the chart"
            labels = [f"{name!s:.22}: {label}" for name, label in zip(names, labels, strict=True)]
        columns, rows = column.max() + 1, row.max() + 1
        side_inches = min(9 / columns, 1.3)

        def draw(figure: Figure) -> None:
            axes = figure.subplots()
            left, right = _srgb(self.truth[shown]), _srgb(self.predicted[shown])
            axes.bar(column + 0.05, 0.68, 0.9, row, align="edge", color=left)
            axes.bar(column + 0.5, 0.68, 0.45, row, align="edge", color=right)
            axes.bar(column + 0.05, 0.68, 0.9, row, align="edge", fill=False, ec="#d5d9dc", lw=0.4)
            for x, y, index in zip(column, row, shown, strict=True):
                axes.text(x + 0.5, y + 0.71, labels[index], ha="center", va="top", size=7)
            axes.set(xlim=(0, columns), ylim=(rows, -0.02))
            axes.set_axis_off()

        caption = (
            f"The true colour (left) and the {side} one (right) of {which}, with their CIEDE2000 "
            f"under {self.viewing.illuminant}. Shown in sRGB, which clips some."
        )
        return Plot(draw, caption, (side_inches * columns, side_inches * rows))


@dataclass(frozen=True, eq=False)
class ColourScores:
    """Colour errors under each light. Those under the first are held to FADGI's limits."""

    lights: list[ColourPairs]

    def _level(self) -> int | None:
        errors = summarise(self.lights[0].de2000)
        return _FADGI.level_met({"de2000_mean": errors["mean"], "de2000_p90": errors["p90"]})

    def figures(self) -> dict[str, Any]:
        """`de76` and `de2000` are under the first light; `illuminants` has them for each."""
        each, level = [light.figures() for light in self.lights], self._level()
        stars = None if level is None else 4 - level
        return each[0] | {"illuminants": each, "fadgi_colour_limit": stars, "fadgi_edition": 2023}

    def errors(self) -> dict[str, Array]:
        """Each sample's errors, under the titles that a table gives them."""
        return {
            f"{name} ({light.viewing.illuminant}, {light.viewing.observer}°)": errors
            for light in self.lights
            for name, errors in (("ΔE76", light.de76), ("CIEDE2000", light.de2000))
        }

    def __str__(self) -> str:
        level = self._level()
        verb, level = ("does not meet", -1) if level is None else ("meets", level)
        mean, p90 = (_FADGI.limits[name].levels[level] for name in ("de2000_mean", "de2000_p90"))
        return (
            f"CIEDE2000 under {self.lights[0].viewing.illuminant} {verb} the colour limit of FADGI "
            f"{_FADGI.levels[level]} (2023 edition: mean ≤ {mean:g}, 90% ≤ {p90:g})."
        )

    def section(self, names: Array, cells: Array | None) -> Section:
        light = self.lights[0]
        worst = np.argsort(-light.de2000)
        rows = [[str(names[index]), f"{light.de2000[index]:.2f}"] for index in worst[:5]]
        table = DataTable(["sample", "CIEDE2000"], rows, "The largest colour errors.")
        return Section("Colours", [light.swatches("predicted", names, cells), table])


def gives_colours(output: Signature) -> bool:
    return output.quantity in ("xyz", "lab") and output.viewing is not None


def as_colours(
    truth: Array,
    target: Signature,
    output: Signature,
    measured_light: Array | None,
    options: ColourScoreOptions,
) -> Array:
    """True spectra or colours, which mean `target`, as the colours that a model gives.

    `measured_light` is the wavelengths and the power (2, n) of the model's light, if it has them.
    """
    assert output.viewing is not None
    if target.wavelengths:
        truth = truth @ _xyz_weights(target.wavelengths, output.viewing, measured_light, options).T
    elif target.viewing and not np.allclose(
        target.viewing.white, output.viewing.white, atol=_SAME_WHITE
    ):
        raise InputError(
            f"the model gives colours under {output.viewing.illuminant}, but the reference's are "
            f"under {target.viewing.illuminant}; give spectra, or colours under the model's light"
        )
    is_lab, is_stated = output.quantity == "lab", target.wavelengths or target.quantity
    if is_stated and truth.shape[1] == 3 and (target.quantity == "lab") != is_lab:
        truth = (cie.xyz_to_lab if is_lab else cie.lab_to_xyz)(truth, output.viewing.white)
    return truth


def _xyz_weights(
    wavelengths: Any, viewing: Viewing, measured_light: Array | None, options: ColourScoreOptions
) -> Array:
    lights = options.score_illuminants
    light = viewing.illuminant if measured_light is None else SpectralTable(*measured_light)
    observer = options.score_observer or viewing.observer
    try:
        weights, seen = cie.xyz_weights(wavelengths, lights[0] if lights else light, observer)
    except OptionError:
        raise OptionError(
            f"the model's colours are under the measured light {viewing.illuminant}; give its "
            f"file with --score-illuminants"
        ) from None
    if len(lights) > 1 or not np.allclose(seen.white, viewing.white, atol=_SAME_WHITE):
        raise OptionError(
            f"the model gives colours under {viewing.illuminant} for the {viewing.observer}° "
            f"observer alone; leave out --score-illuminants and --score-observer"
        )
    return weights


def score_colours(
    truth: Array,
    target: Signature,
    predicted: Array,
    output: Signature,
    options: ColourScoreOptions,
) -> ColourScores | None:
    """The errors of predicted spectra, or of colours against `as_colours`; None for the rest."""
    if gives_colours(output) and output.viewing:
        viewing = output.viewing
        if output.quantity == "xyz":
            truth, predicted = (cie.xyz_to_lab(side, viewing.white) for side in (truth, predicted))
        return ColourScores([ColourPairs(viewing, truth, predicted)])
    if not (output.wavelengths and target.wavelengths):
        if options.score_illuminants:
            raise OptionError("--score-illuminants needs spectra with their wavelengths")
        return None
    is_visible = cie.has_colour(output.wavelengths) and cie.has_colour(target.wavelengths)
    if not (options.score_illuminants or (is_visible and output.quantity == "reflectance")):
        return None
    pairs = []
    for light in options.score_illuminants or ("D50",):
        labs = []
        for wavelengths, spectra in ((target.wavelengths, truth), (output.wavelengths, predicted)):
            weights, viewing = cie.xyz_weights(wavelengths, light, options.score_observer or "2")
            labs.append(cie.xyz_to_lab(spectra @ weights.T, viewing.white))
        pairs.append(ColourPairs(viewing, *labs))
    return ColourScores(pairs)


def _srgb(lab: Array) -> Array:
    """The white of any light is shown as the screen's."""
    colour = cie.colour_science()
    white = colour.xy_to_XYZ(colour.RGB_COLOURSPACES["sRGB"].whitepoint)
    return np.asarray(np.clip(colour.XYZ_to_sRGB(cie.lab_to_xyz(lab, white)), 0, 1))
