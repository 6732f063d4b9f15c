import json
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import specflow as sf
from specflow.kernels import FeatureMap
from specflow.testing import check_estimator
from specflow_plugins.classify.multikernel import ESTIMATORS
from specflow_plugins.classify.multikernel.views import Views

pytestmark = pytest.mark.filterwarnings(
    "ignore:kda's features have seen", "ignore:there is only one"
)


@pytest.fixture
def example_plugin(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[4] / "examples/plugin/src")
    with sf.installed.using(import_module("specflow_example")):
        yield


def blobs(rng, count, bands=4):
    labels = np.arange(count) % 3
    return rng.normal(size=(count, bands)) + 4 * np.eye(3, bands)[labels], labels


def names(model):
    return [kernel.name for kernel in model.model.findings.kernels]


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("options", [{}, {"kernel": "gaussian+linear", "gamma": 0.3}])
def test_the_estimators_keep_the_contract(estimator, options):
    check_estimator(estimator(**options))


def test_the_default_is_no_worse_than_any_kernel_alone(rng):
    x, labels = blobs(rng, 1150)
    model = sf.train("mkl", x[:150], labels[:150])
    findings = model.model.findings
    assert findings.choice.score >= max(kernel.score for kernel in findings.kernels)
    assert {each.name.split()[0] for each in findings.combinations} == {
        "alignment",
        "centred",
        "lp-norm",
    }
    assert np.mean(model.predict(x[150:]) == labels[150:]) > 0.97


def test_kernels_on_groups_combine_what_each_group_knows(rng):
    x = rng.uniform(-1, 1, (1300, 8))
    labels = 1 * (np.sin(5 * x[:, 0]) + np.sin(5 * x[:, 1]) > 0)
    model = sf.train("mkl", x[:300], labels[:300], kernel="gaussian", band_groups="1,2,3-8", C=30)
    findings = model.model.findings
    heaviest = sorted(findings.weights, key=findings.weights.get)[-2:]
    assert {name.partition(" on ")[2] for name in heaviest} == {"band 1", "band 2"}
    assert findings.choice.score > max(kernel.score for kernel in findings.kernels) + 0.1
    assert np.mean(model.predict(x[300:]) == labels[300:]) > 0.92


def test_the_signal_view_finds_a_faint_feature_under_brightness_and_noise(rng):
    labels, place = np.arange(1200) % 2, np.linspace(0, 1, 60)
    x = rng.normal(size=(1200, 1)) + 0.02 * labels[:, None] * np.sin(6 * place)
    x += rng.normal(size=x.shape) * np.where(np.arange(60) % 2, 0.02, 2)
    model = sf.train("mkl", x[:200], labels[:200], method="single")
    assert "the signal" in names(model)[0]
    assert np.mean(model.predict(x[200:]) == labels[200:]) > 0.9


def test_local_features_are_groups_of_their_own(rng):
    labels = np.repeat([0, 1], 200)
    cube = (rng.normal(size=(2, 400)) + labels).reshape(2, 20, 20)
    raster = sf.from_array(cube).pipe("local-mean", radius=2).pipe("local-std")
    values = raster.read().reshape(6, -1).T
    samples = sf.Samples(values=values, signature=raster.spec.signature, labels=labels)
    model = sf.train("mkl", samples, kernel="gaussian", gamma=0.3, method="centred", C=1)
    weights = {k.name.partition(" on ")[2]: k.weight for k in model.model.findings.kernels}
    assert set(weights) == {"all bands", "the spectrum", "the 5x5 local mean", "the 3x3 local std"}
    assert max(weights, key=weights.get) == "the 5x5 local mean"


@pytest.mark.parametrize(
    "kernel", ["matern", "mahalanobis", "spline", "radial", "tps", "gaussian*linear"]
)
def test_any_registered_kernel_joins_the_bank(rng, kernel, example_plugin):
    x, labels = blobs(rng, 200)
    bank = {"kernel": [kernel, "gaussian"], "gamma": 0.25, "method": "lp-norm", "p": 4}
    model = sf.train("mkl", x[:100], labels[:100], C=10, **bank)
    assert len(model.model.findings.weights) == 2
    assert np.mean(model.predict(x[100:]) == labels[100:]) > 0.95


def test_few_bands_are_also_offered_whitened(rng):
    offered = [names(sf.train("mkl", *blobs(rng, 30, n), method="single")) for n in (4, 17)]
    assert ["mahalanobis" in " ".join(each) for each in offered] == [True, False]


