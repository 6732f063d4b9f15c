import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import specflow as sf
from specflow.engine import passes
from specflow.learning import band_order
from support import CRS, TRANSFORM

SCANNER = runpy.run_path(str(Path(__file__).parents[3] / "examples/line_scanner.py"))


def test_a_simulated_strip_is_recovered_to_within_its_noise(cli, tmp_path):
    SCANNER["write_strip"](tmp_path)
    cli(
        "run strip.tif -o out.zarr",
        "! radiance --gain gains.csv --dark darks.csv --integration-time 2.5",
        "! dark-object ! cross-track",
        "! empirical-line --at 100,24,156,24 --radius 2 --reflectance 0.05,0.5",
    )
    strip = SCANNER["simulate_strip"]()
    error = (sf.open(tmp_path / "out.zarr").read() - strip.reflectance) / strip.noise
    assert (np.sqrt(np.mean(error**2, axis=(1, 2))) < 1.15).all()


def test_the_default_haze_needs_no_targets_to_mend_it():
    strip = SCANNER["simulate_strip"](seed=5)
    counts = sf.from_array(strip.counts)
    radiance = counts.pipe("radiance", gain=strip.gain / strip.milliseconds, dark=strip.dark)
    found = radiance.pipe("dark-object").pipe("cross-track").read() / SCANNER["SUNLIGHT"]
    error = (found - strip.reflectance) / strip.noise
    assert (np.sqrt(np.mean(error**2, axis=(1, 2))) < 1.2).all()


def test_the_same_lines_give_the_same_pixels_from_a_live_stream(tmp_path):
    strip = SCANNER["simulate_strip"](lines=96)

    def corrected(raster):
        raster = raster.pipe("radiance", gain=strip.gain, dark=strip.dark, repair=True)
        return (
            raster.pipe("dark-object", haze=[9, 8, 7, 6]).pipe("crop", columns="8:").pipe("smooth")
        )

    corrected(sf.from_lines(strip.counts.transpose(1, 0, 2))).write(tmp_path / "a.zarr", chunk=32)
    assert np.array_equal(
        sf.open(tmp_path / "a.zarr").read(), corrected(sf.from_array(strip.counts))
    )


def test_radiance_takes_gains_by_band_by_name_by_detector_and_by_pixel(rng, tmp_path):
    counts = rng.integers(100, 4000, (2, 6, 5), np.uint16)
    raster = sf.from_array(counts, bands="red,nir", capture="frame")
    gains = rng.uniform(1, 2, counts.shape)
    sf.write_table(tmp_path / "detectors.csv", ["NIR", "red"], gains[::-1, 0].T.tolist())
    (tmp_path / "bands.csv").write_text("band,gain\nnir,3\nred,2\n")
    by_band = np.array([2, 3])[:, None, None]
    for gain, expected in [
        ("2,3", by_band),
        ("nir=3, red=2", by_band),
        ({"nir": 3, "red": 2, "blue": 1}, by_band),
        (tmp_path / "bands.csv", by_band),
        (tmp_path / "detectors.csv", gains[:, :1]),
        (gains, gains),
    ]:
        result = raster.pipe("radiance", gain=gain, dark=50, offset=-1.5, integration_time="2,4")
        assert np.allclose(result.read(), (counts - 50.0) * expected / [[[2]], [[4]]] - 1.5)


def test_a_model_allows_another_integration_time_but_not_its_absence(rng):
    raster = sf.from_array(rng.random((2, 3, 3)))
    trained, other, without = (
        raster.pipe("radiance", **options).spec.signature
        for options in (
            {"gain": 2, "integration_time": 2},
            {"gain": 3, "integration_time": 5},
            {"gain": 2},
        )
    )
    assert band_order(trained, other) == [0, 1]
    with pytest.raises(sf.InputError, match="stages"):
        band_order(trained, without)


@given(st.sampled_from([0, 0.01, 1, 20]), st.integers(1, 300), st.integers(0, 99))
def test_dark_object_subtracts_the_exact_percentile_of_the_valid_cells(percentile, height, seed):
    values = np.random.default_rng(seed).integers(0, 900, (2, height, 270), np.uint16)
    raster = sf.from_array(values, nodata=0)
    decoded = raster.spec.decode(values)
    haze = np.nanpercentile(decoded, percentile, axis=(1, 2), keepdims=True, method="lower")
    result = raster.pipe("dark-object", percentile=percentile).read()
    assert np.array_equal(result, decoded - haze, equal_nan=True)


