"""Outputs, as other libraries and specflow itself read them."""

import select
import socket

import numpy as np
import pytest
import rasterio.shutil
import rioxarray  # noqa: F401
import xarray
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import specflow as sf
from support import CRS, TRANSFORM, write_tiff

NM = (450.123456, 550.0, 650.5, 860.0)
VARIANTS = [
    ("out.tif", {}),
    ("out.tif", {"compress": "zstd", "overviews": True}),
    ("out.tif", {"compress": "none"}),
    ("out.tif", {"cog": True}),
    ("out.zarr", {}),
    ("out.zarr", {"zarr_format": 3, "overviews": True}),
]


@pytest.fixture
def scene(rng):
    image = rng.integers(1, 4000, (4, 300, 530), dtype=np.uint16)
    image[:, :9, :9] = 0
    facts = {"bands": "blue,green,red,nir", "wavelengths": NM, "nodata": 0}
    return sf.from_array(image, crs=CRS, transform=TRANSFORM, **facts)


@pytest.fixture
def class_map(scene, rng):
    x = rng.uniform(0, 4000, (90, 4))
    names = np.array(["pine", "<birch> & co", "spruce"])[x[:, :3].argmax(axis=1)]
    return scene.pipe("predict", model=sf.train("svm", x, names, kernel="gaussian", C=1, gamma=1))


@pytest.mark.parametrize(("name", "options"), VARIANTS)
def test_everything_survives_a_round_trip(scene, class_map, tmp_path, name, options):
    for raster in (scene, scene.pipe("linearize", gamma=2.2, white=4095), class_map):
        raster.write(tmp_path / name, overwrite=True, **options)
        again = sf.open(tmp_path / name)
        np.testing.assert_array_equal(again.read(), raster.read())
        np.testing.assert_equal(again.spec.nodata, raster.spec.nodata)
        assert rasterio.CRS.from_wkt(again.spec.crs) == CRS
        same = {"crs": None, "nodata": None}
        assert again.spec.replace(**same) == raster.spec.replace(**same)
    assert not list(tmp_path.glob("*.partial"))


@pytest.mark.parametrize(("name", "options"), VARIANTS[:5])
def test_gdal_reads_pixels_place_and_nodata(scene, tmp_path, name, options):
    scene.write(tmp_path / name, **options)
    with rasterio.open(tmp_path / name / "data" if "zarr" in name else tmp_path / name) as found:
        assert (found.crs, found.transform, found.nodata) == (CRS, TRANSFORM, 0)
        np.testing.assert_array_equal(found.read(), scene.read())
        if "tif" in name:
            assert found.descriptions == ("blue", "green", "red", "nir")
            assert float(found.tags(1, ns="IMAGERY")["CENTRAL_WAVELENGTH_UM"]) == 0.450123456
            assert "alpha" not in [each.name for each in found.colorinterp]
            assert (found.tags(ns="IMAGE_STRUCTURE").get("LAYOUT") == "COG") == ("cog" in options)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("dtype", [None, "uint16"])
def test_xarray_reads_a_zarr(scene, tmp_path, version, dtype):
    spec = scene.spec
    values = scene.read(decode=True) / 4000
    facts = {"crs": CRS, "transform": TRANSFORM, "wavelengths": NM, "quantity": "reflectance"}
    sf.from_array(values, **facts).write(tmp_path / "out.zarr", zarr_format=version, dtype=dtype)
    found = xarray.open_zarr(tmp_path / "out.zarr")["data"]
    assert (found.rio.crs, found.rio.transform(), found.shape) == (CRS, TRANSFORM, spec.shape)
    assert tuple(found.wavelength.values) == NM
    np.testing.assert_allclose(found, values, atol=5.1e-5)


def test_class_zero_is_not_nodata_in_zarr(tmp_path):
    sf.from_array(np.zeros((1, 5, 5), np.uint8)).write(tmp_path / "out.zarr")
    assert xarray.open_zarr(tmp_path / "out.zarr")["data"].dtype == np.uint8
    assert sf.open(tmp_path / "out.zarr").spec.nodata is None


