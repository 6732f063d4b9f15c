"""Roughly how two images of one scene lie, whatever their scales and whichever way is up."""

import numpy as np

import specflow as sf
from specflow.engine import parallel_map
from specflow_plugins.artwork.correlation import Correlator, Peak, texture
from specflow_plugins.artwork.matrices import bounds, similarity, translation
from specflow_plugins.artwork.reduced import Reduced, resampled

_SIDE = 48  # pixels, of the image that shows less; the steps below move its edge by under one
_WIDER = 1.05 ** np.arange(34)  # the other shows up to five times its width
_TURNS = [quarter + slight for quarter in (0, 90, 180, 270) for slight in (0, -3.5, 3.5)]
_CANDIDATES = 3

Sketch = tuple[sf.Array, sf.Array]
"""An image's texture, and the matrix from the image's pixels to the texture's."""


def rough_matrices(reference: sf.Raster, other: sf.Raster) -> list[sf.Array]:
    """The likeliest matrices from the reference's pixels to the other's, the best first."""
    first, second = (
        Reduced(image, max(int(_side(image) / (_SIDE * _WIDER[-1])), 1), most_bands=1).loaded()
        for image in (reference, other)
    )
    found = _part_in_whole(first, second)
    found += [(score, np.linalg.inv(matrix)) for score, matrix in _part_in_whole(second, first)]
    return [matrix for _, matrix in sorted(found, key=lambda each: -each[0])[:_CANDIDATES]]


def _part_in_whole(part: Reduced, whole: Reduced) -> list[tuple[float, sf.Array]]:
    turned = [_sketch(part, _SIDE, degrees) for degrees in _TURNS]

    def compare(one: Sketch, other: Sketch) -> tuple[Peak, sf.Array]:
        shapes = one[0].shape, other[0].shape
        correlator = Correlator(*shapes, least_overlap=0.5)
        scores = correlator.scores(
            correlator.spectrum(one[0]), correlator.spectrum(other[0]), shapes
        )
        # What is dark in one image may be light in the other.
        peak = correlator.peak(np.abs(scores), shapes)
        return peak, np.linalg.inv(other[1]) @ translation(peak.shift) @ one[1]

    def at_width(wider: float) -> list[tuple[Peak, sf.Array]]:
        sketch = _sketch(whole, _SIDE * wider, 0)
        return [compare(each, sketch) for each in turned]

    found = (each for some in parallel_map(at_width, _WIDER.tolist()) for each in some)
    return [(peak.score, matrix) for peak, matrix in found if peak.is_convincing]


def _side(image: sf.Raster) -> float:
    return float(np.sqrt(image.spec.window.pixels))


def _sketch(image: Reduced, side: float, degrees: float) -> Sketch:
    matrix = similarity(side / _side(image.image), degrees)
    box = bounds(matrix, image.image.spec.window)
    matrix = translation((-box.left, -box.top)) @ matrix
    binning = max(int(_side(image.image) / image.factor / side), 1)
    back = np.linalg.inv(matrix @ similarity(image.factor * binning))
    pixels = image.binned(binning)
    return texture(resampled(pixels, back, sf.Window(0, 0, *box.shape))[0]), matrix
