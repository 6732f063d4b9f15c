"""Scores are held out by place, and count each place once. The data are simulated."""

import json

import numpy as np
import pytest
import shapely
from affine import Affine
from rasterio.warp import transform

import specflow as sf
from specflow.raster import bands_at
from support import CRS, TRANSFORM, write_tiff

SVM = "--kernel gaussian --C 100 --gamma 20"
CELLS = [(x, y) for y in range(0, 40, 4) for x in range(0, 40, 4)]


@pytest.fixture
def labels(cli, gis, rng):
    """Random labels on 100 even squares, which a.tif and the narrower b.tif both show."""
    image = np.kron(rng.uniform(500, 3000, (4, 10, 10)), np.ones((4, 4)))
    write_tiff("a.tif", image + rng.normal(0, 10, image.shape))
    moved = TRANSFORM @ Affine.translation(8.3, 0.2)
    write_tiff("b.tif", (image + rng.normal(0, 10, image.shape))[:, :, 8:], transform=moved)
    labels, squares = rng.integers(1, 3, 100), [gis.box(x, y, x + 3, y + 3) for x, y in CELLS]
    gis.write("all.gpkg", squares, kind=labels)
    gis.write("north.gpkg", squares[:50], kind=labels[:50])
    gis.write("south.gpkg", squares[50:], kind=labels[50:])
    return labels


def figures(cli, command):
    return json.loads(cli(f"{command} --field kind --json").out)


@pytest.mark.parametrize("grouping", ["", "--random-pixels", "--group-by visit"])
def test_points_in_one_pixel_are_held_out_together(cli, gis, labels, grouping):
    points = shapely.points([(x + step, y + 1.5) for step in (1.2, 1.5, 1.8) for x, y in CELLS])
    gis.write("three.gpkg", gis.on_map(points), kind=np.tile(labels, 3), visit=np.arange(300))
    found = figures(cli, f"train svm a.tif --labels three.gpkg {SVM} {grouping} -o m.npz")
    assert found["accuracy"] < 0.65
    assert sum(own["groups"] for own in found["per_class"].values()) == 100


def test_copies_of_a_row_are_held_out_together(rng):
    rows, labels = np.tile(rng.random((100, 4)), (3, 1)), np.tile(rng.integers(2, size=100), 3)
    model = sf.train("svm", rows, labels, folds=5, kernel="gaussian", C=100, gamma=20)
    assert model.card.held_out["accuracy"] < 0.65


@pytest.mark.parametrize("treatment", ["", "--max-per-polygon 2", "--crown-means"])
def test_training_polygons_are_known_on_another_strip(cli, labels, treatment):
    cli(f"train svm a.tif --labels north.gpkg --field kind {SVM} {treatment} --folds 0 -o m.npz")
    trained, mixed, other = (
        figures(cli, f"evaluate m.npz b.tif --labels {name}.gpkg")
        for name in ("north", "all", "south")
    )
    assert "include training samples" in trained["method"]
    assert "left out" in mixed["notes"][0]
    assert (mixed["confusion"], other["notes"]) == (other["confusion"], [])


def test_training_points_are_known_on_another_grid_and_their_neighbours_are_not(cli, gis, labels):
    for name, step in (("points", 1.1), ("beside", 2.1)):
        points = shapely.points([(x + step, y + 1.1) for x, y in CELLS])
        gis.write(f"{name}.gpkg", gis.on_map(points), kind=labels)
    cli(f"train svm a.tif --labels points.gpkg --field kind {SVM} --folds 0 -o m.npz")
    assert "about 100%" in figures(cli, "evaluate m.npz b.tif --labels points.gpkg")["notes"][0]
    assert not figures(cli, "evaluate m.npz a.tif --labels beside.gpkg")["notes"]


