"""`terrain`, on hills whose slopes are known exactly."""

import numpy as np
import pytest
from affine import Affine

import specflow as sf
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


def test_the_sun_from_a_time():
    image = placed(hills(30)[0], 30)
    # At 27 E and 61.87 N, midsummer noon is at 10:14 UTC, with the sun 61.87 - 23.44 from zenith.
    sun = Terrain(dem=image, time="2024-06-21T13:14+03:00").sun(image.spec)
    np.testing.assert_allclose(np.degrees(sun), (38.43, 180), atol=0.15)
    with pytest.raises(sf.OptionError, match="below the horizon"):
        image.pipe("terrain", dem=image, time="2024-12-21T22:00Z")
    with pytest.raises(sf.OptionError, match="time"):
        image.pipe("terrain", dem=image, time="2024-06-21T13:14")


def test_flat_ground_is_left_and_too_little_refused():
    image = placed(hills(30)[0], 30)
    with pytest.warns(sf.SpecflowWarning, match="as they were"):
        result = image.pipe("terrain", dem=placed(np.ones((40, 40)), 30), **SUN).read()
    np.testing.assert_array_equal(result, image.read())
    with pytest.raises(sf.InputError, match="too few"):
        image.pipe("terrain", dem=image[:, :5, :5], **SUN).read()
