"""The resampler against GDAL's warper, and against itself in other windows."""

import numpy as np
import pytest
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio import warp

import specflow as sf
from specflow.raster.placement import Placement
from specflow.raster.resampling import Resampler
from support import CRS, TRANSFORM

METHODS = ["nearest", "bilinear", "cubic", "average"]
PIXELS = np.random.default_rng(0).random((2, 60, 70), np.float32)


def resampled(pixels, to_input, shape, method, chunk=None):
    extent = sf.Window(0, 0, *shape)
    resampler = Resampler.of(Placement.of(to_input), sf.Window(0, 0, 60, 70), method, extent)
    result = np.empty((len(pixels), *shape), pixels.dtype)
    for window in extent.split(chunk or shape):
        needed = resampler.needs(window)
        block = pixels[:, needed.rows, needed.columns]
        result[:, window.rows, window.columns] = resampler.apply(block, window)
    return result


@pytest.mark.parametrize(
    ("method", "to_input"),
    [
        (m, Affine.translation(20.3, 2.4) @ Affine.rotation(25) @ Affine.scale(0.8))
        for m in METHODS[:3]
    ]
    + [(m, Affine.translation(0.3, 0.4) @ Affine.scale(2.5)) for m in METHODS],
)
def test_it_agrees_with_gdal(method, to_input):
    expected = np.full((2, 22, 26), np.nan, np.float32)
    scale = min(1, 1 / to_input.determinant**0.5)
    grids = {"src_transform": TRANSFORM, "dst_transform": TRANSFORM @ to_input}
    how = {"resampling": warp.Resampling[method], "XSCALE": scale, "YSCALE": scale}
    warp.reproject(PIXELS, expected, src_crs=CRS, dst_crs=CRS, **grids, **how)
    np.testing.assert_allclose(resampled(PIXELS, to_input, (22, 26), method), expected, atol=1e-5)


@given(
    st.sampled_from([*METHODS, "lanczos"]),
    st.sampled_from([0, 90, 33.3]),
    st.sampled_from([0.4, 1, 2, 2.7]),
    st.sampled_from([-7, 0.5, 11.26]),
    st.integers(3, 19),
)
def test_any_chunking_gives_the_same_pixels(method, angle, scale, shift, chunk):
    pixels = np.where(PIXELS < 0.05, np.float32("nan"), PIXELS)
    to_input = Affine.translation(shift + 20, shift) @ Affine.rotation(angle) @ Affine.scale(scale)
    whole = resampled(pixels, to_input, (40, 41), method)
    np.testing.assert_array_equal(resampled(pixels, to_input, (40, 41), method, (chunk, 13)), whole)
    nearest = resampled(pixels, to_input, (40, 41), "nearest")
    np.testing.assert_array_equal(np.isnan(whole), np.isnan(nearest))


PLACES = [Affine.translation(-3.5, 2.27), Affine.translation(-3.5, 2.27) @ Affine.rotation(1.5)]


@pytest.mark.parametrize("to_input", PLACES)
def test_lanczos_keeps_a_fine_wave_that_cubic_softens(to_input):
    def wave(x, y):
        return np.sin(2 * x + 1.5 * y, dtype=np.float32)[None]

    centres = np.meshgrid(np.arange(70) + 0.5, np.arange(60) + 0.5)
    pixels, expected = wave(*centres), wave(*(to_input @ centres))
    sharp, soft = (
        np.abs(resampled(pixels, to_input, (60, 70), method) - expected)[:, 12:-12, 12:-12].max()
        for method in ("lanczos", "cubic")
    )
    assert sharp < 0.01
    assert soft > 0.2


@pytest.mark.parametrize("to_input", PLACES)
@pytest.mark.parametrize("core", [1, sf.RasterSpec.SATURATED])
def test_lanczos_does_not_ring_around_a_glint(to_input, core):
    pixels = np.full((1, 60, 70), 0.02, np.float32)
    pixels[:, 28:33, 28:33] = 1
    pixels[:, 30, 30] = core
    moved = resampled(pixels, to_input, (60, 70), "lanczos")
    assert np.nanmin(moved) == pytest.approx(0.02, rel=0.011)
    assert np.sum(moved > 0.021) <= 6 * 6


@pytest.mark.parametrize("to_input", PLACES)
def test_lanczos_gives_the_same_pixels_in_any_chunks_around_a_gap(to_input):
    pixels = PIXELS.copy()
    pixels[1, 20, 30] = np.nan
    whole = resampled(pixels, to_input, (66, 80), "lanczos")
    np.testing.assert_array_equal(resampled(pixels, to_input, (66, 80), "lanczos", (7, 13)), whole)
    nearest = resampled(pixels, to_input, (66, 80), "nearest")
    np.testing.assert_array_equal(np.isnan(whole), np.isnan(nearest))
