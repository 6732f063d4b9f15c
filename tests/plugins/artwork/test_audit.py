import csv
import dataclasses
import json

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage

import specflow as sf
from benchmarks.accuracy import chart_finding as charts
from specflow.colour import xyz_weights
from specflow.raster import Credits
from specflow_plugins.artwork import Tag
from specflow_plugins.artwork.icc import profile_of
from specflow_plugins.artwork.spaces import SPACES

CORNERS = np.array([[20.0, 16], [236, 24], [231, 168], [15, 160]])
PROFILE = profile_of(SPACES["prophoto"])


@pytest.fixture(scope="module")
def codes(classic):
    """A faultless master's ProPhoto values, from 0 to 1."""
    xyz = classic.values @ xyz_weights(classic.wavelengths)[0].T
    light = np.linalg.solve(SPACES["prophoto"].to_xyz, xyz.T).T
    image = charts.with_chart(np.full((3, 190, 256), 0.2), light, (6, 4), CORNERS, frame=0.01)
    return ndimage.gaussian_filter(image, 0.8, axes=(1, 2)) ** (1 / 1.8)


def save(path, codes, profile=PROFILE, top=65535):
    pixels = np.rint(top * np.moveaxis(codes, 0, -1).clip(0, 1)).astype(np.min_scalar_type(top))
    tifffile.imwrite(path, pixels, photometric="rgb", iccprofile=profile, resolution=(600, 600))
    return path


def audit(path, spectra, **options):
    return sf.audit(path, chart="6x4", spectra=spectra, **options)


def shifted(codes, shift):
    return np.array([ndimage.shift(codes[0], shift, mode="nearest"), *codes[1:]])


@pytest.mark.filterwarnings("ignore:Aligning", "ignore:Trimming")
def test_the_figures_are_those_of_little_cms_and_colour_science(classic, codes, tmp_path):
    colour, faulty = sf.colour_science(), codes**1.06 * np.reshape([1.03, 1, 0.96], (3, 1, 1))
    figures = audit(save(tmp_path / "master.tif", faulty), classic).figures()
    x, y = charts.ChartGrid(6, 4, CORNERS).outlines(1).mean(axis=1).astype(int).T
    rgb = tifffile.imread(tmp_path / "master.tif")[None, y, x]
    xyz = imagecodecs.cms_transform(
        rgb,
        PROFILE,
        imagecodecs.cms_profile("xyz"),
        colorspace="rgb",
        outcolorspace="xyz",
        outdtype="f4",
        intent=1,
    )[0]
    d50 = colour.CCS_ILLUMINANTS["CIE 1931 2 Degree Standard Observer"]["D50"]
    spectra = (colour.SpectralDistribution(each, classic.wavelengths) for each in classic.values)
    truth = [colour.sd_to_XYZ(each, illuminant=colour.SDS_ILLUMINANTS["D50"]) for each in spectra]
    lab, truth = colour.XYZ_to_Lab(xyz, d50), colour.XYZ_to_Lab(np.divide(truth, 100), d50)
    ours = np.array([[patch[key] for key in "Lab"] for patch in figures["patches"]])
    np.testing.assert_allclose(ours, lab, atol=0.03)
    errors, greys = colour.delta_E(lab, truth), (lab - truth)[18:]
    # colour-science integrates spectra of 10 nm by ASTM E308, and we interpolate them.
    np.testing.assert_allclose([p["de2000"] for p in figures["patches"]], errors, atol=0.15)
    expected = {
        "de2000_mean": errors.mean(),
        "de2000_p90": np.percentile(errors, 90),
        "lightness_error": np.abs(greys[:, 0]).max(),
        "white_balance_error": np.hypot(*greys[:, 1:].T).max(),
    }
    for name, value in expected.items():
        assert figures["measures"][name]["value"] == pytest.approx(value, abs=0.08), name


