"""`terrain`, on hills whose slopes are known exactly."""

import sys

import numpy as np
import pytest
from affine import Affine

import specflow as sf
from specflow.raster.source import ArraySource
from specflow.testing import check_stage
from specflow_plugins.mosaic.terrain import Terrain

SUN = {"sun_azimuth": 120, "sun_elevation": 40}


def hills(size):
    """Heights and their gradient, in pixels of `size` metres about the zone's central meridian."""
    south, east = (np.indices((1200 // size,) * 2) + 0.5) * size
    heights = 40 * np.sin(east / 130) + 30 * np.cos(south / 110)
    return heights, 40 / 130 * np.cos(east / 130), 30 / 110 * np.sin(south / 110)


def placed(values, size):
    transform = Affine(size, 0, 499400, 0, -size, 6860000)
    return sf.from_array(np.float32([values]), crs="EPSG:3067", transform=transform)


@pytest.mark.parametrize("size", [5, 10, 30])
def test_the_formula_with_a_dem_on_any_grid(size):
    _, east, north = hills(10)
    slope, aspect = np.arctan(np.hypot(east, north)), np.arctan2(-east, -north)
    zenith, azimuth = np.radians([50, 120])
    level = np.cos(zenith) * np.cos(slope)
    incidence = level + np.sin(zenith) * np.sin(slope) * np.cos(azimuth - aspect)
    image, stage = placed(incidence + 0.3, 10), Terrain(dem=placed(hills(size)[0], size), **SUN)
    inner = np.s_[8:-8, 8:-8]
    np.testing.assert_allclose(image.pipe(stage).read()[0][inner], (level + 0.3)[inner], rtol=0.01)
    if size == 30:
        check_stage(stage, image)


def test_the_sun_from_a_time(monkeypatch):
    image = placed(hills(30)[0], 30)
    # At 27 E and 61.87 N, midsummer noon is at 10:14 UTC, with the sun 61.87 - 23.44 from zenith.
    sun = Terrain(dem=image, time="2024-06-21T13:14+03:00").sun(image.spec)
    np.testing.assert_allclose(np.degrees(sun), (38.43, 180), atol=0.15)
    with pytest.raises(sf.OptionError, match="below the horizon"):
        image.pipe("terrain", dem=image, time="2024-12-21T22:00Z")
    with pytest.raises(sf.OptionError, match="time"):
        image.pipe("terrain", dem=image, time="2024-06-21T13:14")
    monkeypatch.setitem(sys.modules, "astral", None)
    with pytest.raises(sf.OptionError, match=r"specflow-imaging\[sun\]"):
        image.pipe("terrain", dem=image, time="2024-06-21T13:14Z")


def test_flat_ground_is_left_and_too_little_refused():
    image = placed(hills(30)[0], 30)
    with pytest.warns(sf.SpecflowWarning, match="as they were"):
        result = image.pipe("terrain", dem=placed(np.ones((40, 40)), 30), **SUN).read()
    np.testing.assert_array_equal(result, image.read())
    with pytest.raises(sf.InputError, match="too few"):
        image.pipe("terrain", dem=image[:, :5, :5], **SUN).read()


def shaded(cover, direct):
    """What is seen of that cover on the hills, and what would be on level ground."""
    _, east, north = hills(10)
    cosine = 1 / np.sqrt(1 + east**2 + north**2)
    zenith, azimuth = np.radians([50, 120])
    light = cosine * (1 - np.tan(zenith) * (np.sin(azimuth) * east + np.cos(azimuth) * north))
    return cover * (1 + direct * (light - 1)), cover * (1 + direct * (cosine - 1))


@pytest.mark.filterwarnings("ignore:terrain left")
@pytest.mark.parametrize(("direct", "meadows"), [(0, 0.1), (0, 0.5), (0.6, 0.1)])
def test_meadows_on_the_sunny_slopes_are_not_shading(rng, direct, meadows):
    light = shaded(1, 1)[0]
    is_meadow = (light > np.quantile(light, 1 - meadows))[2::6, 2::6].repeat(6, 0).repeat(6, 1)
    seen, level = shaded(rng.normal(1 + is_meadow, 0.05), direct)
    found = placed(seen, 10).pipe("terrain", dem=placed(hills(10)[0], 10), **SUN).read()[0]
    np.testing.assert_allclose(found[2:-2, 2:-2], level[2:-2, 2:-2], rtol=direct / 30 + 1e-6)


def test_a_scene_that_says_little_takes_the_share_of_the_others_unless_it_is_overcast(rng):
    cover, dem = rng.normal(1, 0.1, (120, 120)), placed(hills(10)[0], 10)
    seen, level = shaded(cover, 0.6)
    sunny, scrap = placed(seen, 10), placed(seen, 10)[:, 30:39, 30:39]
    found = sf.Scenes([sunny, scrap]).pipe("terrain", dem=dem, **SUN)[1].read()[0]
    np.testing.assert_allclose(found, level[30:39, 30:39], rtol=0.01)
    with pytest.warns(sf.SpecflowWarning, match="left 1 of 2"):
        found = sf.Scenes([sunny, placed(cover, 10)]).pipe("terrain", dem=dem, **SUN)[1].read()[0]
    np.testing.assert_array_equal(found, np.float32(cover))


def test_heights_are_in_the_unit_that_the_dem_states():
    seen, level = shaded(1, 0.6)
    feet = placed(hills(10)[0] / 0.3048, 10)
    dem = sf.Raster(ArraySource(feet.read(), feet.spec.replace(bands=(sf.Band(unit="foot"),))))
    found = placed(seen, 10).pipe("terrain", dem=dem, **SUN).read()[0]
    np.testing.assert_allclose(found[2:-2, 2:-2], level[2:-2, 2:-2], rtol=0.01)
    unstated = feet.pipe("warp", crs="+proj=utm +zone=35 +ellps=GRS80 +units=ft")
    with pytest.warns(sf.SpecflowWarning, match="mapped in feet"):
        placed(seen, 10).pipe("terrain", dem=unstated, **SUN).read()


def test_a_dem_that_stops_short_is_noted_past_a_merge():
    scenes, dem = sf.Scenes([placed(shaded(1, 0.6)[0], 10)]), placed(hills(10)[0], 10)[:, :90]
    with pytest.warns(sf.SpecflowWarning, match="no heights under 25%"):
        scenes.pipe("terrain", dem=dem, **SUN).merge().read()
