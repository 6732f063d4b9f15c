"""`assess`, and the points that it draws."""

from pathlib import Path

import numpy as np
import pytest
import shapely
from affine import Affine

import specflow as sf
from support import write_tiff


def test_the_worked_example_of_olofsson_2014(gis):
    counts = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    rows = np.array([36, 27, 576, 1161])  # each of 500 ha
    grid = Affine(1000, 0, 0, 0, -1000, 0)
    write_tiff(
        "map.tif", np.repeat([1, 2, 3, 4], 5 * rows).reshape(1, -1, 5).astype("u1"), transform=grid
    )
    mapped, truth = np.divmod(np.repeat(np.arange(16), counts.ravel()), 4)
    points = shapely.points(500, -1000 * (np.cumsum(rows)[mapped] - 0.5))
    names = np.array(["loss", "gain", "forest", "open"])
    gis.write("points.gpkg", points, cover=names[truth])
    Path("classes.csv").write_text("value,name\n1,loss\n2,gain\n3,forest\n4,open\n")
    with pytest.raises(sf.InputError, match="not the map's classes"):
        sf.assess("map.tif", labels="points.gpkg", field="cover")
    with pytest.warns(sf.SpecflowWarning, match="drawn at random"):
        scored = sf.assess(
            "map.tif", labels="points.gpkg", field="cover", classes="classes.csv", report="map.html"
        )
    found = scored.figures()["area_adjusted"]
    own = [found["per_class"][name] for name in names]
    assert [each["area"] for each in own] == pytest.approx(
        [21_158, 11_686, 285_770, 581_386], abs=1
    )
    assert [each["area_margin"] for each in own] == pytest.approx(
        [6158, 3756, 15_510, 16_282], abs=1
    )
    assert [found["accuracy"], found["accuracy_margin"]] == pytest.approx([0.95, 0.02], abs=0.005)
    assert "21,158 ± 6,158" in Path("map.html").read_text(encoding="utf-8")


def test_polygons_score_a_filtered_map_by_its_pixels(gis):
    classes = np.ones((1, 20, 20), "u1")
    classes[0, :, 10:], classes[0, 3, 3] = 2, 2
    write_tiff("map.tif", classes)
    gis.write("truth.gpkg", [gis.box(0, 0, 12, 10), gis.box(12, 0, 20, 10)], kind=[1, 2])
    options = {"labels": "truth.gpkg", "field": "kind"}
    scored = sf.assess("map.tif", **options, require="accuracy>0.95")
    assert (scored.figures()["confusion"], scored.exit_status) == ([[99, 21], [0, 80]], 1)
    assert "area_adjusted" not in scored.figures()
    with pytest.raises(sf.InputError, match="single points"):
        sf.assess("map.tif", **options, area_adjusted=True)
    with pytest.raises(sf.InputError, match="no class map"):
        sf.assess(write_tiff("index.tif", classes / 3), **options)


def test_drawn_points_are_distinct_in_their_strata_and_alike_for_any_chunks(gis):
    classes = (
        np.random.default_rng(0).choice([0, 1, 2], (1, 50, 40), p=[0.2, 0.7, 0.1]).astype("u1")
    )
    classes[0, 0, :3] = 9
    write_tiff("map.tif", classes, nodata=0)
    counts = sf.assess("map.tif", draw=100, output="a.gpkg", field="kind").figures()["points"]
    assert (sum(counts.values()), counts["9"]) == (100, 3)
    assert counts["1"] > counts["2"] > 20
    sf.assess("map.tif", draw=100, output="b.gpkg", field="kind", chunk=7)
    sf.assess("map.tif", draw=100, output="c.csv", seed=1)
    points = gis.read("a.gpkg")
    assert points == gis.read("b.gpkg")
    assert len(set(zip(points["x"], points["y"], strict=True))) == 100
    assert (
        len(set(sf.read_features("c.csv").geometries) & set(sf.read_features("a.gpkg").geometries))
        < 30
    )
    options = {"labels": "c.csv", "field": "stratum", "layer_crs": "image", "area_adjusted": False}
    assert sf.assess("map.tif", **options).figures()["accuracy"] == 1


@pytest.mark.filterwarnings("ignore::specflow.SpecflowWarning")
def test_training_places_are_left_out_of_a_filtered_map_in_any_spelling(gis, cli, rng):
    write_tiff("in.tif", (rng.random((2, 20, 20)) + 2 * (np.arange(20) >= 10)).astype("f4"))
    boxes = [gis.box(x, y, x + 4, y + 4) for y in (0, 5, 10) for x in (2, 14)]
    gis.write("train.gpkg", boxes[:4], kind=["red pine", "fir", "Red  Pine ", "fir"])
    gis.write("all.gpkg", boxes, kind=["red pine", "fir"] * 3)
    assert "features  4" in cli("info train.gpkg").out
    cli("train svm in.tif --labels train.gpkg --field kind --kernel linear --folds 0 -o m.npz")
    assert [each.label for each in sf.load_model("m.npz").output.classes] == ["fir", "red pine"]
    cli("run in.tif -o map.tif ! predict --model m.npz ! majority")

    def figures(labels="all.gpkg", source="map.tif", **options):
        return sf.assess(source, labels=labels, field="kind", **options).figures()

    assert figures()["samples"] == 32
    assert figures(source=sf.open("in.tif").pipe("predict", model="m.npz"))["samples"] == 32
    assert "includes training samples" in figures("train.gpkg")["method"]
    points = shapely.centroid(
        [boxes[0], *boxes[4:], gis.box(0, 17, 1, 18), gis.box(19, 17, 20, 18)]
    )
    gis.write("points.gpkg", points, kind=["red pine", "red pine", "fir", "red pine", "fir"])
    assert [figures("points.gpkg", area_adjusted=a)["samples"] for a in (None, False)] == [5, 4]
    Path("m.npz").rename("moved.npz")
    cli("train svm in.tif --labels all.gpkg --field kind --kernel linear --folds 0 -o m.npz")
    assert "give --model" in figures()["notes"][0]
    assert figures(model="moved.npz")["samples"] == 32


def test_class_values_beside_a_question_mark_score_a_named_map(gis):
    write_tiff("map.tif", np.repeat([3, 7], 200).reshape(1, 20, 20).astype("u1"))
    Path("classes.csv").write_text("value,name\n3,pine\n7,birch\n")
    boxes = [gis.box(0, 0, 10, 12), gis.box(0, 12, 10, 20), gis.box(10, 0, 20, 20)]
    gis.write("truth.gpkg", boxes, kind=["3", "7", "?"])
    options = {"field": "kind", "classes": "classes.csv", "unlabelled": "?"}
    scored = sf.assess("map.tif", labels="truth.gpkg", **options)
    assert scored.figures()["accuracy"] == 0.9
