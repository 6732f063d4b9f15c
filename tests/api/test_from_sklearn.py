"""Converted models against scikit-learn's own predictions."""

import numpy as np
import pytest
import rasterio
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import PoissonRegressor, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import specflow as sf


def test_every_pixel_of_indian_pines_has_scikit_learns_label(indian_pines, rng):
    cube, labels, _ = indian_pines
    pixels = cube.reshape(200, -1).T.astype(float)
    train = rng.choice(np.flatnonzero(labels), 1500, replace=False)
    svc = make_pipeline(StandardScaler(), SVC(C=100, gamma=0.005))
    svc.fit(pixels[train], labels.ravel()[train])
    found = sf.from_array(cube).pipe("predict", model=sf.from_sklearn(svc)).read()
    np.testing.assert_array_equal(found.ravel(), svc.predict(pixels))


def test_every_pixel_of_a_naip_tile_whose_nir_is_tagged_as_alpha(data, rng):
    for path in sorted((data / "scenes/naip").glob("*.tif")):
        with rasterio.open(path) as tile:
            if tile.colorinterp[3].name == "alpha":
                pixels = tile.read().reshape(4, -1).T.astype(float)
                break
    else:
        pytest.fail("no tile has an alpha band")
    train = pixels[rng.choice(len(pixels), 1200)]
    greenness = (train[:, 3] - train[:, 0]) / (train[:, 3] + train[:, 0])
    labels = np.digitize(greenness + rng.normal(0, 0.1, len(train)), [0, 0.2])
    svc = make_pipeline(StandardScaler(), SVC(C=100, gamma=0.5)).fit(train, labels)
    found = sf.open(path).pipe("predict", model=sf.from_sklearn(svc)).read()
    np.testing.assert_array_equal(found.ravel(), svc.predict(pixels))


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("classes", [["b", "a"], [0, 7, -2, 300]])
def test_kernels_and_labels(rng, tmp_path, kernel, classes):
    x, labels = rng.normal(size=(200, 3)), rng.choice(classes, 200)
    svc = SVC(kernel=kernel, C=3, coef0=0.5).fit(x, labels)
    sf.from_sklearn(svc).save(tmp_path / "m.npz")
    others = rng.normal(size=(5000, 3))
    found = sf.load_model(tmp_path / "m.npz").predict(others)
    np.testing.assert_array_equal(found, svc.predict(others))


def test_pixels_a_hair_from_the_boundary_get_the_float64_label(rng):
    x, labels = rng.normal(size=(300, 4)), rng.integers(3, size=300)
    svc = SVC(C=100, gamma=0.5).fit(x, labels)
    one, other = rng.normal(size=(2, 400, 4))
    for _ in range(27):
        middle = (one + other) / 2
        same = (svc.predict(middle) == svc.predict(one))[:, None]
        one, other = np.where(same, middle, one), np.where(same, other, middle)
    close = np.vstack([one, other])
    np.testing.assert_array_equal(sf.from_sklearn(svc).predict(close), svc.predict(close))


@pytest.mark.parametrize("sigma2", [1.0, 1e-3, 1e-7])
def test_munsell_ridge_is_within_the_promise_however_it_cancels(data, rng, sigma2):
    table = np.loadtxt(data / "spectra/Munsell1269.dat", delimiter=",")[20:321:5]
    nm, spectra = table[:, 0], table[:, 1:].T
    curves = np.exp(-(((nm[:, None] - [460, 540, 610]) / 40) ** 2))
    responses = (spectra @ (curves / curves.sum(axis=0))).astype(np.float32)
    train = rng.choice(len(spectra), 669, replace=False)
    ridge = KernelRidge(alpha=sigma2, kernel="rbf", gamma=2.0)
    ridge.fit(responses[train].astype(float), spectra[train])
    model = sf.from_sklearn(ridge, wavelengths=nm)
    found = sf.from_array(responses.T[..., None]).pipe("predict", model=model)
    assert found.spec.wavelengths == tuple(nm)
    assert np.abs(found.read()[..., 0].T - ridge.predict(responses.astype(float))).max() < 1e-4


def test_precision_follows_the_models_bound(rng):
    x = rng.random((100, 3))

    def precision(alpha):
        ridge = KernelRidge(alpha=alpha, kernel="rbf").fit(x, x[:, 0] + rng.normal(0, 0.01, 100))
        assert sf.from_sklearn(ridge).predict(x).shape == (100,)
        return sf.from_sklearn(ridge).model.precision

    assert (precision(30), precision(1e-7)) == ("float32", "float64")


def test_what_cannot_be_converted_is_named():
    with pytest.raises(sf.UsageError, match="not fitted"):
        sf.from_sklearn(SVC())
    with pytest.raises(sf.UsageError, match="KNeighborsClassifier"):
        sf.from_sklearn(KNeighborsClassifier(2).fit([[0], [1]], [0, 1]))


@pytest.mark.parametrize("columns", [["red", "NIR", "blue"], ["450", "550.5", "650"]])
def test_a_data_frame_may_have_its_columns_in_another_order(columns):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(np.random.default_rng(0).random((20, 3)), columns=columns)
    fitted = Ridge().fit(frame, frame.to_numpy() @ [1, 2, 5])
    found = sf.from_sklearn(fitted).predict(frame[[*columns[1:], columns[0]]])
    np.testing.assert_allclose(found, fitted.predict(frame))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (PoissonRegressor(), "link function"),
        (KernelRidge(kernel="poly", degree=2.5), "whole number"),
    ],
)
def test_a_model_of_a_supported_family_is_refused_with_its_own_cause(model, cause):
    values = np.random.default_rng(0).random((20, 3))
    with pytest.raises(sf.UsageError, match=cause):
        sf.from_sklearn(model.fit(values, values[:, 0]))


def test_train_and_evaluate_go_by_a_data_frames_names_too():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(np.random.default_rng(0).random((40, 3)), columns=["red", "nir", "b"])
    heights, turned = frame.to_numpy() @ [1, 2, 5], frame[["b", "red", "nir"]]
    model = sf.train("pls", frame, heights, components=3)
    np.testing.assert_allclose(model.predict(turned), heights)
    assert sf.evaluate(model, turned + 0.1, heights + 0.8).figures()["rmse"]["mean"] < 1e-9


def test_boosting_behind_a_float32_scaler_keeps_its_samples_on_their_side():
    rng = np.random.default_rng(0)
    values = rng.integers(0, 3000, (800, 4)).astype(np.float32)
    labels = values[:, 0] + rng.normal(0, 750, 800) > values[:, 1]
    fitted = make_pipeline(StandardScaler(), HistGradientBoostingClassifier(max_iter=10))
    found = sf.from_sklearn(fitted.fit(values, labels * 1)).predict(values, "probabilities")
    np.testing.assert_allclose(found, fitted.predict_proba(values), atol=1e-6)
