import json

import numpy as np
import pytest

import specflow as sf
from benchmarks.accuracy import chart_finding as charts
from specflow.charts import finding

pytestmark = pytest.mark.filterwarnings("ignore::specflow.SpecflowWarning")

CORNERS = np.array([[40.0, 30], [200, 40], [195, 145], [35, 140]])


def shot(values, size=(6, 4), corners=CORNERS, shape=(180, 240), scene=None):
    scene = np.full((values.shape[1], *shape), 0.3) if scene is None else scene
    image = charts.with_chart(scene, values, size, corners)
    return image * np.random.default_rng(0).normal(1, 0.01, image.shape).astype(np.float32)


def find(image, spectra, chart="6x4", **options):
    image = sf.from_array(image) if isinstance(image, np.ndarray) else image
    return sf.find_chart(image, chart=chart, spectra=spectra, **options).figures()


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_chart_is_found_however_it_lies(classic, seed):
    image, corners = charts.simulated(seed, classic, pitches=(14, 30))
    assert charts.verdict(image, classic, charts.corner_patches(corners))[1] < 0.06


@pytest.mark.parametrize("centres", [[550], [420, 470, 520, 570, 620, 660, 690]])
def test_any_bands_serve(classic, centres):
    found = find(shot(charts.responses(classic, centres)), classic)
    np.testing.assert_allclose(found["corners"], CORNERS, atol=1)


def test_an_alpha_band_and_nodata_do_no_harm(classic):
    image = np.concatenate([shot(charts.responses(classic)), np.ones((1, 180, 240), np.float32)])
    image[:, :20] = np.nan
    np.testing.assert_allclose(find(image, classic)["corners"], CORNERS, atol=1)


def test_a_mirrored_chart_has_its_corners_anticlockwise(classic):
    with pytest.warns(sf.SpecflowWarning, match="mirrored"):
        found = find(shot(charts.responses(classic))[..., ::-1], classic)
    np.testing.assert_allclose(found["corners"], (240, 0) + CORNERS * (-1, 1), atol=1)


def test_another_grid_is_found_and_no_part_of_it_passes_for_a_smaller_chart(classic, library):
    values = library[:80].copy().reshape(8, 10, -1)
    values[2:6, 2:8] = classic.values.reshape(4, 6, -1)  # as in the ColorChecker SG
    large = sf.SpectralTable(classic.wavelengths, values.reshape(80, -1))
    image = shot(charts.responses(large), (10, 8))
    np.testing.assert_allclose(find(image, large, "10x8")["corners"], CORNERS, atol=1)
    with pytest.raises(sf.InputError, match="no 6x4 chart"):
        find(image, classic)


def test_other_colours_in_the_same_grid_are_refused(classic, rng):
    with pytest.raises(sf.InputError, match=r"no 6x4 chart.*corners"):
        find(shot(rng.permutation(charts.responses(classic))), classic)


def test_a_chart_that_is_the_same_upside_down_is_refused(classic):
    even = sf.SpectralTable(classic.wavelengths, classic.values[[*range(12), *range(11, -1, -1)]])
    with pytest.raises(sf.InputError, match="no 6x4 chart"):
        find(shot(charts.responses(even)), even)


@pytest.mark.parametrize("name", ["astronaut", "tiles"])
def test_an_image_without_a_chart_is_refused(classic, rng, name):
    with pytest.raises(sf.InputError, match="no 6x4 chart"):
        find(charts.background(name, (200, 260), rng), classic)


@pytest.mark.parametrize("image", [np.zeros((3, 1, 1)), np.full((1, 3, 900), np.nan)])
def test_an_empty_image_is_refused(classic, image):
    with pytest.raises(sf.InputError, match="no 6x4 chart"):
        find(image, classic)


def test_of_two_charts_the_user_chooses(classic):
    image = shot(charts.responses(classic))
    with pytest.raises(sf.InputError, match="shows 2 charts"):
        find(np.concatenate([image, image], axis=2), classic)


def test_a_chart_too_small_for_the_reduced_image_is_found_in_tiles(classic, monkeypatch):
    monkeypatch.setattr(finding, "_MOST_PIXELS", 2**16)
    corners = np.array([[345.0, 350], [417, 350], [417, 398], [345, 398]])
    image = shot(charts.responses(classic), corners=corners, shape=(600, 600))
    np.testing.assert_allclose(find(image, classic)["corners"], corners, atol=1)


def test_hidden_patches_are_left_out_of_the_samples(classic):
    values = charts.responses(classic)
    image = shot(values)
    image[:, 85:, :88] = np.reshape([0.1, 0.3, 0.05], (3, 1, 1))
    samples = sf.sample(sf.from_array(image), chart="6x4", spectra=classic)
    assert samples.provenance["hidden"] == ["A3", "B3", "A4", "B4"]
    np.testing.assert_allclose(samples.values, values[samples.cells @ (1, 6)], rtol=0.02)


def test_the_corners_are_shown_and_recorded(classic, cli, tmp_path):
    sf.from_array(shot(charts.responses(classic))).write(tmp_path / "shot.tif")
    chart = "shot.tif --chart 6x4 --spectra ColorChecker"
    corners = json.loads(cli("find-chart", chart, "--json").out)["corners"]
    np.testing.assert_allclose(corners, CORNERS, atol=1)
    typed = cli("find-chart", chart).out.strip()
    cli("sample", chart, typed, "-o patches.csv")
    assert typed in cli("train color-matrix", chart, "--folds 0 -o model.npz").err
    assert sf.load_model(tmp_path / "model.npz").card.provenance["corners"] == corners


def test_real_photographs(classic, data):
    for path, centres in charts.photographs(data).items():
        assert charts.verdict(path, classic, centres)[1] < charts.SAME_PATCH, path.name
