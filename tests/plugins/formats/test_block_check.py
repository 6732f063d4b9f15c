"""Damaged deflate blocks in the files that GDAL decodes."""

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
from rasterio.vrt import WarpedVRT

import specflow as sf
from support import write_tiff

LAST_TILE = sf.Window(256, 256, 256, 256)


@pytest.fixture
def image(rng):
    return rng.integers(4000, size=(2, 512, 512), dtype=np.uint16)


def deflated(path, image, **options):
    return write_tiff(path, image, tiled=True, compress="deflate", **options)


def damages(path, rng, page=0):
    """Spoils the last tile in a new way at each turn."""
    with tifffile.TiffFile(path) as tiff:
        start, length = tiff.pages[page].dataoffsets[-1], tiff.pages[page].databytecounts[-1]
    sound = path.read_bytes()
    for place in rng.integers(start, start + length - 50, 10):
        path.write_bytes(sound[:place] + rng.bytes(50) + sound[place + 50 :])
        yield


def vrt(path, member, taken, placed):
    rectangles = "".join(
        f'<{tag} xOff="{w.left}" yOff="{w.top}" xSize="{w.width}" ySize="{w.height}"/>'
        for tag, w in (("SrcRect", taken), ("DstRect", placed))
    )
    path.write_text(
        '<VRTDataset rasterXSize="600" rasterYSize="600"><VRTRasterBand dataType="UInt16" band="1">'
        f'<SimpleSource><SourceFilename relativeToVRT="1">{member.name}</SourceFilename>'
        f"<SourceBand>2</SourceBand>{rectangles}</SimpleSource></VRTRasterBand></VRTDataset>"
    )
    return path


@pytest.mark.parametrize("spoiled", ["pixels", "mask", "mask file"])
def test_a_masked_file(tmp_path, image, rng, spoiled):
    path, mask = deflated(tmp_path / "in.tif", image), rng.random((512, 512)) < 0.7
    inside = spoiled != "mask file"
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=inside), rasterio.open(path, "r+") as file:
        file.write_mask(mask)
    expected = np.where(mask, image, np.nan)
    np.testing.assert_array_equal(sf.open(path).read(), expected)
    for _ in damages(path if inside else tmp_path / "in.tif.msk", rng, int(spoiled == "mask")):
        with pytest.raises(sf.InputError, match=r"in\.tif.* is damaged"):
            sf.open(path).read(LAST_TILE)
        corner = sf.open(path).read(sf.Window(0, 0, 256, 256))
        np.testing.assert_array_equal(corner, expected[:, :256, :256])


def test_twelve_bits(tmp_path, image, rng):
    path = deflated(tmp_path / "in.tif", image, nbits=12)
    np.testing.assert_array_equal(sf.open(path).read(), image)
    for _ in damages(path, rng):
        with pytest.raises(sf.InputError, match="damaged"):
            sf.open(path).read()


def test_a_vrt_checks_only_the_blocks_behind_the_window(tmp_path, image, rng):
    member = deflated(tmp_path / "in.tif", image)
    path = vrt(
        tmp_path / "moved.vrt", member, sf.Window(9, 6, 400, 500), sf.Window(50, 0, 400, 500)
    )
    for _ in damages(member, rng):
        above = sf.open(path).read(sf.Window(50, 0, 247, 500))
        np.testing.assert_array_equal(above[0], image[1, 9:256, 6:506])
        with pytest.raises(sf.InputError, match=r"in\.tif is damaged"):
            sf.open(path).read(sf.Window(297, 250, 1, 1))


def test_a_small_read_through_nested_and_scaled_vrts_checks_little(tmp_path, image, rng):
    member, whole = deflated(tmp_path / "in.tif", image), sf.Window(0, 0, 512, 512)
    rasterio.shutil.copy(member, tmp_path / "inner.vrt", driver="VRT")
    path = vrt(tmp_path / "top.vrt", tmp_path / "inner.vrt", whole, sf.Window(10, 10, 256, 256))
    expected = sf.open(path).read(corner := sf.Window(0, 0, 130, 600))
    for _ in damages(member, rng):
        np.testing.assert_array_equal(sf.open(path).read(corner), expected)
        with pytest.raises(sf.InputError, match="damaged"):
            sf.open(path).read(sf.Window(139, 139, 1, 1))


def test_the_overviews_of_a_nested_vrt(tmp_path, image, rng):
    inner = tmp_path / "inner.vrt"
    rasterio.shutil.copy(write_tiff(tmp_path / "in.tif", image), inner, driver="VRT")
    with rasterio.Env(COMPRESS_OVERVIEW="deflate"), rasterio.open(inner, "r+") as file:
        file.build_overviews([2])
    path = vrt(tmp_path / "top.vrt", inner, sf.Window(0, 0, 512, 512), sf.Window(0, 0, 256, 256))
    assert sf.open(path).read().any()
    for _ in damages(tmp_path / "inner.vrt.ovr", rng):
        with pytest.raises(sf.InputError, match=r"inner\.vrt\.ovr is damaged"):
            sf.open(path).read()


def test_vrts_nested_past_the_limit_are_refused(tmp_path, image):
    path, whole = deflated(tmp_path / "in.tif", image), sf.Window(0, 0, 512, 512)
    for level in range(33):
        path = vrt(tmp_path / f"{level}.vrt", path, whole, whole)
    with pytest.raises(sf.InputError, match="limit of 32"):
        sf.open(path)


@pytest.mark.parametrize("kind", ["scaled", "nested", "warped"])
def test_a_vrt_that_resamples_or_nests(tmp_path, image, rng, kind):
    grid = {"crs": "EPSG:32635", "transform": rasterio.Affine(1, 0, 3e5, 0, -1, 7e6)}
    member, path = deflated(tmp_path / "in.tif", image, **grid), tmp_path / "top.vrt"
    whole = sf.Window(0, 0, 512, 512)
    if kind == "scaled":
        vrt(path, member, whole, sf.Window(0, 0, 100, 100))
    elif kind == "nested":
        rasterio.shutil.copy(member, tmp_path / "inner.vrt", driver="VRT")
        vrt(path, tmp_path / "inner.vrt", whole, whole)
    else:
        with rasterio.open(member) as file, WarpedVRT(file, crs="EPSG:3067") as warped:
            rasterio.shutil.copy(warped, path, driver="VRT")
    with rasterio.open(path) as file:
        np.testing.assert_array_equal(np.nan_to_num(sf.open(path).read()), file.read())
    for _ in damages(member, rng):
        with pytest.raises(sf.InputError, match=r"in\.tif is damaged"):
            sf.open(path).read()
