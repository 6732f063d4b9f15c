import numpy as np
import pytest

import specflow as sf


@pytest.fixture(scope="session")
def chart():
    """The ColorChecker that comes with colour-science, 400-700 nm by 5."""
    patches = sf.colour_science().SDS_COLOURCHECKERS["babel_average"]
    grid = np.arange(400.0, 701, 5)
    values = [np.interp(grid, each.wavelengths, each.values) for each in patches.values()]
    return sf.SpectralTable(grid, values, tuple(f"p{number + 1}" for number in range(24)))


@pytest.fixture(scope="session")
def nikon(chart):
    curves = sf.colour_science().MSDS_CAMERA_SENSITIVITIES["Nikon 5100 (NPL)"]
    table = sf.SpectralTable(curves.wavelengths, curves.values.T, ("R", "G", "B"))
    return sf.Sensor("nikon", table.at(chart.wavelengths))


@pytest.fixture(scope="session")
def shoot(chart, nikon):
    """Responses as plain sums, which owe nothing to the code under test."""

    def responses(light="D65", snr=60, seed=0, curves=nikon.responses.values):
        clean = chart.values * sf.load_light(light).at(chart.wavelengths).values @ curves.T
        noise = np.random.default_rng(seed).normal(size=clean.shape) * 10 ** (-snr / 20)
        return clean * (1 + noise)

    return responses
