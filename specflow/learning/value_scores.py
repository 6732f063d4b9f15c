"""How well predicted values agree with true ones: spectral error, and colour error if any."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

from specflow.arrays import Array
from specflow.errors import InputError, OptionError
from specflow.learning import value_plots
from specflow.learning.folds import make_folds
from specflow.learning.kernel_regressor import KernelRegressor
from specflow.learning.samples import Samples
from specflow.learning.subspaces import principal_angles, principal_axes
from specflow.learning.trained import TrainedModel
from specflow.options import Options, as_items, option
from specflow.raster.meaning import Signature, Viewing
from specflow.report.sections import Grid, Plot, Section
from specflow.spectra import cie
from specflow.spectra.table import SpectralTable, interpolation_matrix

_COLOURS = "xyz", "lab"
_FADGI_LIMITS = {4: 2.0, 3: 4.0, 2: 6.0}  # stars, and the mean CIEDE2000 to stay under (2016)
_SAME_WHITE = 1e-3
_MOST_SWATCHES = 160


class ValueScoreOptions(Options):
    """How predicted spectra and colours are scored."""

    score_illuminants: Annotated[tuple[cie.LightInput, ...], BeforeValidator(as_items)] = option(
        (),
        "Lights for the colour errors, as CIE names or files. By default D50, or the light that a "
        "colour model was made for.",
        metavar="D50,A,...",
    )
    score_observer: cie.Observer | None = option(
        None, "The CIE observer for the colour errors. By default 2°, or a colour model's own."
    )


def _summary(errors: Array) -> dict[str, float]:
    mean, p90, most = errors.mean(), np.percentile(errors, 90), errors.max()
    return {"mean": float(mean), "p90": float(p90), "max": float(most)}


@dataclass(frozen=True, eq=False)
class _Colours:
    """True and predicted L*a*b* under one light."""

    viewing: Viewing
    truth: Array
    predicted: Array

    def errors(self) -> dict[str, Array]:
        return {
            "de76": np.linalg.norm(self.truth - self.predicted, axis=1),
            "de2000": cie.delta_e_2000(self.truth, self.predicted),
        }

    def figures(self) -> dict[str, Any]:
        viewing = {"illuminant": self.viewing.illuminant, "observer": self.viewing.observer}
        return viewing | {name: _summary(errors) for name, errors in self.errors().items()}


class ValueScores:
    """Errors of each sample, and their summaries."""

    def __init__(
        self, model: TrainedModel, samples: Samples, predicted: Array, options: ValueScoreOptions
    ) -> None:
        if samples.targets is None or samples.target is None:
            raise InputError("there are no true values to score the model on; give --spectra")
        self.model, self.samples = model, samples
        self.truth, self.predicted = samples.targets, predicted.reshape(len(predicted), -1)
        self.wavelengths: Array | None = None
        """Where spectra are compared: the model's wavelengths, as far as the truth has them."""
        self.colours: list[_Colours] = []
        if model.output.quantity in _COLOURS and model.output.viewing:
            self._compare_colours(samples.target, model.output.viewing, options)
        elif model.wavelengths and samples.target.wavelengths:
            self._compare_spectra(model.wavelengths, samples.target.wavelengths, options)
        elif options.score_illuminants:
            raise OptionError("--score-illuminants needs spectra with their wavelengths")
        self._check_width()
        self.rmse = np.sqrt(np.mean((self.predicted - self.truth) ** 2, axis=1))

    def _check_width(self) -> None:
        if self.truth.shape != self.predicted.shape:
            raise InputError(
                f"the model gives {self.predicted.shape[1]} values, but the truth has "
                f"{self.truth.shape[1]}; give the wavelengths of both, or the same values"
            )

    def _compare_spectra(
        self, ours: tuple[float, ...], theirs: tuple[float, ...], options: ValueScoreOptions
    ) -> None:
        is_visible = cie.has_colour(ours) and cie.has_colour(theirs)
        if options.score_illuminants or (
            is_visible and self.model.output.quantity == "reflectance"
        ):
            for light in options.score_illuminants or ("D50",):
                labs = []
                for grid, spectra in ((theirs, self.truth), (ours, self.predicted)):
                    weights, viewing = cie.xyz_weights(grid, light, options.score_observer or "2")
                    labs.append(cie.xyz_to_lab(spectra @ weights.T, viewing.white))
                self.colours.append(_Colours(viewing, *labs))
        shared = (np.array(ours) > min(theirs) - 1e-6) & (np.array(ours) < max(theirs) + 1e-6)
        if not shared.any():
            raise InputError(
                f"the model gives {min(ours):g}-{max(ours):g} nm, but the true spectra cover "
                f"{min(theirs):g}-{max(theirs):g} nm"
            )
        self.wavelengths, self.predicted = np.array(ours)[shared], self.predicted[:, shared]
        if ours != theirs:
            self.truth = self.truth @ interpolation_matrix(theirs, self.wavelengths).T

    def _compare_colours(
        self, target: Signature, viewing: Viewing, options: ValueScoreOptions
    ) -> None:
        is_lab = self.model.output.quantity == "lab"
        if target.wavelengths:
            self.truth = self.truth @ self._weights(target.wavelengths, viewing, options).T
        else:
            self._check_width()
        if (target.quantity == "lab") != is_lab and (target.wavelengths or target.quantity):
            self.truth = (cie.xyz_to_lab if is_lab else cie.lab_to_xyz)(self.truth, viewing.white)
        sides = self.truth, self.predicted
        labs = sides if is_lab else [cie.xyz_to_lab(side, viewing.white) for side in sides]
        self.colours.append(_Colours(viewing, *labs))

    def _weights(self, wavelengths: Any, viewing: Viewing, options: ValueScoreOptions) -> Array:
        """From true spectra to XYZ, as a model of colour sees them.

        A model made for a measured light keeps it as `light`: wavelengths and power, (2, n).
        """
        lights, kept = options.score_illuminants, getattr(self.model.model, "light", None)
        light: str | SpectralTable = lights[0] if lights else viewing.illuminant
        if not lights and kept is not None:
            light = SpectralTable(*kept)
        try:
            weights, seen = cie.xyz_weights(
                wavelengths, light, options.score_observer or viewing.observer
            )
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

    def _angles(self) -> tuple[str, Array] | None:
        """Between which sets the principal angles are, and the angles in degrees."""
        fitted = self.model.model
        if not isinstance(fitted, KernelRegressor) or fitted.target_axes is None:
            return None
        if self.wavelengths is None or len(self.truth) < 4:
            return None
        trained = fitted.target_axes[:, np.isin(self.model.wavelengths or (), self.wavelengths)]
        angles = principal_angles(trained, principal_axes(self.truth))
        if angles.max(initial=0) > 1e-3:
            return "the training and the test spectra", angles
        # Cross-validation tests the very spectra that trained the model.
        halves = [principal_axes(self.truth[held]) for _, held in make_folds(self.samples, 2)]
        angles = principal_angles(*halves) if halves else np.empty(0)
        return ("two halves of the training spectra", angles) if len(angles) else None

    def _fadgi_stars(self) -> int | None:
        mean = self.colours[0].errors()["de2000"].mean()
        return next((stars for stars, limit in _FADGI_LIMITS.items() if mean < limit), None)

    def _fadgi_line(self) -> str:
        stars = self._fadgi_stars()
        verdict, level = ("meets", stars) if stars else ("does not meet", min(_FADGI_LIMITS))
        return (
            f"The mean CIEDE2000 under {self.colours[0].viewing.illuminant} {verdict} the colour "
            f"limit of FADGI {level} stars (under {_FADGI_LIMITS[level]:g})."
        )

    def figures(self) -> dict[str, Any]:
        """`de76` and `de2000` are under the first light; `illuminants` has them for each."""
        figures: dict[str, Any] = {"rmse": _summary(self.rmse)}
        if self.colours:
            each = [colours.figures() for colours in self.colours]
            figures |= each[0] | {"illuminants": each, "fadgi_colour_limit": self._fadgi_stars()}
        if angles := self._angles():
            figures["principal_angles"] = {"between": angles[0], "degrees": angles[1].tolist()}
        return figures

    def _table(self) -> Grid:
        unit = {"xyz": " in XYZ", "lab": " in L*a*b*"}.get(self.model.output.quantity or "", "")
        rows = [[f"RMSE{unit}", *(f"{value:#.3g}" for value in _summary(self.rmse).values())]]
        for colours in self.colours:
            viewing = f"{colours.viewing.illuminant}, {colours.viewing.observer}°"
            for name, errors in zip(("ΔE76", "CIEDE2000"), colours.errors().values(), strict=True):
                rows.append(
                    [f"{name} ({viewing})", *(f"{v:.2f}" for v in _summary(errors).values())]
                )
        return Grid(["", "mean", "90th percentile", "maximum"], rows)

    def __str__(self) -> str:
        return f"{self._table()}" + (f"\n  {self._fadgi_line()}" if self.colours else "")

    def sections(self) -> list[Section]:
        given = self.samples.names
        names = (
            np.char.mod("sample %d", np.arange(1, len(self.rmse) + 1)) if given is None else given
        )
        verdict = [self._fadgi_line()] if self.colours else []
        sections = [Section("Errors", [self._table(), *verdict])]
        if self.wavelengths is not None:
            sides = self.wavelengths, self.truth, self.predicted, self.rmse, names
            caption = "The best, the median and the worst spectrum by RMSE."
            plot = Plot(partial(value_plots.draw_spectra, *sides), caption, (9, 3))
            sections.append(Section("Spectra", [plot]))
        if self.colours:
            sections.append(Section("Colours", self._colour_parts(self.colours[0], names)))
        if angles := self._angles():
            sections.append(_angle_section(*angles))
        return sections

    def _colour_parts(self, colours: _Colours, names: Array) -> list[Plot | Grid]:
        errors = colours.errors()["de2000"]
        worst = np.argsort(-errors)
        shown, which = np.arange(len(errors)), "each sample"
        if len(errors) > _MOST_SWATCHES:
            shown = worst[np.linspace(0, len(errors) - 1, _MOST_SWATCHES).round().astype(int)]
            which = f"{_MOST_SWATCHES} samples, spread from the worst to the best"
        caption = (
            f"The true colour (left) and the predicted one (right) of {which}, with their "
            f"CIEDE2000 under {colours.viewing.illuminant}. Shown in sRGB, which clips some."
        )
        labs = colours.truth[shown], colours.predicted[shown]
        rows = [[str(names[i]), f"{errors[i]:.2f}", f"{self.rmse[i]:#.3g}"] for i in worst[:5]]
        return [
            value_plots.swatches(*labs, errors[shown], caption),
            Grid(["sample", "CIEDE2000", "RMSE"], rows, "The largest colour errors."),
        ]


def _angle_section(between: str, angles: Array) -> Section:
    header = ["angle", *(str(index + 1) for index in range(len(angles)))]
    caption = (
        f"Between the leading principal components of {between}. Large angles mean that one set "
        f"varies in ways that the other does not, which a model cannot learn."
    )
    table = Grid(header, [["degrees", *(f"{angle:.1f}" for angle in angles)]], caption)
    return Section("Principal angles", [table])
