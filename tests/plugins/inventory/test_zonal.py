"""`zonal`, against exactextract and the ellipsoid's own formula."""

from pathlib import Path

import numpy as np
import pytest
import shapely
from affine import Affine
from exactextract import exact_extract

import specflow as sf
from specflow.raster import Category
from specflow.raster.source import ArraySource
from support import CRS, TRANSFORM, write_tiff

RNG = np.random.default_rng(0)


@pytest.fixture
def polygons(gis):
    """Blobs with holes, in parts, overlapping, smaller than a pixel, and over the image's edges."""
    rng = np.random.default_rng(1)
    centres = rng.uniform(0, (70, 60), (30, 1, 2))
    hulls = shapely.convex_hull(shapely.multipoints(centres + rng.normal(0, 6, (30, 9, 2))))
    holed = shapely.difference(hulls[:10], shapely.buffer(shapely.centroid(hulls[:10]), 1.7))
    others = [
        shapely.union_all(hulls[:5]),
        shapely.box(3.2, 3.3, 3.6, 3.5),
        shapely.box(2, 2, 9, 8),
    ]
    shapes = gis.on_map(
        [*holed, *shapely.reverse(hulls[10:]), *others, shapely.box(-9, -9, 99, 99)]
    )
    gis.write("stands.gpkg", shapes, stand=np.arange(len(shapes)))
    return shapes


def zonal(gis, path="map.tif", **options):
    sf.zonal(path, **{"objects": "stands.gpkg"} | options, output="out.gpkg", overwrite=True)
    return gis.read("out.gpkg")


def exact(path, shapes, *names):
    features = [{"type": "Feature", "geometry": each.__geo_interface__} for each in shapes]
    return [each["properties"] for each in exact_extract(path, features, list(names))]


@pytest.mark.parametrize("chunk", [None, 13])
def test_statistics_match_exactextract(gis, polygons, chunk):
    values = RNG.normal(1e4, 1, (2, 60, 70))
    values[0, 20:30, 10:40] = -1
    found = zonal(gis, write_tiff("map.tif", values, nodata=-1), chunk=chunk)
    expected = exact("map.tif", polygons, "count", "mean", "stdev", "min", "max", "sum")
    for name in expected[0]:
        theirs = [each[name] for each in expected]
        assert found[name.replace("stdev", "std")] == pytest.approx(theirs, rel=1e-6)
    assert found["stand"] == list(range(len(polygons)))


@pytest.mark.parametrize("chunk", [None, 13])
def test_class_shares_match_exactextract(gis, polygons, chunk):
    write_tiff("map.tif", RNG.choice([0, 3, 7, 500], (1, 60, 70)).astype("u2"), nodata=0)
    found = zonal(gis, categorical=True, chunk=chunk)
    for row, theirs in enumerate(exact("map.tif", polygons, "unique", "frac", "count")):
        for value, share in zip(theirs["unique"], theirs["frac"], strict=True):
            assert found[f"class_{value}_share"][row] == pytest.approx(share, rel=1e-6)
            area = share * theirs["count"] * 0.25 / 1e4
            assert found[f"class_{value}_ha"][row] == pytest.approx(area, rel=1e-6)


def test_hectares_in_degrees_are_those_of_the_ellipsoid(gis):
    def zone(south, north):
        e, sines = 0.0818191908426215, np.sin(np.radians([south, north]))
        q = sines / (1 - (e * sines) ** 2) + np.arctanh(e * sines) / e
        return np.diff(q)[0] * 6378137**2 * (1 - e**2) / 2 * np.radians(2) / 1e4

    classes = np.repeat([1, 2], 200).reshape(1, 20, 20).astype("u1")
    write_tiff("map.tif", classes, crs="EPSG:4326", transform=Affine(1, 0, 170, 0, -1, 70))
    gis.write("stands.gpkg", [shapely.box(179.5, 52, 181.5, 68)], "EPSG:4326")
    found = zonal(gis, categorical=True)
    areas = [found[name][0] for name in ("class_1_ha", "class_2_ha", "area_ha")]
    assert areas == pytest.approx([zone(60, 68), zone(52, 60), zone(52, 68)], rel=1e-7)


def test_polygons_without_data_are_kept_and_counted(gis):
    values = np.ones((1, 20, 20), "f4")
    values[0, :5] = np.nan
    shapes = [
        gis.box(1, 6, 4, 9),
        gis.box(1, 1, 4, 4),
        gis.box(40, 1, 44, 4),
        gis.box(1, 4, 4, 6),
        None,
    ]
    gis.write("stands.gpkg", shapes, mean=list("abcde"))
    found = zonal(gis, write_tiff("map.tif", values))
    assert found["reason"] == [None, "only nodata", "off the map", "partly without data", "no area"]
    assert found["mean"] == list("abcde")
    np.testing.assert_equal(found["zonal_mean"], [1, np.nan, np.nan, 1, np.nan])
    gis.write("far.gpkg", shapes[2:3])
    with pytest.raises(sf.InputError, match="lies on the image"):
        zonal(gis, objects="far.gpkg")


