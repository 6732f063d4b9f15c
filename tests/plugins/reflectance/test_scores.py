"""Spectral and colour scores against colour-science and SciPy."""

import json

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.decomposition import PCA

import specflow as sf
from specflow.colour import xyz_to_lab
from specflow.colour.limits import STANDARDS


@pytest.fixture(scope="module")
def model(capture):
    return capture.train(kernel="tps", sigma2=0.1)


def lab(spectra, nm, light, observer="CIE 1931 2 Degree Standard Observer"):
    """By colour-science's own integration, at 1 nm."""
    colour = sf.colour_science()
    fine = np.arange(360, 781)
    rows = np.array([np.interp(fine, nm, each) for each in (*spectra, np.ones(len(nm)))])
    shape = colour.SpectralShape(360, 780, 1)
    seen = (
        colour.MSDS_CMFS[observer].copy().trim(shape),
        colour.SDS_ILLUMINANTS[light].copy().align(shape),
    )
    xyz = colour.msds_to_XYZ(rows, *seen, method="Integration", shape=shape) / 100
    return colour.XYZ_to_Lab(xyz[:-1], colour.XYZ_to_xy(xyz[-1]))


def summary(errors):
    figures = {"mean": errors.mean(), "p90": np.quantile(errors, 0.9), "max": errors.max()}
    return pytest.approx(figures, rel=1e-6)


def test_figures_match_colour_science(capture, model):
    x, y = capture.values[120:], capture.spectra[120:]
    figures = sf.evaluate(model, x, y, score_illuminants="D65,F11", score_observer=10).figures()
    predicted, delta_e = model.predict(x), sf.colour_science().delta_E
    assert figures["rmse"] == summary(np.sqrt(((predicted - y) ** 2).mean(axis=1)))
    assert figures["de2000"] == figures["illuminants"][0]["de2000"]
    for light, found in zip(["D65", "FL11"], figures["illuminants"], strict=True):
        observer = "CIE 1964 10 Degree Standard Observer"
        labs = [lab(side, capture.nm, light, observer) for side in (y, predicted)]
        assert found["de76"] == summary(delta_e(*labs, method="CIE 1976"))
        assert found["de2000"] == summary(delta_e(*labs, method="CIE 2000"))
    axes = (PCA(6).fit(spectra).components_.T for spectra in (capture.spectra[:120:2], y))
    angles = np.degrees(subspace_angles(*axes))[::-1]
    np.testing.assert_allclose(figures["principal_angles"]["degrees"], angles, atol=1e-4)
    json.dumps(figures, allow_nan=False)


@pytest.mark.parametrize("target", ["xyz", "lab"])
def test_colour_models_are_scored_against_spectra(capture, target):
    model = capture.train(kernel="tps", sigma2=0.1, target=target, viewing_illuminant="D65")
    assert (model.output.quantity, model.output.viewing.illuminant) == (target, "D65")
    x, y = capture.values[120:], capture.spectra[120:]
    predicted = model.predict(x)
    if target == "xyz":
        predicted = xyz_to_lab(predicted, model.output.viewing.white)
    expected = np.linalg.norm(predicted - lab(y, capture.nm, "D65"), axis=1)
    assert sf.evaluate(model, x, y, wavelengths=capture.nm).figures()["de76"] == summary(expected)
    with pytest.raises(sf.OptionError, match="under D65"):
        sf.evaluate(model, x, y, wavelengths=capture.nm, score_illuminants="A")


def test_a_colour_model_keeps_its_measured_light(capture, tmp_path):
    lamp = sf.SpectralTable([380, 780], [1, 3], ("lamp",))
    capture.train(kernel="linear", target="xyz", viewing_illuminant=lamp).save(tmp_path / "m.npz")
    scored = sf.evaluate(
        tmp_path / "m.npz", capture.values[120:], capture.spectra[120:], wavelengths=capture.nm
    )
    assert scored.figures()["illuminant"] == "lamp"
    assert scored.figures()["de2000"]["mean"] < 3


