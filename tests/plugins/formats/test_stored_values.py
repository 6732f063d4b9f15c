"""Codes that are not plain values, gaps as GDAL sees them, and cut or unusual files."""

import base64
import os
import struct
import tracemalloc

import imagecodecs
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
from click.testing import CliRunner
from PIL import Image, PngImagePlugin
from rasterio.rio.main import main_group

import specflow as sf
from specflow_plugins.formats import tiff_tags
from support import write_tiff

SRGB = imagecodecs.cms_profile("srgb")
LOWEST = np.finfo(np.float32).min


def test_a_twelve_bit_picture_stays_one(tmp_path):
    profile = {"photometric": "rgb", "SOURCE_ICC_PROFILE": base64.b64encode(SRGB).decode()}
    grey = np.full((3, 20, 300), 2048, np.uint16)
    raster = sf.open(write_tiff(tmp_path / "in.tif", grey, nbits=12, **profile))
    raster.write(tmp_path / "out.tif", overviews=True, chunk=128)
    for each in raster, sf.open(tmp_path / "out.tif"):
        assert each.pipe("render", space="lab").read()[0, 0, 0] == pytest.approx(53.4, abs=0.05)
    with rasterio.open(tmp_path / "out.tif", overview_level=0) as half:
        assert (half.tags(1, ns="IMAGE_STRUCTURE")["NBITS"], half.read().min()) == ("12", 2048)
    raster.write(tmp_path / "out.png")
    assert Image.open(tmp_path / "out.png").getpixel((0, 0)) == (128, 128, 128, 255)


@pytest.mark.parametrize(("name", "dtype"), [("a.tif", "u1"), ("a.tif", "u2"), ("a.jpg", "u1")])
def test_a_picture_that_a_stage_made_floats_is_written_at_its_depth(tmp_path, name, dtype):
    picture = np.full((16, 16, 3), np.iinfo(dtype).max // 2, dtype)
    if name == "a.jpg":
        Image.fromarray(picture).save(tmp_path / name)
    else:
        tifffile.imwrite(tmp_path / name, picture, photometric="rgb", iccprofile=SRGB)
    sf.open(tmp_path / name).pipe("smooth").write(tmp_path / "b.tif")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "b.tif"), picture, strict=True)


@pytest.mark.parametrize("compression", [None, "packbits"])
@pytest.mark.parametrize(
    ("photometric", "dtype", "codes"),
    [
        ("cielab", "u1", (102, 10, 256 - 20)),
        ("cielab", "u2", (26214, 2560, 65536 - 5120)),
        ("cielab", "i2", (26214, 2560, -5120)),
        ("icclab", "u1", (102, 138, 108)),
        ("icclab", "u2", (26112, 138 * 256, 108 * 256)),
    ],
)
def test_lab_is_read_as_lab(tmp_path, photometric, dtype, codes, compression):
    image = np.full((4, 5, 3), codes, dtype)
    tifffile.imwrite(tmp_path / "a.tif", image, photometric=photometric, compression=compression)
    raster = sf.open(tmp_path / "a.tif")
    for each in raster, raster.pipe("render").pipe("render", space="lab"):
        np.testing.assert_allclose(each.read(decode=True)[:, 0, 0], [40, 10, -20], atol=0.02)


def test_white_is_zero_stays_the_same_picture(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.array([[0, 55]], np.uint8), photometric="miniswhite")
    sf.open(tmp_path / "a.tif").write(tmp_path / "b.tif")
    np.testing.assert_array_equal(Image.open(tmp_path / "b.tif"), Image.open(tmp_path / "a.tif"))


def test_cmyk_stays_inks(tmp_path):
    Image.new("CMYK", (4, 4), (10, 20, 30, 40)).save(tmp_path / "a.tif")
    sf.open(tmp_path / "a.tif").write(tmp_path / "b.tif")
    for name in "a.tif", "b.tif":
        assert sf.open(tmp_path / name).read()[:, 0, 0].tolist() == [10, 20, 30, 40]
    assert Image.open(tmp_path / "b.tif").mode == "CMYK"