def test_training_places_are_known_in_another_crs(cli, labels):
    cli(f"train svm a.tif --labels all.gpkg --field kind {SVM} --folds 0 -o m.npz")
    x, y = transform(CRS, "EPSG:3067", [TRANSFORM.c], [TRANSFORM.f])
    moved = Affine(0.5, 0, x[0], 0, -0.5, y[0])
    write_tiff("c.tif", sf.open("a.tif").read() + 1, crs="EPSG:3067", transform=moved)
    assert "training samples" in figures(cli, "evaluate m.npz c.tif --labels all.gpkg")["method"]


@pytest.mark.parametrize("treatment", ["", "--crown-means"])
def test_evaluate_scores_what_label_delivers(cli, gis, rng, labels, treatment):
    write_tiff("noise.tif", rng.uniform(500, 3000, (4, 40, 22)))
    train = "train svm a.tif --labels north.gpkg --field kind --kernel gaussian --C 100 --gamma 1"
    cli(f"{train} {treatment} --folds 0 -o m.npz")
    cli("label m.npz noise.tif b.tif --each --objects south.gpkg -o out.gpkg")
    delivered = gis.read("out.gpkg")
    found = figures(cli, "evaluate m.npz noise.tif b.tif --each --labels south.gpkg")
    assert found["per_crown"]["accuracy"] == np.equal(delivered["species"], labels[50:]).mean()
    assert found["samples"] == (50 if treatment else sum(delivered["pixels"]))


def test_overlapping_strips_count_each_place_once(cli, gis, labels):
    cli(f"train svm a.tif --labels north.gpkg --field kind {SVM} --folds 0 -o m.npz")
    image = sf.open("a.tif").read()
    west = image[:, :, :30].copy()
    west[:, :, 25:] = np.nan
    write_tiff("west.tif", west)
    write_tiff("east.tif", image[:, :, 10:], transform=TRANSFORM @ Affine.translation(10, 0))
    points = shapely.points([(x + 1.5, y + 1.5) for x, y in [*CELLS[50:], CELLS[-1]]])
    gis.write("random.gpkg", gis.on_map(points), kind=[*labels[50:], labels[-1]])
    truth = np.kron(labels.reshape(1, 10, 10), np.ones((4, 4))).astype(np.uint8)
    truth[:, :20] = 0
    write_tiff("truth.tif", truth, nodata=0)
    for options in ("random.gpkg --field kind --area-adjusted", "truth.tif"):
        strips, whole = (
            json.loads(cli(f"evaluate m.npz {scenes} --json --labels {options}").out)
            for scenes in ("west.tif east.tif --each", "a.tif")
        )
        assert strips["confusion"] == whole["confusion"]
    strips = [sf.open("west.tif"), sf.open("east.tif")]
    counts = np.bincount(sf.open("a.tif").pipe("predict", model="m.npz").read().ravel())[1:]
    areas = sf.mapped_areas(sf.load_model("m.npz"), strips)
    assert list(areas.values()) == pytest.approx(counts * 0.25 / 10_000)


def test_areas_are_refused_for_other_input_than_the_model_learned_from(cli, labels):
    cli(f"train svm a.tif --labels north.gpkg --field kind {SVM} --folds 0 -o m.npz")
    model, smoothed = sf.load_model("m.npz"), sf.open("a.tif").pipe("smooth")
    with pytest.raises(sf.InputError, match="stages"):
        sf.mapped_areas(model, smoothed)
    assert sum(sf.mapped_areas(model, smoothed, trust_input=True).values()) == pytest.approx(0.04)


def test_label_counts_the_extrapolated_pixels_of_the_scene_that_it_uses(cli, gis, labels):
    cli(f"train svm a.tif --labels all.gpkg --field kind {SVM} --folds 0 -o m.npz")
    write_tiff("bright.tif", np.full((4, 2, 40), 9000.0))
    done = cli("label m.npz bright.tif a.tif --each --objects all.gpkg -o out.gpkg --json")
    assert json.loads(done.out)["outside_training_range"] == 0


