"""Sensors: named bands with their spectral responses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

from specflow.arrays import Array
from specflow.errors import InputError, OptionError, notify
from specflow.options import locate, suggest
from specflow.raster.metadata import Band
from specflow.raster.spec import Capture
from specflow.registry.discovery import registry
from specflow.remote import as_path
from specflow.spectra.reading import read_spectra
from specflow.spectra.table import SpectralTable, interpolation_matrix

_MOST_STEPS = 4000
# A band counts as missed below the first share of its area, and as whole above the second.
_NO_BAND, _WHOLE_BAND = 1e-3, 0.99


@dataclass(frozen=True, eq=False)
class Sensor:
    """A response curve for each band. It says nothing of the order of the bands in a file."""

    name: str
    responses: SpectralTable
    description: str = ""
    capture: Capture | None = None
    lights: tuple[SpectralTable, ...] = ()
    """Lights that are part of the device. It has all of its bands once under each."""
    balanced: bool = True
    """Whether a perfect white gives 1 in every band, and not only in the strongest."""

    @classmethod
    def from_edges(
        cls, name: str, edges: Mapping[str, tuple[float, float]], description: str = ""
    ) -> Sensor:
        """A sensor whose bands respond evenly between two wavelengths, and not outside them."""
        limits = np.array(list(edges.values()), np.float64)
        # Not np.unique, whose import of numpy.ma would slow every start.
        grid = np.array(sorted({*(limits - 1e-3).flat, *(limits + 1e-3).flat}))
        values = (grid > limits[:, :1]) & (grid < limits[:, 1:])
        return cls(name, SpectralTable(grid, values, tuple(edges)), description)

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(file for table in (self.responses, *self.lights) for file in table.files)

    def under(self, lights: Sequence[SpectralTable], *, balanced: bool = True) -> Sensor:
        """This sensor under some lights. With several, the bands are R1, G1, B1, R2 and so on."""
        return replace(self, lights=tuple(lights), balanced=balanced)

    def only(self, names: Sequence[str]) -> Sensor:
        """Some of the bands, in the order given."""
        labels = [band.label(index) for index, band in enumerate(self._own_bands())]
        known = [label.lower() for label in labels]
        for name in names:
            if name.lower() not in known:
                raise OptionError(f"{self.name} has no band {name!r}; {suggest(name, known)}")
        picked = [known.index(name.lower()) for name in names]
        values, kept = self.responses.values[picked], tuple(labels[index] for index in picked)
        return replace(self, responses=replace(self.responses, values=values, names=kept, ids=None))

    @cached_property
    def _integration_steps(self) -> tuple[Array, Array, Array]:
        """The centres of narrow steps in wavelength, and each band's height and area in each."""
        known = self.responses.wavelengths
        steps = min(int(np.ptp(known)) + 2, _MOST_STEPS)
        edges = np.union1d(known, np.linspace(known.min(), known.max(), steps))
        centres = (edges[1:] + edges[:-1]) / 2
        heights = self.responses.at(centres).values
        return centres, heights, heights * np.diff(edges)

    @property
    def bands(self) -> tuple[Band, ...]:
        """Each band's name, centroid, and width above half its peak."""
        own = self._own_bands()
        if len(self.lights) < 2:
            return own
        return tuple(
            replace(band, name=band.name and f"{band.name}{number + 1}")
            for number in range(len(self.lights))
            for band in own
        )

    def _own_bands(self) -> tuple[Band, ...]:
        centres, heights, areas = self._integration_steps
        names = self.responses.names or (None,) * len(areas)
        bands: list[Band] = []
        for name, area, height in zip(names, areas, heights, strict=True):
            if not area.sum() > 0:
                raise InputError(
                    f"the band {name or len(bands) + 1} of {self.name} has no response"
                )
            high = height >= height.max() / 2
            centre, width = area @ centres / area.sum(), (area[high] / height[high]).sum()
            bands.append(Band(name, round(float(centre), 2), round(float(width), 2)))
        return tuple(bands)

    def weights(
        self, wavelengths: Any, light: SpectralTable | None = None, *, balanced: bool | None = None
    ) -> Array:
        """The matrix (bands, wavelengths) from a spectrum to the responses under `light`.

        A perfect white gives 1 in every band if `balanced`, and otherwise in the strongest. A band
        that the wavelengths cover in part is averaged over that part, and the user is told.
        A balanced band beyond the light's table, as the infrared is for D65, takes it as flat.
        `light` and `balanced` are by default the sensor's own.
        """
        lights = self.lights if light is None and self.lights else (light,)
        balanced = self.balanced if balanced is None else balanced
        return np.vstack([self._weights(wavelengths, each, balanced) for each in lights])

    def _weights(self, wavelengths: Any, light: SpectralTable | None, balanced: bool) -> Array:
        centres, _, areas = self._integration_steps
        low, high = np.min(wavelengths), np.max(wavelengths)
        covered = lit = (centres >= low) & (centres <= high)
        power = np.ones(len(centres))
        spectra = both = f"the spectra ({low:g}-{high:g} nm)"
        if light is not None:
            first, last = max(low, light.wavelengths.min()), min(high, light.wavelengths.max())
            if first > last:
                raise InputError("the spectra and the light have no wavelengths in common")
            if (first, last) != (low, high):
                both = f"the spectra and the light ({first:g}-{last:g} nm)"
            lit = (centres >= first) & (centres <= last)
            power[lit] = light.at(centres[lit]).values[0]
        weighted = areas * lit * power
        for index, (band, area) in enumerate(zip(self._own_bands(), areas, strict=True)):
            name, covering = f"the band {band.label(index)} of {self.name}", both
            share, share_of_spectra = area @ lit / area.sum(), area @ covered / area.sum()
            if not share_of_spectra > _NO_BAND:
                raise InputError(f"{spectra} do not reach {name}")
            if not share > _NO_BAND:
                if not balanced:
                    raise InputError(f"{both} do not reach {name}; use a light that does, or none")
                # Dividing by white cancels the light's power; only its slope in the band is lost.
                notify(f"the light's wavelengths do not reach {name}; it is taken as flat there")
                weighted[index], share, covering = area * covered, share_of_spectra, spectra
            if share < _WHOLE_BAND:
                notify(f"{covering} cover only {share:.0%} of {name}")
        weights = weighted[:, covered] @ interpolation_matrix(wavelengths, centres[covered])
        white = weights.sum(axis=1, keepdims=True)
        if not (white.min() if balanced else white.max()) > 0:
            raise InputError(f"the light has no power in a band of {self.name}; choose another")
        return np.asarray(weights / (white if balanced else white.max()))


def load_sensor(sensor: str | Path | Sensor) -> Sensor:
    """A registered sensor by name, or the user's own from a file of response curves."""
    if isinstance(sensor, Sensor):
        return sensor
    if isinstance(sensor, str) and not as_path(sensor).suffix:
        return registry.sensors[sensor.lower()]
    return Sensor(as_path(sensor).stem, read_spectra(locate(sensor), reflectance=False))


SensorInput = Annotated[Sensor, BeforeValidator(load_sensor)]
"""An option that takes a sensor's name, a file of response curves, or a `Sensor`."""
