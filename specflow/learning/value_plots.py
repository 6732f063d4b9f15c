"""Pictures of predicted spectra and colours beside the true ones."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from specflow.arrays import Array
from specflow.report.sections import Plot
from specflow.spectra import cie

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLUMNS = 12, 16
_LONGEST_NAME = 32


def draw_spectra(
    wavelengths: Array, truth: Array, predicted: Array, rmse: Array, names: Array, figure: Figure
) -> None:
    ranked, along = np.argsort(rmse), np.argsort(wavelengths)
    picks = {"best": ranked[0], "median": ranked[len(ranked) // 2], "worst": ranked[-1]}
    panels = figure.subplots(1, len(picks), sharey=True)
    for axes, (rank, index) in zip(panels, picks.items(), strict=True):
        axes.plot(wavelengths[along], truth[index, along], color="#1d2327", label="true")
        axes.plot(wavelengths[along], predicted[index, along], "--", c="#d55e00", label="predicted")
        name = str(names[index])[:_LONGEST_NAME]
        axes.set(title=f"{rank}: RMSE {rmse[index]:#.3g}\n{name}", xlabel="wavelength (nm)")
    panels[0].set(ylabel="reflectance", ylim=(min(0, panels[0].get_ylim()[0]), None))
    panels[0].legend()


def _srgb(lab: Array) -> Array:
    """The white of any light is shown as the screen's."""
    colour = cie.colour_science()
    white = colour.xy_to_XYZ(colour.RGB_COLOURSPACES["sRGB"].whitepoint)
    return np.asarray(np.clip(colour.XYZ_to_sRGB(cie.lab_to_xyz(lab, white)), 0, 1))


def swatches(truth: Array, predicted: Array, errors: Array, caption: str) -> Plot:
    """Pairs of L*a*b* colours side by side, each over its error."""
    columns = _COLUMNS[len(errors) > 4 * _COLUMNS[0]]
    rows = -(-len(errors) // columns)
    row, column = np.divmod(np.arange(len(errors)), columns)

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        axes.bar(column + 0.05, 0.68, 0.9, row, align="edge", color=_srgb(truth))
        axes.bar(column + 0.5, 0.68, 0.45, row, align="edge", color=_srgb(predicted))
        axes.bar(column + 0.05, 0.68, 0.9, row, align="edge", fill=False, ec="#d5d9dc", lw=0.4)
        for x, y, error in zip(column, row, errors, strict=True):
            axes.text(x + 0.5, y + 0.71, f"{error:.1f}", ha="center", va="top", size=7)
        axes.set(xlim=(0, columns), ylim=(rows, -0.02))
        axes.set_axis_off()

    return Plot(draw, caption, (9, 9 * rows / columns))
