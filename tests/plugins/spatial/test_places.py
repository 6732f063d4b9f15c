import json

import numpy as np
import pytest
from affine import Affine
from rasterio import features, warp

import specflow as sf
from specflow.raster import Category
from specflow.raster.source import ArraySource
from specflow.vector import reproject
from support import CRS, TRANSFORM


@pytest.fixture
def values(rng):
    return rng.integers(0, 100, (2, 40, 60), np.uint16)


@pytest.fixture
def image(values):
    return sf.from_array(values, crs=CRS, transform=TRANSFORM, bands="red,nir")


def test_crop_by_pixels_or_bounds_keeps_values_and_place(image, values):
    west, north = TRANSFORM @ (10, 5)
    east, south = TRANSFORM @ (29.2, 40)
    for options in ({"columns": "10:30", "rows": "5:"}, {"bounds": (west, south - 9, east, north)}):
        result = image.pipe("crop", **options)
        assert np.array_equal(result.read(chunk=16), values[:, 5:, 10:30])
        assert result.spec.transform @ (0, 0) == (west, north)
    for options in ({}, {"columns": "10:61"}, {"rows": "9"}, {"bounds": "24,61,25,62"}):
        with pytest.raises(sf.OptionError):
            image.pipe("crop", **options)


def test_mask_by_value(image, values):
    for options, removed in [
        ({"values": "0,7"}, np.isin(values, (0, 7)).any(axis=0)),
        ({"below": 10, "above": 80, "bands": "nir"}, (values[1] < 10) | (values[1] > 80)),
        ({"below": 10, "bands": 1, "invert": True}, values[0] >= 10),
    ]:
        result = image.pipe("mask", **options).read(decode=True)
        assert np.array_equal(result, np.where(removed, np.nan, values), equal_nan=True)


def test_a_masked_class_map_stays_one_and_keeps_class_0():
    labels = np.array([[[0, 1, 1, 0]]], np.uint8)
    classes = Category(0, "pine"), Category(1, "water")
    spec = sf.from_array(labels).spec.replace(classes=classes, quantity="class")
    result = sf.Raster(ArraySource(labels, spec)).pipe("mask", values="Water")
    assert result.read().tolist() == [[[0, 255, 255, 0]]]
    assert (result.spec.nodata, result.spec.classes) == (255, classes)


def test_mask_by_polygons_in_another_crs_matches_gdal(image, tmp_path):
    ring = [TRANSFORM @ point for point in ((3.2, 4.1), (50.7, 9.3), (20.1, 38.8), (3.2, 4.1))]
    triangle = {"type": "Polygon", "coordinates": [ring]}
    path = tmp_path / "plot.geojson"
    path.write_text(json.dumps(warp.transform_geom(CRS, "EPSG:4326", triangle)))
    result = image.pipe("mask", polygons=path).read(chunk=16)
    assert np.array_equal(
        np.isnan(result[0]), features.geometry_mask([triangle], (40, 60), TRANSFORM)
    )
    with pytest.raises(sf.InputError, match="misses"):
        sf.from_array(result, crs="EPSG:32634", transform=TRANSFORM).pipe("mask", polygons=path)


def test_mask_by_a_coarser_raster(image, rng):
    keep = rng.integers(0, 2, (10, 10), np.uint8)
    coarse = sf.from_array(keep, crs=CRS, transform=TRANSFORM @ Affine.scale(4))
    expected = np.pad(keep.repeat(4, 0).repeat(4, 1), ((0, 0), (0, 20))) == 0
    assert np.array_equal(np.isnan(image.pipe("mask", raster=coarse).read()[1]), expected)


@pytest.mark.parametrize(
    ("crs", "cell", "method"),
    [
        (CRS, 1.3, "nearest"),
        (CRS, 1.3, "bilinear"),
        (CRS, 0.2, "average"),
        ("EPSG:3067", 2, "bilinear"),
        ("EPSG:4326", 3e-5, "bilinear"),
    ],
)
def test_a_stacked_layer_matches_gdals_warp(image, values, rng, crs, cell, method):
    (x,), (y,) = warp.transform(CRS, crs, [TRANSFORM.c], [TRANSFORM.f])
    grid = Affine(cell, 0, x - 5.37 * cell, 0, -cell, y + 5.21 * cell)
    heights = rng.random((180, 180), np.float32)
    expected = np.zeros((40, 60), np.float32)
    places = {"src_transform": grid, "src_crs": crs, "dst_transform": TRANSFORM, "dst_crs": CRS}
    warp.reproject(heights, expected, resampling=warp.Resampling[method], **places)
    layer = sf.from_array(heights, crs=crs, transform=grid)
    stage = sf.installed.stages["stack"](layer=layer, names="height", resampling=method)
    result = image.pipe(stage)
    assert result.spec.band_names == ("red", "nir", "height")
    assert np.array_equal(result.read()[:2], values)
    assert np.allclose(result.read()[2], expected, atol=1e-4)
    windows = result.spec.window.split((17, 23))
    assert all(np.array_equal(result.read(w), result.read()[:, w.rows, w.columns]) for w in windows)


def test_a_layer_has_nodata_where_it_has_no_value_and_must_be_placed(image):
    heights = np.array([[5, -1], [5, 5]], np.int16)
    layer = sf.from_array(heights, crs=CRS, transform=TRANSFORM @ Affine.scale(10), nodata=-1)
    expected = np.full((40, 60), np.nan)
    expected[:20, :10] = expected[10:20, :20] = 5
    assert np.allclose(image.pipe("stack", layer=layer).read(chunk=16)[2], expected, equal_nan=True)
    far = sf.from_array(heights, crs=CRS, transform=Affine.translation(900, 0) @ TRANSFORM)
    with pytest.raises(sf.InputError, match="does not overlap"):
        image.pipe("stack", layer=far)
    with pytest.raises(sf.InputError, match="georeference"):
        image.pipe("stack", layer=sf.from_array(heights))


def test_labels_without_a_legend_are_never_changed(rng, image, tmp_path):
    codes = rng.choice(np.array([0, 3, 255], np.uint8), (40, 60))
    labels = sf.from_array(codes, crs=CRS, transform=TRANSFORM, quantity="class")
    turned = labels.pipe("rotate", degrees=20).read(decode=True)
    assert set(turned[np.isfinite(turned)]) == {0, 3, 255}
    stacked = image.pipe("resize", scale=0.5).pipe("stack", layer=labels, names="cover")
    assert set(stacked.read()[-1].flat) == {0, 3, 255}
    labels.write(tmp_path / "wide.tif", dtype="int16")
    assert (sf.open(tmp_path / "wide.tif").read() == codes).all()
    with pytest.raises(sf.InputError, match="labels of a class map"):
        labels.pipe("smooth")


def test_a_local_grid_has_no_place_on_the_earth(image, values):
    local = sf.from_array(values, crs='LOCAL_CS["site",UNIT["metre",1]]', transform=TRANSFORM)
    with pytest.raises(sf.InputError, match="check both CRSs"):
        local.pipe("warp", crs=CRS)
    with pytest.raises(sf.InputError, match="its CRS"):
        image.pipe("stack", layer=local).read()


def test_a_point_with_no_place_spoils_no_other():
    moved = reproject(np.array([[27.0, 60], [27, 600]]), "EPSG:4326", "EPSG:32635")
    assert moved[0, 0] == pytest.approx(500_000)
    assert np.isnan(moved[1]).all()
    assert reproject(np.empty((0, 2)), "EPSG:4326", "EPSG:32635").shape == (0, 2)
