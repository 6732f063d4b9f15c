"""`view-angle`, on the simulated campaign."""

import runpy
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import shapely
from affine import Affine

import specflow as sf
from support import write_tiff

CAMPAIGN = runpy.run_path(Path(__file__).parents[3] / "examples/campaign.py")
GRID = Affine(1, 0, 357000, 0, -1, 6860000)
VIEW = np.linspace(-0.4, 1, 150) * np.ones((100, 1))
"""Of a strip that is wider than long, and whose nadir is off its middle."""
GROUND = np.random.default_rng(0).uniform(0.9, 1.1, (1, *VIEW.shape))


def placed(values):
    return sf.from_array(np.float32(values), crs="EPSG:3067", transform=GRID)


def flown(heading, **options):
    rng = np.random.default_rng(heading)
    truth = rng.uniform(0.02, 0.2, (4, 150, 200))
    truth[:, 20:50, 20:60] = 0.5  # a meadow
    return truth, sf.Scenes(list(map(placed, CAMPAIGN["fly"](truth, heading, rng, **options))))


@pytest.mark.parametrize(
    ("heading", "sun"),
    [(0, {}), (86, {}), (125, {}), (60, {"sun_azimuth": 150, "sun_elevation": 40})],
)
def test_uneven_strips_become_one_even_image(heading, sun):
    truth, strips = flown(heading)
    mosaic = strips.pipe("view-angle", **sun).pipe("balance").merge().read()
    for found, true in zip(mosaic.reshape(4, -1), truth.reshape(4, -1), strict=True):
        assert np.std(np.polyval(np.polyfit(found, true, 1), found) - true) < 0.04 * true.mean()


def test_strips_that_agree_are_left_though_the_ground_has_a_trend():
    strips = flown(30, uneven=False)[1]
    trend = np.linspace(0.8, 1.2, 200)
    strips = sf.Scenes([placed(strip.read() * trend) for strip in strips])
    for before, after in zip(strips, strips.pipe("view-angle"), strict=True):
        np.testing.assert_allclose(after.read(), before.read(), rtol=0.01)


@pytest.mark.parametrize("given", ["signed", "zenith and azimuth", "line"])
def test_nadir_comes_from_angles_or_a_flight_line(given, tmp_path):
    x = GRID.c + 0.5 + 149 * 0.4 / 1.4
    lines = shapely.to_wkb(
        [shapely.LineString([(at, 6859000), (at, 6861000)]) for at in (x, x + 300)]
    )
    pyogrio.raw.write(
        tmp_path / "l.gpkg", lines, [], [], crs="EPSG:3067", geometry_type="LineString"
    )
    options = {
        "signed": {"angles": placed([30 * VIEW])},
        "zenith and azimuth": {"angles": placed([30 * abs(VIEW), np.where(VIEW > 0, 270, 90)])},
        "line": {"flight_line": tmp_path / "l.gpkg"},
    }[given]
    strip = placed(GROUND * np.exp(0.2 * VIEW + 0.1 * VIEW**2))
    np.testing.assert_allclose(strip.pipe("view-angle", **options).read(), GROUND, rtol=0.015)


def test_a_mask_limits_the_fit_and_not_the_correction():
    ground, is_forest = GROUND.copy(), np.indices(VIEW.shape)[0] < 35
    ground[:, ~is_forest] *= np.exp(-0.3 * VIEW[~is_forest])
    strip, angles = placed(ground * np.exp(0.2 * VIEW)), placed([30 * VIEW])
    level = strip.pipe("view-angle", angles=angles, mask=placed([is_forest]))
    np.testing.assert_allclose(level.read(), ground, rtol=0.015)
    with pytest.raises(sf.InputError, match="too few valid pixels"):
        strip.pipe("view-angle", mask=placed([0 * VIEW])).read()


def test_it_and_cross_track_point_to_each_other():
    with pytest.raises(sf.InputError, match="view-angle"):
        placed(GROUND).pipe("cross-track")
    with pytest.raises(sf.InputError, match="cross-track"):
        sf.from_array(GROUND).pipe("view-angle")


def test_haze_that_is_most_of_a_noisy_signal_does_not_flatten_the_profile():
    rng = np.random.default_rng(1)
    ground = rng.uniform(0.05, 1, (1, 100, 55)).repeat(2, 1).repeat(2, 2)
    view, strips = np.linspace(-1, 1, 50), np.full((3, *ground.shape), np.nan)
    profile, noise = np.exp(0.25 * view + 0.06 * view**2), rng.normal(0, 0.05, strips.shape)
    for strip, left, gain in zip(strips, (0, 30, 60), (0.85, 1.2, 0.9), strict=True):
        strip[..., left : left + 50] = gain * profile * ground[..., left : left + 50] + 1
    level = sf.Scenes(list(map(placed, strips + noise))).pipe("view-angle")[1].read() - noise[1]
    haze = 1.2 * np.mean(1 / np.array([0.85, 1.2, 0.9]))  # as the strips' mean, at this one's gain
    np.testing.assert_allclose(level[..., 30:80], 1.2 * ground[..., 30:80] + haze, rtol=0.045)


@pytest.mark.parametrize("first", [0, 1])
def test_strips_of_unlike_pixels_keep_the_contrast_under_their_haze(first):
    rng = np.random.default_rng(2)
    ground = rng.uniform(0.1, 1, (1, 50, 60)).repeat(4, 1).repeat(4, 2)
    ground *= rng.uniform(0.5, 1.5, ground.shape)
    view, strips = np.linspace(-1, 1, 96), np.full((3, *ground.shape), np.nan)
    for strip, left in zip(strips, (0, 72, 144), strict=True):
        strip[..., left : left + 96] = np.exp(0.25 * view) * ground[..., left : left + 96] + 0.5
    scenes = list(map(placed, strips))
    scenes[1] = scenes[1].pipe("warp", resolution=2, resampling="nearest")
    levelled = sf.Scenes(scenes[first:] + scenes[:first]).pipe("view-angle")[-first].read()
    contrasts = [levelled[..., part].std() / ground[..., part].std() for part in np.s_[:24, 72:96]]
    assert contrasts[0] / contrasts[1] == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize(
    ("stages", "remedy"),
    [
        ("view-angle view-angle", "drop the stage"),
        ("merge view-angle", "before `! merge`"),
        ("merge balance", "before `! merge`"),
    ],
)
def test_strips_are_levelled_once_and_before_they_are_merged(cli, stages, remedy):
    for number, strip in enumerate(flown(0)[1]):
        write_tiff(f"strip{number}.tif", strip.read())
    chain = "".join(f" ! {stage}" for stage in stages.split())
    assert remedy in cli(f"run strip*.tif --each -o out.tif{chain} ! merge", status=2).err
