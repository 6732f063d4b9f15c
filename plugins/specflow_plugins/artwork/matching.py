"""The shift between two small tiles of one scene, which may be taken through different filters."""

from typing import NamedTuple

import numpy as np

import specflow as sf

_FINE, _COARSE = 1.0, 9  # pixels: detail between these scales is free of aliasing and of shading
_MARGIN = 2
_LEAST_LIKENESS = 0.5


class Match(NamedTuple):
    """What is at `place` in the reference tile is at `place + shift` in the other; both (x, y)."""

    place: sf.Array
    shift: sf.Array
    certainty: sf.Array
    """(2, 2): a square root of the inverse covariance. An edge fixes one direction only."""


def _cross_spectrum(reference: sf.Array, other: sf.Array) -> sf.Array:
    from scipy import fft

    taper = np.outer(*map(np.hanning, reference.shape[1:])).astype(np.float32)

    def spectrum(tile: sf.Array) -> sf.Array:
        grey = tile.sum(axis=0)
        valid = np.isfinite(grey)
        level = np.median(grey[valid]) if valid.any() else 0
        return np.asarray(fft.rfft2(np.where(valid, grey - level, 0) * taper))

    return np.asarray(spectrum(other).astype(np.complex128) * spectrum(reference).conj())


def coherence(reference: sf.Array, other: sf.Array) -> float:
    """About the share of their lower frequencies in which two tiles that coincide agree.

    A weave or a straight edge has few frequencies, and matches in many places.
    """
    height, width = reference.shape[1:]
    is_low = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width)) < 0.25
    cross = _cross_spectrum(reference, other)[is_low]
    return float(np.mean(cross.real / (np.abs(cross) + 1e-300)))


def whole_shift(reference: sf.Array, other: sf.Array) -> sf.Array:
    """The shift (x, y) to the nearest pixel, by phase correlation; NaN for a blank tile."""
    from scipy import fft

    shape, cross = reference.shape[1:], _cross_spectrum(reference, other)
    if not cross.any():
        return np.full(2, np.nan)  # blank tiles would all agree on no shift
    # The floor keeps frequencies that hold only noise from counting as much as the rest.
    cross /= np.abs(cross) + 4 * np.median(np.abs(cross)) + 1e-300
    peak = np.unravel_index(np.abs(fft.irfft2(cross, shape)).argmax(), shape)
    half = np.array(shape) // 2
    return np.asarray((peak + half) % shape - half, np.float64)[::-1]


def detail(tile: sf.Array) -> sf.Array:
    """A tile's bands without shading or noise, less a margin. NaN spreads to its neighbours.

    The filters mirror the tile at its edges, which is the same for two tiles once they coincide.
    """
    from scipy import ndimage

    smooth = ndimage.gaussian_filter(tile, _FINE, radius=3, axes=(1, 2))
    box = np.full(_COARSE, 1 / _COARSE)
    shading = ndimage.correlate1d(ndimage.correlate1d(smooth, box, axis=1), box, axis=2)
    return np.asarray(smooth - shading)[:, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]


def fine_shift(reference: sf.Array, other: sf.Array) -> Match | None:
    """One Lucas-Kanade step between the `detail` of two tiles that nearly coincide.

    Filters change the contrast between colours, so it compares those mixtures of each tile's bands
    that are most alike: their first canonical variates.
    """
    valid = np.isfinite(reference).all(axis=0) & np.isfinite(other).all(axis=0)
    if valid.mean() < 0.25:
        return None
    bands = np.where(valid, np.concatenate([reference, other]), 0).reshape(-1, valid.size)
    products, count = (bands.astype(np.float64) @ bands.T), len(reference)
    if min(np.trace(products[:count, :count]), np.trace(products[count:, count:])) <= 0:
        return None
    first, second = _whitening(products[:count, :count]), _whitening(products[count:, count:])
    left, likeness, right = np.linalg.svd(first.T @ products[:count, count:] @ second)
    if likeness[0] < _LEAST_LIKENESS:
        return None
    fixed = np.tensordot(first @ left[:, 0], reference, 1)
    moved = np.tensordot(second @ right[0], other, 1)
    gradients = np.array([np.gradient(fixed)[::-1], np.gradient(moved)[::-1]])
    valid &= np.isfinite(gradients).all(axis=(0, 1))
    ours, theirs = gradients[:, :, valid]
    slopes, gaps = (ours + theirs) / 2, (fixed - moved)[valid]
    # Each tile's noise is its own, so products across the two leave it out.
    structure = (ours @ theirs.T + theirs @ ours.T) / 2
    if not np.linalg.eigvalsh(structure)[0] > 1e-9:
        return None
    shift = np.linalg.solve(structure, slopes @ gaps)
    # No tile counts as better than a likeness of 0.999, or a few would outvote the rest.
    noise = np.sum((gaps - shift @ slopes) ** 2) + 2e-3
    energy = (slopes**2).sum(axis=0)
    place = np.array(np.nonzero(valid))[::-1] @ energy / energy.sum() + _MARGIN + 0.5
    return Match(place, shift, np.linalg.cholesky(structure / noise).T)


def _whitening(products: sf.Array) -> sf.Array:
    ridge = 1e-3 * np.trace(products) * np.eye(len(products))
    return np.linalg.inv(np.linalg.cholesky(products + ridge)).T
