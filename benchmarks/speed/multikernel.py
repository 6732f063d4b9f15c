"""Five kernels beside one, sparse coding, and the memory that kernel weights take."""

import sys

import numpy as np
from sklearn.decomposition import KernelPCA
from sklearn.linear_model import lars_path_gram
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC

import specflow as sf
from benchmarks import scenes
from benchmarks.harness import THREADS, Timing, process, specflow, timed
from specflow.engine import parallel_map
from specflow_plugins.classify.multikernel.mkl import Mkl

# Training samples, the side of the scene, and samples for the weights.
SIZES = {"smoke": (400, 60, 2000), "small": (2000, 145, 10_000), "large": (2000, 600, 50_000)}
QUIET = {"shading": 0.01, "noise": 0.002}
PEER_PIXELS = 5000
REPEATS = 3
METRICS = {"gaussian": "rbf", "mahalanobis": "rbf", "polynomial": "poly", "linear": "linear"}

WEIGHTS = """
import numpy as np, specflow as sf
rng = np.random.default_rng(0)
labels = rng.integers(4, size={count})
x = rng.normal(size=({count}, 6)) + 4 * rng.normal(size=(4, 6))[labels]
sf.train("mkl", x, labels, kernel="gaussian", gamma=[0.03, 0.1, 0.3, 1, 3], method="centred",
         gamma1=0.1, C=10)
"""


