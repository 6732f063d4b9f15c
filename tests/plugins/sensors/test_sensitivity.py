import json
import warnings

import numpy as np
import pytest
from scipy.signal import find_peaks

import specflow as sf
from specflow.tables import read_table


def error(found, truth):
    scaled = found * np.vdot(found, truth) / np.vdot(found, found)
    return np.mean(np.linalg.norm(scaled - truth, axis=1) / np.linalg.norm(truth, axis=1))


@pytest.fixture
def estimate(chart):
    defaults = {"spectra": chart, "illuminant": "D65", "wavelengths": chart.wavelengths}
    return lambda values, **options: sf.sensitivity(values, **defaults | options)


@pytest.fixture
def files(chart, shoot, tmp_path):
    sf.write_spectra(tmp_path / "chart.csv", chart)

    def write(values=None, names=chart.names, file="rgb.csv"):
        values = shoot() if values is None else values
        rows = [[name, *row] for name, row in zip(names, values.tolist(), strict=True)]
        sf.write_table(tmp_path / file, ["name", "R", "G", "B"], rows)
        return f"sensitivity {file} --spectra chart.csv --illuminant D65"

    return write


def test_the_default_finds_the_curves_their_scale_and_their_uncertainty(estimate, shoot, nikon):
    found, truth = estimate(shoot()), nikon.responses.values
    assert found.values.min() >= 0
    assert found.values.max() == 1
    assert "proportional" in found.method
    real = 5 * found.scale  # the responses are sums over steps of 5 nm
    assert np.linalg.norm(real * found.values - truth) < 0.09 * np.linalg.norm(truth)
    assert np.mean(np.abs(found.values - truth / real) <= 2 * found.deviation) > 0.8
    assert found.deviation.mean() < 0.6 * estimate(shoot(snr=35)).deviation.mean() < 0.06


@pytest.mark.parametrize("method", ["tikhonov", "fourier"])
@pytest.mark.parametrize("criterion", ["gcv", "bic", "fpe", "fpevap"])
def test_each_form_and_criterion_comes_near(estimate, shoot, nikon, method, criterion):
    found = estimate(shoot()[:, 1], method=method, criterion=criterion)
    assert found.values.min() >= 0
    assert error(found.values, nikon.responses.values[1:2]) < 0.25


@pytest.mark.parametrize("method", ["tikhonov", "fourier"])
def test_curves_have_the_peaks_asked_for(estimate, shoot, method):
    found = estimate(shoot(snr=45), method=method, peaks=(2, 1, 3))
    assert [len(find_peaks(np.pad(curve, 1))[0]) for curve in found.values] == [2, 1, 3]


def test_two_lobes_are_found_unasked(estimate, shoot, chart):
    lobes = np.exp(-(((chart.wavelengths - [[470], [610]]) / 30) ** 2)).sum(axis=0, keepdims=True)
    found = estimate(shoot(curves=lobes), method="fourier").figures()
    assert found["channels"]["band 1"]["peaks"] == pytest.approx([470, 610], abs=10)


def test_a_prior_draws_the_peak(estimate, shoot):
    green = shoot(snr=30)[:, 1]
    low, high = (estimate(green, peak_prior=nm, peak_prior_width=1) for nm in (520, 545))
    assert high.values.argmax() - low.values.argmax() >= 3


def test_lights_may_each_have_their_own_exposure_and_balance(estimate, shoot, nikon):
    daylight, tungsten, tube = shoot(), shoot("A", seed=1), shoot("FL2", seed=2)
    lights = "D65,A,FL2"
    plain = estimate(np.hstack([daylight, tungsten, tube]), illuminant=lights)
    scaled = estimate([daylight, tungsten * [9, 2, 0.1], tube * 40], illuminant=lights)
    np.testing.assert_allclose(scaled.values, plain.values, atol=1e-4)
    known = estimate([daylight, tungsten, tube], illuminant=lights, same_exposure=True)
    alone, truth = estimate(daylight), nikon.responses.values
    assert max(error(plain.values, truth), error(known.values, truth)) < error(alone.values, truth)


def test_the_written_curves_serve_as_a_sensor(cli, files, shoot, chart, tmp_path):
    command = files(shoot()[::-1], chart.names[::-1])
    figures = json.loads(cli(command, "-o curves.csv --plot curves.png --json").out)
    assert read_table(tmp_path / "curves.csv").header[1:] == ("R", "G", "B")
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert len(figures["channels"]["G"]["deviation"]) == len(figures["wavelengths"]) == 151
    again = sf.simulate(chart, sensor=tmp_path / "curves.csv", illuminant="D65", balance=False)
    assert error(again.values.T, shoot().T) < 0.005
    assert "--overwrite" in cli(command, "-o curves.csv", status=2).err
    assert "the input" in cli(command, "-o chart.csv --overwrite", status=2).err


