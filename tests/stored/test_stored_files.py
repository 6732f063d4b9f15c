"""What a released version stored must open, and mean the same, in every later one.

The files in each folder were written by that version, from simulated data. Never write them again.
"""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import rasterio

import specflow as sf
from specflow.pipeline.calls import StageCall

STORED = Path(__file__).parent
RELEASES = "0.1", "0.2"


def unpack(release, folder):
    zipfile.ZipFile(STORED / release / "job.zip").extractall(folder)


def key_of(path):
    return StageCall("predict", {"model": path}).build().record().key


@pytest.mark.parametrize(
    "path", sorted(STORED.glob("*/models/*.npz")), ids=lambda path: f"{path.parts[-3]}-{path.stem}"
)
def test_models_predict_what_they_did(path):
    known = json.loads((path.parents[1] / "predictions.json").read_bytes())
    if "keys" in known:
        assert key_of(path) == known["keys"][path.stem]
    found = sf.load_model(path).predict(known["pixels"])
    if found.dtype.kind == "U":
        assert found.tolist() == known[path.stem]
    else:
        np.testing.assert_allclose(found, known[path.stem], atol=1e-4)


@pytest.mark.parametrize("suffix", ["tif", "zarr", "hdr"])
@pytest.mark.parametrize("release", RELEASES)
def test_outputs_and_pipelines_still_suit_their_model(tmp_path, release, suffix):
    unpack(release, tmp_path)
    expected = sf.open(tmp_path / f"map.{suffix}")
    assert [each.name for each in expected.spec.classes] == ["birch", "pine"]
    resumed = sf.open(tmp_path / f"linear.{suffix}").pipe("predict", model=tmp_path / "model.npz")
    whole = sf.open(tmp_path / "counts.tif").pipeline(tmp_path / "job.toml")
    for raster in (resumed, whole):
        np.testing.assert_array_equal(raster.read(), expected.read())
        assert raster.spec.transform == expected.spec.transform


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("color-matrix", "a8127b3275640957"),
        ("kda", "a78722f9db18b251"),
        ("kernel-ridge", "08d3d3b35363bc6c"),
        ("kpca", "27ea1b6c2166aa35"),
        ("svm", "03d8107b74ab8778"),
    ],
)
def test_a_model_keeps_the_key_by_which_later_models_know_it(name, key):
    """The keys are those that release 0.1.1 put in a history."""
    assert key_of(STORED / "0.1" / "models" / f"{name}.npz") == key


@pytest.mark.parametrize("release", RELEASES)
def test_outputs_may_be_overwritten(tmp_path, release):
    unpack(release, tmp_path)
    for suffix in ("tif", "zarr", "hdr"):
        sf.from_array(np.ones((2, 3))).write(path := tmp_path / f"map.{suffix}", overwrite=True)
        assert sf.open(path).spec.shape == (1, 2, 3)
    sf.load_model(STORED / "0.1" / "models" / "kda.npz").save(
        tmp_path / "model.npz", overwrite=True
    )


def test_a_model_accepts_bands_whose_marks_it_could_not_read(tmp_path):
    unpack("0.1", tmp_path)
    with rasterio.open(path := tmp_path / "counts.tif", "r+") as dataset:
        dataset.update_tags(ns="ENVI", bbl="{1, 0, 1, 1}")
    assert sf.open(path).spec.bands[1].bad
    found = sf.open(path).pipeline(tmp_path / "job.toml").read()
    np.testing.assert_array_equal(found, sf.open(tmp_path / "map.tif").read())


def test_saved_passes_give_what_they_did(tmp_path):
    unpack("0.2", tmp_path)
    clear = sf.open(tmp_path / "counts.tif").pipe("dark-object", load=tmp_path / "haze.npz")
    frames = sf.Scenes([sf.open(tmp_path / f"frame{number}.tif") for number in (0, 1)])
    placed = frames.pipe("stitch", load=tmp_path / "layout.npz")
    joined = placed.pipe("balance", load=tmp_path / "gains.npz").merge()
    for raster, name in ((clear, "clear.tif"), (joined, "joined.tif")):
        np.testing.assert_allclose(raster.read(), sf.open(tmp_path / name).read(), rtol=0.02)


def test_samples_still_train_a_model_of_their_image(tmp_path):
    unpack("0.2", tmp_path)
    model = sf.train("svm", sf.sample(tmp_path / "samples.csv", field="class"), gamma=0.1, C=1)
    found = sf.open(tmp_path / "linear.tif").pipe("predict", model=model).read()
    np.testing.assert_array_equal(found, sf.open(tmp_path / "map.tif").read())
