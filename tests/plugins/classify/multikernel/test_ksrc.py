import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Lasso
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.preprocessing import StandardScaler, normalize

import specflow as sf
from specflow_plugins.classify.multikernel.lasso import sparse_codes


def reference_code(gram, k, sparsity):
    """scikit-learn's lasso on explicit features of the atoms."""
    atoms = np.linalg.cholesky(gram).T
    lasso = Lasso(sparsity * np.abs(k).max() / len(k), fit_intercept=False, tol=1e-12)
    return lasso.set_params(max_iter=10**6).fit(atoms, np.linalg.solve(atoms.T, k)).coef_


@pytest.mark.parametrize("sparsity", [0.3, 0.01, 0.001])
def test_codes_match_a_reference_solver(rng, sparsity):
    atoms, pixels = rng.normal(size=(150, 6)), rng.normal(size=(5, 6))
    gram, similarities = rbf_kernel(atoms, gamma=0.3), rbf_kernel(pixels, atoms, gamma=0.3)
    expected = [reference_code(gram, k, sparsity) for k in similarities]
    np.testing.assert_allclose(sparse_codes(gram, similarities, sparsity), expected, atol=1e-6)


@given(st.integers(1, 200), st.integers(1, 8), st.booleans(), st.sampled_from([0.5, 0.01, 1e-4]))
def test_codes_are_optimal_even_for_repeated_and_dependent_atoms(count, bands, linear, sparsity):
    rng = np.random.default_rng(count)
    atoms = normalize(rng.normal(size=(count, bands)))[rng.integers(count, size=count)]
    pixels = np.vstack([rng.normal(size=(3, bands)), atoms[:1], np.zeros((1, bands))])
    kernel = (lambda a, b: a @ b.T) if linear else rbf_kernel
    gram, similarities = kernel(atoms, atoms), kernel(pixels, atoms)
    codes = sparse_codes(gram, similarities, sparsity)
    penalties = sparsity * np.abs(similarities).max(axis=1, keepdims=True)
    slopes = similarities - codes @ gram
    assert (np.abs(slopes) <= penalties + 1e-7).all()
    assert np.abs(slopes - penalties * np.sign(codes))[codes != 0].max() < 1e-7


@pytest.mark.parametrize(
    ("name", "kernel"), [("gaussian", rbf_kernel), ("polynomial", polynomial_kernel)]
)
def test_the_class_with_the_least_residual_wins(rng, name, kernel):
    labels = np.arange(45) % 3
    x, pixels = rng.normal(size=(2, 45, 6)) + 0.5 * labels[:, None]
    model = sf.train("ksrc", x, labels, kernel=name, gamma=0.4, sparsity=0.02)
    scaler = StandardScaler().fit(x)
    atoms = scaler.transform(x)
    gram = kernel(atoms, gamma=0.4)
    lengths = np.sqrt(gram.diagonal())
    gram /= np.outer(lengths, lengths)
    expected = []
    for k in kernel(scaler.transform(pixels), atoms, gamma=0.4) / lengths:
        parts = reference_code(gram, k, 0.02) * (labels == np.arange(3)[:, None])
        expected.append(np.argmin([part @ gram @ part - 2 * part @ k for part in parts]))
    assert len(set(expected)) == 3
    np.testing.assert_array_equal(model.predict(pixels), expected)


def test_a_raster_is_the_same_in_any_chunks(rng, tmp_path):
    labels = np.arange(300) % 3
    x = rng.normal(size=(300, 20)) + 0.3 * labels[:, None]
    options = {"kernel": "gaussian,polynomial", "gamma": 0.05, "method": "centred", "gamma1": 1}
    model = sf.train("ksrc", x, labels, sparsity=0.03, **options)
    assert len(model.model.findings.weights) == 2
    cube = rng.normal(size=(20, 23, 19)).astype(np.float32)
    cube[3, 5, 5] = np.nan
    result = sf.from_array(cube).pipe("predict", model=model, layers="prediction,confidence")
    whole = result.read()
    result.write(tmp_path / "out.zarr", chunk=16, workers=2)
    np.testing.assert_array_equal(sf.open(tmp_path / "out.zarr").read(), whole)
    np.testing.assert_array_equal(result.read(sf.Window(7, 7, 1, 1)), whole[:, 7:8, 7:8])
    assert np.isnan(whole).sum() == 2
    assert 1 / 3 <= np.nanmin(whole[1]) < np.nanmax(whole[1]) <= 1


def test_thinning_keeps_a_rare_class(rng):
    labels = np.repeat([0, 1, 2], [500, 500, 4])
    x = rng.normal(size=(len(labels), 3)) + 6 * labels[:, None]
    model = sf.train("ksrc", x, labels, kernel="gaussian", gamma=1, sparsity=0.1, atoms=60)
    assert len(model.model.atoms) == 60
    assert np.sum(model.model.owners == 2) == 4


@pytest.mark.parametrize("estimator", ["ksrc", "mkl"])
def test_balanced_weights_find_more_of_a_rare_class(rng, estimator):
    labels = np.repeat([0, 1], [300, 20])
    x, rare = rng.normal(size=(320, 3)) + labels[:, None], rng.normal(size=(300, 3)) + 1
    options = {"kernel": "gaussian", "gamma": 0.1} | ({"C": 1} if estimator == "mkl" else {})
    plain, balanced = (
        sf.train(estimator, x, labels, class_weights=weights, **options).predict(rare).mean()
        for weights in (None, "balanced")
    )
    assert balanced > plain + 0.1
