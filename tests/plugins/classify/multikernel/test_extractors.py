import numpy as np
import pytest
from scipy.linalg import eigh
from sklearn.decomposition import KernelPCA
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KernelCenterer, StandardScaler, scale

import specflow as sf

pytestmark = pytest.mark.filterwarnings("ignore:kda's features have seen")


def rings(rng, count):
    labels, angles = np.arange(count) % 3, rng.uniform(0, 2 * np.pi, count)
    radii = 1 + labels + 0.1 * rng.normal(size=count)
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)]), labels


@pytest.mark.parametrize(
    ("ours", "theirs"), [("gaussian", "rbf"), ("polynomial", "poly"), ("linear", "linear")]
)
def test_kpca_matches_scikit_learn(rng, ours, theirs):
    x, pixels = (rng.normal(100, np.arange(1, 7), (count, 6)) for count in (120, 40))
    model = sf.train("kpca", x, kernel=ours, components=5)
    peer = make_pipeline(StandardScaler(), KernelPCA(5, kernel=theirs, eigen_solver="dense"))
    np.testing.assert_allclose(model.predict(pixels), peer.fit(x).transform(pixels), atol=1e-5)


def test_kpca_gives_no_more_components_than_there_are(rng):
    x = rng.normal(size=(50, 3))
    assert sf.train("kpca", x, kernel="linear").predict(x).shape == (50, 3)
    with pytest.raises(sf.OptionError, match="`components` cannot be 4: these samples give 3"):
        sf.train("kpca", x, kernel="linear", components=4)
    with pytest.raises(sf.InputError, match="all alike"):
        sf.train("kpca", np.ones((20, 3)))


def test_kda_maximises_the_fisher_criterion(rng):
    x, labels = rings(rng, 70)
    found = sf.train("kda", x, labels, kernel="gaussian", gamma=1, ridge=1e-3).predict(x)
    gram = KernelCenterer().fit_transform(rbf_kernel(scale(x), gamma=1))
    between = (labels[:, None] == labels) / np.bincount(labels)[labels]
    total = gram @ gram + 70 * 1e-3 * gram + 1e-11 * np.eye(70)
    expected = scale(gram @ eigh(gram @ between @ gram, total)[1][:, :-3:-1])
    np.testing.assert_allclose(found * np.sign(found[0] * expected[0]), expected, atol=1e-4)


def held_out_accuracy(x, labels, **options):
    half = len(x) // 2
    features = sf.train("kda", x[:half], labels[:half], **options).predict(x)
    return (
        NearestCentroid().fit(features[:half], labels[:half]).score(features[half:], labels[half:])
    )


def test_kda_separates_rings_but_not_random_labels(rng):
    assert held_out_accuracy(*rings(rng, 300)) > 0.97
    assert 0.4 < held_out_accuracy(rng.normal(size=(400, 10)), rng.integers(2, size=400)) < 0.6


def test_kda_says_that_its_features_have_seen_the_labels(rng):
    with pytest.warns(sf.SpecflowWarning, match="flatter"):
        sf.train("kda", *rings(rng, 30), kernel="gaussian", gamma=1, ridge=1e-3)


@pytest.mark.parametrize("extractor", ["kpca", "kda"])
def test_features_feed_a_classifier(cli, rng, extractor):
    x, labels = rings(rng, 400)
    halves = np.where([np.arange(400) < 200, np.arange(400) >= 200], labels + 1, 0)
    sf.from_array(x.T.reshape(2, 20, 20)).write("scene.tif")
    for name, half in zip(("train.tif", "test.tif"), halves, strict=True):
        sf.from_array(half.reshape(1, 20, 20).astype(np.uint8), nodata=0).write(name)
    cli(f"train {extractor} scene.tif --labels train.tif --kernel gaussian --gamma 1 -o first.npz")
    features = "! predict --model first.npz"
    cli("train svm scene.tif --labels train.tif --kernel linear --C 100 -o svm.npz", features)
    cli("run scene.tif -o map.tif", features, "! predict --model svm.npz")
    assert np.mean(sf.open("map.tif").read().ravel()[200:] == halves[1, 200:]) > 0.95
