"""Default `specflow train svm` on many polygons and on many classes, beside an earlier release.

Set SPECFLOW_EARLIER to the `specflow` command of that release, in an environment of its own. The
scenes are simulated from Indian Pines. Each model is also scored on a second scene.
"""

import json
import os
import subprocess
import sys

import numpy as np
import pyogrio.raw
import rasterio
import shapely

from benchmarks.harness import Timing, process
from benchmarks.scenes import GRID, indian_pines

OURS = sys.executable, "-m", "specflow"
CASES = {  # polygons of three classes; the number of many classes, which have 20 polygons each
    "smoke": (100, 5),
    "small": (2500, 20),
    "large": (10_000, 50),
}


def overlapping_crops(count, rng):
    """Spectra of four bands, each between two real pixels of its crop."""
    spectra, labels, _ = indian_pines()
    crops = rng.choice([2, 10, 11], count)
    pairs = np.array([rng.choice(np.flatnonzero(labels == crop), 2) for crop in crops])
    first, second = spectra[:, [5, 16, 28, 45]][pairs.T]
    return first + 0.3 * rng.random((count, 1)) * (second - first), crops


def many_classes(count, rng):
    """Spectra of ten bands, about one real pixel for each class."""
    centres = np.random.default_rng(0).permutation(indian_pines()[0][:, 5::20])[:count]
    labels = np.arange(20 * count) % count
    return centres[labels] * rng.normal(1, 0.01, (len(labels), 10)), labels + 1


def write_squares(stem, spectra, labels, side, rng):
    """An image of squares, one for each spectrum, and their polygons."""
    rows, columns = np.divmod(np.arange(len(labels)), 100)
    image = np.zeros((rows[-1] + 1, 100, spectra.shape[1]))
    image[rows, columns] = spectra
    image = image.transpose(2, 0, 1).repeat(side, 1).repeat(side, 2)
    image *= rng.normal(1, 0.01, image.shape)
    layout = dict(zip(("count", "height", "width"), image.shape, strict=True)) | GRID
    with rasterio.open(f"{stem}.tif", "w", dtype="uint16", photometric="minisblack", **layout) as f:
        f.write(image.astype(np.uint16))
    corners = (GRID["transform"] * (side * (columns + k), side * (rows + k)) for k in (0, 1))
    wkb = shapely.to_wkb(shapely.box(*next(corners), *next(corners)))
    pyogrio.raw.write(
        f"{stem}.gpkg", wkb, [labels], ["kind"], crs=GRID["crs"], geometry_type="Polygon"
    )


def train_and_score(command, folder, name, folds):
    """The seconds of `train`, with any nested score, and the model's accuracy on other pixels."""

    def scene(stem):
        return f"{stem}.tif", "--labels", f"{stem}.gpkg", "--field", "kind"

    train = *command, "train", "svm", "-o", "svm.npz", "--overwrite", "--folds", folds
    process(*train, *scene("tiny"), cwd=folder)  # fills the compiler's cache
    seconds, _ = process(*train, *scene(name), cwd=folder)
    words = *command, "evaluate", "svm.npz", *scene(f"{name}-test"), "--json"
    scored = subprocess.run(words, cwd=folder, capture_output=True, check=True)
    return seconds, json.loads(scored.stdout)["accuracy"]


def compare(folder, size):
    (polygons, classes), rng = CASES[size], np.random.default_rng(1)
    write_squares(folder / "tiny", *overlapping_crops(30, rng), 2, rng)
    # A score repeats the fit in each fold, which for many classes took the earlier release minutes.
    for name, job, make, count, side, folds in (
        ("crops", f"{polygons:,} polygons of 3 classes", overlapping_crops, polygons, 4, "5"),
        ("many", f"{classes} classes, --folds 0", many_classes, classes, 8, "0"),
    ):
        for stem in (name, f"{name}-test"):
            write_squares(folder / stem, *make(count, rng), side, rng)
        seconds, accuracy = train_and_score(OURS, folder, name, folds)
        peers, note = {}, f"{accuracy:.1%} right on another scene"
        if earlier := os.environ.get("SPECFLOW_EARLIER"):
            peers["the earlier release"], theirs = train_and_score([earlier], folder, name, folds)
            note += f" (earlier: {theirs:.1%})"
        yield Timing(f"train svm, {job}", seconds, peers, note)
