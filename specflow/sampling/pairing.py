"""Finds the reference spectrum of each row of responses."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from specflow.arrays import Array
from specflow.colour.reference import Reference
from specflow.errors import InputError

_LEAST_CORRELATION = 0.8


def pair(
    path: Path, row_names: Sequence[Sequence[str]], values: Array, spectra: Reference
) -> Array:
    """The index of each row's spectrum: by name where both have names, else row for row.

    `row_names` are the columns that may name the rows, the likeliest first.
    """
    source = spectra.files[0] if spectra.files else "the table of spectra"
    known = [names for names in (spectra.names, spectra.ids) if names]
    for ours in row_names:
        for theirs in known:
            if (found := _by_name(ours, theirs)) is not None:
                return found
            is_named = not (_is_count(ours) or _is_count(theirs))
            if is_named and set(map(_normalised, ours)) & set(map(_normalised, theirs)):
                raise InputError(
                    f"{path} and {source} do not pair by name: {_mismatch(ours, theirs)}"
                )
    if row_names and known and not (_is_count(row_names[0]) or _is_count(known[0])):
        raise InputError(
            f"{path} and {source} do not pair by name: {_mismatch(row_names[0], known[0])}"
        )
    if len(values) != len(spectra):
        raise InputError(
            f"{path} has {len(values)} rows, but {source} has {len(spectra)} spectra; "
            "give one for each row, or name both alike so that they pair by name"
        )
    if row_names and known and not _correlate(values, spectra.values):
        raise InputError(
            f"{path} and {source} share no names ({row_names[0][0]!r:.40}, {known[0][0]!r:.40}), "
            "and row for row they do not look like the same samples; name both alike"
        )
    return np.arange(len(values))


def _normalised(name: str) -> str:
    return name.lstrip("0") if name.isdecimal() else " ".join(name.casefold().split())


def _words_and_numbers(name: str) -> str:
    return " ".join(word.lstrip("0") for word in re.findall(r"\d+|[^\W\d_]+", name.casefold()))


def _by_name(ours: Sequence[str], theirs: Sequence[str]) -> Array | None:
    forms: tuple[Callable[[str], str], ...] = (str, _normalised, _words_and_numbers)
    for form in forms:
        wanted, offered = list(map(form, ours)), list(map(form, theirs))
        if wanted == offered:
            return np.arange(len(wanted))
        # Makers differ on whether the A of A02 is a row or a column, so all names must match.
        if form is _words_and_numbers and set(wanted) != set(offered):
            break
        counts, places = Counter(offered), {name: place for place, name in enumerate(offered)}
        if all(counts[name] == 1 for name in wanted):
            return np.array([places[name] for name in wanted])
    return None


def _mismatch(ours: Sequence[str], theirs: Sequence[str]) -> str:
    counts = Counter(map(_normalised, theirs))
    for name in ours:
        if counts[_normalised(name)] > 1:
            return f"{counts[_normalised(name)]} spectra are called {name!r:.40}; rename one"
    absent = [name for name in ours if not counts[_normalised(name)]]
    return (
        f"{len(absent)} of {len(ours)} rows have no spectrum, first {absent[0]!r:.40} (the spectra "
        f"are {', '.join(theirs[:3]):.80}, ...); name them alike, or remove the column of names "
        "to pair row for row"
    )


def _is_count(names: Sequence[str]) -> bool:
    """Whether names only number the rows, and so say nothing but their order."""
    plain = [_normalised(name.removeprefix("spectrum ")) or "0" for name in names]
    return any(plain == [str(n + start) for n in range(len(names))] for start in (0, 1))


def _correlate(values: Array, spectra: Array) -> bool:
    """Whether some band follows the reflectance at some wavelength, as in a true pairing."""
    valid = np.isfinite(values).all(axis=1)
    if valid.sum() < 3:
        return True
    centred = (side[valid] - side[valid].mean(axis=0) for side in (values, spectra))
    ours, theirs = (side / (np.linalg.norm(side, axis=0) + 1e-300) for side in centred)
    return bool(np.abs(ours.T @ theirs).max() >= _LEAST_CORRELATION)
