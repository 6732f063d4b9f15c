"""The compiled evaluator against the float64 formula."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import specflow as sf
from specflow.kernels import monomial_powers


def logarithmic(distance):
    return sf.log(distance + 1e-3)


def smaller(x, z):
    return 1 + np.minimum(x, z)


class Extra:
    @sf.hookimpl
    def specflow_kernels(self):
        return [sf.Kernel("test-log", logarithmic), sf.Kernel("test-min", smaller, of="pair")]


def gaussian(x, z, gamma):
    return np.exp(-gamma * ((x[:, None] - z[None]) ** 2).sum(axis=-1))


@given(st.integers(1, 70), st.integers(1, 90), st.integers(1, 7), st.integers(1, 150))
def test_gaussian_of_any_shape_matches_the_formula(bands, centres, outputs, pixels):
    rng = np.random.default_rng(bands)
    x, z = rng.normal(size=(pixels, bands)), rng.normal(size=(centres, bands))
    a, constant = rng.normal(size=(centres, outputs)), rng.normal(size=outputs)
    expansion = sf.Expansion.of(sf.Mixture.of("gaussian", 1 / bands), z, a, trend=constant)
    expected = gaussian(x, z, 1 / bands) @ a + constant
    np.testing.assert_allclose(expansion.evaluate(x.T).T, expected, atol=1e-12)


@pytest.mark.parametrize("bands", [5, 60])
def test_sums_products_groups_and_monomials(rng, bands):
    x, z = rng.random((77, bands)), rng.random((45, bands))
    a = rng.normal(size=(45, 3))
    half, powers = slice(0, bands // 2), monomial_powers(bands, 1)
    trend = rng.normal(size=(len(powers), 3))
    of = sf.Mixture.of
    with sf.installed.using(Extra()):
        mixture = (
            0.5 * of("gaussian", 0.3)
            + 2
            * of("gaussian", 0.1, range(bands // 2))
            * of("polynomial", 0.1, None, {"degree": 2})
            + of("test-log")
            + of("test-min", bands=[0, 2])
            + 0.1 * of("linear")
        )
        gram = (
            0.5 * gaussian(x, z, 0.3)
            + 2 * gaussian(x[:, half], z[:, half], 0.1) * (0.1 * x @ z.T + 1) ** 2
            + np.log(((x[:, None] - z[None]) ** 2).sum(axis=-1) + 1e-3)
            + (1 + np.minimum(x[:, None], z[None]))[..., [0, 2]].prod(axis=-1)
            + 0.1 * x @ z.T
        )
        np.testing.assert_allclose(mixture.gram(x, z), gram, atol=1e-11)
        np.testing.assert_allclose(mixture.diagonal(x), np.diag(mixture.gram(x)), atol=1e-9)
        found = sf.Expansion.of(mixture, z, a, powers, trend).evaluate(x.T).T
    np.testing.assert_allclose(found, gram @ a + trend[0] + x @ trend[1:], atol=1e-10)


def test_compiled_exp_is_exact_to_rounding():
    one = sf.Expansion.of(sf.Mixture.of("gaussian"), np.zeros((1, 1)), np.ones((1, 1)))
    x = np.linspace(0, 22, 200_001)[None]
    np.testing.assert_allclose(one.evaluate(x), np.exp(-(x * x)), rtol=1e-15)
    exact = x.astype(np.float32)
    error = one.evaluate(exact.astype(float), "float32") - np.exp(-(exact * exact).astype(float))
    assert np.abs(error).max() < sf.installed.kernels["gaussian"].float32_error


@given(
    bands=st.sampled_from([1, 4, 16, 17, 200]),
    gamma=st.sampled_from([1e-4, 0.01, 1, 50]),
    offset=st.sampled_from([0, 3, 1000]),
    cancelling=st.booleans(),
)
def test_float32_stays_within_its_bound(bands, gamma, offset, cancelling):
    rng = np.random.default_rng(bands)
    z = np.repeat(rng.normal(size=(20, bands)), 5, axis=0) + offset
    a = rng.uniform(1, 1e6, (100, 2)) * (rng.choice([-1, 1], (100, 2)) if cancelling else 1)
    near = z[rng.integers(100, size=600)]
    x = near + rng.normal(size=near.shape) * 10.0 ** rng.integers(-6, 30, (600, 1))
    expansion = sf.Expansion.of(sf.Mixture.of("gaussian", gamma / bands), z, a)
    error = np.abs(expansion.evaluate(x.T, "float32") - expansion.evaluate(x.T))
    assert (error.max(axis=1) <= expansion.float32_error).all()


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("bands", [4, 50])
def test_a_pixel_does_not_depend_on_its_neighbours(rng, bands, precision):
    x, z = rng.normal(size=(bands, 300)), rng.normal(size=(70, bands))
    expansion = sf.Expansion.of(sf.Mixture.of("gaussian", 0.1), z, rng.normal(size=(70, 3)))
    whole = expansion.evaluate(x, precision)
    copy = pickle.loads(pickle.dumps(expansion))
    parts = [copy.evaluate(part, precision) for part in np.split(x, [1, 8, 71, 200], axis=1)]
    np.testing.assert_array_equal(np.hstack(parts), whole)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_mix_is_a_matrix_product_that_ignores_chunking(rng, dtype):
    matrix, block = rng.normal(size=(3, 61)), rng.random((61, 9, 31)).astype(dtype)
    whole = sf.mix(matrix, block)
    assert whole.dtype == dtype
    np.testing.assert_allclose(
        whole, np.tensordot(matrix, block, 1), atol=100 * np.finfo(dtype).eps
    )
    np.testing.assert_array_equal(sf.mix(matrix, block[:, 2:3, 5:12]), whole[:, 2:3, 5:12])
