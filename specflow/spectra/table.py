"""Spectra on one grid of wavelengths."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from specflow.arrays import Array
from specflow.errors import InputError


def interpolation_matrix(given: Any, wanted: Any) -> Array:
    """(wanted, given): linear interpolation, holding the end values. `given` may be unsorted."""
    distinct, position, repeats = np.unique(given, return_inverse=True, return_counts=True)
    place = np.interp(wanted, distinct, np.arange(len(distinct)))
    weights = np.maximum(1 - np.abs(place[:, None] - position), 0)
    return np.asarray(weights / repeats[position])


@dataclass(frozen=True, eq=False)
class SpectralTable:
    """Spectra, one a row. Reflectance is a fraction, not a percentage."""

    wavelengths: Array
    """Nanometres."""
    values: Array
    """(samples, wavelengths)."""
    names: tuple[str, ...] | None = None
    files: tuple[Path, ...] = field(default=(), repr=False)
    ids: tuple[str, ...] | None = field(default=None, repr=False)
    """A second name for each spectrum, where the file has one: its number, say."""
    title: str | None = field(default=None, repr=False)
    """What reports call spectra that come from no file."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "wavelengths", np.asarray(self.wavelengths, np.float64))
        object.__setattr__(self, "values", np.atleast_2d(np.asarray(self.values, np.float64)))
        if self.values.shape[1:] != self.wavelengths.shape:
            raise InputError(
                f"{self.values.shape} values do not fit {self.wavelengths.size} wavelengths"
            )
        if self.names is not None:
            object.__setattr__(self, "names", tuple(map(str, self.names)))
            if len(self.names) != len(self):
                raise InputError(f"there are {len(self)} spectra but {len(self.names)} names")

    @property
    def name(self) -> str | None:
        """That of a table's only spectrum, such as a light's."""
        return self.names[0] if self.names and len(self) == 1 else None

    @property
    def shown_names(self) -> tuple[str, ...]:
        """Something to call each spectrum: its name, or else its number."""
        return self.names or tuple(f"spectrum {number + 1}" for number in range(len(self)))

    def __len__(self) -> int:
        return len(self.values)

    def at(self, wavelengths: Any) -> SpectralTable:
        """The spectra interpolated to other wavelengths, which they must cover."""
        wanted = np.asarray(wavelengths, np.float64)
        low, high = self.wavelengths.min(), self.wavelengths.max()
        if wanted.min() < low - 1e-6 or wanted.max() > high + 1e-6:
            raise InputError(
                f"{self.files[0] if self.files else 'the table'} covers {low:g}-{high:g} nm, "
                f"but {wanted.min():g}-{wanted.max():g} nm is needed"
            )
        values = self.values @ interpolation_matrix(self.wavelengths, wanted).T
        return dataclasses.replace(self, wavelengths=wanted, values=values)
