import tracemalloc

import numpy as np
import pytest
import rasterio
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st

import specflow as sf
from specflow.testing import check_stage
from support import write_tiff


def capture(rng, shape=(3, 20, 30), lines=None):
    """A scene, a dark and a white reference."""
    reference = (shape[0], lines or shape[1], shape[2])
    ranges = (200, 3000, shape), (80, 120, reference), (3100, 3900, reference)
    return [rng.integers(*each, dtype=np.uint16) for each in ranges]


def formula(scene, dark, white, lines=True):
    dark, white = (x.mean(axis=1, keepdims=True) if lines else x * 1.0 for x in (dark, white))
    return (scene - dark) / (white - dark)


def counts(result):
    return {label.split(": cells ")[1][:13]: count for label, (count, _) in result.tallies.items()}


def test_the_corn_kernel_matches_numpy_and_reopens_elsewhere(data, cli, tmp_path):
    import spectral
    import xarray

    names = "4-22-22_right_same_B73_top_00", "dark_reference_crop", "white_reference_crop"
    scene, dark, white = headers = [data / f"pushbroom/corn_kernel/{name}.hdr" for name in names]
    raw = (np.fromfile(h.with_suffix(".raw"), "<u2").reshape(31, 580, 43) for h in headers)
    expected = formula(*(cube.transpose(1, 0, 2) for cube in raw))
    for output in ("corn.hdr", "corn.zarr", "corn.tif"):
        cli("run", scene, "-o", output, "! flat-field --dark", dark, "--white", white)
    wavelengths = sf.open(scene).spec.wavelengths
    assert len(wavelengths) == 580

    image = spectral.envi.open(tmp_path / "corn.hdr")
    assert np.allclose(image.open_memmap(interleave="bsq"), expected, rtol=0, atol=1e-5)
    assert np.allclose(image.bands.centers, wavelengths)
    for file in (image.filename, tmp_path / "corn.tif"):
        with rasterio.open(file) as dataset:
            assert np.allclose(dataset.read(), expected, rtol=0, atol=1e-5)
            assert float(dataset.tags(580)["wavelength"]) == wavelengths[-1]
    cube = xarray.open_zarr(tmp_path / "corn.zarr")
    assert np.allclose(cube["data"], expected, rtol=0, atol=1e-5)
    assert np.allclose(cube["wavelength"], wavelengths)


def test_references_in_two_layouts_and_types(data):
    dark, white = (data / f"pushbroom/mvx_references/{n}Reference.hdr" for n in ("dark", "white"))
    low, high = sf.open(dark).read(), sf.open(white).read()
    result = (
        sf.from_array((low + high.astype(float)) / 2)
        .pipe("flat-field", dark=dark, white=white)
        .read()
    )
    assert np.isnan(result[high <= low]).all()  # the lamp fades out in the last bands
    assert np.isfinite(result[high > low + 40]).all()
    assert np.allclose(result[np.isfinite(result)], 0.5, atol=1e-4)


@given(st.integers(1, 40), st.integers(0, 99))
def test_references_of_any_length_are_averaged(lines, seed):
    scene, dark, white = capture(np.random.default_rng(seed), lines=lines)
    result = sf.from_array(scene, capture="line").pipe("flat-field", dark=dark, white=white)
    assert np.allclose(result.read(result.spec.window), formula(scene, dark, white), atol=1e-6)
    assert result.spec.quantity == "reflectance"