def test_each_crown_counts_once_by_its_centre(gis):
    gis.write("stands.gpkg", [gis.box(0, 0, 20, 20), gis.box(20, 0, 40, 20), gis.box(0, 50, 9, 59)])
    crowns = [gis.box(x - 2, 4, x + 2, 8) for x in (3, 9, 20, 21, 30, 90)]
    gis.write("crowns.gpkg", crowns, species=["pine", "pine", "birch", "birch", None, "pine"])
    with pytest.warns(sf.SpecflowWarning, match="1 of 6 features .* in no polygon"):
        found = zonal(gis, "crowns.gpkg", field="species")
    counts = [found[name] for name in ("pine_count", "birch_count", "unlabelled", "per_ha")]
    assert counts == [[2, 0, 0], [1, 1, 0], [0, 1, 0], [300, 200, 0]]
    assert found["birch_share"][:2] == pytest.approx([1 / 3, 1])


def test_a_raster_of_segments_serves_as_objects(gis, monkeypatch):
    monkeypatch.setattr("specflow.vector.segments._SIDE", 8)
    segments = RNG.choice([0, 4, 9, 2**24 + 1], (1, 20, 20)).astype("i4")
    values = RNG.random((1, 20, 20))
    found = zonal(gis, write_tiff("map.tif", values), objects=write_tiff("segments.tif", segments))
    assert found["segment"] == [4, 9, 2**24 + 1]
    assert found["mean"] == pytest.approx([values[segments == n].mean() for n in found["segment"]])


def test_two_classes_of_one_name_are_refused(gis):
    gis.write("stands.gpkg", [gis.box(0, 0, 2, 1)])
    classes = (Category(1, "oak", (0, 0, 0)), Category(2, "ash", (9, 9, 9)))
    spec = sf.open(write_tiff("map.tif", np.uint8([[[1, 2]]]))).spec
    raster = sf.Raster(ArraySource(np.uint8([[[1, 2]]]), spec.replace(classes=classes)))
    sf.write_table("names.csv", ["value", "name"], [[1, "ash"]])
    with pytest.raises(sf.InputError, match=r"1 and 2 of .* both be called ash"):
        zonal(gis, raster, classes="names.csv")


def test_layer_crs_names_a_table_of_stems_beside_stands_in_another_crs(gis):
    stands = sf.read_features(gis.write("map.gpkg", [gis.box(0, 0, 20, 20)]), crs="EPSG:4326")
    gis.write("stands.gpkg", stands.geometries, crs="EPSG:4326")
    sf.write_table("stems.csv", ["x", "y", "species"], [[*(TRANSFORM @ (5, 5)), "pine"]])
    assert zonal(gis, "stems.csv", field="species", layer_crs=CRS)["pine_count"] == [1]
    assert sf.read_features("out.gpkg").crs == "EPSG:4326"


@pytest.mark.parametrize(("stored", "named"), [(None, CRS), ("EPSG:4326", CRS), (None, "image")])
def test_the_output_states_the_crs_that_was_named(gis, stored, named):
    gis.write("stands.gpkg", [gis.box(0, 0, 2, 2)], crs=stored)
    zonal(gis, write_tiff("map.tif", np.ones((1, 2, 2))), layer_crs=named)
    assert sf.read_features("out.gpkg").crs == CRS


def test_crowns_among_other_layers_get_a_remedy_that_works(gis):
    for layer in ("stands", "crowns"):
        gis.write("stands.gpkg", [gis.box(0, 0, 2, 2)], layer=layer, species=["pine"])
    with pytest.raises(sf.InputError, match="a file of their own"):
        zonal(gis, "stands.gpkg", field="species", layer="stands")


def test_a_class_called_area_and_overlapping_parts_leave_the_area_right(gis):
    write_tiff("map.tif", np.ones((1, 20, 20), "u1"))
    Path("classes.csv").write_text("value,name\n1,pine\n2,area\n")
    parts = [gis.box(0, 0, 10, 10), gis.box(5, 0, 15, 10)]
    gis.write("stands.gpkg", [shapely.geometrycollections(parts)], stand=[1])
    found = zonal(gis, classes="classes.csv")
    hectares = 150 * abs(TRANSFORM.determinant) / 1e4
    assert found["area_ha"] == found["pine_ha"] == pytest.approx([hectares])
    assert found["class_area_ha"] == [0]
