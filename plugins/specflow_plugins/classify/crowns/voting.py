"""A class or numbers for each object in one scene, from its pixels or from their mean."""

from typing import NamedTuple

import numpy as np

import specflow as sf
from specflow.engine import parallel_map
from specflow.learning import Image
from specflow.vector import ObjectScan, Pixels


class ObjectClasses(NamedTuple):
    """For the objects that have pixels: a class index and a confidence, which may be NaN."""

    objects: sf.Array
    classes: sf.Array
    confidence: sf.Array
    outside: sf.Array
    """How many of the spectra that the model saw lay outside its training range."""
    spectra: sf.Array
    numbers: sf.Array | None = None
    """(objects, targets), from a model of numbers; its objects all have the class 0."""


def _predict(
    scan: ObjectScan, model: sf.TrainedModel, pixels: Pixels, layer: str = "prediction"
) -> sf.Array:
    if not model.sees_neighbours:
        return model.predict_pixels(pixels.values, layer)
    rows, columns = np.divmod(pixels.places, scan.recipe.spec.width)
    return model.predict_at(Image(scan.recipe, scan.order), rows, columns, layer)


def numbers(scan: ObjectScan, model: sf.TrainedModel, *, of_means: bool) -> ObjectClasses:
    """The numbers for each object's mean spectrum, or the mean of its pixels' own."""

    def with_outside(pixels: Pixels) -> sf.Array:
        return np.vstack([_predict(scan, model, pixels), model.outside(pixels.values)])

    if of_means:
        objects, means = scan.means(lambda pixels: pixels.values, len(model.inputs.bands))
        found, outside = model.predict_pixels(means.T).T, model.outside(means.T)
        spectra: sf.Array = np.ones(len(objects))
    else:
        objects, means = scan.means(with_outside, len(model.output.bands) + 1)
        found, spectra = means[:, :-1], scan.used[objects]
        outside = means[:, -1] * spectra
    classes, confidence = np.zeros(len(objects), int), np.full(len(objects), np.nan)
    return ObjectClasses(objects, classes, confidence, outside, spectra, found)


def by_votes(scan: ObjectScan, model: sf.TrainedModel) -> ObjectClasses:
    """The class of most pixels, or the first of those that tie; the confidence is its share."""
    class_count = len(model.output.classes)

    def count(pixels: Pixels) -> tuple[sf.Array, sf.Array, sf.Array]:
        found = _predict(scan, model, pixels)[0].astype(np.int32)
        pairs, votes = np.unique(pixels.owners * class_count + found, return_counts=True)
        return pairs, votes, pixels.owners[model.outside(pixels.values)]

    def add(result: tuple[sf.Array, sf.Array, sf.Array]) -> None:
        block_pairs.append(result[0])
        block_votes.append(result[1])
        np.add.at(outside, result[2], 1)

    block_pairs, block_votes = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    outside = np.zeros_like(scan.used)
    scan.each(count, add)
    pairs, which = np.unique(np.concatenate(block_pairs), return_inverse=True)
    votes = np.bincount(which, np.concatenate(block_votes))
    owners, classes = np.divmod(pairs, class_count)
    order = np.lexsort((classes, -votes, owners))
    objects, first = np.unique(owners[order], return_index=True)
    winners = order[first]
    shares = votes[winners] / scan.used[objects]
    return ObjectClasses(objects, classes[winners], shares, outside[objects], scan.used[objects])


def by_means(scan: ObjectScan, model: sf.TrainedModel, workers: int | None) -> ObjectClasses:
    """The class of the mean spectrum, with the model's own confidence if it has one."""
    objects, means = scan.means(lambda pixels: pixels.values, len(model.inputs.bands))
    batches = np.array_split(means, len(means) // 4096 + 1)
    found = parallel_map(lambda x: model.predict_pixels(x.T, dtype=np.int32)[0], batches, workers)
    confidence = np.full(len(objects), np.nan)
    if "confidence" in model.layers:
        confidence = model.predict(means, "confidence", workers=workers)[:, 0]
    outside = model.outside(means.T)
    return ObjectClasses(objects, np.concatenate(found), confidence, outside, np.ones(len(objects)))


def probabilities(scan: ObjectScan, model: sf.TrainedModel, *, of_means: bool) -> sf.Array:
    """(objects, classes): those of each object's mean spectrum, or the mean of its pixels' own."""
    if of_means:
        means = scan.means(lambda pixels: pixels.values, len(model.inputs.bands))[1]
        return model.predict(means, "probabilities")
    count = len(model.output.classes)
    return scan.means(lambda pixels: _predict(scan, model, pixels, "probabilities"), count)[1]


def mean_confidence(scan: ObjectScan, model: sf.TrainedModel) -> sf.Array:
    """The model's own confidence in each object's pixels; NaN if it has none."""
    if "confidence" not in model.layers:
        return np.full(np.count_nonzero(scan.used), np.nan)
    return scan.means(lambda pixels: _predict(scan, model, pixels, "confidence"), 1)[1][:, 0]
