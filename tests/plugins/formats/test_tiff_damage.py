"""Damage to a GeoTIFF of ours is refused or harmless, and GDAL's edits are not damage."""

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
from click.testing import CliRunner
from rasterio.rio.main import main_group

import specflow as sf
from support import CRS, TRANSFORM

OUTPUTS = {
    "deflate": {},
    "zstd": {"compress": "zstd"},
    "none": {"compress": "none"},
    "pyramid": {"compress": "none", "overviews": True},
    "cog": {"cog": True},
    "plain cog": {"cog": True, "compress": "none"},
    "iiif": {"iiif": True},
}


@pytest.fixture
def picture(rng):
    image = rng.integers(1, 256, (3, 20, 270), dtype=np.uint8)
    return sf.from_array(image, crs=CRS, transform=TRANSFORM, nodata=0, bands="red,green,blue")


def spoilings(sound, head, rng):
    """Cuts, and zeroed runs of every scale. Half of them start among the directories and tags."""
    for _ in range(40):
        start = rng.integers(rng.choice([head, len(sound)]))
        stop = min(len(sound), start + int(len(sound) ** rng.random()))
        yield sound[:start] + bytes(stop - start) + sound[stop:]
    for start in (*rng.integers(len(sound), size=5), len(sound) - 1):
        yield sound[:start]
    for start in (8, 30, head // 2, head):
        yield sound[:start].ljust(len(sound), b"\0")


@pytest.mark.parametrize("kind", OUTPUTS)
def test_cutting_or_zeroing_any_part_is_refused_or_harmless(picture, tmp_path, rng, kind):
    picture.write(path := tmp_path / "out.tif", chunk=128, **OUTPUTS[kind])
    spec, pixels = sf.open(path).spec, sf.open(path).read()
    with tifffile.TiffFile(path) as tiff:
        head = min(min(page.dataoffsets) for page in tiff.pages)
    for spoiled in spoilings(path.read_bytes(), head, rng):
        path.write_bytes(spoiled)
        try:
            raster = sf.open(path)
            found = raster.read()
        except sf.InputError:
            continue
        assert raster.spec == spec
        np.testing.assert_array_equal(found, pixels)


@pytest.mark.parametrize("kind", ["zstd", "none", "iiif"])
def test_damage_is_refused_behind_a_vrt(picture, tmp_path, kind):
    picture.write(path := tmp_path / "out.tif", **OUTPUTS[kind])
    rasterio.shutil.copy(path, tmp_path / "out.vrt", driver="VRT")
    np.testing.assert_array_equal(sf.open(tmp_path / "out.vrt").read(), sf.open(path).read())
    with tifffile.TiffFile(path) as tiff, path.open("r+b") as file:
        file.seek(tiff.pages.first.dataoffsets[0] + 2000)
        file.write(bytes(20))
    with pytest.raises(sf.InputError, match=r"out\.tif is damaged"):
        sf.open(tmp_path / "out.vrt").read()


@pytest.mark.parametrize("kind", ["deflate", "zstd", "none", "cog"])
@pytest.mark.parametrize("edit", ["tags", "overviews", "mask"])
def test_a_file_that_gdal_edited_opens(picture, tmp_path, kind, edit):
    picture.write(path := tmp_path / "out.tif", **OUTPUTS[kind])
    with rasterio.open(path, "r+", IGNORE_COG_LAYOUT_BREAK="YES") as dataset:
        if edit == "tags":
            dataset.nodata = 5
        elif edit == "overviews":
            dataset.build_overviews([4])
        else:
            dataset.write_mask(True)
    np.testing.assert_array_equal(sf.open(path).read(), picture.read())
    assert (sf.open(path).spec.nodata == 5) == (edit == "tags")


@pytest.mark.parametrize("compress", ["deflate", "zstd", "none"])
def test_pixels_that_gdal_changed_in_place(picture, tmp_path, compress):
    picture.write(path := tmp_path / "out.tif", compress=compress, chunk=128)
    expected = picture.read().copy()
    expected[:, :, :100] = 9
    with rasterio.open(path, "r+") as dataset:
        dataset.write(expected[:, :, :100], window=((0, 20), (0, 100)))
    if compress == "none":  # Nothing tells this from damage.
        with pytest.raises(sf.InputError, match="copy it with `rio convert`"):
            sf.open(path).read()
        CliRunner().invoke(main_group, ["convert", str(path), str(path := tmp_path / "copy.tif")])
    np.testing.assert_array_equal(sf.open(path).read(), expected)


def test_a_cog_has_its_directories_first_and_its_smallest_level_next(rng, tmp_path):
    image = rng.integers(9, size=(5, 300, 600), dtype=np.int16)
    sf.from_array(image).write(path := tmp_path / "out.tif", cog=True, chunk=128)
    data = path.read_bytes()
    with tifffile.TiffFile(path) as tiff:
        pages = list(tiff.pages)
    assert pages[0].offset == 2 * -(-(8 + 43 + int(data[38:44])) // 2)
    tiles = [
        each for p in pages[::-1] for each in zip(p.dataoffsets, p.databytecounts, strict=True)
    ]
    assert pages[-1].offset < tiles[0][0]
    assert tiles == sorted(tiles)
    for start, length in tiles:
        assert int.from_bytes(data[start - 4 : start], "little") == length
        assert data[start + length - 4 : start + length] == data[start + length :][:4]
    with rasterio.open(path) as dataset:
        assert (dataset.tags(ns="IMAGE_STRUCTURE")["LAYOUT"], dataset.overviews(1)) == (
            "COG",
            [2, 4],
        )
        np.testing.assert_array_equal(dataset.read(), image)


def test_jpeg_tiles_that_gdal_changed_in_place(picture, tmp_path):
    picture.write(path := tmp_path / "out.tif", iiif=True)
    with rasterio.open(path, "r+") as dataset:
        dataset.write(np.full(picture.spec.shape, 99, np.uint8))
    with pytest.raises(sf.InputError, match="copy it with `rio convert`"):
        sf.open(path).read()
    CliRunner().invoke(main_group, ["convert", str(path), str(tmp_path / "copy.tif")])
    np.testing.assert_allclose(sf.open(tmp_path / "copy.tif").read(), 99, atol=2)
