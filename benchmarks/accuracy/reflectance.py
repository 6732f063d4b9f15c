"""Accuracy of `kernel-ridge`: `python -m benchmarks.accuracy.reflectance [CASE...]`.

The spectra are measured. The responses are simulated, except for the Pantone pairs.
"""

import sys

import numpy as np

import specflow as sf
from benchmarks.accuracy import reflectance_data as data
from benchmarks.harness import data_folder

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
    "--select-by rmse": {"select_by": "rmse"},
    "default": {},
}
ON_A_CHART = {
    "linear": {"kernel": "linear"},
    "gaussian": {"kernel": "gaussian"},
    "gaussian (logit)": {"kernel": "gaussian", "logit": True},
    "--select-by rmse": {"select_by": "rmse"},
    "--select-by de2000": {"select_by": "de2000"},
    "default": {},
}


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


def pantone_scores(folder, options):
    """Mean RMSE and CIEDE2000 on the published test half."""
    model = sf.train("kernel-ridge", *data.pantone(folder, "train"), wavelengths=BY_10, **options)
    figures = sf.evaluate(model, *data.pantone(folder, "test")).figures()
    return figures["rmse"]["mean"], figures["de2000"]["mean"]


def show(title, header, models, scores, repeats):
    rows = [
        [name, *(f"{v:#.3g}" for v in np.mean([scores(options, i) for i in range(repeats)], 0))]
        for name, options in models.items()
    ]
    print(title, sf.Grid(["model", *header], rows), sep="\n", end="\n\n", flush=True)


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


if __name__ == "__main__":
    cases = {case.__name__: case for case in (munsell, paints, pantone)}
    if not cases.keys() >= set(sys.argv[1:]):
        sys.exit(f"choose from {', '.join(cases)}")
    for name in sys.argv[1:] or cases:
        cases[name](data_folder())
