"""Reflectance cubes and their layers."""

import json

import numpy as np
import pytest
import rasterio
import spectral
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import specflow as sf
from specflow.kernels import FeatureMap, squared_distances
from support import write_tiff


def cauchy(distance, tail=1.0):
    return 1 / (1 + distance / tail)


class Extra:
    @sf.hookimpl
    def specflow_kernels(self):
        return [sf.Kernel("test-cauchy", cauchy)]


@pytest.fixture
def image(capture):
    pixels = capture.values[:180].T.reshape(3, 12, 15).astype(np.float32)
    pixels[:, 0, :3] = [np.nan, 0, 5]
    return pixels


@given(st.integers(1, 12), st.integers(1, 70), st.integers(1, 300), st.booleans())
def test_the_fused_finish_matches_the_formula(components, values, pixels, logistic):
    rng = np.random.default_rng(pixels)
    basis, offset = rng.normal(size=(values, components)), rng.normal(size=values)
    x, same = rng.normal(size=(components, pixels)), np.eye(components)
    x[:, 0] *= 1000 if logistic else 1
    model = sf.KernelRegressor(
        features=FeatureMap(shift=np.zeros(components), scale=np.ones(components)),
        expansion=sf.Expansion.of(sf.Mixture.of("linear"), same, same),
        basis=basis,
        offset=offset,
        ceiling=1.5 if logistic else None,
    )
    mixed = basis @ x + offset[:, None]
    expected = 1.5 * expit(mixed) if logistic else mixed
    np.testing.assert_allclose(model.predict(x), expected, atol=1e-11)
    model.predict_into(x, narrow := np.empty(expected.shape, np.float32), 0)
    np.testing.assert_allclose(narrow, expected, atol=2e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "gaussian", "logit": True, "components": 5, "power": 0.4},
        {"kernel": "radial", "relative": True},
    ],
)
def test_layers_are_the_same_in_any_chunk(capture, image, tmp_path, options):
    capture.train(**options).save(tmp_path / "m.npz")
    model, layers = sf.load_model(tmp_path / "m.npz"), "prediction,uncertainty,extrapolated"
    result = sf.from_array(image).pipe("predict", model=model, layers=layers)
    whole = result.read()
    result.write(tmp_path / "cube.zarr", chunk=7, workers=2)
    np.testing.assert_array_equal(sf.open(tmp_path / "cube.zarr").read(), whole)
    rows = image.reshape(3, -1).T
    for layer in (None, "uncertainty"):
        alone = [model.predict(row[None], layer)[0] for row in rows[:20]]
        np.testing.assert_array_equal(alone, model.predict(rows, layer)[:20])
    np.testing.assert_allclose(whole[:31].reshape(31, -1).T, model.predict(rows), atol=1e-5)
    assert np.isnan(whole[:, 0, 0]).all()
    assert np.isfinite(whole[:, 0, 1:]).all()
    assert whole[32, 0, 1:3].all()
    assert whole[32].ravel()[3:].mean() < 0.2


def test_uncertainty_is_of_the_errors_size_and_grows_away_from_the_samples(capture):
    model, x = capture.train(95), capture.values[1::2]
    errors = sf.evaluate(model, x, capture.spectra[1::2]).scores.rmse
    expected = model.predict(x, "uncertainty")[:, 0]
    assert 0.5 < np.sqrt(np.mean(expected**2) / np.mean(errors**2)) < 2
    grey, laser = model.predict([[0.2, 0.2, 0.2], [0.0, 0.6, 0.0]], "uncertainty")
    assert laser > 1.2 * grey


def test_scaled_cubes_read_right_in_other_tools(cli, capture, image, tmp_path):
    write_tiff(tmp_path / "in.tif", image)
    model = capture.train(kernel="linear")
    model.save(tmp_path / "m.npz")
    expected = model.predict(image[:, 1:].reshape(3, -1).T).T.reshape(31, 11, 15)
    for name in ("cube.tif", "cube.hdr"):
        cli(f"run in.tif -o {name} --dtype uint16 ! predict --model m.npz")
    with rasterio.open(tmp_path / "cube.tif") as cube:
        stored = cube.read(masked=True)
        assert stored.dtype == np.uint16
        assert stored.mask[:, 0, 0].all()
        from_gdal = (stored.T * cube.scales + cube.offsets).T
    from_spy = np.moveaxis(np.array(spectral.open_image(str(tmp_path / "cube.hdr"))[1:, :]), -1, 0)
    np.testing.assert_allclose(from_gdal[:, 1:].clip(0), expected.clip(0), atol=1e-4)
    np.testing.assert_allclose(from_spy.clip(0), expected.clip(0), atol=1e-4)


def test_a_plugins_kernel_from_the_command_line(cli, capture, tmp_path):
    x, y = capture.values[:40], capture.spectra[:40]
    np.savetxt(tmp_path / "rgb.csv", x, delimiter=",", header="r,g,b", comments="")
    np.savetxt(tmp_path / "spectra.csv", np.c_[capture.nm, y.T], delimiter=",")
    with sf.installed.using(Extra()):
        done = cli(
            "train kernel-ridge rgb.csv --spectra spectra.csv -o m.npz --json --sigma2 0.01",
            "--kernel test-cauchy+0.5*linear --kernel-parameters tail=3 --gamma 2 --no-scaling",
        )
        found = sf.load_model(tmp_path / "m.npz").predict(x)
    gram = 1 / (1 + 2 * squared_distances(x, x) / 3) + 0.5 * x @ x.T
    fitted = gram @ np.linalg.solve(gram + 0.01 * np.eye(40), y - y.mean(axis=0))
    np.testing.assert_allclose(found, fitted + y.mean(axis=0), atol=1e-6)
    assert json.loads(done.out)["de2000"]["mean"] > 0
