import dataclasses
import json
import re
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.transform import estimate_transform

import specflow as sf

CORNERS = np.array([[20.0, 16], [158, 22], [152, 112], [14, 104]])
PASSPORT = np.array([[663, 578], [1305, 564], [1316, 975], [647, 986]])
TURNS_AND_FLIPS = [np.roll(ring, -n) for ring in ([0, 1, 2, 3], [0, 3, 2, 1]) for n in range(4)]


def shot(values, size=(6, 4), corners=CORNERS, noise=0.01):
    """A chart with dark gaps, in perspective, as (bands, y, x)."""
    outline = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * size
    points = np.indices((128, 176))[::-1].reshape(2, -1).T + 0.5
    places = estimate_transform("projective", corners, outline)(points)
    inside = ((places > 0) & (places < size) & (np.abs(places % 1 - 0.5) < 0.42)).all(axis=1)
    index = np.where(inside, places.astype(int) @ (1, size[0]), 0)
    image = np.where(inside, values[index].T, 0.02).reshape(-1, 128, 176)
    return image * np.random.default_rng(0).normal(1, noise, image.shape)


def sample(image, spectra, chart="6x4", corners=CORNERS, **options):
    image = sf.from_array(image) if isinstance(image, np.ndarray) else image
    return sf.sample(image, chart=chart, corners=corners, spectra=spectra, **options)


def follow_advice(refusal, image, spectra):
    advice = re.search(r"use `chart='(\S+)'` `corners='(.*?)'`(?: `patch_order` (\w+))?", refusal)
    assert advice, refusal
    return sample(image, spectra, advice[1], advice[2], patch_order=advice[3])


def assert_same_pairs(found, right):
    """Each reference spectrum has the same camera values."""
    one, other = (each.values[np.lexsort(each.targets.T)] for each in (found, right))
    np.testing.assert_allclose(one, other, rtol=0.03)


@pytest.fixture
def responses(classic, camera):
    return classic.values @ camera[:3].T


@settings(max_examples=10)
@given(st.lists(st.floats(-10, 10), min_size=8, max_size=8), st.floats(0.1, 0.6))
def test_patches_are_found_in_any_perspective(classic, camera, nudges, fraction):
    corners, values = CORNERS + np.reshape(nudges, (4, 2)), classic.values @ camera.T
    image = shot(values, corners=corners, noise=0)
    samples = sample(image, classic, corners=corners, patch_fraction=fraction)
    np.testing.assert_allclose(samples.values, values, rtol=1e-9)
    np.testing.assert_array_equal(samples.targets, classic.values)
    assert samples.provenance["corners"] == corners.tolist()


def test_the_variance_is_that_of_single_pixels(classic, responses):
    samples = sample(shot(responses, noise=0.02), classic)
    assert np.mean(np.sqrt(samples.variance) / samples.values) == pytest.approx(0.02, rel=0.05)


@pytest.mark.parametrize(
    "name",
    [
        lambda row, column: f"{'ABCDEF'[column]}:{row + 1}",
        lambda row, column: f"{'abcd'[row]}{column + 1:02}",
        lambda row, column: f"{row + 1}{'ABCDEF'[column]}",
        lambda row, column: str(6 * row + column + 1),
    ],
)
def test_names_tell_the_order(classic, responses, rng, name):
    shuffled = rng.permutation(24)
    names = tuple(name(*divmod(index, 6)) for index in shuffled)
    spectra = sf.SpectralTable(classic.wavelengths, classic.values[shuffled], names)
    np.testing.assert_array_equal(sample(shot(responses), spectra).targets, classic.values)


@pytest.mark.parametrize(("bands", "gamma"), [(3, 1), (6, 2.2), (1, 1)])
def test_every_turn_and_flip_is_refused_with_options_that_work(classic, camera, bands, gamma):
    image = shot((classic.values @ camera[:bands].T) ** (1 / gamma))
    right = sample(image, classic)
    for order in TURNS_AND_FLIPS[1:]:
        with pytest.raises(sf.InputError, match=r"turned|anticlockwise") as refusal:
            sample(image, classic, corners=CORNERS[order])
        assert_same_pairs(follow_advice(str(refusal.value), image, classic), right)


def test_unnamed_spectra_down_the_columns_are_refused(classic, responses):
    by_columns = classic.values.reshape(4, 6, -1).transpose(1, 0, 2).reshape(24, -1)
    spectra, image = sf.SpectralTable(classic.wavelengths, by_columns), shot(responses)
    with pytest.raises(sf.InputError, match=r"another order, by columns.*`patch_order` columns"):
        sample(image, spectra)
    assert_same_pairs(sample(image, spectra, patch_order="columns"), sample(image, classic))


