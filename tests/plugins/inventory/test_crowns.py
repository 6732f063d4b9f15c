"""`crowns`, on simulated cones whose tops and extents are known."""

from pathlib import Path

import numpy as np
import pytest
import rasterio.features
import shapely
from affine import Affine

import specflow as sf
from specflow_plugins.inventory.tracing import connected_patches, trace
from support import CRS, write_tiff

ORIGIN = np.array([350000, 6860000])
# Metres east and south of the corner, height and radius.
TREES = np.array(
    [[8, 8, 22, 4], [14.5, 8, 12, 2.5], [30, 10, 18, 3], [10, 24, 16, 3], [28, 25, 25, 4]]
)


def cones(pixel, trees=TREES, size=36):
    south, east = (np.mgrid[: round(size / pixel), : round(size / pixel)] + 0.5) * pixel
    heights = np.zeros(east.shape, "f4")
    for x, y, height, radius in trees:
        away = np.hypot(east - x, south - y) / radius
        heights = np.maximum(heights, np.where(away < 1, height * (1 - 0.4 * away), 0), dtype="f4")
    return heights[None]


def write(heights, pixel=0.5, **profile):
    grid = Affine(pixel, 0, ORIGIN[0], 0, -pixel, ORIGIN[1])
    return write_tiff("chm.tif", heights, **{"transform": grid} | profile)


def crowns(path="chm.tif", **options):
    sf.crowns(path, output="crowns.gpkg", overwrite=True, **options)
    return sf.read_features("crowns.gpkg", sf.read_features("crowns.gpkg").fields)


@pytest.mark.parametrize("pixel", [0.1, 0.25, 0.5, 1])
def test_each_tree_is_found_at_any_resolution_despite_pits(pixel):
    heights = cones(pixel)
    heights[0, ::7, ::5] = np.nan
    found = crowns(write(heights, pixel))
    stems = shapely.points(ORIGIN + TREES[:, :2] * (1, -1))
    tree, crown = shapely.STRtree(found.geometries).query(stems, "intersects")
    assert (len(found), tree.tolist()) == (5, [0, 1, 2, 3, 4])
    assert found.columns["height"][crown] == pytest.approx(TREES[:, 2], rel=0.13 * pixel + 0.01)
    assert found.columns["area"][crown] == pytest.approx(np.pi * TREES[:, 3] ** 2, rel=0.2)
    assert found.columns["area"] == pytest.approx(shapely.area(found.geometries), abs=1e-3)


def test_crowns_are_the_same_for_any_chunks_and_never_overlap():
    rng = np.random.default_rng(0)
    trees = rng.uniform([0, 0, 5, 2], [120, 120, 70, 9], (250, 4))
    write((cones(1, trees, 120) + rng.normal(0, 1, (1, 120, 120))).round(), 1)
    whole = crowns(workers=1)
    assert len(whole) > 80
    assert shapely.union_all(whole.geometries).area == whole.columns["area"].sum()
    for chunk in (17, 50):
        parts = crowns(chunk=chunk)
        assert shapely.equals_exact(parts.geometries, whole.geometries).all()
        np.testing.assert_equal(parts.columns, whole.columns)


def test_outlines_are_valid_and_are_those_of_gdal():
    owners = (np.random.default_rng(0).random((40, 40)) < 0.68).astype(np.int32)
    expected = [shapely.geometry.shape(shape) for shape, _ in rasterio.features.shapes(owners)]
    seeds = shapely.get_coordinates(shapely.point_on_surface(expected))[:, ::-1].astype(int)
    corners, *offsets = trace(connected_patches(owners, seeds)[0])
    found = shapely.from_ragged_array(shapely.GeometryType.POLYGON, corners.astype(float), offsets)
    assert shapely.is_valid(found).all()
    assert shapely.equals(found, expected).all()
    assert shapely.get_num_interior_rings(found).max() > 10


@pytest.mark.parametrize(
    ("crs", "grid", "unit", "factor"),
    [
        (CRS, Affine(0.5, 0, 0, 0, -0.5, 0), "cm", 100),
        ("EPSG:2264", Affine(0.5 / 0.3048, 0, 2e6, 0, -0.5 / 0.3048, 7e5), "ft", 1 / 0.3048),
        ("EPSG:4326", Affine(0.5 / 55800, 0, 25, 0, -0.5 / 111412, 60), None, 1),
        ("EPSG:3857", Affine(1, 0, 2e6, 0, -1, 8.4e6), None, 1),
    ],
)
def test_other_units_give_the_same_metres(crs, grid, unit, factor):
    expected = crowns(write(cones(0.5))).columns
    write(cones(0.5) * factor, crs=crs, transform=grid)
    if unit:
        with pytest.raises(sf.InputError, match="height_unit"):
            crowns()
    found = crowns(height_unit=unit).columns
    assert sorted(found["height"]) == pytest.approx(sorted(expected["height"]), abs=0.002)
    assert sorted(found["area"]) == pytest.approx(sorted(expected["area"]), rel=0.03)


