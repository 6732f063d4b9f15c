"""What frame cameras write."""

import gc
import pickle
import struct
import tempfile

import imagecodecs
import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image, ImageCms, PngImagePlugin

import specflow as sf
from specflow_plugins.formats.gdal_source import GdalSource
from specflow_plugins.formats.tiff_blocks import TiffSource
from support import write_tiff

SAVERS = {
    "a.png": lambda path, pixels: Image.fromarray(pixels).save(path, compress_level=1),
    "a.jpg": lambda path, pixels: Image.fromarray(pixels).save(path),
    "a.tif": lambda path, pixels: tifffile.imwrite(
        path, pixels * np.uint16(257), compression="zstd", rowsperstrip=len(pixels)
    ),
}


@pytest.mark.parametrize("name", SAVERS)
def test_formats_that_decode_from_the_top_are_decoded_once(tmp_path, rng, monkeypatch, name):
    SAVERS[name](path := tmp_path / name, rng.integers(256, size=(700, 600, 3), dtype=np.uint8))
    (spools := tmp_path / "spools").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(spools))
    decoder = TiffSource if name == "a.tif" else GdalSource
    read, decoded = decoder.read, []
    monkeypatch.setattr(decoder, "read", lambda s, w: decoded.append(w.pixels) or read(s, w))
    raster = sf.open(path)
    assert not decoded
    with rasterio.open(path) as dataset:
        np.testing.assert_array_equal(raster.read(chunk=100, workers=2), dataset.read())
    assert sum(decoded) == 700 * 600
    copied, corner = pickle.loads(pickle.dumps(raster)), sf.Window(690, 590, 10, 10)
    np.testing.assert_array_equal(copied.read(corner), raster.read(corner))
    del raster, copied
    gc.collect()
    assert not list(spools.iterdir())


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("damage", ["cut", "hole"])
def test_a_damaged_picture_is_refused(tmp_path, rng, name, damage):
    SAVERS[name](path := tmp_path / name, rng.integers(9, size=(90, 80, 3), dtype=np.uint8) * 25)
    whole = path.read_bytes()
    half = len(whole) // 2
    path.write_bytes(whole[:half] + (whole[half + 600 :] if damage == "hole" else b""))
    with pytest.raises(sf.InputError, match=name):
        sf.open(path).read()


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
def test_profile_orientation_and_resolution_are_passed_on(tmp_path, name):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    (exif := Image.Exif())[274] = 6
    Image.new("RGB", (5, 4)).save(tmp_path / name, icc_profile=profile, dpi=(300, 600), exif=exif)
    sf.open(tmp_path / name).write(tmp_path / "out.tif")
    spec = sf.open(tmp_path / "out.tif").spec
    assert (spec.shape, spec.icc_profile, spec.orientation) == ((3, 4, 5), profile, 6)
    assert spec.resolution == (300, 600)


def test_the_white_level_comes_from_the_file_or_the_user(tmp_path):
    pixels = np.full((1, 4, 4), 1000, np.uint16)
    write_tiff(tmp_path / "nbits.tif", pixels, nbits=12)
    tifffile.imwrite(tmp_path / "max.tif", pixels, extratags=[(281, "H", 1, 16383)])
    tifffile.imwrite(tmp_path / "brightest.tif", pixels, extratags=[(281, "H", 1, 1000)])
    (chunks := PngImagePlugin.PngInfo()).add(b"sBIT", struct.pack("B", 12))
    Image.fromarray(pixels[0]).save(tmp_path / "sbit.png", pnginfo=chunks)
    expected = {"nbits.tif": 4095, "max.tif": 16383, "brightest.tif": None, "sbit.png": 65520}
    assert {name: sf.open(tmp_path / name).spec.white_level for name in expected} == expected
    assert sf.open(tmp_path / "max.tif", white_level=9000).spec.white_level == 9000


def test_a_fourth_band_is_data_unless_it_is_called_alpha(tmp_path):
    pixels = np.array([[[10, 20, 30, 255], [40, 50, 60, 0]]], np.uint8)
    Image.fromarray(pixels).save(path := tmp_path / "a.png")
    np.testing.assert_array_equal(sf.open(path).read(decode=True), np.moveaxis(pixels, -1, 0))
    masked = sf.open(path, alpha=True)
    assert (masked.spec.band_names, masked.spec.full_scale) == (("red", "green", "blue"), 255)
    np.testing.assert_array_equal(masked.read()[:, 0], [[10, np.nan], [20, np.nan], [30, np.nan]])


