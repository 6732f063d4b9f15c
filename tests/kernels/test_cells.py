"""The series about cells against the plain float64 sum, on hostile models and pixels."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.svm import SVC

import specflow as sf
from specflow.kernels import cells, class_probabilities, voting
from specflow.kernels.approximation import Approximation
from specflow.kernels.series import Grid, Series, choose_powers


def correlated(rng, count, bands):
    return rng.normal(size=(count, 2)) @ np.linspace([1, -0.3], [0.6, 0.5], bands).T + rng.normal(
        0, 0.08, (count, bands)
    )


def with_outliers(rng, pixels):
    pixels[:200] *= 10.0 ** rng.integers(1, 150, (200, 1))
    return np.ascontiguousarray(pixels.T)


@settings(max_examples=60)
@given(
    bands=st.integers(1, 6),
    allowed=st.sampled_from([0.05, 1e-3, 2e-4]),
    gamma=st.sampled_from([0.01, 0.5, 20]),
    side=st.sampled_from([0.001, 0.3, 2.0]),
    offset=st.sampled_from([0, 1e4]),
    ridge=st.sampled_from([1, 1e-9]),
)
def test_the_error_never_passes_its_bound(bands, allowed, gamma, side, offset, ridge):
    rng = np.random.default_rng(bands)
    centres, mixture = correlated(rng, 150, bands) + offset, 3 * sf.Mixture.of("gaussian", gamma)
    system = mixture.gram(centres) + ridge * np.eye(150)
    expansion = sf.Expansion.of(
        mixture, centres, np.linalg.solve(system, rng.normal(size=(150, 9)))
    )
    series = Series.of(expansion)
    corner = series.centres[:, 0] - 1.5 * side
    powers = choose_powers(0.5, np.geomspace(1e-4, 0.02, bands).tolist(), allowed)
    grid, norms = Grid(corner, side, np.full(bands, 3), *powers), series.norms()
    places = corner[:, None] + side * rng.uniform(-0.1, 3.1, (bands, 300))
    features = np.linalg.solve(series.frame, places) + series.origin[:, None]
    sums, errors = cells.Cells(series, grid, 1 / norms)(features)
    errors += series.noise(1 / norms)
    assert 100 < np.isfinite(errors).sum() < 300
    assert (abs(sums - expansion.evaluate(features)) <= norms[:, None] * errors).all()


@pytest.mark.parametrize(
    ("bands", "classes", "gamma", "cost"),
    [(4, 3, 0.25, 100), (4, 3, 2, 10), (3, 2, 0.02, 3000), (5, 7, 0.1, 10), (1, 3, 30, 1)],
)
def test_labels_are_those_of_float64(rng, bands, classes, gamma, cost):
    x = correlated(rng, 900, bands)
    labels = np.digitize(x[:, 0] + rng.normal(0, 1, 900), np.linspace(-1, 1, classes - 1))
    model = sf.from_sklearn(SVC(C=cost, gamma=gamma).fit(x, labels)).model
    voter = voting.Voter(model.expansion, classes)
    pixels = with_outliers(rng, correlated(rng, 120_000, bands))
    found = voter(pixels)
    assert voter._cells[0].used > 0
    np.testing.assert_array_equal(found, voter.exactly(pixels))


@pytest.mark.parametrize(("classes", "slope"), [(2, 9.0), (3, 1.5), (6, 4.0)])
def test_layers_keep_the_tolerance_and_the_labels(rng, classes, slope):
    x = correlated(rng, 900, 4)
    labels = np.digitize(x[:, 0] + rng.normal(0, 1, 900), np.linspace(-1, 1, classes - 1))
    svc = SVC(C=30, gamma=0.3, decision_function_shape="ovo").fit(x, labels)
    fields = dict(sf.from_sklearn(svc).model) | {"slope": slope, "class_names": ("a",) * classes}
    model, pixels = sf.KernelClassifier(**fields), correlated(rng, 4000, 4)
    found = model.predict_layers(pixels.T, ["prediction", "probabilities"])
    assert model._approximation._cells[0].used
    decisions = np.atleast_2d(svc.decision_function(pixels).T) * (-1 if classes == 2 else 1)
    expected = class_probabilities(slope * decisions, classes)
    np.testing.assert_allclose(found["probabilities"], expected, rtol=0, atol=1e-4)
    np.testing.assert_array_equal(svc.classes_[found["prediction"]], svc.predict(pixels))
    alone = sf.KernelClassifier(**fields).layer("probabilities", pixels[-7:].T)
    np.testing.assert_array_equal(alone, found["probabilities"][:, -7:])


def small_pool(series, allowed, choose=Series.choose_grid):
    grid = choose(series, allowed)
    series.room_for = lambda grid: 20
    return grid


def test_a_full_pool_only_costs_time(rng, monkeypatch):
    x = correlated(rng, 600, 2)
    model = sf.from_sklearn(SVC(C=10, gamma=1).fit(x, rng.integers(3, size=600))).model
    monkeypatch.setattr(Series, "choose_grid", small_pool)
    voter, pixels = voting.Voter(model.expansion, 3), correlated(rng, 110_000, 2).T.copy()
    np.testing.assert_array_equal(voter(pixels), voter.exactly(pixels))
    assert voter._cells[0].used == voter._cells[0].capacity


@pytest.mark.parametrize("bands", [3, 6])
@pytest.mark.parametrize("ridge", [1e-2, 1e-5, 1e-10])
def test_values_keep_the_tolerance_and_ignore_what_came_before(rng, bands, ridge):
    x, mixture = correlated(rng, 600, bands), sf.Mixture.of("gaussian", 0.05)
    targets = np.sin(x @ rng.normal(0, 0.3, (bands, 5))) + rng.normal(0, 0.01, (600, 5))
    coefficients = np.linalg.solve(mixture.gram(x) + ridge * np.eye(600), targets)
    expansion, basis = sf.Expansion.of(mixture, x, coefficients), rng.normal(0, 0.1, (31, 5))
    approximation = Approximation(expansion, basis, 4e-5)
    assert approximation._cells or ridge < 1e-2
    pixels = with_outliers(rng, correlated(rng, 3000, bands))
    whole = approximation(pixels)
    assert np.abs(basis @ (whole - expansion.evaluate(pixels))).max() < 4e-5
    fresh = pickle.loads(pickle.dumps(approximation))
    parts = [fresh(part) for part in np.split(pixels[:, ::-1], [1, 40, 777], axis=1)]
    np.testing.assert_array_equal(np.hstack(parts)[:, ::-1], whole)


def test_which_cells_fit_in_the_pool_does_not_depend_on_the_pixels(rng, monkeypatch):
    monkeypatch.setattr(Series, "choose_grid", small_pool)
    monkeypatch.setattr("specflow.kernels.approximation._MOST_FULL_SUMS", 1)
    x, mixture = correlated(rng, 600, 3), sf.Mixture.of("gaussian", 0.05)
    coefficients = np.linalg.solve(mixture.gram(x) + 1e-3 * np.eye(600), np.sin(x))
    expansion, pixels = sf.Expansion.of(mixture, x, coefficients), correlated(rng, 5000, 3).T
    forwards, backwards = (Approximation(expansion, np.eye(3), 4e-5) for _ in range(2))
    parts = np.array_split(pixels, 50, axis=1)
    found = np.hstack([backwards(part) for part in parts[::-1]][::-1])
    np.testing.assert_array_equal(found, forwards(pixels))
    assert 0 < forwards._cells[0].used <= 20


@pytest.mark.parametrize("form", ["homogeneous", "relative"])
@pytest.mark.parametrize("white", [1.0, 60_000.0])
def test_a_level_multiplies_values_but_not_past_the_tolerance(rng, form, white):
    def spectra(count):
        return 1 / (1 + np.exp(correlated(rng, count, 12) + rng.normal(size=(count, 1))))

    truth, camera = spectra(600), white / 4 * np.repeat(np.eye(3), 4, axis=0)
    options = {"kernel": "gaussian", "gamma": 0.05, "sigma2": 1e-4, form: True}
    trained = sf.train("kernel-ridge", truth @ camera, truth, **options)
    model, pixels = trained.model, (spectra(4000) @ camera).T * np.geomspace(1e-3, 1e3, 4000)
    assert model._approximation._cells
    sums = model.expansion.evaluate(model.features(pixels))
    expected = (model.basis @ sums + model.offset[:, None]) * pixels.mean(axis=0)
    np.testing.assert_allclose(model.predict(pixels), expected, rtol=0, atol=4.5e-5)


def test_other_kernels_have_no_series(rng):
    centres, coefficients = rng.random((50, 3)), rng.random((50, 1))
    gaussian = sf.Mixture.of("gaussian")
    for mixture in (sf.Mixture.of("polynomial"), gaussian + gaussian, sf.Mixture.of("tps")):
        assert Series.of(sf.Expansion.of(mixture, centres, coefficients)) is None
