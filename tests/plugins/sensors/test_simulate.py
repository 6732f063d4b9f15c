import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import specflow as sf
from specflow.testing import check_stage
from specflow_plugins.sensors.digitize import Digitize


@pytest.fixture
def cube(chart):
    pixels = chart.values[np.arange(40 * 50) % 24].T.reshape(-1, 40, 50).astype(np.float32)
    pixels[:, 3, 4] = np.nan
    return sf.from_array(pixels, wavelengths=chart.wavelengths)


def test_responses_are_the_integrals_of_light_spectrum_and_curve(chart, nikon):
    fine = np.linspace(400, 700, 1201)
    lit = [sf.load_light(n).at(fine).values * nikon.responses.at(fine).values for n in ("D65", "A")]
    raw = np.trapezoid(chart.at(fine).values[:, None] * np.vstack(lit), axis=-1)
    white = np.trapezoid(np.vstack(lit), axis=-1)
    found = sf.simulate(chart, sensor=nikon, illuminant="D65,A")
    assert found.raster.spec.band_names == ("R1", "G1", "B1", "R2", "G2", "B2")
    np.testing.assert_allclose(found.values, raw / white, atol=1e-4)
    options = {"wavelengths": "400:700:5", "bands": "g,r", "balance": False}
    found = sf.simulate(chart.values, sensor=nikon, illuminant="D65", **options)
    np.testing.assert_allclose(found.values, raw[:, [1, 0]] / white[1], atol=1e-4)


def test_training_on_a_library_sees_the_same_responses(chart, nikon):
    device = {"sensor": nikon, "illuminant": "D65,A"}
    trained_on = sf.sample((), spectra=chart, **device).values
    np.testing.assert_allclose(sf.simulate(chart, **device).values, trained_on, atol=1e-12)


@settings(max_examples=15)
@given(gamma=st.floats(0.5, 3), black=st.integers(0, 60), bits=st.sampled_from([8, 12, 16]))
def test_counts_follow_the_formula(chart, nikon, gamma, black, bits):
    linear = sf.simulate(chart, sensor=nikon).values
    found = sf.simulate(chart, sensor=nikon, gamma=gamma, black=black, bits=bits, exposure=0.9)
    expected = black + (2**bits - 1 - black) * (0.9 * linear) ** (1 / gamma)
    assert np.abs(found.values - expected).max() <= 0.5 + 1e-6
    assert not (found.values % 1).any()


def test_linearize_undoes_the_tone_curve_and_nodata_stays(cube, nikon):
    linear = sf.simulate(cube, sensor=nikon).values
    counts = sf.simulate(cube, sensor=nikon, gamma=2.2, black=64, bits=14).raster
    assert counts.spec.dtype == np.uint16
    restored = counts.pipe("linearize", gamma=2.2, black=64).read()
    np.testing.assert_allclose(restored, linear, atol=2e-4)
    assert np.isnan(restored).sum() == 3


@pytest.mark.parametrize(
    ("noise", "size"), [("proportional", 0.25), ("shot", 0.5), ("constant", 1)]
)
def test_noise_is_normal_independent_and_at_the_level_asked_for(noise, size):
    grey = sf.from_array(np.full((2, 300, 300), 0.25))
    draws = (grey.pipe("digitize", snr=40, noise=noise).read() - 0.25) / (0.01 * size)
    assert stats.kstest(draws.ravel(), "norm").pvalue > 0.01
    assert draws.std() == pytest.approx(1, abs=0.01)
    for axis in range(3):
        assert abs(np.mean(draws * np.roll(draws, 1, axis))) < 0.012


@settings(max_examples=8)
@given(chunk=st.integers(7, 64), workers=st.integers(1, 3))
def test_noise_is_the_same_for_any_chunks_and_workers(cube, nikon, chunk, workers):
    raster = sf.simulate(cube, sensor=nikon, illuminant="A", snr=30, gamma=2.2, seed=4).raster
    whole = raster.read(raster.spec.window)
    np.testing.assert_array_equal(raster.read(chunk=chunk, workers=workers), whole)


@pytest.mark.parametrize(
    "options",
    [{}, {"snr": 30, "gamma": 2.2}, {"snr": 30, "noise": "shot", "exposure": 2e-4, "bits": 12}],
)
def test_digitize_keeps_the_contract_of_a_stage(options):
    check_stage(Digitize(**options))


