"""Sensitivity estimation on real cameras' curves, from simulated responses to a ColorChecker.

python -m benchmarks.accuracy.sensitivity [table1|cameras|rawtoaces|tuning]...

The default method's priors were chosen on every fourth rawtoaces camera (`tuning`) alone.
"""

import sys
import warnings

import numpy as np
from scipy.io import loadmat

import specflow as sf
from benchmarks.harness import data_folder
from specflow.report import DataTable
from specflow_plugins.sensors import model_selection
from specflow_plugins.sensors.problem import Problem, design_matrix

GRID = np.arange(400.0, 701, 2)
LEVELS = (60, 43)
CRITERIA = ("gcv", "bic", "fpe", "fpevap")
PAPER = {  # efficiency, order error and peak error: the averages, then the maxima
    "gcv": (2.73, -1.33, 1.00, 6.37, 2, 9),
    "bic": (1.60, -0.83, 0.67, 2.50, 2, 11),
    "fpe": (2.01, -1.00, 1.00, 3.79, 2, 10),
    "fpevap": (2.41, -0.67, 1.33, 3.79, 2, 10),
}


def chart():
    return sf.read_spectra(data_folder() / "charts/cc24_ref.cie")


def paper_cameras():
    folder = data_folder() / "sensors"
    sony = np.loadtxt(folder / "sonydxc930.csv", delimiter=",", skiprows=1)
    kodak = np.asarray(loadmat(folder / "T_DCS200.mat")["T_DCS200"], float)
    return {
        "Sony DXC-930": sf.SpectralTable(sony[:, 1], sony[:, 2:].T).at(GRID).values,
        "Kodak DCS200": sf.SpectralTable(np.arange(380, 781, 5), kodak).at(GRID).values,
    }


def rawtoaces_cameras(tuning):
    files = sorted((data_folder() / "sensors/rawtoaces").glob("*.json"))
    kept = [file for index, file in enumerate(files) if (index % 4 == 0) == tuning]
    return [sf.read_spectra(file, reflectance=False).at(GRID).values for file in kept]


def responses(curves, snr, noise, seed):
    """Under D65. Constant noise has the given ratio to each channel's RMS response."""
    lit = chart().at(GRID).values * sf.load_light("D65").at(GRID).values
    clean = lit @ curves.T
    size = clean if noise == "proportional" else np.sqrt((clean**2).mean(axis=0))
    return clean + size * 10 ** (-snr / 20) * np.random.default_rng(seed).normal(size=clean.shape)


def estimate(values, **options):
    return sf.sensitivity(values, spectra=chart(), illuminant="D65", wavelengths=GRID, **options)


def by_pca(values):
    """colour-science's method, with its own basis."""
    colour = sf.colour_science()
    shape = colour.recovery.SPECTRAL_SHAPE_BASIS_FUNCTIONS_DYER2017
    patches = chart().at(shape.wavelengths)
    found = colour.recovery.RGB_to_msds_camera_sensitivities_Jiang2013(
        values,
        colour.SDS_ILLUMINANTS["D65"].copy().align(shape),
        colour.MultiSpectralDistributions(patches.values.T, patches.wavelengths),
        shape=shape,
    )
    return sf.SpectralTable(found.wavelengths, found.values.T).at(GRID).values


def best_scale(found, truth):
    """The factor that brings each curve nearest to the truth, since PCA gives no absolute scale."""
    return ((found * truth).sum(axis=1) / (found**2).sum(axis=1))[:, None]


def relative_error(found, truth):
    """The mean over the channels."""
    miss = np.linalg.norm(found * best_scale(found, truth) - truth, axis=1)
    return np.mean(miss / np.linalg.norm(truth, axis=1))


def table1(seeds=3):
    design = design_matrix(chart(), sf.load_light("D65"), GRID)
    header = ["", "efficiency", "order", "peak", "max efficiency", "max order", "max peak"]
    rows = [[f"{name.upper()}, the paper", *PAPER[name]] for name in CRITERIA]
    for snr in LEVELS:
        found = {name: [] for name in CRITERIA}
        for curves in paper_cameras().values():
            for seed in range(seeds):
                values = responses(curves, snr, "constant", seed)
                for truth, channel in zip(curves, values.T, strict=True):
                    problem = Problem.of(GRID, design, channel, len(channel))
                    fits = model_selection.fourier_candidates(problem, None, None)
                    unit = problem.unit * (GRID[1] - GRID[0])  # the responses are plain sums
                    errors = [np.sum((fit.curve * unit - truth) ** 2) for fit in fits]
                    best = fits[np.argmin(errors)]
                    for name in CRITERIA:
                        index = np.argmin([fit.score(name) for fit in fits])
                        shift = GRID[fits[index].curve.argmax()] - GRID[best.curve.argmax()]
                        ratio = errors[index] / min(errors)
                        found[name].append((ratio, fits[index].order - best.order, shift))
        for name, cases in found.items():
            figures = (*np.mean(cases, axis=0), *np.abs(cases).max(axis=0))
            rows.append([f"{name.upper()}, {snr} dB", *(f"{each:.2f}" for each in figures)])
    print(f"Table 1: two cameras, constant noise, {seeds} draws; peaks in nm")
    print(DataTable(header, rows))


def compare(title, cameras, seeds, methods):
    """Mean relative L2 errors, and how often the truth is within two standard deviations."""
    cases = [(snr, noise) for snr in LEVELS for noise in ("proportional", "constant")]
    table = {}
    for snr, noise in cases:
        figures = {}
        for number, truth in enumerate(cameras):
            for seed in range(number * seeds, (number + 1) * seeds):
                values = responses(truth, snr, noise, seed)
                ours = estimate(values)
                found = {"default": ours.values, "colour-science PCA": by_pca(values)}
                found |= {name: estimate(values, **each).values for name, each in methods.items()}
                for name, curves in found.items():
                    figures.setdefault(name, []).append(relative_error(curves, truth))
                miss = np.abs(ours.values - truth / best_scale(ours.values, truth))
                figures.setdefault("default: covered", []).append(
                    np.mean(miss <= 2 * ours.deviation)
                )
        means = {name: np.mean(each) for name, each in figures.items()}
        means["default / PCA"] = means["default"] / means["colour-science PCA"]
        for name, mean in means.items():
            table.setdefault(name, [name]).append(f"{mean:.3f}")
    print(f"{title}, {seeds} draws each")
    print(DataTable(["", *(f"{snr} dB {noise}" for snr, noise in cases)], list(table.values())))


def main(parts):
    warnings.simplefilter("ignore")
    methods = {
        f"{method} + {criterion.upper()}": {"method": method, "criterion": criterion}
        for method in ("tikhonov", "fourier")
        for criterion in CRITERIA
    }
    if "table1" in parts:
        table1()
    if "cameras" in parts:
        cameras = paper_cameras()
        compare(" and ".join(cameras), list(cameras.values()), 3, methods)
        compare("Sony DXC-930 alone", [cameras["Sony DXC-930"]], 3, {})
    for part, title in (("rawtoaces", "not used in tuning"), ("tuning", "used in tuning")):
        if part in parts:
            cameras = rawtoaces_cameras(tuning=part == "tuning")
            compare(f"{len(cameras)} rawtoaces cameras {title}", cameras, 1, {})


if __name__ == "__main__":
    main(sys.argv[1:] or ["table1", "cameras", "rawtoaces", "tuning"])
