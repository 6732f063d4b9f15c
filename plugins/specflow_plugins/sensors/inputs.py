"""The inputs of the commands: files, rasters, and spectra in memory."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

import specflow as sf
from specflow.commands import as_inputs
from specflow.options import Options


def _as_sources(given: Any) -> tuple[Any, ...]:
    if isinstance(given, np.ndarray):
        return (sf.from_array(given) if given.ndim == 3 else given,)
    return as_inputs([given] if isinstance(given, sf.SpectralTable | sf.Samples) else given)


Sources = Annotated[tuple[Any, ...], BeforeValidator(_as_sources)]
"""Files and rasters; or arrays (samples, bands), `SpectralTable`s and `Samples`."""


def is_in_memory(source: Any) -> bool:
    return not isinstance(source, Path | sf.Raster)


def as_spectra(source: Any, wavelengths: Any) -> sf.SpectralTable:
    """`Samples`, or an array (samples, wavelengths), as a `SpectralTable`."""
    if isinstance(source, sf.SpectralTable):
        return source
    names = None
    if isinstance(source, sf.Samples):
        wavelengths = wavelengths or source.signature.wavelengths
        source, names = source.values, None if source.names is None else tuple(source.names)
    if wavelengths is None:
        raise sf.InputError("the spectra have no wavelengths; give them with --wavelengths")
    return sf.SpectralTable(wavelengths, source, names)


def options_for(other: type[Options], command: Options, but: Iterable[str]) -> dict[str, Any]:
    """The options to hand on to `other`, without those that mean something else there."""
    return {name: value for name, value in command.values_for(other).items() if name not in but}
