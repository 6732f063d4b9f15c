"""The estimators against scikit-learn."""

import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import cross_val_predict

import specflow as sf
from specflow import testing
from specflow.registry.discovery import Provider
from specflow_plugins.estimators import Forest, Pls
from specflow_plugins.estimators.trees import Trees


def test_the_contracts():
    samples = testing.example_samples()
    testing.check_estimator(Forest(trees=5), samples)
    testing.check_estimator(Forest(trees=5), samples.replace(labels=None))
    testing.check_estimator(Pls(components=2))


def test_a_forest_of_classes_or_numbers_is_scikit_learns(rng):
    x, others = rng.random((200, 9)), rng.random((3000, 9))
    y = x[:, 0] + rng.normal(0, 0.2, 200)
    labels = np.digitize(y, [0.3, 0.6])
    classifier = RandomForestClassifier(20, random_state=0).fit(x, labels)
    model = sf.train("forest", x, labels, trees=20)
    layers = "probabilities,prediction,confidence"
    found = sf.from_array(others.T[..., None]).pipe("predict", model=model, layers=layers).read()
    shares = classifier.predict_proba(others).T
    expected = [*shares, classifier.predict(others), shares.max(axis=0)]
    np.testing.assert_allclose(found[..., 0], expected, atol=1e-7)
    with pytest.raises(sf.OptionError, match=r"choose from .*prediction"):
        sf.from_array(others.T[..., None]).pipe("predict", model=model, layers="class")
    regressor = RandomForestRegressor(5, min_samples_leaf=5, max_features=3, random_state=0)
    found = sf.train("forest", x, y, trees=5).predict(others)
    np.testing.assert_array_equal(found, regressor.fit(x, y).predict(others))


def test_a_forest_restores_the_proportions_that_a_cap_evened(rng):
    signature = sf.Signature((sf.Band(),))
    capped = sf.Samples(values=np.ones((200, 1)), signature=signature, labels=np.arange(200) % 2)
    samples = capped.replace(weights=np.tile([9.0, 1.0], 100))
    for weights, expected in ((None, 0.9), ("balanced", 0.5)):
        model = sf.train("forest", samples, trees=10, class_weights=weights)
        assert model.predict([[1]], "probabilities")[0, 0] == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("children", [[[0, 2]], [[0, 3]], [[-1, 0]]])
def test_nodes_that_are_no_tree_are_refused(children):
    split = {"bands": [0], "thresholds": [0.5], "roots": [2], "swings": [1], "precision": "float32"}
    with pytest.raises(ValueError, match="do not form trees"):
        Trees(values=np.eye(2), children=children, **split)


@pytest.mark.parametrize("standardize", [True, False])
def test_pls_chooses_the_count_that_scikit_learn_scores_best(rng, standardize):
    hidden = rng.normal(size=(50, 4))
    x = hidden @ rng.normal(size=(4, 8)) + rng.normal(0, 0.3, (50, 8))
    y = hidden @ [3, 1, 2, 1] + rng.normal(0, 1, 50)
    model = sf.train("pls", x, y, standardize=standardize)
    folds = sf.make_folds(sf.Samples(values=x, signature=model.inputs), 10)
    peers = [PLSRegression(count, scale=standardize) for count in range(1, 9)]
    best = min(peers, key=lambda peer: np.std(cross_val_predict(peer, x, y, cv=folds) - y))
    assert model.model.details() == {"components": best.n_components}
    np.testing.assert_allclose(model.predict(x), best.fit(x, y).predict(x), atol=1e-10)


class Constant(sf.Model):
    def predict(self, pixels):
        return np.zeros(pixels.shape[1], int)


class OtherForest(sf.Estimator):
    name, learns, produces = "forest", "classes", Constant

    def fit(self, samples):
        return Constant()


def test_a_plugin_keeps_the_name_and_each_file_loads_by_its_maker(tmp_path, monkeypatch):
    x, labels = np.eye(4), [0, 1, 0, 1]
    plugin = Provider("other", "other-forests", "1.0", {"estimator": [OtherForest]})
    with monkeypatch.context() as patch:
        patch.setattr(sf.installed, "_providers", [*sf.installed.providers, plugin])
        sf.train("forest", x, labels).save(tmp_path / "theirs.npz")
        sf.from_sklearn(RandomForestClassifier(2).fit(x, labels)).save(tmp_path / "ours.npz")
        assert isinstance(sf.load_model(tmp_path / "theirs.npz").model, Constant)
        assert sf.load_model(tmp_path / "ours.npz").model.details()["trees"] == 2
    with pytest.raises(sf.InputError, match="install other-forests"):
        sf.load_model(tmp_path / "theirs.npz")


def test_a_forest_learns_the_same_in_tiny_units():
    values = np.random.default_rng(0).random((80, 3))
    numbers, tiny = values[:, 0], 2.0**-30
    usual = sf.train("forest", values, numbers, trees=5).predict(values)
    small = sf.train("forest", values * tiny, numbers * tiny, trees=5).predict(values * tiny)
    np.testing.assert_allclose(small / tiny, usual)
    classes = (numbers > 0.5).astype(int)
    found = sf.train("forest", values * tiny, classes, trees=15).predict(values * tiny)
    np.testing.assert_array_equal(found, classes)