@pytest.mark.parametrize(("side", "noise"), [(100, 2), (20, 2), (5, 2), (100, 0), (3, 0)])
def test_dark_object_does_not_take_noise_for_darkness_nor_miss_a_small_shadow(rng, side, noise):
    ground = np.full((1, 260, 260), 90.0)
    ground[:, 13 : 13 + side, 21 : 21 + side] = 30
    values = rng.normal(ground, noise)
    haze = values - sf.from_array(values).pipe("dark-object").read()
    assert np.allclose(haze, 30, atol=(0.6 if side > 15 else 3) * noise)


def test_dark_object_ranks_some_rows_of_a_large_image(rng, monkeypatch):
    monkeypatch.setattr("specflow_plugins.radiometry.dark_object._MOST_KEPT", 3000)
    values = rng.random((1, 700, 300))
    haze = values - sf.from_array(values).pipe("dark-object", percentile=10).read()
    assert np.allclose(haze, np.percentile(values[:, ::7], 10, method="lower"))


def test_empirical_line_from_polygons_with_spectra_or_numbers(rng, tmp_path):
    spectra = sf.SpectralTable([400, 900], [[0.6, 0.4], [0.05, 0.1], [0.3, 0.3]], ("w", "k", "g"))
    truth, features = rng.random((2, 20, 30)), []
    for index, left in ((1, 2), (2, 12), (0, 22)):
        truth[:, 4:8, left : left + 4] = spectra.values[index, :, None, None]
        ring = [TRANSFORM @ (left + x, 4 + y) for x, y in ((0, 0), (4, 0), (4, 4), (0, 4), (0, 0))]
        properties = {"name": spectra.names[index], "r": spectra.values[index, 0]}
        geometry = {"type": "Polygon", "coordinates": [ring]}
        features.append({"type": "Feature", "properties": properties, "geometry": geometry})
    crs = {"type": "name", "properties": {"name": CRS}}
    path = tmp_path / "tarps.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", "crs": crs, "features": features}))
    raster = sf.from_array(40 + 900 * truth, crs=CRS, transform=TRANSFORM, wavelengths=[400, 900])

    named = raster.pipe("empirical-line", targets=path, field="name", reflectance=spectra)
    assert np.allclose(named.read(), truth)
    assert np.allclose(raster.pipe("empirical-line", targets=path, field="r").read()[0], truth[0])
    measured = raster.pipe(
        "empirical-line", measured=40 + 900 * spectra.values, reflectance=spectra
    )
    assert np.allclose(measured.read(), truth)
    one = raster.pipe("empirical-line", at=(13, 5), reflectance=0.3).read()
    assert np.allclose(one, raster.read() * 0.3 / 310)

    for options, message in [
        ({"targets": path, "reflectance": "0.6,0.3,0.05"}, "order of the targets"),
        ({"targets": path, "reflectance": "0.6,0.3"}, "for 2 targets"),
        ({"targets": path, "field": "r", "saturation": 500}, "target 3 is saturated"),
        ({"at": "0,0", "reflectance": 0.5}, "not within"),
    ]:
        with pytest.raises(sf.UsageError, match=message):
            raster.pipe("empirical-line", **options).read()


@pytest.mark.parametrize("mode", ["gain", "offset"])
def test_cross_track_levels_to_the_middle_column(rng, mode):
    ground = rng.uniform(50, 90, (2, 40, 1)) * np.ones(301)
    across = np.linspace(-1, 1, 301)
    profile = 0.2 * across - 0.1 * across**2
    seen = ground * (1 + profile) if mode == "gain" else ground + 30 * profile
    seen[:, :, :20] = ground[:, :, :20] = np.nan
    result = sf.from_array(seen).pipe("cross-track", mode=mode).read()
    assert np.allclose(result, ground, equal_nan=True)


