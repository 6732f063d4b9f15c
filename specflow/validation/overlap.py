"""Hashes of a model's training samples, which tell when a test holds the same ones.

Samples on a map are known by their place, so that another strip or date of the same ground counts.
Others are known by their values, and those that were measured in an image by their true spectra
too, so that another shot of the same targets counts.
"""

import base64
import itertools
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from specflow.arrays import Array
from specflow.hashing import splitmix64
from specflow.learning.samples import Samples
from specflow.raster.crs import reproject

KEY = "sample_digest"
GROUND = "ground"
"""In the provenance of samples on a map: their `crs`, the size of the `cell` (x, y) that each
stands for, and the `phases` at which the scenes' pixel grids lie among those cells."""
CAPPED = "capped"
"""In the provenance of samples that are only a draw from their polygons' pixels."""

_MOST_CELLS = 2**15
_MOST_ROWS = 256
# Pixels of few bits share their values by chance, but seldom their position too.
_LEAST_SHARE = {"places": 0.05, "values": 0.2, "targets": 0.05}
# With this offset no pixel's centre lies on a cell's edge, where rounding would decide its cell.
_CELL_OFFSET = 0.0618


class Leakage(NamedTuple):
    """What a test shares with a model's training."""

    share: float
    """Of the test's samples."""
    shared: Array | None = None
    """Which samples they are, if the model has a hash of every place that it was trained on."""
    may_miss: bool = False
    """Both are draws, so they can share a polygon and none of its pixels."""


def cell_hashes(positions: Array, cell: Any) -> Array:
    """For each point (n, 2), a hash of the grid cell that it lies in."""
    x, y = np.floor(positions / cell + _CELL_OFFSET).astype(np.int64).view(np.uint64).T
    return splitmix64(splitmix64(x) + y)


def _row_hashes(samples: Samples, values: Array) -> dict[str, Array]:
    """The distinct hashes of the rows, sorted. float32 lets them survive a trip through text."""

    def added(state: Array, columns: Array) -> Array:
        for column in columns.T:
            with np.errstate(over="ignore"):
                state = splitmix64(state + np.add(column, 0, dtype=np.float32).view(np.uint32))
        return state

    found = {"values": added(np.ones(len(values), np.uint64), values)}
    if samples.positions is not None:
        found["places"] = added(found["values"], samples.positions)
        if samples.targets is not None and samples.target and samples.target.wavelengths:
            found["targets"] = added(np.ones(len(values), np.uint64), samples.targets)
    return {kind: np.unique(hashes.astype("<u4")) for kind, hashes in found.items()}


def _ground(samples: Samples) -> Mapping[str, Any] | None:
    is_placed = samples.positions is not None and np.isfinite(samples.positions).all()
    return samples.provenance.get(GROUND) if is_placed else None


def digest_samples(samples: Samples) -> list[dict[str, Any]]:
    """The lowest hashes of each kind, which are a fair draw from the samples."""

    def entry(kind: str, hashes: Array, most: int) -> dict[str, Any]:
        lowest = base64.b64encode(hashes[:most].data).decode()
        return {"of": kind, "count": len(hashes), "lowest": lowest}

    rows = _row_hashes(samples, samples.values)
    entries = [entry(kind, hashes, _MOST_ROWS) for kind, hashes in rows.items()]
    if (ground := _ground(samples)) and samples.positions is not None:
        cells = np.unique(cell_hashes(samples.positions, ground["cell"])).astype("<u8")
        entries.append(entry(GROUND, cells, _MOST_CELLS))
    return entries


def readable(provenance: Mapping[str, Any]) -> dict[str, Any]:
    """A model's provenance without what only `find_overlap` reads."""
    return {key: value for key, value in provenance.items() if key not in (KEY, GROUND, CAPPED)}