def test_a_long_reference_is_averaged_in_bounded_memory(rng):
    line = rng.integers(3000, 4000, (4, 1, 500), np.uint16)
    white = sf.from_array(np.broadcast_to(line, (4, 25_000, 500)))  # 100 MB, were it real
    tracemalloc.start()
    result = sf.from_array(line // 2 * 2, capture="line").pipe("flat-field", white=white)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6
    assert np.allclose(result.read(), line // 2 * 2 / line)


def test_frames_are_used_pixel_by_pixel_and_an_unknown_camera_is_asked_about(rng):
    scene, dark, white = capture(rng, (5, 20, 30))
    stage = sf.installed.stages["flat-field"](dark=dark, white=white)
    result = sf.from_array(scene, capture="frame").pipe(stage).read(chunk=16)
    assert np.allclose(result, formula(scene, dark, white, lines=False), atol=1e-6)
    with pytest.raises(sf.InputError, match="capture='line'"):
        sf.from_array(scene).pipe(stage)
    with pytest.raises(sf.InputError, match="orthorectified"):
        sf.from_array(scene, crs="EPSG:3067").pipe(stage)


def test_panel_spectrum_and_exposures(rng):
    truth = rng.random((3, 8, 10))
    panel = np.array([0.9, 0.8, 0.7])[:, None, None]
    response = rng.uniform(500, 900, (3, 1, 10))
    result = sf.from_array(30 + 4 * response * truth, wavelengths=[400, 500, 600]).pipe(
        "flat-field",
        dark=30,
        white=20 + 1.5 * response * panel,
        white_dark=20,
        reflectance=sf.SpectralTable([300, 700], [1.0, 0.6]),
        integration_time=4,
        white_integration_time=1.5,
    )
    assert np.allclose(result.read(), truth)


@pytest.mark.parametrize("white", ["w1.tif,w2.tif", "w*.tif"])
def test_each_stacked_input_has_its_reference(cli, tmp_path, rng, white):
    scene, dark, bright = capture(rng, (2, 9, 11))
    for name, cube in {"s": scene, "w": bright, "d": dark[:1]}.items():
        for number, band in enumerate(cube, start=1):
            write_tiff(tmp_path / f"{name}{number}.tif", band[None], crs=None, transform=None)
    stage = f"! flat-field --white {white} --dark d1.tif"
    cli("run s1.tif s2.tif --stack --capture frame -o out.tif", stage)
    expected = formula(scene, dark[:1], bright, lines=False)
    assert np.allclose(sf.open(tmp_path / "out.tif").read(), expected, atol=1e-6)


def test_wider_references_are_aligned_by_transform_or_origin_and_never_by_guess(rng):
    scene, dark, white = capture(rng)
    expected = formula(scene, dark, white)[:, :, 7:20]
    grid = {"transform": Affine.scale(2, -2), "capture": "line"}
    placed = {"dark": sf.from_array(dark, **grid), "white": sf.from_array(white, **grid)}
    cropped = sf.from_array(scene, **grid).pipe("crop", columns="7:20")
    assert np.allclose(cropped.pipe("flat-field", **placed).read(), expected, atol=1e-6)

    part = sf.from_array(scene[:, :, 7:20], capture="line")
    result = part.pipe("flat-field", dark=dark, white=white, origin=7)
    assert np.allclose(result.read(), expected, atol=1e-6)
    with pytest.raises(sf.InputError, match="`origin='X'`"):
        part.pipe("flat-field", dark=dark, white=white)
    with pytest.raises(sf.OptionError, match="does not fit"):
        part.pipe("flat-field", dark=dark, white=white, origin=18)

    frame = sf.from_array(scene[:, 3:9, 7:20], capture="frame")
    result = frame.pipe("flat-field", dark=dark, white=white, origin="7,3").read()
    assert np.allclose(result, formula(scene, dark, white, False)[:, 3:9, 7:20], atol=1e-6)


def test_dead_and_saturated_cells_are_counted_and_become_nodata_or_are_repaired(rng, tmp_path):
    truth = np.broadcast_to(np.linspace(0.1, 0.9, 30), (2, 10, 30))
    white = rng.uniform(3000, 3900, (2, 1, 30))
    white[0, 0, 15:17] = 103  # barely above the dark, by noise
    scene = 100 + (white - 100) * truth
    white[1, 0, 4] = scene[1, 5, 20] = 4095
    scene[0, 2, 15] = scene[1, 8, 8] = np.nan
    options = {"white": white, "dark": 100, "saturation": 4095}

    plain = sf.from_array(scene).pipe("flat-field", **options)
    assert counts(plain.write(tmp_path / "a.zarr")) == {"had a dead de": 29, "were saturate": 1}
    assert np.isnan(plain.read()).sum() == 32

    repaired = sf.from_array(scene).pipe("flat-field", **options, repair=True)
    assert counts(repaired.write(tmp_path / "b.zarr", chunk=16))["were repaired"] == 30
    expected = np.where(np.isnan(scene), np.nan, truth)
    assert np.allclose(sf.open(tmp_path / "b.zarr").read(), expected, equal_nan=True)


def test_references_follow_the_scene_through_linearize_and_bands(rng):
    scene, dark, white = (cube * 16 for cube in capture(rng))
    named = {"bands": "r,g,b", "capture": "frame"}
    ready = sf.from_array(scene, **named).pipe("linearize", gamma=2.2).pipe("bands", select="b,r")
    result = ready.pipe(
        "flat-field", dark=sf.from_array(dark, **named), white=sf.from_array(white, **named)
    )
    linear = [(cube / 65535) ** 2.2 for cube in (scene, dark, white)]
    assert np.allclose(result.read(), formula(*linear, lines=False)[[2, 0]], atol=1e-6)
    with pytest.raises(sf.InputError, match="pick its bands afterwards"):
        ready.pipe("flat-field", white=white[:2])
    with pytest.raises(sf.InputError, match="different stages"):
        sf.from_array(scene, **named).pipe("radiance", gain=2).pipe("flat-field", white=white)


def test_mistakes_are_named(rng):
    scene, dark, white = capture(rng)
    raster = sf.from_array(scene, capture="line", wavelengths=[400, 500, 600])
    for options, message in [
        ({"white": dark, "dark": white}, "swapped"),
        ({"white": white[:2]}, "2 bands"),
        ({"white": white[:, :, :9]}, "smaller"),
        ({"white": white, "saturation": 1000}, "saturated"),
        ({"white": white, "reflectance": 99}, "fraction"),
        ({"white": white, "integration_time": 2}, "both"),
        ({"white": sf.from_array(white, wavelengths=[400, 500, 650])}, "600 nm"),
        ({"white": "absent.hdr"}, "does not exist"),
    ]:
        with pytest.raises(sf.UsageError, match=message):
            raster.pipe("flat-field", **options)


@pytest.mark.parametrize("camera", ["line", "frame"])
def test_the_stage_contract(rng, camera, tmp_path):
    scene, dark, white = capture(rng)
    white[1, :, 10] = 0
    dark, white = write_tiff(tmp_path / "d.tif", dark), write_tiff(tmp_path / "w.tif", white)
    stage = sf.installed.stages["flat-field"](dark=dark, white=white, repair=True)
    check_stage(stage, sf.from_array(scene, capture=camera, nodata=0))


def test_a_reference_is_found_whatever_its_name_and_beside_its_pipeline(rng, tmp_path):
    scene, dark, white = capture(rng)
    for name, cube in {"white": white, "dark, 2ms.tif": dark}.items():
        write_tiff(tmp_path / name, cube)
    stage = '[[stage]]\nname = "flat-field"\nwhite = "white"\ndark = "dark, 2ms.tif"\n'
    (tmp_path / "job.toml").write_text(stage)
    result = sf.from_array(scene, capture="line").pipeline(tmp_path / "job.toml")
    assert np.allclose(result.read(), formula(scene, dark, white), atol=1e-6)


def test_what_was_clipped_before_linearize_is_still_saturated():
    scene = sf.from_array(np.array([[255, 254]], np.uint8)).pipe("linearize", curve="srgb")
    assert np.isnan(scene.pipe("flat-field", white=0.9).read()).tolist() == [[[True, False]]]


def test_a_photograph_and_a_card_of_its_size_are_frames(rng):
    scene, dark, white = capture(rng, (3, 9, 11))
    card, black = sf.from_array(white), sf.from_array(dark)
    result = sf.from_array(scene).pipe("flat-field", white=card, dark=black)
    assert np.allclose(result.read(), formula(scene, dark, white, lines=False), atol=1e-6)
