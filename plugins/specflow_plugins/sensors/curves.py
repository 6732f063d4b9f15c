"""Estimated sensitivities, as a result to print, plot and use."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import specflow as sf
from specflow.report import DataTable, Plot
from specflow_plugins.sensors.model_selection import peaks_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def band_colour(wavelength: float | None) -> tuple[float, ...]:
    """A dark colour that suggests a wavelength."""
    stops = (400, 460, 500, 540, 575, 605, 700, 850)
    red = (0.45, 0.1, 0.0, 0.15, 0.8, 0.85, 0.6, 0.3)
    green = (0.15, 0.3, 0.6, 0.6, 0.65, 0.15, 0.1, 0.25)
    blue = (0.7, 0.85, 0.65, 0.15, 0.0, 0.1, 0.25, 0.25)
    return tuple(float(np.interp(wavelength or 850, stops, part)) for part in (red, green, blue))


@dataclass(frozen=True)
class Curves:
    """A curve for each channel. The highest point of them all is 1."""

    wavelengths: sf.Array
    values: sf.Array
    """(channels, wavelengths)."""
    deviation: sf.Array
    """The standard deviation of each value."""
    names: tuple[str, ...]
    scale: float
    """A response is this times the integral, over nm, of light x reflectance x curve."""
    method: str
    choices: tuple[dict[str, Any], ...]
    """The order or gain that was chosen for each channel."""
    observed: sf.Array
    """(patches, channels): the responses that were used."""
    fitted: sf.Array
    output: Path | None = None

    @property
    def table(self) -> sf.SpectralTable:
        return sf.SpectralTable(self.wavelengths, self.values, self.names)

    @property
    def sensor(self) -> sf.Sensor:
        """The curves, for any option that takes a sensor."""
        return sf.Sensor(self.output.stem if self.output else "estimated", self.table)

    def _channels(self) -> dict[str, dict[str, Any]]:
        norm = np.linalg.norm
        misfits = norm(self.fitted - self.observed, axis=0) / norm(self.observed, axis=0)
        return {
            name: {
                "peaks": self.wavelengths[peaks_of(self.values[index])[0]].tolist(),
                "width": band.fwhm,
                "uncertainty": float(norm(self.deviation[index]) / norm(self.values[index])),
                "misfit": float(misfits[index]),
                **self.choices[index],
                "curve": self.values[index].tolist(),
                "deviation": self.deviation[index].tolist(),
            }
            for index, (name, band) in enumerate(zip(self.names, self.sensor.bands, strict=True))
        }

    def figures(self) -> dict[str, Any]:
        return {
            "output": self.output and str(self.output),
            "method": self.method,
            "patches": len(self.observed),
            "scale": self.scale,
            "wavelengths": self.wavelengths.tolist(),
            "channels": self._channels(),
        }

    def __str__(self) -> str:
        span = f"{self.wavelengths[0]:g}-{self.wavelengths[-1]:g} nm"
        start = f"Wrote {self.output}:" if self.output else "Estimated"
        lead = f"{start} curves over {span} from {len(self.observed)} patches, by {self.method}"
        header = ["channel", "peaks (nm)", "width (nm)", "uncertainty", "misfit", *self.choices[0]]
        rows = []
        for name, channel in self._channels().items():
            peaks, width, uncertainty, misfit, *chosen, _, _ = channel.values()
            rows.append([name, peaks, round(width), f"{uncertainty:.0%}", f"{misfit:.2%}", *chosen])
        caveat = "\n  A single fit's uncertainty is that of the noise alone, and so too low."
        return f"{lead}\n{DataTable(header, rows)}{caveat if self.choices[0] else ''}"

    @property
    def plot(self) -> Plot:
        return Plot(self._draw, size=(10, 4))

    def _draw(self, figure: Figure) -> None:
        left, right = figure.subplots(1, 2, width_ratios=(2, 1))
        for index, (name, curve) in enumerate(zip(self.names, self.values, strict=True)):
            colour = band_colour(self.wavelengths[curve.argmax()])
            margin = 2 * self.deviation[index]
            low, high = np.maximum(curve - margin, 0), curve + margin
            left.fill_between(self.wavelengths, low, high, color=colour, alpha=0.15, linewidth=0)
            left.plot(self.wavelengths, curve, color=colour, label=name)
            observed = self.observed[:, index]
            errors = 100 * (self.fitted[:, index] - observed) / observed.max()
            right.plot(observed / observed.max(), errors, ".", color=colour)
        left.set(title="Sensitivity, with two standard deviations", xlabel="nm", ylim=(0, None))
        left.legend(ncols=1 + len(self.names) // 9)
        right.axhline(0, color="0.6", linewidth=0.8)
        right.set(
            title="The patches", xlabel="response", ylabel="fitted - observed, % of the highest"
        )