def test_other_likely_mistakes_are_named(classic, responses, library):
    image = shot(responses)
    centres = sample(image, classic).positions[[0, 5, 23, 18]]
    with pytest.raises(sf.InputError, match="centres of the corner patches"):
        sample(image, classic, corners=centres)
    with pytest.raises(sf.InputError, match="mirrored"):
        sample(shot(responses, corners=CORNERS[[1, 0, 3, 2]]), classic)
    with pytest.raises(sf.InputError, match="columns and rows are swapped"):
        sample(image, classic, chart="4x6")
    with pytest.raises(sf.InputError, match=r"turned on its side.*chart='6x4'"):
        sample(image, classic, chart="4x6", corners=CORNERS[[3, 0, 1, 2]])
    with pytest.raises(sf.InputError, match="not of one colour"):
        sample(image, classic, corners=CORNERS + 6)
    another = dataclasses.replace(classic, values=library[40::6][:24])
    with pytest.raises(sf.InputError, match="in any order or turn"):
        sample(image, another)
    assert len(sample(image, another, trust_chart=True)) == 24


@pytest.mark.parametrize("pair", [(0, 1), (13, 14), (19, 20), (18, 23)])
def test_two_swapped_spectra_are_named(classic, responses, pair):
    responses[list(pair)] = responses[list(pair[::-1])]
    names = [classic.names[index] for index in pair]
    with pytest.raises(sf.InputError, match=f"{' and '.join(names)} are swapped"):
        sample(shot(responses), classic)
    assert len(sample(shot(responses), classic, exclude=names)) == 22


def test_uneven_light_is_not_passed_over(classic, responses):
    with pytest.warns(sf.SpecflowWarning, match="uneven light"):
        sample(shot(responses) * np.linspace(1, 0.4, 176), classic)


def test_two_spectra_for_each_patch_are_explained(classic, responses):
    names = tuple(f"{name}-{mode}" for name in classic.names for mode in ("INC", "EXC"))
    spectra = sf.SpectralTable(classic.wavelengths, classic.values.repeat(2, axis=0), names)
    with pytest.raises(sf.InputError, match=r"2 times \(A1-INC, A1-EXC, ...\), keep one"):
        sample(shot(responses), spectra)


def test_python_writes_the_table_as_the_command_does(tmp_path, classic, responses):
    image = sf.from_array(shot(responses), crs="EPSG:32635", transform=(2, 0, 100, 0, -2, 900))
    samples = sample(image, classic, output=tmp_path / "s.csv")
    np.testing.assert_allclose(sf.sample(tmp_path / "s.csv").values, samples.values)
    in_pixels = sample(shot(responses), classic).positions
    np.testing.assert_allclose(samples.positions, in_pixels * (2, -2) + (100, 900))
    with pytest.raises(sf.UsageError, match="exists"):
        sample(image, classic, output=tmp_path / "s.csv")
    sample(image, classic, output=tmp_path / "s.csv", overwrite=True, exclude="A1")
    assert len(sf.sample(tmp_path / "s.csv")) == 23


@pytest.mark.parametrize("top", [65535, 4095])
def test_saturated_patches_are_left_out_whatever_the_stages(classic, responses, top):
    counts = np.minimum(shot(responses) * top * 1.3, top).astype(np.uint16)
    image = sf.from_array(counts).pipe("normalize", levels=[top] * 3)
    with pytest.warns(sf.SpecflowWarning, match="left out 1 saturated patch: A4"):
        samples = sample(image, classic, exclude="b:1,C02")
    assert len(samples) == 21
    assert samples.provenance["saturated"] == ["A4"]
    assert samples.provenance["excluded"] == ["B1", "C2"]


def test_an_alpha_band_or_a_dropped_one_saturates_no_patch(classic, responses):
    rgb = (250 * shot(responses)).astype(np.uint8)
    assert len(sample(np.vstack([rgb, np.full_like(rgb[:1], 255)]), classic)) == 24
    blown = np.minimum(3.0 * rgb[:1], 255).astype(np.uint8)
    image = sf.from_array(np.vstack([rgb, blown]), bands="red,green,blue,nir")
    assert len(sample(image.pipe("bands", select="red,green,blue"), classic)) == 24
    with pytest.raises(sf.InputError, match="24 saturated"):
        sample(np.full_like(rgb, 255), classic)


