"""`display`, against the stretch's formula, matplotlib and Little CMS."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from matplotlib import colormaps

import specflow as sf
from specflow.raster import Category
from specflow.testing import check_stage


def stretched(values, low, high):
    return 255 * np.clip((values - low) / (high - low), 0, 1)


def test_it_keeps_the_contract():
    check_stage(sf.installed.stages["display"]())


@pytest.mark.parametrize("dtype", ["uint16", "int16", "float32"])
def test_false_colour_is_stretched_between_percentiles(rng, dtype):
    cube = rng.uniform(100, 3000, (4, 50, 60)).astype(dtype)
    cube[3, 7, 8] = 0
    shown = sf.from_array(cube, bands="blue,green,red,nir", nodata=0).pipe(
        "display", bands="nir,3,2"
    )
    valid, picture = cube[3] > 0, shown.read(chunk=16)
    values = cube[[3, 2, 1]][:, valid].astype(float)
    expected = stretched(values, *np.percentile(values, [2, 98], axis=1, keepdims=True))
    np.testing.assert_allclose(picture[:, valid], expected, atol=1.01)
    np.testing.assert_array_equal(shown.spec.missing(picture), [~valid] * 3)


def test_an_index_takes_a_palette_over_a_given_range():
    index = np.linspace(-1.2, 1.2, 400).reshape(20, 20)
    shown = sf.from_array(index).pipe("display", range="-1,1", palette="rdylgn").read()
    expected = 255 * colormaps["RdYlGn"]((index + 1) / 2)[..., :3]
    np.testing.assert_allclose(np.moveaxis(shown, 0, -1), expected, atol=4)


def test_classes_keep_their_exact_colours_beside_nodata():
    source = sf.from_array(np.array([[7, 2, 0]], np.uint8), nodata=0).recipe.source
    legend = Category(7, "pine", (0, 255, 0)), Category(2, "fir", (200, 1, 9))
    source.spec = source.spec.replace(classes=legend, quantity="class")
    shown = sf.Raster(source).pipe("display")
    assert shown.read()[:, 0, :2].T.tolist() == [[0, 255, 0], [200, 1, 9]]
    assert shown.spec.missing(shown.read())[:, 0].tolist() == [[False, False, True]] * 3
    assert sf.Raster(source).pipe("display", palette="red,blue").read()[:, 0, 0].tolist() == [
        0,
        0,
        255,
    ]


def test_a_profile_is_followed(tmp_path, rng):
    profile, codes = imagecodecs.cms_profile("adobergb"), rng.integers(0, 256, (9, 9, 3), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", codes * np.uint16(257), iccprofile=profile)
    expected = imagecodecs.cms_transform(
        codes,
        profile,
        imagecodecs.cms_profile("srgb"),
        colorspace="rgb",
        outcolorspace="rgb",
        intent=1,
    )
    shown = sf.open(tmp_path / "a.tif").pipe("display").read()
    np.testing.assert_allclose(np.moveaxis(shown, 0, -1), expected, atol=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bands": "1,2"}, "one or three"),
        ({"palette": "gray"}, "for one band"),
        ({"bands": 1, "palette": "virdis"}, "did you mean viridis"),
        ({"range": "1,1"}, "two different values"),
        ({"percentiles": "98,2"}, "must rise"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(sf.OptionError, match=message):
        sf.from_array(np.ones((3, 2, 2))).pipe("display", **options)


def test_an_empty_bad_band_is_not_among_those_shown():
    cube = np.random.default_rng(0).random((8, 5, 6))
    cube[4] = np.nan
    source = sf.from_array(cube).recipe.source
    source.spec = source.spec.replace(bands=tuple(sf.Band(bad=index == 4) for index in range(8)))
    assert sf.Raster(source).pipe("display").read().min() > 0


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_a_sparse_mask_on_a_map_can_be_seen(dtype):
    mask = np.zeros((50, 50), dtype)
    mask[10:13, 10:13] = 1
    layer = sf.from_array(mask, crs="EPSG:32635", transform=(1, 0, 0, 0, -1, 0))
    assert ((layer.pipe("display").read() > 200) == mask).all()
    assert layer.plot().images[0].get_clim() == (0, 1)


def test_a_pure_colour_is_no_gap():
    picture = sf.from_array(np.array([[[255, 0]], [[0, 0]], [[0, 0]]], np.uint8), nodata=0)
    assert picture.pipe("display").read()[:, 0].T.tolist() == [[255, 1, 1], [0, 0, 0]]


@pytest.mark.parametrize("step", [1, 50])
def test_labels_without_a_legend_get_colours(step):
    labels = sf.from_array(step * np.arange(5, dtype="u1")[None], nodata=0, quantity="class")
    gap, *colours = labels.pipe("display").read()[:, 0].T.tolist()
    assert gap == [0, 0, 0]
    assert len(set(map(tuple, colours))) == 4
    assert np.ptp(colours, axis=1).min() > 50
