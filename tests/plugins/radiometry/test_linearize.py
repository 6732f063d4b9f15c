import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ImageCms

import specflow as sf
from specflow.testing import check_stage


def linear(values, facts=None, **options):
    raster = sf.from_array(values, **facts or {}).pipe("linearize", **options)
    return raster.read(raster.spec.window)


def grey_profile(tag):
    header = bytes(16) + b"GRAY" + bytes(16) + b"acsp" + bytes(88)
    return header + struct.pack(">I4sII", 1, b"kTRC", 144, len(tag)) + tag


def parametric(kind, *numbers):
    fixed = np.rint(np.multiply(numbers, 65536)).astype(">i4")
    return b"para" + struct.pack(">4xH2x", kind) + fixed.tobytes()


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535), ("f4", 1), ("f8", 1)])
def test_a_plain_exponent_needs_nothing_else(dtype, white):
    values = np.linspace(0, white, 65536).astype(dtype).reshape(1, 256, 256)
    expected = (values.astype(float) / white) ** 2.2
    assert np.allclose(linear(values, gamma=2.2), expected, rtol=2e-6, atol=0)
    if dtype[0] == "u":
        assert np.array_equal(linear(values, gamma=2.2), expected.astype(np.float32))


def test_data_that_does_not_fill_its_type_is_refused_until_the_white_is_known(rng):
    twelve = rng.integers(0, 4096, (1, 9, 9), np.uint16)
    expected = (twelve / 4095) ** 2.2
    with pytest.raises(sf.InputError, match="`white=4095`"):
        linear(twelve, gamma=2.2)
    with pytest.raises(sf.InputError, match="`white=4095`"):
        linear(np.where(twelve < 99, 65535, twelve), {"nodata": 65535}, gamma=2.2)
    with pytest.raises(sf.InputError, match="fractions of white"):
        linear(twelve * 1.0, gamma=2.2)
    with pytest.raises(sf.OptionError, match="white"):
        sf.from_lines(iter(twelve)).pipe("linearize", gamma=2.2)
    assert np.allclose(linear(twelve, gamma=2.2, white=4095), expected)
    assert np.allclose(linear(twelve, {"white_level": 4095}, gamma=2.2), expected)


@given(
    st.lists(
        st.tuples(st.floats(0.5, 2), st.floats(0.3, 3), st.floats(0, 0.2)), min_size=1, max_size=3
    )
)
def test_it_inverts_the_sensor_model_in_each_band(bands):
    a, exponent, b = np.array(bands).T[:, :, None, None]
    light = np.linspace(0.01, 0.9, 12).reshape(1, 3, 4)
    options = {"gamma": 1 / exponent, "black": b, "scale": a * (1 - b) ** (1 / exponent)}
    options = {name: numbers.ravel() for name, numbers in options.items()}
    assert np.allclose(linear((light / a) ** exponent + b, white=1, **options), light)


def test_nodata_stays_and_values_below_black_keep_their_sign():
    values = np.array([[-9, 0, 100, 200, 1100]], np.int16)
    result = linear(values, {"nodata": -9}, gamma=2, black=100, white=1100)
    assert np.allclose(result, [np.nan, -0.01, 0, 0.01, 1], equal_nan=True)


def test_srgb_by_name_and_from_a_profile_match_colour_science(tmp_path):
    import tifffile

    codes = np.arange(256, dtype=np.uint8).reshape(1, 16, 16).repeat(3, 0)
    expected = sf.colour_science().models.eotf_sRGB(codes / 255)
    assert np.allclose(linear(codes, curve="sRGB"), expected, atol=1e-7)
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    tifffile.imwrite(tmp_path / "a.tif", codes.transpose(1, 2, 0), iccprofile=profile)
    result = sf.open(tmp_path / "a.tif").pipe("linearize")
    assert np.allclose(result.read(), expected, atol=2e-5)
    assert result.spec.icc_profile is None


