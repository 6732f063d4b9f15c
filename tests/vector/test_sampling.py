"""Samples from polygons and points."""

import numpy as np
import pytest
import shapely
from affine import Affine
from rasterio.warp import transform_geom

import specflow as sf
from specflow.raster import Category
from specflow.raster.source import ArraySource
from specflow.vector import scan
from specflow.vector.labels import Labels
from support import CRS, TRANSFORM, Centre, write_tiff

ALL = {"max_per_class": 0, "max_per_polygon": 0}


@pytest.fixture
def image(tmp_path, rng, monkeypatch):
    """Its first band numbers the pixels from 1."""
    monkeypatch.chdir(tmp_path)
    pixels = rng.integers(1, 4000, (3, 60, 80)).astype(np.uint16)
    pixels[0] = np.arange(1, 4801).reshape(60, 80)
    pixels[1, 10:14] = 0
    write_tiff("in.tif", pixels, nodata=0, tiled=True, blockxsize=16, blockysize=16)
    return pixels


@pytest.fixture
def crowns(gis, image):
    centres = shapely.points([(15.2, 14.1), (50.3, 20.4), (30.1, 45.2), (77.3, 50.1)])
    discs = gis.on_map(shapely.buffer(centres, [11, 8, 12, 6]))
    gis.write("c.gpkg", discs, species=["pine", "birch", "pine", "birch"], plot=list("aabb"))
    return discs


def valid_pixels(gis, image, geometry):
    return image[:, gis.mask(geometry, image.shape[1:]) & image.all(axis=0)].T


def rows(values):
    return sorted(map(tuple, values))


@pytest.mark.parametrize(
    ("name", "crs"), [("c.shp", "EPSG:3067"), ("c.geojson", "EPSG:4326"), ("d.gpkg", CRS)]
)
def test_each_polygon_gives_its_valid_pixels_from_any_crs(sample, gis, image, crowns, name, crs):
    moved = [shapely.geometry.shape(transform_geom(CRS, crs, each)) for each in crowns]
    samples = sample(
        "in.tif", labels=gis.write(name, moved, crs, Code=[0.0, 7, 0, 7]), field="code"
    )
    for group, crown, label in zip(np.unique(samples.groups), crowns, [0, 7, 0, 7], strict=True):
        part = samples.take(samples.groups == group)
        assert rows(part.values) == rows(valid_pixels(gis, image, crown))
        assert set(part.labels) == {label}
    columns, lines = np.floor(~TRANSFORM @ tuple(samples.positions.T))
    np.testing.assert_array_equal(samples.values[:, 0], lines * 80 + columns + 1)


def test_points_give_the_pixel_under_them_or_a_disc(sample, gis, image):
    points = gis.on_map(shapely.points([(3.9, 2.1), (3.2, 2.8), (40, 30), (5, 11), (99, 5)]))
    options = {"labels": gis.write("p.gpkg", points, kind=list("abbab")), "field": "kind"}
    assert sample("in.tif", **options, buffer=2).values[:, 0].tolist() == [164, 164, 2441]
    assert "2 of 5 features in p.gpkg (id 4, 5) give no sample" in sample.notes
    discs = sample("in.tif", **options, point_radius=2)
    expected = valid_pixels(gis, image, points[2].buffer(2, 8))
    assert rows(discs.values[discs.names == "3"]) == rows(expected)


@pytest.mark.parametrize("band", [None, "3"])
def test_buffer_sunlit_and_means(sample, gis, image, crowns, band):
    options = {"labels": "c.gpkg", "field": "species", "buffer": 1, "sunlit": 0.3}
    pixels = sample("in.tif", **options, sunlit_band=band)
    means = sample("in.tif", **options, sunlit_band=band, crown_means=True)
    for index, crown in enumerate(crowns):
        inner = valid_pixels(gis, image, crown.buffer(-1, 8)).astype(float)
        light = inner[:, 2] if band else inner.sum(axis=1)
        lit = inner[light >= np.sort(light)[-int(np.ceil(len(light) * 3 / 10))]]
        assert rows(pixels.values[pixels.groups == index + 1]) == rows(lit)
        np.testing.assert_allclose(means.values[index], lit.mean(axis=0))
        np.testing.assert_allclose(means.variance[index], lit.var(axis=0))
    scoring = Labels(buffer=0).for_scoring(means.provenance)
    assert (scoring.buffer, scoring.sunlit, scoring.crown_means) == (0, 0.3, True)
    assert scoring.max_per_class == scoring.max_per_polygon == 0


def test_the_sunlit_share_of_a_huge_polygon_is_estimated(sample, gis, rng, tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "_SUNLIT_SAMPLE", 1500)
    values = rng.normal(size=(1, 60, 80))  # dark subtraction leaves negative values
    labels = gis.write(tmp_path / "all.gpkg", [gis.box(0, 0, 80, 60)], kind=[1])
    image = write_tiff(tmp_path / "in.tif", values)
    found = sample(image, labels=labels, field="kind", sunlit=0.7, **ALL).values[:, 0]
    assert len(found) == pytest.approx(0.7 * 4800, rel=0.04)
    assert sorted(found) == sorted(values.ravel())[-len(found) :]