@pytest.mark.filterwarnings("ignore:.*states that its heights")
@pytest.mark.parametrize(
    ("crs", "unit", "factor"),
    [
        (CRS, "US survey foot", 1 / 0.3048),
        (CRS, "Centimeters", 100),
        ("EPSG:26910+6360", None, 1 / 0.3048),
        ("EPSG:2264+5703", None, 1),
    ],
)
def test_a_low_forest_is_read_in_the_unit_that_its_file_states(cli, crs, unit, factor):
    path = write(cones(1) / 2 * factor, 1, crs=crs)
    if unit:
        with rasterio.open(path, "r+") as file:
            file.units = [unit]
    cli("run chm.tif -o copy.zarr")
    cli("run copy.zarr -o copy.tif")
    for each in (path, "copy.zarr", "copy.tif"):
        assert max(crowns(each).columns["height"]) == pytest.approx(cones(1).max() / 2, abs=0.002)
    if factor != 1:
        converted = sf.open(path).pipe("calc", expression=f"b1 / {factor}")
        with pytest.raises(sf.InputError, match="may have changed"):
            crowns(converted)
        assert max(crowns(converted, height_unit="m").columns["height"]) < 12.5


@pytest.mark.parametrize(
    ("heights", "pixel", "cause"),
    [
        (cones(0.5) / 20, 0.5, "highest point is at 1.2"),
        (cones(0.5) * 3, 0.5, "height_unit"),  # as in feet
        (cones(0.5) + 300, 0.5, "surface model"),
        (cones(0.5), 30, "too coarse"),
        (cones(0.5).repeat(2, 0), 0.5, "has 2 bands"),
    ],
)
def test_what_is_no_canopy_is_refused_and_leaves_no_file(heights, pixel, cause):
    with pytest.raises(sf.InputError, match=cause):
        crowns(write(heights, pixel))
    assert [path.name for path in Path().iterdir()] == ["chm.tif"]


def test_only_sure_stems_label_their_crowns():
    rows = [
        (8.2, 8.2, "pine", "21"),
        (9.2, 9.2, "rowan", "6"),  # beneath the pine
        (30.2, 10.2, "birch", ""),
        (31.2, 10.2, "pine", "18"),
        (11.2, 24.2, "spruce", "15"),
        (10.2, 24.2, "spruce", "16,5"),
        (20.2, 17.2, "pine", "20"),
        (90.2, 17.2, "pine", "20"),
        (28.2, 25.2, "", "25"),
    ]
    lines = [
        f"{ORIGIN[0] + x};{ORIGIN[1] - y};{name};{h}".replace(".", ",") for x, y, name, h in rows
    ]
    Path("stems.csv").write_text("\n".join(["Easting;Northing;Species;Height", *lines]))
    options = {"stems": "stems.csv", "field": "species", "layer_crs": CRS}
    counts = sf.crowns(write(cones(0.5)), output="crowns.gpkg", **options).figures()["stems"]
    assert list(counts.values()) == [2, 1, 2, 1, 1, 1, 1]
    found = crowns(chunk=20, **options).columns
    labelled = ~np.isnan(found["stem_Height"])
    assert found["Species"][labelled].tolist() == ["pine", "spruce"]
    assert found["stem_Height"][labelled].tolist() == [21, 16.5]
    assert set(found["Species"][~labelled]) == {None}


def test_a_geopackage_of_another_origin_is_kept(gis):
    gis.write("crowns.gpkg", [gis.box(0, 0, 1, 1)], plot=[1])
    with pytest.raises(sf.UsageError, match="did not write"):
        crowns(write(cones(0.5)))


def test_a_renamed_column_of_the_stems_replaces_no_other():
    row = [ORIGIN[0] + 8.2, ORIGIN[1] - 8.2, "pine", 21, 9]
    sf.write_table("stems.csv", ["x", "y", "species", "height", "stem_height"], [row])
    write(cones(0.5))
    found = crowns(stems="stems.csv", field="species", layer_crs=CRS).columns
    assert [np.nanmax(found[name]) for name in ("stem_stem_height", "stem_height")] == [21, 9]