def places_in(provenance: Mapping[str, Any]) -> dict[str, Any] | None:
    """The part of a model's provenance that says where on a map it was trained."""
    cells = [entry for entry in provenance.get(KEY, ()) if entry["of"] == GROUND]
    # As a file gives it back, so that histories compare equal.
    return json.loads(json.dumps({KEY: cells, GROUND: provenance[GROUND]})) if cells else None


def find_overlap(provenance: Mapping[str, Any], samples: Samples, values: Array) -> Leakage:
    """Compare samples with a model's `provenance`. `values` are theirs in the model's order."""
    stored = {each["of"]: each for each in provenance.get(KEY, ())}
    positions = _in_training_crs(provenance.get(GROUND), samples)
    if GROUND in stored and positions is not None:
        found = _by_place(stored[GROUND], provenance[GROUND], samples, positions)
        return found._replace(may_miss=CAPPED in provenance and CAPPED in samples.provenance)
    return _by_value(stored, _row_hashes(samples, values)) if "values" in stored else Leakage(0.0)


def held_out(samples: Samples, found: Leakage, name: str) -> tuple[Samples, list[str], bool]:
    """The samples that can test the model `name`, caveats, and whether they are all held out."""
    if not found.share:
        return samples, [], True
    if found.shared is not None and found.share < 1:
        caveat = (
            f"{found.shared.sum():,} of {len(samples):,} samples are of places that {name} "
            "was trained on, and are left out"
        )
        if found.may_miss:
            caveat += (
                "; others may be further pixels of its polygons, which flatter the score: sample "
                "with --max-per-class 0 --max-per-polygon 0 to find them"
            )
        return samples.take(~found.shared), [caveat], True
    caveat = (
        f"{name} was trained on about {found.share:.0%} of these samples, so this is no "
        "held-out score, and flatters it; give other samples"
    )
    return samples, [caveat], False


def _in_training_crs(trained: Mapping[str, Any] | None, samples: Samples) -> Array | None:
    """The samples' positions on the map of the training samples; None if there is no such map."""
    if not (trained and (given := _ground(samples))) or samples.positions is None:
        return None
    if bool(trained["crs"]) != bool(given["crs"]):
        return None
    moved = reproject(samples.positions, given["crs"], trained["crs"])
    return moved if np.isfinite(moved).all() else None


def _by_place(
    stored: Mapping[str, Any], ground: Mapping[str, Any], samples: Samples, positions: Array
) -> Leakage:
    trained = np.frombuffer(base64.b64decode(stored["lowest"]), "<u8")
    shared = np.isin(cell_hashes(positions, ground["cell"]), trained)
    if len(trained) < stored["count"]:
        return Leakage(min(float(shared.mean()) * stored["count"] / len(trained), 1.0))
    names = np.arange(len(samples)) if samples.names is None else samples.names
    _, objects, sizes = np.unique(names, return_inverse=True, return_counts=True)
    if samples.variance is not None or _ground(samples) != ground:
        # On another grid, a point's pixel or a polygon's mean may have moved to the next cell.
        moved = np.flatnonzero((sizes[objects] == 1) | (samples.variance is not None))
        for step in itertools.product((-1, 0, 1), repeat=2):
            beside = positions[moved] + np.multiply(step, ground["cell"])
            shared[moved] |= np.isin(cell_hashes(beside, ground["cell"]), trained)
    # The rest of a polygon is no test of a model that saw a part of it.
    shared = np.isin(objects, objects[shared])
    return Leakage(float(shared.mean()), shared)


def _by_value(stored: Mapping[str, Any], given: Mapping[str, Array]) -> Leakage:
    kind = next(
        kind for kind in ("targets", "places", "values") if kind in stored and kind in given
    )
    lowest = np.frombuffer(base64.b64decode(stored[kind]["lowest"]), "<u4")
    of_training = float(np.isin(lowest, given[kind], assume_unique=True).mean())
    of_given = min(of_training * stored[kind]["count"] / len(given[kind]), 1.0)
    return Leakage(of_given if max(of_given, of_training) >= _LEAST_SHARE[kind] else 0.0)
