"""Features that feed a classifier."""

import json

import numpy as np
import pytest
from sklearn.decomposition import PCA

import specflow as sf
from support import write_tiff


def test_no_score_comes_from_features_that_saw_the_labels(rng):
    x, labels = rng.normal(size=(80, 30)), rng.integers(2, size=80)
    with pytest.warns(sf.SpecflowWarning):
        kda = sf.train("kda", x, labels, kernel="gaussian")
    with pytest.warns(sf.SpecflowWarning, match="there is no score"):
        svm = sf.train("svm", kda.predict(x), labels, bands=kda.output.band_names, folds=5)
    assert svm.card.held_out is None
    with pytest.warns(sf.SpecflowWarning, match="at unknown places"):
        sf.evaluate(svm, kda.predict(x) + 1, labels, bands=kda.output.band_names)


@pytest.mark.parametrize("stored", ["k.tif", "k.zarr", "k.hdr"])
def test_a_band_that_saw_the_labels_is_known_under_any_name(cli, rng, stored):
    write_tiff("in.tif", rng.normal(size=(3, 12, 12)))
    write_tiff("labels.tif", rng.integers(1, 3, (1, 12, 12), np.uint8))
    train = "in.tif --labels labels.tif --block-size 1 --kernel linear --json --overwrite -o"
    for estimator, is_scored in (("kda", False), ("kpca", True)):
        cli(f"train {estimator} {train} k.npz --components 1")
        cli(f"run in.tif -o {stored} --overwrite ! predict --model k.npz")
        cli(f"run {stored} --bands other -o again.tif --overwrite")
        stacked = f"train svm {train} m.npz --C 1 ! stack --layer again.tif --names a"
        assert ("accuracy" in cli(stacked).out) == is_scored
        assert "accuracy" in cli(f"{stacked} ! bands --drop a").out


def test_what_is_made_from_a_band_that_saw_the_labels_saw_them_too(rng):
    x, labels = rng.normal(size=(40, 2)), np.arange(40) % 2
    svm, image = sf.train("svm", x, labels, kernel="linear", C=1), sf.from_array(x.T[:, None])
    odds = image.pipe("predict", model=svm, layers="confidence,margin")
    components = sf.train("kpca", x, kernel="linear", components=1, bands="confidence,margin")
    assert odds.pipe("predict", model=components).spec.saw_labels == (True,)
    assert all(odds.pipe("local-mean").spec.saw_labels or [False])
    assert not image.pipe("local-mean").spec.saw_labels


def test_kpca_needs_no_labels(cli, tmp_path, rng):
    image = (rng.normal(size=(1, 40, 50)) + rng.normal(0, 0.1, (3, 40, 50))).astype(np.float32)
    image[:, :10] = np.nan
    write_tiff(tmp_path / "in.tif", image)
    trained = cli("train kpca in.tif --kernel linear --components 1 -o m.npz --json")
    assert json.loads(trained.out)["samples"] == 30 * 50
    pixels = image[:, 10:].reshape(3, -1).T
    found, expected = sf.load_model("m.npz").predict(pixels), PCA(1).fit_transform(pixels)
    assert abs(np.corrcoef(found.ravel(), expected.ravel())[0, 1]) > 0.999
    assert "--labels" in cli("train kda in.tif -o other.npz", status=2).err


def test_linear_values_are_not_linearized_again():
    linear = sf.from_array(np.full((1, 2, 2), 0.5)).pipe("linearize", gamma=2.2)
    with pytest.raises(sf.InputError, match="linear already"):
        linear.pipe("linearize", gamma=2.2)


@pytest.mark.parametrize("stored", [None, "k.tif", "k.zarr", "k.hdr"])
def test_the_places_that_an_earlier_model_saw_are_not_scored(cli, rng, stored):
    write_tiff("in.tif", rng.normal(size=(3, 12, 12)))
    labels, rows = rng.integers(1, 3, (1, 12, 12), np.uint8), np.arange(12)[:, None]
    write_tiff("first.tif", labels * (rows < 4), nodata=0)
    write_tiff("second.tif", labels * (rows >= 8), nodata=0)
    write_tiff("test.tif", labels * (rows < 8) * (rows != 4), nodata=0)
    cli("train kda in.tif --labels first.tif --block-size 1 --kernel linear -o k.npz")
    image, chain = "in.tif", "! predict --model k.npz"
    if stored:
        cli("run in.tif -o", stored, chain)
        image, chain = stored, ""
    cli(f"train svm {image} --labels second.tif --kernel linear --C 1 -o m.npz", chain)
    assert "48 of 84 samples" in cli(f"evaluate m.npz {image} --labels test.tif", chain).err
    assert "no held-out" in cli(f"evaluate m.npz {image} --labels first.tif", chain).err
