"""The fit behind `view-angle`: one profile of brightness, pooled over the strips.

Overlaps show the same ground from two angles, which gives the profile's curvature and the haze. But
they cannot tell a slope across every strip from a step between strips. That is settled by two weak
assumptions: the ground has no trend across the whole campaign, and the strips' gains are alike.
"""

from collections.abc import Sequence

import numpy as np

import specflow as sf
from specflow_plugins.mosaic.adjustment import (
    FIXED,
    FREE,
    Ties,
    adjust,
    levels_of,
    sample_ties,
)
from specflow_plugins.mosaic.seams import MIN_CELLS, Seam, find_seams

DARKEST = 0.005
"""The quantile that stands for the darkest ground."""

_HAZE_SHARE = 0.85  # Of the darkest pixels' light.
_STANDS = 8  # The ground under a strip counts as this many independent measurements.
_ITERATIONS = 30  # The ground's brightness follows the haze only a step later.
_SMALL_STEP = 0.03
_VIEW_ERROR = 0.08  # How well a view is known, as a share of half the swath.


def fit_profile(
    images: Sequence[sf.Array],
    windows: Sequence[sf.Window],
    terms: Sequence[sf.Array],
    darkest_pixels: sf.Array,
) -> tuple[sf.Array, sf.Array, sf.Array]:
    """The profile, each strip's haze, and the haze with which it differs from the rest by a gain.

    `terms` are (terms, y, x) for each reduced strip, and `darkest_pixels` are (bands, strips).
    """
    count = len(images)
    seams = find_seams(windows, images)
    # Noisy overlaps show only how the strips' hazes differ, so the search starts from dark objects.
    expected = (_HAZE_SHARE * bool(seams) * darkest_pixels).astype(np.float32)
    images = [image - haze[:, None, None] for image, haze in zip(images, expected.T, strict=True)]
    # Even ground is one more scene, of unknown brightness, which every strip overlaps.
    ground = [
        Seam(strip, strip, whole, whole, np.asarray(np.isfinite(image).any(axis=0)))
        for strip, image in enumerate(images)
        for whole in [sf.Window(0, 0, *image.shape[1:])]
    ]
    ground = [seam for seam in ground if seam.valid.sum() >= MIN_CELLS]
    ties = sample_ties([*seams, *ground], images, terms)
    _steady_terms(ties.terms[:, :, : len(seams)])
    levels = levels_of(images)
    levels = np.column_stack([levels, np.median(levels, axis=1)])
    is_ground = np.arange(len(ties.independent)) >= len(seams)
    smoothed = sample_ties([*seams, *ground], [_local_means(image) for image in images])
    ties.values[0][:, is_ground] = smoothed.values[0][:, is_ground]
    ties.values[1][:, is_ground] = levels[:, -1, None, None]
    ties.terms[1][:, is_ground] = 0
    ties.scenes[1, is_ground] = count
    ties.independent[is_ground] = _STANDS
    ties.tells_dark[is_ground] = False
    gains = np.append(np.full(count, _step_size(ties, expected)), FREE)
    # Haze may be as bright as the darkest ground. Holding it lower would flatten the profile.
    darkest = np.column_stack([levels_of(images, DARKEST), FIXED * levels[:, -1]])
    most = np.where(expected > 0, darkest_pixels - expected, 1.1 * darkest[:, :count])
    for _ in range(3):
        found = adjust(ties, levels, gains, darkest / levels, _ITERATIONS)
        # Where it comes out brighter still, the overlaps differ in contrast for another reason.
        if not (is_impossible := (found.dark[:, :count] > most).any(axis=1)).any():
            break
        darkest[is_impossible] /= 4
    haze, gain = expected + found.dark[:, :count], np.exp(found.log_gain[:, :count])
    even = haze.copy()
    if tied := sorted({strip for seam in seams for strip in (seam.first, seam.second)}):
        even[:, tied] = (haze * gain)[:, tied].mean(axis=1, keepdims=True) / gain[:, tied]
    return found.profile, haze, even


def _steady_terms(terms: sf.Array) -> None:
    """Makes a term differ by a constant along a seam where it nearly does, as in parallel strips.

    The rest is an error in their headings, which would be taken for proof that there is no slope.
    """
    difference = terms[1] - terms[0]
    error = difference - difference.mean(axis=-1, keepdims=True)
    terms[1] -= error * (error.std(axis=-1, keepdims=True) < _VIEW_ERROR)


def _step_size(ties: Ties, haze: sf.Array) -> float:
    """How far the strips' gains may differ, judged by the steps at their seams.

    So strips that agree already are left alone, whatever the trend of the ground. Larger steps
    hardly bind the gains, since a gain and the profile's slope may cancel at a seam.
    """
    hazes = haze[:, ties.scenes[:, ties.tells_dark], None].swapaxes(0, 1)
    first, second = np.nansum(np.abs(ties.values[:, :, ties.tells_dark] + hazes), axis=-1)
    seen = (first > 0) & (second > 0)
    steps = np.log(first[seen] / second[seen])
    step = float(np.sqrt(np.mean(steps**2))) if steps.size else 1.0
    return 0.001 + step * (1 + step / _SMALL_STEP)


def _local_means(image: sf.Array) -> sf.Array:
    """Means over several crowns, among which a meadow or a lake stands out."""
    from scipy.ndimage import uniform_filter

    valid = np.isfinite(image)
    total, share = (uniform_filter(each, (1, 7, 7)) for each in (np.nan_to_num(image), 1.0 * valid))
    return np.where(valid, total / np.maximum(share, 1e-6), np.nan)
