"""What the lines above a spectrometer's table say of its columns."""

import dataclasses
import re

import numpy as np

from specflow.errors import InputError
from specflow.tables.table import Table

INSTRUMENT_SUFFIXES = (".sig", ".sed", ".ttt", ".trt")

_HEAD = 2**16
# The ECOSTRESS and ASTER libraries name their two columns.
_AXIS_UNITS = re.compile(r"^X Units:(.*)\nY Units:(.*)", re.MULTILINE)
# As Ocean Optics and ASD put it.
_HAS_REFERENCE = "Reference Spectrum Present: Yes"
_NO_REFERENCE = re.compile(r"Reference Spectrum Present: No|not compared to a white reference")
_SVC = "Spectra Vista SIG Data"
_SVC_HEADINGS = ("nm", "reference radiance", "target radiance", "reflectance (%)")
_PERCENT_RANGE = (1.5, 150)


def with_stated_headings(table: Table, text: str) -> Table:
    """The table of a format that heads its columns elsewhere, or not at all."""
    head = text[:_HEAD]
    if table.header is not None:
        return table
    if table.width == len(_SVC_HEADINGS) and _SVC in head:
        return dataclasses.replace(table, header=_SVC_HEADINGS)
    if table.width == 2 and (units := _AXIS_UNITS.search(head)):
        return dataclasses.replace(table, header=(units[1].strip(), units[2].strip()))
    if table.width == 2 and _HAS_REFERENCE in head:
        # Such a file does not say its mode. Absorbances lie below this range, and counts above.
        low, high = _PERCENT_RANGE
        if low < np.nanmedian(table.numbers([1], gaps=True)) < high:
            return dataclasses.replace(table, header=("nm", "reflectance (%)"))
    return table


def require_white_reference(table: Table, text: str) -> None:
    if stated := _NO_REFERENCE.search(text, 0, _HEAD):
        raise InputError(
            f"{table.path} holds no reflectance: it says {stated[0]!r}; divide the target by the "
            "white reference, and save that as a table of its own"
        )
