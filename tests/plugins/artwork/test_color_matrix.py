import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

import specflow as sf
from benchmarks.accuracy.artwork import WAVELENGTHS, paints_error, passport_error
from specflow.colour import xyz_to_lab, xyz_weights
from specflow.raster import bands_at, bands_named
from specflow.testing import check_estimator
from specflow_plugins.artwork import ColorMatrix
from specflow_plugins.artwork.colour_model import terms_of


def train(values, spectra, **options):
    return sf.train("color-matrix", values, spectra, wavelengths=WAVELENGTHS, **options)


@pytest.fixture(scope="module")
def model(library, camera):
    return train(library @ camera[:3].T, library, degree=3)


def test_it_keeps_the_contract(library, camera):
    target = sf.Signature(bands_at(WAVELENGTHS), "reflectance")
    signature = sf.Signature(bands_named("rgb"))
    values = library @ camera[:3].T
    samples = sf.Samples(values=values, signature=signature, targets=library, target=target)
    check_estimator(ColorMatrix(), samples)


def test_predictions_are_the_root_polynomial_of_colour_science(model, rng):
    pixels = rng.random((700, 3))
    expand = sf.colour_science().characterisation.polynomial_expansion_Finlayson2015
    terms, predicted = expand(pixels, 3), model.predict(pixels)
    np.testing.assert_allclose(terms @ np.linalg.lstsq(terms, predicted)[0], predicted, atol=1e-9)
    np.testing.assert_allclose(predicted.T, model.model.matrix @ terms_of(pixels.T, 3), atol=1e-12)
    np.testing.assert_allclose(model.predict(pixels.astype(np.float32)), predicted, atol=1e-5)


@given(st.floats(1e-3, 1e3), st.lists(st.floats(-0.05, 1), min_size=3, max_size=3))
def test_a_root_polynomial_holds_at_any_exposure(model, gain, pixel):
    brighter = model.predict(gain * np.array([pixel]))
    np.testing.assert_allclose(brighter / gain, model.predict([pixel]), atol=1e-9)


def test_the_fit_is_near_the_least_mean_ciede2000(classic, camera):
    values = classic.values @ camera[:3].T
    weights, viewing = xyz_weights(WAVELENGTHS)
    truth = xyz_to_lab(classic.values @ weights.T, viewing.white)

    def error(matrix):
        lab = xyz_to_lab(values @ matrix.reshape(3, 3).T, viewing.white)
        return sf.delta_e_2000(lab, truth).mean()

    ours = train(values, classic.values, terms="linear").model.matrix[:, :3].ravel()
    assert error(ours) < 1.02 * minimize(error, ours).fun
    assert error(ours) < 0.95 * error(np.linalg.lstsq(values, classic.values @ weights.T)[0].T)


def test_an_offset_is_taken_only_for_flare_and_is_announced(classic, camera):
    values = 4000 * classic.values @ camera[:3].T
    assert "affine" not in train(values, classic.values).model.details()["terms"]
    with pytest.warns(sf.SpecflowWarning, match="only at their exposure"):
        assert "affine" in train(values + 150, classic.values).model.details()["terms"]


def test_pixel_variance_makes_six_channels_stand_noise(library, camera, rng):
    values, target = library @ camera.T, sf.Signature(bands_at(WAVELENGTHS), "reflectance")
    clean = sf.Samples(
        values=values, signature=sf.Signature((sf.Band(),) * 6), targets=library, target=target
    )
    noisy = clean.replace(values=values * rng.normal(1, 0.02, values.shape))
    blind, told = (
        sf.evaluate(sf.train("color-matrix", samples), noisy).figures()["de2000"]["mean"]
        for samples in (clean, clean.replace(variance=(0.02 * values) ** 2))
    )
    assert told < 0.9 * blind


def test_the_output_is_xyz_for_the_viewing_light(library, camera):
    model = train(library @ camera.T, library, terms="linear", viewing_illuminant="A")
    spec = sf.from_array(np.ones((6, 2, 2))).pipe("predict", model=model).spec
    assert (spec.quantity, spec.viewing) == ("xyz", xyz_weights(WAVELENGTHS, "A")[1])


def test_what_cannot_be_calibrated_is_explained(classic, camera):
    values = classic.values @ camera[:3].T
    with pytest.raises(sf.InputError, match="greys"):
        train(values[18:], classic.values[18:])
    with pytest.raises(sf.InputError, match="more samples than bands"):
        train(values[:3], classic.values[:3])
    with pytest.raises(sf.InputError, match="with their wavelengths"):
        sf.train("color-matrix", values, classic.values)
    with pytest.raises(sf.OptionError, match="no `degree`"):
        train(values, classic.values, terms="linear", degree=3)
    with pytest.raises(sf.InputError, match="gamma-encoded"):
        train(values ** (1 / 2.2), classic.values)
    with pytest.raises(sf.InputError, match="once too often"):
        train(values**2.2, classic.values)
    with pytest.raises(sf.InputError, match="as fractions"), pytest.warns(match="percent"):
        train(values, 100 * classic.values)


@pytest.mark.parametrize("black", [-0.2, 0.5, 5])
def test_a_black_level_is_not_taken_for_a_tone_curve(classic, camera, black):
    values = classic.values @ camera[:3].T
    plain, raised = (train(v, classic.values, terms="affine") for v in (values, values + black))
    np.testing.assert_allclose(raised.predict(values + black), plain.predict(values), atol=1e-3)


def test_a_model_is_scored_under_its_measured_light_without_the_file(tmp_path, library, camera):
    lamp = sf.load_light("A")
    rows = np.column_stack([lamp.wavelengths, lamp.values.T]).tolist()
    sf.write_table(tmp_path / "lamp.csv", ["wavelength", "power"], rows)
    target = sf.Signature(bands_at(WAVELENGTHS), "reflectance")
    signature = sf.Signature((sf.Band(),) * 6)
    known, new = (
        sf.Samples(values=part @ camera.T, signature=signature, targets=part, target=target)
        for part in (library[::2], library[1::2])
    )
    errors = []
    for light in ("A", tmp_path / "lamp.csv"):
        model = sf.train("color-matrix", known, terms="linear", viewing_illuminant=light)
        model.save(tmp_path / "m.npz", overwrite=True)
        errors += [sf.evaluate(sf.load_model(tmp_path / "m.npz"), new).figures()["de2000"]["mean"]]
    assert errors[1] == pytest.approx(errors[0], rel=1e-3)


@pytest.mark.filterwarnings("ignore:an offset fits")
@pytest.mark.parametrize("reference", ["cc24_ref.cie", "CC_Classic_Reflectance_Data.csv"])
def test_a_real_raw_shot_is_calibrated(data, reference):
    assert passport_error(data, reference) <= 2.6


@pytest.mark.parametrize(("lights", "limit"), [(["D50"], 0.8), (["D65", "A"], 0.6)])
def test_a_chart_calibrates_paints(data, lights, limit):
    assert paints_error(data, lights) <= limit
