import numpy as np
import pytest
import rasterio
import tifffile
from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT
from rasterio.warp import reproject, transform
from scipy import ndimage

import specflow as sf
from specflow import testing
from specflow.pipeline import StageInput
from specflow.raster import Category
from specflow.raster.source import ArraySource
from specflow_plugins.spatial import Resize, Rotate, Warp
from support import CRS, TRANSFORM, write_tiff


@pytest.fixture
def values(rng):
    return rng.integers(1, 250, (3, 50, 70), np.uint8)


def assert_as_gdal(path, method="nearest", crs=None):
    ours = sf.open(path).pipe("warp", crs=crs, resampling=method)
    settings = {"crs": ours.spec.crs, "resampling": Resampling[method], "tolerance": 1e-9}
    with rasterio.open(path) as file, WarpedVRT(file, **settings) as warped:
        assert ours.spec.window.shape == pytest.approx(warped.shape, abs=1)
        assert tuple(ours.spec.transform) == pytest.approx(tuple(warped.transform), rel=1e-6)
        height, width = np.minimum(ours.spec.window.shape, warped.shape)
        theirs = warped.read()[:, :height, :width].astype(float)
    found = ours.read()
    assert np.array_equal(found, ours.read(chunk=16))
    assert np.mean(np.abs(found[:, :height, :width] - theirs) > 1) < 0.002


@pytest.mark.parametrize("method", ["nearest", "bilinear", "cubic"])
def test_warp_to_a_crs_is_gdals(values, tmp_path, method):
    write_tiff(tmp_path / "in.tif", values, crs=CRS, transform=TRANSFORM, nodata=0)
    assert_as_gdal(tmp_path / "in.tif", method, "EPSG:32634")


def test_warp_by_gcps_is_gdals(values, tmp_path):
    places = [(row, column) for row in (0, 20, 50) for column in (0, 30, 70)]
    gcps = [
        GroundControlPoint(r, c, 35e4 + 2 * c + r / 3, 686e4 - 2 * r + c * c / 400)
        for r, c in places
    ]
    write_tiff(tmp_path / "in.tif", values, crs=CRS, transform=None, gcps=gcps, nodata=0)
    assert_as_gdal(tmp_path / "in.tif")
    assert sf.open(tmp_path / "in.tif").pipe("warp").spec.gcps is None


def test_warp_by_rpcs_is_gdals(data):
    with rasterio.open(path := data / "containers/test_rpcs.tif") as file:
        values, rpcs = file.read(), file.rpcs
    with pytest.warns(sf.SpecflowWarning, match="elevation"):
        sf.open(path).pipe("warp")
    ours = sf.open(path).pipe("warp", elevation=1000)
    grid = {"dst_crs": ours.spec.crs, "dst_transform": ours.spec.transform, "RPC_HEIGHT": 1000}
    theirs = np.zeros(ours.shape, values.dtype)
    reproject(values, theirs, rpcs=rpcs, src_crs="EPSG:4326", **grid)
    assert np.mean(np.nan_to_num(ours.read(decode=True)) == theirs) > 0.99


@pytest.mark.parametrize(
    ("crs", "place"), [(32660, (1e3, 0, 8e5, 0, -1e3, 1e6)), (3413, (1e4, 0, -4e5, 0, -1e4, 3e5))]
)
def test_the_date_line_and_a_pole_lose_no_detail(values, crs, place):
    warped = sf.from_array(values, crs=crs, transform=place).pipe("warp", crs=4326)
    assert np.isfinite(warped.read(decode=True)).sum() > 0.9 * values.size


def worst_miss(raster, geolocation, **options):
    """How far, in pixels, a map pixel lies from where it was seen; and the share that is shown."""
    rows, columns = np.indices(raster.shape[1:], float)
    places = sf.from_array(np.array([rows, columns]))
    warped = places.pipe("warp", geolocation=geolocation, resampling="bilinear", **options)
    found = warped.read()
    assert np.array_equal(found, warped.read(chunk=16), equal_nan=True)
    last = np.reshape(rows.shape, (2, 1, 1)) - 1
    inside = ((found > 1e-3) & (found < last - 1e-3)).all(axis=0)
    seen = [ndimage.map_coordinates(b, found[:, inside], order=1) for b in geolocation.read()[:2]]
    x, y = ~warped.spec.transform @ np.array(transform("EPSG:4326", warped.spec.crs, *seen))
    row, column = np.nonzero(inside)
    return np.hypot(x - column - 0.5, y - row - 0.5).max(), np.isfinite(found[0]).sum() / rows.size


