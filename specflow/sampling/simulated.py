"""The responses that a known sensor would give to known spectra."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from specflow.arrays import Array
from specflow.errors import OptionError
from specflow.options import suggest
from specflow.raster.meaning import Band
from specflow.spectra.sensor import Sensor
from specflow.spectra.table import SpectralTable


def simulated_responses(
    library: SpectralTable,
    sensor: Sensor,
    lights: Sequence[SpectralTable],
    names: Sequence[str] | None,
) -> tuple[Array, tuple[Band, ...]]:
    """Responses (spectra, bands), with white at 1: the bands `names`, or all, under each light."""
    own = sensor.bands
    known = [band.label(index).lower() for index, band in enumerate(own)]
    for name in names or ():
        if name.lower() not in known:
            raise OptionError(f"{sensor.name} has no band {name!r}; {suggest(name, known)}")
    picked = [known.index(name.lower()) for name in names or known]
    weights = np.vstack([sensor.weights(library.wavelengths, light)[picked] for light in lights])
    bands = tuple(own[index] for index in picked)
    if len(lights) > 1:
        bands = tuple(
            dataclasses.replace(band, name=band.name and f"{band.name}{number + 1}")
            for number in range(len(lights))
            for band in bands
        )
    return library.values @ weights.T, bands