def test_bands_that_are_copied_equal_the_matrix_product(rng):
    x = blobs(rng, 40, 6)[0]
    views = Views(x, from_zero=False)
    signal = views.columns("signal", tuple(range(6)))
    for columns in (None, [1, 4], signal, [0, 5, *signal], [*signal, 2]):
        features = views.features(columns)
        np.testing.assert_array_equal(features(x.T), FeatureMap(**dict(features))(x.T))


@pytest.mark.parametrize(
    ("estimator", "kernel"), [("mkl", None), ("ksrc", None), ("mkl", "spline")]
)
def test_a_band_that_varies_by_rounding_alone_is_constant(rng, estimator, kernel):
    x, labels = blobs(rng, 160)
    x[:, 3] = np.where(np.arange(160) % 2, 0.1, 0.3 - 0.2)
    x[60:, 3] = np.float32(0.1)
    model = sf.train(estimator, x[:60], labels[:60], kernel=kernel)
    assert np.mean(model.predict(x[60:]) == labels[60:]) > 0.9


@pytest.mark.parametrize("estimator", ["mkl", "ksrc", "kda"])
@pytest.mark.parametrize("case", ["one sample a class", "one group a class", "a constant band"])
def test_awkward_samples(rng, estimator, case):
    x, labels = blobs(rng, 3 if case == "one sample a class" else 30)
    x[:, 3] *= case != "a constant band"
    model = sf.train(estimator, x, labels, labels if case == "one group a class" else None)
    if estimator == "kda":
        assert np.isfinite(model.predict(x)).all()
    else:
        assert np.mean(model.predict(x) == labels) > 0.9


@pytest.mark.parametrize(
    ("estimator", "options", "message"),
    [
        ("mkl", {"kernel": "gausian"}, "did you mean gaussian"),
        ("mkl", {"band_groups": "1-2,3-9"}, "`band_groups` cannot hold '3-9'"),
        ("mkl", {"band_groups": [(1, 2), (3, 4)]}, "give ranges such as 1-4"),
        ("mkl", {"band_groups": 0}, "`band_groups`"),
        ("mkl", {"gamma": "1,-1"}, "`gamma`"),
        ("mkl", {"gamma": np.arange(1, 50)}, "the limit is 64"),
        ("mkl", {"kernel": "polynomial(degree=32)", "gamma": 1e30}, "overflows"),
        ("ksrc", {"kernel": "radial"}, "ksrc cannot use the kernel radial"),
        ("ksrc", {"atoms": 2}, "`atoms` must be at least 3"),
        ("kda", {"kernel": "polynomial(coef0=-1,degree=2)"}, "not positive definite"),
        ("kda", {"components": 3}, "`components` cannot be 3"),
    ],
)
def test_mistakes_are_named(rng, estimator, options, message):
    with pytest.raises(sf.OptionError, match=message):
        sf.train(estimator, *blobs(rng, 30), **options)


def test_the_command_line_reports_weights_and_gains(cli, rng, example_plugin):
    x, labels = blobs(rng, 60)
    rows = [",".join(map(str, [*row, "abc"[label]])) for row, label in zip(x, labels, strict=True)]
    Path("samples.csv").write_text("\n".join(["red,green,blue,nir,species", *rows]))
    finished = cli(
        "train mkl samples.csv --field species --kernel matern,polynomial(degree=2,coef0=1)",
        "--band-groups 2 --method centred --folds 2 -o mkl.npz --report mkl.html --json",
    )
    weights = json.loads(finished.out)["parameters"]["weights"]
    assert sum(weights.values()) == pytest.approx(1)
    page = Path("mkl.html").read_text()
    assert all(name in page for name in [*names(sf.load_model("mkl.npz")), "gain, in points"])


@pytest.mark.slow
def test_indian_pines_reaches_the_papers_accuracy(indian_pines, rng):
    cube, truth, _ = indian_pines
    known = (truth > 0) & (np.bincount(truth.ravel())[truth] >= 200)
    x, labels = cube[:, known].T, truth[known]
    train = rng.random(len(x)) < 0.2
    for estimator, target in (("mkl", 0.873), ("ksrc", 0.888)):
        hits = sf.train(estimator, x[train], labels[train]).predict(x[~train]) == labels[~train]
        assert np.mean([hits[labels[~train] == c].mean() for c in np.unique(labels)]) > target