def test_warp_by_geolocation_follows_a_rolling_aircraft():
    rows, columns = np.indices((150, 70))
    across = columns + 3 * np.sin(rows / 4)
    x, y = 35e4 + across * 0.8 + rows * 0.6, 686e4 + across * 0.6 - rows * 0.8
    degrees = np.reshape(transform(CRS, "EPSG:4326", x.ravel(), y.ravel()), (2, 150, 70))
    miss, shown = worst_miss(sf.from_array(rows), sf.from_array(degrees))
    assert miss < 0.01
    assert shown == pytest.approx(1, abs=0.01)


def test_warp_places_a_real_chip(data):
    radiance, places = (
        sf.open(data / f"geolocation/ang20170323t202244_{kind}_7000-7010.hdr")
        for kind in ("rdn", "loc")
    )
    with pytest.raises(sf.InputError, match="turn it afterwards"):
        radiance[:, ::-1].pipe("warp", geolocation=places)
    assert worst_miss(radiance, places)[0] < 0.1
    assert radiance.pipe("warp", geolocation=places).spec.wavelengths == radiance.spec.wavelengths


def test_warp_like_another_raster_lets_the_two_be_stacked(values, cli):
    write_tiff("fine.tif", values, crs=CRS, transform=TRANSFORM)
    write_tiff("coarse.tif", values[:1], crs=CRS, transform=TRANSFORM @ Affine.scale(2))
    assert "warp --like" in cli("run fine.tif coarse.tif --stack -o both.tif", status=2).err
    cli("run coarse.tif -o moved.tif ! warp --like fine.tif")
    cli("run fine.tif moved.tif --stack -o both.tif")
    assert np.array_equal(
        sf.open("both.tif").read()[3], values[0].repeat(2, 0).repeat(2, 1)[:50, :70]
    )
    for wrong in (
        "",
        "--crs nowhere",
        "--crs EPSG:4326 --resolution 30",
        "--geolocation moved.tif",
    ):
        cli(f"run fine.tif -o no.tif ! warp {wrong}", status=2)


def test_resize_averages_and_keeps_the_type_and_the_place(values):
    result = sf.from_array(values, crs=CRS, transform=TRANSFORM).pipe("resize", width=35)
    assert np.array_equal(result.read(), np.rint(values.reshape(3, 25, 2, 35, 2).mean((2, 4))))
    assert (result.spec.dtype, result.spec.nodata) == (np.uint8, None)
    assert result.spec.transform == TRANSFORM @ Affine.scale(2)


def test_quarter_turns_are_exact_and_others_mark_their_corners(values):
    image = sf.from_array(values)
    for turns in range(-1, 4):
        turned = image.pipe("rotate", degrees=90 * turns)
        assert np.array_equal(turned.read(chunk=16), np.rot90(values, -turns, (1, 2)))
        assert turned.spec.nodata is None
    black = sf.from_array(values * 0).pipe("rotate", degrees=30)
    assert black.spec.dtype == np.uint8
    assert np.isfinite(black.read(decode=True)).sum() == pytest.approx(values.size, rel=0.01)


@pytest.mark.parametrize(
    "stage", [Warp(crs="EPSG:3067", resolution=0.7), Resize(scale=0.4), Rotate(degrees=20)]
)
def test_a_class_map_keeps_its_labels(values, stage):
    labels = np.array([0, 7, 255], np.uint8)[values[:1] % 3]
    classes = tuple(Category(value) for value in (0, 7, 255))
    spec = sf.from_array(labels, crs=CRS, transform=TRANSFORM).spec
    result = sf.Raster(ArraySource(labels, spec.replace(classes=classes))).pipe(stage)
    assert result.spec.classes == classes
    assert set(np.unique(result.read())) - {result.spec.nodata} == {0, 7, 255}


@pytest.mark.parametrize("stage", [Resize(scale=0.4), Resize(scale=1.7), Rotate(degrees=20)])
def test_the_stages_keep_the_contract(stage):
    testing.check_stage(stage)


