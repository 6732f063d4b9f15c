"""Samples without truth, for estimators that need none."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from specflow.api.raster import Raster
from specflow.api.scenes import Scene
from specflow.arrays import Array
from specflow.errors import InputError
from specflow.learning.compatibility import shared_bands
from specflow.learning.samples import Samples
from specflow.raster.window import Window
from specflow.threads import parallel_map

_PLACES = 32  # along each axis
_PATCH = 3


def sample_evenly(scenes: Sequence[Scene]) -> Samples:
    """The valid pixels of small patches on an even grid over each scene: up to 9,216 a scene."""
    rasters = [scene.open() for scene in scenes]
    named = [(s.name, raster.spec.signature) for s, raster in zip(scenes, rasters, strict=True)]
    signature, orders = shared_bands(named)
    parts = []
    for raster, order in zip(rasters, orders, strict=True):
        tops, lefts = (_starts(side) for side in raster.spec.window.shape)
        raster.prepare()  # first passes run once, before the threads start
        parts += [row[order] for row in parallel_map(partial(_row, raster, lefts), tops)]
    values = np.hstack(parts).T
    if not len(valid := values[np.isfinite(values).all(axis=1)]):
        raise InputError("every pixel that was tried is nodata; mark where to sample with --labels")
    files = tuple(path for raster in rasters for path in raster.files)
    return Samples(values=valid, signature=signature, files=files)


def _starts(side: int) -> list[int]:
    patches = -(-side // _PATCH)
    places = np.linspace(0, patches - 1, min(patches, _PLACES)).round().astype(int)
    return [_PATCH * int(place) for place in places]


def _row(raster: Raster, lefts: list[int], top: int) -> Array:
    windows = (Window(top, left, _PATCH, _PATCH).intersect(raster.spec.window) for left in lefts)
    blocks = (raster.read(window, decode=True) for window in windows)
    return np.hstack([block.reshape(len(block), -1) for block in blocks])
