"""Where each frame of a mosaic lies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import specflow as sf
from specflow.raster import connected_components
from specflow_plugins.artwork.adjustment import Motion, Pair, adjust, simplest_adjustment
from specflow_plugins.artwork.matrices import moved, scale_of, similarity, translation
from specflow_plugins.artwork.reduced import Reduced
from specflow_plugins.artwork.seams import find_seams, refined, resemblance

_MOTIONS: tuple[Motion, ...] = "shift", "similarity", "affine"
_GAIN = 0.85  # a richer motion must leave less than this share of the error


class Seam(NamedTuple):
    frames: Pair
    ties: int
    residual: float
    """In pixels: the median distance that stays between its tie points."""


class Layout(NamedTuple):
    """What `stitch` finds, and saves."""

    names: tuple[str, ...]
    sizes: sf.Array
    """(frames, 2): width and height."""
    matrices: sf.Array
    """(frames, 3, 3): from each frame's pixels to the mosaic's."""
    motion: Motion
    seams: tuple[Seam, ...]
    unmatched: tuple[int, ...]
    """The frames that no chain of seams joins to the largest group."""
    hint_error: float | None = None
    """If those were put where a hint says: how far it is off for the others, in pixels."""

    def outlines(self) -> sf.Array:
        """(frames, 4, 2): the corners of each frame in the mosaic."""
        corners = (sf.Window(0, 0, height, width).corners for width, height in self.sizes.tolist())
        return np.array(list(map(moved, self.matrices, corners)))

    @property
    def matched(self) -> sf.Array:
        return np.setdiff1d(np.arange(len(self.names)), self.unmatched)


def find_layout(
    names: Sequence[str],
    thumbnails: Sequence[Reduced],
    hints: Sequence[sf.Array],
    motion: Motion | None,
) -> Layout:
    """The layout that the frames show. A hint, (frames, 2) in any unit, says which pairs to try."""
    if hints:
        likelihood = -np.min([np.linalg.norm(h[:, None] - h, axis=2) for h in hints], axis=0)
    else:
        likelihood = resemblance(thumbnails)
    ties = refined(thumbnails, find_seams(thumbnails, likelihood))
    sizes = np.array([each.image.spec.window.shape[::-1] for each in thumbnails])
    start = np.tile(np.eye(3), (len(names), 1, 1))
    if not ties:
        unmatched = tuple(range(len(names))) if len(names) > 1 else ()
        return Layout(tuple(names), sizes, start, "shift", (), unmatched)
    shifted = adjust(ties, start, "shift").matrices
    found = simplest_adjustment(ties, shifted, [motion] if motion else _MOTIONS, _GAIN)
    seams = tuple(Seam(pair, len(ties[pair]), found.residuals[pair]) for pair in sorted(ties))
    group = connected_components(len(names), list(ties))
    unmatched = tuple(np.flatnonzero(group != np.bincount(group).argmax()).tolist())
    return _anchored(Layout(tuple(names), sizes, found.matrices, found.motion, seams, unmatched))


def completed_from(layout: Layout, hints: Sequence[sf.Array]) -> Layout:
    """With the unmatched frames where the best hint says, if the others tell its unit and axes."""
    centres, matched, fits = layout.outlines().mean(axis=1), layout.matched, []
    for hint in hints:
        design = np.column_stack([hint - hint.mean(axis=0), np.ones(len(hint))])
        terms, _, rank, _ = np.linalg.lstsq(design[matched], centres[matched])
        if np.linalg.matrix_rank(design) == rank < len(matched):
            gaps = design @ terms - centres
            fits.append((float(np.sqrt(np.sum(gaps[matched] ** 2) / (len(matched) - rank))), gaps))
    if not fits:
        return layout
    error, gaps = min(fits, key=lambda fit: fit[0])
    if error > 0.05 * layout.sizes.min():
        return layout
    matrices = layout.matrices.copy()
    group = connected_components(len(centres), [seam.frames for seam in layout.seams])
    for index in layout.unmatched:  # frames that match each other move together
        matrices[index, :2, 2] += gaps[group == group[index]].mean(axis=0)
    return layout._replace(matrices=matrices, hint_error=error)


def _anchored(layout: Layout) -> Layout:
    """At the frames' mean scale, from the top left one, whatever order they came in."""
    scale = np.mean([scale_of(matrix) for matrix in layout.matrices[layout.matched]])
    matrices = similarity(float(1 / scale)) @ layout.matrices
    origins = matrices[layout.matched, :2, 2]
    return layout._replace(matrices=translation(-origins[origins.sum(axis=1).argmin()]) @ matrices)