def test_a_mask_without_georeferencing_follows_the_image(values, tmp_path):
    image, keep = sf.from_array(values, nodata=0), sf.from_array(values[0] > 99)

    def moved(raster):
        cropped = raster.pipe("rotate", degrees=180).pipe("crop", rows="5:45")
        return cropped.pipe("rotate", degrees=25, resampling="nearest")[:, :, ::2]

    expected = moved(image.pipe("mask", raster=keep)).read()
    assert np.array_equal(moved(image).pipe("mask", raster=keep).read(chunk=16), expected)
    turned = image.pipe("rotate", degrees=180)
    tifffile.imwrite(tmp_path / "keep.tif", keep.read()[0])
    sf.open(tmp_path / "keep.tif").pipe("rotate", degrees=180).write(tmp_path / "turned.tif")
    for mask in (keep, keep.pipe("rotate", degrees=180), tmp_path / "turned.tif"):
        assert np.array_equal(turned.pipe("mask", raster=mask).read()[0] > 0, turned.read()[0] > 99)


def test_an_input_comes_in_tiles_with_its_halo_and_in_a_first_pass(values, tmp_path):
    class Rise(sf.Stage):
        name = "rise"
        dem: sf.RasterInput

        def plan(self, spec):
            def finish(total):
                return lambda block, window, dem: dem[:, 2:, 1:-1] - dem[:, :-2, 1:-1] + total

            first = sf.FirstPass(
                lambda block, window, dem: dem[:, 1:-1, 1:-1].sum(), np.add, finish
            )
            output = spec.derive(bands=(sf.Band("rise"),))
            return sf.Step(output, first, inputs=(StageInput(self.dem, halo=1),))

    for left in (0, 35):
        place = TRANSFORM @ Affine.translation(left, 0)
        write_tiff(
            tmp_path / f"dem_{left}.tif", values[:1, :, left:][..., :35], crs=CRS, transform=place
        )
    image = sf.from_array(values, crs=CRS, transform=TRANSFORM)[:, 1:-1]
    heights = values[0].astype(float)
    found = image.pipe(Rise(dem=tmp_path / "dem_*.tif")).read(chunk=16)
    assert np.array_equal(found[0], heights[2:] - heights[:-2] + heights[1:-1].sum())


@pytest.mark.parametrize("suffix", [".tif", ".hdr"])
@pytest.mark.parametrize(
    "stage", [Rotate(degrees=90), Rotate(degrees=33), Warp(crs=3067, resolution=2)]
)
def test_pixels_flagged_before_a_turn_count_once(rng, stage, suffix, tmp_path):
    values = rng.integers(1, 250, (1, 40, 1500), np.uint8)
    moved = sf.from_array(values, crs=CRS, transform=TRANSFORM).pipe("mask", below=100).pipe(stage)
    result = moved.write(tmp_path / f"out{suffix}", chunk=128)
    ((flagged, seen),) = result.tallies.values()
    assert (flagged, seen) == pytest.approx(((values < 100).sum(), values.size), rel=0.002)
    assert np.array_equal(sf.open(result.output).read(), moved.read(), equal_nan=True)


@pytest.mark.parametrize(("west", "width"), [(-180, 360), (0, 360), (170, 20)])
@pytest.mark.parametrize(
    ("crs", "place"), [(32760, (2e3, 0, 73e4, 0, -2e3, 89e5)), (4326, (0.1, 0, -185, 0, -0.1, 0))]
)
def test_longitudes_go_round_the_globe(west, width, crs, place):
    longitudes = np.tile((west + 0.05 + np.arange(10 * width) / 10) % 360, (150, 1))
    world = sf.from_array(longitudes, crs=4326, transform=(0.1, 0, west, 0, -0.1, 0))
    like = sf.from_array(np.ones((40, 100)), crs=crs, transform=place)
    warped = world.pipe("warp", like=like)
    rows, columns = np.indices((40, 100)).reshape(2, -1) + 0.5
    expected = transform(f"EPSG:{crs}", "EPSG:4326", *(like.spec.transform @ (columns, rows)))[0]
    np.testing.assert_allclose(warped.read().ravel(), np.mod(expected, 360), atol=0.051)
    assert np.array_equal(warped.read(), warped.read(chunk=16))
