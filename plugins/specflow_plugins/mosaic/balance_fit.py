"""The fit behind `balance`: the simplest correction that held-out overlap bears out."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

import specflow as sf
from specflow_plugins.mosaic.adjustment import FIXED, FREE, adjust, levels_of, sample_ties
from specflow_plugins.mosaic.seams import (
    Seam,
    hold_out,
    mean_disagreements,
    part,
    robust_weights,
    typical_disagreement,
)

_GAIN_DEVIATION, _DARK_DEVIATION = 0.3, 0.1
# A refinement is kept if it lowers the held-out disagreement by a fiftieth, and by 0.05 points.
_WORTHWHILE, _NEGLIGIBLE = 0.98, 0.0005
_AGREED = 0.005  # Scenes that agree this well take on no finer detail of a reference.
_LEAST_SPREAD = 0.05  # Clouds, shadows and change differ by several times this.
_RAMP_CELLS = 50_000
_RAMP = 0.2  # A new trend across the campaign of less than this may be the ground's own.


@dataclass(frozen=True)
class Balanced:
    """For each scene, `gain * (value - dark)`. A gain is (bands, 1, 1), or one for every cell."""

    gains: Sequence[sf.Array]
    darks: Sequence[sf.Array]

    def applied(self, images: Sequence[sf.Array]) -> list[sf.Array]:
        """The corrected images. Those that follow the scenes are references, and stay."""
        scenes = zip(images, self.gains, self.darks, strict=False)
        return [*(gain * (v - dark) for v, gain, dark in scenes), *images[len(self.gains) :]]


@dataclass(frozen=True)
class Block:
    """Reduced scenes on a common grid. Parts of a reference may follow the first `count`.

    The seams between scenes come before those with the reference.
    """

    images: Sequence[sf.Array]
    windows: Sequence[sf.Window]
    seams: Sequence[Seam]
    count: int

    @property
    def has_reference(self) -> bool:
        return len(self.images) > self.count

    @property
    def seams_between_scenes(self) -> list[Seam]:
        return [seam for seam in self.seams if seam.second < self.count]


_Refinement = Callable[[Block, Balanced], Balanced]


def balance(block: Block, *, field: bool) -> tuple[Balanced, list[float]]:
    """The correction, and each seam's disagreement where a trial of the same form did not look."""
    ones = [np.ones((len(image), 1, 1), np.float32) for image in block.images[: block.count]]
    unchanged = Balanced(ones, [0 * each for each in ones])
    if not block.seams:
        return unchanged, []
    # Where scenes overlap each other, only that is the test: a field that merely copies the
    # reference's ground would paint over what has changed since.
    tested = block.seams_between_scenes or block.seams
    fitted, held_out = hold_out(tested, block.windows)
    trial = replace(block, seams=[*fitted, *block.seams[len(tested) :]])
    kept: list[_Refinement] = [_with_offsets if block.has_reference else _with_constants]
    best = kept[0](trial, unchanged)
    error = typical_disagreement(held_out, best.applied(block.images))
    for refine in _refinements(block, field):
        if error < (_AGREED if block.has_reference else _NEGLIGIBLE):
            break
        candidate = refine(trial, best)
        found = typical_disagreement(held_out, candidate.applied(block.images))
        if found < _WORTHWHILE * error - _NEGLIGIBLE:
            best, error = candidate, found
            kept.append(refine)
        del candidate  # or its fields would be held beside the next one's
    unseen = mean_disagreements(held_out, best.applied(block.images))
    unseen += [np.nan] * (len(block.seams) - len(tested))
    return reduce(lambda found, refine: refine(block, found), kept, unchanged), unseen


def _refinements(block: Block, field: bool) -> Iterator[_Refinement]:
    """Offsets, then ever finer fields. A field can hide an offset, so offsets are tried again."""
    if not block.has_reference:
        yield _with_offsets
    side = int(np.median([np.sqrt(window.pixels) for window in block.windows]))
    widths = [2**power + 1 for power in range(side.bit_length() - 2, 0, -1)] if field else []
    for number, width in enumerate(widths):
        yield partial(_with_field, width=width)
        if number == len(widths) // 2:
            yield _with_offsets
    if block.has_reference and widths:
        yield from [partial(_with_field, width=widths[-1])] * 3  # One round does not converge.


def _with_constants(block: Block, start: Balanced, *, offsets: bool = False) -> Balanced:
    """One more gain, and perhaps a dark level, for each scene and band."""
    images = start.applied(block.images)
    is_reference = np.arange(len(images)) >= block.count
    found = adjust(
        sample_ties(block.seams, images),
        levels_of(images),
        np.where(is_reference, FIXED, FREE if block.has_reference else _GAIN_DEVIATION),
        np.where(is_reference | (not offsets), FIXED, _DARK_DEVIATION),
    )
    factors, shifts = (
        each.T[: block.count, :, None, None].astype(np.float32)
        for each in (np.exp(found.log_gain), found.dark * offsets)
    )
    darks = [
        dark + shift / gain.mean(axis=(1, 2), keepdims=True)
        for gain, dark, shift in zip(start.gains, start.darks, shifts, strict=True)
    ]
    gains = [gain * factor for gain, factor in zip(start.gains, factors, strict=True)]
    return Balanced(gains, darks)


