"""What kernel-ridge chooses by itself, and what it refuses."""

import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut

import specflow as sf
from benchmarks.accuracy import reflectance as accuracy


def rmse(predicted, truth):
    return np.sqrt(np.mean((predicted - truth) ** 2, axis=1)).mean()


@pytest.mark.parametrize("k_fold", [False, True])
def test_a_grid_picks_what_scikit_learn_picks(capture, k_fold):
    x, y, groups = capture.values[:60], capture.spectra[:60], np.arange(60) % 6
    grid = {"gamma": [0.1, 1, 10, 100], "alpha": [1e-7, 1e-4, 0.1]}
    search = GridSearchCV(
        KernelRidge(kernel="rbf"),
        grid,
        scoring=lambda ridge, x, y: -rmse(ridge.predict(x), y),
        cv=LeaveOneGroupOut(),
    ).fit(x, y, groups=groups)
    chosen = sf.train(
        "kernel-ridge",
        *(x, y, groups),
        kernel="gaussian",
        gamma=grid["gamma"],
        sigma2=grid["alpha"],
        trend="none",
        scaling=False,
        select_folds=6 if k_fold else None,
    ).model.chosen
    assert {"gamma": chosen["gamma"], "alpha": chosen["sigma2"]} == search.best_params_


def test_copies_of_a_sample_are_held_out_together(rng):
    x = np.repeat(rng.random((25, 3)), 3, axis=0)
    y = x + np.repeat(rng.normal(0, 0.3, (25, 3)), 3, axis=0)

    def sigma2(groups):
        return sf.train("kernel-ridge", x, y, groups, kernel="radial").model.chosen["sigma2"]

    assert sigma2(None) < 1e-3 < 0.1 < sigma2(np.arange(75) // 3)


def test_the_default_beats_the_linear_estimate_and_in_colour_at_any_exposure(capture):
    default, linear = capture.train(95), capture.train(95, kernel="linear")
    for exposure in (0.5, 1, 2):
        held = exposure * capture.values[1::2], exposure * capture.spectra[1::2]
        ours, theirs = (sf.evaluate(model, *held).figures() for model in (default, linear))
        assert ours["de2000"]["mean"] < theirs["de2000"]["mean"]
        assert exposure != 1 or ours["rmse"]["mean"] < theirs["rmse"]["mean"]
    assert default.model.expansion.outputs < len(capture.nm)


@pytest.mark.parametrize("variance", [None, 1e-4])
def test_the_shown_choices_give_the_same_model(capture, variance):
    default = capture.train(30, variance=variance)
    chosen = {key: value for key, value in default.model.chosen.items() if " " not in key}
    again = capture.train(30, variance=variance, **chosen)
    np.testing.assert_array_equal(again.predict(capture.values), default.predict(capture.values))


@pytest.mark.parametrize("kernel", ["radial", "gaussian"])
def test_a_reduced_set_is_nearly_the_full_model(rng, kernel):
    x, new = rng.normal(size=(2, 300, 2))
    truth, new_truth = (np.sin(each @ [[1, 0.5], [-0.5, 1]]) for each in (x, new))
    noisy = truth + rng.normal(0, 0.1, truth.shape)
    full, few = (sf.train("kernel-ridge", x, noisy, kernel=kernel, reduced_set=n) for n in (0, 24))
    assert [len(each.model.expansion.centres) for each in (full, few)] == [300, 24]
    assert np.std(few.predict(new) - new_truth) < 1.1 * np.std(full.predict(new) - new_truth)
    with pytest.raises(sf.OptionError, match="one kernel of distance"):
        sf.train("kernel-ridge", x, noisy, kernel="spline", sigma2=1, reduced_set=24)


def test_the_default_keeps_few_centres_where_that_costs_no_accuracy(rng):
    x, new = rng.normal(size=(2, 200, 2))
    y, new_y = (
        np.sin(each @ [[1, 0.5], [-0.5, 1]]) + rng.normal(0, 0.1, (200, 2)) for each in (x, new)
    )
    few, full = sf.train("kernel-ridge", x, y), sf.train("kernel-ridge", x, y, reduced_set=0)
    assert len(few.model.expansion.centres) < 100 < len(full.model.expansion.centres)
    assert np.std(few.predict(new) - new_y) < 1.05 * np.std(full.predict(new) - new_y)


def test_away_from_its_samples_a_curved_model_is_the_linear_one(capture, tmp_path):
    capture.train(60, kernel="gaussian", fallback=True).save(tmp_path / "m.npz")
    model, seen, far = sf.load_model(tmp_path / "m.npz"), capture.values[:120:2], 9 + capture.values
    for kernel, values in (("gaussian", seen), ("linear", far)):
        expected = capture.train(60, kernel=kernel).predict(values)
        np.testing.assert_allclose(model.predict(values), expected, atol=1e-4)


def test_the_units_of_the_responses_change_nothing(capture):
    counts = capture._replace(values=capture.values * 2**14)
    found = counts.train(40).predict(counts.values)
    np.testing.assert_allclose(found, capture.train(40).predict(capture.values), atol=1e-4)


def test_regularising_for_pixel_noise_helps_on_pixels(capture, rng):
    camera = np.vstack([capture.weights, capture.weights * np.linspace(0.8, 1.2, 31)])
    clean = capture.spectra @ camera.T
    pixels = clean * rng.normal(1, 0.02, clean.shape)

    def error(**options):
        model = capture._replace(values=clean).train(
            30, variance=(0.02 * clean[:60:2]) ** 2, **options
        )
        return rmse(model.predict(pixels[60:]), capture.spectra[60:])

    assert error() < 0.5 * error(pixel_noise=0)


def test_the_anisotropic_kernel_learns_to_ignore_a_band(rng):
    x = rng.random((70, 3))
    model = sf.train("kernel-ridge", x, np.sin(6 * x[:, 0]) + x[:, 1], kernel="anisotropic")
    first, _, useless = model.model.chosen["band_weights"]
    assert useless < first / 3


def test_awkward_but_valid_samples_are_fitted(capture):
    values = np.c_[capture.values[:30], np.ones(30), capture.values[:30, 0]]
    assert (
        rmse(capture._replace(values=values).train(15).predict(values), capture.spectra[:30]) < 0.1
    )
    black = capture._replace(values=capture.values * (np.arange(190) > 0)[:, None])
    assert np.isfinite(black.train(20).predict(black.values)).all()
    flat = sf.train("kernel-ridge", capture.values[:9, :1], np.full(9, 0.5))
    np.testing.assert_allclose(flat.predict(capture.values[:, :1]), 0.5, atol=1e-6)
    with pytest.raises(sf.InputError, match="sample 1 has no signal"):
        black.train(20, homogeneous=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": 3}, "at least 4 samples"),
        ({"count": 10, "kernel": "tps", "degree": 3}, "10 terms, too many for 10 samples"),
        ({"degree": 2}, "need `kernel`"),
        ({"kernel": "gaussian", "degree": 2}, "no parameter 'degree'"),
        ({"kernel": "tps", "gamma": 1}, "no width"),
        ({"kernel": "spline+mahalanobis"}, "cannot be combined"),
        ({"kernel": "polynomial(coef0=-5)"}, "not positive definite"),
        ({"sigma2": "1,0"}, "`sigma2` cannot be"),
        ({"logit": True, "homogeneous": True}, "only one of"),
        ({"logit": True, "target": "lab"}, "amounts of light"),
        ({"band_weights": "1,2"}, "each of the 3 bands"),
        ({"output_wavelengths": "380:700:10"}, "covers 400-700 nm"),
        ({"output_wavelengths": "500:600:10", "select_by": "de2000"}, "select by rmse"),
        ({"variance": -1}, "not negative"),
        ({"variance": [1, 2]}, "does not fit"),
    ],
)
def test_mistakes_are_explained(capture, options, message):
    with pytest.raises(sf.UsageError, match=message):
        capture.train(**options)


