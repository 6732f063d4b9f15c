"""Labels and values keep their meaning in any type."""

import numpy as np
import pytest

import specflow as sf


def classified(labels, **options):
    scene = np.random.default_rng(0).normal(size=(3, 20, 20))
    truth = np.take(labels, scene.argmax(axis=0).ravel())
    model = sf.train("svm", scene.reshape(3, -1).T, truth, C=10, gamma=1)
    return sf.from_array(scene).pipe("predict", model=model, **options)


def test_a_class_map_takes_no_scale(tmp_path):
    classes = classified([1, 2, 3])
    with pytest.raises(sf.OptionError, match="labels"):
        classes.write(tmp_path / "c.tif", dtype="uint8", scale=2)
    classes.write(tmp_path / "c.tif", dtype="uint16")
    assert np.unique(sf.open(tmp_path / "c.tif").read(decode=True)).tolist() == [1, 2, 3]


@pytest.mark.parametrize("dtype", [None, "float32"])
def test_a_scale_needs_an_integer_type(tmp_path, dtype):
    raster = sf.from_array(np.full((1, 4, 4), 0.5))
    with pytest.raises(sf.OptionError, match="uint16"):
        raster.write(tmp_path / "a.tif", dtype=dtype, scale=0.01)
    raster.write(tmp_path / "a.tif", dtype="uint16", scale=0.01)
    assert sf.open(tmp_path / "a.tif").read().max() == 50


@pytest.mark.parametrize("layers", ["prediction,confidence", "confidence,prediction"])
@pytest.mark.parametrize(("name", "dtype"), [("a.tif", None), ("a.hdr", "int32"), ("a.zarr", None)])
def test_a_class_map_with_layers_keeps_its_labels_and_legend(tmp_path, layers, name, dtype):
    labels = [1, 2**24 + 1, 2**24 + 3]
    plain, layered = classified(labels), classified(labels, layers=layers)
    layered.write(tmp_path / name, dtype=dtype)
    reopened = sf.open(tmp_path / name)
    classes, confidence = (reopened.pipe("bands", select=b) for b in ("class", "confidence"))
    assert classes.spec.classes == plain.spec.classes
    assert not confidence.spec.classes
    np.testing.assert_array_equal(classes.pipe("majority").read(), plain.pipe("majority").read())
    expected = classified(labels, layers="confidence").read()
    np.testing.assert_allclose(confidence.read(decode=True), expected, atol=1e-6)
    with pytest.raises(sf.OptionError, match="cannot hold the classes"):
        layered.write(tmp_path / "short.tif", dtype="float32")


def test_numpy_sees_decoded_values():
    raster = sf.from_array(np.array([[[5, -9999]]], np.int16), nodata=-9999)
    np.testing.assert_array_equal(np.asarray(raster), [[[5, np.nan]]])
    assert np.nanmean(raster) == 5
