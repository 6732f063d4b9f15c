"""Accuracy of `kernel-ridge`: `python -m benchmarks.accuracy.reflectance [CASE...]`.

The spectra are measured. The responses are simulated, unless they are of 16 channels or raw.
"""

import sys
from itertools import permutations

import numpy as np

import specflow as sf
from benchmarks.accuracy import reflectance_data as data
from benchmarks.accuracy.artwork import PASSPORT
from benchmarks.harness import data_folder
from specflow.report import DataTable

SNR = 43
BY_5, BY_10 = np.arange(400.0, 701, 5), np.arange(400.0, 701, 10)

# The thesis tunes by 10-fold cross-validation of the RMSE, and keeps 10 principal components.
THESIS = {"select_by": "rmse", "select_folds": 10}
TRANSFORMS = {
    "": {},
    " (logit)": {"logit": True},
    " (PCA)": {"components": 10},
    " (logit+PCA)": {"logit": True, "components": 10},
}
TABLE_4_1 = {
    "linear": {"kernel": "linear", **THESIS},
    **{
        kernel + name: {"kernel": kernel, **options, **THESIS}
        for kernel in ("gaussian", "tps")
        for name, options in TRANSFORMS.items()
    },
    "default": {},
}
ON_A_CHART = {
    "linear": {"kernel": "linear"},
    "gaussian": {"kernel": "gaussian"},
    "gaussian (logit)": {"kernel": "gaussian", "logit": True},
    "default": {},
}
RIVALS = {name: ON_A_CHART[name] for name in ("linear", "gaussian", "default")}
OTHER_CAMERAS = "Canon_EOS_5D_Mark_II", "Fujifilm_GFX_100", "Hasselblad_L2D-20c", "Nikon_D850"


def munsell_scores(folder, options, split):
    """Mean, standard deviation and maximum of the RMSE, and mean CIEDE2000, on 600 other chips."""
    rng, spectra = np.random.default_rng(split), data.munsell(folder, BY_5)
    values = data.responses(spectra, data.camera(folder, "Nikon_D5100", ["D65"], BY_5), SNR, rng)
    train, test = np.split(rng.permutation(len(spectra)), [669])
    model = sf.train("kernel-ridge", values[train], spectra[train], wavelengths=BY_5, **options)
    scores = sf.evaluate(model, values[test], spectra[test], score_illuminants="D65").scores
    rmse = scores.rmse
    return rmse.mean(), rmse.std(), rmse.max(), scores.figures()["de2000"]["mean"]


def paint_scores(folder, options, seed, lights=("D50",)):
    """Mean RMSE and CIEDE2000 on the paints, and CIEDE2000 with twice the light on them."""
    rng, camera = np.random.default_rng(seed), data.camera(folder, "Sony_ILCE-7RM3", lights, BY_10)
    chart, paints = data.colorchecker_sg(folder, BY_10), data.paints(folder, BY_10)
    seen, values = (data.responses(spectra, camera, SNR, rng) for spectra in (chart, paints))
    model = sf.train("kernel-ridge", seen, chart, wavelengths=BY_10, **options)
    same, brighter = (sf.evaluate(model, k * values, k * paints).figures() for k in (1, 2))
    return same["rmse"]["mean"], same["de2000"]["mean"], brighter["de2000"]["mean"]


def transfer_scores(options, train, test):
    """Mean RMSE and CIEDE2000 of a model of one set of (responses, spectra) on another."""
    model = sf.train("kernel-ridge", *train, wavelengths=BY_10, **options)
    figures = sf.evaluate(model, *test).figures()
    return figures["rmse"]["mean"], figures["de2000"]["mean"]


def pantone_scores(folder, options):
    return transfer_scores(options, data.pantone(folder, "train"), data.pantone(folder, "test"))


def raw_shot_scores(folder, options, folds=24):
    """Held-out mean CIEDE2000 of a chart's patches, and of pixels drawn with their variance."""
    shot, reference = folder / "frames/colorchart.dng", folder / "charts/cc24_ref.cie"
    chart = sf.sample(shot, spectra=reference, **PASSPORT)
    rng, errors = np.random.default_rng(0), []
    for seen, held in sf.make_folds(chart, folds):
        model, drawn = sf.train("kernel-ridge", chart.take(seen), **options), np.repeat(held, 400)
        pixels = rng.normal(chart.values[drawn], np.sqrt(chart.variance[drawn]))
        tests = (chart.values[held], chart.targets[held]), (pixels, chart.targets[drawn])
        errors.append([sf.evaluate(model, *test).figures()["de2000"]["mean"] for test in tests])
    return np.mean(errors, axis=0)