def test_a_fourth_band_does_not_cost_a_picture_its_profile(tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif", np.ones((5, 5, 4), "u2"), photometric="rgb", iccprofile=SRGB
    )
    sf.open(tmp_path / "a.tif").write(tmp_path / "b.tif")
    assert sf.open(tmp_path / "b.tif").spec.icc_profile == SRGB


def test_half_floats_are_read_as_floats(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", image := np.array([[0.5, 1e-3]], np.float16))
    found = sf.open(tmp_path / "a.tif").read()[0]
    np.testing.assert_array_equal(found, image.astype(np.float32), strict=True)


@pytest.mark.parametrize(
    ("chunk", "tone"),
    [
        ((b"gAMA", struct.pack(">I", 45455)), "encoded"),
        ((b"gAMA", struct.pack(">I", 100000)), "linear"),
        ((b"sRGB", b"\0"), "encoded"),
        ((b"tIME", bytes(7)), None),
    ],
)
def test_a_png_states_its_tone(tmp_path, chunk, tone):
    (chunks := PngImagePlugin.PngInfo()).add(*chunk)
    Image.new("RGB", (2, 2)).save(tmp_path / "a.png", pnginfo=chunks)
    spec = sf.open(tmp_path / "a.png").spec
    assert (spec.tone, bool(spec.icc_profile)) == (tone, chunk[0] == b"sRGB")


@pytest.mark.parametrize("name", ["a.jpg", "a.webp"])
def test_a_picture_for_screens_is_not_linear(tmp_path, name):
    Image.new("RGB", (8, 8)).save(tmp_path / name)
    assert sf.open(tmp_path / name).spec.tone == "encoded"


@pytest.mark.parametrize(
    ("clip", "black", "white", "more"),
    [
        (16383, (600,) * 4, 16383, []),
        (15000, (2046, 2048, 2048, 2050), 15000, []),
        (15311, (0,) * 4, 16383, [(50734, "2I", 1, (15311, 16383))]),
    ],
)
def test_whatever_draws_on_a_clipped_photosite_is_saturated(tmp_path, clip, black, white, more):
    tags = [(50706, "B", 4, (1, 4, 0, 0)), (33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    tags += [(50717, "H", 1, white), (50713, "H", 2, (2, 2)), (50714, "H", 4, black), *more]
    tags += [(271, "s", 0, "Maker"), (272, "s", 0, "Back")]

    def opened(value):
        mosaic = np.full((64, 64), 8000, np.uint16)
        mosaic[10:15, 10:13] = mosaic[31, 31] = value
        path = tmp_path / f"{value}.dng"
        tifffile.imwrite(path, mosaic, photometric="cfa", extratags=tags, metadata=None)
        return sf.open(path)

    clipped = opened(clip)
    is_touched = opened(12000).read() != opened(8000).read()
    np.testing.assert_array_equal(clipped.read() >= clipped.spec.white_level, is_touched)
    assert clipped.spec.credits.model == "Back"


def float_gaps(folder, value, text):
    image = np.array([[value, 1]], np.float32)
    tifffile.imwrite(folder / "a.tif", image, extratags=[(42113, "s", 0, text)])


def colour_key(folder):
    image = Image.new("RGB", (2, 2), (255, 0, 0))
    image.putpixel((0, 0), (0, 0, 0))
    image.save(folder / "a.png", transparency=(0, 0, 0))


def nodata_values(folder):
    path = write_tiff(folder / "a.tif", np.array([[[0, 0]], [[0, 1]]], np.uint8))
    with rasterio.open(path, "r+") as dataset:
        dataset.update_tags(NODATA_VALUES="0 0")


def mask_of_each_band(folder):
    write_tiff(folder / "a.tif", np.ones((2, 2, 2), np.uint16))
    masks = write_tiff(folder / "a.tif.msk", 255 * np.stack([np.eye(2), np.tri(2)]).astype("u1"))
    with rasterio.open(masks, "r+") as dataset:
        dataset.update_tags(INTERNAL_MASK_FLAGS_1="0", INTERNAL_MASK_FLAGS_2="0")


def sidecar(folder):
    write_tiff(folder / "a.tif", np.array([[[1, 2]]], np.uint8), nodata=1)
    (folder / "a.tif.aux.xml").write_text(
        '<PAMDataset><PAMRasterBand band="1"><NoDataValue>2</NoDataValue>'
        "</PAMRasterBand></PAMDataset>"
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda folder: float_gaps(folder, LOWEST, "-3.40282e+38"),
        lambda folder: float_gaps(folder, LOWEST, "-3.4e+38"),
        lambda folder: float_gaps(folder, 9.969209968e36, "9.969212e+36"),
        colour_key,
        nodata_values,
        mask_of_each_band,
        sidecar,
    ],
)
def test_gaps_are_what_gdal_masks(tmp_path, make):
    make(tmp_path)
    files = sorted(tmp_path.iterdir())
    with rasterio.open(files[0]) as dataset:
        gaps = dataset.read_masks() == 0
    assert gaps.any()
    np.testing.assert_array_equal(np.isnan(sf.open(files[0]).read(decode=True)), gaps)
    assert sorted(sf.open(files[0]).files) == files


def test_a_page_has_its_own_nodata(tmp_path):
    image = np.array([[[0, 9]]], np.uint16)
    write_tiff(tmp_path / "a.tif", image, nodata=0)
    write_tiff(tmp_path / "a.tif", image, nodata=9, append_subdataset=True)
    np.testing.assert_array_equal(
        sf.open(tmp_path / "a.tif").read()[:, 0], [[np.nan, 9], [0, np.nan]]
    )


@pytest.mark.parametrize(
    "style", [{"photometric": "minisblack"}, {"imagej": True, "byteorder": ">"}]
)
def test_a_stack_with_one_page(tmp_path, rng, style):
    cube, path = rng.integers(9999, size=(5, 8, 9), dtype=np.uint16), tmp_path / "a.tif"
    tifffile.imwrite(path, cube, truncate=True, **style)
    sf.open(path).write(tmp_path / "b.tif")
    np.testing.assert_array_equal(sf.open(tmp_path / "b.tif").read(), cube)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "b.tif"), cube)
    os.truncate(path, path.stat().st_size - 9)
    with pytest.raises(sf.InputError, match="truncated"):
        sf.open(path)


