"""The transforms of many images at once, by robust least squares over all their tie points."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

import specflow as sf
from specflow_plugins.artwork.ties import Tie

Motion = Literal["shift", "similarity", "affine"]
Pair = tuple[int, int]

_ENTRIES = np.eye(6).reshape(6, 2, 3)
_SHIFTS = _ENTRIES[[2, 5]]
_BASES: dict[Motion, sf.Array] = {
    "shift": _SHIFTS,
    "similarity": np.array([*_SHIFTS, _ENTRIES[0] + _ENTRIES[4], _ENTRIES[3] - _ENTRIES[1]]),
    "affine": np.array([*_SHIFTS, *_ENTRIES[[0, 1, 3, 4]]]),
}
# A narrow seam says little about the scale across it, so each image is held lightly to its start.
_USUAL_SHIFT, _USUAL_DISTORTION = 1e4, 0.02
_TILE_NOISE = 0.2  # pixels, for a tile whose certainty is 1
_ROUNDS = 8


class Adjustment(NamedTuple):
    motion: Motion
    matrices: sf.Array
    """(images, 3, 3): from each image's pixels to the common ones."""
    residuals: dict[Pair, float]
    """For each pair, the median distance that stays between its tie points."""
    error: float
    """The root mean square distance without outliers, raised for the parameters fitted."""


def adjust(ties: Mapping[Pair, Sequence[Tie]], start: sf.Array, motion: Motion) -> Adjustment:
    """Move each image from its `start` matrix, by `motion`, until the tie points meet."""
    from scipy import sparse
    from scipy.sparse.linalg import spsolve

    counts = [len(each) for each in ties.values()]
    images = np.repeat(list(ties), counts, axis=0).T
    here, there, certainty = (
        np.array(part)
        for part in zip(*(tie for each in ties.values() for tie in each), strict=True)
    )
    points = np.dstack([np.array([here, there]), np.ones(images.shape)])
    covariance = _TILE_NOISE**2 * np.linalg.inv(certainty.mT @ certainty)
    # An edge fixes one direction only, and a gap along it is no error.
    across = certainty / np.linalg.norm(certainty, ord=2, axis=(1, 2), keepdims=True)
    bases, matrices = _BASES[motion], np.array(start, np.float64)
    size = len(bases)
    usual = np.tile([_USUAL_SHIFT] * 2 + [_USUAL_DISTORTION] * (size - 2), len(start))
    rows = np.broadcast_to(np.arange(2 * len(here)).reshape(-1, 2, 1), (2, len(here), 2, size))
    columns = np.broadcast_to(images[..., None, None] * size + np.arange(size), rows.shape)
    parameters = np.zeros(len(usual))
    for done in range(_ROUNDS + 1):
        placed = (matrices[images] @ points[..., None])[..., :2, 0]
        gaps = (placed[1] - placed[0])[..., None]
        distances = np.linalg.norm(across @ gaps, axis=(1, 2))
        if done == _ROUNDS:
            break
        # Where the motion cannot fit, as on a creased sheet, sharp tiles are no better than soft.
        spread = covariance + np.median(distances) ** 2 * np.eye(2)
        weights = np.linalg.inv(np.linalg.cholesky(spread))
        if done:  # tiles far from the rest, such as a moved glint, lose their weight
            misfits = np.linalg.norm(weights @ gaps, axis=(1, 2))
            weights /= np.hypot(1, misfits / (3 * np.median(misfits) + 1e-9))[:, None, None]
        # Both images move about the same point. About their own, all would gain by shrinking.
        middles = placed.mean(axis=0)
        centres = np.zeros((len(start), 2))
        np.add.at(centres, images, middles / np.bincount(images.ravel())[images][..., None])
        levers = np.dstack([middles - centres[images], np.ones(images.shape)])
        slopes = weights @ np.einsum("pij,snj->snip", bases, levers)
        slopes[1] *= -1
        design = sparse.csr_array(
            (slopes.ravel(), (rows.ravel(), columns.ravel())), (2 * len(here), len(usual))
        )
        normal = design.T @ design + sparse.diags_array(usual**-2.0)
        step = spsolve(normal.tocsc(), design.T @ (weights @ gaps).ravel() - parameters / usual**2)
        parameters += np.where(usual == _USUAL_SHIFT, 0, step)
        changes = np.tensordot(step.reshape(-1, size), bases, 1)
        changes[..., 2] -= (changes[..., :2] @ centres[..., None])[..., 0]
        matrices[:, :2] += changes @ matrices
    by_pair = np.split(distances, np.cumsum(counts)[:-1])
    medians = {pair: float(np.median(each)) for pair, each in zip(ties, by_pair, strict=True)}
    fitted = size * min(len(np.unique(images)) - 1, len(ties))
    return Adjustment(motion, matrices, medians, _error(by_pair, fitted))


def _error(distances: Sequence[sf.Array], fitted: int) -> float:
    kept = np.concatenate([np.minimum(each, 3 * np.median(each) + 0.05) for each in distances])
    spare = max(2 * len(kept) - fitted, 1)
    return float(np.sqrt(2 * np.sum(kept**2) / spare) * (1 + 1 / np.sqrt(spare)))


def simplest_adjustment(
    ties: Mapping[Pair, Sequence[Tie]], start: sf.Array, motions: Sequence[Motion], gain: float
) -> Adjustment:
    """By the first of `motions`, unless a later one has less than `gain` times the error."""
    best = adjust(ties, start, motions[0])
    for motion in motions[1:]:
        richer = adjust(ties, best.matrices, motion)
        if richer.error < gain * best.error - 0.02:
            best = richer
    return best
