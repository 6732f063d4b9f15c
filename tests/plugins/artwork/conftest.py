import numpy as np
import pytest

import specflow as sf

NM = np.arange(400, 701, 10)


def _at_our_wavelengths(spectra):
    return np.array([np.interp(NM, each.wavelengths, each.values) for each in spectra])


@pytest.fixture(scope="session")
def classic():
    """The ColorChecker's spectra, along the rows, named A1 to F4."""
    patches = sf.colour_science().SDS_COLOURCHECKERS["BabelColor Average"]
    names = tuple(f"{column}{row}" for row in "1234" for column in "ABCDEF")
    return sf.SpectralTable(NM, _at_our_wavelengths(patches.values()), names)


@pytest.fixture(scope="session")
def library():
    """190 measured spectra."""
    spectra = sf.colour_science().characterisation.read_training_data_rawtoaces_v1()
    return _at_our_wavelengths(spectra.to_sds())


@pytest.fixture(scope="session")
def camera():
    """(6, wavelengths): a Nikon D5100 under D65, and then under A."""
    curves = sf.colour_science().MSDS_CAMERA_SENSITIVITIES["Nikon 5100 (NPL)"]
    lights = [sf.load_light(name).at(NM).values for name in ("D65", "A")]
    weights = np.vstack([_at_our_wavelengths(curves.to_sds()) * light for light in lights])
    return weights / weights.sum(axis=1, keepdims=True)
