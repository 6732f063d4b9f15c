"""The `svm` estimator, against libsvm and against what it promises."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import specflow as sf
from specflow.kernels import monomials, pair_winners
from specflow.testing import check_estimator, check_kernel
from specflow.testing.shared import registered
from specflow_plugins.classify.svm import Svm
from specflow_plugins.classify.svm.features import Design, FeatureSpace
from specflow_plugins.classify.svm.search import GridSearch
from specflow_plugins.classify.svm.solver import fit_gram, fold_decisions

FIXED = {"C": 10, "gamma": 0.3}


def blobs(rng, count=150, classes=3, gap=2.0):
    labels = np.arange(count) % classes
    return 20 + rng.normal(size=(count, 4)) + gap * np.eye(4)[labels], labels


@pytest.mark.parametrize("options", [{}, {"kernel": "tps", "C": 1, "calibrate": False}])
def test_svm_keeps_the_estimator_contract(options):
    check_estimator(Svm(**options))


def test_where_most_samples_are_missed_the_search_still_seeks_the_fewest_errors(rng):
    labels = np.arange(480) % 8
    values = 0.6 * np.eye(8)[labels].repeat(3, axis=1) + rng.normal(size=(480, 24))
    model = sf.train("svm", values, labels, kernel="gaussian", gamma=[0.01, 3], C=1)
    assert model.model.details()["gamma"] == 0.01  # at 3, no sample is near any other


def decisions_of(svc, values):
    found = svc.decision_function(values)
    return -found[None] if found.ndim == 1 else found.T


@given(
    seed=st.integers(0, 10**6),
    classes=st.integers(2, 4),
    cost=st.sampled_from([0.01, 1.0, 100.0]),
    gamma=st.sampled_from([0.05, 2.0]),
)
def test_decisions_are_libsvms(seed, classes, cost, gamma):
    rng = np.random.default_rng(seed)
    values, labels = blobs(rng, 61, classes)
    values[-1] = values[0]  # a duplicate, perhaps of another class
    gram, weights = sf.Mixture.of("gaussian", gamma).gram(values), rng.uniform(0.5, 2, classes)
    svc = SVC(C=cost, kernel="precomputed", class_weight=dict(enumerate(weights)), tol=1e-6)
    svc.set_params(decision_function_shape="ovo").fit(gram, labels)
    found = fit_gram(gram, labels, cost, weights)
    decisions = (gram[:, found.support] @ found.coefficients + found.intercepts).T
    np.testing.assert_allclose(decisions, decisions_of(svc, gram), atol=0.02)


def test_cross_validation_over_costs_is_libsvms(rng):
    values, labels = blobs(rng)
    labels[:4] = 3  # a class that one fold never sees
    gram, everyone = sf.Mixture.of("gaussian", 0.3).gram(values), np.arange(len(labels))
    folds = [(np.setdiff1d(everyone, test), test) for test in np.split(everyone, 3)]
    costs = [100, 0.3, 10]
    decisions = np.concatenate([fold_decisions(gram, labels, fold, costs) for fold in folds], 2)
    for cost, found in zip(costs, (pair_winners(each, 4) for each in decisions), strict=True):
        fitted = (SVC(C=cost, gamma=0.3).fit(values[train], labels[train]) for train, _ in folds)
        expected = [svc.predict(values[f[1]]) for svc, f in zip(fitted, folds, strict=True)]
        assert np.sum(found != np.concatenate(expected)) <= 1


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"gamma": 0.3}, {"gamma": 0.3}),
        ({"kernel": "linear"}, {"kernel": "linear"}),
        ({"gamma": 0.3, "class_weights": "balanced"}, {"gamma": 0.3, "class_weight": "balanced"}),
        ({"gamma": 0.3, "class_weights": "1=4"}, {"gamma": 0.3, "class_weight": {1: 4}}),
        (
            {"kernel": "polynomial", "gamma": 0.3, "kernel_parameters": "degree=2"},
            {"kernel": "poly", "gamma": 0.3, "degree": 2, "coef0": 1},
        ),
    ],
)
def test_given_parameters_mean_what_they_do_in_scikit_learn(rng, ours, theirs):
    values, labels = blobs(rng)
    labels[::5] = 0
    model, scaled = (
        sf.train("svm", values, labels, C=3, **ours),
        StandardScaler().fit_transform(values),
    )
    svc = SVC(C=3, decision_function_shape="ovo", **theirs).fit(scaled, labels)
    np.testing.assert_allclose(
        model.model.decisions(values.T), decisions_of(svc, scaled), atol=0.02
    )


def test_mahalanobis_on_logs_is_the_thesiss_kernel(rng):
    logs, labels = blobs(rng)
    logs = logs @ rng.uniform(0, 0.1, (4, 4))
    gaps = logs[:, None] - logs
    gram = np.exp(-0.3 * np.sum(gaps @ np.linalg.inv(np.cov(logs.T, ddof=0)) * gaps, axis=2))
    svc = SVC(C=10, kernel="precomputed", decision_function_shape="ovo").fit(gram, labels)
    model = sf.train("svm", np.exp(logs), labels, kernel="mahalanobis", log=True, **FIXED)
    found = model.model.decisions(np.exp(logs).T)
    np.testing.assert_allclose(found, decisions_of(svc, gram), atol=0.02)


@pytest.mark.parametrize("kernel", [*sf.installed.kernels.names(), "gaussian+0.1*linear"])
def test_every_kernel_is_definite_and_gives_the_model_it_was_fitted_as(rng, kernel):
    values, labels = blobs(rng, 90)
    space, everyone = FeatureSpace(Design(kernel), values, labels), np.arange(90)
    gram = space.gram(0.2)(everyone, everyone)
    if not (mixture := Design(kernel).mixture(0.2)).order(4) > 1:
        np.testing.assert_allclose(mixture.gram(space.rows), gram, rtol=1e-6, atol=2e-7)
    centred = gram - gram.mean(axis=0) - gram.mean(axis=1)[:, None] + gram.mean()
    assert (
        np.linalg.eigvalsh(centred).min()
        > -(1e-5 if gram.dtype == "f4" else 1e-8) * np.abs(gram).max()
    )
    found = fit_gram(gram, labels, 1.0)
    model = space.gram(0.2).expansion(found)
    sums = monomials(model.powers, space.rows.T).T @ model.trend
    sums += model.mixture.gram(space.rows, model.centres) @ model.coefficients
    expected = gram[:, found.support] @ found.coefficients + found.intercepts
    np.testing.assert_allclose(sums, expected, atol=2e-5)


def test_many_samples_give_the_exact_svm_while_few_lie_at_the_margin(rng):
    values, labels = blobs(rng, 3000, 2, gap=3.5)
    gram = sf.Mixture.of("gaussian", 0.05).gram
    found = fit_gram(lambda a, b: gram(values[a], values[b]), labels, 5.0, most=600)
    decisions = gram(values, values[found.support]) @ found.coefficients + found.intercepts
    assert found.share == 1
    svc = SVC(C=5, gamma=0.05).fit(values, labels)
    np.testing.assert_allclose(decisions.T, decisions_of(svc, values), atol=0.02)


def test_a_common_class_is_not_thinned_beside_a_rare_and_distant_one(rng):
    values, labels = rng.normal(size=(8000, 4)), (np.arange(8000) < 10).astype(int)
    values[:10] += 6
    gram = sf.Mixture.of("gaussian", 0.3).gram
    found = fit_gram(lambda a, b: gram(values[a], values[b]), labels, 10.0, most=1000)
    decisions = gram(values, values[found.support]) @ found.coefficients + found.intercepts
    assert found.share == 1
    svc = SVC(C=10, gamma=0.3).fit(values, labels)
    np.testing.assert_allclose(decisions.T, decisions_of(svc, values), atol=0.02)


def test_memory_is_bounded_and_a_rare_class_survives_thinning(rng):
    values, labels = blobs(rng, 100_000, 2, gap=1.0)
    values[:30], labels[:30] = values[:30] + 6, 2
    sf.train("svm", values[:90], labels[:90], **FIXED)  # compiles
    tracemalloc.start()
    with pytest.warns(sf.SpecflowWarning, match="`max_vectors`"):
        model = sf.train("svm", values, labels, max_vectors=500, tuning_samples=300, **FIXED)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6
    assert np.mean(model.predict(values[:30]) == 2) > 0.9
    assert np.mean(model.predict(values) == labels) > 0.72  # the best possible is 0.76


def test_the_search_prefers_a_plane_and_finds_narrow_kernels(rng):
    assert sf.train("svm", *blobs(rng, gap=8)).model.chosen["kernel"] == "linear"
    values = rng.uniform(-3, 3, (900, 2))
    labels = np.floor(values).sum(axis=1) % 2  # a chessboard
    model = sf.train("svm", values[:600], labels[:600], kernel="gaussian")
    assert np.mean(model.predict(values[600:]) == labels[600:]) > 0.8


def test_the_search_finds_the_log_where_classes_differ_by_a_ratio(rng):
    labels = np.arange(200) % 2
    values = np.exp(rng.normal(0, 3, (200, 1)) + rng.normal(0, 0.1, (200, 3)))
    values[:, 0] *= 1 + labels
    assert sf.train("svm", values, labels).model.chosen["log"]


def test_the_search_holds_out_whole_groups(rng, monkeypatch):
    values, labels = blobs(rng, 120)
    groups, seen = np.arange(120) % 12, []
    group_of = dict(zip(values[:, 0], groups, strict=True))
    original = GridSearch._climb

    def spy(search, *arguments):
        own = np.array([group_of[value] for value in search.values[:, 0]])
        seen.extend(set(own[train]) & set(own[test]) for train, test in search.folds)
        return original(search, *arguments)

    monkeypatch.setattr(GridSearch, "_climb", spy)
    model = sf.train("svm", values, labels, groups, C="1,10", gamma=[0.1, 1])
    assert seen == [set()] * 10
    assert (model.model.chosen["C"], model.model.chosen["gamma"]) in {
        (1, 0.1),
        (1, 1),
        (10, 0.1),
        (10, 1),
    }


@pytest.mark.filterwarnings("ignore::specflow.SpecflowWarning")
@pytest.mark.parametrize(("count", "grouped"), [(3, False), (6, False), (20, False), (30, True)])
def test_very_few_samples_or_groups_still_give_a_model(rng, count, grouped):
    values, labels = blobs(rng, count, gap=9)
    values[:, 3] = 7
    model = sf.train("svm", values, labels, labels if grouped else None)
    np.testing.assert_array_equal(model.predict(values), labels)


def test_probabilities_are_calibrated_and_survive_the_file(rng, tmp_path):
    values, labels = blobs(rng, 9000, gap=1.5)
    names = np.array(["birch", "pine", "spruce"])[labels]
    sf.train("svm", values[:600], names[:600], C=1, gamma=0.1).save(tmp_path / "m.npz")
    model, values, names = sf.load_model(tmp_path / "m.npz"), values[600:], names[600:]
    assert [band.name for band in model.layers["probabilities"]][1] == "p(pine)"
    shares, confidence = model.predict(values, "probabilities"), model.predict(values, "confidence")
    odds = np.exp(1.5 * (values[:, :3] - 20))  # Bayes' rule for these blobs
    assert np.abs(shares - odds / odds.sum(axis=1, keepdims=True)).mean() < 0.05
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert confidence.mean() == pytest.approx(np.mean(model.predict(values) == names), abs=0.04)
    np.testing.assert_array_equal(model.predict(values[5:6], "confidence"), confidence[5:6])


def test_without_calibration_confidence_is_the_margin(rng):
    values, labels = blobs(rng, classes=2)
    model = sf.train("svm", values, labels, calibrate=False, **FIXED)
    assert "probabilities" not in model.layers
    margins = np.abs(model.model.decisions(values.T)).T
    np.testing.assert_allclose(model.predict(values, "confidence"), margins)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "gausian"}, "did you mean gaussian"),
        ({"C": "1,-1"}, "`C` cannot be"),
        ({"class_weights": "7=2"}, "`class_weights` names '7'"),
        ({"class_weights": "1=0"}, "`class_weights` cannot be.*greater than 0"),
        ({"class_weights": "even"}, "write balanced"),
        ({"kernel": "linear", "shrinkage": 0.1}, "`shrinkage` needs"),
        ({"kernel_parameters": "degree=2"}, "no parameter 'degree'"),
        ({"kernel": "polynomial(degree=32)", "gamma": 1e12}, "overflows"),
    ],
)
def test_bad_options_are_named(rng, options, message):
    with pytest.raises(sf.OptionError, match=message):
        sf.train("svm", *blobs(rng, 30), **options)


def test_one_class_or_a_class_a_sample_is_refused(rng):
    values = rng.random((300, 2))
    with pytest.raises(sf.InputError, match="at least two classes"):
        sf.train("svm", values, np.zeros(300))
    with pytest.raises(sf.InputError, match="not an identifier"):
        sf.train("svm", values, np.arange(300))


def test_the_discriminant_is_scikit_learns(rng):
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    values, labels = blobs(rng, 300)
    labels[::7] = 0
    plain, blended = (
        sf.train("svm", values, labels, kernel="mahalanobis", discriminant=weight, **FIXED)
        for weight in (0, 0.5)
    )
    scores = LinearDiscriminantAnalysis(solver="lsqr").fit(values, labels).decision_function(values)
    added = blended.model.decisions(values.T) - plain.model.decisions(values.T)
    np.testing.assert_allclose(2 * added.T, scores[:, [0, 0, 1]] - scores[:, [1, 2, 2]], atol=0.05)


@pytest.mark.filterwarnings("ignore::specflow.SpecflowWarning")
@pytest.mark.parametrize(("estimator", "options"), [("svm", {}), ("mkl", {"kernel": "linear"})])
def test_a_cap_does_not_change_which_class_is_favoured(rng, estimator, options):
    labels = np.where(np.arange(60)[:, None] < 6, 2, 1).repeat(60, axis=1).astype(np.uint8)
    values = rng.normal(size=(2, 60, 60)) + 1.2 * (labels == 2)
    samples = sf.sample(sf.from_array(values), labels=labels, max_per_class=200, random_pixels=True)
    np.testing.assert_allclose(samples.class_weights, [3240 / 200, 360 / 200])

    def rare_share(**more):
        model = sf.train(estimator, samples, **options, **more)
        return np.mean(model.predict(values.reshape(2, -1).T) == 2)

    assert rare_share() < 0.1 < 0.2 < rare_share(class_weights="balanced")  # Bayes: 0.05 and 0.26


def of_angle(angle, power=1.0):
    return 1 / (1 + angle) ** power


def of_raw(dot):
    return dot


@pytest.mark.parametrize("kernel", ["spectral-angle", "of-angle"])
def test_a_kernel_of_the_angle_keeps_its_labels_at_half_the_brightness(rng, tmp_path, kernel):
    values, labels = blobs(rng, gap=4)
    own = sf.Kernel("of-angle", of_angle, of="angle", tuned={"power": (0.5, 2.0)})
    check_kernel(own)
    with registered("kernel", own):
        sf.train("svm", values, labels, kernel=kernel).save(tmp_path / "m.npz")
        model = sf.load_model(tmp_path / "m.npz")
        assert np.mean(model.predict(values) == labels) > 0.95
        np.testing.assert_array_equal(model.predict(values / 2), model.predict(values))
        with pytest.raises(sf.InputError, match="no spectral angle"):
            model.predict(np.zeros((1, 4)))
        assert np.isnan(model.predict([[0, 0, 0, 0]], "confidence")).all()
        image = sf.from_array(np.array([values[0], np.zeros(4)]).T[:, None])
        classes = image.pipe("predict", model=model)
        assert classes.spec.missing(classes.read()).ravel().tolist() == [False, True]
    assert model.model.chosen.get("power") in ((0.5, 2) if kernel == "of-angle" else (None,))


def test_kernels_get_raw_vectors_and_their_angle(rng):
    values = rng.uniform(1, 900, (20, 4))
    lengths = np.linalg.norm(values, axis=1)
    angles = np.arccos(np.minimum(values @ values.T / np.outer(lengths, lengths), 1))
    for kernel, expected in (
        (sf.Kernel("own", of_angle, of="angle"), 1 / (1 + 3 * angles)),
        (sf.Kernel("own", of_raw, of="dot", domain="raw"), 3 * values @ values.T),
    ):
        with registered("kernel", kernel):
            found = FeatureSpace(Design("own"), values, np.zeros(20)).gram(3).whole()
        np.testing.assert_allclose(found, expected, atol=1e-6)
