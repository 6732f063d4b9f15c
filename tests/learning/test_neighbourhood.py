"""Models that see their neighbours, hold bytes and load what cannot be pickled."""

import pickle
import threading

import numpy as np
import pytest
from scipy import ndimage

import specflow as sf
from specflow import testing
from specflow.engine import parallel_map
from specflow.learning import NeighbourhoodModel
from specflow.testing.shared import registered

pytestmark = pytest.mark.filterwarnings("ignore::specflow.SpecflowWarning")


def coarse_classes(image):
    """Whether the 3 x 3 maximum of every third pixel is high: radius 5 and stride 3."""
    high = ndimage.maximum_filter(np.nan_to_num(image[0, ::3, ::3]), 3, mode="constant") > 0.9
    return np.kron(high, np.ones((3, 3), int))[: image.shape[1], : image.shape[2]]


class Coarse(NeighbourhoodModel):
    blob: bytes = b"\x00\xff"

    def load(self):
        return threading.Lock()

    def predict_block(self, block, names):
        with self.loaded:
            return {"prediction": coarse_classes(block)}


class MakeCoarse(sf.Estimator):
    """It learns nothing."""

    name, learns, produces = "coarse", "classes", Coarse

    def fit(self, samples):
        return Coarse(radius=5, stride=3)


@pytest.fixture
def scene(rng):
    """An image with a gap, its true classes, and samples of them."""
    image = rng.random((2, 140, 50)).astype(np.float32)
    image[0, 6, 9] = np.nan
    labels = coarse_classes(image) + 1
    return image, labels, sf.sample(sf.from_array(image), labels=labels, max_per_class=200)


def test_patches_are_the_squares_around_the_samples(scene):
    image, _, samples = scene
    padded = np.pad(image, ((0, 0), (2, 2), (2, 2)), constant_values=np.nan)
    some = samples.take(np.arange(len(samples))[::-3]).of_bands([1, 0], samples.signature)
    expected = [padded[::-1, y : y + 5, x : x + 5] for x, y in some.positions.astype(int)]
    np.testing.assert_array_equal(some.patches(2), expected)
    assert len(pickle.loads(pickle.dumps(samples))) == len(samples)


def test_maps_scores_and_areas_agree_with_the_whole_image(scene):
    image, labels, samples = scene
    model = sf.train(MakeCoarse(), samples, folds=2)
    assert model.card.held_out["accuracy"] == 1
    expected = np.where(np.isnan(image[0]), 0, labels)
    for chunk in (16, 47):
        found = sf.from_array(image).pipe("predict", model=model).read(chunk=chunk)
        np.testing.assert_array_equal(found[0], expected)
    assert sf.mapped_areas(model, sf.from_array(image))["2"] == (expected == 2).sum()
    with pytest.raises(sf.InputError, match="pixels around"):
        model.predict(samples.values)


def test_bytes_are_saved_and_what_is_loaded_stays_behind(scene, tmp_path):
    testing.check_estimator(MakeCoarse(), scene[2])
    with registered("estimator", MakeCoarse):
        sf.train("coarse", scene[2]).save(tmp_path / "m.npz")
        model = sf.load_model(tmp_path / "m.npz").model
    assert model.blob == b"\x00\xff"
    assert len(set(parallel_map(lambda _: model.loaded, range(8), 4))) == 1
    assert pickle.loads(pickle.dumps(model)).loaded is not model.loaded
