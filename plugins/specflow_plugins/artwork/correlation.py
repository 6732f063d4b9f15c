"""Where one small image lies in another, with no guess to start from."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

import specflow as sf

_LEAST_OVERLAP = 0.05  # of the smaller image
_PEAK_RADIUS = 3  # pixels
_CONVINCING = 6.0  # standard deviations; the best of a million shifts of noise has five
_RIVAL = 0.7  # of the best peak's correlation

Shape = tuple[int, int]


class Peak(NamedTuple):
    shift: sf.Array
    """What is at (x, y) in the first image is at (x, y) + shift in the second."""
    score: float
    """Its height in standard deviations of all shifts."""
    is_unique: bool

    @property
    def is_convincing(self) -> bool:
        return self.is_unique and self.score > _CONVINCING


def texture(grey: sf.Array) -> sf.Array:
    """An image's fine detail, with the same contrast everywhere, and 0 where it has none.

    Dark and faint passages then count as much as bright ones, and a glint no more than either.
    """
    from scipy import fft, ndimage

    valid = np.isfinite(grey)
    if not valid.any():
        return np.zeros(grey.shape, np.float32)
    level = np.median(grey[valid])
    values, weights = np.where(valid, grey - level, 0), valid.astype(np.float32)
    fine, coarse = (
        ndimage.gaussian_filter(values, sigma) / (ndimage.gaussian_filter(weights, sigma) + 1e-9)
        for sigma in (0.6, 1.5)
    )
    # A weave puts its power into a few frequencies. Capped, they no longer hide the picture.
    spectrum = fft.rfft2((fine - coarse) * valid)
    amplitudes = np.abs(spectrum)
    spectrum /= np.maximum(amplitudes / (np.percentile(amplitudes, 95) + 1e-30), 1)
    detail = fft.irfft2(spectrum, grey.shape)
    energy = np.abs(ndimage.uniform_filter(detail**2, 7))
    floor = 0.01 * np.median(energy) + 1e-4 * energy.mean() + (1e-6 * level) ** 2 + 1e-30
    return np.asarray(valid * detail / np.sqrt(energy + floor), np.float32)


class Correlator:
    """Compares textures of at most these shapes at every shift at which they overlap."""

    def __init__(self, first: Shape, second: Shape, least_overlap: float = _LEAST_OVERLAP) -> None:
        from scipy import fft

        self.least_overlap = least_overlap
        height, width = (fft.next_fast_len(a + b, True) for a, b in zip(first, second, strict=True))
        self.shape = height, width

    def spectrum(self, image: sf.Array) -> sf.Array:
        from scipy import fft

        return np.asarray(fft.rfft2(image, self.shape))

    def scores(self, first: sf.Array, second: sf.Array, shapes: tuple[Shape, Shape]) -> sf.Array:
        """From two spectra, the evidence for each shift. Negative shifts wrap round."""
        from scipy import fft

        weights, count = _weights(*shapes, self.shape, self.least_overlap)
        scores = fft.irfft2(second * first.conj(), self.shape) * weights
        return np.asarray(scores / np.sqrt(np.vdot(scores, scores) / count + 1e-30))

    def peak(self, scores: sf.Array, shapes: tuple[Shape, Shape]) -> Peak:
        """The best shift. It is not unique if the overlap is nearly as alike at another."""
        weights, _ = _weights(*shapes, self.shape, self.least_overlap)
        best = np.unravel_index(scores.argmax(), scores.shape)
        least = min(_CONVINCING, _RIVAL * scores[best])
        rivals = np.argwhere(scores > least)
        likeness = (scores * weights)[tuple(rivals.T)]
        half = np.array(self.shape) // 2
        distances = np.abs((rivals - best + half) % self.shape - half).max(axis=1)
        is_rival = (distances > _PEAK_RADIUS) & (likeness > _RIVAL * scores[best] * weights[best])
        shift = np.where(np.less(best, shapes[1]), best, np.subtract(best, self.shape))
        return Peak(shift[::-1].astype(np.float64), float(scores[best]), not is_rival.any())


@lru_cache(16)
def _weights(first: Shape, second: Shape, padded: Shape, least: float) -> tuple[sf.Array, int]:
    """For each shift, one over the root of the overlap's area or 0; and how many are not 0."""
    lengths = []
    for a, b, size in zip(first, second, padded, strict=True):
        shifts = np.arange(size, dtype=np.float32)
        shifts[b:] -= size
        length = np.minimum(a, b - shifts) - np.maximum(0, -shifts)
        lengths.append(np.where(length >= 4, length, 0))
    areas = np.outer(*lengths)
    is_enough = areas >= least * min(first[0] * first[1], second[0] * second[1])
    return is_enough / np.sqrt(np.maximum(areas, 1)), max(int(is_enough.sum()), 1)
