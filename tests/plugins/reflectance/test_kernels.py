"""Each kernel against its formula, and the text that names kernels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import laplacian_kernel

import specflow as sf
from specflow.kernels import monomial_powers, monomials
from specflow.testing.shared import registered


def vapnik(x, z, degree):
    """(3.84) and (3.85), by numerical integration."""

    def one(a, b):
        knots = quad(lambda t: ((a - t) * (b - t)) ** degree, 0, max(min(a, b), 0))[0]
        return knots + sum((a * b) ** i for i in range(degree + 1))

    return np.array([[np.prod([*map(one, left, right)]) for right in z] for left in x])


FORMULAS = [
    ("linear", 3, lambda x, z, r: x @ z.T),
    ("polynomial(degree=5, coef0=0.5)", 3, lambda x, z, r: (0.7 * x @ z.T + 0.5) ** 5),
    ("anisotropic", 3, lambda x, z, r: np.exp(-0.7 * r**2)),
    ("radial", 6, lambda x, z, r: -r),
    ("tps", 3, lambda x, z, r: -r),
    ("tps(degree=3)", 3, lambda x, z, r: r**3),
    ("tps", 6, lambda x, z, r: r**2 * np.log(r + (r == 0))),
    ("tps(degree=4)", 4, lambda x, z, r: -(r**4) * np.log(r + (r == 0))),
    ("spline", 2, lambda x, z, r: vapnik(x, z, 1)),
    ("spline(degree=3)", 2, lambda x, z, r: vapnik(x, z, 3)),
    (
        "2*gaussian(gamma=3)*polynomial + 1e-1*linear",
        3,
        lambda x, z, r: 2 * np.exp(-3 * r**2) * (0.7 * x @ z.T + 1) ** 3 + 0.1 * x @ z.T,
    ),
]


@pytest.mark.parametrize(("text", "bands", "formula"), FORMULAS)
def test_gram_and_compiled_sums_match_the_formula(rng, text, bands, formula):
    z = rng.random((9, bands))
    x = np.vstack([z[:2], rng.uniform(-0.3, 1.3, (9, bands))])
    mixture, expected = sf.parse_kernel(text, gamma=0.7), formula(x, z, cdist(x, z))
    np.testing.assert_allclose(mixture.gram(x, z), expected, atol=1e-11)
    found = sf.Expansion.of(mixture, z, np.eye(9)).evaluate(x.T).T
    np.testing.assert_allclose(found, expected, atol=1e-11)


@given(st.integers(1, 6), st.integers(0, 2))
def test_thin_plate_splines_are_conditionally_positive_definite(bands, extra):
    degree = bands // 2 + 1 + (extra if bands < 5 else 0)
    powers = monomial_powers(bands, degree - 1)
    x = np.random.default_rng(bands).normal(size=(len(powers) + 12, bands))
    free = np.linalg.svd(monomials(powers, x.T))[2][len(powers) :]
    gram = sf.parse_kernel("tps", parameters={"degree": degree}).gram(x)
    assert np.linalg.eigvalsh(free @ gram @ free.T).min() > -1e-12 * np.abs(gram).max()


def test_shared_settings_go_to_the_kernels_that_take_them():
    mixture = sf.parse_kernel(
        " Gaussian * polynomial(coef0=2)+linear ", gamma=0.5, parameters={"degree": 2, "coef0": 9}
    )
    of = sf.Mixture.of
    polynomial = of("polynomial", 0.5, parameters={"degree": 2, "coef0": 2})
    assert mixture == of("gaussian", 0.5) * polynomial + of("linear")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gausian", "did you mean gaussian"),
        ("", "join names"),
        ("gaussian+", "join names"),
        ("gaussian+2", "join names"),
        ("0*gaussian", "positive weights"),
        ("gaussian linear", "join names"),
        ("(gaussian+linear)*linear", "join names"),
        ("polynomial(2)", "like degree=2"),
        ("polynomial(degree=two)", "are numbers"),
        ("polynomial(degree=2.5)", "whole number"),
        ("gaussian(gamma=-1)", "above 0"),
        ("gaussian(degree=2)", "no parameter 'degree'"),
        ("tps(degree=1)", "at least 2"),
        ("spline(degree=4)", "between 1 and 3"),
    ],
)
def test_a_bad_kernel_is_explained(text, message):
    with pytest.raises(sf.OptionError, match=message):
        sf.parse_kernel(text).gram(np.eye(3))


def intersection(x, z):
    return np.minimum(x, z)


def laplacian(x, z, gamma=1.0):
    return sf.exp(-gamma * np.abs(x - z))


def test_a_pair_kernel_has_a_width_only_if_it_takes_gamma(rng):
    x = rng.random((40, 3))
    with registered("kernel", sf.Kernel("intersection", intersection, of="pair", domain="unit")):
        model = sf.train("svm", x, x[:, 0] > 0.5, kernel="intersection", log=False)
        assert "gamma" not in model.model.chosen
        with pytest.raises(sf.OptionError, match="leave out its gamma"):
            sf.parse_kernel("intersection(gamma=2)")
    with registered("kernel", sf.Kernel("laplacian", laplacian, of="pair")):
        mixture, expected = sf.parse_kernel("laplacian", gamma=0.3), laplacian_kernel(x, gamma=0.3)
        np.testing.assert_allclose(mixture.gram(x), expected)
        np.testing.assert_allclose(sf.Expansion.of(mixture, x, np.eye(40)).evaluate(x.T), expected)
