"""The constrained fits and their criteria, against brute force."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import specflow as sf
from specflow_plugins.sensors import evidence, fits
from specflow_plugins.sensors.problem import Problem

GRID = np.linspace(400, 700, 31)
FORMS = [
    {"order": 4, "extrema": (13,)},
    {"gain": 1e-7, "extrema": ()},
    {"gain": 1e-7, "extrema": (13,)},
]


def random_problem(seed, count=24):
    rng = np.random.default_rng(seed)
    design = rng.random((count, len(GRID)))
    responses = design @ np.exp(-(((GRID - 530) / 35) ** 2)) + 0.05 * rng.normal(size=count)
    design, responses = design / np.linalg.norm(design, 2), responses / np.linalg.norm(responses)
    return design, responses, Problem.of(GRID, design, responses, count)


def nudged_curves(problem, form, step=1e-8):
    """The derivative of the curve by each response, from solving again."""
    base = fits.fit(problem, **form).curve
    nudges = problem.responses + step * np.eye(len(problem.responses))
    again = [fits.fit(dataclasses.replace(problem, responses=each), **form) for each in nudges]
    return np.transpose([(each.curve - base) / step for each in again])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("count", [24, 50])
def test_the_criteria_agree_with_a_hat_matrix_found_by_nudging_the_responses(form, count):
    design, responses, problem = random_problem(1, count)
    found, slopes = fits.fit(problem, **form), nudged_curves(problem, form)
    freedom = np.trace(problem.design @ slopes)
    error = np.sum((design @ found.curve - responses) ** 2)
    assert 1 < freedom < 2 * form.get("order", 12) + 0.5, "some constraint should be active"
    expected = {
        "gcv": error / count / ((count - freedom) / count) ** 2,
        "bic": count * np.log(error / count) + freedom * np.log(count),
        "fpe": error * (count + freedom) / (count - freedom),
    }
    for name, value in expected.items():
        assert found.score(name) == pytest.approx(value, rel=1e-3)
    np.testing.assert_allclose(found.influence, slopes, atol=2e-3)


def test_fpevap_takes_its_eigenvalues_from_the_directions_in_which_the_curve_can_move():
    design, _, problem = random_problem(1)
    found = fits.fit(problem, **FORMS[0])
    directions, sizes, _ = np.linalg.svd(nudged_curves(problem, FORMS[0]), full_matrices=False)
    restricted = design @ directions[:, sizes > 1e-2]
    eigenvalues = np.linalg.eigvalsh(restricted.T @ restricted)
    factor = (24 + np.sum(eigenvalues.mean() / eigenvalues)) / (24 - len(eigenvalues))
    assert found.score("fpevap") == pytest.approx(found.squared_error * factor, rel=1e-3)


def test_gcv_is_the_leave_one_out_error_when_all_rows_weigh_alike(rng):
    responses = 3 + np.cos(2 * np.pi * np.arange(31) / 31) + 0.1 * rng.normal(size=31)
    responses /= np.linalg.norm(responses)
    basis, errors = fits.fourier_basis(31, 3), []
    for out in range(31):
        weights = np.linalg.lstsq(np.delete(basis, out, 0), np.delete(responses, out))[0]
        errors.append((basis[out] @ weights - responses[out]) ** 2)
    found = fits.fit(Problem.of(GRID, np.eye(31), responses, 31), order=3)
    assert found.score("gcv") == pytest.approx(np.mean(errors), rel=1e-6)


@given(seed=st.integers(0, 10**6), power=st.integers(-10, -5))
def test_the_tikhonov_fit_is_scipys_non_negative_least_squares(seed, power):
    design, responses, problem = random_problem(seed)
    bends = np.sqrt(10.0**power) * np.diff(np.eye(31), 2, axis=0) * 30**2
    expected = optimize.nnls(np.vstack([design, bends]), np.append(responses, np.zeros(29)))[0]
    np.testing.assert_allclose(fits.fit(problem, gain=10.0**power).curve, expected, atol=1e-6)


@given(seed=st.integers(0, 10**6), peak=st.integers(0, 30), order=st.integers(2, 9))
def test_a_fourier_fit_rises_to_its_peak_and_falls_after_it(seed, peak, order):
    curve = fits.fit(random_problem(seed)[2], (peak,), order=order).curve
    assert curve.min() >= 0
    assert (np.diff(curve)[:peak] >= 0).all()
    assert (np.diff(curve)[peak:] <= 0).all()
    basis = fits.fourier_basis(31, order)
    np.testing.assert_allclose(basis @ (basis.T @ curve), curve, atol=1e-6)


def test_the_evidence_is_the_normal_density_of_the_responses():
    design, responses, problem = random_problem(2, 40)
    envelope, kernel = np.linspace(1, 0.2, 31), np.exp(-np.abs(GRID[:, None] - GRID) / 50)
    scores, ratios, variances = (e[-15:] for e in evidence.log_evidence(problem, envelope, kernel))
    gram = design * envelope @ kernel @ (design * envelope).T
    densities = [
        stats.multivariate_normal(cov=variance * (gram + ratio * np.eye(40))).logpdf(responses)
        for ratio, variance in zip(ratios, variances, strict=True)
    ]
    assert np.ptp(scores - densities) < 1e-6 < np.ptp(scores)


def test_narrow_lines_of_light_give_a_narrow_curve():
    grid = np.arange(400.0, 701, 5)
    truth, lines = np.exp(-(((grid - 560) / 12) ** 2)), sf.SpectralTable(grid, np.eye(61))
    seen = truth + 0.002 * np.random.default_rng(0).normal(size=61)
    found = sf.sensitivity(seen, spectra=lines, illuminant="E", wavelengths=grid)
    assert np.abs(found.values[0] - truth).max() < 0.05
