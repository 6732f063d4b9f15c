"""Public names for tables and spectra files."""

from specflow.sampling.sample_file import write_samples
from specflow.spectra.reading import SpectraOptions, write_spectra
from specflow.tables.table import Table

__all__ = ["SpectraOptions", "Table", "write_samples", "write_spectra"]
