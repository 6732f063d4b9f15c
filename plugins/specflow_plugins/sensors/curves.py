"""Estimated sensitivities, as a result to print, plot and use."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import specflow as sf
from specflow_plugins.sensors.common import band_colour
from specflow_plugins.sensors.search import peaks_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
    """What was chosen for each channel."""
    seen: sf.Array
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
        return {
            name: {
                "peaks": self.wavelengths[peaks_of(self.values[index])[0]].tolist(),
                "width": band.fwhm,
                "uncertainty": float(norm(self.deviation[index]) / norm(self.values[index])),
                "misfit": float(
                    norm((self.fitted - self.seen)[:, index]) / norm(self.seen[:, index])
                ),
                **self.choices[index],
            }
            for index, (name, band) in enumerate(zip(self.names, self.sensor.bands, strict=True))
        }

    def figures(self) -> dict[str, Any]:
        channels = self._channels()
        for channel, curve, deviation in zip(
            channels.values(), self.values, self.deviation, strict=True
        ):
            channel |= {"curve": curve.tolist(), "deviation": deviation.tolist()}
        return {
            "output": self.output and str(self.output),
            "method": self.method,
            "patches": len(self.seen),
            "scale": self.scale,
            "wavelengths": self.wavelengths.tolist(),
            "channels": channels,
        }

    def __str__(self) -> str:
        span = f"{self.wavelengths[0]:g}-{self.wavelengths[-1]:g} nm"
        start = f"Wrote {self.output}:" if self.output else "Estimated"
        lead = f"{start} curves over {span} from {len(self.seen)} patches, by {self.method}"
        header = ["channel", "peaks (nm)", "width (nm)", "uncertainty", "misfit", *self.choices[0]]
        rows = []
        for name, channel in self._channels().items():
            peaks, width, uncertainty, misfit, *chosen = channel.values()
            rows.append([name, peaks, round(width), f"{uncertainty:.0%}", f"{misfit:.2%}", *chosen])
        caveat = "\n  A single fit's uncertainty is that of the noise alone, and so too low."
        return f"{lead}\n{sf.Grid(header, rows)}{caveat if self.choices[0] else ''}"

    @property
    def plot(self) -> sf.Plot:
        return sf.Plot(self._draw, size=(10, 4))

    def _draw(self, figure: Figure) -> None:
        left, right = figure.subplots(1, 2, width_ratios=(2, 1))
        for index, (name, curve) in enumerate(zip(self.names, self.values, strict=True)):
            colour = band_colour(self.wavelengths[curve.argmax()])
            margin = 2 * self.deviation[index]
            low, high = np.maximum(curve - margin, 0), curve + margin
            left.fill_between(self.wavelengths, low, high, color=colour, alpha=0.15, linewidth=0)
            left.plot(self.wavelengths, curve, color=colour, label=name)
            seen = self.seen[:, index]
            errors = 100 * (self.fitted[:, index] - seen) / seen.max()
            right.plot(seen / seen.max(), errors, ".", color=colour)
        left.set(title="Sensitivity, with two standard deviations", xlabel="nm", ylim=(0, None))
        left.legend(ncols=1 + len(self.names) // 9)
        right.axhline(0, color="0.6", linewidth=0.8)
        right.set(title="The patches", xlabel="response", ylabel="fitted - seen, % of the highest")