def test_a_truncated_esri_cube_is_refused(tmp_path):
    (tmp_path / "a.hdr").write_text("BYTEORDER I\nLAYOUT BIL\nNROWS 40\nNCOLS 50\nNBITS 16\n")
    (path := tmp_path / "a.bil").write_bytes(b"\1" * 4000)
    assert sf.open(path).read().min() == 257
    path.write_bytes(b"\1" * 3900)
    with pytest.raises(sf.InputError, match="truncated"):
        sf.open(path)


def test_a_mask_band_adds_to_nodata(tmp_path):
    path = write_tiff(tmp_path / "a.tif", np.array([[[1, 2, 9]]], np.uint8), nodata=9)
    with rasterio.open(path, "r+") as dataset:
        dataset.write_mask(np.array([[False, True, True]]))
    np.testing.assert_array_equal(sf.open(path).read(), [[[np.nan, 2, np.nan]]])


def test_pages_are_bands_and_lost_pages_are_noticed(tmp_path, rng):
    cube, path = rng.integers(9999, size=(5, 9, 8), dtype=np.uint16), tmp_path / "a.tif"
    with tifffile.TiffWriter(path) as tiff:
        for name, page in zip("vwxyz", cube, strict=True):
            tiff.write(page, compression="deflate", extratags=[(285, "s", 0, name)], metadata=None)
            tiff.write(page[::2, ::2], subfiletype=1, metadata=None)
    assert sf.open(path).spec.band_names == tuple("vwxyz")
    np.testing.assert_array_equal(sf.open(path).read(chunk=4), cube)
    with tifffile.TiffFile(path) as tiff:
        fourth = tiff.pages[6].offset
    path.write_bytes(path.read_bytes()[:fourth])
    with pytest.raises(sf.InputError, match="truncated"):
        sf.open(path)


def test_raw_stays_linear_whatever_the_picture(tmp_path):
    mosaic = np.tile(np.array([[1100, 2100], [2100, 350]], np.uint16), (32, 40))
    dng = [(50706, "B", 4, (1, 4, 0, 0)), (33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    dng += [(50714, "H", 1, 100), (50717, "H", 1, 2300), (274, "H", 1, 6)]
    tifffile.imwrite(path := tmp_path / "a.dng", mosaic, photometric="cfa", extratags=dng)
    raster = sf.open(path)
    assert (raster.spec.shape, raster.spec.orientation) == ((3, 64, 80), 6)
    expected = np.array([1000, 2000, 250]) / 2200 * raster.spec.white_level
    np.testing.assert_allclose(raster.read()[:, 30, 30], expected, atol=1)
    path.write_bytes(path.read_bytes()[:6000])
    with pytest.raises(sf.InputError, match="cut short"):
        sf.open(path).read()


def test_the_cave_stack(data):
    files = sorted((data / "frames/cave").glob("*.png"))
    raster = sf.open(files, stack=True, wavelengths="400:700:10")
    assert raster.spec.wavelengths == tuple(range(400, 701, 10))
    expected = [imagecodecs.png_decode(file.read_bytes()) for file in files]
    np.testing.assert_array_equal(raster.read(), expected)


def test_the_micasense_stack(data):
    raster = sf.open(data / "frames/micasense/*.tif", stack=True)
    assert raster.spec.band_names == ("Blue", "Green", "Red", "NIR", "Red edge")
    assert (raster.spec.wavelengths, raster.spec.capture) == ((475, 560, 668, 840, 717), "frame")
    assert raster.spec.white_level == raster.read().max() == 65520
    np.testing.assert_array_equal(raster.read(), [tifffile.imread(f) for f in raster.files])


def test_the_dng_matches_its_sensor_values(data):
    import rawpy

    raster = sf.open(path := data / "frames/colorchart.dng")
    assert raster.spec.shape == (3, 1156, 1734)
    with rawpy.imread(str(path)) as raw:
        light = (raw.raw_image_visible.clip(2056) - 2056.0) / (15000 - 2056)
    red, green, blue = raster.read() / raster.spec.white_level
    for band, row, column in (red, 0, 0), (green, 0, 1), (blue, 1, 1):
        np.testing.assert_allclose(band[row::2, column::2], light[row::2, column::2], atol=2e-5)