def _with_offsets(block: Block, start: Balanced) -> Balanced:
    """Offsets that keep the scenes' mean haze, unless a reference shows that it is wrong."""
    if not block.has_reference or _is_in_same_light(block, start):
        return _with_constants(block, start, offsets=True)
    if seams := block.seams_between_scenes:
        alone = replace(block, images=block.images[: block.count], seams=seams)
        start = _with_constants(alone, start, offsets=True)
    return _with_constants(block, start)


def _is_in_same_light(block: Block, start: Balanced) -> bool:
    """Under another sun a reference has other shadows, so its contrast is no measure of haze.

    The correlation is by rank, so that a small cloud counts little.
    """
    ties = sample_ties(block.seams[len(block.seams_between_scenes) :], start.applied(block.images))
    ranks = np.nan_to_num(ties.values).argsort().argsort() - (ties.values.shape[-1] - 1) / 2
    correlations = (ranks[0] * ranks[1]).sum(axis=-1) / (ranks[0] ** 2).sum(axis=-1)
    return bool(np.median(correlations) > 0.95)


def _with_field(block: Block, start: Balanced, width: int) -> Balanced:
    """Moves each scene's gain smoothly: halfway to its neighbours, all the way to a reference."""
    for _ in range(2):
        moves = zip(start.gains, _shortfalls(block, start.applied(block.images)), strict=True)
        start = replace(start, gains=[gain * _smooth_ratio(sums, width) for gain, sums in moves])
    return start


def _shortfalls(block: Block, images: Sequence[sf.Array]) -> Iterator[sf.Array]:
    """Each scene's weighted shortfall and size (2, bands, y, x), as soon as its seams are done."""
    seams_of = defaultdict(list)
    for seam in block.seams:
        seams_of[seam.first].append(seam)
    sums: dict[int, sf.Array] = {}

    def sums_of(scene: int) -> sf.Array:
        return sums.setdefault(scene, np.zeros((2, *images[scene].shape), np.float32))

    for scene in range(block.count):
        own = sums_of(scene)
        for seam in seams_of[scene]:
            first, second = seam.sides(images)
            size = np.nan_to_num((np.abs(first) + np.abs(second)) / 2)
            excess = np.nan_to_num(first - second)
            weights = robust_weights(excess / np.where(size > 0, size, np.inf), _LEAST_SPREAD)
            excess, size = weights * excess, weights * size
            if seam.second < block.count:
                excess /= 2
                part(sums_of(seam.second), seam.in_second)[..., seam.valid] += excess, size
            part(own, seam.in_first)[..., seam.valid] += -excess, size
        yield sums.pop(scene)


def _smooth_ratio(sums: sf.Array, width: int) -> sf.Array:
    """The factor that makes up a local shortfall. It fades to 1 away from the overlaps."""
    from scipy.ndimage import uniform_filter

    used = np.count_nonzero(sums[1], axis=(1, 2), keepdims=True)
    typical = sums[1].sum(axis=(1, 2), keepdims=True) / np.maximum(used, 1)
    for _ in range(2):
        sums = uniform_filter(sums, (1, 1, width, width), mode="constant")
    shortfall, size = sums
    return np.asarray(np.exp(shortfall / (size + np.where(used, 0.05 * typical, 1))), np.float32)


def without_ramp(block: Block, found: Balanced) -> Balanced | None:
    """The correction with its ramp taken out, or None if it builds none.

    If every strip is brighter on the same side, matching the overlaps turns those slopes into one
    ramp across the campaign. A tilt that all scenes share undoes it, and changes no seam.
    A reference shows the true trend; otherwise the scenes' own stands in for it.
    """
    windows = block.windows[: block.count]
    places = [np.mgrid[w.rows, w.columns].astype(np.float32) for w in windows]
    samples, most = [], min(500, 1 + _RAMP_CELLS // block.count)
    judges = block.images[-block.count :]
    for place, judge, after in zip(places, judges, found.applied(block.images), strict=False):
        cells = np.flatnonzero((after > 0).any(axis=0))[:: 1 + place[0].size // most]
        samples.append(np.concatenate([place, judge, after]).reshape(-1, place[0].size)[:, cells])
    where, values = np.split(np.concatenate(samples, axis=1), [2])
    logs = np.ma.log(np.ma.masked_invalid(values))
    old, new = np.split(logs, 2)
    if not (is_judged := (new - old).count(axis=0) > 0).any():
        return None
    centre = where[:, is_judged].mean(axis=1)
    where -= centre[:, None]
    if block.has_reference:
        excess, least = _trends(where, (new - old).clip(-_RAMP, _RAMP)), _LEAST_SPREAD / 2
    else:
        old, new = _trends(where, old), _trends(where, new)
        excess, least = new - np.clip(new, np.minimum(old, 0), np.maximum(old, 0)), _RAMP
    if np.ptp(excess.mean(axis=0) @ where) < least:
        return None
    tilts = (np.tensordot(excess, place - centre[:, None, None], 1) for place in places)
    gains = [(g * np.exp(-t)).astype(np.float32) for g, t in zip(found.gains, tilts, strict=True)]
    return replace(found, gains=gains)


def _trends(where: sf.Array, logs: Any) -> sf.Array:
    """Each band's slopes (bands, 2). Masked cells count as level, so a small part tilts little."""
    return np.asarray(np.linalg.lstsq(where.T, (logs.T - logs.mean(axis=1)).filled(0))[0].T)
