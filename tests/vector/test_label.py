"""The `label` command."""

import json
import re
import sqlite3
from contextlib import closing

import numpy as np
import pyogrio
import pytest
import shapely
from affine import Affine

import specflow as sf
from support import CRS, TRANSFORM, write_tiff

SVM = "--kernel gaussian --C 10 --gamma 0.5 --folds 0"
LABEL = "label m.npz in.tif --objects"


@pytest.fixture
def image(cli, gis, rng):
    """Birch on the left and pine on the right, in so much noise that pixels disagree."""
    pixels = rng.normal(1000, 60, (2, 60, 80))
    pixels[0, :, 40:] += 150
    pixels[:, 50:, :20] = 0
    write_tiff("in.tif", pixels := pixels.astype(np.uint16), nodata=0)
    plots = [gis.box(x, y, x + 6, y + 6) for x in (2, 12, 50, 60) for y in (2, 12, 22)]
    gis.write("plots.gpkg", plots, species=["birch"] * 6 + ["pine"] * 6, code=[0] * 6 + [5] * 6)
    cli(f"train svm in.tif --labels plots.gpkg --field species {SVM} -o m.npz")
    return pixels


@pytest.fixture
def crowns(gis, rng, image):
    """They overlap one another, the nodata and the image's edge."""
    centres = shapely.points(rng.uniform((0, 0), (80, 50), (40, 2)))
    discs = gis.on_map(shapely.buffer(centres, rng.uniform(2, 9, 40)))
    gis.write("crowns.gpkg", discs, tree=np.arange(40))
    return discs


def test_the_table_of_scenes_is_never_replaced(cli, crowns, tmp_path):
    (tmp_path / "scenes.csv").write_text(listed := "name,path\nonly,in.tif\n")
    words = "--scenes scenes.csv -o scenes.csv --overwrite"
    for command in ("label m.npz --objects crowns.gpkg", "pick --at 5,5"):
        assert "would replace the input" in cli(command, words, status=2).err
    assert (tmp_path / "scenes.csv").read_text() == listed


def table(path, query="SELECT * FROM crowns"):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(query).fetchall()


def test_a_crown_takes_the_class_of_most_of_its_pixels_on_the_map(cli, gis, crowns):
    summary = json.loads(cli(f"{LABEL} crowns.gpkg -o out.gpkg --json").out)
    classes = sf.open("in.tif").pipe("predict", model="m.npz").read()[0]
    votes = np.array([np.bincount(classes[gis.mask(c, (60, 80))], None, 3)[1:] for c in crowns])
    found = gis.read("out.gpkg")
    assert found["species"] == [["birch", "pine"][index] for index in votes.argmax(axis=1)]
    assert found["pixels"] == votes.sum(axis=1).tolist()
    np.testing.assert_allclose(found["confidence"], votes.max(axis=1) / found["pixels"], atol=1e-6)
    assert (set(found["scene"]), set(found["reason"])) == ({"in"}, {None})
    assert summary["classes"]["pine"] == found["species"].count("pine")
    cli(f"{LABEL} crowns.gpkg -o tight.gpkg --memory 300kB --workers 1")
    assert table("tight.gpkg") == table("out.gpkg")
    assert "raise --memory" in cli(f"{LABEL} crowns.gpkg -o no.gpkg --memory 1kB", status=2).err


