"""Chosen bands, as a result to print, plot and use."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import specflow as sf
from specflow.report import DataTable, Plot
from specflow_plugins.sensors.curves import band_colour

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Edges = tuple[float, float]


@dataclass(frozen=True)
class Candidate:
    """A band that was tried beside the existing bands and those added in earlier rounds."""

    round: int
    low: float
    high: float
    distance: float
    accuracy: float | None
    """Cross-validated, but on the samples that ranked the candidates."""
    gain: float | None


@dataclass(frozen=True)
class Selection:
    """The bands to add, and what they are worth."""

    bands: tuple[Edges, ...]
    """The edges of each, in nm."""
    sensor: sf.Sensor
    """The existing bands and the new ones."""
    candidates: tuple[Candidate, ...]
    rivals: tuple[tuple[Edges, ...], ...]
    """For each band, those whose distance was as good, within its standard error."""
    distance_before: float
    log: bool
    """Whether the logarithms of the responses were judged."""
    accuracy_before: float | None
    accuracy: float | None
    """With the bands chosen afresh in each fold, so that no test sample had a say in them."""
    fold_bands: tuple[tuple[Edges, ...], ...]
    edges: sf.Array
    distances: sf.Array
    """(rounds, edges): the mean Jeffries-Matusita distance with each candidate."""
    class_means: sf.SpectralTable
    output: Path | None = None

    @property
    def gain(self) -> float | None:
        if self.accuracy is None or self.accuracy_before is None:
            return None
        return self.accuracy - self.accuracy_before

    def figures(self) -> dict[str, Any]:
        names = ("bands", "rivals", "log", "distance_before", "accuracy_before", "accuracy", "gain")
        return {
            "output": self.output and str(self.output),
            **{name: getattr(self, name) for name in (*names, "fold_bands")},
            "candidates": [asdict(each) for each in self.candidates],
        }

    def __str__(self) -> str:
        lines = [f"Add {_spans(*self.bands)}"]
        if self.gain is not None:
            lines.append(
                f"  held-out accuracy {self.accuracy_before:.1%} before and {self.accuracy:.1%} "
                f"after, choosing afresh in each of {len(self.fold_bands)} folds"
            )
        lines += [
            f"  by distance, {_spans(band)} ties with {_spans(*rivals)}; accuracy decided"
            for band, rivals in zip(self.bands, self.rivals, strict=True)
            if rivals
        ]
        rows = [
            ["existing bands", f"{self.distance_before:.3f}", _percent(self.accuracy_before), None]
        ]
        for each in self.candidates:
            name = _spans((each.low, each.high))
            name = f"band {each.round}: {name}" if len(self.bands) > 1 else name
            gain = None if each.gain is None else f"{100 * each.gain:+.1f}"
            rows.append([name, f"{each.distance:.3f}", _percent(each.accuracy), gain])
        header = ["candidate", "distance of logs" if self.log else "distance", "accuracy", "gain"]
        lines += ["", str(DataTable(header, rows))]
        if self.gain is not None:
            lines.append(
                "  The same samples ranked these candidates, which can flatter their gains."
            )
        return "\n".join(lines + ([f"Wrote {self.output}"] if self.output else []))

    @property
    def plot(self) -> Plot:
        return Plot(self._draw, size=(8, 5.5))

    def _draw(self, figure: Figure) -> None:
        above, below = figure.subplots(2, sharex=True)
        means, order = self.class_means, np.argsort(self.class_means.wavelengths)
        for name, mean in zip(means.names or (), means.values, strict=True):
            above.plot(means.wavelengths[order], mean[order], label=name, linewidth=1)
        for band in self.sensor.bands[: -len(self.bands)]:
            centre, half = band.wavelength or 0, (band.fwhm or 0) / 2
            above.axvspan(centre - half, centre + half, color=band_colour(centre), alpha=0.1, lw=0)
        for axes in (above, below):
            for low, high in self.bands:
                axes.axvspan(low, high, color="0.4", alpha=0.3, linewidth=0)
        above.set(title="Class means, with the existing bands tinted and the new ones dark grey")
        above.legend(loc="upper left", bbox_to_anchor=(1, 1), ncols=1 + len(means) // 11)
        for number, distances in enumerate(self.distances, start=1):
            below.plot(self.edges.mean(axis=1), distances, ".", label=f"new band {number}")
        below.axhline(self.distance_before, color="0.4", linestyle=":", label="existing bands")
        below.set(xlabel="nm", ylabel="mean Jeffries-Matusita distance")
        below.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _spans(*bands: Edges) -> str:
    return ", ".join(f"{low:g}-{high:g} nm" for low, high in bands)


def _percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.1%}"
