"""Choosing an SVM's gamma and C, beside GridSearchCV on the same grid, folds and threads."""

from functools import partial

import joblib
import numpy as np
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import specflow as sf
from benchmarks.harness import THREADS, Timing, specflow, timed
from benchmarks.scenes import indian_pines, through_ads40, tree_crowns
from specflow.raster import bands_named

COSTS = [1, 10, 100, 1000]
WIDTHS = np.array([1 / 16, 1 / 4, 1, 4])
MOST_SAMPLES = {"smoke": 150, "small": 600, "large": 2000}


def peers():
    """Each peer's name, its classifier, and the threads of the search around it."""
    yield "GridSearchCV", SVC(), THREADS
    try:
        from sklearnex.svm import SVC as IntelSVC
    except ImportError:
        return
    yield "GridSearchCV with scikit-learn-intelex", IntelSVC(n_jobs=THREADS), 1


def search(classifier, threads, samples, grid, folds):
    """libsvm frees the GIL, so threads spare the peer the start of worker processes."""
    with joblib.parallel_config("threading"):
        found = GridSearchCV(classifier, grid, cv=folds, n_jobs=threads)
        return found.fit(StandardScaler().fit_transform(samples.values), samples.labels)


def race(folder, job, values, labels, size):
    order = np.random.default_rng(0).permutation(len(labels))
    train, test = np.split(order, [min(MOST_SAMPLES[size], len(order) * 4 // 5)])
    bands = bands_named(f"b{band}" for band in range(values.shape[1]))
    samples = sf.Samples(values=values[train], labels=labels[train], signature=sf.Signature(bands))
    grid = {"C": COSTS, "gamma": (WIDTHS / len(bands)).tolist()}
    folds = sf.make_folds(samples, 5)

    def ours():
        return sf.train("svm", samples, tuning_samples=len(samples), **grid)

    ours()  # compiles
    seconds, model = timed(ours)
    times, scaled = {}, StandardScaler().fit(samples.values).transform(values[test])
    for name, *peer in peers():
        times[name], found = timed(partial(search, *peer, samples, grid, folds))
    note = (
        f"held-out accuracy {np.mean(model.predict(values[test]) == labels[test]):.1%}, "
        f"theirs {found.score(scaled, labels[test]):.1%}; ours also calibrates"
    )
    job = f"tune {len(COSTS)} C x {len(WIDTHS)} gamma, 5 folds, {len(samples):,} {job}"
    yield Timing(job, seconds, times, note)

    header = ",".join([*(band.name for band in bands), "class"])
    table = np.column_stack([samples.values, samples.labels])
    np.savetxt(folder / "samples.csv", table, "%.10g", ",", header=header, comments="")
    lists = " ".join(f"--{name} {','.join(map(str, each))}" for name, each in grid.items())
    line = f"train svm samples.csv --field class {lists} --tuning-samples {len(samples)}"
    seconds, _ = specflow(f"{line} --folds 0 -o svm.npz --overwrite", folder)
    yield Timing(f"{job}: command line", seconds, note="with start-up and reading")


def compare(folder, size):
    yield from race(folder, "Indian Pines pixels of 200 bands", *indian_pines()[:2], size)
    spectra, species, wavelengths = tree_crowns()
    yield from race(folder, "crowns of 4 bands", through_ads40(spectra, wavelengths), species, size)
