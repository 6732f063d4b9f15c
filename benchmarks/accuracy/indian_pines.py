"""Tables 1 and 2 of Xie, Li and Chai 2015 on Indian Pines, and the same with spatial features.

    python -m benchmarks.accuracy.indian_pines [svc] [ksrc] [spatial] [fields] [--splits 10]

The scene is by Baumgardner, Biehl and Landgrebe 2015 (CC BY 3.0). Every parameter is chosen by
cross-validation within a split's training pixels.
"""

import argparse
import sys
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from tensorly.datasets import load_indian_pines

import specflow as sf
from specflow.report import DataTable

LEAST_PIXELS = 200
TRAINING_SHARE = 0.2

PAPER = {
    "PK-SVC": [49.3, 58.7, 96.4, 39.2, 65.8, 93.6, 62.9, 85.3, 100, 65.8, 72.3, 58.4],
    "GK-SVC": [78.0, 73.6, 99.1, 76.9, 80.5, 97.1, 79.7, 89.8, 99.7, 83.6, 86.0, 80.7],
    "MK-SVC": [78.2, 74.8, 99.3, 78.9, 86.5, 98.2, 81.4, 95.2, 99.8, 85.2, 87.1, 83.5],
    "PK-KSRC": [51.8, 59.6, 96.1, 49.1, 78.5, 93.8, 62.8, 84.7, 100, 67.5, 75.2, 60.7],
    "GK-KSRC": [77.8, 76.4, 99.1, 75.5, 79.0, 97.4, 82.7, 88.7, 100, 83.9, 86.3, 81.1],
    "MK-KSRC": [78.2, 82.3, 99.5, 81.4, 90.4, 98.2, 82.4, 96.4, 100, 85.3, 88.3, 83.5],
}


class Scene(NamedTuple):
    """The labelled pixels of the twelve classes."""

    spectra: sf.Samples
    with_means: sf.Samples
    fields: np.ndarray


def load_scene():
    scene = load_indian_pines()
    labels = np.asarray(scene.ticks[0], int)
    labels[np.bincount(labels.ravel())[labels] < LEAST_PIXELS] = 0
    fields, known = np.zeros_like(labels), labels > 0
    for label in np.unique(labels[known]):
        own = labels == label
        fields[own] = ndimage.label(own, np.ones((3, 3)))[0][own] + fields.max()
    raster = sf.from_array(np.moveaxis(scene.tensor, -1, 0).astype(np.uint16))
    spectra, with_means = (
        sf.Samples(
            values=each.read()[:, known].T, signature=each.spec.signature, labels=labels[known]
        )
        for each in (raster, raster.pipe("local-mean", radius=4))
    )
    return Scene(spectra, with_means, fields[known])


def random_pixels(labels, rng, among=True):
    """A fifth of each class's pixels, as a mask."""
    train = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        own = rng.permutation(np.flatnonzero((labels == label) & among))
        train[own[: round(TRAINING_SHARE * np.sum(labels == label))]] = True
    return train


def split_pixels(scene, rng):
    train = random_pixels(scene.spectra.labels, rng)
    return train, ~train, None


def split_fields(scene, rng):
    """Half of each class's fields are held out. A class with one field is learned, not scored."""
    labels, test = scene.spectra.labels, np.zeros(len(scene.fields), bool)
    for label in np.unique(labels):
        own = rng.permutation(np.unique(scene.fields[labels == label]))
        test |= np.isin(scene.fields, own[: len(own) // 2])
    return random_pixels(labels, rng, ~test), test, scene.fields


def score(scene, samples, split, seeds, estimator, **options):
    """The accuracy (splits, classes) in percent, and how many models had several kernels."""
    accuracies, combined = [], 0
    for seed in seeds:
        train, test, groups = split(scene, np.random.default_rng(seed))
        model = sf.train(estimator, samples.replace(groups=groups).take(train), **options)
        truth = samples.labels[test]
        hits = model.predict(samples.values[test]) == truth
        accuracies.append([100 * hits[truth == label].mean() for label in np.unique(truth)])
        combined += len(model.model.findings.weights) > 1
        print(estimator, options, seed, f"{np.mean(accuracies[-1]):.1f}", file=sys.stderr)
    return np.array(accuracies), combined


def parts(scene):
    """Each table's title, split and rows. A row is a name, samples, an estimator and options."""
    balanced = {"class_weights": "balanced"}  # the score is the mean over classes

    def table(suffix, estimator, ours):
        rows = {
            f"MK-{suffix}": ours,
            f"MK-{suffix}, the paper's bank": {
                "kernel": "gaussian,polynomial",
                "method": "centred",
            },
            f"GK-{suffix} on the signal": {
                "kernel": "gaussian",
                "method": "single",
                "views": "signal",
            },
            f"GK-{suffix}": {"kernel": "gaussian", "method": "single"},
            f"PK-{suffix}": {"kernel": "polynomial", "method": "single"},
        }
        return [(name, scene.spectra, estimator, balanced | own) for name, own in rows.items()]

    spatial = ("MK-SVC with 9 x 9 means", scene.with_means, "mkl", balanced)
    return {
        "svc": ("Table 1: SVC", split_pixels, table("SVC", "mkl", {})),
        # Left to itself, ksrc would often settle on one kernel, and not be the paper's method.
        "ksrc": ("Table 2: KSRC", split_pixels, table("KSRC", "ksrc", {"method": "centred"})),
        "spatial": ("Spatial features, random pixels", split_pixels, [spatial]),
        "fields": (
            "Whole fields held out",
            split_fields,
            [spatial, ("MK-SVC", scene.spectra, "mkl", balanced)],
        ),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", help="svc, ksrc, spatial or fields; by default all")
    parser.add_argument("--splits", type=int, default=10)
    arguments = parser.parse_args()
    scene = load_scene()
    tables = parts(scene)
    if unknown := set(arguments.parts) - set(tables):
        parser.error(f"there is no part {unknown.pop()}")
    for part in arguments.parts or tables:
        title, split, methods = tables[part]
        test = split(scene, np.random.default_rng(0))[1]
        classes = [str(label) for label in np.unique(scene.spectra.labels[test])]
        rows = []
        for name, samples, estimator, options in methods:
            found, combined = score(
                scene, samples, split, range(arguments.splits), estimator, **options
            )
            figures = [found.mean(), found.mean(axis=1).std(), *found.mean(axis=0)]
            rows.append([name, *(f"{each:.1f}" for each in figures), combined])
            if name in PAPER and split is split_pixels:
                rows.append(["  the paper", f"{np.mean(PAPER[name]):.1f}", "", *PAPER[name], ""])
        print(f"\n{title}: accuracy in percent over {arguments.splits} splits")
        print(DataTable(["class", "mean", "sd", *classes, "splits combined"], rows), flush=True)
    print("\nThe paper does not name its classes, and they seem to be in another order.")


if __name__ == "__main__":
    main()
