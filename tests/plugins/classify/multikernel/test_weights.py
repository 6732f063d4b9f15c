import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize, minimize_scalar
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.preprocessing import scale
from sklearn.svm import SVC

import specflow as sf
from specflow_plugins.classify.multikernel.weights import (
    alignment_weights,
    frobenius_products,
    lp_norm_weights,
)


def problem(seed, count, classes=3):
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    x = scale(rng.normal(size=(count, 4)) + rng.normal(size=(classes, 4))[labels])
    grams = [rbf_kernel(x, gamma=gamma) for gamma in (0.05, 0.5, 3)]
    return x, labels, np.array([*grams, polynomial_kernel(x, degree=2, gamma=0.25)])


def products_of(grams, labels):
    def tiles(left, right):
        return grams[:, left[:, None], right]

    return frobenius_products(tiles, len(grams), labels, np.arange(len(labels)))


def columns(grams, labels, centred):
    """The paper's H, with the ideal kernel as a last column."""
    matrices = [*grams, 1.0 * (labels[:, None] == labels)]
    if centred:
        centring = np.eye(len(labels)) - 1 / len(labels)
        matrices = [centring @ each @ centring for each in matrices]
    return np.array([each.ravel() for each in matrices]).T


def direct_solution(grams, labels, centred, gamma1):
    h = columns(grams, labels, centred)
    norms = np.linalg.norm(h, axis=0)
    h, ideal = (h / norms)[:, :-1], (h / norms)[:, -1]
    overlaps, alignments = h.T @ h, h.T @ ideal
    found = minimize(
        lambda d: gamma1 * d @ d - alignments @ d,
        np.full(len(grams), 0.1),
        jac=lambda d: 2 * gamma1 * d - alignments,
        bounds=[(0, None)] * len(grams),
        constraints={"type": "ineq", "fun": lambda d: 1 - d @ overlaps @ d},
        method="SLSQP",
        options={"ftol": 1e-14, "maxiter": 500},
    )
    weights = found.x / norms[:-1]
    return weights / weights.sum()


@settings(max_examples=20)
@given(st.integers(0, 99), st.booleans(), st.sampled_from([0, 0.01, 0.2, 1]))
def test_alignment_solves_the_convex_problem(seed, centred, gamma1):
    _, labels, grams = problem(seed, 60)
    products = products_of(grams, labels)
    found = alignment_weights(products.centred if centred else products.plain, gamma1)
    np.testing.assert_allclose(found, direct_solution(grams, labels, centred, gamma1), atol=1e-3)


@pytest.mark.parametrize("method", ["alignment", "centred"])
def test_the_estimator_reports_and_uses_those_weights(method):
    x, labels, grams = problem(1, 90)
    grams[3] /= grams[3].diagonal().mean()
    bank = [*(f"gaussian(gamma={g})" for g in (0.05, 0.5, 3)), "polynomial(gamma=0.25, degree=2)"]
    model = sf.train("mkl", x, labels, kernel=bank, method=method, gamma1=0.1, C=5).model
    expected = direct_solution(grams, labels, method == "centred", 0.1)
    found = [model.findings.weights.get(f"{name} on all bands", 0) for name in bank]
    np.testing.assert_allclose(found, expected, atol=1e-5)
    combined = np.tensordot(expected, grams, 1)
    peer = SVC(C=5, kernel="precomputed", decision_function_shape="ovo").fit(combined, labels)
    np.testing.assert_allclose(model.decisions(x.T).T, peer.decision_function(combined), atol=0.01)


def test_products_by_tiles_are_those_of_the_whole_matrices():
    _, labels, grams = problem(0, 600)
    products = products_of(grams, labels)
    for found, centred in ((products.plain, False), (products.centred, True)):
        h = columns(grams, labels, centred)
        np.testing.assert_allclose(found, h.T @ h, rtol=1e-9)


def test_repeated_and_constant_kernels():
    _, labels, grams = problem(0, 60)
    bank = np.array([grams[1], grams[1], np.ones((60, 60))])
    found = alignment_weights(products_of(bank, labels).centred, 0)
    np.testing.assert_allclose(found, [0.5, 0.5, 0], atol=1e-4)


@pytest.mark.parametrize("p", [1.5, 3])
def test_lp_norm_minimises_the_svm_objective(p):
    _, labels, grams = problem(3, 80, classes=2)
    grams = grams[:2]

    def objective(share):
        weights = np.array([share, 1 - share])
        gram = np.tensordot(weights / np.linalg.norm(weights, p), grams, 1)
        svc = SVC(C=3, kernel="precomputed", tol=1e-8).fit(gram, labels)
        beta = svc.dual_coef_[0]
        return np.abs(beta).sum() - beta @ gram[np.ix_(svc.support_, svc.support_)] @ beta / 2

    expected = minimize_scalar(objective, bounds=(0, 1), method="bounded").x
    found = lp_norm_weights(grams, labels, np.arange(80), p, 3)
    assert found[0] == pytest.approx(expected, abs=0.005)


def test_alignment_holds_no_whole_matrix(rng):
    count = 5000
    x, kernel = rng.normal(size=(count, 2)), sf.Mixture.of("linear")

    def tiles(left, right):
        return kernel.gram(x[left], x[right])[None]

    tracemalloc.start()
    try:
        frobenius_products(tiles, 1, 1 * (x[:, 0] > 0), np.arange(count))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * count**2 / 4
