"""Spectral tables, their files, and sensors."""

from specflow.spectra.reading import SpectraInput, SpectraOptions, read_spectra, write_spectra
from specflow.spectra.sensor import Sensor, SensorInput, load_sensor
from specflow.spectra.subspaces import principal_axes
from specflow.spectra.table import SpectralTable, interpolation_matrix

__all__ = [
    "Sensor",
    "SensorInput",
    "SpectraInput",
    "SpectraOptions",
    "SpectralTable",
    "interpolation_matrix",
    "load_sensor",
    "principal_axes",
    "read_spectra",
    "write_spectra",
]
