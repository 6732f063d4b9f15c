"""A raster's slices, functions and picture, against NumPy, SciPy and the transform's formula."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from PIL import Image, ImageOps
from scipy import ndimage

import specflow as sf
from specflow.raster.source import ArraySource
from support import CRS, TRANSFORM

PIXELS = np.random.default_rng(0).integers(1, 4000, (3, 37, 45), np.uint16)


def scene(pixels=PIXELS, **options):
    return sf.from_array(pixels, bands="red,green,nir", crs=CRS, transform=TRANSFORM, **options)


@given(st.slices(3), st.slices(37), st.slices(45), st.integers(2, 20))
def test_slices_hold_numpys_pixels_in_their_places(bands, rows, columns, chunk):
    expected = PIXELS[bands, rows, columns]
    if not expected.size:
        with pytest.raises(IndexError):
            scene()[bands, rows, columns]
        return
    part = scene()[bands, rows, columns]
    assert part.shape == expected.shape
    np.testing.assert_array_equal(part.read(chunk=chunk), expected)
    last = range(45)[columns][-1] + 0.5, range(37)[rows][-1] + 0.5
    assert part.spec.transform @ (part.shape[2] - 0.5, part.shape[1] - 0.5) == TRANSFORM @ last


@pytest.mark.parametrize(
    ("key", "positions"),
    [("nir", [2]), (["nir", "red"], [2, 0]), (("nir", "red"), [2, 0]), (-1, [2]), ([1, 0], [1, 0])],
)
def test_bands_by_name_or_position(key, positions):
    np.testing.assert_array_equal(scene()[key].read(), PIXELS[positions])
    assert scene()[..., 3].shape == (3, 37, 1)


def test_bad_indices_are_explained():
    with pytest.raises(sf.OptionError, match="did you mean nir"):
        scene()["nirr"]
    with pytest.raises(sf.OptionError, match="whole numbers"):
        scene()[:, 1.5]


def test_a_function_with_a_halo_equals_one_call_on_the_whole():
    def blur(block):
        return ndimage.maximum_filter(block, (1, 5, 5))

    mapped = scene().map(blur, halo=2)
    np.testing.assert_array_equal(mapped.read(chunk=8), blur(PIXELS))
    assert mapped.spec.band_names == ("red", "green", "nir")


def test_a_comparison_keeps_nodata():
    pixels = PIXELS.copy()
    pixels[0, 4, 5] = 0
    found = scene(pixels, nodata=0).map(lambda b: b[2] > b[0], bands="green").read()[0]
    expected = np.where(pixels[0] == 0, np.nan, pixels[2] > pixels[0])
    np.testing.assert_array_equal(found, expected)
    with pytest.raises(sf.OptionError, match="keep the rows and columns"):
        scene().map(lambda block: block.mean(axis=1))


def test_a_model_tells_one_function_from_another():
    def scaled(gain):
        return scene().map(lambda block: block * gain)

    labels = 1 + (PIXELS[0] > 2000).astype(np.uint8)
    samples = sf.sample(scaled(2), labels=labels, max_per_class=20, random_pixels=True)
    model = sf.train("svm", samples, kernel="linear", C=1)
    scaled(2).pipe("predict", model=model)
    with pytest.raises(sf.InputError, match="map"):
        scaled(3).pipe("predict", model=model)


def test_a_plot_is_in_map_coordinates():
    axes = scene()["nir"].plot(Figure().subplots())
    assert axes.get_xlim() == (350000, 350022.5)
    assert axes.get_ylim() == (6859981.5, 6860000)
    np.testing.assert_array_equal(axes.images[0].get_array(), PIXELS[2])


def test_reordered_bands_keep_their_own_names():
    assert scene().map(lambda block: block[::-1]).spec.band_names == ("nir", "green", "red")


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_plot_and_a_new_width_are_of_the_picture_as_it_is_shown(orientation):
    pixels = np.arange(24, dtype=np.uint8).reshape(4, 6)
    spec = sf.from_array(pixels).spec.replace(orientation=orientation)
    raster, picture = sf.Raster(ArraySource(pixels[None], spec)), Image.fromarray(pixels)
    picture.getexif()[274] = orientation
    shown = np.asarray(ImageOps.exif_transpose(picture))
    axes = raster.plot(Figure().subplots())
    x, y = (axes.images[0].get_transform() - axes.transData).transform((1.5, 0.5))
    assert shown[int(y), int(x)] == pixels[0, 1]
    assert axes.get_ylim() == (len(shown), 0)
    assert raster.pipe("resize", width=2 * shown.shape[1]).spec.shape == (1, 8, 12)


def test_a_function_may_have_changed_the_unit():
    bands = (sf.Band(name="height", unit="ft"),)
    feet = sf.Raster(ArraySource(PIXELS[:1], scene()[0].spec.replace(bands=bands)))
    assert feet.map(lambda block: block * 0.3048).spec.bands == (sf.Band(name="height"),)