def test_the_seed_decides_the_noise(chart, nikon):
    first, again, other = (
        sf.simulate(chart, sensor=nikon, snr=40, seed=s).values for s in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, again)
    assert (first != other).all()


def test_a_cube_is_not_read_until_it_is_asked_for(chart, nikon):
    import dask.array

    endless = dask.array.zeros((61, 10**5, 10**5), np.float32, chunks=(61, 10**4, 10**4))
    planned = sf.simulate(
        sf.from_array(endless, wavelengths=chart.wavelengths), sensor=nikon, snr=40
    )
    assert planned.raster.spec.shape == (3, 10**5, 10**5)


def test_the_command_writes_a_cube_and_a_plot(cli, cube, nikon, tmp_path):
    cube.write(tmp_path / "cube.tif")
    sf.write_spectra(tmp_path / "nikon.csv", nikon.responses)
    command = "simulate cube.tif --sensor nikon.csv --illuminant D50 --snr 40 --bits 12"
    assert "saturated" in cli(command, "--exposure 2 -o out.tif --plot out.svg").out
    expected = sf.simulate(cube, sensor=nikon, illuminant="D50", snr=40, bits=12, exposure=2)
    np.testing.assert_array_equal(sf.open(tmp_path / "out.tif").read(), expected.values)
    assert "<svg" in (tmp_path / "out.svg").read_text()


def test_a_table_keeps_its_labels_and_partial_bands_are_told(cli, tmp_path):
    header = ["name", "kind", *range(400, 851, 50)]
    rows = [["a", "dark", *[0.1] * 10], ["b", "light", *[0.7] * 10]]
    sf.write_table(tmp_path / "in.csv", list(map(str, header)), rows)
    done = cli("simulate in.csv --field kind --sensor ads40 -o out.csv")
    assert "31% of the band nir" in done.err or "32% of the band nir" in done.err
    samples = sf.sample(tmp_path / "out.csv", field="kind")
    assert (samples.labels.tolist(), samples.names.tolist()) == (["dark", "light"], ["a", "b"])
    np.testing.assert_allclose(samples.values, [[0.1] * 4, [0.7] * 4])


def test_a_band_beyond_the_light_sees_a_flat_one():
    ramp = sf.SpectralTable([400, 900], [0, 1])
    with pytest.warns(sf.SpecflowWarning, match="band nir of ads40; it is taken as flat"):
        found = sf.simulate(ramp, sensor="ads40", illuminant="D65").values[0]
    visible = sf.simulate(ramp, sensor="ads40", bands="blue,green,red", illuminant="D65").values[0]
    np.testing.assert_allclose(found, [*visible, (860 - 400) / 500], atol=1e-6)
    with pytest.raises(sf.InputError, match="use a light that does"):
        sf.simulate(ramp, sensor="ads40", illuminant="D65", balance=False)


def test_the_white_level_of_whole_numbers_is_full_scale(nikon):
    grey = np.full((61, 2, 2), 2000, np.uint16)
    found = sf.simulate(grey, wavelengths="400:700:5", white_level=10000, sensor=nikon, bits=8)
    assert (found.values == 51).all()


def test_mistakes_are_named(chart, nikon):
    with pytest.raises(sf.InputError, match="do not reach the band nir"):
        sf.simulate(chart, sensor="ads40")
    with pytest.raises(sf.InputError, match="no wavelengths in common"):
        sf.simulate(chart, sensor=nikon, illuminant=sf.SpectralTable([900, 1000], [1, 1]))
    with pytest.raises(sf.InputError, match="`wavelengths`"):
        sf.simulate(chart.values, sensor=nikon)
    with pytest.raises(sf.OptionError, match="`gamma` is one number or 3"):
        sf.simulate(chart, sensor=nikon, gamma=(1, 2))
    with pytest.raises(sf.OptionError, match="`exposure`"):
        sf.simulate(np.ones((61, 2, 2), np.uint16), wavelengths="400:700:5", sensor=nikon, bits=8)


def test_a_run_under_another_light_is_another_run(cube, nikon):
    devices = [{"illuminant": "A"}, {"illuminant": "D65"}, {"illuminant": "A", "balance": False}]
    assert len({sf.simulate(cube, sensor=nikon, **d).raster.fingerprint() for d in devices}) == 3
