"""Folds, intervals, tests and area estimates, against independent references."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

import specflow as sf
from specflow.raster import Category
from specflow.validation.proportions import share_interval

NAMES = np.array(["birch", "pine", "spruce", "willow"])


def samples_of(labels, groups=None, values=None, **more):
    values = np.zeros((len(labels), 1)) if values is None else values
    signature = sf.Signature((sf.Band(),) * values.shape[1])
    return sf.Samples(values=values, labels=labels, groups=groups, signature=signature, **more)


def echo(labels=NAMES):
    """A model that predicts `labels[k]` for the k-th row of the identity, times 2."""
    return sf.train("svm", np.tile(np.eye(4), (2, 1)), np.tile(labels, 2), kernel="linear", C=10)


def scored(truth, predicted, groups=None, **options):
    return sf.evaluate(echo(), 2 * np.eye(4)[predicted], truth, groups, **options)


@given(seed=st.integers(0, 10**6), count=st.integers(2, 6), mixed=st.booleans())
def test_folds_keep_groups_whole_and_every_class_that_they_can(seed, count, mixed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(20, size=100)
    labels = rng.choice(4, 100 if mixed else 20, p=[0.6, 0.3, 0.07, 0.03])
    samples = samples_of(labels if mixed else labels[groups], groups)
    folds = sf.make_folds(samples, count, seed)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(100))
    for train, test in folds:
        assert len(test)
        assert not set(groups[train]) & set(groups[test])
        assert set(samples.class_labels[samples.groups_per_class > 1]) <= set(samples.labels[train])


def test_a_class_with_one_polygon_is_flagged_and_competes_but_is_not_scored():
    groups = np.repeat(np.arange(5), 4)
    labels = np.array([1, 1, 2, 2, 0])[groups]
    values = np.eye(3)[labels] + np.linspace(0, 0.1, 20)[:, None]
    values[0] = values[-1]  # a pine that looks like the lone birch
    with pytest.warns(sf.SpecflowWarning, match="only one polygon or group of the class birch"):
        model = sf.train("svm", values, NAMES[labels], groups, folds=5, kernel="linear", C=10)
    figures = model.card.held_out
    assert figures["confusion"] == [[0, 0, 0], [1, 7, 0], [0, 0, 8]]
    assert (figures["samples"], figures["accuracy"]) == (16, 15 / 16)
    assert figures["untested"] == {"samples": {"birch": 4}, "accuracy_if_wrong": 15 / 20}
    assert figures["per_class"]["birch"]["users"] is None
    assert "class birch" in figures["notes"][0]


@pytest.mark.parametrize("kernel", [None, "linear"])
@pytest.mark.parametrize(("count", "period"), [(2, 2), (20, 2), (20, 3)])
def test_fewer_than_two_classes_in_several_polygons_give_no_score(rng, count, period, kernel):
    groups = np.arange(count) % period
    with pytest.warns(sf.SpecflowWarning) as notes:
        model = sf.train("svm", rng.random((count, 2)), groups % 2, groups, folds=5, kernel=kernel)
    assert model.card.held_out is None
    assert "no score" in str(notes[-1].message)


def test_figures_are_scikit_learns(rng):
    truth = rng.integers(4, size=300)
    predicted = np.where(rng.random(300) < 0.7, truth, rng.integers(4, size=300))
    figures = scored(NAMES[truth], predicted).figures()
    assert figures["confusion"] == metrics.confusion_matrix(truth, predicted).tolist()
    assert figures["kappa"] == pytest.approx(metrics.cohen_kappa_score(truth, predicted))
    for key, score in (("users", metrics.precision_score), ("producers", metrics.recall_score)):
        found = [own[key] for own in figures["per_class"].values()]
        assert found == pytest.approx(score(truth, predicted, average=None))
    wilson = stats.binomtest(np.sum(truth == predicted), 300).proportion_ci(method="wilson")
    assert figures["accuracy_interval"] == pytest.approx(list(wilson))
    assert (figures["classes"], figures["notes"]) == (NAMES.tolist(), [])


def test_intervals_cover_the_truth_where_samples_come_in_groups(rng):
    covered = np.zeros(2)
    for _ in range(400):
        groups = np.repeat(np.arange(20), rng.integers(10, 60, 20))
        hits = rng.random(len(groups)) < rng.beta(3, 1, 20)[groups]
        covered += [a < 0.75 < b for a, b in (share_interval(hits, g) for g in (groups, None))]
    assert covered[0] / 400 > 0.92
    assert covered[1] / 400 < 0.6


def test_a_crown_goes_by_its_majority_and_a_tie_to_the_first_class():
    groups = [0, 0, 1, 1, 2, 2, 2]
    figures = scored(NAMES[groups], [1, 0, 1, 0, 0, 0, 2], groups).figures()
    assert (figures["per_crown"]["count"], figures["per_crown"]["accuracy"]) == (3, 1 / 3)


def test_area_estimates_match_the_worked_example_of_olofsson_2014():
    counts = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    mapped, truth = np.divmod(np.repeat(np.arange(16), counts.ravel()), 4)
    hectares = dict(zip(NAMES, [18_000, 13_500, 288_000, 580_500], strict=True))
    found = scored(NAMES[truth], mapped, areas=hectares).figures()["area_adjusted"]
    assert [found["accuracy"], found["accuracy_margin"]] == pytest.approx([0.95, 0.02], abs=0.005)
    for key, expected, tolerance in [
        ("area", [21_158, 11_686, 285_770, 581_386], 1),
        ("area_margin", [6158, 3756, 15_510, 16_282], 1),
        ("users", [0.88, 0.73, 0.93, 0.96], 0.005),
        ("users_margin", [0.07, 0.10, 0.04, 0.02], 0.005),
        ("producers", [0.75, 0.85, 0.93, 0.96], 0.005),
    ]:
        values = [own[key] for own in found["per_class"].values()]
        assert values == pytest.approx(expected, abs=tolerance)
    # The margins of producer's accuracy, against their spread over new samples of the strata.
    sizes, rng = counts.sum(axis=1, keepdims=True), np.random.default_rng(0)
    drawn = rng.multinomial(sizes.ravel(), counts / sizes, (5000, 4)) / sizes
    drawn *= np.array([*hectares.values()])[:, None]
    spread = (drawn.diagonal(axis1=1, axis2=2) / drawn.sum(axis=1)).std(axis=0)
    margins = [own["producers_margin"] for own in found["per_class"].values()]
    assert margins == pytest.approx(1.96 * spread, rel=0.15)


def test_area_estimates_refuse_polygons_and_missing_classes():
    with pytest.raises(sf.InputError, match="single points"):
        scored(NAMES[[0, 0]], [0, 0], [1, 1], areas=dict.fromkeys(NAMES, 1))
    with pytest.raises(sf.OptionError, match="`areas` lacks spruce, willow"):
        scored(NAMES[[0, 0]], [0, 0], areas="birch=1,pine=2")


@given(first=st.integers(0, 40), second=st.integers(1, 40))
def test_mcnemar_is_the_exact_binomial_test(first, second):
    right = np.repeat([[True, False, True], [False, True, True]], [first, second, 9], axis=1)
    expected = stats.binomtest(first, first + second).pvalue
    assert sf.mcnemar(*right)["p_value"] == pytest.approx(expected)


def test_mcnemar_counts_a_group_once():
    first = np.repeat([True, True, True, False], 50)
    assert sf.mcnemar(first, ~first)["p_value"] < 1e-9
    found = sf.mcnemar(first, ~first, np.arange(200) // 50)
    assert found["p_value"] == pytest.approx(stats.chi2.sf((3 - 1) ** 2 / 4, 1))


def test_against_compares_two_models_on_the_same_samples():
    truth = np.arange(40) % 4
    test = scored(NAMES[truth], truth, against=echo(NAMES[[1, 0, 2, 3]])).figures()["mcnemar"]
    assert (test["other_accuracy"], test["only_first"], test["only_second"]) == (0.5, 20, 0)


def test_numbers_match_names_through_a_legend_or_the_models_own_values():
    predicted = np.arange(8) % 4
    with pytest.warns(sf.SpecflowWarning, match="1 is birch"):
        assert scored(predicted + 1, predicted).figures()["accuracy"] == 1
    with pytest.raises(sf.InputError, match="another order; name them with `classes`"):
        scored(4 - predicted, predicted)
    legend = tuple(Category(4 - index, name) for index, name in enumerate(NAMES.tolist()))
    named = samples_of(4 - predicted, values=2 * np.eye(4)[predicted], legend=legend)
    assert sf.evaluate(echo(), named).figures()["accuracy"] == 1


def test_a_class_unknown_to_the_model_is_an_error_of_the_model():
    with pytest.warns(sf.SpecflowWarning, match="no class aspen"):
        figures = scored(["birch", "aspen"], [0, 0]).figures()
    assert (figures["accuracy"], figures["classes"][-1]) == (0.5, "aspen")
    with pytest.raises(sf.InputError, match="not the model's classes"):
        scored(["oak", "aspen"], [0, 0])


def test_training_samples_are_recognised_in_any_order_and_others_are_not(rng):
    values = rng.random((3000, 2))
    labels = values[:, 0] > 0.5
    model = sf.train("svm", values[:1000], labels[:1000], kernel="linear", C=1, calibrate=False)
    assert not sf.evaluate(model, values[1000:], labels[1000:]).notes
    with pytest.warns(sf.SpecflowWarning, match="trained on about 50% of these"):
        found = sf.evaluate(model, values[1999::-1].astype(np.float32), labels[1999::-1])
    assert "training samples" in found.method


@pytest.mark.parametrize(
    ("require", "status"),
    [("accuracy>=0.75", 0), ("accuracy > 75%", 1), ("kappa>0,per_class.willow.users>0", 1)],
)
def test_requirements_set_the_exit_status(require, status):
    assert scored(NAMES, [0, 1, 2, 2], require=require).exit_status == status


@pytest.mark.parametrize(
    ("require", "message"),
    [("accuracy", "in quotes"), ("acuracy>0", "did you mean accuracy"), ("accuracy>80", "80%")],
)
def test_a_mistaken_requirement_is_refused(require, message):
    with pytest.raises(sf.OptionError, match=message):
        scored(NAMES, [0, 1, 2, 2], require=require)


@pytest.mark.parametrize(
    ("names", "truth", "accuracy"),
    [("birch pine", "Birch PINE", 1), ("birch pine", "birch Pine", 1), ("a A", "A a", 0)],
)
def test_letter_case_counts_only_where_it_tells_classes_apart(names, truth, accuracy):
    values = np.repeat([[0.0], [1.0]], 5, axis=0)
    model = sf.train("forest", values, np.repeat(names.split(), 5), trees=5)
    scored = sf.evaluate(model, values + 0.01, np.repeat(truth.split(), 5))
    assert scored.figures()["accuracy"] == accuracy
