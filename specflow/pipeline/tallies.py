"""Counts of what the stages flag, which a run adds up and reports."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from specflow.arrays import Array
from specflow.raster.spec import RasterSpec

Tallies = dict[str, tuple[int, int]]
"""For each label, how many were flagged and out of how many."""

OF_SCENES = "scenes, "
"""Before a label from behind a join. It reads some pixels twice, so only the share is of use."""

_EMPTY = "the result is all nodata: "
_listener: ContextVar[Tallies | None] = ContextVar("listener", default=None)


def add_tallies(total: Tallies, more: Tallies) -> None:
    for label, (flagged, seen) in more.items():
        before = total.get(label, (0, 0))
        total[label] = before[0] + flagged, before[1] + seen


def sum_tallies(parts: Iterable[Tallies]) -> Tallies:
    total: Tallies = {}
    for part in parts:
        add_tallies(total, part)
    return total


@contextmanager
def listening() -> Iterator[Tallies]:
    """The sum of what is given to `pass_on` meanwhile, by the recipes behind a source."""
    token = _listener.set(heard := Tallies())
    try:
        yield heard
    finally:
        _listener.reset(token)


def pass_on(tallies: Tallies) -> None:
    if (heard := _listener.get()) is not None:
        flags = (label for label in tallies if not label.startswith(_EMPTY))
        add_tallies(heard, {OF_SCENES + k.removeprefix(OF_SCENES): tallies[k] for k in flags})


def valid_cells(block: Array, spec: RasterSpec) -> Array | None:
    """Which cells hold data, or None if all do."""
    has_marker = spec.nodata is not None and not np.isnan(spec.nodata)
    if has_marker or (block.dtype.kind == "f" and np.isnan(block.min())):
        missing = spec.missing(block)
        if spec.marks_saturation and missing.any():  # a clipped cell is no gap in the image
            missing &= ~spec.saturated(block)
        return ~missing if missing.any() else None
    return None


def count_flagged(flagged: Array, valid: Array | None, *, any_flagged: bool) -> tuple[int, int]:
    """How many valid pixels or cells are flagged, and how many there are."""
    if valid is None:
        return int(np.count_nonzero(flagged)) if any_flagged else 0, flagged.size
    if valid.shape != flagged.shape:
        valid = np.broadcast_to(valid.any(axis=0), flagged.shape)
    count = np.count_nonzero(flagged & valid) if any_flagged else 0
    return int(count), int(np.count_nonzero(valid))


def count_emptiness(block: Array, spec: RasterSpec, reason: str) -> Tallies:
    """One block, flagged if it is all nodata."""
    return {_EMPTY + reason: (int(all(spec.missing(band).all() for band in block)), 1)}


def pop_emptiness(tallies: Tallies) -> str | None:
    """Remove the counts of empty blocks. If a stage gave nothing else, return its `if_empty`."""
    counts = {label: tallies.pop(label) for label in list(tallies) if label.startswith(_EMPTY)}
    return next((label for label, (empty, blocks) in counts.items() if empty == blocks), None)
