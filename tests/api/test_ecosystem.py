"""Dask, xarray, scikit-learn and notebooks."""

import base64
import io
import re

import dask.array as da
import numpy as np
import pytest
import rioxarray
import xarray
from PIL import Image
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import specflow as sf
from specflow.testing import example_raster, example_samples
from support import CRS, TRANSFORM, Dilate, write_tiff


def test_dask_arrays_go_in_and_out_lazily(rng):
    image, reads = rng.random((2, 40, 50)), []
    lazy = da.from_array(image, (2, 20, 25)).map_blocks(
        lambda b: reads.append(1) or b, meta=image[:0]
    )
    result = sf.from_array(lazy).pipe(Dilate()).to_dask(chunk=16)
    assert not reads
    np.testing.assert_array_equal(result, sf.from_array(image).pipe(Dilate()).read())


def test_xarray_round_trip_keeps_place_and_meaning():
    raster = example_raster().pipe(Dilate())
    array = raster.to_xarray()
    assert array.chunks
    assert (array.rio.crs, array.rio.transform()) == (CRS, TRANSFORM)
    again = sf.from_xarray(array)
    np.testing.assert_array_equal(again.read(), raster.read())
    assert again.spec.replace(nodata=None) == raster.spec.replace(nodata=None)


@pytest.mark.parametrize("chunks", [None, 16])
def test_a_slice_from_rioxarray_keeps_its_place(tmp_path, chunks):
    example_raster().write(tmp_path / "in.tif")
    part = rioxarray.open_rasterio(tmp_path / "in.tif", chunks=chunks)[:, 10:, 4::2]
    found = sf.from_xarray(part.transpose("y", "x", "band"))
    assert (found.spec.transform, found.spec.nodata) == (part.rio.transform(recalc=True), 0)
    assert found.spec.band_names == ("blue", "green", "red", "nir")
    np.testing.assert_array_equal(found.read(), part)


def test_a_zarr_opened_by_xarray_keeps_its_history(tmp_path):
    raster = example_raster().pipe(Dilate())
    raster.write(tmp_path / "out.zarr")
    found = sf.from_xarray(xarray.open_zarr(tmp_path / "out.zarr")["data"]).spec
    assert (found.history, found.bands) == (raster.spec.history, raster.spec.bands)


def test_estimators_work_in_scikit_learn():
    samples = example_samples()
    x, labels = samples.values, samples.labels
    ours = sf.as_sklearn("svm", kernel="gaussian", C=10, gamma=0.5)
    reference = make_pipeline(StandardScaler(), SVC(C=10, gamma=0.5))
    scores = cross_val_score(make_pipeline(StandardScaler(), ours), x, labels)
    np.testing.assert_array_equal(scores, cross_val_score(reference, x, labels))
    assert GridSearchCV(ours, {"C": [1e-4, 10]}, cv=3).fit(x, labels).best_params_ == {"C": 10}
    ridge = sf.as_sklearn("kernel-ridge", kernel="linear")
    assert cross_val_score(ridge, x, samples.targets, cv=3).min() > 0.99


def test_a_notebook_shows_bands_as_text_and_a_preview():
    page = sf.from_array(np.arange(60.0).reshape(2, 5, 6), bands=["<b>", "nir"])._repr_html_()
    assert "&lt;b&gt;, nir" in page
    picture = base64.b64decode(re.search("base64,([^']*)", page)[1])
    assert Image.open(io.BytesIO(picture)).size == (6, 5)


def test_arithmetic_in_xarray_leaves_no_stale_meaning():
    cube = sf.from_array(np.full((2, 4, 4), 0.5), quantity="reflectance").to_xarray()
    assert sf.from_xarray(cube.isel(x=slice(2)).compute()).spec.quantity == "reflectance"
    assert sf.from_xarray(-np.log(cube)).spec.quantity is None


def test_numpys_statistics_leave_out_nodata():
    raster = sf.from_array(np.array([[[5, -9999, 7]]], np.int16), nodata=-9999)
    assert [f(raster) for f in (np.mean, np.min, np.max, np.sum, np.std)] == [6, 5, 7, 12, 1]


@pytest.mark.parametrize(
    ("origin", "saved"),
    [("memory", "a.zarr"), ("memory", "a.nc"), ("ours.zarr", "a.zarr"), ("ours.tif", "a.tif")],
)
def test_a_model_refuses_saved_arithmetic_but_takes_a_saved_slice(cli, rng, origin, saved):
    raster = sf.open(write_tiff("in.tif", rng.integers(1, 99, (2, 6, 6), "u2")))
    raster = raster.pipe("flat-field", white=100)
    labels = write_tiff("labels.tif", rng.integers(1, 3, (1, 6, 6), "u1"))
    sf.train("svm", sf.sample(raster, labels=labels), C=1, gamma=1).save("m.npz")
    if origin == "ours.tif":
        raster.write(origin)
        (rioxarray.open_rasterio(origin) * 2).rio.to_raster(saved)
    else:
        cube = raster.to_xarray()
        if origin == "ours.zarr":
            raster.write(origin)
            cube = xarray.open_zarr(origin)["data"]
        for name, array in ((f"part-{saved}", cube[:, 1:]), (saved, cube * 2)):
            dataset = array.compute().to_dataset(name="data")
            if ".nc" in name:
                dataset.to_netcdf(name, engine="h5netcdf")
            else:
                dataset.to_zarr(name, zarr_format=2)
        assert sf.open(f"part-{saved}").spec.signature == raster.spec.signature
    assert sf.open(saved).spec.quantity is None
    command = f"run {saved} -o map.tif ! predict --model m.npz"
    # Earlier versions of xarray drop our attributes, and so the stages, in arithmetic.
    assert re.search("input: (none|.*edited in another program)", cli(command, status=2).err)
    cli(command, "--trust-input")
