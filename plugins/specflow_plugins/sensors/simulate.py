"""`specflow simulate`."""

from __future__ import annotations

import dataclasses
import itertools
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import specflow as sf
from specflow.colour import Lights
from specflow.commands import OpenOptions, StageOptions
from specflow.engine import RunResult, WriteOptions
from specflow.options import Names
from specflow.report import DataTable, Plot
from specflow.sampling import is_table
from specflow.spectra import SensorInput, SpectraOptions
from specflow_plugins.sensors.curves import band_colour
from specflow_plugins.sensors.digitize import Digitize, DigitizeOptions
from specflow_plugins.sensors.inputs import Sources, as_spectra, is_in_memory, options_for

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SPECTRA_DRAWN = 6


@dataclass(frozen=True)
class Simulation:
    """Simulated responses. For a cube they are the lazy `raster`; for spectra, `samples` too."""

    sensor: sf.Sensor
    source: sf.Raster
    raster: sf.Raster
    samples: sf.Samples | None = None
    output: Path | None = None
    run: RunResult | None = None

    @cached_property
    def values(self) -> sf.Array:
        """(spectra, bands), or for a cube (band, y, x)."""
        return self.raster.read() if self.samples is None else self.samples.values

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> sf.Array:
        return np.asarray(self.values, dtype)

    def figures(self) -> dict[str, Any]:
        figures = {"sensor": self.sensor.name, "bands": self.raster.spec.band_labels}
        if self.samples is None:
            return figures | (self.run.figures() if self.run else {"shape": self.raster.spec.shape})
        if self.output:
            return figures | {"output": str(self.output), "rows": len(self.samples)}
        return figures | {"rows": len(self.samples), "responses": self.values.tolist()}

    def __str__(self) -> str:
        labels = self.raster.spec.band_labels
        if self.samples is None:
            return str(self.run or f"Planned {self.raster!r}; -o FILE writes it")
        if self.output:
            size = f"{len(self.samples):,} spectra in {', '.join(labels)}"
            return f"Wrote {self.output}: simulated responses of {self.sensor.name} to {size}"
        numbers = range(1, len(self.samples) + 1)
        names = numbers if self.samples.names is None else self.samples.names
        rows = self.values.astype(int) if self.raster.spec.dtype.kind == "u" else self.values
        cells = [[name, *row] for name, row in zip(names, rows.tolist(), strict=True)]
        return str(DataTable(["name", *labels], cells))

    @property
    def plot(self) -> Plot:
        return Plot(self._draw, size=(8, 5.5))

    def _draw(self, figure: Figure) -> None:
        above, below = figure.subplots(2, sharex=True)
        spec, curves = self.source.spec, self.sensor.responses
        good = np.array(spec.good_bands)
        good = good[np.argsort(np.array(spec.wavelengths)[good])]
        nm, bands = np.array(spec.wavelengths)[good], self.sensor.bands
        for index, curve in enumerate(curves.values / curves.values.max()):
            label = curves.names[index] if curves.names and len(curves) <= 8 else None
            colour = band_colour(bands[index].wavelength)
            above.plot(curves.wavelengths, curve, color=colour, label=label)
        for light, dashes in zip(self.sensor.lights, itertools.cycle((":", "--", "-."))):
            seen = (light.wavelengths >= nm[0]) & (light.wavelengths <= nm[-1])
            power, name = light.values[0], light.name or "light"
            scaled = power[seen] / power[seen].max(initial=1e-300)
            above.plot(light.wavelengths[seen], scaled, dashes, color="0.4", lw=1, label=name)
        above.axvspan(nm[0], nm[-1], color="0.95", zorder=0, label="covered by the spectra")
        above.set(title=self.sensor.name, ylabel="relative response or power")
        above.legend(loc="upper left", bbox_to_anchor=(1, 1))
        # Any note about these weights was given when the simulation was planned.
        with warnings.catch_warnings(action="ignore", category=sf.SpecflowWarning):
            weights = self.sensor.weights(nm, balanced=True)
        for place in np.linspace(0, 1, _SPECTRA_DRAWN, endpoint=False) + 0.5 / _SPECTRA_DRAWN:
            pixel = sf.Window(int(place * spec.height), int(place * spec.width), 1, 1)
            spectrum = self.source.read(pixel, decode=True)[good, 0, 0]
            (line,) = below.plot(nm, spectrum, linewidth=1)
            centres = [band.wavelength for band in bands]
            below.plot(centres, weights @ spectrum, "o", color=line.get_color())
        below.set(title="Some of the spectra, and their means in the bands", xlabel="nm")


