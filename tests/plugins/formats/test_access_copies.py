"""IIIF pyramids and PNG previews."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import specflow as sf
from specflow.raster import Category

LINEAR_GREY = imagecodecs.cms_profile("gray", gamma=1.0)


@pytest.mark.parametrize(
    ("value", "tags", "shown"),
    [
        (np.uint8(77), {}, 77),
        (np.uint16(77 * 257), {}, 77),
        (np.uint16(32768), {"iccprofile": LINEAR_GREY}, 188),
    ],
)
def test_grey(tmp_path, cli, value, tags, shown):
    tifffile.imwrite(tmp_path / "a.tif", np.full((40, 600), value), **tags)
    cli("run a.tif -o b.tif --iiif")
    with tifffile.TiffFile(tmp_path / "b.tif") as tiff:
        assert len(tiff.pages) == 2
        for page in tiff.pages:
            np.testing.assert_allclose(page.asarray(), shown, atol=1)


def test_a_class_map_has_its_colours(tmp_path, rng):
    source = sf.from_array(rng.integers(1, 3, (9, 9), dtype=np.uint8)).recipe.source
    legend = Category(1, "pine", (9, 99, 9)), Category(2, "fir", (200, 9, 9))
    source.spec = source.spec.replace(classes=legend, quantity="class")
    classes = sf.Raster(source)
    classes.write(tmp_path / "a.tif", iiif=True)
    colours = np.array([each.colour for each in classes.spec.classes])
    np.testing.assert_array_equal(Image.open(tmp_path / "a.tif"), colours[classes.read()[0] - 1])


@pytest.mark.parametrize(("shape", "dtype"), [((9, 9), "f4"), ((9, 9), "u1"), ((9, 9, 3), "u2")])
def test_the_advice_for_what_is_not_srgb_works(tmp_path, rng, cli, shape, dtype):
    tifffile.imwrite(tmp_path / "a.tif", rng.uniform(0, 255, shape).astype(dtype))
    assert "`! display` last" in cli("run a.tif -o b.tif --compress jpeg", status=2).err
    cli("run a.tif -o b.tif --compress jpeg ! display")
    assert Image.open(tmp_path / "b.tif").mode == "RGB"


def test_a_preview_reports_its_own_size_and_credits_its_maker(tmp_path, cli):
    tags = [(274, "H", 1, 6), (315, "s", 0, "Imaging department")]
    tifffile.imwrite(tmp_path / "a.tif", np.ones((30, 90), np.uint16), extratags=tags)
    finished = cli("run a.tif -o b.png --preview-size 30")
    with Image.open(tmp_path / "b.png") as preview:
        assert (preview.size, preview.info["Author"]) == ((10, 30), "Imaging department")
    assert "10 x 30 pixels, 4 bands of uint8" in finished.out + finished.err