@pytest.mark.parametrize("mode", ["both", "gain", "offset"])
def test_destripe_removes_stripes_and_keeps_the_gradient(rng, mode):
    ground = rng.uniform(200, 900, (1, 300, 1)) * np.linspace(0.7, 1.3, 280)
    gain, offset = (
        rng.normal(1, 0.03 * (mode != "offset"), 280),
        rng.normal(0, 9 * (mode != "gain"), 280),
    )
    gain[100] = 1 if mode == "offset" else 0.4
    striped = ground * gain + offset
    striped[:, :, 200] = 77
    result = sf.from_array(striped).pipe("destripe", mode=mode).read()
    assert np.array_equal(np.isnan(result).any(axis=(0, 1)), np.arange(280) == 200)
    before = np.delete(striped - ground, [100, 200], axis=2).std()
    assert np.sqrt(np.nanmean((result - ground) ** 2)) < before / 4


def test_destripe_makes_no_stripe_of_a_small_bright_thing(rng):
    ground = rng.uniform(200, 300, (1, 512, 1)) * np.ones(60)
    ground[:, 100:104, 20:40] = 4000
    assert np.allclose(sf.from_array(ground).pipe("destripe").read(), ground, rtol=0.005)


@pytest.mark.parametrize(
    ("name", "options"),
    [("destripe", {}), ("cross-track", {}), ("radiance", {"gain": np.ones((1, 9))})],
)
def test_stages_that_need_detectors_refuse_a_map_unless_told(rng, name, options):
    values = rng.random((1, 9, 9))
    for facts in (
        {"crs": CRS, "transform": TRANSFORM},
        {"transform": TRANSFORM},
        {"capture": "ortho"},
    ):
        with pytest.raises(sf.InputError, match="capture='line'"):
            sf.from_array(values, **facts).pipe(name, **options)
    assert sf.from_array(values, crs=CRS, capture="line").pipe(name, **options).spec.crs


@pytest.mark.parametrize("stage", ["cross-track", "destripe"])
@pytest.mark.parametrize(("dtype", "bands"), [("uint16", 3), ("uint16", 12), ("float32", 3)])
def test_a_pass_shared_with_dark_object_changes_nothing(rng, monkeypatch, stage, dtype, bands):
    counts = rng.normal(2000, 200, (bands, 600, 700)) * rng.normal(1, 0.03, 700)
    counts[:, 300:304, 50:90] = 9000
    counts[rng.random(counts.shape) < 0.01] = counts[2] = 0
    clear = sf.from_array(counts.astype(dtype), nodata=0, capture="line").pipe("dark-object")
    apart = sf.from_array(clear.read(), capture="line").pipe(stage).read()
    scans, scan = [], passes.scan
    monkeypatch.setattr(passes, "scan", lambda *given: scans.append(scan(*given)))
    np.testing.assert_allclose(clear.pipe(stage).read(), apart, rtol=1e-5, atol=1e-3)
    assert len(scans) == 2  # one to measure, and one to read


@pytest.mark.parametrize(
    ("stage", "options"),
    [
        ("dark-object", {}),
        ("dark-object", {"haze": 50}),
        ("destripe", {}),
        ("cross-track", {}),
        ("empirical-line", {"at": "3,3", "radius": 1, "reflectance": 0.5}),
    ],
)
def test_a_glint_stays_known_after_a_correction(stage, options):
    counts = np.random.default_rng(0).integers(100, 200, (2, 20, 24), np.uint16)
    counts[0, 12, 12] = 4095
    corrected = sf.from_array(counts, white_level=4095, capture="line").pipe(stage, **options)
    assert corrected.spec.marks_saturation
    assert (corrected.spec.saturated(corrected.read()) == (counts == 4095)).all()
    stretched = sf.from_array(counts.clip(max=255).astype(np.uint8), capture="line")
    assert np.isfinite(stretched.pipe(stage, **options).read()).all()


def test_a_target_that_an_earlier_stage_found_saturated_is_refused():
    counts = np.full((1, 9, 9), 1000, np.uint16)
    counts[0, 3, 3] = 65535
    clear = sf.from_array(counts).pipe("dark-object", haze=50)
    with pytest.raises(sf.InputError, match="target 1 is saturated"):
        clear.pipe("empirical-line", at="3,3", radius=1, reflectance=0.5).read()
