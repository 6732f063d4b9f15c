"""Choosing a Gaussian kernel's width and σ² over one grid, beside scikit-learn's GridSearchCV."""

import numpy as np
from joblib import parallel_config
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

import specflow as sf
from benchmarks import harness
from benchmarks.accuracy import reflectance_data as data

# Samples, and the step between the thesis's powers of two for the width and for σ².
SIZES = {"smoke": (60, 5), "small": (300, 2), "large": (669, 1)}
FOLDS = 10
NM = np.arange(400.0, 701, 5)


def negative_rmse(ridge, values, spectra):
    return -np.sqrt(np.mean((ridge.predict(values) - spectra) ** 2, axis=1)).mean()


def compare(folder, size):
    count, step = SIZES[size]
    rng, source = np.random.default_rng(0), harness.data_folder()
    spectra = rng.permutation(data.munsell(source, NM))[:count]
    values = data.responses(spectra, data.camera(source, "Nikon_D5100", ["D65"], NM), 43, rng)
    gammas, sigma2 = 0.5 / 2.0 ** np.arange(-8, 4, step), 2.0 ** np.arange(-10, 4, step)
    signature = sf.Signature((sf.Band(),) * 3)
    folds = sf.make_folds(sf.Samples(values=values, signature=signature), FOLDS)

    def theirs():
        grid = {"gamma": gammas, "alpha": sigma2}
        search = GridSearchCV(
            KernelRidge(kernel="rbf"), grid, scoring=negative_rmse, cv=folds, n_jobs=harness.THREADS
        )
        with parallel_config("loky", inner_max_num_threads=1):
            best = search.fit(values, spectra - spectra.mean(axis=0)).best_params_
        return best["gamma"], best["alpha"]

    def ours():
        options = {"kernel": "gaussian", "gamma": gammas, "sigma2": sigma2, "scaling": False}
        with threadpool_limits(harness.THREADS):
            model = sf.train("kernel-ridge", values, spectra, select_folds=FOLDS, **options)
        return model.model.chosen["gamma"], model.model.chosen["sigma2"]

    (peer, expected), (seconds, found) = harness.timed(theirs), harness.timed(ours, repeats=2)
    job = f"{FOLDS}-fold selection, {len(gammas)} x {len(sigma2)} grid, {count} spectra"
    agreement = "the same choice" if found == expected else f"chose {found}, the peer {expected}"
    peers = {"GridSearchCV": peer}
    yield harness.Timing(job, seconds, peers, agreement)

    np.savetxt(folder / "rgb.csv", values, delimiter=",", header="r,g,b", comments="")
    np.savetxt(folder / "spectra.csv", np.column_stack([NM, spectra.T]), delimiter=",")
    seconds, _ = harness.specflow(
        f"train kernel-ridge rgb.csv --spectra spectra.csv -o model.npz --kernel gaussian "
        f"--gamma {','.join(map(str, gammas))} --sigma2 {','.join(map(str, sigma2))} --no-scaling "
        f"--select-by rmse --select-folds {FOLDS} --folds 0",
        folder,
    )
    yield harness.Timing(f"{job}, command line", seconds, peers, "with our start-up, not theirs")
