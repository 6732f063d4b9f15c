"""Stages, halos, first passes and nodata, through the lazy raster."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import specflow as sf
from specflow.errors import PluginError
from support import Centre, Dilate, write_tiff


@given(st.integers(1, 60), st.integers(1, 60), st.integers(5, 70), st.integers(0, 7))
def test_halos_give_the_whole_image_result(height, width, chunk, radius):
    image = np.random.default_rng(0).integers(1000, size=(2, height, width), dtype=np.uint16)
    result = sf.from_array(image).pipe(Dilate(radius=radius)).pipe(Dilate())
    expected = ndimage.maximum_filter(image, (1, 2 * radius + 3, 2 * radius + 3))
    np.testing.assert_array_equal(result.read(chunk=chunk, workers=2), expected)


def test_a_first_pass_does_not_depend_on_chunks_workers_or_memory(rng, tmp_path):
    image = rng.random((2, 700, 900), np.float32)
    path = write_tiff(tmp_path / "in.tif", image, tiled=True, blockxsize=512, blockysize=512)
    result = sf.open(path).pipe(Centre())
    first = result.read(workers=1)
    np.testing.assert_allclose(first, image - image.mean(axis=(1, 2), keepdims=True), atol=1e-6)
    np.testing.assert_array_equal(result.read(chunk=97, workers=3, memory="8MB"), first)
    np.testing.assert_array_equal(result.to_dask(chunk=333).compute(), first)


def test_flags_are_counted_once_despite_halos(rng, tmp_path):
    image = rng.integers(1000, size=(1, 90, 70), dtype=np.uint16)
    result = sf.from_array(image).pipe(Dilate(radius=3)).write(tmp_path / "out.tif", chunk=16)
    assert result.tallies == {"dilate: are bright": (np.sum(image > 500), image.size)}


def test_a_pixelwise_function_sees_valid_pixels_only():
    class Total(sf.Stage):
        name = "total"

        def plan(self, spec):
            def total(pixels):
                assert np.isfinite(pixels).all()
                return pixels.sum(axis=1, keepdims=True)

            return sf.pixelwise(spec.derive(bands=(sf.Band("total"),)), total)

    image = np.array([[[1, 9, 3]], [[4, 5, 9]]], np.uint8)
    found = sf.from_array(image, nodata=9).pipe(Total()).read()
    np.testing.assert_array_equal(found, [[[5, np.nan, np.nan]]])


def test_a_careless_stage_cannot_change_the_users_array():
    class InPlace(sf.Stage):
        name = "in-place"

        def plan(self, spec):
            return sf.Step(spec, lambda block, window: np.negative(block, out=block))

    image = np.ones((1, 4, 4), np.float32)
    assert (sf.from_array(image).pipe(InPlace()).read() == -1).all()
    assert (image == 1).all()


def test_a_stage_that_breaks_its_declaration_is_named():
    class Liar(sf.Stage):
        name = "liar"

        def plan(self, spec):
            return sf.Step(spec.derive(), lambda block, window: block[:1])

    with pytest.raises(PluginError, match=r"liar failed on rows 0-3.*declared \(2, 4, 4\)"):
        sf.from_array(np.ones((2, 4, 4))).pipe(Liar()).read()


def test_a_budget_too_small_for_one_chunk_is_refused_while_planning(tmp_path):
    raster = sf.from_array(np.zeros((200, 64, 64), np.float32))
    with pytest.raises(sf.OptionError, match="raise `memory`"):
        raster.write(tmp_path / "out.zarr", memory="100kB")
    assert not list(tmp_path.iterdir())


def test_a_pipeline_file_finds_its_files_beside_itself(tmp_path, rng):
    x = rng.random((60, 2))
    model = sf.train("svm", x, x[:, 0] > 0.5, kernel="gaussian", C=1, gamma=1)
    model.save(tmp_path / "jobs/m.npz")
    (tmp_path / "jobs/p.toml").write_text('[[stage]]\nname = "predict"\nmodel = "m.npz"\n')
    found = sf.from_array(x.T[..., None]).pipeline(tmp_path / "jobs/p.toml").read()
    np.testing.assert_array_equal(found.ravel(), model.predict(x))


def test_stacked_files_of_different_types_keep_their_values_and_nodata(tmp_path):
    counts = write_tiff(tmp_path / "a.tif", np.array([[[0, 7]]], np.uint16), nodata=0)
    height = write_tiff(tmp_path / "b.tif", np.array([[[0, -9]]], np.float32), nodata=-9)
    found = sf.open([counts, height], stack=True).read()
    np.testing.assert_array_equal(found, [[[np.nan, 7]], [[0, np.nan]]])
    with pytest.raises(sf.OptionError, match="`stack`"):
        sf.open([counts, height])
