"""`balance`, on frames cut from one known image."""

import numpy as np
import pytest
from affine import Affine
from scipy.ndimage import gaussian_filter

import specflow as sf
from specflow_plugins.mosaic.cells import CellGrid

CORNERS = [(0, 0), (0, 80), (80, 0), (80, 80)]
SIDE = 120
GAINS = np.array([0.8, 1.25, 1.1, 1 / 1.1])
TRUTH = np.exp(3 * gaussian_filter(np.random.default_rng(0).normal(size=(3, 200, 200)), (0, 2, 2)))


def placed(values, top=0, left=0, size=1, crs="EPSG:3067", **options):
    transform = Affine(size, 0, 357000 + left, 0, -size, 6860000 - top)
    return sf.from_array(values.astype(np.float32), crs=crs, transform=transform, **options)


def frames():
    return np.array([TRUTH[:, top : top + SIDE, left : left + SIDE] for top, left in CORNERS])


def scenes_of(seen, **options):
    return sf.Scenes([placed(each, *at, **options) for each, at in zip(seen, CORNERS, strict=True)])


def balanced(seen, **options):
    return np.array([each.read() for each in scenes_of(seen).pipe("balance", **options)])


def exposed():
    return frames() * GAINS[:, None, None, None]


def test_gains_are_found_through_a_cloud_and_a_shadow():
    seen = exposed()
    seen[0, :, 10:40, 85:115] = 6
    seen[3, :, 5:30, 50:80] *= 0.4
    gains = balanced(seen) / seen
    np.testing.assert_allclose(gains * GAINS[:, None, None, None], 1, atol=0.003)


def test_haze_is_evened_out_and_contrast_kept():
    result = balanced(frames() + np.array([0, 0.3, 0.2, 0.1])[:, None, None, None])
    haze = result - frames()
    assert np.ptp(haze, axis=(0, 2, 3)).max() < 0.01
    assert haze.mean() == pytest.approx(0.15, abs=0.03)


def test_a_field_mends_uneven_light():
    seen = frames()
    seen[0] *= np.linspace(0.85, 1.15, SIDE)[:, None]
    steps = [
        np.abs(result[0, ..., 80:] / result[1, ..., :40] - 1).mean()
        for result in (balanced(seen), balanced(seen, field=False))
    ]
    assert steps[0] < 0.01 < 0.04 < steps[1]


def test_noisy_frames_of_a_blank_painting_get_one_gain_each_and_keep_their_level(rng):
    drift = np.array([0.985, 1.015, 1.005, 0.995])[:, None, None, None]
    seen = drift * rng.normal(1, 0.01, frames().shape)
    result = np.array([each.read() for each in scenes_of(seen, crs=None).pipe("balance")])
    np.testing.assert_allclose(result / seen * drift, 1, atol=0.001)


def test_slopes_do_not_add_up_to_a_ramp():
    slope = np.exp(np.linspace(-0.2, 0.2, 60))
    strips = [placed(TRUTH[..., left : left + 60] * slope, 0, left) for left in (0, 45, 90, 135)]
    with pytest.warns(sf.SpecflowWarning, match="ramp"):
        result = sf.Scenes(strips).pipe("balance").merge().read()
    assert np.ptp(np.log(result / TRUTH[..., :195]).mean(axis=(0, 1))) < 0.25  # and not 1.3


def test_a_coarse_reference_under_one_scene_gives_its_values_to_all():
    coarse = 2000 * TRUTH[::-1, :70, :70].reshape(3, 35, 2, 35, 2).mean(axis=(2, 4)) + 300
    reference = placed(coarse, size=2, quantity="reflectance")
    result = scenes_of(exposed()).pipe("balance", reference=reference, reference_bands="3,2,1")
    assert result[0].spec.quantity == "reflectance"
    np.testing.assert_allclose([each.read() for each in result], 2000 * frames() + 300, rtol=0.02)


def test_a_reference_takes_out_a_ramp_that_no_seam_shows():
    ramp = np.exp(np.linspace(-0.08, 0.08, 200))
    seen = np.array([(TRUTH * ramp)[:, y : y + SIDE, x : x + SIDE] for y, x in CORNERS])
    np.testing.assert_allclose(balanced(seen, reference=placed(TRUTH)), frames(), 0.02, 0.01)