def test_truth_on_another_grid(capture, model):
    predicted, other = model.predict(capture.values[120:]), np.arange(410, 731, 5)
    truth = sf.SpectralTable(other, [np.interp(other, capture.nm, row) + 0.01 for row in predicted])
    assert sf.evaluate(model, capture.values[120:], truth).figures()["rmse"][
        "max"
    ] == pytest.approx(0.01)
    with pytest.raises(sf.InputError, match="true spectra cover 1400-1700 nm"):
        sf.evaluate(model, capture.values[120:], capture.spectra[120:], wavelengths="1400:1700:10")


def test_values_without_colour_get_rmse_alone(capture):
    x, y, new = capture.values[:90], capture.spectra[:90], capture.values[90:180]
    plain = sf.train("kernel-ridge", x, y[:, 0], kernel="linear")
    infrared = sf.train("kernel-ridge", x, y, wavelengths="900:1200:10", kernel="linear")
    with pytest.warns(sf.SpecflowWarning, match="divide percent by 100"):
        percent = sf.train("kernel-ridge", x, 100 * y, wavelengths=capture.nm, kernel="linear")
    for model, truth in ((plain, y[:, 0]), (infrared, y), (percent, y)):
        scored = sf.evaluate(model, new, truth)
        assert "de2000" not in scored.figures()
        assert "FADGI" not in str(scored)
    with pytest.raises(sf.InputError, match="gives 1 values, but the truth has 31"):
        sf.evaluate(plain, new, y)


@pytest.mark.parametrize(
    ("gain", "stars", "line"),
    [
        (1.05, 4, "meets the colour limit of FADGI 4 stars"),
        (1.14, 3, "meets the colour limit of FADGI 3 stars"),
        (1.2, 2, "meets the colour limit of FADGI 2 stars"),
        (2, None, "does not meet the colour limit of FADGI 2 stars"),
    ],
)
def test_the_fadgi_line(capture, model, gain, stars, line):
    scored = sf.evaluate(model, capture.values[120:], gain * model.predict(capture.values[120:]))
    assert scored.figures()["fadgi_colour_limit"] == stars
    assert f"{line} (2023 edition" in str(scored)


@pytest.mark.parametrize(
    ("mean", "p90", "level"), [(2, 4, 0), (1.5, 4.1, 1), (3.8, 5, 2), (5.5, 6, None), (1, 11, None)]
)
def test_fadgi_2023_limits_the_mean_and_the_90th_percentile(mean, p90, level):
    assert STANDARDS["fadgi-2023"].level_met({"de2000_mean": mean, "de2000_p90": p90}) == level


def test_one_quantity_is_tuned_by_its_rmse():
    x, choices = np.linspace(-1, 1, 25)[:, None], (0.01, 1000)
    y = np.repeat([-3.0, 0, 3], [3, 19, 3])  # a slope has the lower RMSE, a flat line the lower MAE

    def held_out_rmse(sigma2):
        model = sf.train("kernel-ridge", x, y, kernel="linear", sigma2=sigma2, folds=25)
        return model.card.held_out["rmse"]["mean"]

    chosen = sf.train("kernel-ridge", x, y, kernel="linear", sigma2=choices).model.details()
    assert chosen["sigma2"] == pytest.approx(min(choices, key=held_out_rmse))


def test_the_rmse_of_a_quantity_is_over_the_samples():
    x = np.linspace(0, 1, 20)[:, None]
    model = sf.train("kernel-ridge", x, x[:, 0], kernel="linear")
    scored = sf.evaluate(model, x[:4] + 0.01, model.predict(x[:4] + 0.01) + np.array([0, 0, 0, 4]))
    assert scored.figures()["rmse"]["mean"] == pytest.approx(2)
    expected = {"rmse": 2, "mae": 1, "bias": -1, "max": 4}
    expected["r2"] = 1 - 4 / scored.samples.targets.var()
    assert scored.figures()["per_target"]["band 1"] == pytest.approx(expected)
    assert str(scored).splitlines()[2].split()[3] == "2.00"


def test_the_report_stands_alone_and_keeps_names_as_text(capture, model, tmp_path):
    names = tuple(f"<b>${index}^$" for index in range(12))
    truth = sf.SpectralTable(capture.nm, capture.spectra[-12:], names)
    sf.evaluate(model, capture.values[-12:], truth).report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count('src="data:image/png') == page.count("src=") == 2
    assert all(text in page for text in ("CIEDE2000", "Principal angles", "FADGI", "&lt;b&gt;"))
    assert "<b>" not in page
