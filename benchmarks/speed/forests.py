"""Forests of 100 trees, in memory and from file to file. Peers are timed on part of the pixels."""

import numpy as np
import rasterio
from sklearn.ensemble import RandomForestClassifier

import specflow as sf
from benchmarks import scenes
from benchmarks.harness import THREADS, Timing, specflow, timed

SIDES = {"smoke": 200, "small": 1000, "large": 5000}
DEPTHS = {"shallow": 8, "deep": None}
PART = 500_000


def intelex_rate(settings, x, labels, pixels):
    """It runs only a forest that it has grown itself, so this one has the same settings."""
    try:
        import daal4py
        from sklearnex.ensemble import RandomForestClassifier as IntelForest
    except ImportError:
        return {}
    daal4py.daalinit(THREADS)
    forest = IntelForest(**settings).fit(x, labels)
    return {"intelex": len(pixels) / timed(lambda: forest.predict(pixels), repeats=2)[0]}


def case(name, depth, x, labels, side, folder):
    settings = {"max_depth": depth, "random_state": 0, "n_jobs": THREADS}
    forest = RandomForestClassifier(**settings).fit(x, labels)
    with rasterio.open(folder / "in.tif") as file:
        top = file.read(window=((0, min(side, PART // side)), (0, side)))
    pixels = np.ascontiguousarray(top.reshape(len(top), -1).T, np.float32)
    rates = intelex_rate(settings, x, labels, pixels)
    seconds, _ = timed(lambda: forest.predict(pixels[: PART // 5]))
    rates["scikit-learn"] = len(pixels[: PART // 5]) / seconds
    # On several threads, scikit-learn adds the trees in any order, which can turn a tie.
    expected = forest.set_params(n_jobs=1).predict(pixels[: PART // 5])

    def peers(count):
        return {peer: count / rate for peer, rate in rates.items()}

    nodes = np.mean([tree.tree_.node_count for tree in forest.estimators_])
    job, model = f"{name} forest, {nodes:.0f} nodes a tree", sf.from_sklearn(forest)
    seconds, found = timed(lambda: model.predict(pixels, workers=THREADS), 3)
    assert np.array_equal(found[: len(expected)], expected)
    yield Timing(f"{job}: {len(pixels) / 1e6:.2g} Mpx in Python", seconds, peers(len(pixels)))

    model.save(folder / "forest.npz", overwrite=True)
    line = f"run in.tif -o out.tif --overwrite --workers {THREADS} ! predict --model forest.npz"
    seconds, peak = specflow(line, folder)
    assert np.array_equal(sf.open(folder / "out.tif").read().ravel()[: len(expected)], expected)
    note = f"{peak / 1e6:.0f} MB; the peers' times leave out starting, reading and writing"
    yield Timing(f"{job}: {side * side / 1e6:.3g} Mpx, file to file", seconds, peers(side**2), note)


def compare(folder, size):
    spectra, crops, _ = scenes.indian_pines()
    library, side, noise = spectra[:, 5::20], SIDES[size], {"shading": 0.01, "noise": 0.002}
    count = 500 if size == "smoke" else 5000
    x, chosen = scenes.noisy_pixels(library, count, np.random.default_rng(0), **noise)
    scenes.write_scene(folder / "in.tif", library, side, side, **noise)
    for name, depth in DEPTHS.items():
        yield from case(name, depth, x.astype(np.float32), crops[chosen], side, folder)
