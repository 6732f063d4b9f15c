"""`merge`: grids, seams, glints, labels, and what the joined image keeps."""

import imagecodecs
import numpy as np
import pytest
import rasterio
import tifffile
from affine import Affine
from PIL import ImageCms
from rasterio.warp import Resampling, calculate_default_transform, reproject

import specflow as sf
from specflow.raster import Category, Credits
from specflow.testing import check_scene_stage
from specflow_plugins.mosaic.merge import Merge
from support import CRS, TRANSFORM, write_tiff


def scene(values, left=0, top=0, **facts):
    place = {"crs": CRS, "transform": TRANSFORM @ Affine.translation(left, top)}
    return sf.from_array(np.asarray(values), **(place | facts))


def flat(value, shape=(1, 200, 60), dtype=np.float32):
    return np.full(shape, value, dtype)


def merged(*rasters, **options):
    return sf.Scenes(rasters).merge(**options)


def described(raster, **changes):
    source = type(raster.recipe.source)(raster.read(), raster.spec.replace(**changes))
    return sf.Raster(source)


@pytest.mark.parametrize("options", [{}, {"method": "central", "scene_band": True}])
def test_it_keeps_the_contract(options):
    check_scene_stage(Merge(**options))


@pytest.mark.parametrize("method", ["feather", "central", "first"])
def test_an_overlap_follows_the_distances_from_the_edges(method):
    row = merged(scene(flat(10)), scene(flat(20), left=40), method=method).read()[0, 100]
    x = np.arange(100) + 0.5
    ours, theirs = np.maximum(60 - x, 0), np.maximum(x - 40, 0)
    share = {"feather": theirs / (ours + theirs), "central": theirs > ours, "first": x > 60}
    np.testing.assert_allclose(row, 10 + 10 * share[method], atol=1e-3)


def test_a_diagonal_border_of_nodata_leaves_no_step():
    y, x = np.mgrid[:600, :600]
    west = np.where(x + y < 700, 1000, 0).astype(np.uint16)[None]
    east = np.where(x + y > 500, 2000, 0).astype(np.uint16)[None]
    image = merged(scene(west, nodata=0), scene(east, nodata=0))
    line = image.read()[0, 300].astype(int)
    assert (image.spec.dtype, line[0], line[-1]) == (np.uint16, 1000, 2000)
    assert np.abs(np.diff(line)).max() <= 8  # a straight ramp has steps of 5
    assert abs(line[300] - 1500) < 20


def test_any_grid_crs_and_band_order_agree_with_gdal(tmp_path, rng):
    y, x = np.mgrid[:90, :90]
    values = np.array([np.sin(x / 9) + y / 30, np.cos(y / 7)], np.float32)
    bounds = rasterio.transform.array_bounds(90, 90, TRANSFORM @ Affine.translation(70, 20))
    other, _, _ = calculate_default_transform(CRS, "EPSG:3857", 90, 90, *bounds)
    far = scene(values[::-1], crs="EPSG:3857", transform=other, bands="nir,red")
    image = merged(scene(flat(7, (2, 50, 50)), bands="red,nir"), far)
    expected = np.full(image.shape, np.nan, np.float32)
    grids = {"src_transform": other, "src_crs": "EPSG:3857", "dst_crs": CRS, "dst_nodata": np.nan}
    reproject(
        values, expected, dst_transform=image.spec.transform, resampling=Resampling.cubic, **grids
    )
    found = image.read()
    assert image.spec.band_names == ("red", "nir")
    assert image.spec.transform == TRANSFORM
    assert (found[:, :50, :50] == 7).all()
    np.testing.assert_allclose(found[:, 30:100, 80:150], expected[:, 30:100, 80:150], atol=0.01)
    for chunk in (17, 64):
        np.testing.assert_array_equal(image.read(chunk=chunk), found)


@pytest.mark.parametrize("crs", [None, CRS])
def test_a_glint_in_one_frame_leaves_no_bright_rim(crs):
    y, x = np.ogrid[:60, :80]
    plain = np.full((1, 60, 80), 0.1, np.float32)
    lit = plain + 4 * np.exp(-((y - 33) ** 2 + (x - 16) ** 2) / 2, dtype=np.float32)
    lit[lit >= 1] = sf.RasterSpec.SATURATED
    image = merged(
        sf.from_array(plain, crs=crs, transform=Affine.identity()),
        sf.from_array(lit, crs=crs, transform=Affine.translation(50.3, 0.4)),
    )
    np.testing.assert_allclose(image.read()[:, 1:59, :125], 0.1, atol=0.002)
    np.testing.assert_array_equal(image.read(chunk=17), image.read())


