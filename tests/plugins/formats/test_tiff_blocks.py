"""TIFF pixels decoded without GDAL, against what was written."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import specflow as sf
from support import write_tiff


@settings(max_examples=150)
@given(
    shape=st.tuples(st.integers(1, 5), st.integers(1, 70), st.integers(1, 70)),
    dtype=st.sampled_from(["uint8", "int8", "uint16", "int32", "float32", "float64"]),
    compress=st.sampled_from(["none", "deflate", "lzw", "zstd", "packbits"]),
    predicted=st.booleans(),
    blocks=st.sampled_from([{"blockysize": 1}, {"blockysize": 7}, {"blockysize": 99}, "tiles"]),
    interleave=st.sampled_from(["band", "pixel"]),
    endianness=st.sampled_from(["little", "big"]),
    chunk=st.integers(5, 80),
)
def test_any_layout(
    tmp_path, shape, dtype, compress, predicted, blocks, interleave, endianness, chunk
):
    image = np.random.default_rng(0).integers(-(2**20), 2**20, shape).astype(dtype)
    image[:, :32, :16] = 7  # a tile that a sparse file leaves out
    layout = {"tiled": True, "blockxsize": 16, "blockysize": 32} if blocks == "tiles" else blocks
    if predicted and compress not in ("none", "packbits"):
        layout = layout | {"predictor": 3 if "float" in dtype else 2}
    profile = {"compress": compress, "interleave": interleave, "endianness": endianness}
    path = write_tiff(tmp_path / "in.tif", image, sparse_ok=True, nodata=7, **layout, **profile)
    raster = sf.open(path, nodata=3)
    found = np.empty_like(image)
    for window in raster.spec.window.split((chunk, chunk)):
        found[:, window.rows, window.columns] = raster.read(window)
    np.testing.assert_array_equal(found, image)


def test_damage_in_a_deflate_tile_is_never_read_as_pixels(tmp_path, rng):
    image = rng.integers(4000, size=(2, 512, 512), dtype=np.uint16)
    sound = write_tiff(tmp_path / "in.tif", image, tiled=True, compress="deflate").read_bytes()
    for place in rng.integers(len(sound) // 4, len(sound) - 100, 20):
        (tmp_path / "bad.tif").write_bytes(sound[:place] + rng.bytes(50) + sound[place + 50 :])
        with pytest.raises(sf.InputError, match="damaged"):
            sf.open(tmp_path / "bad.tif").read()