@pytest.mark.parametrize("compress", ["deflate", "lzw"])
@pytest.mark.parametrize(
    ("dtype", "layout"),
    [
        ("uint16", {"predictor": 2, "endianness": "big", "interleave": "pixel", "blockysize": 500}),
        ("float32", {"predictor": 3, "endianness": "big", "interleave": "band", "blockysize": 300}),
    ],
)
def test_huge_strips_are_streamed(tmp_path, rng, monkeypatch, compress, dtype, layout):
    monkeypatch.setattr(tiff_tags, "_LARGEST_BLOCK", 1000)
    monkeypatch.setattr(tiff_tags, "_LARGEST_ONLY_STRIP", 1000)
    image = rng.integers(4000, size=(2, 500, 700)).astype(dtype)
    image[:, 400:] = 7
    path = write_tiff(tmp_path / "a.tif", image, compress=compress, **layout)
    np.testing.assert_array_equal(sf.open(path).read(), image)
    with path.open("r+b") as file:
        file.seek(50_000)
        file.write(bytes(5000))
    with pytest.raises(sf.InputError, match="damaged"):
        sf.open(path).read()


def test_a_huge_strip_is_not_held_in_memory(tmp_path):
    image = np.zeros((8192, 4096), np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", image, rowsperstrip=8192, compression="deflate")
    raster = sf.open(tmp_path / "a.tif")
    tracemalloc.start()
    raster.recipe.source.read(sf.Window(8000, 0, 9, 9))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < image.nbytes / 2


def test_a_dry_run_tells_of_a_block_that_must_be_held(tmp_path, monkeypatch, cli):
    monkeypatch.setattr(tiff_tags, "_LARGEST_ONLY_STRIP", 1000)
    tifffile.imwrite(tmp_path / "a.tif", np.ones((64, 64), np.uint16), compression="zstd")
    assert "decoded whole, on top of --memory" in cli("run a.tif -o b.tif --dry-run").err


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *(("a.pix", {"interleaving": each}) for each in ("BAND", "PIXEL", "FILE", "TILED")),
        ("a.map", {}),
    ],
)
def test_a_cut_file_that_gdal_would_fill_in_is_refused(tmp_path, rng, name, options):
    image = rng.random((1, 300, 300), np.float32)
    (folder := tmp_path / "cut").mkdir()
    rasterio.shutil.copy(write_tiff(tmp_path / "in.tif", image), folder / name, **options)
    np.testing.assert_array_equal(sf.open(folder / name).read(), image)
    pixels = max(folder.iterdir(), key=os.path.getsize)
    os.truncate(pixels, pixels.stat().st_size * 6 // 10)
    with pytest.raises(sf.InputError, match="truncated"):
        sf.open(folder / name).read()


def test_a_raw_band_of_a_vrt(tmp_path):
    np.arange(17, dtype="<u2").tofile(tmp_path / "a.raw")
    (path := tmp_path / "a.vrt").write_text(
        '<VRTDataset rasterXSize="4" rasterYSize="4">'
        '<VRTRasterBand dataType="UInt16" band="1" subClass="VRTRawRasterBand">'
        "<SourceFilename>a.raw</SourceFilename><ImageOffset>2</ImageOffset>"
        "</VRTRasterBand></VRTDataset>"
    )
    assert sf.open(path).read().ravel().tolist() == list(range(1, 17))
    os.truncate(tmp_path / "a.raw", 33)
    with pytest.raises(sf.InputError, match=r"a\.raw is truncated"):
        sf.open(path)


def test_a_vrt_of_a_netcdf_variable(tmp_path, rng):
    image = rng.integers(99, size=(2, 40, 40), dtype=np.int16)
    rasterio.shutil.copy(write_tiff(tmp_path / "a.tif", image), cube := tmp_path / "a.nc")
    rasterio.shutil.copy(f'NETCDF:"{cube}":Band2', path := tmp_path / "a.vrt", driver="VRT")
    np.testing.assert_array_equal(sf.open(path).read()[0], image[1])
    assert sf.open(path).files == (path, cube)
    os.truncate(cube, cube.stat().st_size - 99)
    with pytest.raises(sf.InputError, match=r"a\.nc is truncated"):
        sf.open(path)


def test_the_advice_for_a_file_of_several_rasters_works(tmp_path):
    tile = write_tiff(tmp_path / "a.tif", np.full((1, 9, 9), 7, np.int16))
    for table in "one", "two":
        rasterio.shutil.copy(tile, tmp_path / "a.gpkg", raster_table=table, append_subdataset="YES")
    with pytest.raises(sf.InputError, match="rio convert") as refusal:
        sf.open(tmp_path / "a.gpkg")
    part = str(refusal.value).split("'")[-2]
    CliRunner().invoke(main_group, ["convert", part, str(tmp_path / "part.tif")])
    assert sf.open(tmp_path / "part.tif").read().min() == 7


def test_the_gaps_of_a_vrt_without_nodata_are_not_zeros(tmp_path):
    tile = write_tiff(tmp_path / "a.tif", np.array([[[0, 5]]], np.uint8))
    rasterio.shutil.copy(tile, path := tmp_path / "a.vrt", driver="VRT")
    assert sf.open(path).spec.dtype == np.uint8
    path.write_text(path.read_text().replace('rasterXSize="2"', 'rasterXSize="3"'))
    np.testing.assert_array_equal(sf.open(path).read(chunk=2), [[[0, 5, np.nan]]])


@pytest.mark.parametrize(
    ("tag", "value"),
    [
        ("XResolution", (0, 0)),
        ("ResolutionUnit", 99),
        ("Orientation", 0),
        ("StripByteCounts", (32, 32)),
        ("ImageDescription", '{"shape": "unknown"'),
    ],
)
def test_a_careless_tag_is_not_damage(tmp_path, tag, value):
    image = np.arange(40, dtype=np.uint8).reshape(5, 8)
    tifffile.imwrite(tmp_path / "a.tif", image, rowsperstrip=4, extratags=[(274, "H", 1, 1)])
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        tiff.pages.first.tags[tag].overwrite(value)
    np.testing.assert_array_equal(sf.open(tmp_path / "a.tif").read()[0], image)


def test_a_mask_that_gdal_added_to_a_file_of_tifffiles(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.ones((1, 2), np.uint16))
    with rasterio.open(tmp_path / "a.tif", "r+") as dataset:
        dataset.write_mask(np.array([[True, False]]))
    np.testing.assert_array_equal(sf.open(tmp_path / "a.tif").read(), [[[1, np.nan]]])


def test_an_unknown_format_is_not_called_damaged(tmp_path):
    (tmp_path / "a.cube").write_bytes(b"a maker's own format" * 99)
    with pytest.raises(sf.InputError, match="not a raster in a format that specflow reads"):
        sf.open(tmp_path / "a.cube")


def test_the_advice_for_a_jpeg_with_stray_bytes_works(tmp_path):
    Image.new("RGB", (16, 16), (99, 99, 99)).save(path := tmp_path / "a.jpg")
    path.write_bytes(path.read_bytes().replace(b"\xff\xdb", b"\0\0\0\xff\xdb", 1))
    with pytest.raises(sf.InputError, match=r"may be harmless.*image editor"):
        sf.open(path).read()
    Image.open(path).save(path, quality=100)
    assert sf.open(path).read().mean() == 99


@pytest.mark.parametrize("marked", [(1, 2), (2,)])
def test_the_nodata_that_a_gis_put_beside_an_envi_file(tmp_path, marked):
    tiff = write_tiff(tmp_path / "in.tif", np.array([[[1, 2, 3]]] * 2, np.int16), nodata=3)
    rasterio.shutil.copy(tiff, path := tmp_path / "a.img", driver="ENVI")
    bands = (
        f'<PAMRasterBand band="{n}"><NoDataValue>1</NoDataValue></PAMRasterBand>' for n in marked
    )
    (sidecar := tmp_path / "a.img.aux.xml").write_text(f"<PAMDataset>{''.join(bands)}</PAMDataset>")
    with rasterio.open(path) as dataset:
        np.testing.assert_array_equal(
            np.isnan(sf.open(path).read(decode=True)), dataset.read_masks() == 0
        )
    assert sidecar in sf.open(path).files


@pytest.mark.parametrize("name", ["map.png", "map.tif", "map.gif"])
def test_a_palette_image_keeps_its_colours_and_its_labels(tmp_path, rng, name):
    picture = Image.fromarray(rng.choice(np.array([0, 2, 3], np.uint8), (20, 30)))
    picture.putpalette([200, 0, 0, 9, 9, 9, 0, 150, 0, 0, 0, 0])
    picture.save(tmp_path / name)
    raster = sf.open(tmp_path / name)
    for copy in ("copy.tif", "copy.png"):
        raster.write(tmp_path / copy)
        with Image.open(tmp_path / copy) as written:
            np.testing.assert_array_equal(written.convert("RGB"), picture.convert("RGB"))
    assert set(raster.pipe("resize", scale=0.4).read().flat) == set(raster.read().flat)
    assert not sf.open(tmp_path / name, quantity="counts").pipe("smooth").spec.classes