def test_frames_at_fractions_of_a_pixel_give_the_scene():
    def shot(place, shape):
        x, y = place @ tuple(np.mgrid[: shape[0], : shape[1]][::-1] + 0.5)
        return (np.sin(x / 5) * np.cos(y / 6))[None].astype(np.float32)

    places = [Affine.identity(), Affine.translation(50.3, 1.6) @ Affine.rotation(0.4)]
    image = merged(*(sf.from_array(shot(place, (70, 80)), transform=place) for place in places))
    assert (image.spec.transform, image.spec.crs) == (Affine.identity(), None)
    error = image.read() - shot(Affine.identity(), image.shape[1:])
    assert np.abs(error[:, 5:65, :125]).max() < 1e-3


@pytest.mark.parametrize("method", ["feather", "central", "first"])
@pytest.mark.parametrize("marked", [False, True])
def test_a_glint_is_filled_from_another_frame(method, marked):
    frame = flat(1000, (3, 40, 60), np.uint16)
    glinting = frame.copy()
    glinting[:, 20, [5, 45]] = np.array([[4095], [3000], [3000]])
    scenes = sf.Scenes([scene(glinting), scene(frame, left=40)], white_level=4095)
    if marked:
        scenes = scenes.pipe("flat-field", white=2000)
    image = scenes.merge(method=method)
    block = image.read()
    np.testing.assert_allclose(block[:, 20, 45], block[:, 0, 0])
    assert image.spec.saturated(block)[0, 20, 5] if marked else block[0, 20, 5] == 4095


def test_labels_are_never_blended_and_the_scene_is_told(tmp_path):
    classes = (Category(1, "pine", (0, 99, 0)), Category(9, "birch", (0, 200, 0)))
    maps = [
        described(scene(flat(label, dtype=np.uint8), left), quantity="class", classes=classes)
        for label, left in ((1, 0), (9, 40.4))
    ]
    merged(*maps).write(tmp_path / "map.tif")
    image = sf.open(tmp_path / "map.tif")
    assert (image.spec.dtype, image.spec.classes) == (np.uint8, classes)
    assert image.read()[0, 100].tolist() == [1] * 50 + [9] * 50 + [255]
    both = merged(*maps, scene_band=True)
    assert (both.spec.label_bands, both.spec.band_names) == ([0], ("class", "scene"))
    np.testing.assert_array_equal(both.read()[1, 100], [1] * 50 + [2] * 50 + [np.nan])
    with pytest.raises(sf.OptionError, match="blend the labels"):
        merged(*maps, method="feather")


def test_scaled_integers_stay_as_they_are_stored(rng):
    codes = rng.integers(1, 65536, (2, 30, 80), np.uint16)
    bands = (sf.Band(scale=1e-4, offset=-0.1), sf.Band(scale=2e-4))
    parts = (scene(codes[..., left : left + 50], left, nodata=0) for left in (0, 30))
    image = merged(*(described(part, bands=bands) for part in parts))
    assert image.spec.bands == bands
    np.testing.assert_array_equal(image.read(), codes)


def test_a_master_keeps_its_profile_ppi_and_credits(tmp_path, rng):
    picture = rng.integers(1, 65536, (3, 40, 90), np.uint16)
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    facts = {
        "icc_profile": profile,
        "resolution": (600.0, 600.0),
        "credits": Credits(creator="A. Museum"),
    }
    frames = (
        described(
            sf.from_array(picture[..., x : x + 50], transform=Affine.translation(x, 0)), **facts
        )
        for x in (0, 40)
    )
    merged(*frames).write(tmp_path / "master.tif")
    master = sf.open(tmp_path / "master.tif")
    assert {name: getattr(master.spec, name) for name in facts} == facts
    np.testing.assert_array_equal(
        tifffile.imread(tmp_path / "master.tif"), picture.transpose(1, 2, 0)
    )


def test_frames_are_joined_only_in_one_colour_space():
    def frame(profile):
        pixels = sf.from_array(np.full((3, 8, 8), 99, np.uint8), transform=Affine.scale(2))
        return described(pixels, icc_profile=profile)

    srgb, adobe = map(imagecodecs.cms_profile, ("srgb", "adobergb"))
    edition = srgb[:80] + b"else" + srgb[84:]
    assert merged(frame(None), frame(srgb), frame(edition)).spec.icc_profile == srgb
    with pytest.raises(sf.InputError, match="different colour spaces"):
        merged(frame(srgb), frame(adobe))
    assert merged(*(frame(each).pipe("render") for each in (srgb, adobe))).spec.icc_profile


def test_another_grid_or_pixel_size():
    parts = scene(flat(10)), scene(flat(10), left=40)
    assert merged(*parts, resolution=1).shape == (1, 100, 50)
    like = scene(flat(0, (1, 8, 9)), left=96)
    image = merged(*parts, like=like)
    assert image.spec.transform == like.spec.transform
    np.testing.assert_array_equal(image.read()[0, 0], [10] * 4 + [np.nan] * 5)