def test_a_class_map_has_names_colours_and_honest_overviews(class_map, tmp_path):
    class_map.write(tmp_path / "out.tif", chunk=128)
    classes = class_map.spec.classes
    assert [(c.value, c.name) for c in classes] == [(1, "<birch> & co"), (2, "pine"), (3, "spruce")]
    with rasterio.open(tmp_path / "out.tif") as found:
        assert found.colormap(1)[2][:3] == classes[1].colour
        assert found.overviews(1) == [2, 4]
        rasterio.shutil.copy(found, tmp_path / "seen.vrt", driver="VRT")
    assert "<Category>&lt;birch&gt; &amp; co</Category>" in (tmp_path / "seen.vrt").read_text()
    with rasterio.open(tmp_path / "out.tif", overview_level=0) as half:
        np.testing.assert_array_equal(half.read(), class_map.read()[:, ::2, ::2])


def test_overviews_of_values_are_means_of_the_valid_cells(tmp_path, rng):
    image = rng.random((2, 301, 299), np.float32)
    image[:, ::3, ::5] = np.nan
    sf.from_array(image).write(tmp_path / "out.tif", overviews=True, chunk=64)
    padded = np.pad(image, ((0, 0), (0, 1), (0, 1)), constant_values=np.nan)
    with rasterio.open(tmp_path / "out.tif", overview_level=0) as half:
        expected = np.ma.masked_invalid(padded.reshape(2, 151, 2, 150, 2)).mean(axis=(2, 4))
        np.testing.assert_allclose(half.read(), expected.filled(np.nan), rtol=1e-6)


def test_overviews_of_integers_leave_out_the_code_for_saturation(tmp_path):
    counts = np.full((1, 300, 300), 1000, np.uint16)
    counts[0, 10, 10] = counts[0, 20:22, 20:22] = 4095
    radiance = sf.from_array(counts, white_level=4095).pipe("radiance", gain=0.5)
    radiance.write(tmp_path / "out.tif", dtype="uint16", scale=0.5, overviews=True, chunk=64)
    expected = np.full((150, 150), 1000)
    expected[10, 10] = sf.open(tmp_path / "out.tif").spec.saturation_code
    with rasterio.open(tmp_path / "out.tif", overview_level=0) as half:
        np.testing.assert_array_equal(half.read(1), expected)


