"""Spectra in the Academy's JSON layout, as rawtoaces keeps its cameras and lights."""

import json
from pathlib import Path

import numpy as np

from specflow.errors import InputError
from specflow.spectra.stored import RawSpectra


def read_ampas(path: Path, text: str) -> RawSpectra:
    try:
        spectral = json.loads(text)["spectral_data"]
        names, rows = spectral["index"]["main"], spectral["data"]["main"]
        wavelengths = np.array(list(rows), np.float64)
        values = np.array(list(rows.values()), np.float64).reshape(len(rows), len(names))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: damaged JSON ({error.msg})") from error
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError):
        raise InputError(
            f"{path} is not in the layout of rawtoaces, with names in spectral_data.index.main and "
            "a value for each, by wavelength, in spectral_data.data.main"
        ) from None
    order = np.argsort(wavelengths)
    return RawSpectra(wavelengths[order], values[order].T, [str(name) for name in names])
