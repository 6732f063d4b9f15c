"""Which frames overlap, and the tie points in each overlap."""

from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np

import specflow as sf
from specflow.engine import parallel_map
from specflow.raster import connected_components
from specflow_plugins.artwork.adjustment import Pair, adjust
from specflow_plugins.artwork.correlation import Correlator, texture
from specflow_plugins.artwork.matching import coherence
from specflow_plugins.artwork.matrices import bounds, moved, similarity, translation
from specflow_plugins.artwork.reduced import BINNINGS, Reduced, resampled
from specflow_plugins.artwork.ties import (
    Tie,
    consensus,
    follow,
    follow_all,
    overlap,
    seen_in,
    similarity_through,
    tiles_in,
)

Seams = dict[Pair, list[Tie]]

_SKETCH = 64  # pixels on the short side, or up to twice as many
_FIRST_CHOICES, _LATER_CHOICES = 4, 12  # of each frame's likeliest neighbours
# The binning of the thumbnails and the turn in degrees, for frames that are still apart.
_LATER_TRIES = (2, 0), (1, 0), (2, 2), (2, -2), (2, 4), (2, -4), (2, 6), (2, -6)
_COARSE_TILE, _FINE_TILE = 48, 96
_FEWEST_TIES = 3
_LEAST_COHERENCE = 0.2
_LEAST_OVERLAP = 0.04  # of a frame; the corners that diagonal neighbours share add nothing


def find_seams(frames: Sequence[Reduced], likelihood: sf.Array) -> Seams:
    """Tie points between thumbnails. `likelihood` (frames, frames) ranks the pairs to try."""
    count, seams = len(frames), Seams()
    ranked = np.argsort(-likelihood, axis=1, kind="stable")

    def attempt(pairs: Iterable[Pair], binning: int, degrees: float) -> None:
        listed = sorted({(min(pair), max(pair)) for pair in pairs})
        found = parallel_map(
            lambda pair: _search(frames[pair[0]], frames[pair[1]], binning, degrees), listed
        )
        seams.update((pair, ties) for pair, ties in zip(listed, found, strict=True) if ties)

    def likeliest(group: sf.Array, most: int) -> Iterable[Pair]:
        largest = np.bincount(group).argmax() if group.max() < count - 1 else None
        for one in np.flatnonzero(group != largest).tolist():
            others = ranked[one][group[ranked[one]] != group[one]]
            yield from ((one, other) for other in others[:most].tolist())

    attempt(likeliest(np.arange(count), _FIRST_CHOICES), 2, 0)
    for binning, degrees in _LATER_TRIES:
        attempt(
            likeliest(connected_components(count, list(seams)), _LATER_CHOICES), binning, degrees
        )
    seams = _without_contradictions(frames, seams)
    return seams | _implied(frames, seams) if seams else seams


