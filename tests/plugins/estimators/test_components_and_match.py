"""`pca`, `mnf` and `match`, against Spectral Python. The cubes are simulated."""

import json

import numpy as np
import pytest
import spectral
from scipy import ndimage

import specflow as sf
from specflow.testing import check_estimator

NM = np.arange(400, 1000, 15)


@pytest.fixture
def library(rng):
    values = 0.45 + 1.5 * ndimage.gaussian_filter1d(rng.uniform(-0.5, 0.5, (6, len(NM))), 3)
    return sf.SpectralTable(NM, values, ("lead", "ochre", "ochre", "smalt", "lake", "=azurite"))


@pytest.fixture
def cube(library, rng):
    shares = ndimage.gaussian_filter(rng.random((150, 140, 6)), (4, 4, 0)) ** 4 * 3
    noise = rng.normal(0, np.linspace(0.001, 0.004, len(NM)), (150, 140, len(NM)))
    return (shares @ library.values + noise).astype(np.float32)


def raster(cube):
    return sf.from_array(np.moveaxis(cube, -1, 0), wavelengths=NM, quantity="reflectance")


def test_they_keep_the_contract():
    check_estimator(sf.installed.estimators["pca"]())


@pytest.mark.parametrize("name", ["pca", "mnf"])
def test_components_agree_with_spectral_python(cube, name):
    exact = cube.astype(float)
    if name == "pca":
        expected = spectral.principal_components(exact).reduce(num=4).transform(exact)
    else:
        found = spectral.mnf(spectral.calc_stats(exact), spectral.noise_from_diffs(exact))
        expected = found.reduce(exact, num=4).real
    model = sf.train(name, raster(cube), components=4)
    ours = np.moveaxis(raster(cube).pipe("predict", model=model).read(), 0, -1)
    signs = np.sign((ours * expected).sum(axis=(0, 1)))
    np.testing.assert_allclose(ours * signs, expected, atol=1e-4 * expected.std())


def test_nodata_is_left_out_and_the_report_has_the_loadings(cube, cli, tmp_path):
    cube[:40, :, 3] = np.nan
    raster(cube).write(tmp_path / "a.tif")
    figures = json.loads(cli("train pca a.tif -o m.npz --report r.html --json").out)["parameters"]
    expected = np.linalg.eigvalsh(np.cov(cube[40:].reshape(-1, len(NM)).T))[::-1]
    np.testing.assert_allclose(figures["variances"], expected[:10], rtol=1e-3)
    assert "Loadings" in (tmp_path / "r.html").read_text()


def test_the_match_and_its_score_agree_with_spectral_python(cube, library):
    model = sf.train("match", raster(cube), library=library, threshold=1.5)
    labels, scores = raster(cube).pipe("predict", model=model, layers="prediction,score").read()
    angles = spectral.spectral_angles(cube.astype(float), library.values)
    np.testing.assert_array_equal(labels, np.array([1, 2, 2, 3, 4, 5])[angles.argmin(axis=-1)])
    np.testing.assert_allclose(scores, angles.min(axis=-1), atol=1e-6)
    model = sf.train("match", raster(cube), library=library, measure="correlation")
    best = np.corrcoef(cube[0, :1], library.values)[0, 1:].max()
    assert model.predict(cube[0, :1], "score")[0, 0] == pytest.approx(best)


def test_shade_and_noise_are_named_and_a_stranger_is_unknown(library, rng, cli, tmp_path):
    pixels = rng.uniform(0.15, 1, (6, 50, 1)) * library.values[:, None]
    raster(pixels + rng.normal(0, 0.004, pixels.shape)).write(tmp_path / "a.tif")
    fine = np.arange(400, 986)
    known = sf.SpectralTable(NM, library.values[1:], library.names[1:]).at(fine)
    sf.write_spectra(tmp_path / "library.csv", known)
    cli("train match a.tif --library library.csv -o m.npz")
    cli("run a.tif -o b.tif ! predict --model m.npz")
    result = sf.open(tmp_path / "b.tif")
    names = {each.value: each.name for each in result.spec.classes}
    found = [{names[value] for value in row} for row in result.read()[0].tolist()]
    assert found == [{name} for name in ("unknown", *library.names[1:])]
    listed = json.loads(cli("pick a.tif --at 3,4 --library library.csv --json").out)
    assert listed["spectra"][0]["matches"][0]["name"] == "lake"


def test_labels_have_no_components():
    labels = sf.from_array(np.eye(4, dtype=np.uint8), quantity="class")
    with pytest.raises(sf.InputError, match="labels"):
        sf.train("pca", labels)
