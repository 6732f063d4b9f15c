"""Models from scikit-learn against its own predictions, after a trip through a file."""

import numpy as np
import pytest
from sklearn import ensemble, linear_model, preprocessing, svm
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import specflow as sf

CLASSIFIERS = [
    ensemble.RandomForestClassifier(16),
    ensemble.RandomForestClassifier(15, max_depth=3),
    ensemble.ExtraTreesClassifier(12, min_samples_leaf=3),
    ensemble.HistGradientBoostingClassifier(max_iter=6, learning_rate=0.5),
    linear_model.LogisticRegression(tol=0.01),
    linear_model.RidgeClassifier(),
    svm.LinearSVC(),
    LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.1),
]
REGRESSORS = [
    (ensemble.RandomForestRegressor(5), 2),
    (ensemble.ExtraTreesRegressor(5), 0),
    (ensemble.HistGradientBoostingRegressor(max_iter=8), 0),
    (ensemble.HistGradientBoostingRegressor(max_iter=8, loss="gamma"), 0),
    (linear_model.Ridge(), 2),
    (linear_model.LinearRegression(fit_intercept=False), 1),
    (linear_model.Lasso(0.01), 0),
    (PLSRegression(2), 2),
    (PLSRegression(2), 0),
    (svm.SVR(), 0),
    (svm.NuSVR(kernel="poly"), 0),
]
STEPS = [
    [],
    [preprocessing.StandardScaler()],
    [preprocessing.RobustScaler(), PCA(4, whiten=True), preprocessing.MinMaxScaler(), PCA(3)],
]


@pytest.fixture
def samples(rng):
    """Training samples, a noisy number for each, and test samples that include them."""
    x = rng.normal(2, [1, 2, 3, 0.5, 1], size=(2003, 5))
    return x[:300], x[:300, 0] + np.sin(x[:300, 1]) + rng.normal(9, 0.5, 300), x


def fit_and_convert(steps, final, x, y, folder):
    fitted = clone(make_pipeline(*steps, final))
    if "random_state" in final.get_params():
        fitted[-1].set_params(random_state=0)
    sf.from_sklearn(fitted.fit(x, y)).save(folder / "m.npz")
    return fitted, sf.load_model(folder / "m.npz")


@pytest.mark.parametrize(("steps", "classes"), list(zip(STEPS, [5, 2, 3], strict=True)))
@pytest.mark.parametrize("final", CLASSIFIERS, ids=lambda each: type(each).__name__)
def test_labels_and_probabilities(samples, tmp_path, steps, classes, final):
    x, y, others = samples
    labels = np.array(list("ebdac"))[np.argsort(np.argsort(y)) * classes // len(y)]
    fitted, model = fit_and_convert(steps, final, x, labels, tmp_path)
    np.testing.assert_array_equal(model.predict(others), fitted.predict(others))
    if hasattr(fitted, "predict_proba"):
        found = model.predict(others, "probabilities")
        np.testing.assert_allclose(found, fitted.predict_proba(others), atol=1e-9)


@pytest.mark.parametrize("steps", STEPS[::2], ids=["alone", "behind steps"])
@pytest.mark.parametrize(("final", "columns"), REGRESSORS, ids=lambda each: type(each).__name__)
def test_values(samples, tmp_path, steps, final, columns):
    x, y, others = samples
    targets = np.column_stack([y, y * x[:, 2]])[:, :columns] if columns else y
    fitted, model = fit_and_convert(steps, final, x, targets, tmp_path)
    tolerance = 1e-4 if hasattr(final, "kernel") else 1e-9
    np.testing.assert_allclose(
        model.predict(others), fitted.predict(others), tolerance, strict=True
    )


def test_values_on_and_beside_the_thresholds_go_scikit_learns_way(rng):
    x = rng.random((200, 1))
    forest = ensemble.ExtraTreesRegressor(1, random_state=0).fit(x, rng.random(200))
    tree = forest.estimators_[0].tree_
    near = tree.threshold[tree.feature == 0].astype(np.float32)
    halfway = [(near.astype(float) + np.nextafter(near, side)) / 2 for side in (-1, 2)]
    edges = np.concatenate([tree.threshold, near, *halfway])
    probes = np.concatenate([edges, np.nextafter(edges, -9), np.nextafter(edges, 9)])[:, None]
    np.testing.assert_array_equal(sf.from_sklearn(forest).predict(probes), forest.predict(probes))


def test_a_search_with_named_targets(samples):
    x, y, others = samples
    search = GridSearchCV(PLSRegression(), {"n_components": [1, 3]}, cv=2).fit(x, y)
    model = sf.from_sklearn(search, target="height")
    found = sf.from_array(others.T[..., None]).pipe("predict", model=model)
    assert found.spec.band_names == ("height",)
    np.testing.assert_allclose(found.read().ravel(), search.predict(others), 1e-6)


@pytest.mark.parametrize(
    ("steps", "named"),
    [
        ([preprocessing.Normalizer(), linear_model.Ridge()], "Normalizer"),
        ([preprocessing.MinMaxScaler(clip=True), linear_model.Ridge()], "clip=True"),
        ([linear_model.PoissonRegressor()], "PoissonRegressor"),
        ([ensemble.HistGradientBoostingRegressor(max_iter=1, categorical_features=[0])], "categ"),
        ([GridSearchCV(linear_model.Ridge(), {"alpha": [1]}, cv=2, refit=False)], "refit=True"),
    ],
)
def test_what_cannot_be_converted_is_named(samples, steps, named):
    x, y, _ = samples
    with pytest.raises(sf.UsageError, match=named):
        sf.from_sklearn(make_pipeline(*steps).fit(np.abs(x).round(), y))


def test_several_labels_a_sample_are_refused(samples):
    x = samples[0]
    with pytest.raises(sf.UsageError, match="several labels"):
        sf.from_sklearn(ensemble.RandomForestClassifier(2).fit(x, x[:, :2] > 2))
