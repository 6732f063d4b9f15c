import io
import shutil
import subprocess

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

import specflow as sf
from benchmarks.accuracy.artwork import SPACES, WAVELENGTHS, master_errors, reference_lab
from specflow.testing import check_stage
from specflow_plugins.artwork import Render
from specflow_plugins.artwork.icc import profile_of
from specflow_plugins.artwork.spaces import SPACES as DEFINED

THEIR_NAMES = "sRGB", "Adobe RGB (1998)", "ECI RGB v2", "ProPhoto RGB"


def cube(spectra):
    return sf.from_array(np.asarray(spectra, np.float32).T[:, None], wavelengths=WAVELENGTHS)


def row(raster):
    return raster.read(decode=True)[:, 0].T


@pytest.mark.parametrize("space", ["prophoto", "lab"])
def test_it_keeps_the_contract(rng, space):
    values = rng.random((31, 24, 40), np.float32)
    check_stage(Render(space=space), sf.from_array(values, wavelengths=WAVELENGTHS))


@pytest.mark.parametrize("light", ["D50", "A"])
@pytest.mark.parametrize("space", SPACES)
def test_little_cms_reads_a_master_as_colour_science_computes_it(library, space, light):
    errors = master_errors(library, space, light)
    assert len(errors) > 120
    assert errors.max() < 0.1


@pytest.mark.parametrize(("ours", "theirs"), list(zip(SPACES, THEIR_NAMES, strict=True)))
def test_the_codes_are_those_of_the_standard_space(library, ours, theirs):
    colour = sf.colour_science()
    space, xyz = colour.RGB_COLOURSPACES[theirs], cube(library).pipe("render", space="xyz")
    white = colour.XYZ_to_xy(xyz.spec.viewing.white)
    expected = colour.XYZ_to_RGB(row(xyz), space, white, "Bradford").clip(0, 1)
    codes = row(xyz.pipe("render", space=theirs))
    np.testing.assert_allclose(space.cctf_decoding(codes / 65535), expected, atol=6e-4)


def test_lab_agrees_with_colour_science_and_renders_like_the_cube(library):
    lab = cube(library).pipe("render", space="lab")
    assert sf.delta_e_2000(row(lab), reference_lab(library)).max() < 0.05
    np.testing.assert_allclose(row(lab.pipe("render")), row(cube(library).pipe("render")), atol=2)


@pytest.mark.skipif(not shutil.which("vips"), reason="needs libvips")
@pytest.mark.parametrize("space", SPACES)
def test_libvips_reads_the_file_alike(tmp_path, classic, space):
    spectra = np.delete(classic.values, 17, axis=0)  # cyan is outside sRGB
    cube(spectra).pipe("render", space=space).write(tmp_path / "master.tif")
    # Through sRGB, since the L*a*b* of libvips 8.14 is half a unit off for any profile.
    command = "vips icc_transform master.tif srgb.tif srgb --embedded --intent relative --depth 16"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    colour, d50 = sf.colour_science(), (0.3457, 0.3585)
    rgb = tifffile.imread(tmp_path / "srgb.tif").reshape(-1, 3) / 65535
    lab = colour.XYZ_to_Lab(colour.sRGB_to_XYZ(rgb, d50, "Bradford"), d50)
    assert sf.delta_e_2000(lab, reference_lab(spectra)).max() < 0.3


@given(st.floats(0, 2e-4) | st.floats(0, 1), st.sampled_from(SPACES), st.sampled_from([8, 16]))
def test_greys_follow_the_curve_and_are_never_nodata(level, space, depth):
    top = 2**depth - 1
    spectra = np.outer([level, 0, 1, np.nan], np.ones(31))
    grey, black, white, missing = row(cube(spectra).pipe("render", space=space, depth=depth))
    expected = DEFINED[space].curve.encode(np.float64(level)) * top
    np.testing.assert_allclose(grey, expected, atol=1.05)
    assert (black.tolist(), white.tolist()) == ([0] * 3, [top] * 3)
    assert np.isnan(missing).all()


