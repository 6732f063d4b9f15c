"""How well predicted values agree with true ones."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from specflow.arrays import Array
from specflow.errors import InputError, notify
from specflow.kernels.regressor import KernelRegressor
from specflow.learning.samples import Samples
from specflow.learning.trained import TrainedModel
from specflow.report.sections import DataTable, Plot, Section
from specflow.report.summaries import summarise
from specflow.spectra.subspaces import principal_angles, principal_axes
from specflow.spectra.table import interpolation_matrix
from specflow.validation.folds import make_folds

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LONGEST_NAME = 32
_PANELS_A_ROW = 3
_MOST_PANELS = 12


class FurtherScores(Protocol):
    """Other measures of the same predictions. As text they are a remark under the table."""

    def figures(self) -> dict[str, Any]: ...

    def errors(self) -> dict[str, Array]: ...

    def section(self, names: Array, cells: Array | None) -> Section: ...


class ValueScores:
    """The errors of `predicted` (n, k) against `truth`, and their summaries.

    A spectrum is one thing, and has an RMSE of its own. Separate quantities each have one over all
    the samples.
    """

    def __init__(
        self, model: TrainedModel, samples: Samples, truth: Array, predicted: Array
    ) -> None:
        self.model, self.samples = model, samples
        self.truth, self.predicted = truth, predicted
        self.labels = model.output.band_labels
        self.further: FurtherScores | None = None
        self.wavelengths: Array | None = None
        """Where spectra are compared: the model's wavelengths, as far as the truth has them."""
        if model.wavelengths and samples.target and samples.target.wavelengths:
            self._resample(model.wavelengths, samples.target.wavelengths)
        elif samples.target:
            self._match_names(samples.target.band_names or ())
        if self.truth.shape != self.predicted.shape:
            raise InputError(
                f"the model gives {self.predicted.shape[1]} values, but the truth has "
                f"{self.truth.shape[1]}; give the wavelengths of both, or the same values"
            )
        self.errors = self.predicted - self.truth
        self.rmse = np.sqrt(np.mean(self.errors**2, axis=1))
        """Of each sample."""
        is_one_thing = self.wavelengths is not None or model.output.viewing is not None
        self._by_sample = is_one_thing and self.errors.shape[1] > 1

    def _match_names(self, given: tuple[str, ...]) -> None:
        """Pair targets by name. If the model knows none of the names, their order pairs them."""
        known = [label.casefold() for label in self.labels]
        unknown = [name for name in given if name.casefold() not in known]
        if len(unknown) == len(given):
            if given and self.model.output.band_names and len(given) == len(known):
                notify(f"the model's {', '.join(self.labels)} is scored against {', '.join(given)}")
            return
        if unknown:
            raise InputError(
                f"the model gives {', '.join(self.labels)}, and no {unknown[0]}; change --target"
            )
        columns = [known.index(name.casefold()) for name in given]
        self.predicted, self.labels = self.predicted[:, columns], given

    def _resample(self, ours: tuple[float, ...], theirs: tuple[float, ...]) -> None:
        shared = (np.array(ours) > min(theirs) - 1e-6) & (np.array(ours) < max(theirs) + 1e-6)
        if not shared.any():
            raise InputError(
                f"the model gives {min(ours):g}-{max(ours):g} nm, but the true spectra cover "
                f"{min(theirs):g}-{max(theirs):g} nm"
            )
        self.wavelengths, self.predicted = np.array(ours)[shared], self.predicted[:, shared]
        if ours != theirs:
            self.truth = self.truth @ interpolation_matrix(theirs, self.wavelengths).T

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

    def _per_target(self) -> dict[str, dict[str, float | None]]:
        return {
            name: {
                "r2": float(1 - np.mean(errors**2) / truth.var()) if np.ptp(truth) else None,
                "rmse": float(np.sqrt(np.mean(errors**2))),
                "mae": float(np.abs(errors).mean()),
                "bias": float(errors.mean()),
                "max": float(np.abs(errors).max()),
            }
            for name, errors, truth in zip(self.labels, self.errors.T, self.truth.T, strict=False)
        }

    def figures(self) -> dict[str, Any]:
        figures: dict[str, Any] = {"rmse": summarise(self.rmse)}
        if not self._by_sample:
            figures["rmse"]["mean"] = float(np.sqrt(np.mean(self.errors**2)))
            figures["per_target"] = self._per_target()
        if angles := self._angles():
            figures["principal_angles"] = {"between": angles[0], "degrees": angles[1].tolist()}
        return figures | (self.further.figures() if self.further else {})

    def _table(self) -> DataTable:
        if not self._by_sample:
            targets = self._per_target().items()
            rows = [[name, *map(_rounded, own.values())] for name, own in targets]
            return DataTable(
                ["", "R²", "RMSE", "mean absolute error", "bias", "largest error"], rows
            )
        unit = "" if self.model.wavelengths else f" in {', '.join(self.model.output.band_labels)}"
        rows = [[f"RMSE{unit}", *(f"{value:#.3g}" for value in summarise(self.rmse).values())]]
        for title, errors in self.further.errors().items() if self.further else ():
            rows.append([title, *(f"{value:.2f}" for value in summarise(errors).values())])
        return DataTable(["of each sample", "mean", "90th percentile", "maximum"], rows)

    def __str__(self) -> str:
        return f"{self._table()}" + (f"\n  {self.further}" if self.further else "")

    @property
    def _names(self) -> Array:
        numbers = np.arange(1, len(self.rmse) + 1)
        given = self.samples.names
        return np.char.mod("sample %d", numbers) if given is None else given

    def sections(self) -> list[Section]:
        remarks = [str(self.further)] if self.further else []
        sections = [Section("Errors", [self._table(), *remarks])]
        if self.wavelengths is not None:
            caption = "The best, the median and the worst spectrum by RMSE."
            sections.append(Section("Spectra", [Plot(self._draw_spectra, caption, (9, 3))]))
        elif not self._by_sample:
            sections.append(Section("Predicted against measured", self._scatter_plots()))
        if self.further:
            sections.append(self.further.section(self._names, self.samples.cells))
        if angles := self._angles():
            sections.append(_angle_section(*angles))
        return sections

    def _scatter_plots(self) -> list[Plot]:
        """A row of panels for every few targets."""
        targets = range(min(len(self.labels), _MOST_PANELS))
        rows = [targets[start : start + _PANELS_A_ROW] for start in targets[::_PANELS_A_ROW]]
        caption = "Each dot is a sample. On the line, the prediction is the measurement."
        return [Plot(partial(self._draw_scatter, row), caption, (9, 3.6)) for row in rows]

    def _draw_scatter(self, targets: range, figure: Figure) -> None:
        scores = self._per_target()
        opacity = float(np.clip(20 / np.sqrt(len(self.truth)), 0.05, 0.8))
        for place, target in enumerate(targets, start=1):
            name, pairs = self.labels[target], (self.truth[:, target], self.predicted[:, target])
            low, high = np.min(pairs), np.max(pairs)
            r2, rmse = (_rounded(scores[name][key]) for key in ("r2", "rmse"))
            axes = figure.add_subplot(1, len(targets), place, aspect="equal")
            axes.plot([low, high], [low, high], color="#1d2327", linewidth=1)
            axes.scatter(*pairs, s=12, color="#0072b2", alpha=opacity, lw=0, rasterized=True)
            title = f"{name[:_LONGEST_NAME]}\nR² {r2}, RMSE {rmse}"
            axes.set(title=title, xlabel="measured", ylabel="predicted")

    def _draw_spectra(self, figure: Figure) -> None:
        assert self.wavelengths is not None
        ranked, along = np.argsort(self.rmse), np.argsort(self.wavelengths)
        picks = {"best": ranked[0], "median": ranked[len(ranked) // 2], "worst": ranked[-1]}
        panels, nm = figure.subplots(1, len(picks), sharey=True), self.wavelengths[along]
        for axes, (rank, index) in zip(panels, picks.items(), strict=True):
            axes.plot(nm, self.truth[index, along], color="#1d2327", label="true")
            axes.plot(nm, self.predicted[index, along], "--", color="#d55e00", label="predicted")
            name = str(self._names[index])[:_LONGEST_NAME]
            title = f"{rank}: RMSE {self.rmse[index]:#.3g}\n{name}"
            axes.set(title=title, xlabel="wavelength (nm)")
        lowest = min(0, panels[0].get_ylim()[0])
        panels[0].set(ylabel=self.model.output.quantity or "value", ylim=(lowest, None))
        panels[0].legend()


def _rounded(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


def _angle_section(between: str, angles: Array) -> Section:
    header = ["angle", *(str(index + 1) for index in range(len(angles)))]
    caption = (
        f"Between the leading principal components of {between}. Large angles mean that one set "
        f"varies in ways that the other does not, which a model cannot learn."
    )
    table = DataTable(header, [["degrees", *(f"{angle:.1f}" for angle in angles)]], caption)
    return Section("Principal angles", [table])
