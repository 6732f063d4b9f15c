from typing import NamedTuple

import numpy as np
import pytest

import specflow as sf


class Capture(NamedTuple):
    nm: np.ndarray
    spectra: np.ndarray
    weights: np.ndarray
    values: np.ndarray

    def train(self, count=60, **options):
        rows = slice(0, 2 * count, 2)
        return sf.train(
            "kernel-ridge", self.values[rows], self.spectra[rows], wavelengths=self.nm, **options
        )


@pytest.fixture(scope="session")
def capture():
    """colour-science's 190 measured spectra, and a Nikon D5100's simulated responses at 46 dB."""
    colour, nm = sf.colour_science(), np.arange(400.0, 701, 10)
    spectra = colour.characterisation.read_training_data_rawtoaces_v1()[nm].T
    weights = colour.MSDS_CAMERA_SENSITIVITIES["Nikon 5100 (NPL)"][nm].T
    weights = weights * colour.SDS_ILLUMINANTS["D65"][nm]
    weights /= weights.sum(axis=1, keepdims=True)
    rng = np.random.default_rng(0)
    spectra = rng.permutation(spectra)
    return Capture(nm, spectra, weights, spectra @ weights.T * rng.normal(1, 0.005, (190, 3)))