def test_a_chart_image_gives_what_its_table_gives(estimate, shoot):
    image = sf.from_array(np.kron(shoot().T.reshape(3, 4, 6), np.ones((20, 20))))
    found = estimate(image, chart="6x4", corners="0,0 120,0 120,80 0,80")
    np.testing.assert_allclose(found.values, estimate(shoot()).values, atol=1e-4)


def test_unnamed_colour_channels_are_named_by_their_peaks(estimate, shoot):
    found = estimate(shoot()[:, ::-1])
    assert found.names == ("blue", "green", "red")
    photo = sf.from_array(np.ones((3, 2, 2)), bands="red,green,blue", sensor=found.sensor)
    assert photo.spec.wavelengths == pytest.approx((596, 529, 470), abs=8)


def test_too_few_patches_are_refused(cli, files, shoot, chart):
    assert "too few patches: 5" in cli(files(shoot()[:5], chart.names[:5]), status=2).err


def test_greys_are_refused(estimate, shoot, chart):
    rows = [*range(18, 24)] * 2
    greys = sf.SpectralTable(chart.wavelengths, chart.values[rows])
    with pytest.raises(sf.InputError, match="too few patches differ in colour"):
        estimate(shoot()[rows], spectra=greys)


def test_saturated_rows_are_named_and_left_out(estimate, shoot, nikon):
    values = shoot()
    with pytest.warns(sf.SpecflowWarning, match=r"left out \d of the patches as saturated: .*p19"):
        found = estimate(np.minimum(values, 0.6 * values.max()))
    assert error(found.values, nikon.responses.values) < 0.12
    with pytest.raises(sf.InputError, match=r"are saturated .* less exposure"):
        estimate(np.minimum(values, 0.1 * values.max()))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda v: v[[0, 1, 2, 6, 4, 5, 3, *range(7, 24)]], "of (p4, p7|p7, p4) do not match"),
        (lambda v: np.minimum(v, 0.8 * v.max(axis=0)), "of p19 do not match .* saturated"),
        (lambda v: v[::-1], "do not match the spectra .* order of the rows"),
        (lambda v: v ** (1 / 2.2), "not linear"),
        (lambda v: v + 0.15 * v.max(), "offset"),
        (lambda v: v[:-1], "24 spectra; give a row for each"),
        (lambda v: v * [1, 0, 1], "band 2 .* dark or saturated"),
    ],
)
def test_faulty_responses_are_refused_with_the_cause(estimate, shoot, spoil, message):
    with pytest.raises(sf.InputError, match=message):
        estimate(spoil(shoot(snr=50)))


def test_noise_alone_is_not_taken_for_a_fault(shoot, chart):
    from specflow_plugins.sensors import checks, problem

    design = problem.design_matrix(chart, sf.load_light("D65"), chart.wavelengths)
    with warnings.catch_warnings(record=True) as notes:
        for seed in range(20):
            values = shoot(snr=30, seed=seed)[:, : 1 + seed % 3]
            checks.require_consistent(problem.Shot(design, values, np.array(chart.names)))
    assert not notes


def test_rows_can_be_excluded(cli, files, shoot):
    command = files(shoot()[[1, 0, *range(2, 24)]])
    assert "--exclude" in cli(command, status=2).err
    assert "from 22 patches" in cli(command, "--exclude p1,P2").out


def test_ranges_that_do_not_overlap_are_refused(estimate, shoot):
    infrared = sf.SpectralTable([900, 1000, 1100], [1, 1, 1])
    with pytest.raises(sf.InputError, match=r"400-700 nm .* 900-1100 nm, which do not overlap"):
        estimate(shoot(), illuminant=infrared, wavelengths=None)
    with pytest.raises(sf.OptionError, match="`wavelengths` must lie"):
        estimate(shoot(), wavelengths="380:780:5")


@pytest.mark.parametrize(
    "options",
    [
        {"method": "average", "peaks": 1},
        {"order": 3, "gain": 1e-9},
        {"order": 12},
        {"peaks": (1, 2)},
        {"peak_prior": (600, 530, 450), "criterion": "gcv"},
        {"illuminant": "D65,A"},
    ],
)
def test_options_that_do_not_fit_are_refused(estimate, shoot, options):
    with pytest.raises(sf.OptionError):
        estimate(shoot(), **options)


@pytest.mark.parametrize("noise", ["proportional", "constant"])
@pytest.mark.parametrize(("snr", "share"), [(60, 0.5), (43, 0.9)])
def test_the_default_beats_pca_on_the_papers_cameras(data, snr, share, noise):
    from benchmarks.accuracy import sensitivity as study

    ours, theirs = [], []
    for seed, truth in enumerate(study.paper_cameras().values()):
        values = study.responses(truth, snr, noise, seed)
        ours.append(error(study.estimate(values).values, truth))
        theirs.append(error(study.by_pca(values), truth))
    assert np.mean(ours) <= share * np.mean(theirs)


def test_lights_in_the_wrong_order_are_refused(estimate, shoot):
    with pytest.raises(sf.InputError, match="order of `illuminant`"):
        estimate([shoot("A"), shoot("D65")], illuminant="D65,A")
