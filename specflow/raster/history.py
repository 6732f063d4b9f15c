"""Comparing the stages that rasters have been through, and merging them when rasters join."""

import dataclasses
from collections.abc import Iterable, Sequence

from specflow.identity import digest
from specflow.raster.metadata import StageRecord

History = tuple[StageRecord, ...]


def value_changes(history: Iterable[StageRecord]) -> list[tuple[str, str]]:
    """The stages that changed values, in a form that is equal if they changed them alike."""
    return [(record.name, record.key) for record in history if record.key]


def as_chain(history: Iterable[StageRecord]) -> str:
    """The stages as they are typed."""
    return " ".join(f"! {record}" for record in history) or "none"


def added_bands(history: History | None) -> set[str]:
    """The names of the bands that stages put beside the image's own."""
    return {name for record in history or () for name in record.added_bands}


def merge_histories(histories: Sequence[History | None]) -> History | None:
    """The history of an image that is made of several.

    Parts that had the same stages keep those once. Otherwise, as in a stack of an image and
    heights, the stages of each part follow in turn.
    """
    if all(history == histories[0] for history in histories):
        return histories[0]
    alike: dict[tuple[tuple[str, str], ...], list[History]] = {}
    for history in histories:
        if history is not None:
            alike.setdefault(tuple(value_changes(history)), []).append(history)
    merged = tuple(record for group in alike.values() for record in _shared_records(group))
    return merged if value_changes(merged) or None not in histories else None


def _shared_records(histories: Sequence[History]) -> Iterable[StageRecord]:
    """The records that every history has, with "..." for the options that differ."""
    remaining = [list(history) for history in histories]
    for record in histories[0]:
        found = [_take(records, like=record) for records in remaining]
        twins = [twin for twin in found if twin]
        if len(twins) < len(histories):
            continue
        options = {
            name: value if all(twin.options.get(name) == value for twin in twins) else "..."
            for name, value in record.options.items()
        }
        images = sorted({twin.fitted_to for twin in twins if twin.fitted_to})
        fitted_to = digest(images)[:16] if len(images) > 1 else record.fitted_to
        yield dataclasses.replace(record, options=options, fitted_to=fitted_to, merged=True)


def _take(records: list[StageRecord], like: StageRecord) -> StageRecord | None:
    """Remove and return the first record that differs from `like` in per-capture options only."""
    for index, record in enumerate(records):
        if (record.name, record.key, record.mask_key) == (like.name, like.key, like.mask_key):
            return records.pop(index)
    return None
