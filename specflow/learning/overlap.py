"""A small digest of the training samples, which tells when a test holds the same ones."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np

from specflow.arrays import Array

KEY = "sample_digest"

_KEPT = 256
# Pixels of few bits share their values by chance, but not their places too.
_LEAST_SHARE = {"places": 0.05, "values": 0.2}


def _mixed(bits: Array) -> Array:
    """The finaliser of SplitMix64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return np.asarray(bits ^ bits >> np.uint64(31))


def _hashes(values: Array, positions: Array | None) -> dict[str, Array]:
    """The distinct hashes of the rows, sorted. float32 lets them survive a trip through text."""

    def added(state: Array, columns: Array) -> Array:
        for column in columns.T:
            with np.errstate(over="ignore"):
                state = _mixed(state + np.add(column, 0, dtype=np.float32).view(np.uint32))
        return state

    found = {"values": added(np.ones(len(values), np.uint64), values)}
    if positions is not None:
        found["places"] = added(found["values"], positions)
    return {kind: np.unique(hashes.astype("<u4")) for kind, hashes in found.items()}


def digest_samples(values: Array, positions: Array | None) -> list[dict[str, Any]]:
    """The lowest hashes, which are a fair draw from the samples and do not reveal them."""
    return [
        {"of": kind, "count": len(hashes), "lowest": base64.b64encode(hashes[:_KEPT].data).decode()}
        for kind, hashes in _hashes(values, positions).items()
    ]


def shared_samples(
    provenance: Mapping[str, Any], values: Array, positions: Array | None
) -> tuple[float, float] | None:
    """About what share of these samples, and of the training samples, are in both; if it counts."""
    stored = {each["of"]: each for each in provenance.get(KEY, ())}
    if not stored:
        return None
    given = _hashes(values, positions)
    kind = "places" if "places" in stored and "places" in given else "values"
    lowest = np.frombuffer(base64.b64decode(stored[kind]["lowest"]), "<u4")
    of_training = float(np.isin(lowest, given[kind], assume_unique=True).mean())
    of_given = min(of_training * stored[kind]["count"] / len(given[kind]), 1.0)
    return (of_given, of_training) if max(of_given, of_training) >= _LEAST_SHARE[kind] else None