def test_replacing_an_output_removes_its_stale_sidecar(scene, class_map, tmp_path):
    class_map.write(tmp_path / "out.tif")
    scene.write(tmp_path / "out.tif", overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["out.tif"]


@pytest.mark.parametrize("name", ["out.tif", "out.zarr"])
def test_a_rotated_grid_survives(tmp_path, name):
    turned = Affine(0.4, 0.1, 10, -0.2, -0.4, 20)
    sf.from_array(np.ones((1, 5, 6)), crs=CRS, transform=turned).write(tmp_path / name)
    assert sf.open(tmp_path / name).spec.transform == turned


@given(
    shape=st.tuples(st.integers(1, 5), st.integers(1, 70), st.integers(1, 70)),
    dtype=st.sampled_from(["uint8", "int16", "uint16", "int32", "float32", "float64"]),
    name=st.sampled_from(["any.tif", "any.zarr"]),
    chunk=st.integers(9, 80),
    workers=st.integers(1, 3),
)
def test_pixels_do_not_depend_on_chunks_or_workers(tmp_path, shape, dtype, name, chunk, workers):
    image = np.random.default_rng(0).integers(-(2**20), 2**20, shape).astype(dtype)
    sf.from_array(image).write(tmp_path / name, chunk=chunk, workers=workers, overwrite=True)
    np.testing.assert_array_equal(sf.open(tmp_path / name).read(), image, strict=True)


def test_an_integer_dtype_is_scaled_to_the_range_and_keeps_nodata(tmp_path, rng):
    image = rng.normal(0, [[[1]], [[1e4]]], (2, 40, 40)).astype(np.float32)
    image[0, 0, 0] = np.nan
    sf.from_array(image).write(tmp_path / "out.tif", dtype="uint16")
    with rasterio.open(tmp_path / "out.tif") as found:
        stored, scales, offsets = found.read(masked=True), found.scales, found.offsets
    for band in range(2):
        values = (stored[band] * scales[band] + offsets[band]).filled(np.nan)
        np.testing.assert_allclose(values, image[band], atol=0.51 * scales[band])


def test_a_preview_shows_classes_in_their_colours(class_map, tmp_path):
    class_map.write(tmp_path / "out.png", preview_size=200, chunk=50)
    picture, labels = np.array(Image.open(tmp_path / "out.png")), class_map.read()[0, ::3, ::3]
    assert (picture[labels == 0, 3] == 0).all()
    assert (picture[labels == 2, :3] == class_map.spec.classes[1].colour).all()


def test_a_mask_band_becomes_nan(tmp_path):
    path = write_tiff(tmp_path / "in.tif", np.full((1, 1, 2), 7, np.uint8))
    with rasterio.open(path, "r+") as dataset:
        dataset.write_mask(np.array([[0, 255]], np.uint8))
    np.testing.assert_array_equal(sf.open(path).read(), [[[np.nan, 7]]])


def test_a_zarr_from_xarray_opens_with_its_axes_in_any_order(tmp_path, rng):
    image = rng.random((6, 7, 3))
    coordinates = {"y": 99.5 - np.arange(6), "x": 10.5 + np.arange(7), "wavelength": [1, 2, 3.0]}
    cube = xarray.DataArray(image, coordinates, ("y", "x", "wavelength")).rio.write_crs(CRS)
    cube.to_dataset(name="cube").to_zarr(tmp_path / "in.zarr", zarr_format=2)
    found = sf.open(tmp_path / "in.zarr")
    np.testing.assert_array_equal(found.read(), np.moveaxis(image, -1, 0))
    assert (found.spec.transform, found.spec.wavelengths) == (
        Affine(1, 0, 10, 0, -1, 100),
        (1, 2, 3),
    )


def test_a_zarr_that_lost_a_chunk_is_refused(scene, tmp_path):
    scene.write(tmp_path / "out.zarr")
    (tmp_path / "out.zarr/data/0/0/1").unlink()
    with pytest.raises(sf.InputError, match="1 chunks are missing"):
        sf.open(tmp_path / "out.zarr")


def test_64_bit_integers(tmp_path):
    image = np.arange(2**40, 2**40 + 81).reshape(1, 9, 9)
    sf.from_array(image).write(tmp_path / "out.tif")
    with rasterio.open(tmp_path / "out.tif") as found:
        np.testing.assert_array_equal(found.read(), image)


def test_a_stale_world_file_does_not_place_a_new_image(tmp_path):
    sf.from_array(np.ones((9, 9))).write(tmp_path / "out.tif")
    (tmp_path / "out.tfw").write_text("1\n0\n0\n-1\n500\n500\n")
    sf.from_array(np.ones((9, 9))).write(tmp_path / "out.tif", overwrite=True)
    assert sf.open(tmp_path / "out.tif").spec.transform is None


def test_a_description_of_a_web_service_is_not_opened(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        (tmp_path / "map.tif").write_text(
            f"<GDAL_WMTS><GetCapabilitiesUrl>http://127.0.0.1:{server.getsockname()[1]}/"
            "</GetCapabilitiesUrl><Timeout>1</Timeout></GDAL_WMTS>"
        )
        with pytest.raises(sf.InputError, match="is not a raster"):
            sf.open(tmp_path / "map.tif")
        assert not select.select([server], [], [], 0)[0]


@pytest.mark.parametrize("version", [2, 3])
def test_zarr_chunks_that_would_not_shrink_are_stored_as_they_are(tmp_path, rng, version):
    image = rng.integers(2**16, size=(3, 512, 1024), dtype=np.uint16)
    image[..., 512:] //= 4096
    sf.from_array(image).write(tmp_path / "out.zarr", zarr_format=version, overviews=True)
    noisy, smooth = sorted(
        (tmp_path / "out.zarr/data").glob("c/0/0/*" if version == 3 else "0/0/*")
    )
    assert noisy.stat().st_size == 16 + image.nbytes // 2 > 1.5 * smooth.stat().st_size
    np.testing.assert_array_equal(xarray.open_zarr(tmp_path / "out.zarr")["data"], image)
    if version == 2:
        with rasterio.open(tmp_path / "out.zarr/data") as found:
            np.testing.assert_array_equal(found.read(), image)