@pytest.mark.parametrize(
    ("tag", "curve"),
    [
        (b"curv" + struct.pack(">4xI", 0), lambda x: x),
        (b"curv" + struct.pack(">4xIH", 1, 563), lambda x: x ** (563 / 256)),
        (
            b"curv" + struct.pack(">4xI3H", 3, 0, 13107, 65535),
            lambda x: np.maximum(0.4 * x, 1.6 * x - 0.6),
        ),
        (parametric(0, 1.8), lambda x: x**1.8),
        (parametric(1, 2, 1.25, -0.25), lambda x: np.maximum(1.25 * x - 0.25, 0) ** 2),
        (parametric(2, 2, 1, -0.25, 0.125), lambda x: np.maximum(x - 0.25, 0) ** 2 + 0.125),
        (parametric(4, 2, 1, 0, 0.5, 0.5, 0.1, 0.1), lambda x: np.maximum(x, 0.5) * x + 0.1),
    ],
    ids=range(7),
)
def test_every_kind_of_icc_curve(tmp_path, tag, curve):
    (tmp_path / "grey.icc").write_bytes(grey_profile(tag))
    values = np.linspace(0, 1, 21)[None]
    assert np.allclose(linear(values, curve=tmp_path / "grey.icc"), curve(values), atol=1e-4)
    (tmp_path / "grey.icc").write_bytes(grey_profile(tag)[:-1])
    with pytest.raises(sf.InputError, match="damaged"):
        linear(values, curve=tmp_path / "grey.icc")


def test_a_measured_curve_is_matched_to_the_bands_by_name(tmp_path):
    (tmp_path / "curve.csv").write_text("g,Linear,r\n200,1,250\n10,0,0\n100,0.2,50\n")
    values = np.array([[[0, 25, 250]], [[1, 100, 250]]], np.uint8)
    result = linear(values, {"bands": "r,g"}, curve=tmp_path / "curve.csv")
    assert np.allclose(result[:, 0], [[0, 0.1, 1], [-0.02, 0.2, 1.4]])


def test_mistakes_are_named():
    for options, message in [
        ({}, "no ICC profile"),
        ({"gamma": 0}, "above 0"),
        ({"gamma": "2,2"}, "2 bands"),
        ({"gamma": "steep"}, "`gamma`"),
        ({"gamma": 2, "curve": "srgb"}, "give one"),
        ({"gamma": 2, "black": 300}, "below the white"),
        ({"curve": "adobe"}, "give srgb"),
        ({"curve": {"linear": [0, 0.5, 1], "value": [0, 200, 100]}}, "must rise"),
    ]:
        with pytest.raises(sf.UsageError, match=message):
            linear(np.zeros((3, 2, 2), np.uint8), **options)


def test_the_stage_contract(rng):
    stage = sf.installed.stages["linearize"](gamma="2.2,1.8")
    check_stage(stage, sf.from_array(rng.integers(0, 65535, (2, 30, 40), np.uint16), nodata=0))
    check_stage(stage, sf.from_array(rng.random((2, 30, 40), np.float32)))


def test_the_curve_is_fitted_to_the_greys_of_a_chart(cli, tmp_path, rng):
    patches = sf.colour_science().SDS_COLOURCHECKERS["BabelColor Average"].values()
    nm = np.arange(400, 701, 10)
    spectra = np.array([patch[nm] for patch in patches])
    sf.write_spectra(tmp_path / "chart.csv", sf.SpectralTable(nm, spectra))
    light = spectra[:, [20, 14, 6]].T.reshape(3, 4, 6).repeat(20, 1).repeat(20, 2)
    gamma, black = np.array([[2.0, 2.2, 2.4], [900, 1000, 1100]])[:, :, None, None]
    image = rng.normal(black + 55000 * light ** (1 / gamma), 20).astype(np.uint16)
    sf.from_array(image, wavelengths=[600, 540, 460]).write(tmp_path / "chart.tif")

    chart = "--chart 6x4 --corners 0,0 120,0 120,80 0,80 --spectra chart.csv"
    assert "6 grey patches" in cli("fit-gamma chart.tif", chart, "-o tone.toml").out
    result = sf.open(tmp_path / "chart.tif").pipeline(tmp_path / "tone.toml")
    assert np.abs(result.read() - light).max() < 0.005

    corners = [(0, 0), (120, 0), (120, 80), (0, 80)]
    fit = sf.fit_gamma("chart.tif", chart="6x4", corners=corners, spectra="chart.csv")
    assert np.allclose(fit.options["gamma"], gamma.ravel(), atol=0.005)
    assert np.array_equal(sf.open("chart.tif").pipe(fit.stage).read(), result.read())
