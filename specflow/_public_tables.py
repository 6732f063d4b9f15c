"""Public names for tables and spectra files."""

from specflow.spectra.reading import SpectraOptions, write_spectra
from specflow.tables.table import Table

__all__ = ["SpectraOptions", "Table", "write_spectra"]