def resemblance(frames: Sequence[Reduced]) -> sf.Array:
    """(frames, frames): the best correlation of each pair, from very small sketches."""
    binning = max(int(np.median([min(frame.extent.shape) for frame in frames])) // _SKETCH, 1)
    sketches = [_texture(frame, binning) for frame in frames]
    height, width = np.max([sketch.shape for sketch in sketches], axis=0).tolist()
    correlator = Correlator((height, width), (height, width))
    spectra = list(map(correlator.spectrum, sketches))

    def row(one: int) -> sf.Array:
        best = np.zeros(len(frames))
        for other in range(one):
            shapes = sketches[one].shape, sketches[other].shape
            best[other] = _moved_only(correlator.scores(spectra[one], spectra[other], shapes)).max()
        return best

    lower = np.array(parallel_map(row, range(len(frames))))
    return np.asarray(lower + lower.T)


def refined(frames: Sequence[Reduced], seams: Seams) -> Seams:
    """The same tie points, from small windows of the frames themselves."""

    def refine(pair: Pair) -> list[Tie]:
        first, second = (frames[index] for index in pair)
        matrix = _matrix_of(seams[pair])
        for factor in (factor for factor in BINNINGS if factor < first.factor):
            one, other = (Reduced(each.image, factor, 1) for each in (first, second))
            area, ties = overlap(one, other, matrix).grow(-2), []
            for coarse in seams[pair]:
                left, top = (coarse.here // factor - _FINE_TILE // 2).astype(int).tolist()
                window = sf.Window(top, left, _FINE_TILE, _FINE_TILE).intersect(area)
                local = translation(coarse.there - moved(matrix, coarse.here)) @ matrix
                if min(window.shape) >= 16 and (tie := follow(one, other, window, local)):
                    ties.append(tie)
            if len(ties) >= max(_FEWEST_TIES, len(seams[pair]) / 2):
                return ties
        return seams[pair]

    return dict(zip(seams, parallel_map(refine, seams), strict=True))


def _texture(frame: Reduced, binning: int, degrees: float = 0) -> sf.Array:
    pixels = frame.binned(binning)
    if degrees:
        extent = sf.Window(0, 0, *pixels.shape[1:])
        pixels = resampled(pixels, _turn(extent, degrees), extent)
    detail = texture(pixels[0])
    # A line scanner's stripes are the same in every swath.
    return np.asarray(detail - detail.mean(axis=0))


def _turn(extent: sf.Window, degrees: float) -> sf.Array:
    centre = np.array([extent.width, extent.height]) / 2
    return np.asarray(translation(centre) @ similarity(1, degrees) @ translation(-centre))


def _moved_only(scores: sf.Array) -> sf.Array:
    """Dust and vignetting make any two frames alike where they are not shifted at all."""
    scores[np.ix_(range(-2, 3), range(-2, 3))] = 0
    return scores


def _search(first: Reduced, second: Reduced, binning: int, degrees: float) -> list[Tie]:
    """Tie points, if one shift stands out from all others and tiles along the seam confirm it."""
    binning = binning if min(first.extent.shape) >= binning * _SKETCH * 1.5 else 1
    one, other = _texture(first, binning), _texture(second, binning, degrees)
    shapes = one.shape, other.shape
    correlator = Correlator(*shapes)
    scores = correlator.scores(correlator.spectrum(one), correlator.spectrum(other), shapes)
    peak = correlator.peak(_moved_only(scores), shapes)
    if not peak.is_convincing:
        return []
    shift = translation(peak.shift * binning * first.factor)
    matrix = _turn(second.image.spec.window, degrees) @ shift
    windows = _tiles(first, second, matrix)
    agreed = consensus(first, second, windows, matrix, _FEWEST_TIES)
    ties = _ties(first, second, matrix if agreed is None else agreed)
    # A turned frame's dust may lead here from a shift that is not quite none.
    return [] if all(np.abs(t.there - t.here).max() < first.factor for t in ties) else ties


def _tiles(first: Reduced, second: Reduced, matrix: sf.Array) -> list[sf.Window]:
    area = overlap(first, second, matrix)
    side = min(_COARSE_TILE, max(area.shape) // 5)
    return tiles_in(area, side, 8 if min(area.shape) < 1.5 * side else 30)


def _ties(first: Reduced, second: Reduced, matrix: sf.Array) -> list[Tie]:
    ties = follow_all(first, second, _tiles(first, second, matrix), matrix)
    if len(ties) < _FEWEST_TIES:
        return []
    return ties if _coherence(first, second, _matrix_of(ties)) > _LEAST_COHERENCE else []


def _coherence(first: Reduced, second: Reduced, matrix: sf.Array) -> float:
    area = overlap(first, second, matrix)
    return coherence(first.read(area), seen_in(first, second, area, matrix)) if area.pixels else 0


def _matrix_of(ties: list[Tie]) -> sf.Array:
    here, there = (np.array([tie[side] for tie in ties]) @ (1, 1j) for side in (0, 1))
    return similarity_through(here, there)


def _without_contradictions(frames: Sequence[Reduced], seams: Seams) -> Seams:
    """Drop seams until every loop of frames closes, as it does not if a motif is repeated.

    Of seams that are equally at fault, all go: nothing tells which of them is right.
    """
    tolerance = 0.1 * min(min(frame.image.spec.window.shape) for frame in frames)
    while seams:
        incidence = np.zeros((len(seams), len(frames)))
        for row, pair in zip(incidence, seams, strict=True):
            row[list(pair)] = 1, -1
        shifts = np.array([np.mean([t.there - t.here for t in ties], 0) for ties in seams.values()])
        projection = incidence @ np.linalg.pinv(incidence.T @ incidence, hermitian=True)
        gaps = np.linalg.norm(projection @ (incidence.T @ shifts) - shifts, axis=1)
        # Least squares hides a share of each seam's error, and all of it where there is no loop.
        shown = np.maximum(1 - (projection * incidence).sum(axis=1), 1e-6)
        faults = gaps / np.sqrt(shown)
        if faults.max() < tolerance:
            break
        kept = faults < 0.999 * faults.max()
        seams = {pair: seams[pair] for pair, keep in zip(seams, kept, strict=True) if keep}
    return seams


def _implied(frames: Sequence[Reduced], seams: Seams) -> Seams:
    """The seams of frames that overlap by the layout so far, but did not find each other."""
    start = adjust(seams, np.tile(np.eye(3), (len(frames), 1, 1)), "shift").matrices
    matrices, group = (
        adjust(seams, start, "similarity").matrices,
        connected_components(len(frames), list(seams)),
    )
    boxes = [bounds(m, frame.image.spec.window) for m, frame in zip(matrices, frames, strict=True)]
    pairs = [
        (one, other)
        for one, other in combinations(range(len(frames)), 2)
        if group[one] == group[other]
        and (one, other) not in seams
        and boxes[one].intersect(boxes[other]).pixels > _LEAST_OVERLAP * boxes[one].pixels
    ]

    def ties(pair: Pair) -> list[Tie]:
        one, other = pair
        return _ties(frames[one], frames[other], np.linalg.inv(matrices[other]) @ matrices[one])

    found = zip(pairs, parallel_map(ties, pairs), strict=True)
    return {pair: each for pair, each in found if each}
