import imagecodecs
import numpy as np
import pytest
import tifffile

import specflow as sf
from specflow.testing import check_estimator, check_stage, check_writer, example_raster
from specflow_plugins.artwork import ColorMatrix, Normalize, Render
from specflow_plugins.formats.geotiff_writer import GeoTiffWriter
from specflow_plugins.formats.png_writer import PngWriter
from specflow_plugins.formats.zarr_writer import ZarrWriter

PICTURE = np.random.default_rng(0).integers(0, 256, (3, 45, 61), np.uint8)


@pytest.mark.parametrize(
    "writer",
    [
        GeoTiffWriter(),
        GeoTiffWriter(cog=True),
        GeoTiffWriter(compress="none", overviews=True),
        ZarrWriter(),
        ZarrWriter(overviews=True),
    ],
)
def test_lossless_writers(writer):
    check_writer(writer)


def test_iiif_tiles():
    check_writer(GeoTiffWriter(iiif=True), sf.from_array(PICTURE), read=tifffile.imread)


@pytest.mark.parametrize("size", [2048, 20])
def test_previews(size):
    writer = PngWriter(preview_size=size)
    check_writer(writer, read=lambda path: imagecodecs.png_decode(path.read_bytes()))


@pytest.mark.parametrize("options", [{"at": (30, 20), "radius": 4}, {"levels": (1, 2, 3, 4)}])
def test_normalize_of_counts_with_nodata(options):
    check_stage(Normalize(**options), example_raster())


@pytest.mark.parametrize("space", ["prophoto", "lab"])
def test_render_of_a_picture(space):
    check_stage(Render(space=space, input_space="srgb"), sf.from_array(PICTURE.clip(0, 250)))


@pytest.mark.filterwarnings("ignore:an offset fits")
def test_color_matrix_on_the_standard_samples():
    check_estimator(ColorMatrix())