def test_a_stage_that_fills_nodata_loses_no_pixel():
    holed = flat(np.nan, (1, 600, 600))
    holed[:, :20, :20] = 1
    assert (merged(scene(holed).map(np.nan_to_num)).read(chunk=64) >= 0).all()


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        (sf.from_array(flat(1)), {}, "scene-2 is not georeferenced.*stitch"),
        (scene(flat(1, (2, 9, 9))), {}, "scene-1 and scene-2: their band counts differ"),
        (scene(flat(1), 1e5, 1e5), {}, "far apart"),
        (scene(flat(1)), {"like": scene(flat(1), 900)}, "overlaps none"),
    ],
)
def test_what_cannot_be_merged_is_refused(other, options, message):
    with pytest.raises(sf.InputError, match=message):
        merged(scene(flat(1)), other, **options)


def test_each_place_counts_once_and_a_model_of_one_scene_applies(cli, tmp_path, rng):
    truth = np.tile(np.repeat(np.uint8([1, 2]), 10), (1, 40, 5))
    image = (1000.0 * truth + rng.integers(100, size=(2, 40, 100))).astype(np.uint16)
    write_tiff(tmp_path / "labels.tif", truth, nodata=0)
    for name, left in (("a", 0), ("b", 40)):
        place = TRANSFORM @ Affine.translation(left, 0)
        write_tiff(tmp_path / f"{name}.tif", image[..., left : left + 60], transform=place)
    options = {"labels": "labels.tif", "max_per_class": 0, "max_per_polygon": 0}
    samples = sf.sample(["a.tif", "b.tif"], each=True, stages=[Merge()], **options)
    assert len(samples) == truth.size
    cli("train svm a.tif --labels labels.tif -o m.npz --C 1 --gamma 1 ! radiance --gain 2")
    cli("run a.tif b.tif -o map.tif ! radiance --gain 2 ! merge ! predict --model m.npz")
    np.testing.assert_array_equal(sf.open("map.tif").read(), truth)
    both = sf.Scenes("[ab].tif").pipe("radiance", gain=2).merge()
    areas = sf.mapped_areas(sf.load_model("m.npz"), [both])
    assert sum(areas.values()) == pytest.approx(truth.size * 0.25 / 1e4)


def test_frames_keep_their_16_bit_counts_and_maps_their_zeros():
    counts = np.arange(6, dtype=np.uint16).reshape(1, 2, 3)
    frames = merged(*(scene(counts, left, crs=None) for left in (0, 4)))
    assert (frames.spec.dtype, frames.spec.nodata) == (np.uint16, 0)
    assert frames.read()[0, 0].tolist() == [1, 1, 2, 0, 1, 1, 2]
    mapped = merged(scene(counts), scene(counts, 4)).read()
    np.testing.assert_array_equal(mapped[0, 0], [0, 1, 2, np.nan, 0, 1, 2])


def test_heights_in_feet_are_not_joined_to_metres():
    m, metre, feet = (
        described(scene(flat(1)), bands=(sf.Band(unit=unit),)) for unit in ("m", "metre", "ft")
    )
    assert (merged(m, metre).read() == 1).all()
    with pytest.raises(sf.InputError, match=r"units differ \(m against ft"):
        merged(m, feet)


def test_band_names_match_in_any_letter_case():
    values = np.float32([flat(1)[0], flat(2)[0]])
    both = merged(scene(values, bands="Red,NIR"), scene(values[::-1], 40, bands="nir,red"))
    assert both.spec.band_names == ("Red", "NIR")
    np.testing.assert_allclose(both.read()[:, 0].T, [[1, 2]] * 100, rtol=1e-6)


@pytest.mark.parametrize("chunk", [None, 50])
def test_what_stages_flag_before_it_is_reported_as_a_share(tmp_path, chunk):
    values, kept = flat(10), flat(1)
    kept[:, :50] = 0
    masked = [
        scene(values, left).pipe("mask", raster=scene(kept, left).pipe("majority", radius=1))
        for left in (0, 40)
    ]
    result = merged(*masked).write(tmp_path / "out.tif", chunk=chunk)
    [found] = result.figures()["counts"].values()
    assert found == {"count": None, "share": pytest.approx(0.25, abs=0.03)}
    assert "% of the scenes' pixels were masked" in str(result)


def test_it_opens_the_same_way_up_as_the_raster_whose_grid_it_takes():
    master = described(scene(flat(1)), orientation=6)
    assert merged(scene(flat(10)), like=master).spec.orientation == 6
