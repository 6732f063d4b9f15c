import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import specflow as sf
from specflow.spectra import load_sensor
from specflow_plugins.sensors.separability import jeffries_matusita, log_overlap

NM = np.arange(400.0, 901, 5)


@pytest.fixture
def planted(rng):
    """Three classes: one stands out at 740-760 nm, and another, less, at 500-520 nm."""
    labels = np.repeat(["a", "b", "c"], 40)
    spectra = 0.3 + 0.02 * rng.normal(size=(120, len(NM)))
    spectra += 0.05 * np.outer(labels == "b", abs(NM - 750) <= 10)
    spectra += 0.035 * np.outer(labels == "c", abs(NM - 510) <= 10)
    return spectra, labels


@given(seed=st.integers(0, 10**6))
def test_the_distance_is_the_integral_that_defines_it(seed):
    rng, labels = np.random.default_rng(seed), np.repeat([0, 1, 2], 20)
    values = rng.normal(size=(60, 2)) * rng.uniform(0.7, 1.5, (3, 2))[labels]
    values += rng.uniform(-1, 1, (3, 2))[labels]
    plane = np.moveaxis(np.mgrid[-12:12:0.2, -12:12:0.2], 0, -1)
    classes = (values[labels == label] for label in range(3))
    roots = [stats.multivariate_normal(c.mean(0), np.cov(c.T)).pdf(plane) ** 0.5 for c in classes]
    expected = np.mean([np.sum((a - b) ** 2) * 0.04 for a, b in itertools.combinations(roots, 2)])
    found = jeffries_matusita(log_overlap(values[:, :1], values[:, 1:], labels))
    assert found[0] == pytest.approx(expected, abs=1e-4)


def test_planted_bands_are_found_in_order(planted):
    spectra, labels = planted
    options = {"labels": labels, "sensor": "ads40", "width": 20, "candidates": 2}
    found = sf.select_bands(sf.SpectralTable(NM, spectra), count=2, **options)
    assert found.bands == ((740, 760), (500, 520))
    assert found.accuracy_before < 0.5 < 0.85 < found.accuracy
    assert [each.round for each in found.candidates] == [1, 1, 2, 2]


def test_bands_keep_to_the_range_or_clear_of_the_others(planted):
    spectra, labels = planted
    options = {"labels": labels, "wavelengths": NM, "sensor": "ads40", "folds": 0}
    clear = sf.select_bands(spectra, **options).edges
    for low, high in (428, 492), (533, 587), (608, 662), (833, 887):
        assert ((clear[:, 1] <= low) | (clear[:, 0] >= high)).all()
    within = sf.select_bands(spectra, range="530:600", **options).edges
    assert (within.min(), within.max()) == (530, 600)
    with pytest.raises(sf.OptionError, match="`clear=False`"):
        sf.select_bands(spectra, range="530:600", clear=True, **options)
    with pytest.raises(sf.OptionError, match="cover 400-900 nm"):
        sf.select_bands(spectra, range="1000:1200", **options)


def test_the_held_out_gain_is_not_flattered_by_the_choice():
    nested, flattered = [], []
    for seed in range(6):
        noise = np.random.default_rng(seed).normal(size=(40, len(NM)))
        found = sf.select_bands(noise, labels=[0, 1] * 20, wavelengths=NM, width=5, candidates=1)
        nested.append(found.accuracy)
        flattered.append(found.candidates[0].accuracy)
    assert np.mean(nested) < 0.57 < np.mean(flattered)
    assert "flatter" in str(found)


def test_the_command_writes_a_sensor_and_a_plot(cli, planted, tmp_path):
    spectra, labels = planted
    rows = [[label, *row] for label, row in zip(labels.tolist(), spectra.tolist(), strict=True)]
    sf.write_table(tmp_path / "in.csv", ["kind", *(f"{nm:g}" for nm in NM)], rows)
    command = "select-bands in.csv --field kind --sensor ads40 --width 20 --candidates 1"
    figures = json.loads(cli(command, "-o five.csv --plot bands.png --json").out)
    assert figures["bands"] == [[740, 760]]
    bands = load_sensor(tmp_path / "five.csv").bands
    assert [band.wavelength for band in bands] == [460, 560, 635, 860, 750]
    assert (tmp_path / "bands.png").stat().st_size > 1000
    assert "--field" in cli("select-bands in.csv", status=2).err


def test_a_cube_with_labels(planted):
    cube = sf.from_array(planted[0].T.reshape(-1, 12, 10), wavelengths=NM)
    labels = np.repeat([1, 2, 3], 40).reshape(12, 10)
    assert sf.select_bands(cube, labels=labels, width=20, folds=0).bands == ((740, 760),)


def test_a_class_with_too_few_samples_is_named(planted):
    spectra, labels = planted
    with pytest.raises(sf.InputError, match="class c has 3 samples"):
        sf.select_bands(spectra[:83], labels=labels[:83], wavelengths=NM, sensor="ads40")


@pytest.mark.parametrize("options", [{}, {"width": 30}, {"range": "662:833"}])
def test_the_fifth_band_for_real_trees_is_in_the_red_edge(data, options):
    from benchmarks.scenes import tree_crowns

    spectra, species, nm = tree_crowns()
    options = {"labels": species, "wavelengths": nm, "sensor": "ads40", "candidates": 1} | options
    with pytest.warns(sf.SpecflowWarning, match="band nir"):
        found = sf.select_bands(spectra, **options)
    assert 680 <= np.mean(found.bands) <= 730
    assert all(680 <= np.mean(bands) <= 730 for bands in found.fold_bands)
    assert found.gain > 0.06
    assert ("ties with 5" in str(found)) == ("range" not in options)
