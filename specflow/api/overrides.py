"""What a file does not say, and the user does."""

import copy
import dataclasses
from typing import Annotated, Any

import numpy as np
from pydantic import AllowInfNan

from specflow.errors import OptionError
from specflow.options import Names, Options, Wavelengths, option, suggest
from specflow.raster.metadata import LINEAR_QUANTITIES, Band, Quantity, Tone
from specflow.raster.source import Source
from specflow.raster.spec import Capture, RasterSpec
from specflow.spectra.sensor import Sensor, SensorInput


class Overrides(Options):
    """Facts about an input that replace or add to its own."""

    bands: Names | None = option(None, "The bands' names in file order: nir,red,green,blue.")
    wavelengths: Wavelengths | None = option(
        None, "The bands' centres in nm: a list, or START:STOP:STEP.", metavar="NM"
    )
    sensor: SensorInput | None = option(
        None,
        "A sensor's name or a file of response curves. It gives named bands their wavelengths, "
        "and never implies their order.",
        metavar="NAME|FILE",
    )
    nodata: Annotated[float, AllowInfNan()] | None = option(
        None, "The stored value that marks missing data."
    )
    white_level: float | None = option(
        None, "The value at which the sensor saturates: 4095 for 12-bit data.", gt=0
    )
    full_scale: float | None = option(
        None,
        "The value that a tone curve or an ICC profile takes as 1, if not the type's top.",
        gt=0,
    )
    tone: Tone | None = option(
        None, "Whether values are proportional to light, whatever the file's kind or profile says."
    )
    quantity: Quantity | None = option(None, "What the values are.")
    capture: Capture | None = option(
        None, "A column is one detector (line), a pixel is one (frame), or neither (ortho)."
    )

    def applied_to(self, source: Source) -> Source:
        """A copy of the source that has these facts."""
        described = copy.copy(source)
        described.spec = self.describe(source.spec).replace(paths=tuple(map(str, source.files)))
        return described

    def describe(self, spec: RasterSpec) -> RasterSpec:
        bands = spec.bands
        for field, flag, values in (
            ("name", "--bands", self.bands),
            ("wavelength", "--wavelengths", self.wavelengths),
        ):
            if values is not None:
                if len(values) != len(bands):
                    raise OptionError(
                        f"{flag} gives {len(values)} bands, but the input has {len(bands)}"
                    )
                changes: list[dict[str, Any]] = [{field: value} for value in values]
                bands = tuple(
                    dataclasses.replace(b, **c) for b, c in zip(bands, changes, strict=True)
                )
        if self.bands and len({name.lower() for name in self.bands if name}) != len(self.bands):
            raise OptionError("--bands must give each band a name of its own")
        if self.sensor:
            bands = _with_sensor(bands, self.sensor)
        if not can_hold(spec.dtype, self.nodata):
            raise OptionError(f"--nodata {self.nodata:g} cannot occur in {spec.dtype} pixels")
        tone = self.tone or ("linear" if self.quantity in LINEAR_QUANTITIES else spec.tone)
        # What is on a map has been resampled, whichever sensor took it.
        unmapped = not (spec.crs or spec.transform)
        return spec.replace(
            bands=bands,
            nodata=spec.nodata if self.nodata is None else self.nodata,
            white_level=self.white_level or spec.white_level,
            full_scale=self.full_scale or spec.full_scale,
            tone=tone,
            icc_profile=spec.icc_profile if tone == spec.tone else None,
            sensor=self.sensor.name if self.sensor else spec.sensor,
            quantity=self.quantity or spec.quantity,
            classes=spec.classes if self.quantity in (None, "class") else (),
            capture=self.capture
            or spec.capture
            or (self.sensor.capture if self.sensor and unmapped else None),
        )


def can_hold(dtype: np.dtype[Any], value: float | None) -> bool:
    if value is None or dtype.kind == "f":
        return True
    return value.is_integer() and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max


def _with_sensor(bands: tuple[Band, ...], sensor: Sensor) -> tuple[Band, ...]:
    known = {band.label(index).lower(): band for index, band in enumerate(sensor.bands)}
    described = []
    for band in bands:
        if not band.name:
            raise OptionError(
                f"--sensor does not imply an order; name the bands with --bands, "
                f"from {', '.join(known)}"
            )
        if (own := known.get(band.name.lower())) is None:
            raise OptionError(
                f"{sensor.name} has no band {band.name!r}; {suggest(band.name, known)}"
            )
        described.append(dataclasses.replace(band, wavelength=own.wavelength, fwhm=own.fwhm))
    return tuple(described)