class Simulate(
    sf.Plotting,
    DigitizeOptions,
    WriteOptions,
    SpectraOptions,
    OpenOptions,
    StageOptions,
):
    """Simulate what a sensor would record, from a file of spectra or a cube.

    A perfect white gives 1, or full scale, in every band. Stages after `!` run on the input first.
    """

    name = "simulate"

    inputs: Sources = sf.option(
        ..., "A file of spectra, or a cube.", positional=True, metavar="INPUT...", min_length=1
    )
    output: Path | None = sf.option(
        None, "Where to write: .csv for spectra; .tif, .zarr or .hdr for a cube.", short="-o"
    )
    sensor: SensorInput = sf.option(
        ..., "A sensor's name, or a file of response curves.", metavar="NAME|FILE"
    )
    bands: Names | None = sf.option(None, "Only these bands of the sensor, in this order.")
    illuminant: Lights = sf.option(
        (),
        "The light: a CIE name or a file; by default a flat one. Each further one, after a comma, "
        "adds the sensor's bands again.",
        metavar="NAME|FILE",
    )
    balance: bool = sf.option(
        True,
        "Make white 1 in every band. Otherwise only in the strongest, as in a raw file.",
    )
    field: str | None = sf.option(
        None, "A column of labels to carry from the input table.", metavar="NAME"
    )

    def run(self) -> Simulation:
        sensor = self.sensor.only(self.bands) if self.bands else self.sensor
        sensor = sensor.under(self.illuminant, balanced=self.balance)
        first = self.inputs[0]
        is_rows = is_in_memory(first) or is_table(first)
        result = self._of_rows(sensor) if is_rows else self._of_cube(sensor)
        if not self.dry_run:
            self.save_plot(result.plot)
        return result

    def _plan(self, source: sf.Raster, sensor: sf.Sensor) -> Simulation:
        source = self.piped(source)
        if not source.spec.wavelengths:
            raise sf.InputError(
                "the input's bands have no wavelengths; give them with --wavelengths"
            )
        raster = source.pipe("resample-spectra", sensor=sensor)
        recording, spec = self.values_for(DigitizeOptions), source.spec
        holds_counts = spec.dtype.kind != "f" and not spec.is_scaled
        if self.bits and holds_counts and "exposure" not in recording:
            if not spec.white_level:
                raise sf.OptionError(
                    "--bits needs to know full scale, and the cube holds whole numbers; give the "
                    "value of white with --white-level (10000, say), or a factor with --exposure"
                )
            recording["exposure"] = 1 / spec.white_level
        if recording:
            raster = raster.pipe(Digitize(**recording))
        return Simulation(sensor, source, raster)

    def _of_cube(self, sensor: sf.Sensor) -> Simulation:
        if self.field:
            raise sf.OptionError("--field names a column of a table, and the input is an image")
        cube = sf.open(self.inputs, **options_for(OpenOptions, self, ("sensor", "bands")))
        result = self._plan(cube, sensor)
        self.check_outputs(result.raster.files, is_table=False)
        if self.output is None:
            return result
        run = result.raster.write(self.output, **self.values_for(WriteOptions))
        return dataclasses.replace(result, output=self.output, run=run)

    def _of_rows(self, sensor: sf.Sensor) -> Simulation:
        if len(self.inputs) > 1:
            raise sf.OptionError("simulate takes one file of spectra at a time")
        if self.dtype or self.scale or self.dry_run:
            raise sf.OptionError("--dtype, --scale and --dry-run are for cubes, not for spectra")
        spectra, labels = self._spectra()
        column = sf.from_array(spectra.values.T[..., None], wavelengths=spectra.wavelengths)
        result = self._plan(column, sensor)
        raster, files = result.raster, (*spectra.files, *sensor.files)
        self.check_outputs(files)
        samples = sf.Samples(
            values=raster.read(raster.spec.window, decode=True)[..., 0].T,
            # The history stays unknown, so that a model of these rows can take real images.
            signature=sf.Signature(raster.spec.signature.bands),
            names=None if spectra.names is None else np.array(spectra.names),
            labels=labels,
            files=files,
        )
        top = raster.spec.white_level
        if top and (clipped := (samples.values >= top).any(axis=1).sum()):
            sf.notify(f"{clipped:,} of the spectra saturate the sensor; lower --exposure")
        if self.output:
            field = self.field or "class"
            sf.write_samples(self.output, samples, field=field, overwrite=self.overwrite)
        return dataclasses.replace(result, samples=samples, output=self.output)

    def _spectra(self) -> tuple[sf.SpectralTable, sf.Array | None]:
        (source,), nm = self.inputs, self.spectra_wavelengths or self.wavelengths
        quantity, scale = self.quantity or "reflectance", self.spectra_scale
        if is_in_memory(source):
            return as_spectra(source, nm), source.labels if isinstance(source, sf.Samples) else None
        if self.field:
            rows = sf.sample(
                source, field=self.field, wavelengths=nm, spectra_scale=scale, quantity=quantity
            )
            return dataclasses.replace(as_spectra(rows, nm), files=rows.files), rows.labels
        is_fraction = quantity == "reflectance"
        return sf.read_spectra(source, wavelengths=nm, scale=scale, reflectance=is_fraction), None