FAULTS = {
    None: lambda codes: codes,
    "white_balance_error": lambda codes: codes * np.reshape([1, 1, 0.975], (3, 1, 1)),
    "lightness_error": lambda codes: codes**1.05,
    "lightness_noise": lambda c: c + np.random.default_rng(0).normal(0, 0.012, c.shape[1:]),
    "misregistration": lambda codes: shifted(codes, (0.3, -0.4)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_fails_its_own_line_alone(classic, codes, tmp_path, fault):
    result = audit(save(tmp_path / "master.tif", FAULTS[fault](codes)), classic)
    assert result.failed == [fault] * bool(fault)


@pytest.mark.parametrize("shift", [(0, 0), (0.1, 0.2), (-1.5, 2)])
def test_a_shifted_channel_is_measured_through_noise(classic, codes, tmp_path, rng, shift):
    noisy = shifted(codes, shift) + rng.normal(0, 0.01, codes.shape)
    measured = audit(save(tmp_path / "master.tif", noisy), classic).measured
    assert measured["misregistration"] == pytest.approx(np.hypot(*shift), abs=0.05)


def test_a_clipped_white_is_graded_and_not_left_out(classic, codes, tmp_path):
    result = audit(save(tmp_path / "master.tif", codes * 1.15), classic)
    assert result.figures()["patches"][18]["L"] == pytest.approx(100, abs=0.01)


def test_the_files_own_facts_are_graded(classic, codes, tmp_path):
    path = save(tmp_path / "copy.tif", codes, imagecodecs.cms_profile("srgb"), top=255)
    lines = audit(path, classic, standard="fadgi-2016").figures()["measures"]
    assert [
        (lines[n]["value"], lines[n]["level_met"]) for n in ("ppi", "bit_depth", "colour_space")
    ] == [
        (600, "4 stars"),
        (8, "2 stars"),
        ("sRGB", "2 stars"),
    ]
    bare = save(tmp_path / "bare.tif", codes, None)
    with pytest.raises(sf.InputError, match="input_space"):
        audit(bare, classic)
    assert audit(bare, classic, input_space="prophoto").failed == ["colour_space"]


def test_the_command_files_a_table_and_a_report(classic, codes, cli, tmp_path):
    save(tmp_path / "master.tif", codes**1.05)
    names = ("=A1<b>", *classic.names[1:])
    sf.write_spectra(tmp_path / "chart.csv", dataclasses.replace(classic, names=names))
    line = "audit master.tif --chart 6x4 --spectra chart.csv"
    figures = json.loads(cli(line, "--json -o patches.csv --report audit.html").out)
    assert (figures["passed"], figures["level_met"]) == (False, "3 stars")
    assert "sharpness (SFR)" in figures["not_measured"]
    rows = list(csv.DictReader((tmp_path / "patches.csv").read_text("utf-8").splitlines()))
    assert [float(row["de2000"]) for row in rows] == [p["de2000"] for p in figures["patches"]]
    assert not rows[0]["name"].startswith("=")
    page = (tmp_path / "audit.html").read_text("utf-8")
    assert all(text in page for text in ("master.tif", "chart.csv", figures["date"], "A1&lt;b&gt;"))
    assert "FAIL" in cli(line, "--level 4", status=1).out
    cli(line, "--standard iso-19264-1 --level b")
    assert "one of 4, 3, 2" in cli(line, "--level A", status=2).err


def test_a_master_is_tagged(codes, cli, tmp_path):
    save(tmp_path / "scan.tif", codes)
    cli("run scan.tif -o master.tif ! tag --creator Müller --rights CC0 --ppi 450")
    with tifffile.TiffFile(tmp_path / "master.tif") as tiff:
        page = tiff.pages.first
        assert [page.tags[name].value for name in ("Artist", "Copyright")] == ["Müller", "CC0"]
        assert (page.resolution, page.iccprofile) == ((450, 450), PROFILE)
        np.testing.assert_array_equal(page.asarray(), tifffile.imread(tmp_path / "scan.tif"))


def test_a_tag_is_not_overruled_by_older_xmp():
    xmp = (
        '<d tiff:XResolution="72/1"><dc:creator><li>Old</li></dc:creator><dc:title>T</dc:title></d>'
    )
    spec = sf.from_array(np.zeros((3, 2, 2))).spec.replace(credits=Credits(xmp=xmp, make="M"))
    stated = Tag(creator="New", ppi=300).plan(spec).spec.credits
    assert stated == Credits(creator="New", make="M", xmp="<d><dc:title>T</dc:title></d>")


@pytest.mark.parametrize("top", [255, 65535])
@pytest.mark.parametrize(("dtype", "white"), [("uint8", 255), ("uint16", 65535), ("float32", 1)])
def test_a_picture_in_another_type_looks_the_same(codes, tmp_path, top, dtype, white):
    picture = sf.open(save(tmp_path / "in.tif", codes * 1.15, top=top))
    picture.write(tmp_path / "out.tif", dtype=dtype)
    shown = np.moveaxis(tifffile.imread(tmp_path / "out.tif") / white, -1, 0)
    step = 0.51 / min(top, 255 if dtype == "uint8" else top)
    np.testing.assert_allclose(shown, picture.read() / top, atol=step)
    back = sf.open(tmp_path / "out.tif")
    np.testing.assert_allclose(back.read(decode=True), picture.read(), atol=step * top)
    lightness = (each.pipe("render", space="lab").read()[0] for each in (picture, back))
    np.testing.assert_allclose(*lightness, atol=0.5 if dtype == "uint8" else 0.01)


def test_a_scaled_picture_is_refused_for_its_true_cause(codes, tmp_path):
    sf.open(save(tmp_path / "in.tif", codes)).write(tmp_path / "scaled.zarr", dtype="int16")
    scaled = sf.open(tmp_path / "scaled.zarr")
    with pytest.raises(sf.OptionError, match="these scaled int16 values do not span"):
        scaled.write(tmp_path / "out.tif")
    scaled.write(tmp_path / "out.tif", dtype="uint8")
    shown = np.moveaxis(np.array(Image.open(tmp_path / "out.tif")), -1, 0)
    np.testing.assert_allclose(shown, 255 * codes, atol=0.51)


def test_a_grey_image_is_refused_as_such(classic, codes):
    with pytest.raises(sf.InputError, match="is grey"):
        audit(sf.from_array(codes[:1]), classic)
