"""Each form of kernel ridge against an independent float64 reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import RBFInterpolator
from scipy.spatial.distance import cdist
from scipy.special import expit, logit
from sklearn.decomposition import PCA
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import specflow as sf
from specflow.kernels import monomial_powers, monomials
from specflow_plugins.reflectance.ridge import RidgePath


@pytest.fixture
def sets(capture):
    return capture.values[:100], capture.spectra[:100], capture.values[100:]


def predict(x, y, new, **options):
    return sf.train("kernel-ridge", x, y, **options).predict(new)


def standardised(x, new):
    scaler = StandardScaler().fit(x)
    return scaler.transform(x), scaler.transform(new)


def centred_ridge(x, y, new, **options):
    mean = y.mean(axis=0)
    return KernelRidge(alpha=0.01, **options).fit(x, y - mean).predict(new) + mean


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"kernel": "linear"}, {"kernel": "linear"}),
        ({"kernel": "gaussian", "gamma": 0.3}, {"kernel": "rbf", "gamma": 0.3}),
        ({"kernel": "polynomial", "gamma": 0.3}, {"kernel": "poly", "gamma": 0.3}),
        (
            {"kernel": "polynomial", "gamma": 0.3, "degree": 5, "kernel_parameters": "coef0=2"},
            {"kernel": "poly", "gamma": 0.3, "degree": 5, "coef0": 2},
        ),
    ],
)
def test_dual_and_primal_forms_match_scikit_learn(sets, ours, theirs):
    x, y, new = sets
    z, new_z = standardised(x, new)
    expected = centred_ridge(z, y, new_z, **theirs)
    np.testing.assert_allclose(predict(*sets, sigma2=0.01, **ours), expected, atol=3e-5)
    plain = predict(*sets, sigma2=0.01, trend="none", scaling=False, **ours)
    expected = KernelRidge(alpha=0.01, **theirs).fit(x, y).predict(new)
    np.testing.assert_allclose(plain, expected, atol=3e-5)


def test_a_small_polynomial_keeps_no_centres(capture):
    model = capture.train(95, kernel="polynomial", gamma=1, sigma2=0.1).model
    assert (len(model.expansion.centres), len(model.expansion.powers)) == (0, 20)


def test_anisotropic_and_mahalanobis_match_their_metrics(sets):
    x, y, new = sets
    metrics = {
        "mahalanobis": (np.linalg.inv(np.cov(x.T, bias=True)), None),
        "anisotropic": (np.diag(np.array([1, 4, 0.25]) / x.var(axis=0)), (1, 2, 0.5)),
    }
    for kernel, (metric, weights) in metrics.items():
        k, new_k = (np.exp(-0.2 * cdist(a, x, "mahalanobis", VI=metric) ** 2) for a in (x, new))
        found = predict(*sets, kernel=kernel, gamma=0.2, sigma2=0.01, band_weights=weights)
        expected = centred_ridge(k, y, new_k, kernel="precomputed")
        np.testing.assert_allclose(found, expected, atol=3e-5)


@pytest.mark.parametrize(
    ("bands", "ours", "theirs", "degree"),
    [
        (3, {"kernel": "tps"}, "linear", 1),
        (3, {"kernel": "tps", "degree": 3}, "cubic", 2),
        (3, {"kernel": "tps", "degree": 4}, "quintic", 3),
        (3, {"kernel": "tps", "trend": "quadratic"}, "linear", 2),
        (2, {"kernel": "tps"}, "thin_plate_spline", 1),
        (4, {"kernel": "tps"}, "thin_plate_spline", 2),
        (6, {"kernel": "tps"}, "thin_plate_spline", 3),
        (6, {"kernel": "radial"}, "linear", 1),
        (3, {"kernel": "gaussian", "gamma": 1, "trend": "linear"}, "gaussian", 1),
    ],
)
def test_semi_parametric_forms_match_scipy(rng, bands, ours, theirs, degree):
    x, new = rng.random((130, bands)), rng.random((40, bands))
    y = np.sin(x @ rng.normal(size=(bands, 5)))
    z, new_z = standardised(x, new)
    expected = RBFInterpolator(z, y, smoothing=0.05, kernel=theirs, degree=degree, epsilon=1)(new_z)
    np.testing.assert_allclose(predict(x, y, new, sigma2=0.05, **ours), expected, atol=3e-5)


def test_the_spline_sees_inputs_scaled_to_the_unit_cube(sets):
    x, y, new = sets
    z, new_z = ((a - x.min(axis=0)) / np.ptp(x, axis=0) for a in (x, new))
    gram = sf.Mixture.of("spline").gram
    expected = centred_ridge(gram(z), y, gram(new_z, z), kernel="precomputed")
    np.testing.assert_allclose(predict(*sets, kernel="spline", sigma2=0.01), expected, atol=1e-8)


def test_transforms_match_the_formulas(sets):
    x, y, new = sets
    y = y.clip(0.01, 0.9)

    def reference(x, y, new):
        z, new_z = standardised(x, new)
        return centred_ridge(z, y, new_z, kernel="rbf", gamma=0.3)

    def check(expected, **options):
        found = predict(x, y, new, kernel="gaussian", gamma=0.3, sigma2=0.01, **options)
        np.testing.assert_allclose(found, expected, atol=3e-5)

    check(expit(reference(x, logit(y), new)), logit=True)
    check(reference(np.sqrt(x), y, np.sqrt(new)), power=0.5)
    pca = PCA(5).fit(logit(y))
    reduced = pca.inverse_transform(reference(x, pca.transform(logit(y)), new))
    check(expit(reduced), logit=True, components=5)
    s, new_s = x.mean(axis=1, keepdims=True), new.mean(axis=1, keepdims=True)
    check(new_s * reference(x / s, y / s, new / new_s), homogeneous=True)
    seen = [np.hstack([a / b, np.cbrt(b.clip(0, s.max()))]) for a, b in ((x, s), (new, new_s))]
    check(new_s * reference(seen[0], y / s, seen[1]), relative=True)


def test_the_logit_reaches_spectra_above_one(sets):
    x, y, _ = sets
    found = predict(x, 2 * y, x, kernel="tps", sigma2=1e-9, logit=True)
    np.testing.assert_allclose(found, 2 * y, atol=3e-3)


def test_only_the_targets_rank_is_carried_through_the_kernel(sets, rng):
    x, y, new = sets
    y = y[:, ::8] @ rng.random((4, 61))
    model = sf.train("kernel-ridge", x, y, kernel="tps", sigma2=0.01)
    assert model.model.expansion.outputs == 4
    z, new_z = standardised(x, new)
    expected = RBFInterpolator(z, y, smoothing=0.01, kernel="linear", degree=1)(new_z)
    np.testing.assert_allclose(model.predict(new), expected, atol=1e-9)


def test_known_sensitivities_and_noise_give_the_wiener_estimate(capture):
    library, camera, noise = capture.spectra, capture.weights, np.array([1e-4, 3e-4, 2e-3])
    mean, covariance = library.mean(axis=0), np.cov(library.T, bias=True)
    gain = covariance @ camera.T @ np.linalg.inv(camera @ covariance @ camera.T + np.diag(noise))
    expected = mean + (capture.values - camera @ mean) @ gain.T
    found = predict(
        library @ camera.T, library, capture.values, kernel="linear", sigma2=1e-9, variance=noise
    )
    np.testing.assert_allclose(found, expected, atol=1e-8)


def test_fewer_centres_fit_all_the_samples(sets):
    x, y, new = sets
    model = sf.train("kernel-ridge", x, y, kernel="gaussian", gamma=0.5, sigma2=0.01, centres=20)
    centres, (z, new_z) = model.model.expansion.centres, standardised(x, new)
    assert len(centres) == 20
    inner, k, new_k = (np.exp(-0.5 * cdist(a, centres, "sqeuclidean")) for a in (centres, z, new_z))
    to_unit = np.linalg.inv(np.linalg.cholesky(inner)).T
    ridge = Ridge(0.01, fit_intercept=False).fit(k @ to_unit, y - y.mean(axis=0))
    expected = ridge.predict(new_k @ to_unit) + y.mean(axis=0)
    np.testing.assert_allclose(model.predict(new), expected, atol=3e-5)


def test_variance_matches_a_gaussian_process(sets):
    x, y, new = sets
    z, new_z = standardised(x, new)
    process = GaussianProcessRegressor(RBF(1.0), alpha=0.01, optimizer=None).fit(z, y[:, 0])
    model = sf.train("kernel-ridge", x, y, kernel="gaussian", gamma=0.5, sigma2=0.01)
    expected = process.predict(new_z, return_std=True)[1] ** 2
    np.testing.assert_allclose(model.predict(new, "variance")[:, 0], expected, atol=1e-10)


def test_a_splines_variance_is_that_of_universal_kriging(sets):
    x, y, new = sets
    z, new_z = standardised(x, new)
    columns, new_columns = (np.c_[-cdist(a, z), np.ones(len(a)), a] for a in (z, new_z))
    system = np.vstack(
        [columns + 0.01 * np.eye(100, 104), np.pad(columns[:, 100:].T, [(0, 0), (0, 4)])]
    )
    expected = -np.einsum("ij,ji->i", new_columns, np.linalg.solve(system, new_columns.T))
    model = sf.train("kernel-ridge", x, y, kernel="tps", sigma2=0.01)
    np.testing.assert_allclose(model.predict(new, "variance")[:, 0], expected, atol=1e-9)


@pytest.mark.parametrize("size", [1, 50])
def test_a_kernel_of_low_rank_gives_the_same_held_out_predictions(rng, size):
    x, y = rng.random((200, 2)), rng.normal(size=(200, 3))
    problem = sf.Mixture.of("gaussian"), x, monomial_powers(2, 0)
    quick, exact = RidgePath.within(1e-8, *problem), RidgePath.of(*problem)
    assert len(quick.centres) < 60
    held = y, np.array([1e-3, 1]), [np.arange(200).reshape(-1, size)]
    np.testing.assert_allclose(quick.held_out(*held), exact.held_out(*held), atol=1e-4)


@given(
    kernel=st.sampled_from(["gaussian", "radial", "linear"]),
    degree=st.integers(-1, 2),
    size=st.sampled_from([1, 2, 6, 30]),
    centres=st.sampled_from([None, 15]),
    sigma2=st.sampled_from([1e-4, 0.1, 30]),
)
def test_closed_form_held_out_predictions_equal_refits(kernel, degree, size, centres, sigma2):
    rng = np.random.default_rng(size)
    x, y = rng.normal(size=(60, 2)), rng.normal(size=(60, 3))
    mixture = sf.Mixture.of(kernel)
    powers = monomial_powers(2, max(degree, mixture.order(2) - 1))
    kept = None if centres is None else x[:centres]
    groups = rng.permutation(60).reshape(-1, size)
    [found] = RidgePath.of(mixture, x, powers, kept).held_out(y, np.array([sigma2]), [groups])
    for held in groups[:3]:
        refit = RidgePath.of(mixture, np.delete(x, held, 0), powers, kept)
        kernels, trend, _ = refit.solve(np.delete(y, held, 0), sigma2)
        expected = mixture.gram(x[held], refit.centres) @ kernels
        expected += monomials(powers, x[held].T).T @ trend
        np.testing.assert_allclose(found[held], expected, atol=1e-6)


@pytest.mark.parametrize(("kernel", "degree"), [("gaussian", -1), ("gaussian", 1), ("tps", 2)])
@pytest.mark.parametrize("sigma2", [1e-20, 1e-6, 10])
def test_one_cholesky_factor_solves_as_the_decomposition_does(rng, kernel, degree, sigma2):
    x, y = rng.normal(size=(40, 3)), rng.normal(size=(40, 2))
    problem = sf.Mixture.of(kernel), x, monomial_powers(3, degree)
    found = RidgePath.solve_once(*problem, y, sigma2)
    for part, expected in zip(found, RidgePath.of(*problem).solve(y, sigma2), strict=True):
        np.testing.assert_allclose(part, expected, rtol=1e-7, atol=1e-8)
