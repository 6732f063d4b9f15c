"""Four-band strips through the model that `train svm` picks, beside intelex on a plain SVC."""

import os

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import specflow as sf
from benchmarks import scenes
from benchmarks.harness import THREADS, Timing, specflow
from benchmarks.speed.svm_prediction import intelex_rates
from specflow.kernels import class_probabilities, pair_winners

SIDES = {"smoke": 200, "small": 1000, "large": 10_000}
OVERLAPPING_CROPS = 2, 10, 11  # maize without tillage, and soybeans without and with little


def strip(name, library, classes, samples, side, folder, **noise):
    x, chosen = scenes.noisy_pixels(library, samples, np.random.default_rng(0), **noise)
    x, labels = x.astype(float), classes[chosen]
    scenes.write_scene(folder / "in.tif", library, side, side, **noise)
    os.sync()  # or writing the scene out to the disk would take a core from the first runs
    top = sf.Window(0, 0, min(side, 500_000 // side), side)
    pixels = sf.open(folder / "in.tif").read(top).reshape(4, -1)
    plain = make_pipeline(StandardScaler(), SVC(gamma=0.25, C=100)).fit(x, labels)
    rates = intelex_rates(plain, x, labels, pixels.T.astype(float))
    peers = {peer: side**2 / rate for peer, rate in rates.items()}

    def run(layers):
        line = f"run in.tif -o out.tif --overwrite --workers {THREADS} ! predict --model svm.npz"
        seconds, peak = min(specflow(f"{line} --layers {layers}", folder) for _ in range(2))
        return seconds, f"{peak / 1e6:.0f} MB", sf.open(folder / "out.tif").read(top).ravel()

    models = {"SVC(γ 0.25, C 100)": sf.from_sklearn(plain), "default": sf.train("svm", x, labels)}
    for kind, trained in models.items():
        trained.save(folder / "svm.npz", overwrite=True)
        seconds, note, written = run("prediction")
        decisions = trained.model.decisions(pixels)
        winners = pair_winners(decisions, len(trained.labels))
        assert np.array_equal(written, trained.labels[winners])
        job = f"{name}, {kind}, {len(trained.model.expansion.centres)} vectors"
        yield Timing(f"{job}: {side**2 / 1e6:.3g} Mpx", seconds, peers, note)

    slower, note, written = run("confidence")
    exact = class_probabilities(trained.model.slope * decisions, len(trained.labels))
    error = np.abs(written - exact[winners, np.arange(len(winners))]).max()
    assert error < 1e-4
    yield Timing(
        "Its confidence", slower, note=f"{slower / seconds:.2f}x; {note}; off by {error:.0e}"
    )


def compare(folder, size):
    side, share = SIDES[size], 0.2 if size == "smoke" else 1
    spectra, species, wavelengths = scenes.tree_crowns()
    crowns = scenes.through_ads40(spectra, wavelengths)
    yield from strip("Three species", crowns, species, int(3400 * share), side, folder)
    spectra, crops, wavelengths = scenes.indian_pines()
    kept = np.isin(crops, OVERLAPPING_CROPS)
    fields, quiet = (
        scenes.through_ads40(spectra, wavelengths)[kept],
        {"shading": 0.01, "noise": 0.002},
    )
    yield from strip("Three crops", fields, crops[kept], int(2700 * share), side, folder, **quiet)