def test_from_a_chart_to_paints(data):
    error, colour, brighter = accuracy.paint_scores(data, {}, seed=0)
    assert error <= 0.0255
    assert colour <= 1.15
    assert brighter <= 1.5


def test_the_noise_of_a_raw_shot_does_not_dull_its_colours(data):
    means, pixels = accuracy.raw_shot_scores(data, {}, folds=4)
    full = accuracy.raw_shot_scores(data, {"kernel": "linear", "pixel_noise": 1}, folds=4)
    assert means < 0.85 * full[0]
    assert pixels < 1.05 * full[1]


def test_no_worse_than_least_squares_on_the_pantone_pairs(data):
    assert accuracy.pantone_scores(data, {})[0] <= 1.02 * 0.0184


@pytest.mark.slow
@pytest.mark.parametrize(("options", "limit"), [({"select_by": "rmse"}, 0.0112), ({}, 0.012)])
def test_munsell(data, options, limit):
    assert accuracy.munsell_scores(data, options, split=0)[0] <= limit


def test_a_small_target_is_learned_beside_a_large_one():
    rng = np.random.default_rng(0)
    values = rng.uniform(0.1, 0.9, (160, 3))
    volume = 90_000 / (1 + np.exp(4 - 8 * values[:, 0])) + rng.normal(0, 3000, 160).clip(-2000)
    targets = np.column_stack([0.02 + 0.01 * np.sin(6 * values[:, 1]), volume])
    model = sf.train("kernel-ridge", values[:100], targets[:100], folds=0)
    errors = (model.predict(values[100:]) - targets[100:]).std(axis=0) / targets.std(axis=0)
    assert errors.max() < 0.25
    np.testing.assert_allclose(model.predict(values).mean(axis=0), targets.mean(axis=0), rtol=0.05)
    with pytest.raises(sf.OptionError, match="one ceiling"):
        sf.train("kernel-ridge", values, targets, logit=True, folds=0)
