"""The plugin's own tests. They need it installed."""

import subprocess
import sys

import numpy as np
import pytest
from distributed import Client, LocalCluster
from sklearn.ensemble import RandomForestClassifier
from sklearn.gaussian_process.kernels import Matern
from specflow_example import MATERN, RandomForest, UnitBrightness

import specflow as sf
from specflow import testing


def test_the_contracts():
    testing.check_kernel(MATERN)
    testing.check_estimator(RandomForest(trees=5))
    testing.check_stage(UnitBrightness())


def test_the_compiled_kernel_is_the_matern_formula():
    x, z = np.random.default_rng(0).normal(size=(2, 50, 4))
    expansion = sf.Expansion.of(sf.Mixture.of("matern", gamma=0.25), z, np.eye(50))
    np.testing.assert_allclose(expansion.evaluate(x.T).T, Matern(2, nu=2.5)(x, z), atol=1e-14)


@pytest.mark.parametrize("estimator", ["kernel-ridge", "svm", "mkl"])
def test_the_kernel_serves_the_built_in_estimators(estimator, tmp_path):
    samples = testing.example_samples()
    sf.train(estimator, samples, kernel="matern").save(tmp_path / "model.npz")
    model = sf.load_model(tmp_path / "model.npz")
    assert "specflow-example" in model.card.requires
    found = model.predict(samples.values)
    if estimator == "kernel-ridge":
        assert np.abs(found - samples.targets).mean() < 0.005
    else:
        assert np.mean(found == samples.labels) > 0.9


def test_the_forest_is_scikit_learns():
    samples = testing.example_samples()
    others = np.random.default_rng(1).uniform(0, 3000, (500, 3))
    reference = RandomForestClassifier(7, random_state=0).fit(samples.values, samples.labels)
    found = sf.train("random-forest", samples, trees=7).predict(others)
    np.testing.assert_array_equal(found, reference.predict(others))


@pytest.mark.parametrize("estimator", ["random-forest", "svm --kernel matern --C 10 --gamma 1"])
def test_the_command_line_a_pipeline_file_and_a_worker_agree(tmp_path, estimator):
    def specflow(line):
        subprocess.run([sys.executable, "-m", "specflow", *line.split()], cwd=tmp_path, check=True)

    image = testing.example_raster()
    image.write(tmp_path / "in.tif")
    sf.from_array(image.read().argmax(axis=0).astype(np.uint8) + 1).write(tmp_path / "labels.tif")
    (tmp_path / "job.toml").write_text(
        '[[stage]]\nname = "unit-brightness"\n[[stage]]\nname = "predict"\nmodel = "m.npz"\n'
    )
    specflow(f"train {estimator} in.tif --labels labels.tif --folds 0 -o m.npz ! unit-brightness")
    specflow("run in.tif -o line.tif ! unit-brightness ! predict --model m.npz")
    specflow("run in.tif -o file.tif --pipeline job.toml")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, **local) as cluster, Client(cluster) as client:
        job = sf.open(tmp_path / "in.tif").pipeline(tmp_path / "job.toml")
        job.write(tmp_path / "worker.tif", scheduler=client)
    line, file, worker = (sf.open(tmp_path / f"{n}.tif").read() for n in ("line", "file", "worker"))
    assert np.mean(line == sf.open(tmp_path / "labels.tif").read()) > 0.9
    np.testing.assert_array_equal(file, line)
    np.testing.assert_array_equal(worker, line)