def test_another_shot_of_the_training_patches_is_no_held_out_score(rng):
    spectra, target = rng.random((40, 31)), sf.Signature(bands_at(range(400, 701, 10)))
    first, second = (
        sf.Samples(
            values=spectra[:, ::10] + rng.normal(0, 0.01, (40, 4)),
            signature=sf.Signature((sf.Band(),) * 4),
            targets=spectra,
            target=target,
            positions=rng.random((40, 2)),
        )
        for _ in range(2)
    )
    model = sf.train("kernel-ridge", first.take(np.arange(20)), kernel="linear")
    assert not sf.evaluate(model, second.take(np.arange(20, 40))).notes
    with pytest.warns(sf.SpecflowWarning, match="trained on about 100%"):
        sf.evaluate(model, second.take(np.arange(20)))


@pytest.fixture
def uneven(cli, gis):
    """Fields of 1,200 pixels in all. Class 1 has one of 800 pixels that looks like class 2."""
    image = np.full((4, 40, 40), 2000.0)
    image[:, :20] = image[:, 30:] = 1000
    write_tiff("a.tif", image)
    small = [gis.box(x, y, x + 4, y + 5) for y in (20, 30) for x in range(0, 40, 4)]
    gis.write("all.gpkg", [gis.box(0, 0, 40, 20), *small], kind=np.repeat([1, 2], [11, 10]))


@pytest.mark.parametrize("cap", ["--max-per-class 110", "--max-per-polygon 10"])
def test_a_capped_score_is_of_all_the_labelled_pixels(cli, uneven, cap):
    line = f"train svm a.tif --labels all.gpkg --field kind {cap} {SVM} --class-weights balanced"
    cli(f"{line} -o m.npz")
    score = sf.load_model("m.npz").card.held_out
    assert score["confusion"] == [[200, 800], [0, 200]]
    assert (score["accuracy"], score["weighted_to"]) == (pytest.approx(1 / 3), 1200)
    assert score["per_class"]["2"]["users"] == pytest.approx(0.2)
    assert score["accuracy_interval"][0] < 1 / 3 < score["accuracy_interval"][1]


@pytest.mark.filterwarnings("ignore:.*samples were drawn")
def test_joined_tables_keep_their_own_weights(uneven):
    for name, cap in {"few.csv": 5, "some.csv": 110, "all.csv": 0}.items():
        caps = {"max_per_class": cap, "max_per_polygon": 0}
        sf.sample("a.tif", labels="all.gpkg", field="kind", output=name, **caps)
    for cap in (0, 50):
        joined = sf.sample(["few.csv", "all.csv", "some.csv"], field="kind", max_per_class=cap)
        assert joined.values.shape[1] == 4
        np.testing.assert_allclose(np.bincount(joined.class_indices, joined.weights), [3000, 600])


@pytest.mark.filterwarnings("ignore:.*samples were drawn")
def test_two_draws_from_the_same_polygons_are_not_passed_off_as_held_out(labels):
    def drawn(**caps):
        return sf.sample("a.tif", labels="all.gpkg", field="kind", **caps)

    model = sf.train("forest", drawn(max_per_polygon=2), trees=3)
    with pytest.warns(sf.SpecflowWarning, match="further pixels of its polygons"):
        sf.evaluate(model, drawn(max_per_polygon=2, sample_seed=1))
    with pytest.warns(sf.SpecflowWarning, match="about 100% of these samples"):
        sf.evaluate(model, drawn(max_per_class=0, max_per_polygon=0))


def test_tables_of_two_strips_agree_on_their_blocks(cli, labels):
    for strip in "ab":
        cli(f"sample {strip}.tif --labels all.gpkg --field kind --block-size 4 -o {strip}.csv")
    first, both = (sf.sample(tables, field="kind") for tables in ("a.csv", ["a.csv", "b.csv"]))
    pairs = [set(zip(each.names, each.groups, strict=True)) for each in (first, both)]
    assert pairs[0] == pairs[1]
