"""The transform between two whole images, from tiles spread over them."""

from typing import Literal, NamedTuple

import numpy as np

import specflow as sf
from specflow.engine import parallel_map
from specflow_plugins.artwork.matching import Match, detail, fine_shift, whole_shift
from specflow_plugins.artwork.reduced import Reduced
from specflow_plugins.artwork.warp import warp, window_behind

Motion = Literal["shift", "similarity", "affine"]

SMALLEST_SIDE = 64

_BINNINGS = 1, 2, 4  # a soft, noisy image shows its detail only when pixels are averaged
_ENTRIES = np.eye(6).reshape(6, 2, 3)
_BASES = {
    "shift": _ENTRIES[[2, 5]],
    "similarity": np.array(
        [*_ENTRIES[[2, 5]], _ENTRIES[0] + _ENTRIES[4], _ENTRIES[3] - _ENTRIES[1]]
    ),
    "affine": _ENTRIES,
}
_TILES_A_SIDE = 6
_WIDE_SIDE = 2048
_INLIER_DISTANCE = 2.0  # pixels
_FEWEST_TILES, _ENOUGH_TILES = 4, 12
_TOLERANCE = 0.01  # pixels
_SEARCH_MARGIN = 8  # pixels read around a tile, so that it is read only once


class Fit(NamedTuple):
    matrix: sf.Array
    residual: float
    tiles: int


def find_motion(reference: sf.Raster, other: sf.Raster, motion: Motion | None) -> Fit | None:
    """The matrix from the reference's pixels to the other's, or None if the tiles do not agree."""
    fits = []
    for factor in _BINNINGS:
        if min(*reference.spec.window.shape, *other.spec.window.shape) < factor * SMALLEST_SIDE:
            break
        if fit := _match_tiles(Reduced(reference, factor), Reduced(other, factor), motion):
            linear, corner = fit.matrix[:, :2], np.full(2, (factor - 1) / 2)
            offset = factor * fit.matrix[:, 2] + corner - linear @ corner
            fits.append(Fit(np.column_stack([linear, offset]), factor * fit.residual, fit.tiles))
            if fit.tiles >= _ENOUGH_TILES:
                break
    return min(fits, key=lambda fit: fit.residual / fit.tiles, default=None)


