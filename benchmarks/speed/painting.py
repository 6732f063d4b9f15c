"""A painting to 61 bands through 600 samples: the thesis's Gaussian model, and the default one."""

import pickle
import shutil
import sys

import numpy as np
from scipy.special import expit, logit
from sklearn.decomposition import PCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import specflow as sf
from benchmarks import scenes
from benchmarks.accuracy.reflectance_data import camera, munsell, paints, responses
from benchmarks.harness import THREADS, Timing, data_folder, process, specflow, timed
from specflow.engine import parallel_map
from specflow.raster import bands_at

SIDES = {"smoke": 100, "small": 1000, "large": 5000}
WAVELENGTHS = np.arange(400.0, 701, 5)
WHITE, SNR = 50_000, 43

PEER = f"""
import pickle, sys, dask, numcodecs, numpy as np, rioxarray, zarr
from scipy.special import expit
from threadpoolctl import threadpool_limits
ridge, pca = pickle.load(open("peer.pickle", "rb"))
basis, mean = pca.components_.T.astype("f4"), pca.mean_[:, None].astype("f4")

def plain(block):
    scores = ridge.predict(block.reshape(len(block), -1).T.astype(float))
    values = expit(pca.inverse_transform(scores)).T
    return np.rint(1e4 * values).astype("u2").reshape(-1, *block.shape[1:])

def tuned(block):
    pixels = block.reshape(len(block), -1).T.astype(float)
    parts = np.array_split(pixels, max(1, len(pixels) // 2048))  # the kernel matrix stays in cache
    scores = np.concatenate([ridge.predict(part) for part in parts]).T.astype("f4")
    return np.rint(1e4 * expit(basis @ scores + mean)).astype("u2").reshape(-1, *block.shape[1:])

image = rioxarray.open_rasterio("in.tif", chunks=(-1, 256, 256), lock=False).data
spectra = globals()[sys.argv[1]]
cube = image.map_blocks(spectra, chunks=(61, *image.chunks[1:]), meta=np.empty((0, 0, 0), "u2"))
layout = dict(shape=cube.shape, chunks=cube.chunksize, dtype="u2", zarr_format=2, overwrite=True)
store = zarr.create_array("peer.zarr", compressors=numcodecs.Blosc("lz4"), **layout)
with threadpool_limits(1):
    cube.store(store, lock=False, num_workers={THREADS})
"""


def thesis_model(x, spectra):
    """scikit-learn's pieces, as cross-validation chose them, and the same model in specflow."""
    pca = PCA(10).fit(logit(spectra))
    grid = {"kernelridge__gamma": 0.5 ** np.arange(9), "kernelridge__alpha": 0.1 ** np.arange(1, 8)}
    search = GridSearchCV(
        make_pipeline(StandardScaler(), KernelRidge(kernel="rbf")),
        grid,
        scoring="neg_mean_squared_error",
    )
    ridge = search.fit(x, pca.transform(logit(spectra))).best_estimator_
    scores = sf.from_sklearn(ridge)
    finish = {"basis": pca.components_.T, "offset": pca.mean_, "ceiling": 1.0}
    model = sf.KernelRegressor(**(dict(scores.model) | finish))
    output = sf.Signature(bands_at(WAVELENGTHS), "reflectance")
    return ridge, pca, sf.TrainedModel(model, scores.with_card(output=output).card)


def compare(folder, size):
    side, rng = SIDES[size], np.random.default_rng(0)
    chips = munsell(data_folder(), WAVELENGTHS)[rng.permutation(1269)[:600]]
    for lights in (["D65", "A"], ["D65"]):
        weights = WHITE * camera(data_folder(), "Sony_ILCE-7RM3", lights, WAVELENGTHS)
        x = responses(chips, weights, SNR, rng)
        ridge, pca, model = thesis_model(x, chips)
        model.save(folder / "thesis.npz", overwrite=True)
        (folder / "peer.pickle").write_bytes(pickle.dumps((ridge, pca)))
        library = paints(data_folder(), WAVELENGTHS) @ weights.T
        scenes.write_scene(folder / "in.tif", library, side, side, noise=10 ** (-SNR / 20))
        corner = sf.Window(0, 0, min(side, 200), side)
        pixels = sf.open(folder / "in.tif").read(corner).reshape(len(weights), -1).T.astype(float)
        job = f"Ridge, {len(weights)} channels, γ {ridge[-1].gamma:.3g}, σ² {ridge[-1].alpha:.0e}"

        parts = np.array_split(pixels, max(1, len(pixels) // 2048))
        peer, scores = timed(lambda r=ridge, p=parts: parallel_map(r.predict, p, THREADS))
        ours, _ = timed(lambda r=ridge, p=pixels: sf.from_sklearn(r).predict(p, workers=THREADS), 2)
        in_memory = f"{job}, 10 outputs: {len(pixels) / 1e6:.2g} Mpx in Python"
        with threadpool_limits(THREADS):
            plain = timed(lambda r=ridge, p=pixels[::5]: r.predict(p))[0] * 5
        yield Timing(in_memory, ours, {"scikit-learn": plain, "blocked by hand": peer})

        def to_zarr(name):
            line = f"run in.tif -o out.zarr --dtype uint16 --workers {THREADS}"
            shutil.rmtree(folder / "out.zarr", ignore_errors=True)
            return specflow(f"{line} ! predict --model {name}.npz", folder)

        seconds, peak = min(to_zarr("thesis") for _ in range(2))  # the first finds memory cold
        found = sf.open(folder / "out.zarr").read(corner, decode=True).reshape(61, -1).T
        error = np.abs(found - expit(pca.inverse_transform(np.vstack(scores)))).max()
        assert error < 1e-4
        peers = {
            peer: process(sys.executable, "-c", PEER, form, cwd=folder)[0]
            for peer, form in (("scikit-learn under Dask", "plain"), ("blocked by hand", "tuned"))
        }
        shutil.rmtree(folder / "peer.zarr")
        cube = f"{side * side / 1e6:.3g} Mpx to a 61-band uint16 Zarr"
        yield Timing(f"{job}: {cube}", seconds, peers, f"{peak / 1e6:.0f} MB; off by {error:.1e}")

        def to_master(name):
            line = f"run in.tif -o master.tif --overwrite --workers {THREADS}"
            return specflow(f"{line} ! predict --model {name}.npz ! render", folder)[0]

        for name, options in {"linear": {"kernel": "linear"}, "default": {}}.items():
            trained = sf.train("kernel-ridge", x, chips, wavelengths=WAVELENGTHS, **options)
            trained.save(folder / f"{name}.npz", overwrite=True)
        note = f"{trained.model.chosen['kernel']}, {len(trained.model.expansion.centres)} centres"
        seconds, _ = min(to_zarr("default") for _ in range(2))
        yield Timing("The same with the default `kernel-ridge`", seconds, peers, note)
        seconds, linear = np.min([[to_master("default"), to_master("linear")] for _ in range(3)], 0)
        yield Timing(
            "That to a master", seconds, note=f"{seconds / linear:.2f}x a linear model's time"
        )