def test_a_master_keeps_its_resolution_and_counts_clipped_pixels(cli, tmp_path):
    spectra = np.outer([0.5, 1.4, 0.2, np.nan], np.ones(31)).astype(np.float32).T[:, None]
    layout = {"planarconfig": "separate", "photometric": "minisblack"}
    tifffile.imwrite(tmp_path / "cube.tif", spectra, resolution=(600, 600), **layout)
    done = cli("run cube.tif --wavelengths 400:700:10 -o master.tif ! render --space AdobeRGB")
    assert "1 pixels were clipped to fit Adobe RGB" in done.out + done.err
    with tifffile.TiffFile(tmp_path / "master.tif") as tiff:
        page = tiff.pages.first
        assert (page.dtype, page.resolution, page.photometric) == (np.uint16, (600, 600), 2)
        profile = ImageCms.ImageCmsProfile(io.BytesIO(page.iccprofile))
    assert ImageCms.getProfileDescription(profile).startswith("Adobe RGB (1998)")


@pytest.mark.parametrize("dtype", [None, "float32"])
def test_a_profiled_master_renders_as_its_cube_does(tmp_path, library, dtype):
    spectra = np.vstack([library, np.full(31, np.nan)])
    cube(spectra).pipe("render").write(tmp_path / "master.tif", dtype=dtype)
    access = sf.open(tmp_path / "master.tif").pipe("render", space="srgb", depth=8)
    direct = cube(spectra).pipe("render", space="srgb", depth=8)
    np.testing.assert_allclose(row(access), row(direct), atol=2)


def test_another_program_s_profile_is_obeyed(tmp_path, rng):
    pixels = rng.integers(0, 256, (8, 8, 3), np.uint8)
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    tifffile.imwrite(tmp_path / "picture.tif", pixels, iccprofile=profile)
    wide = sf.open(tmp_path / "picture.tif").pipe("render", space="prophoto")
    bare = sf.from_array(np.moveaxis(pixels, -1, 0))
    np.testing.assert_allclose(wide.read(), bare.pipe("render", input_space="srgb").read(), atol=30)


def test_colours_under_another_light_need_a_stated_adaptation(library):
    xyz = cube(library).pipe("render", space="xyz", illuminant="A")
    with pytest.raises(sf.OptionError, match="`adaptation` bradford"):
        xyz.pipe("render", space="lab", illuminant="D50")
    with pytest.raises(sf.OptionError, match="observer"):
        xyz.pipe("render", observer=10)
    lab = xyz.pipe("render", space="lab", illuminant="D50", adaptation="bradford")
    assert lab.spec.viewing.illuminant == "D50"
    assert sf.delta_e_2000(row(lab), reference_lab(library, "A")).max() < 0.05
    grey = cube(np.full((1, 31), 0.3))
    red, _, blue = row(grey.pipe("render", illuminant="A", adaptation="none"))[0]
    assert red > 1.3 * blue


def test_values_without_a_colour_are_refused(tmp_path):
    with pytest.raises(sf.InputError, match=r"pipe.'predict'"):
        sf.from_array(np.ones((3, 2, 2), np.uint16)).pipe("render")
    with pytest.raises(sf.InputError, match="needs reflectance, not counts"):
        sf.from_array(np.ones((31, 2, 2), np.uint16), wavelengths=WAVELENGTHS).pipe("render")
    damaged = profile_of(DEFINED["srgb"])[:200]
    tifffile.imwrite(tmp_path / "bad.tif", np.ones((2, 2, 3), np.uint8), iccprofile=damaged)
    with pytest.raises(sf.InputError, match="profile is damaged"):
        sf.open(tmp_path / "bad.tif").pipe("render")


@pytest.fixture
def painting(classic):
    """Flat patches of 96 pixels, so that JPEG keeps their colours."""
    patches = classic.values.T.reshape(31, 4, 6).astype(np.float32)
    small = sf.from_array(patches, wavelengths=WAVELENGTHS).pipe("render")
    spec = small.spec.replace(height=384, width=576)

    class Enlarged(sf.Source):
        def read(self, window):
            return small.read().repeat(96, 1).repeat(96, 2)[:, window.rows, window.columns]

    source = Enlarged()
    source.spec = spec
    return sf.Raster(source)


