"""The transform between two whole images, from tiles spread over them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

import specflow as sf
from specflow_plugins.artwork.adjustment import Motion, simplest_adjustment
from specflow_plugins.artwork.matching import whole_shift
from specflow_plugins.artwork.matrices import scale_of, translation
from specflow_plugins.artwork.reduced import BINNINGS, Reduced
from specflow_plugins.artwork.search import rough_matrices
from specflow_plugins.artwork.ties import consensus, follow_all, overlap, tiles_in

SMALLEST_SIDE = 64

_TILES = 25
_FEWEST_TILES, _ENOUGH_TILES = 4, 12
_WIDE_SIDE = 2048
_COARSEST_SIDE = 160  # pixels, or up to twice as many: a rough start is within a tile's reach there


class Fit(NamedTuple):
    matrix: sf.Array
    """From the reference's pixels to the other's."""
    residual: float
    """In the pixels of the coarser image."""
    tiles: int


def find_motion(reference: sf.Raster, other: sf.Raster, motion: Motion | None) -> Fit | None:
    """The transform on which tiles agree, if there is one."""
    fits = []
    for factor in BINNINGS:
        if min(*reference.spec.window.shape, *other.spec.window.shape) < factor * SMALLEST_SIDE:
            break
        fits.append(_at_same_scale(Reduced(reference, factor), Reduced(other, factor), motion))
        if _is_enough(fits[-1]):
            return _best(fits)
    for start in rough_matrices(reference, other):
        fits.append(refine_motion(reference, other, start, motion))
        if _is_enough(fits[-1]):
            return fits[-1]
    return _best(fits)


def refine_motion(
    reference: sf.Raster, other: sf.Raster, start: sf.Array, motion: Motion | None
) -> Fit | None:
    """From a matrix that is right to a few percent, through ever finer views of both images."""
    scale, fits = scale_of(start), []
    shared = overlap(Reduced(reference, 1), Reduced(other, 1), start)
    finest = max(round(1 / scale), 1)
    factor = max(min(shared.shape) // _COARSEST_SIDE, finest)
    while True:
        views = Reduced(reference, factor), Reduced(other, max(round(factor * scale), 1))
        if not (fit := _match_tiles(*views, start, motion)):
            break
        fits.append(fit)
        if factor == finest:
            break
        start, factor = fit.matrix, max(factor // 4, finest)
    return _best(fits)


def _is_enough(fit: Fit | None) -> bool:
    return fit is not None and fit.tiles >= _ENOUGH_TILES


def _best(fits: Iterable[Fit | None]) -> Fit | None:
    return min(filter(None, fits), key=lambda fit: fit.residual / fit.tiles, default=None)


def _at_same_scale(reference: Reduced, other: Reduced, motion: Motion | None) -> Fit | None:
    near = _match_tiles(reference, other, np.eye(3), motion)
    if _is_enough(near):
        return near
    # The shift may be too large for a tile to show.
    shared, side = reference.extent.intersect(other.extent), _WIDE_SIDE // reference.factor
    top, left = (max(length - side, 0) // 2 for length in shared.shape)
    wide = sf.Window(top, left, side, side).intersect(shared)
    guess = np.nan_to_num(whole_shift(reference.read(wide), other.read(wide)))
    far = _match_tiles(reference, other, translation(reference.factor * guess), motion)
    return max(filter(None, (near, far)), key=lambda fit: fit.tiles, default=None)


def _match_tiles(
    reference: Reduced, other: Reduced, start: sf.Array, motion: Motion | None
) -> Fit | None:
    def tiles(matrix: sf.Array) -> list[sf.Window]:
        area = overlap(reference, other, matrix)
        # A slight turn moves the corners of a large image further, so its tiles are larger.
        largest = np.clip(max(area.shape) // 48, 128, 352)
        side = int(np.clip(min(area.shape) // 4, 32, largest))
        return tiles_in(area.grow(-min(area.shape) // 40), side, _TILES)

    rough = consensus(reference, other, tiles(start), start, _FEWEST_TILES)
    ties = [] if rough is None else follow_all(reference, other, tiles(rough), rough)
    if rough is None or len(ties) < _FEWEST_TILES:
        return None
    motions: list[Motion] = ["similarity", "affine"] if len(ties) >= 8 else ["similarity"]
    first = np.array([np.eye(3), np.linalg.inv(start if motion == "shift" else rough)])
    # An affine fit extrapolates worse, so it is chosen only if it halves the residual.
    found = simplest_adjustment({(0, 1): ties}, first, [motion] if motion else motions, gain=0.5)
    matrix = np.linalg.inv(found.matrices[1]) @ found.matrices[0]
    return Fit(matrix, found.residuals[0, 1] * min(scale_of(matrix), 1), len(ties))