def test_a_buffer_is_in_metres_on_an_image_in_degrees(sample, gis, tmp_path):
    grid = Affine(2 / 111_320, 0, 25, 0, -1 / 111_320, 60)  # 1 m each way at this latitude
    image = write_tiff(tmp_path / "in.tif", np.ones((1, 20, 20)), crs="EPSG:4326", transform=grid)
    whole = shapely.box(*grid @ (0, 20), *grid @ (20, 0))
    labels = gis.write(tmp_path / "c.gpkg", [whole], "EPSG:4326", kind=[1])
    assert len(sample(image, labels=labels, field="kind", buffer=3)) == 14 * 14


def test_caps_are_even_seeded_and_blind_to_the_blocks(sample, crowns, monkeypatch):
    options = {"labels": "c.gpkg", "field": "species", "max_per_class": 60}
    first = sample("in.tif", **options)
    assert np.bincount(first.groups).tolist() == [0, 30, 30, 30, 30]
    assert "120 of " in sample.notes
    assert len(sample("in.tif", **options, max_per_polygon=7)) == 28
    assert rows(sample("in.tif", **options, sample_seed=1).values) != rows(first.values)
    monkeypatch.setattr(scan, "_BLOCK_PIXELS", 10**6)
    np.testing.assert_array_equal(sample("in.tif", **options).values, first.values)


def test_the_default_cap_drops_no_point(sample, gis, image):
    points = gis.on_map(shapely.points(np.mgrid[0.5:80, 20.5:40].reshape(2, -1).T))
    labels = gis.write("p.gpkg", points, kind=[1] * 1600)
    assert len(sample("in.tif", labels=labels, field="kind")) == 1600


def test_no_pixel_is_in_two_polygons(sample, gis, image):
    boxes = [gis.box(0, 20, 10, 30), gis.box(5, 20, 15, 30), gis.box(12, 20, 22, 30)]
    samples = sample("in.tif", labels=gis.write("o.gpkg", boxes, kind=list("aab")), field="kind")
    assert np.bincount(samples.groups).tolist() == [0, 100, 20, 70]
    assert "(id 2, 3) overlap a polygon of another class" in sample.notes


def test_scenes_are_aligned_by_band_name_and_share_groups(sample, gis, image, crowns, tmp_path):
    moved = TRANSFORM @ Affine.translation(25, 0)
    write_tiff("east.tif", image[::-1, :, 25:], nodata=0, transform=moved)
    (tmp_path / "s.csv").write_text('path,bands\nin.tif,"a,b,c"\neast.tif,"c,b,a"\n')
    samples = sample((), scenes="s.csv", labels="c.gpkg", field="species", **ALL)
    twice = [*valid_pixels(gis, image, crowns[1])] * 2
    assert rows(samples.values[samples.groups == 2]) == rows(twice)
    (tmp_path / "s.csv").write_text('path,bands\nin.tif,"a,b,c"\neast.tif,"c,b,x"\n')
    with pytest.raises(sf.InputError, match="a model of in would not fit east"):
        sample((), scenes="s.csv", labels="c.gpkg", field="species")


def test_only_the_pixels_near_labels_are_read(sample, gis, image):
    class Counting(ArraySource):
        pixels = 0

        def read(self, window):
            self.pixels += window.pixels
            return super().read(window)

    source = Counting(image, sf.open("in.tif").spec)
    labels = gis.write("two.gpkg", [gis.box(1, 1, 5, 5), gis.box(70, 50, 75, 55)], kind=[1, 2])
    assert len(sample(sf.Raster(source), labels=labels, field="kind")) == source.pixels == 41


def test_stages_run_before_sampling(sample, gis, image, crowns):
    centred = sf.from_array(image[:1], crs=CRS, transform=TRANSFORM).pipe(Centre())
    samples = sample(centred, labels="c.gpkg", field="species")
    expected = valid_pixels(gis, image, crowns[3])[:, 0] - 2400.5
    np.testing.assert_array_equal(samples.values[samples.groups == 4, 0], expected)


def test_groups_by_field_by_block_or_none(sample, gis, crowns):
    options = {"labels": "c.gpkg", "field": "species"}
    by_plot = sample("in.tif", **options, group_by="plot")
    assert set(zip(by_plot.names, by_plot.groups, strict=True)) == {
        ("1", "a"), ("2", "a"), ("3", "b"), ("4", "b")
    }  # fmt: skip
    blocks = sample("in.tif", **options, block_size=30)  # 350010 is an edge, and cuts two crowns
    assert sorted(set(zip(blocks.names, blocks.group_indices + 1, strict=True))) == [
        ("1", 1), ("2", 3), ("3", 2), ("4", 2)
    ]  # fmt: skip
    assert len(set(sample("in.tif", **options, block_size=2).groups)) > 50
    assert sample("in.tif", **options, random_pixels=True).groups is None


