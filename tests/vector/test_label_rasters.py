"""Samples from label rasters."""

import numpy as np
import pytest
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio.warp import transform
from scipy import ndimage

import specflow as sf
from support import CRS, TRANSFORM, write_tiff

ALL = {"max_per_class": 0, "max_per_polygon": 0}
NUMBERED = sf.from_array(np.arange(33 * 50).reshape(1, 33, 50), crs=CRS, transform=TRANSFORM)


def as_image(samples, column):
    image = np.full(33 * 50, -1)
    image[samples.values[:, 0].astype(int)] = column
    return image.reshape(33, 50)


@settings(max_examples=12)
@given(st.integers(0, 10**6))
def test_groups_are_the_connected_regions(sample, seed):
    labels = np.random.default_rng(seed).choice([0, 1, 2, np.nan], (33, 50), p=[0.4, 0.2, 0.1, 0.3])
    samples = sample(NUMBERED, labels=labels, **ALL)
    np.testing.assert_array_equal(as_image(samples, samples.labels), np.nan_to_num(labels, nan=-1))
    groups = as_image(samples, samples.groups)
    for value in range(3):
        regions, count = ndimage.label(labels == value, np.ones((3, 3)))
        ours, theirs = groups[regions > 0], regions[regions > 0]
        assert len(set(zip(ours, theirs, strict=True))) == len(set(ours)) == count


@pytest.mark.parametrize(("crs", "size"), [(CRS, 1.7), ("EPSG:3067", 0.3), ("EPSG:4326", 2e-5)])
def test_labels_on_another_grid_are_read_under_each_centre(sample, tmp_path, rng, crs, size):
    labels = rng.integers(0, 5, (1, 40, 60)).astype(np.uint8)
    (x,), (y,) = transform(CRS, crs, [350003.03], [6859998.02])
    grid = Affine(size, 0, x, 0, -size, y)
    file = write_tiff(tmp_path / "l.tif", labels, crs=crs, transform=grid, nodata=4)
    samples = sample(NUMBERED, labels=file, **ALL)
    rows, columns = np.mgrid[0.5:33, 0.5:50].reshape(2, -1)
    centres = np.array(transform(CRS, crs, *TRANSFORM @ (columns, rows)))
    across, down = np.floor(~grid @ tuple(centres)).astype(int)
    padded = np.pad(np.where(labels[0] == 4, -1, labels[0].astype(int)), 1, constant_values=-1)
    expected = padded[np.clip(down + 1, 0, 41), np.clip(across + 1, 0, 61)]
    assert (expected >= 0).sum() > 500
    np.testing.assert_array_equal(as_image(samples, samples.labels).ravel(), expected)


def test_zero_is_a_class_until_it_is_called_unlabelled(sample, indian_pines):
    cube, labels, _ = indian_pines
    image = sf.from_array(cube[:2])
    assert 0 in sample(image, labels=labels).labels
    assert "it is 51% of the label raster; if it is the background" in sample.notes
    samples = sample(image, labels=labels, unlabelled=0, **ALL)
    assert (len(samples), sample.notes) == (10249, "")


def test_speckle_gets_only_its_share_of_the_samples(sample):
    labels = np.repeat([[1] * 25 + [2] * 25], 33, axis=0)
    labels[::4, ::4] = 3 - labels[::4, ::4]
    samples = sample(NUMBERED, labels=labels, max_per_class=100)
    is_speckle = samples.labels != 1 + (samples.values[:, 0] % 50 >= 25)
    assert (len(samples), is_speckle.mean()) == (200, pytest.approx(0.07, abs=0.05))


def test_a_buffer_erodes_regions_as_it_does_polygons(sample, tmp_path):
    labels = np.zeros((1, 33, 50), np.uint8)
    labels[0, 5:25, 5:20], labels[0, 5:25, 20:40] = 1, 2
    samples = sample(NUMBERED, labels=write_tiff(tmp_path / "l.tif", labels, nodata=0), buffer=1.5)
    expected = np.full((33, 50), -1)
    expected[8:22, 8:17], expected[8:22, 23:37] = 1, 2
    np.testing.assert_array_equal(as_image(samples, samples.labels), expected)
    assert "each class in l.tif is a single region" in sample.notes
    assert len(set(samples.groups)) == 10


def test_a_class_map_lends_its_names(sample, tmp_path, rng):
    model = sf.train(
        "svm", [[0], [1], [1600], [1601]], ["low", "low", "high", "high"], C=1, gamma=1
    )
    NUMBERED.pipe("predict", model=model).write(tmp_path / "map.tif")
    samples = sample(NUMBERED, labels=tmp_path / "map.tif")
    assert [each.name for each in samples.classes] == ["high", "low"]


@pytest.mark.parametrize(
    ("labels", "profile", "message"),
    [
        (np.ones((3, 33, 50)), {}, "3 bands"),
        (np.full((1, 33, 50), 0.5), {}, "whole numbers"),
        (np.ones((1, 33, 50)), {"nodata": 1}, "only nodata"),
        (np.ones((1, 9, 9)), {"transform": Affine(1, 0, 9, 0, -1, 9)}, "lies on the image"),
        (np.ones((1, 9, 9)), {"transform": None, "crs": None}, "of one size"),
        (np.ones((1, 9, 9)), {"transform": TRANSFORM @ Affine.scale(2), "crs": None}, "no CRS"),
    ],
)
def test_unfit_label_rasters_are_refused(sample, tmp_path, labels, profile, message):
    with pytest.raises(sf.InputError, match=message):
        sample(NUMBERED, labels=write_tiff(tmp_path / "l.tif", labels, **profile))
