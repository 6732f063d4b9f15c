"""SVM prediction, in memory and from file to file. Slow peers are timed on part of the pixels."""

import os
import shutil
from itertools import product

import numpy as np
import rasterio
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import specflow as sf
from benchmarks import scenes
from benchmarks.harness import THREADS, Timing, process, specflow, timed
from specflow.engine import parallel_map

SIDES = {"smoke": (200, 60), "small": (1000, 145), "large": (10_000, 1500)}


def cross_validated(x, labels, gammas):
    def model(parameters):
        return make_pipeline(StandardScaler(), SVC(gamma=parameters[0], C=parameters[1]))

    grid = list(product(gammas, [1, 10, 100, 1000]))
    scores = parallel_map(lambda each: cross_val_score(model(each), x, labels, cv=3).mean(), grid)
    return model(grid[np.argmax(scores)]).fit(x, labels)


def scikit_learn_rate(svc, pixels):
    parts = np.array_split(pixels[: 60_000_000 // (svc[-1].support_vectors_.size + 20_000) * 20], 8)
    seconds, labels = timed(lambda: np.concatenate(parallel_map(svc.predict, parts, THREADS)))
    return len(labels) / seconds, labels


def intelex_rates(svc, x, labels, pixels):
    """In both precisions, without the time to scale the pixels. float32 may change some labels."""
    try:
        import daal4py
        from sklearnex.svm import SVC as IntelSVC
    except ImportError:
        return {}
    daal4py.daalinit(THREADS)

    def rate(dtype):
        fitted = IntelSVC(C=svc[-1].C, gamma=svc[-1].gamma)
        fitted.fit(svc[0].transform(x).astype(dtype), labels)
        scaled = svc[0].transform(pixels[: 4_000_000 // len(fitted.classes_) ** 2]).astype(dtype)
        return len(scaled) / timed(lambda: fitted.predict(scaled), repeats=2)[0]

    return {"intelex": rate(np.float64), "intelex in float32": rate(np.float32)}


def write_libsvm(svc, folder):
    """The model and its scaling, as Orfeo ToolBox reads them."""
    scaler, svm = svc
    sign = -1 if len(svm.classes_) == 2 else 1
    header = {
        "svm_type": ["c_svc"],
        "kernel_type": ["rbf"],
        "gamma": [svm.gamma],
        "nr_class": [len(svm.classes_)],
        "total_sv": [len(svm.support_)],
        "rho": -sign * svm.intercept_,
        "label": svm.classes_,
        "nr_sv": svm.n_support_,
    }
    lines = [" ".join([key, *map(str, values)]) for key, values in header.items()] + ["SV"]
    for weights, vector in zip(sign * svm.dual_coef_.T, svm.support_vectors_, strict=True):
        lines.append(" ".join([*map(str, weights), *(f"{i}:{v}" for i, v in enumerate(vector, 1))]))
    (folder / "model.txt").write_text("\n".join(lines) + "\n")
    statistics = "".join(
        f'<Statistic name="{name}">'
        + "".join(f'<StatisticVector value="{value}"/>' for value in values)
        + "</Statistic>"
        for name, values in (("mean", scaler.mean_), ("stddev", scaler.scale_))
    )
    (folder / "scaling.xml").write_text(f"<FeatureStatistics>{statistics}</FeatureStatistics>")


def orfeo_rate(svc, library, side, folder):
    if not shutil.which("otbcli_ImageClassifier"):
        return None
    write_libsvm(svc, folder)
    scenes.write_scene(folder / "part.tif", library, side, side)
    os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = str(THREADS)
    line = "otbcli_ImageClassifier -in part.tif -model model.txt -imstat scaling.xml -out otb.tif"
    seconds, _ = process(*line.split(), cwd=folder)
    ours = sf.open(folder / "part.tif").pipe("predict", model=sf.from_sklearn(svc)).read()
    assert np.mean(sf.open(folder / "otb.tif").read() == ours) > 0.999, "it ran another model"
    return side * side / seconds


def case(name, library, classes, samples, gammas, side, folder, *, orfeo=False, **noise):
    x, chosen = scenes.noisy_pixels(library, samples, np.random.default_rng(0), **noise)
    x, labels = x.astype(float), classes[chosen]
    svc = cross_validated(x, labels, gammas)
    sf.from_sklearn(svc).save(folder / "svm.npz", overwrite=True)
    scenes.write_scene(folder / "in.tif", library, side, side, **noise)
    with rasterio.open(folder / "in.tif") as file:
        top = file.read(
            window=((0, min(side, max(8_000_000 // len(x.T), 150_000) // side)), (0, side))
        )
    pixels = np.ascontiguousarray(top.reshape(len(top), -1).T, float)

    with threadpool_limits(THREADS):
        rates = intelex_rates(svc, x, labels, pixels)
    rates["scikit-learn"], expected = scikit_learn_rate(svc, pixels)
    if orfeo:
        rates["Orfeo ToolBox"] = orfeo_rate(svc, library, min(side, 1000), folder)

    def peers(count):
        return {peer: count / rate for peer, rate in rates.items() if rate}

    svm = svc[-1]
    job = f"SVM, {name}, {len(svm.support_)} vectors, γ {svm.gamma:g}, C {svm.C:g}"
    sf.from_sklearn(svc).predict(pixels)  # loads the compiled code, as the peers' repeat does
    seconds, found = timed(lambda: sf.from_sklearn(svc).predict(pixels, workers=THREADS), 2)
    assert np.array_equal(found[: len(expected)], expected)
    yield Timing(f"{job}: {len(pixels) / 1e6:.2g} Mpx in Python", seconds, peers(len(pixels)))

    line = "run in.tif -o out.tif --overwrite --workers {} ! predict --model svm.npz"
    os.sync()  # or writing the scene out to the disk would take a core from the first runs
    counts = (THREADS, 1) if orfeo or len(x.T) > 4 else (THREADS,)
    turns = np.array([[specflow(line.format(n), folder) for n in counts] for _ in range(3)])
    seconds, peak = np.median(turns[:, 0], axis=0)
    written = sf.open(folder / "out.tif").read().ravel()
    assert np.array_equal(written[: len(expected)], expected)
    last = sf.open(folder / "in.tif").read(sf.Window(side - len(top[0]), 0, len(top[0]), side))
    plain = sf.from_sklearn(svc)
    exact = plain.model._voter.exactly(plain.model.features(last.reshape(len(last), -1)))
    assert np.array_equal(written[-len(exact) :], plain.labels[exact])
    note = f"{side * side / seconds / 1e6:.3g} Mpx/s, {peak / 1e6:.0f} MB"
    if len(counts) > 1:
        note += f"; one worker takes {np.median(turns[:, 1, 0] / turns[:, 0, 0]):.2f}x as long"
    yield Timing(f"{job}: {side * side / 1e6:.3g} Mpx, file to file", seconds, peers(side**2), note)


def compare(folder, size):
    few, many = SIDES[size]
    share = 0.2 if size == "smoke" else 1
    spectra, crops, wavelengths = scenes.indian_pines()
    gammas = [0.00125, 0.005, 0.02]
    quiet = {"shading": 0.01, "noise": 0.002}
    yield from case(
        "200 bands, 12 classes", spectra, crops, int(2000 * share), gammas, many, folder, **quiet
    )
    fields, gammas = scenes.through_ads40(spectra, wavelengths), [0.03125, 0.125, 0.5, 2]
    yield from case(
        "4 bands, 12 classes", fields, crops, int(2000 * share), gammas, few // 2, folder, **quiet
    )
    spectra, species, wavelengths = scenes.tree_crowns()
    crowns, count = scenes.through_ads40(spectra, wavelengths), int(3400 * share)
    yield from case("4 bands, 3 species", crowns, species, count, gammas, few, folder, orfeo=True)