def test_patches_of_nodata_are_left_out(classic, responses):
    responses[3, 1] = np.nan
    with pytest.warns(sf.SpecflowWarning, match="1 nodata patch: D1"):
        assert len(sample(shot(responses), classic)) == 23


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chart": "6"}, "COLSxROWS"),
        ({"chart": "5x4"}, "20 patches, but `spectra` holds 24"),
        ({"chart": None}, "needs its columns"),
        ({"corners": "1,2 3,4"}, "four corners"),
        ({"corners": 5}, "four corners"),
        ({"corners": CORNERS[[0, 1, 3, 2]]}, "four-sided"),
        ({"corners": CORNERS * 2}, "outside the image"),
        ({"corners": CORNERS / 176}, "less than a pixel"),
        ({"exclude": "Z9"}, "no patch 'Z9'"),
        ({"field": "species"}, "`field` does not go with a chart"),
        ({"snr": 40}, "`snr` does not go with a chart"),
        ({"illuminant": "D65"}, "`illuminant` does not go with a chart"),
    ],
)
def test_bad_options_are_explained(classic, responses, options, message):
    with pytest.raises(sf.UsageError, match=message):
        sample(shot(responses), classic, **options)


def test_a_model_records_the_corners_and_its_report_draws_them(cli, tmp_path, classic, responses):
    sf.from_array(shot(responses)).write(tmp_path / "chart.tif")
    rows = np.column_stack([classic.wavelengths, classic.values.T]).tolist()
    sf.write_table(tmp_path / "chart.csv", ["wavelength", *classic.names], rows)
    truth = "chart.tif --spectra chart.csv --chart 6x4 --corners 20,16 158,22 152,112 14,104"
    done = cli("train color-matrix", truth, "--terms linear -o m.npz --report r.html --json")
    assert json.loads(done.out)["de2000"]["mean"] < 1.5
    assert sf.load_model(tmp_path / "m.npz").card.provenance["corners"] == CORNERS.tolist()
    assert "The corners, in order" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize("name", ["cc24_ref.cie", "CC_Classic_Reflectance_Data.csv"])
def test_a_real_shot_is_right_or_refused_in_every_order(data, name):
    image = sf.from_array(sf.open(data / "frames/colorchart.dng").read()[:, ::4, ::4])
    named = sf.read_spectra(data / "charts" / name)
    right = sample(image, named, corners=PASSPORT / 4)
    accepted = 0
    for spectra, turn in product([named, dataclasses.replace(named, names=None)], TURNS_AND_FLIPS):
        try:
            found, accepted = sample(image, spectra, corners=PASSPORT[turn] / 4), accepted + 1
        except sf.InputError as refusal:
            found = follow_advice(str(refusal), image, spectra)
        assert_same_pairs(found, right)
    assert accepted == (2 if name.endswith("cie") else 1)


def test_one_mistyped_corner_of_a_real_shot_is_refused(data):
    image = sf.from_array(sf.open(data / "frames/colorchart.dng").read()[:, ::4, ::4])
    spectra = sf.read_spectra(data / "charts/cc24_ref.cie")
    for slip in np.vstack([np.eye(8), -np.eye(8)]).reshape(-1, 4, 2):
        with pytest.raises(sf.InputError, match="`corners`"):
            sample(image, spectra, corners=(PASSPORT + 100 * slip) / 4)


def test_a_real_strip_of_greys_passes_and_is_refused_upside_down(data, classic):
    image = sf.open(sorted((data / "frames/cave").glob("*.png"))[::5], stack=True)
    image = sf.from_array(image.read())
    greys = sf.SpectralTable(classic.wavelengths, classic.values[18:])
    corners = np.array([[461, 131], [510, 131], [506, 461], [457, 461]])
    assert len(sample(image, greys, "1x6", corners)) == 6
    with pytest.raises(sf.InputError, match="turned round"):
        sample(image, greys, "1x6", corners[[2, 3, 0, 1]])


@pytest.mark.parametrize(
    ("name", "size"), [("ccsg_ref.cie", (14, 10)), ("APT_Reflectance_Data.csv", (6, 4))]
)
def test_other_charts_are_refused_when_turned(data, camera, classic, name, size):
    spectra = sf.read_spectra(data / "charts" / name).at(classic.wavelengths)
    values = (spectra.values @ camera.T).reshape(*size, -1).transpose(1, 0, 2).reshape(-1, 6)
    image = shot(values, size)
    np.testing.assert_allclose(sample(image, spectra, size).values, values, rtol=0.02)
    for order in TURNS_AND_FLIPS[1:]:
        with pytest.raises(sf.InputError, match=r"turned|anticlockwise"):
            sample(image, spectra, size, CORNERS[order])


def test_a_chart_in_lab_matches_its_spectra_in_the_right_order_only(classic):
    cube = sf.from_array(shot(classic.values), wavelengths=classic.wavelengths)
    lab = cube.pipe("render", space="lab")
    assert sample(lab, classic).provenance["misfit"] < 0.1
    with pytest.raises(sf.InputError, match="turned round"):
        sample(lab, classic, corners=np.roll(CORNERS, 2, axis=0))