def show(title, header, models, scores, repeats):
    rows = [
        [name, *(f"{v:#.3g}" for v in np.mean([scores(options, i) for i in range(repeats)], 0))]
        for name, options in models.items()
    ]
    print(title, DataTable(["model", *header], rows), sep="\n", end="\n\n", flush=True)


def munsell(folder):
    show(
        "Table 4.1: Munsell, 669 training chips, ten splits; Nikon D5100 under D65, simulated",
        ["mean RMSE", "std", "max", "CIEDE2000"],
        TABLE_4_1,
        lambda options, split: munsell_scores(folder, options, split),
        repeats=10,
    )


def paints(folder):
    for lights in (["D50"], ["D65", "A"]):
        show(
            f"ColorChecker SG to paints, five draws of noise; Sony ILCE-7RM3 under "
            f"{' and '.join(lights)}, simulated",
            ["mean RMSE", "CIEDE2000", "one stop brighter"],
            ON_A_CHART,
            lambda options, seed, lights=lights: paint_scores(folder, options, seed, lights),
            repeats=5,
        )


def pantone(folder):
    show(
        "Pantone, measured by a 16-channel camera",
        ["mean RMSE", "CIEDE2000"],
        {"least squares": {"kernel": "linear", "sigma2": 1e-9}, **ON_A_CHART},
        lambda options, _: pantone_scores(folder, options),
        repeats=1,
    )


def raw(folder):
    cube_roots = {"kernel": "gaussian", "power": 1 / 3}
    show(
        "A raw shot of a ColorChecker Passport, leaving out each patch",
        ["CIEDE2000 of patches", "of pixels"],
        {
            f"{name}, --pixel-noise {share}": options | {"pixel_noise": share}
            for name, options in {"default": {}, "gaussian on cube roots": cube_roots}.items()
            for share in (0, 0.5, 1)
        },
        lambda options, _: raw_shot_scores(folder, options),
        repeats=1,
    )


def unseen(folder):
    """Other materials and cameras. Only halves of the 16-channel cotton shaped the default."""
    chart, prints = data.colorchecker_sg(folder, BY_10), data.agfa(folder)
    textiles = {name: data.textile(folder, name) for name in ("cotton", "poly")}
    cotton, poly = (spectra for _, spectra in textiles.values())

    def simulated(*sets):
        for seed, name in enumerate(OTHER_CAMERAS, start=100):
            rng, camera = np.random.default_rng(seed), data.camera(folder, name, ["D50"], BY_10)
            yield [(data.responses(spectra, camera, SNR, rng), spectra) for spectra in sets]

    def halves(*sets):
        for values, spectra in sets:
            order = np.random.default_rng(100).permutation(len(values))
            yield from permutations((values[half], spectra[half]) for half in np.split(order, 2))

    cases = {
        "SG to Agfa IT8": simulated(chart, prints),
        "SG to textiles": simulated(chart, np.vstack([cotton, poly])),
        "Agfa IT8 to textiles": simulated(prints, np.vstack([cotton, poly])),
        "Cotton to polyester": simulated(cotton, poly),
        "16 channels, half of a textile to its other half": halves(*textiles.values()),
        "16 channels, one textile to the other": permutations(textiles.values()),
    }
    for title, splits in cases.items():
        pairs = list(splits)
        show(
            title,
            ["mean RMSE", "CIEDE2000"],
            RIVALS,
            lambda options, index, pairs=pairs: transfer_scores(options, *pairs[index]),
            repeats=len(pairs),
        )


if __name__ == "__main__":
    cases = {case.__name__: case for case in (munsell, paints, pantone, raw, unseen)}
    if not cases.keys() >= set(sys.argv[1:]):
        sys.exit(f"choose from {', '.join(cases)}")
    for name in sys.argv[1:] or cases:
        cases[name](data_folder())
