"""What `label` and `train` write beside the class."""

import numpy as np
import pytest

import specflow as sf
from specflow.tables import read_table
from support import write_tiff

TRAIN = "train svm in.tif --labels plots.gpkg --field species --C 10 --gamma 0.5 -o m.npz"


@pytest.fixture
def image(cli, gis, rng):
    pixels = rng.normal(1000, 60, (2, 20, 40)).astype("f4")
    pixels[0, :, 20:] += 150
    write_tiff("in.tif", pixels)
    plots = [gis.box(x, y, x + 4, y + 4) for x in (2, 12, 22, 32) for y in (2, 12)]
    gis.write("plots.gpkg", plots, species=["birch"] * 4 + ["pine"] * 4)
    return pixels


def test_a_segments_probabilities_are_the_mean_of_its_pixels(cli, gis, image, rng):
    cli(f"{TRAIN} --folds 0")
    segments = np.kron(rng.permutation(8).reshape(1, 2, 4), np.ones((10, 10))).astype("u2")
    write_tiff("segments.tif", segments)
    cli("label m.npz in.tif --objects segments.tif --probabilities -o out.gpkg")
    found, model = gis.read("out.gpkg"), sf.load_model("m.npz")
    each = [model.predict(image[:, segments[0] == n].T, "probabilities") for n in range(1, 8)]
    shares = np.transpose([found["p_birch"], found["p_pine"]])
    np.testing.assert_allclose(shares, np.mean(each, axis=1), atol=1e-5)


def test_the_held_out_predictions_give_the_score(cli, image):
    summary = cli(f"{TRAIN} --folds 2 --predictions held.csv").out
    table = read_table("held.csv")
    assert table.header == ("name", "group", "x", "y", "truth", "predicted")
    right = np.mean([row[4] == row[5] for row in table.rows])
    assert (len(table), 0.7 < right < 1, f"{right:.1%}" in summary) == (128, True, True)
    assert "--folds" in cli(f"{TRAIN} --folds 0 --predictions held.csv", status=2).err
