"""Numbers as truth, on polygons, points and tables."""

import json

import numpy as np
import pytest
from sklearn.metrics import r2_score

import specflow as sf
from support import write_tiff


@pytest.fixture
def plots(tmp_path, gis, rng):
    """An image of 48 plots, whose height and mass are linear in their bands."""
    levels = rng.random((3, 6, 8))
    image = np.kron(levels, np.ones((4, 4))) + rng.normal(0, 0.01, (3, 24, 32))
    write_tiff(tmp_path / "in.tif", image.astype(np.float32))
    boxes = [gis.box(x, y, x + 4, y + 4) for y in range(0, 24, 4) for x in range(0, 32, 4)]
    red, green, blue = levels.reshape(3, -1)
    fields = {"height": 10 + 20 * red - 5 * blue, "mass": 900 * green, "stand": np.arange(48) // 8}
    gis.write(tmp_path / "plots.gpkg", boxes, **fields)
    return boxes, fields


@pytest.mark.parametrize(
    ("estimator", "least"),
    [
        ("pls", 0.99),
        ("forest --trees 8 --split-bands 1", 0.7),
        ("kernel-ridge --kernel linear", 0.99),
    ],
)
def test_train_evaluate_and_label(cli, gis, plots, estimator, least):
    truth = "in.tif --labels plots.gpkg"
    words = f"{estimator} {truth} --target height,mass --group-by stand --folds 3 -o m.npz --json"
    trained = json.loads(cli("train", words).out)
    assert "whole groups" in trained["method"]
    assert list(trained["per_target"]) == ["height", "mass"]
    assert all(each["r2"] > least for each in trained["per_target"].values())

    both = json.loads(cli(f"evaluate m.npz {truth} --json").out)["per_target"]
    one = json.loads(cli(f"evaluate m.npz {truth} --target mass --json").out)["per_target"]
    assert one == {"mass": both["mass"]}
    mapped = sf.open("in.tif").pipe("predict", model="m.npz").read()[1]
    measured = np.kron(plots[1]["mass"].reshape(6, 8), np.ones((4, 4)))
    assert one["mass"]["r2"] == pytest.approx(r2_score(measured.ravel(), mapped.ravel()))
    assert one["mass"]["bias"] == pytest.approx(np.mean(mapped - measured), abs=1e-3)

    assert "48 of 48" in cli("label m.npz in.tif --objects plots.gpkg -o out.gpkg").out
    refused = cli("label m.npz in.tif --objects plots.gpkg --probabilities -o p.gpkg", status=2)
    assert "numbers have no probabilities" in refused.err
    means = mapped.reshape(6, 4, 8, 4).mean(axis=(1, 3)).ravel()
    np.testing.assert_allclose(gis.read("out.gpkg")["predicted_mass"], means, atol=1e-3)


def test_a_written_table_trains_the_same_model(cli, plots):
    truth = "in.tif --labels plots.gpkg --target height,mass --crown-means"
    cli(f"sample {truth} -o plots.csv")
    direct = json.loads(cli(f"train pls {truth} -o a.npz --json --report a.html").out)
    table = json.loads(cli("train pls plots.csv --target height,mass -o b.npz --json").out)
    assert table["per_target"]["mass"] == pytest.approx(direct["per_target"]["mass"])
    cli("train pls plots.csv --target mass -o c.npz --folds 0")
    assert len(sf.load_model("c.npz").inputs.bands) == 3
    assert "mass" in cli("evaluate c.npz plots.csv").out


def test_points_with_numbers_as_text_and_gaps(tmp_path, gis, plots, sample):
    points = [box.centroid for box in plots[0][:5]]
    layer = gis.write(tmp_path / "p.gpkg", points, height=["12,5", " 7 ", "", "NA", "-9999"])
    samples = sample(tmp_path / "in.tif", labels=layer, target="height", unlabelled=-9999)
    assert samples.targets.tolist() == [[12.5], [7]]
    assert "3 of 5 features in p.gpkg (id 3, 4, 5) have no height" in sample.notes


@pytest.mark.parametrize(
    ("values", "kept"),
    [
        ([2, 30, -9999], 2),
        ([0, 20000, -9999], 2),
        ([-4, 9, -999.9], 2),
        ([2, 30, 9999], 2),
        ([2, 30, -3.4e38], 2),
        ([2, 3, 99], 3),
        ([500, 800, 999], 3),
        ([-60, 30, -99], 3),
    ],
)
def test_a_code_for_a_gap_is_no_measurement(tmp_path, gis, plots, sample, values, kept):
    layer = gis.write(tmp_path / "p.gpkg", [box.centroid for box in plots[0][:3]], height=values)
    (table := tmp_path / "t.csv").write_text("height,red\n" + "".join(f"{n},1\n" for n in values))
    for source, labels in ((tmp_path / "in.tif", layer), (table, None)):
        assert (
            sample(source, labels=labels, target="height").targets[:, 0].tolist() == values[:kept]
        )
        assert ("not measured" in sample.notes) == (kept < 3)
    if kept < 3:
        with pytest.raises(sf.InputError, match="a code for a gap"):
            sf.train("pls", np.eye(3), np.array(values, float))


@pytest.mark.filterwarnings("ignore:there is only one polygon")
def test_zeros_have_no_spectral_angle_in_training_or_in_a_polygon(cli, gis):
    image = np.ones((2, 4, 12), "u2")
    image[0, :, :4], image[1, :, 4:8], image[:, :, 8:] = 5, 5, 0
    write_tiff("in.tif", image)
    gis.write("p.gpkg", [gis.box(x, 0, x + 4, 4) for x in (0, 4, 8)], kind=["a", "b", "b"])
    options = {"kernel": "spectral-angle", "C": 1, "gamma": 1, "calibrate": False}
    with pytest.raises(sf.InputError, match="no spectral angle"):
        sf.train("svm", sf.sample("in.tif", labels="p.gpkg", field="kind"), **options)
    words = "--kernel spectral-angle --C 1 --gamma 1 --folds 0 --nodata 0"
    cli(f"train svm in.tif --labels p.gpkg --field kind {words} -o m.npz")
    cli("label m.npz in.tif --objects p.gpkg --column label -o out.gpkg")
    assert gis.read("out.gpkg")["label"] == ["a", "b", None]


def test_a_table_with_decimal_commas_and_gaps(tmp_path, sample):
    (tmp_path / "t.csv").write_text("Height;red;nir\n1,5;1;2\n;2;3\n2,5;3;5\n")
    assert sample(tmp_path / "t.csv", target="height").targets.tolist() == [[1.5], [2.5]]
    assert "line 3, column 'Height'" in sample.notes


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (
            "pls in.tif --labels odd.gpkg --target kind",
            "kind of feature 1 in odd.gpkg is 'oak'",
        ),
        ("pls in.tif --labels odd.gpkg --target gap", "'gap' is empty throughout"),
        ("pls in.tif --labels odd.gpkg --target heigth", "heigth"),
        ("pls in.tif --labels odd.gpkg --target height", "too few samples or groups"),
        ("pls in.tif --labels odd.gpkg --field kind", "give --target"),
        ("pls in.tif --labels odd.gpkg --field kind --target height", "give one"),
        ("pls in.tif --labels in.tif --target height", "--target does not apply"),
        ("pls t.csv --target height", "line 3, column 'height': 'tall' is not a number"),
        ("svm in.tif --labels odd.gpkg --target height", "svm learns classes"),
        ("forest in.tif --labels odd.gpkg --field height", "name it with --target"),
    ],
)
def test_mistakes_are_named(cli, tmp_path, gis, plots, words, message):
    gis.write("odd.gpkg", plots[0][:1], kind=["oak"], gap=[np.nan], height=[1.5])
    (tmp_path / "t.csv").write_text("height,red,nir\n1,1,2\ntall,2,3\n")
    assert message in cli(f"train {words} -o m.npz", status=2).err