def test_a_wide_gamut_never_becomes_shifted_tiles(tmp_path, painting):
    for picture in (painting, painting.pipe("render", space="adobe-rgb", depth=8)):
        with pytest.raises(sf.OptionError, match=r"needs 8-bit sRGB.*pipe.'display'"):
            picture.write(tmp_path / "access.tif", compress="jpeg")


def test_an_iiif_pyramid_has_srgb_jpeg_tiles_at_every_level(tmp_path, painting):
    access = painting.pipe("render", space="srgb", depth=8)
    expected = np.moveaxis(access.read()[:, 48::96, 48::96], 0, -1)
    access.write(tmp_path / "a.tif", iiif=True, chunk=128)
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff, Image.open(tmp_path / "a.tif") as image:
        assert [page.imagewidth for page in tiff.pages] == [576, 288, 144, 72]
        for level, page in enumerate(tiff.pages):
            assert (page.compression, page.tile) == (7, (128, 128))
            image.seek(level)
            centres = (slice(48 >> level, None, 96 >> level),) * 2
            np.testing.assert_allclose(np.asarray(image.convert("RGB"))[centres], expected, atol=8)
    access.write(tmp_path / "b.tif", iiif=True, chunk=512)
    np.testing.assert_array_equal(*(sf.open(tmp_path / name).read() for name in ("a.tif", "b.tif")))


def test_a_preview_of_a_master_is_in_srgb(tmp_path, painting):
    painting.write(tmp_path / "preview.png")
    expected = np.moveaxis(painting.pipe("render", space="srgb", depth=8).read(), 0, -1)
    with Image.open(tmp_path / "preview.png") as image:
        np.testing.assert_allclose(np.asarray(image)[..., :3], expected, atol=5)


def test_xarray_sees_the_scale_of_each_band(tmp_path, library):
    import xarray

    lab = cube(library).pipe("render", space="lab")
    lab.write(tmp_path / "lab.zarr", dtype="uint16")
    data = xarray.open_zarr(tmp_path / "lab.zarr")["data"]
    np.testing.assert_allclose(data * data["scale"] + data["offset"], lab.read(), atol=0.01)


def test_no_curve_is_undone_twice_after_a_flat_field(tmp_path):
    picture = np.full((8, 8, 3), (119, 105, 72), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", picture)
    tifffile.imwrite(tmp_path / "white.tif", np.full_like(picture, 254))
    linear = sf.open(tmp_path / "a.tif").pipe("linearize", curve="srgb")
    even = linear.pipe("flat-field", white=tmp_path / "white.tif")
    master = even.pipe("render", input_space="srgb", space="srgb", depth=8).read()
    np.testing.assert_allclose(master[:, 0, 0], picture[0, 0], atol=1)


def test_the_remedy_for_scaled_reflectance_works(cli, tmp_path):
    codes = np.full((31, 4, 4), 1842, np.uint16)
    sf.from_array(codes, wavelengths=WAVELENGTHS).write(tmp_path / "a.tif")
    error = cli("run a.tif --quantity reflectance -o b.tif ! render", status=2).err
    assert "--quantity counts" in error
    cli("run a.tif --quantity counts -o b.tif ! flat-field --white 10000 ! render --space lab")
    np.testing.assert_allclose(sf.open(tmp_path / "b.tif").read()[0], 50, atol=0.01)


def test_cmyk_is_refused_as_such(tmp_path):
    profile = profile_of(DEFINED["srgb"]).replace(b"mntrRGB ", b"prtrCMYK")
    inks = np.ones((2, 2, 4), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", inks, photometric="separated", iccprofile=profile)
    with pytest.raises(sf.InputError, match="is CMYK"):
        sf.open(tmp_path / "a.tif").write(tmp_path / "a.dzi")
