"""Reads spectra from the files that instruments and spreadsheets write."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from specflow.options import locate
from specflow.spectra.table import SpectralTable
from specflow.tables.delimited import read_table


def read_spectra(path: str | Path, *, reflectance: bool = True) -> SpectralTable:
    """Read a table with a wavelength column and then a column for each spectrum.

    Lights and response curves, which have no natural unit, are read with `reflectance=False`.
    """
    table = read_table(path)
    numbers = table.numbers(range(len(table.rows[0])))
    names = table.header[1:] if table.header else None
    return SpectralTable(numbers[:, 0], numbers[:, 1:].T, names, (Path(path),))


def _as_spectra(value: Any) -> Any:
    return read_spectra(locate(value)) if isinstance(value, str | Path) else value


SpectraInput = Annotated[SpectralTable, BeforeValidator(_as_spectra)]
"""An option that takes a file of reflectance spectra, or a `SpectralTable`."""
