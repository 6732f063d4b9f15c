"""Static tiles, against Pillow's reductions and the two layouts' own rules."""

import json
import math

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import specflow as sf


def assembled(folder, width, height):
    image = Image.new("RGB", (width, height))
    for path in folder.iterdir():
        column, row = map(int, path.stem.split("_"))
        image.paste(Image.open(path), (256 * column, 256 * row))
    return image


@pytest.mark.parametrize(("shape", "chunk"), [((1, 1), 512), ((257, 1101), 16), ((1101, 300), 512)])
def test_every_deep_zoom_level_is_half_the_one_below(tmp_path, rng, shape, chunk):
    pixels = rng.integers(0, 256, (3, *shape), np.uint8)
    sf.from_array(pixels).write(tmp_path / "a.dzi", tile_format="png", chunk=chunk)
    image, top = Image.fromarray(np.moveaxis(pixels, 0, -1)), math.ceil(math.log2(max(shape)))
    for level in range(top, -1, -1):
        assert assembled(tmp_path / f"a_files/{level}", *image.size) == image
        image = image.reduce(2)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.dzi", "a_files"]


@pytest.mark.parametrize("orientation", range(2, 9))
def test_tiles_are_upright(tmp_path, rng, orientation):
    pixels = rng.integers(0, 256, (270, 300, 3), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", pixels, extratags=[(274, "H", 1, orientation)])
    sf.open(tmp_path / "a.tif").write(tmp_path / "a.dzi", tile_format="png", chunk=16)
    image = Image.fromarray(pixels)
    image.getexif()[274] = orientation
    expected = ImageOps.exif_transpose(image)
    np.testing.assert_array_equal(assembled(tmp_path / "a_files/9", *expected.size), expected)


def test_iiif_has_each_request_that_its_information_implies(tmp_path, cli):
    sf.from_array(np.full((3, 300, 1030), 90, np.uint8)).write(tmp_path / "a.tif")
    cli("run a.tif -o a.iiif --url https://example.org/")
    information = json.loads((tmp_path / "a.iiif/info.json").read_text())
    assert (information["id"], information["profile"]) == ("https://example.org/a.iiif", "level0")
    for factor in information["tiles"][0]["scaleFactors"]:
        for x in range(0, 1030, side := 256 * factor):
            for y in range(0, 300, side):
                w, h = min(side, 1030 - x), min(side, 300 - y)
                size = math.ceil(w / factor), math.ceil(h / factor)
                path = f"a.iiif/{x},{y},{w},{h}/{size[0]},{size[1]}/0/default.jpg"
                with Image.open(tmp_path / path) as tile:
                    assert (tile.size, tile.getpixel((0, 0))) == (size, (90, 90, 90))
    assert Image.open(tmp_path / "a.iiif/full/max/0/default.jpg").size == (129, 38)


@pytest.mark.parametrize(("output", "folder"), [("b.dzi", "b_files"), ("b.iiif", "b.iiif")])
def test_only_our_own_tiles_are_replaced(tmp_path, cli, output, folder):
    sf.from_array(np.ones((3, 9, 9), np.uint8)).write(tmp_path / "a.tif")
    cli("run a.tif -o", output)
    cli("run a.tif --overwrite -o", output)
    (tmp_path / folder / "notes.txt").write_text("mine")
    cli("run a.tif --overwrite -o", output, status=2)
    assert (tmp_path / folder / "notes.txt").exists()


def test_each_image_of_a_batch_has_its_own_address(tmp_path, cli):
    for name in "ab":
        sf.from_array(np.full((3, 8, 8), 90, np.uint8)).write(tmp_path / f"{name}.tif")
    cli("run a.tif b.tif --each -o site --format iiif --url https://example.org/site")
    information = json.loads((tmp_path / "site/b.iiif/info.json").read_text())
    assert information["id"] == "https://example.org/site/b.iiif"


@pytest.mark.parametrize(("name", "options"), [("a.dzi", {}), ("a.tif", {"iiif": True})])
def test_a_live_stream_becomes_a_picture(tmp_path, rng, name, options):
    lines = rng.integers(0, 4000, (20, 5, 30), np.uint16)
    written = sf.from_lines(lines).write(tmp_path / name, **options).spec
    assert (written.shape, written.dtype) == ((3, 20, 30), np.uint8)


def test_a_picture_with_alpha_keeps_its_colours(tmp_path, rng):
    pixels = rng.integers(80, 160, (8, 8, 4), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    picture = sf.open(tmp_path / "a.png")
    picture.write(tmp_path / "b.png")
    picture.write(tmp_path / "b.dzi", tile_format="png")
    for name in ("b.png", "b_files/3/0_0.png"):
        with Image.open(tmp_path / name) as shown:
            np.testing.assert_array_equal(shown.convert("RGB"), pixels[..., :3])


@pytest.mark.parametrize(("name", "channels"), [("a.tif", 3), ("a.png", 1)])
def test_tiles_of_other_pictures_with_alpha_are_not_stretched(tmp_path, rng, name, channels):
    pixels = rng.integers(80, 160, (8, 8, channels + 1), np.uint8)
    Image.fromarray(pixels).save(tmp_path / name)
    sf.open(tmp_path / name).write(tmp_path / "b.dzi", tile_format="png")
    with Image.open(tmp_path / "b_files/3/0_0.png") as shown:
        np.testing.assert_array_equal(np.array(shown)[..., :channels], pixels[..., :channels])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_rotate_turns_clockwise_as_the_picture_is_shown(tmp_path, rng, orientation):
    pixels = rng.integers(0, 255, (4, 6, 3), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", pixels, extratags=[(274, "H", 1, orientation)])
    picture = sf.open(tmp_path / "a.tif")
    picture.write(tmp_path / "a.png")
    picture.pipe("rotate", degrees=90).write(tmp_path / "b.png")
    with Image.open(tmp_path / "a.png") as before, Image.open(tmp_path / "b.png") as after:
        np.testing.assert_array_equal(after, np.rot90(before, -1))


def test_a_preview_with_unnamed_alpha_is_not_stretched(tmp_path, rng):
    pixels = rng.integers(80, 160, (8, 8, 4), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.tif")
    sf.open(tmp_path / "a.tif").write(tmp_path / "b.png")
    with Image.open(tmp_path / "b.png") as shown:
        np.testing.assert_array_equal(np.array(shown)[..., :3], pixels[..., :3])


def test_tiles_of_twelve_bits_reach_white_at_the_white_level(tmp_path):
    picture = sf.from_array(np.full((3, 8, 8), 819, np.uint16), white_level=4095)
    picture.write(tmp_path / "b.dzi", tile_format="png")
    with Image.open(tmp_path / "b_files/3/0_0.png") as shown:
        assert (np.array(shown)[..., :3] == 51).all()