def test_a_model_of_one_strip_needs_that_strip_as_the_reference(cli):
    strips = scenes_of(exposed())
    for number, strip in enumerate(strips):
        strip.pipe("radiance", integration_time=1).write(f"strip{number}.tif")
    classes = 1 + (TRUTH[:1] > 1)
    placed(classes).write("labels.tif", dtype="uint8", scale=1)
    cli("train svm strip0.tif --labels labels.tif --max-per-class 60 -o model.npz")
    with pytest.raises(sf.InputError, match="reference=FILE"):
        sf.Scenes("strip*.tif").pipe("balance").merge().pipe("predict", model="model.npz")
    chain = "! balance --reference strip0.tif ! merge ! predict --model model.npz"
    cli(f"run strip*.tif -o map.tif {chain}")
    assert (sf.open("map.tif").read() == classes).mean() > 0.9
    chain = "! balance ! merge"
    cli(f"train svm strip*.tif --labels labels.tif --max-per-class 60 -o all.npz {chain}")
    cli(f"run strip*.tif -o map.tif --overwrite {chain} ! predict --model all.npz")
    assert (sf.open("map.tif").read() == classes).mean() > 0.9


@pytest.mark.parametrize("options", [{"crs": None}, {"quantity": "reflectance"}])
def test_models_need_not_ask_for_the_balance_of_frames_or_reflectance(options):
    history = scenes_of(exposed(), **options).pipe("balance").merge().spec.history
    assert not any(record.key for record in history or ())


def test_band_order_nodata_and_chunks():
    first, second = exposed()[:2] * np.array([1, 2, 3])[:, None, None]
    second[:, :9, :9] = np.nan
    rasters = [placed(first, bands="a,b,c"), placed(second[[1, 2, 0]], 0, 80, bands="b,c,a")]
    one, other = sf.Scenes(rasters).pipe("balance")
    np.testing.assert_allclose(other.read(), second[[1, 2, 0]] / 1.25, rtol=0.002)
    np.testing.assert_array_equal(one.read(chunk=17), one.read())
    with pytest.raises(sf.InputError, match="reference_bands"):  # no order to match by position
        sf.Scenes(rasters).pipe("balance", reference=placed(TRUTH))


def test_scenes_of_other_pixel_sizes_and_crss():
    first, second, third, _ = scenes_of(exposed())
    rasters = [first, second.pipe("warp", resolution=1.3), third.pipe("warp", crs="EPSG:4326")]
    grid = CellGrid.over([raster.spec for raster in rasters])
    assert all(np.isfinite(grid.means(raster)[:, 2:-2, 2:-2]).all() for raster in rasters)
    results = zip(sf.Scenes(rasters).pipe("balance"), rasters, GAINS, strict=False)
    levels = [gain * np.nanmean(after.read() / before.read()) for after, before, gain in results]
    assert np.ptp(levels) < 0.01


def test_a_scene_that_overlaps_nothing_is_named_and_left():
    rasters = [placed(each, 0, left) for each, left in zip(exposed(), (0, 80, 900), strict=False)]
    with pytest.warns(sf.SpecflowWarning, match="unchanged, for lack of overlap"):
        result = sf.Scenes(rasters).pipe("balance")[2].read()
    np.testing.assert_array_equal(result, rasters[2].read())


def test_refusals():
    with pytest.raises(sf.InputError, match="check its place"):
        balanced(frames(), reference=placed(TRUTH, 5000, 5000))
    with pytest.raises(sf.InputError, match="reference_bands"):
        balanced(frames(), reference=placed(TRUTH[:2]))
    with pytest.raises(sf.InputError, match="stitch"):
        sf.Scenes([sf.from_array(each) for each in frames()]).pipe("balance")


def test_the_report_lists_every_seam(cli, tmp_path):
    for number, scene in enumerate(scenes_of(exposed()[:, :1])):
        scene.write(tmp_path / f"frame{number}.tif")
    cli("run frame*.tif --each -o all.tif ! balance --report seams.html ! merge")
    page = (tmp_path / "seams.html").read_text()
    assert page.count(" and frame") == 6
    assert "43.9%" in page  # between the gains 0.8 and 1.25
    cli("run frame*.tif -o all.tif --overwrite ! balance --report seams.html --save b.npz ! merge")
    (tmp_path / "jobs").mkdir()
    (tmp_path / "jobs/p.toml").write_text('[[stage]]\nname = "balance"\nreport = "own.html"\n')
    cli("run frame*.tif --each -o piped.tif --pipeline jobs/p.toml ! merge")
    assert (tmp_path / "jobs/own.html").exists()
    for options in ({"report": "frame0.tif"}, {"report": "new.html", "load": "b.npz"}):
        with pytest.raises(sf.OptionError, match="report"):
            sf.Scenes("frame*.tif").pipe("balance", **options)


@pytest.mark.parametrize(
    "line",
    [
        "run a.tif b.tif -o x.tif ! balance --save ./x.tif ! merge",
        "run a.tif b.tif -o x.tif ! view-angle --save x.npz ! balance --save x.npz ! merge",
        "train pca a.tif b.tif -o x.npz ! stitch --save x.npz ! merge",
    ],
)
def test_one_name_for_two_outputs_is_refused_before_any_input_is_opened(cli, line):
    assert "name the same file" in cli(line, status=2).err