def in_parts(function, pixels):
    parts = np.array_split(pixels, max(len(pixels) // 500, 1))
    seconds, found = timed(lambda: np.concatenate(parallel_map(function, parts, THREADS)), REPEATS)
    return seconds / len(pixels), found


def ours(model, pixels):
    model.predict(pixels[:2000])  # loads the compiled code
    return timed(lambda: model.predict(pixels, workers=THREADS), REPEATS)


def precomputed(model, kernel, x, labels):
    """scikit-learn's SVM on the same kernel: with its own kernel functions, and tuned by hand."""
    features = model.model.features
    rows = features.rows(x)
    svc = SVC(C=model.model.chosen["C"], kernel="precomputed").fit(kernel.gram(rows), labels)

    def plainly(pixels):
        left, gram = features.rows(pixels), 0
        for term, factor in zip(kernel.terms, kernel.factors, strict=True):
            own = list(factor.bands) if factor.bands else slice(None)
            options = {"gamma": factor.gamma, **factor.settled(rows.shape[1])}
            gram += term.weight * pairwise_kernels(
                left[:, own], rows[:, own], METRICS[factor.kernel], filter_params=True, **options
            )
        return svc.predict(gram)

    def by_hand(pixels):
        """Kernels share their distances, and are worked out at the support vectors only."""
        gram = np.zeros((len(pixels), len(rows)))
        gram[:, svc.support_] = kernel.gram(features.rows(pixels), rows[svc.support_])
        return svc.predict(gram)

    return {"scikit-learn": plainly, "scikit-learn, tuned by hand": by_hand}


def learned(x, labels, options):
    """A model and its kernel. Without options, whatever `mkl` chooses."""
    if options:  # a high norm keeps all five kernels in use
        model = sf.train("mkl", x, labels, method="lp-norm", p=8, C=100, **options)
        assert len(model.model.findings.weights) == 5
        return model, model.model.expansion.mixture
    model = sf.train("mkl", x, labels)
    # An expansion keeps a linear kernel as a trend, so the whole sum is asked for again.
    return model, Mkl().combine(sf.Samples(values=x, signature=model.inputs, labels=labels)).mixture


def combinations(name, library, classes, samples, side, folder):
    rng, bands = np.random.default_rng(0), library.shape[1]
    x, chosen = scenes.noisy_pixels(library, samples, rng, **QUIET)
    x, labels = x.astype(float), classes[chosen]
    pixels = scenes.noisy_pixels(library, side * side * (1 if bands > 4 else 4), rng, **QUIET)[0]
    scenes.write_scene(folder / "in.tif", library, side, side, **QUIET)
    gaussians = [f"gaussian(gamma={width / bands})" for width in (1, 0.5, 2, 0.25, 4)]
    polynomials = [f"polynomial(degree={degree},gamma={0.3 / bands})" for degree in (2, 3)]
    banks = {
        "five Gaussians": {"kernel": gaussians},
        "three Gaussians and two polynomials": {"kernel": gaussians[:3] + polynomials},
        "Gaussians on all bands and on four groups": {"kernel": gaussians[0], "band_groups": 4},
        "the default": {},
    }
    single = sf.train("mkl", x, labels, kernel=gaussians[0], C=100)
    alone, _ = ours(single, pixels)
    for bank, options in banks.items():
        model, kernel = learned(x, labels, options)
        seconds, found = ours(model, pixels)
        peers = {}
        for peer, predict in precomputed(model, kernel, x, labels).items():
            each, expected = in_parts(predict, pixels[:PEER_PIXELS])
            assert np.mean(found[: len(expected)] == expected) > 0.995  # two solvers' tolerances
            peers[peer] = each * len(pixels)
        job = f"MKL, {name}, {bank}: {len(pixels) / 1e6:.2g} Mpx"
        vectors = [len(each.model.expansion.centres) for each in (model, single)]
        note = (
            f"{seconds / alone:.2f}x the time of one Gaussian; kernels: {len(kernel.terms)}, "
            f"support vectors: {vectors[0]} against {vectors[1]}"
        )
        yield Timing(f"{job} in Python", seconds, peers, note)
    if bands > 4:
        model.save(folder / "mkl.npz")
        line = f"run in.tif -o out.tif --workers {THREADS} ! predict --model mkl.npz"
        seconds, peak = specflow(line, folder)
        note = f"{peak / 1e6:.0f} MB; the peers' times leave out files and start-up"
        yield Timing(f"{job}, file to file", seconds, peers, note)
        yield sparse_coding(x, labels, pixels[:100_000])
        yield components(x, pixels)


def sparse_coding(x, labels, pixels):
    options = {"kernel": "gaussian", "views": "signal", "gamma": 1 / 32, "sparsity": 0.03}
    model = sf.train("ksrc", x, labels, **options)
    coder = model.model
    gram = coder.mixture.gram(coder.atoms)

    def code(part):
        return [
            lars_path_gram(
                k, gram, n_samples=1, alpha_min=0.03 * k.max(), method="lasso", return_path=False
            )[2]
            for k in coder.mixture.gram(coder.features.rows(part), coder.atoms)
        ]

    seconds, _ = ours(model, pixels)
    each, _ = timed(lambda: parallel_map(code, np.array_split(pixels[:40], THREADS), THREADS))
    job = f"KSRC, 200 bands, {len(x)} atoms: {len(pixels) / 1e6:.2g} Mpx in Python"
    return Timing(job, seconds, {"scikit-learn's LARS": each / 40 * len(pixels)})


def components(x, pixels):
    model = sf.train("kpca", x, components=10)
    standardise = model.model.features.rows
    peer = KernelPCA(10, kernel="rbf").fit(standardise(x))
    each, _ = in_parts(lambda part: peer.transform(standardise(part)), pixels[:PEER_PIXELS])
    job = f"KPCA, 200 bands, {len(x)} centres: {len(pixels) / 1e6:.2g} Mpx in Python"
    return Timing(job, ours(model, pixels)[0], {"scikit-learn": each * len(pixels)})


def compare(folder, size):
    samples, side, count = SIZES[size]
    spectra, crops, wavelengths = scenes.indian_pines()
    yield from combinations("200 bands", spectra, crops, samples, side, folder)
    four = scenes.through_ads40(spectra, wavelengths)
    yield from combinations("4 bands", four, crops, samples, side, folder)
    seconds, peak = process(sys.executable, "-c", WEIGHTS.format(count=count))
    note = f"{peak / 1e6:.0f} MB; the five kernel matrices would be {40 * count**2 / 1e9:.3g} GB"
    yield Timing(f"MKL, weights and SVM for {count:,} simulated samples", seconds, {}, note)
