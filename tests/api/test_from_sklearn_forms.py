"""The forms in which people hand over a scikit-learn model."""

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.svm import SVC

import specflow as sf


@pytest.mark.parametrize("bands", ["nir, red,green", np.array(["nir", "red", "green"])])
def test_band_names_as_text_or_as_an_array(rng, bands):
    image = rng.random((3, 8, 8))
    x = image.reshape(3, -1).T
    fitted = SVC().fit(x, x.argmax(axis=1))
    reversed_bands = sf.from_array(image[::-1], bands="green,red,nir")
    labels = reversed_bands.pipe("predict", model=sf.from_sklearn(fitted, bands=bands)).read()
    np.testing.assert_array_equal(labels.ravel(), fitted.predict(x))


def test_a_model_fitted_on_a_sparse_matrix_is_refused(rng):
    x = rng.random((30, 3))
    with pytest.raises(sf.UsageError, match="sparse"):
        sf.from_sklearn(SVC().fit(csr_matrix(x), x.argmax(axis=1)))