def _match_tiles(reference: Reduced, other: Reduced, motion: Motion | None) -> Fit | None:
    shared = reference.extent.intersect(other.extent)
    windows = _tile_windows(shared)
    tiles = parallel_map(reference.read, windows)

    def starting_from(guess: sf.Array) -> Fit | None:
        matrix = _coarse_similarity(other, windows, tiles, guess)
        return None if matrix is None else _refine(other, windows, tiles, matrix, motion)

    near = starting_from(np.zeros(2))
    if near and near.tiles >= _ENOUGH_TILES:
        return near
    # The shift may be too large for a tile to show.
    side = _WIDE_SIDE // reference.factor
    top, left = (max(length - side, 0) // 2 for length in shared.shape)
    wide = sf.Window(top, left, side, side).intersect(shared)
    far = starting_from(np.nan_to_num(whole_shift(reference.read(wide), other.read(wide))))
    return max(filter(None, (near, far)), key=lambda fit: fit.tiles, default=None)


def _tile_windows(extent: sf.Window) -> list[sf.Window]:
    # A slight turn moves the corners of a large image further, so its tiles are larger.
    largest = np.clip(max(extent.shape) // 48, 128, 384)
    side = int(np.clip(min(extent.shape) // 4, 48, largest))
    tops, lefts = (
        np.unique(np.linspace(0.03, 0.97, _TILES_A_SIDE) * (length - side) // 1).astype(int)
        for length in extent.shape
    )
    return [sf.Window(top, left, side, side) for top in tops.tolist() for left in lefts.tolist()]


def _coarse_similarity(
    other: Reduced, windows: list[sf.Window], tiles: list[sf.Array], guess: sf.Array
) -> sf.Array | None:
    """The similarity on which the most tiles agree, to about a pixel."""
    moved, extent = np.column_stack([np.eye(2), guess]), other.extent

    def shift_of(index: int) -> complex:
        behind = window_behind(moved, windows[index], extent)
        tile = warp(other.read(behind), behind, moved, windows[index], extent)
        return complex(*(guess + whole_shift(tiles[index], tile)))

    shifts = np.array(parallel_map(shift_of, range(len(windows))))
    places = np.array([complex(w.left + w.width / 2, w.top + w.height / 2) for w in windows])
    # As complex numbers, a similarity is a straight line; each pair of tiles proposes one.
    first, second = np.triu_indices(len(places), 1)
    slopes = (shifts[first] - shifts[second]) / (places[first] - places[second])
    proposed = shifts[first, None] + slopes[:, None] * (places - places[first, None])
    agree = (np.abs(proposed - shifts) < _INLIER_DISTANCE) & (np.abs(slopes[:, None]) < 0.2)
    if not agree.size or (best := agree[agree.sum(axis=1).argmax()]).sum() < _FEWEST_TILES:
        return None
    slope, shift = np.polyfit(places[best], shifts[best], 1)
    return np.array(
        [[1 + slope.real, -slope.imag, shift.real], [slope.imag, 1 + slope.real, shift.imag]]
    )


def _refine(
    other: Reduced,
    windows: list[sf.Window],
    tiles: list[sf.Array],
    matrix: sf.Array,
    motion: Motion | None,
) -> Fit | None:
    """Follow each tile to a fraction of a pixel, from where `matrix` puts it, and fit them all."""
    extent = other.extent

    def follow(index: int) -> Match | None:
        window, fixed, own = windows[index], detail(tiles[index]), matrix.copy()
        behind = window_behind(matrix, window.grow(_SEARCH_MARGIN), extent)
        block, total = other.read(behind), np.zeros(2)
        for _ in range(12):
            match = fine_shift(fixed, detail(warp(block, behind, own, window, extent)))
            if match is None or np.abs(total := total + match.shift).max() > _SEARCH_MARGIN - 1:
                return None
            if np.linalg.norm(match.shift) < _TOLERANCE:
                place = match.place + np.array([window.left, window.top])
                return Match(place, matrix @ (*(place + total), 1) - place, match.certainty)
            own[:, 2] = matrix @ (*total, 1)
        return None

    matches = [match for match in parallel_map(follow, range(len(windows))) if match]
    if len(matches) < _FEWEST_TILES:
        return None
    if motion:
        return _robust_fit(matches, motion)
    # An affine fit extrapolates worse, so it is chosen only if it halves the residual.
    simple, full = _robust_fit(matches, "similarity"), _robust_fit(matches, "affine")
    return full if len(matches) >= 8 and full.residual < simple.residual / 2 else simple


def _robust_fit(matches: list[Match], motion: Motion) -> Fit:
    """Least squares in which tiles far from the rest, such as a moved glint, lose their weight."""
    places, shifts, certainty = map(np.array, zip(*matches, strict=True))
    bases = _BASES[motion]
    design = np.einsum("pij,nj->nip", bases, np.column_stack([places, np.ones(len(places))]))
    strength = np.linalg.norm(certainty, ord=2, axis=(1, 2))
    weights = np.ones(len(places))
    for _ in range(20):
        weighted = certainty * weights[:, None, None]
        system = (weighted @ design).reshape(-1, len(bases)), (weighted @ shifts[..., None]).ravel()
        parameters = np.linalg.lstsq(*system)[0]
        gaps = np.linalg.norm(certainty @ (design @ parameters - shifts)[..., None], axis=(1, 2))
        weights = 1 / np.hypot(1, gaps / (2 * np.median(gaps) + 1e-9))
    matrix = np.eye(2, 3) + np.tensordot(parameters, bases, 1)
    return Fit(matrix, float(np.median(gaps / strength)), len(matches))
