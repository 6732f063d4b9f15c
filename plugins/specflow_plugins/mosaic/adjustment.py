"""Radiometric block adjustment: every scene's gain and dark level, solved together.

    corrected = exp(log_gain - terms . profile) * (value - dark)

The profile is shared by all scenes, and `terms` are functions of the view angle, if any.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import specflow as sf
from specflow_plugins.mosaic.seams import Seam, robust_weights, spread

_INDEPENDENT_CELLS = 200  # Neighbouring cells err together, so a larger overlap weighs no more.
_SAMPLE_BUDGET = 2**19
_PROFILE_DEVIATION = 0.3
FIXED, FREE = 1e-7, 1e3
"""Prior deviations that leave a number as it is, and that do not hold it at all."""


class Ties(NamedTuple):
    """The same number of cells from each seam. The first axis is the seam's two sides."""

    scenes: sf.Array
    """(2, seams)"""
    values: sf.Array
    """(2, bands, seams, cells)"""
    terms: sf.Array
    """(2, terms, seams, cells)"""
    independent: sf.Array
    """How many independent measurements each seam is worth."""
    tells_dark: sf.Array
    """Whether each seam shows the same ground twice, so that its contrast can be compared."""


class Adjustment(NamedTuple):
    log_gain: sf.Array
    """(bands, scenes)"""
    dark: sf.Array
    """(bands, scenes)"""
    profile: sf.Array
    """(bands, terms)"""


def sample_ties(
    seams: Sequence[Seam], images: Sequence[sf.Array], terms: Sequence[sf.Array] | None = None
) -> Ties:
    """Evenly spaced cells of each seam, so few that memory does not follow the number of seams."""
    count = int(np.clip(_SAMPLE_BUDGET // (len(seams) * len(images[0])), 32, 1024))
    sizes = np.array([seam.valid.sum() for seam in seams])
    picks = np.arange(count) * sizes[:, None] // count

    def sampled(arrays: Sequence[sf.Array]) -> sf.Array:
        cells = [np.array(s.sides(arrays))[..., pick] for s, pick in zip(seams, picks, strict=True)]
        return np.stack(cells, axis=2)

    values = sampled(images)
    return Ties(
        np.array([(seam.first, seam.second) for seam in seams]).T,
        values,
        values[:, :0] if terms is None else sampled(terms),
        np.minimum(sizes, _INDEPENDENT_CELLS),
        np.ones(len(seams), bool),
    )


def levels_of(images: Sequence[sf.Array], quantile: float = 0.5) -> sf.Array:
    """The typical size (bands, scenes) of each scene's values; 1 where it has none."""
    sizes = (np.abs(band[np.abs(band) > 0]) for image in images for band in image)
    levels = [np.quantile(band, quantile) if band.size else 1.0 for band in sizes]
    return np.reshape(levels, (len(images), -1)).T


def adjust(
    ties: Ties,
    levels: sf.Array,
    gain_deviation: sf.Array,
    dark_deviation: sf.Array,
    iterations: int = 10,
) -> Adjustment:
    """Robust Gauss-Newton on the relative differences at the ties.

    The deviations, one a scene, are those of priors about 0: of the log gain, and of the dark
    level as a share of the scene's level, which may differ by band. They keep the overall level
    where the ties leave it open.
    """
    count, terms = levels.shape[1], ties.terms.shape[1]
    deviations = np.broadcast_arrays(gain_deviation, dark_deviation, levels)[:2]
    priors = np.hstack([*deviations, np.full((len(levels), terms), _PROFILE_DEVIATION)]) ** -2.0
    unknowns = np.zeros(priors.shape)
    log_gain, dark, profile = np.split(unknowns, [count, 2 * count], axis=1)
    # Scenes may be in different units, so the search starts from equal levels.
    is_fixed = gain_deviation == FIXED
    log_levels = np.log(levels)
    common = log_levels[:, is_fixed if is_fixed.any() else slice(None)].mean(axis=1, keepdims=True)
    log_gain[:] = np.where(is_fixed, 0, common - log_levels)
    shared = np.tile(2 * count + np.arange(terms)[:, None], len(ties.independent))
    columns = np.concatenate([ties.scenes, count + ties.scenes, shared]).T
    for _ in range(iterations):
        bands = [
            _linearized(ties, band, log_gain[band], dark[band], profile[band], levels[band])
            for band in range(len(levels))
        ]
        residuals = np.array([residual for residual, _ in bands])
        weights = robust_weights(residuals) * ties.independent[:, None] / residuals.shape[-1]
        before = unknowns.copy()
        for each, prior, (residual, jacobian) in zip(unknowns, priors, bands, strict=True):
            each -= _step(jacobian, residual, weights / spread(residual) ** 2, columns, prior, each)
        del bands  # or two rounds' derivatives would be held at once
        np.minimum(dark, 0.9, out=dark)
        if np.abs(unknowns - before).max() < 1e-4:
            break
    return Adjustment(log_gain, dark * levels, profile)


def _linearized(
    ties: Ties, band: int, log_gain: sf.Array, dark: sf.Array, profile: sf.Array, levels: sf.Array
) -> tuple[sf.Array, sf.Array]:
    """One band's residuals (seams, cells), and their derivatives (seams, unknowns, cells)."""
    scenes = ties.scenes[..., None]
    log_gain, dark, profile, levels = (
        each.astype(np.float32) for each in (log_gain, dark, profile, levels)
    )
    gain = np.exp(log_gain[scenes] - np.einsum("t,stnc->snc", profile, ties.terms))
    first, second = gain * (ties.values[:, band] - (dark * levels)[scenes])
    unit = gain * levels[scenes]
    mean = (first + second) / 2
    size = np.maximum(np.abs(mean), 0.1 * unit.mean(axis=0))
    # Both gains are differentiated at the mean of the two sides. At each side's own noisy value,
    # least squares would buy agreement by flattening the contrast.
    by_dark = unit * ties.tells_dark[:, None]
    by_profile = mean * (ties.terms[1] - ties.terms[0])
    jacobian = np.array([mean, -mean, -by_dark[0], by_dark[1], *by_profile]) / size
    return np.nan_to_num((first - second) / size), np.nan_to_num(jacobian).swapaxes(0, 1)


def _step(
    jacobian: sf.Array,
    residual: sf.Array,
    weights: sf.Array,
    columns: sf.Array,
    prior: sf.Array,
    unknowns: sf.Array,
) -> sf.Array:
    """Solves the sparse normal equations. `columns` says which unknowns each seam touches."""
    from scipy import sparse
    from scipy.sparse.linalg import spsolve

    weighted = jacobian * weights[:, None]
    blocks = weighted @ jacobian.swapaxes(1, 2)
    places = [each.ravel() for each in np.broadcast_arrays(columns[..., None], columns[:, None])]
    normal = sparse.csc_array((blocks.ravel(), places), shape=(len(prior),) * 2)
    gradient = np.bincount(columns.ravel(), (weighted @ residual[..., None]).ravel(), len(prior))
    return np.asarray(spsolve(normal + sparse.diags_array(prior), gradient + prior * unknowns))
