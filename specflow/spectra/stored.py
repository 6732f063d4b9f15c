"""Spectra as a file stores them, and the checks and scaling that every format shares."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from specflow import limits
from specflow.arrays import Array
from specflow.errors import InputError, notify
from specflow.spectra.table import SpectralTable
from specflow.wavelength_units import SAME_WAVELENGTH

_BRIGHTEST = 1.5  # fluorescence and gloss take a reflectance past 1, but seldom past this
_DARK, _WHITEST = 0.3, 1.1
_FAR_BELOW_ZERO, _MOST_NOISE = -0.5, 0.1
_FINELY_SAMPLED, _RUN = 500, 25  # wavelengths
_SHORTEST_NM = 15  # Such a wavelength among optical ones is in µm, or has its thousands grouped.
_FEWEST_LEAPS = 6
_GAP_MARKER = re.compile(r"-9[9.]{2,}|-32768|.*e\+\d+")


class NoWavelengthsError(InputError):
    """A file of spectra does not say at which wavelengths they are."""

    def __init__(self, path: Path, detail: str = "") -> None:
        super().__init__(
            f"{path} states no wavelengths{detail}; put them in its first row or in a column "
            "headed wavelength, or give --spectra-wavelengths 400:700:10 "
            "(read_spectra calls it wavelengths)"
        )


@dataclass(frozen=True)
class RawSpectra:
    """What a reader found: values (spectra, wavelengths), with NaN for gaps."""

    wavelengths: Array | None
    values: Array
    names: Sequence[str] | None = None
    ids: Sequence[str] | None = None
    scale: float | None = None
    """The value of a perfect white, if the file states it."""
    companion: Path | None = None
    """The other file, of a format that has two."""

    def checked(
        self, path: Path, given: Array | None, scale: float | None, *, reflectance: bool
    ) -> SpectralTable:
        """Checked spectra, given the wavelengths and scale that the user stated, if any."""
        wavelengths, values = self._wavelengths(path, given), self.values
        measured = np.isfinite(values).any(axis=0)
        wavelengths, values = wavelengths[measured], values[:, measured]
        if not values.size:
            raise InputError(f"{path} holds no spectra")
        gaps = ~np.isfinite(values)
        self._refuse_any(path, gaps, wavelengths, "has no value", "fill it in, or remove it")
        if scale is None:
            scale = (self.scale or scale_or_refuse(path, values)) if reflectance else 1
        values = values if scale == 1 else (values / scale).round(15)
        if reflectance:
            self._check_negatives(path, values, wavelengths, scale)
        if (np.diff(wavelengths) < 0).all():
            wavelengths, values = wavelengths[::-1], values[:, ::-1]
        names, ids = (tuple(x) if x and any(x) else None for x in (self.names, self.ids))
        files = (path, self.companion) if self.companion else (path,)
        return SpectralTable(wavelengths, np.ascontiguousarray(values), names, files, ids)

    def _wavelengths(self, path: Path, given: Array | None) -> Array:
        count = self.values.shape[1]
        if count > limits.BANDS:
            raise InputError(f"{path} has {count} wavelengths; the limit is {limits.BANDS}")
        found = given if self.wavelengths is None else self.wavelengths
        if found is None:
            raise NoWavelengthsError(path)
        if len(found) != count:
            raise InputError(f"{path} has {count} values a spectrum, but {len(found)} wavelengths")
        if len(odd := found[~(np.isfinite(found) & (found > 0))]):
            raise InputError(f"{path} has the wavelength {odd[0]:g}; each must be above zero")
        if found.min() < _SHORTEST_NM and found.max() > 10 * _SHORTEST_NM:
            raise InputError(
                f"{path} has the wavelengths {found.min():g} and {found.max():g} nm; give them "
                "all in one unit, and without thousands separators"
            )
        if given is not None and not _same_wavelengths(given, found):
            raise InputError(
                f"{path} states its own wavelengths ({count}, {found.min():g}-{found.max():g} nm), "
                "and those given differ; leave them out"
            )
        distinct, repeats = np.unique(found, return_counts=True)
        if len(distinct) < 0.9 * count:
            raise InputError(
                f"{path} repeats wavelengths, such as {distinct[repeats.argmax()]:g} nm; "
                "give each spectrum a row or a column of its own"
            )
        return found

    def _check_negatives(self, path: Path, values: Array, nm: Array, scale: float) -> None:
        """Refuse values such as -1 or -9999 that mark gaps. Noise, as in water bands, is kept."""
        is_low = values < _FAR_BELOW_ZERO
        if not is_low.any():
            return
        low = {f"{value * scale:.10g}" for value in values[is_low]}
        has_marker = (len(low) == 1 and "." not in min(low)) or any(map(_GAP_MARKER.fullmatch, low))
        if has_marker or is_low.mean() > _MOST_NOISE:
            remedy = "remove it, or the wavelength, if that marks a gap"
            self._refuse_any(path, is_low, nm, "is far below zero", remedy)
        noisy = nm[is_low.any(axis=0)]
        notify(
            f"{path} is noisy: it falls far below zero within {noisy.min():g}-{noisy.max():g} nm; "
            "the values are kept as measured"
        )

    def _refuse_any(self, path: Path, bad: Array, nm: Array, problem: str, remedy: str) -> None:
        if bad.any():
            row, column = np.argwhere(bad)[0]
            name = f"{self.names[row]!r:.40}" if self.names and self.names[row] else row + 1
            raise InputError(f"{path}: spectrum {name} {problem} at {nm[column]:g} nm; {remedy}")


class SpectraReader(ABC):
    """Reads one kind of file of spectra. The core checks and scales what it finds."""

    name: ClassVar[str]

    @abstractmethod
    def accepts(self, path: Path) -> bool:
        """Whether the file is of this kind, judged by its name or first bytes."""

    @abstractmethod
    def read(self, path: Path, *, reflectance: bool) -> RawSpectra:
        """The spectra. If `reflectance` is asked for and the file has none, raise `InputError`."""


def _same_wavelengths(ours: Array, theirs: Array) -> bool:
    return len(ours) == len(theirs) and np.allclose(
        np.sort(ours), np.sort(theirs), 0, SAME_WAVELENGTH
    )


def evident_scale(values: Array) -> float | None:
    """1 for fractions and 100 for percent, where the values leave no doubt."""
    peaks = values.max(axis=1)
    if peaks.max() <= 2 * _BRIGHTEST and (values > _BRIGHTEST).mean() <= 0.01:
        # Fractions would have some dark value, and no spectrum brighter than white throughout.
        may_be_blacks = values.min() > _DARK and np.median(values, axis=1).max() > _WHITEST
        return None if may_be_blacks else 1
    is_bright = peaks.max() > 5 and np.median(peaks) > _BRIGHTEST
    if is_bright and (values > _BRIGHTEST).mean() > 0.2 and (values > 150).mean() <= 0.01:
        return 100
    return None


def _without_spikes(values: Array) -> Array:
    """Where little light arrives, as in water bands, a field spectrum leaps from band to band."""
    leaps = np.diff(values > _BRIGHTEST, axis=1).sum(axis=1).max()  # A narrow peak has two.
    if values.shape[1] < _FINELY_SAMPLED or leaps < _FEWEST_LEAPS:
        return values
    runs = values[:, : values.shape[1] // _RUN * _RUN].reshape(len(values), -1, _RUN)
    return np.asarray(np.median(runs, axis=2))


def scale_or_refuse(path: Path, values: Array) -> float:
    if scale := evident_scale(values) or evident_scale(_without_spikes(values)):
        return scale
    raise InputError(
        f"{path} has values up to {values.max():g}, half of them below {np.median(values):g}, "
        "which are not clearly fractions or percent; if all of its spectra are reflectance, give "
        "the value of a perfect white with --spectra-scale 1 for fractions, or 100 for percent "
        "(read_spectra calls it scale)"
    )
