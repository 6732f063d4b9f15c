"""Spectral tables, their files, and sensors."""

from specflow.spectra.matching import (
    LibraryInput,
    Measure,
    library_in_bands,
    match_score,
    unit_shapes,
)
from specflow.spectra.reading import SpectraInput, SpectraOptions, read_spectra, write_spectra
from specflow.spectra.sensor import Sensor, SensorInput, load_sensor
from specflow.spectra.stored import RawSpectra, SpectraReader
from specflow.spectra.subspaces import principal_axes
from specflow.spectra.table import SpectralTable, interpolation_matrix

__all__ = [
    "LibraryInput",
    "Measure",
    "RawSpectra",
    "Sensor",
    "SensorInput",
    "SpectraInput",
    "SpectraOptions",
    "SpectraReader",
    "SpectralTable",
    "interpolation_matrix",
    "library_in_bands",
    "load_sensor",
    "match_score",
    "principal_axes",
    "read_spectra",
    "unit_shapes",
    "write_spectra",
]
