"""`train` and `evaluate` as a user runs them, and the accuracy on real data."""

import json
from pathlib import Path

import numpy as np
import pytest

import specflow as sf
from specflow.api import training
from specflow.commands.evaluate import evaluate
from support import write_tiff

TRAIN = "train svm in.tif --labels labels.tif --kernel linear --C 1 -o m.npz"


@pytest.fixture
def scene(tmp_path, rng):
    labels = (np.arange(30)[None, :, None] // 5 % 3 + 1).repeat(20, axis=2).astype(np.uint8)
    image = 1000 + 500 * np.eye(4)[labels[0]].transpose(2, 0, 1) + rng.normal(0, 20, (4, 30, 20))
    image[:, 0] = 0
    write_tiff(tmp_path / "in.tif", image.astype(np.uint16), nodata=0)
    write_tiff(tmp_path / "labels.tif", labels)
    return labels


def test_the_report_has_every_part_and_keeps_names_as_text(cli, scene):
    Path("classes.csv").write_text("value,name\n1,<b>birch\n2,$pine_\n3,_spruce$\n")
    figures = json.loads(cli(f"{TRAIN} --classes classes.csv --report r.html --json").out)
    assert (figures["accuracy"], figures["per_crown"]["count"]) == (1, 6)
    assert sf.load_model("m.npz").card.held_out["confusion"] == figures["confusion"]
    page = Path("r.html").read_text()
    for heading in ("Accuracy", "Confusion matrix", "Class signatures", "Map", "The model"):
        assert f"<h2>{heading}</h2>" in page
    assert ("<b>" in page, "&lt;b&gt;birch" in page) == (False, True)


def test_notes_tell_of_random_pixels_and_of_training_samples(cli, scene):
    assert "held out at random" in cli(f"{TRAIN} --random-pixels").err
    found = cli("evaluate m.npz in.tif --labels labels.tif --against m.npz --require kappa>0.9")
    assert "trained on about 100% of these samples" in found.err
    assert "p = 1" in found.out
    failed = cli("evaluate m.npz in.tif --labels labels.tif --require kappa<0.9", status=1)
    assert "NOT MET" in failed.out


def test_area_estimates_map_the_whole_image(cli, scene):
    cli(f"{TRAIN} --folds 0")
    options = "--random-pixels --area-adjusted --json"
    found = json.loads(cli(f"evaluate m.npz in.tif --labels labels.tif {options}").out)
    areas = [own["area"] for own in found["area_adjusted"]["per_class"].values()]
    assert areas == pytest.approx(np.array([180, 200, 200]) * 0.25 / 10_000)  # nodata has no class


@pytest.mark.filterwarnings("ignore::specflow.SpecflowWarning")
def test_python_evaluates_whatever_the_command_does(cli, scene):
    cli(f"{TRAIN} --folds 0 --buffer 0.5")
    command = "evaluate m.npz in.tif --labels labels.tif --against m.npz --json"
    expected, model = json.loads(cli(command).out), sf.load_model("m.npz")
    for given, image in [
        ("m.npz", "in.tif"),
        (model, [Path("in.tif")]),
        (model, sf.open("in.tif")),
    ]:
        found = evaluate(given, image, labels="labels.tif", against=model)
        assert json.loads(json.dumps(found.figures())) == expected
    samples = sf.sample("in.tif", labels="labels.tif", buffer=0.5)
    assert len(samples) == expected["samples"] < 580
    for arguments in [(samples,), (samples.values.tolist(), samples.labels)]:
        found = evaluate("m.npz", *arguments, report="r.html", overwrite=True)
        assert found.figures()["confusion"] == expected["confusion"]
    assert "Confusion matrix" in Path("r.html").read_text()
    with pytest.raises(sf.OptionError, match="labels="):
        evaluate(model, "in.tif", "labels.tif")


def test_a_lone_polygon_is_shown_as_not_tested(cli, scene):
    scene[:, 25:] = 2
    write_tiff(Path("lone.tif"), scene)
    shown = cli(f"{TRAIN.replace('labels.tif', 'lone.tif')} --report r.html").out
    for text in (shown, Path("r.html").read_text()):
        assert "2 of 3" in text
        assert "not tested" in text


def test_a_class_that_the_model_gives_up_is_named(cli, scene):
    scene[:, 1, :2] = 4
    write_tiff(Path("rare.tif"), scene)
    train = f"{TRAIN.replace('labels.tif', 'rare.tif')} --folds 0 --overwrite"
    assert "training samples of 4; label more, or give --class-weights" in cli(train).err
    assert "misses" not in cli(f"{train} --class-weights balanced").err


def test_require_takes_the_figures_of_spectra(rng):
    responses, wavelengths = rng.random((60, 3)), np.arange(400, 701, 10)
    spectra = responses @ rng.random((3, 31)) / 3
    model = sf.train(
        "kernel-ridge", responses[:40], spectra[:40], wavelengths=wavelengths, kernel="linear"
    )
    found = sf.evaluate(model, responses[40:], spectra[40:], require="de2000.mean<2,rmse.max>1")
    assert [verdict["met"] for verdict in found.figures()["requirements"]] == [True, False]


def test_a_failure_in_scoring_leaves_the_model(cli, scene, monkeypatch):
    def fail(*arguments):
        raise sf.InputError("no score today")

    monkeypatch.setattr(training, "cross_validate", fail)
    assert "safe in m.npz" in cli(TRAIN, status=2).err
    assert sf.load_model("m.npz").predict([[1000, 1500, 1000, 1000]]) == [1]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("--folds 1", "give 2 or more"),
        ("--report m.npz", "same file"),
        ("--report labels.tif --overwrite", "would replace the input"),
        ("--report notes.txt/r.html", "not a folder that you may write"),
    ],
)
def test_mistakes_are_refused_before_training(cli, scene, more, message):
    Path("notes.txt").touch()
    assert message in cli(f"{TRAIN} {more}", status=2).err
    assert not Path("m.npz").exists()


@pytest.mark.slow
def test_trees_are_told_apart_as_well_as_in_the_thesis(data):
    from benchmarks.accuracy import trees

    sets, species = trees.band_sets()
    assert trees.held_out_hits(sets[trees.FOUR], species).mean() >= 0.78
    assert trees.held_out_hits(sets[trees.FIVE], species).mean() >= 0.85


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::specflow.SpecflowWarning")
def test_landsat_points_are_classified_as_well_as_by_a_tuned_svc(data):
    from benchmarks.accuracy import landsat

    polygons, points = landsat.load_samples()
    accuracy = sf.evaluate(sf.train("svm", polygons), points).figures()["accuracy"]
    assert accuracy >= max(landsat.tuned_svc(polygons).score(points.values, points.labels), 0.56)