def test_classes_get_the_values_and_colours_of_a_table(sample, crowns, tmp_path):
    options = {"labels": "c.gpkg", "field": "species", "classes": tmp_path / "k.csv"}
    options["classes"].write_text("Name,Value,Color\npine,10,#ff8000\nbirch,0,\nfir,3,#000000\n")
    birch, pine = sample("in.tif", **options).classes
    assert (birch.value, pine) == (0, Category(10, "pine", (255, 128, 0)))
    for text, message in [
        ("value,name\n1,pine\n2,fir", "no row with the name 'birch'"),
        ("value,name\n1,pine\n1,birch", "lists 1 twice"),
        ("value,name,colour\n1,pine,green\n2,birch,", "like #2e7d32"),
        ("code,tree\n1,pine\n2,birch", "value,name"),
    ]:
        options["classes"].write_text(text)
        with pytest.raises(sf.InputError, match=message):
            sample("in.tif", **options)


def test_untidy_labels_and_geometries_are_noted(sample, gis, image):
    bow_tie = gis.on_map(shapely.Polygon([(0, 20), (20, 40.1), (20, 20), (0, 40.1)]))
    shapes = [bow_tie, None, *(gis.box(x, 0, x + 5, 5) for x in (0, 10, 20, 30, 200))]
    kinds = np.array(["pine", "pine", " pine ", "Pine", None, "", "fir"], object)
    samples = sample("in.tif", labels=gis.write("u.gpkg", shapes, kind=kinds), field="kind")
    assert samples.class_labels.tolist() == ["pine"]
    assert np.sum(samples.groups == 1) == gis.mask(bow_tie, (60, 80)).sum() > 150
    for note in [
        "(id 1) have invalid geometries, the first: Self-intersection",
        "(id 5, 6) have no kind",
        "(id 2, 7) give no sample",
        "'Pine' as 'pine'",
        "no sample at all of the class fir",
    ]:
        assert note in sample.notes
    sample("in.tif", labels="u.gpkg", field="kind", unlabelled="FIR")
    assert "class fir" not in sample.notes


def test_a_shapefile_that_is_cut_short_is_refused(gis, crowns, tmp_path):
    file = gis.write(tmp_path / "c.shp", crowns)
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(sf.InputError, match="cut short"):
        sf.read_features(file)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("far.gpkg --field kind", "nothing in far.gpkg lies on the image"),
        ("one.gpkg --field kind", "at least two classes"),
        ("c.gpkg --field tree", "no field 'tree'; its fields: species, plot"),
        ("c.gpkg", "the classes, or with --target which hold numbers: species, plot"),
        ("bare.shp --field kind", "bare.shp has no CRS, and in is in EPSG:32635"),
        ("bare.gpkg --field kind", "bare.gpkg has no CRS"),
        ("bare.geojson --field kind", "GeoJSON that names none is in degrees"),
        ("bare.shp --field kind --layer-crs nowhere", "not a known CRS"),
        ("lines.gpkg --field kind", "are lines"),
        ("one.gpkg --field height", "whole numbers, but one is 1.5"),
        ("layers.gpkg --field kind", "the layers a, b; choose one with --layer"),
        ("c.gpkg --field species --buffer 9", "lower --buffer"),
        ("c.gpkg --field species --group-by plot --random-pixels", "give one"),
        ("junk.gpkg --field kind", "cannot read junk.gpkg"),
    ],
)
def test_mistakes_get_one_clear_message(cli, gis, crowns, tmp_path, words, message):
    two = {"geometries": crowns[:2], "kind": [1, 2]}
    name = words.split()[0]
    if name.startswith("bare"):
        gis.write(name, crs=None, **two)
    elif name == "layers.gpkg":
        gis.write(name, layer="a", **two)
        gis.write(name, layer="b", **two)
    elif name != "c.gpkg":
        shapes = {"far.gpkg": [gis.box(900, 0, 950, 9)], "lines.gpkg": [crowns[0].boundary]}
        gis.write(name, shapes.get(name, crowns[:1]), kind=[1], height=[1.5])
    (tmp_path / "junk.gpkg").write_text("not a database")
    assert message in cli(f"train svm in.tif -o m.npz --labels {words}", status=2).err


def test_the_remedies_for_a_missing_crs_work(sample, gis, image, crowns):
    expected = sample("in.tif", labels="c.gpkg", field="species").values
    bare = gis.write("bare.shp", crowns, None, kind=[1, 2, 1, 2])
    for crs in (CRS, "image"):
        found = sample("in.tif", labels=bare, field="kind", layer_crs=crs)
        np.testing.assert_array_equal(found.values, expected)
    write_tiff("world.tif", image, nodata=0, crs=None)
    with pytest.raises(sf.InputError, match=r"world has no CRS, and c\.gpkg is in EPSG:32635"):
        sample("world.tif", labels="c.gpkg", field="species")
    found = sample("world.tif", crs=CRS, labels="c.gpkg", field="species")
    np.testing.assert_array_equal(found.values, expected)