def test_crowns_are_treated_as_in_training(cli, gis, image, crowns):
    treatment = "--crown-means --sunlit 0.5 --buffer 0.3"
    cli(f"train svm in.tif --labels plots.gpkg --field code {SVM} {treatment} -o means.npz")
    model, means, counts = sf.load_model("means.npz"), [], []
    for crown in crowns:
        pixels = image[:, gis.mask(crown.buffer(-0.3, 8), (60, 80)) & image.all(axis=0)]
        light = pixels.sum(axis=0)
        lit = pixels[:, light >= np.sort(light)[len(light) // 2]]
        means.append(lit.mean(axis=1))
        counts.append(lit.shape[1])
    done = sf.label(model, "in.tif", objects="crowns.gpkg", output="out.gpkg")
    found = gis.read("out.gpkg")
    assert found["species"] == done.columns["species"].tolist() == model.predict(means).tolist()
    assert (found["pixels"], set(found["species"])) == (counts, {0, 5})
    expected = model.predict(means, "confidence")[:, 0]
    np.testing.assert_allclose(found["confidence"], expected, atol=1e-5)
    whole = sf.label(model, "in.tif", objects="crowns.gpkg", output="all.gpkg", sunlit=1)
    assert whole.columns["pixels"].sum() > 1.9 * sum(counts)


def test_points_get_the_models_own_confidence(cli, gis, image):
    gis.write("tops.gpkg", gis.on_map(shapely.points([(5.5, 7.5), (70.5, 3.5)])))
    cli(f"{LABEL} tops.gpkg -o out.gpkg")
    expected = sf.load_model("m.npz").predict(image[:, [7, 3], [5, 70]].T, "confidence")[:, 0]
    np.testing.assert_allclose(gis.read("out.gpkg")["confidence"], expected, atol=1e-5)


def test_a_crown_without_pixels_gets_null_and_a_reason(cli, gis, image):
    boxes = [(0, 0, 9, 9), (200, 0, 209, 9), (3.6, 3.6, 3.9, 3.9), (2, 52, 9, 58)]
    gis.write("crowns.gpkg", [*(gis.box(*edges) for edges in boxes), None])
    assert "1 of 5 objects labelled" in cli(f"{LABEL} crowns.gpkg -o out.gpkg").out
    rows = table("out.gpkg", "SELECT species, confidence, pixels, scene, reason FROM crowns")
    reasons = ["outside the image", "covers no pixel centre", "only nodata", "no geometry"]
    assert rows[1:] == [(None, None, 0, None, reason) for reason in reasons]


def test_the_scene_that_shows_most_of_a_crown_wins_and_then_the_first(cli, gis, image):
    west = image[:, :, :50].copy()
    west[:, 30:33] = 0
    write_tiff("west.tif", west, nodata=0)
    write_tiff("east.tif", image[:, :, 30:], transform=TRANSFORM @ Affine.translation(30, 0))
    boxes = [(5, 5, 9, 9), (35, 5, 39, 9), (46, 5, 52, 9), (35, 28, 39, 36), (25, 5, 58, 9)]
    gis.write("crowns.gpkg", [gis.box(*edges) for edges in boxes])
    cli("label m.npz west.tif east.tif --each --objects crowns.gpkg -o out.gpkg")
    found = gis.read("out.gpkg")
    assert found["scene"] == ["west", "west", "east", "east", "east"]
    assert found["pixels"] == [16, 16, 24, 32, 112]


def test_every_attribute_and_geometry_is_kept_exactly(cli, gis, image, tmp_path):
    shapes = shapely.force_3d([gis.box(0, 0, 9, 9), gis.box(50, 0, 59, 9)], 21.5)
    fields = {
        "Species": np.array(["=mänty", None], object),
        "pixels": np.array([2**62 + 1, 0]),
        "small": np.array([3, 0], np.int16),
        "alive": np.array([True, False]),
        'a "b"': np.array([0.1, 0], np.float32),
        "day": np.array(["2024-06-01", "NaT"], "datetime64[D]"),
        "seen": np.array(["2024-06-01T10:00", "NaT"], "datetime64[ms]"),
    }
    nulls = [np.array([False, True])] * len(fields)
    pyogrio.raw.write(
        "crowns.gpkg", shapely.to_wkb(shapes), [*fields.values()], [*fields], nulls,
        crs=CRS, geometry_type="Polygon Z", layer_options={"SPATIAL_INDEX": "NO"},
    )  # fmt: skip
    with closing(sqlite3.connect("crowns.gpkg")) as database, database:
        database.execute("ALTER TABLE crowns ADD COLUMN photo BLOB")
        database.execute(
            "UPDATE crowns SET fid = 70, photo = x'00ff', seen = '2024-06-01T10:00:00.000Z' "
            "WHERE fid = 1"
        )
    out = cli(f"{LABEL} crowns.gpkg -o out.gpkg").out
    assert "predicted_species, confidence, predicted_pixels, scene, reason" in out
    assert [row[:10] for row in table("out.gpkg")] == table("crowns.gpkg")
    assert [row[10] for row in table("out.gpkg")] == ["pine", "birch"]
    types = "SELECT name, type FROM pragma_table_info('crowns')"
    assert table("out.gpkg", types)[:10] == table("crowns.gpkg", types)
    assert "predicted_species_2" in cli(f"{LABEL} out.gpkg -o again.gpkg").out
    cli(f"{LABEL} crowns.gpkg -o out.csv")
    assert "'=mänty" in (tmp_path / "out.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize("output", ["out.gpkg", "out.geojson", "out.csv"])
def test_each_date_keeps_its_own_time_zone(cli, gis, image, tmp_path, output):
    dates = ["2024-06-01T10:00:00.500+03:00", "2024-12-01T11:00:00.500-02:30"]
    dates += ["2024-06-01T12:00:00.500Z", "2024-06-01T13:00:00.500"]
    pyogrio.raw.write(
        "crowns.gpkg", shapely.to_wkb([gis.box(0, 0, 9, 9)] * 4), [np.zeros(4, "datetime64[ms]")],
        ["seen"], crs=CRS, geometry_type="Polygon", layer_metadata={"surveyor": "Aino"},
        layer_options={"SPATIAL_INDEX": "NO", "GEOMETRY_NAME": "shape"},
    )  # fmt: skip
    with closing(sqlite3.connect("crowns.gpkg")) as database, database:
        database.executemany("UPDATE crowns SET seen = ?2 WHERE fid = ?1 + 1", enumerate(dates))
    cli(f"{LABEL} crowns.gpkg -o {output}")
    if output == "out.gpkg":
        info = pyogrio.read_info(output)
        assert (info["layer_metadata"], info["geometry_name"]) == ({"surveyor": "Aino"}, "shape")
        assert info["ogr_types"][0] == "OFTDateTime"
        assert [date for (date,) in table(output, "SELECT seen FROM crowns")] == dates
    else:
        assert re.findall(r"2024-[^\",]+", (tmp_path / output).read_text()) == dates


@pytest.mark.parametrize("source", ["crowns.shp", "crowns.geojson", "crowns.fgb"])
@pytest.mark.parametrize("output", ["out.gpkg", "out.geojson"])
def test_other_formats(cli, gis, image, source, output):
    shapes = [gis.box(0, 0, 9, 9), gis.box(50, 0, 59, 9) | gis.box(70, 0, 75, 9)]
    gis.write(source, shapes, fid=[1.5, 1.5], geom=["a", "b"], id=[9, 4])
    cli(f"{LABEL} {source} -o {output} --column tree")
    found = gis.read(output)
    assert found["fid"] == [1.5, 1.5]
    rows = set(zip(found["geom"], found["id"], found["tree"], strict=True))
    assert rows == {("a", 9, "birch"), ("b", 4, "pine")}
    assert pyogrio.read_info(output)["crs"] == CRS


def test_a_shapefile_in_latin_1_without_a_code_page(cli, gis, image, tmp_path):
    wkb, names = shapely.to_wkb([gis.box(0, 0, 9, 9)]), np.array(["mänty"], object)
    pyogrio.raw.write(
        "old.shp", wkb, [names], ["puu"], crs=CRS, geometry_type="Polygon", encoding="ISO-8859-1"
    )
    (tmp_path / "old.cpg").unlink()
    cli(f"{LABEL} old.shp -o out.gpkg")
    assert gis.read("out.gpkg")["puu"] == ["mänty"]


def test_geojson_keeps_its_ids(cli, gis, image, tmp_path):
    shapes = {17: gis.box(0, 0, 9, 9), 4: gis.box(50, 0, 59, 9)}
    features = [
        {"type": "Feature", "id": key, "properties": {}, "geometry": shape.__geo_interface__}
        for key, shape in shapes.items()
    ]
    collection = {"type": "FeatureCollection", "features": features}
    (tmp_path / "in.geojson").write_text(json.dumps(collection))
    cli(f"{LABEL} in.geojson --layer-crs image -o out.geojson")
    found = json.loads((tmp_path / "out.geojson").read_text())["features"]
    assert {f["id"]: f["properties"]["species"] for f in found} == {17: "birch", 4: "pine"}


def test_refusals_leave_no_output(cli, gis, crowns, tmp_path):
    gis.write("far.gpkg", [gis.box(900, 0, 909, 9)])
    before = set(tmp_path.iterdir())
    for words, message in [
        ("far.gpkg -o out.gpkg", "nothing in far.gpkg lies on the image"),
        ("crowns.gpkg -o crowns.gpkg --overwrite", "would replace the input"),
        ("crowns.gpkg -o plots.gpkg", "--overwrite"),
        ("crowns.gpkg -o out.shp", "must end in .gpkg"),
        ("crowns.gpkg -o out.gpkg ! radiance --integration-time 2", "differ in their stages"),
    ]:
        assert message in cli(f"{LABEL} {words}", status=2).err
    assert set(tmp_path.iterdir()) == before


def test_landsat_goes_to_a_map_and_a_table_in_three_commands(cli, gis, data, monkeypatch):
    monkeypatch.setattr("specflow.vector.scan._BLOCK_PIXELS", 2**16)
    folder = data / "scenes/landsat7"
    scene, polygons = folder / "landsat_multiband.tif", folder / "landsat96_polygons.shp"
    cli("train svm", scene, "--labels", polygons, f"--field label {SVM} -o m.npz")
    cli("run", scene, "-o map.tif ! predict --model m.npz")
    cli("label m.npz", scene, "--objects", polygons, "-o table.gpkg")
    is_nodata = np.isnan(sf.open(scene).read(decode=True)).any(axis=0)
    np.testing.assert_array_equal(np.isnan(sf.open("map.tif").read(decode=True)[0]), is_nodata)
    found = gis.read("table.gpkg")
    assert found["label"] == gis.read(polygons)["label"]
    assert sum(found["pixels"]) == sf.load_model("m.npz").card.samples
    assert np.equal(found["label"], found["species"]).sum() >= 25


def test_overwrite_spares_a_geopackage_with_the_users_layers(cli, gis, crowns):
    for _ in range(2):
        cli(f"{LABEL} crowns.gpkg -o ours.gpkg --overwrite")
    for name in ("ours.gpkg", "theirs.gpkg"):
        gis.write(name, crowns, layer="notes", tree=np.arange(40))
        assert "did not write" in cli(f"{LABEL} crowns.gpkg -o {name} --overwrite", status=2).err
        assert "notes" in pyogrio.list_layers(name)[:, 0]


def test_overwrite_spares_the_users_table(cli, gis, crowns, tmp_path):
    (table := tmp_path / "plots.csv").write_text("plot,height\n1,20\n")
    command = f"{LABEL} crowns.gpkg -o plots.csv --overwrite"
    assert "remove it yourself" in cli(command, status=2).err
    table.unlink()
    for _ in range(2):
        cli(command)
