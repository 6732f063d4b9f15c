"""Zarr stores and xarray arrays: their conventions against xarray's reading, and damage."""

import zipfile
from pathlib import Path

import numpy as np
import pyproj
import pytest
import rasterio
import rioxarray
import xarray
import zarr
from affine import Affine
from zarr.codecs import BloscCodec, BytesCodec, ShardingCodec

import specflow as sf
from specflow.raster.source import ArraySource
from support import CRS, TRANSFORM

pytestmark = pytest.mark.filterwarnings(
    "ignore:Consolidated", "ignore:.*multiple fill", "ignore:.*differ across bands"
)

DIMENSIONS = ("band", "y", "x")
CODES = np.array([[[-9999, 5], [-1, 7]]], np.int16)


@pytest.fixture(params=["memory", 2, 3])
def reopened(request, tmp_path):
    """Opens a DataArray directly, or from the store that xarray saves it as."""

    def reopen(array):
        if request.param == "memory":
            return sf.from_xarray(array)
        dataset = array.to_dataset(name="image").drop_encoding()
        dataset.to_zarr(tmp_path / "saved.zarr", mode="w", zarr_format=request.param)
        return sf.open(tmp_path / "saved.zarr")

    return reopen


def labelled(attributes=None, data=CODES, **coordinates):
    return xarray.DataArray(data, coordinates, DIMENSIONS, attrs=attributes)


def through_xarray(raster, path, **options):
    raster.write(path, **options)
    return xarray.open_zarr(path, chunks=None)["data"]


def test_missing_and_unsigned_values_are_as_xarray_decodes_them(reopened):
    for attributes in (
        {"missing_value": -9999, "scale_factor": 0.5},
        {"missing_value": [-9999, 7], "_FillValue": -1},
        {"_Unsigned": "true"},
        {"_Unsigned": "true", "_FillValue": -1},
    ):
        expected = xarray.decode_cf(labelled(attributes).to_dataset(name="image"))["image"]
        np.testing.assert_array_equal(reopened(labelled(attributes)).read(decode=True), expected)


@pytest.mark.parametrize(
    ("value", "unit"),
    [(np.float32(0.55), "micrometres"), (5.5e-7, "m"), (1e7 / 550, "cm-1"), (0.55, ""), (550, "")],
)
def test_wavelengths_become_nanometres(value, unit):
    array = labelled(wavelength=("band", [value], {"units": unit}))
    assert sf.from_xarray(array).spec.wavelengths == (550,)


def test_an_unknown_unit_is_not_taken_for_nanometres():
    array = labelled(wavelength=("band", [3.0], {"units": "eV"}))
    with pytest.warns(sf.SpecflowWarning, match="give `wavelengths`"):
        plain, told = sf.from_xarray(array), sf.from_xarray(array, wavelengths=[413])
    assert (plain.spec.wavelengths, told.spec.wavelengths) == (None, (413,))


def test_each_form_of_a_crs(reopened):
    parameters = pyproj.CRS(CRS).to_cf()
    wkt = parameters.pop("crs_wkt")
    for array in (
        labelled({"proj:code": CRS}),
        labelled({"proj:projjson": pyproj.CRS(CRS).to_json_dict()}),
        labelled({"grid_mapping": "crs"}, crs=((), 0, parameters)),
        labelled(
            {"grid_mapping": "crs: x y", "proj:code": "EPSG:4326"},
            crs=((), 0, {"spatial_ref": wkt}),
        ),
    ):
        assert rasterio.CRS.from_wkt(reopened(array).spec.crs).to_epsg() == 32635


def test_degrees_in_float32_are_a_grid_and_uneven_steps_are_not():
    steps = 0.00025 * np.arange(200)
    x, y = (-120 + steps).astype("f4"), (40 - steps).astype("f4")
    array = labelled(data=np.ones((1, 200, 200)), x=x, y=y)
    expected = Affine(0.00025, 0, -120.000125, 0, -0.00025, 40.000125)
    assert sf.from_xarray(array).spec.transform.almost_equals(expected, 1e-6)
    with pytest.raises(sf.InputError, match="evenly spaced"):
        sf.from_xarray(uneven := array.isel(x=[0, 1, 3]))
    assert sf.from_xarray(uneven.drop_vars("x")).spec.width == 3


def test_scales_by_band_are_applied_once(tmp_path, rng, reopened):
    values = (rng.random((3, 8, 8)) * [[[1]], [[10]], [[100]]]).astype("f4")
    raster = sf.from_array(values, quantity="radiance")
    codes = through_xarray(raster, tmp_path / "a.zarr", dtype="uint16")
    raster.write(tmp_path / "a.tif", dtype="uint16")
    from_tiff = rioxarray.open_rasterio(tmp_path / "a.tif")
    for array in (codes, codes.where(codes >= 0), codes * codes.scale + codes.offset, from_tiff):
        found = reopened(array.isel(band=[2, 0])).read(decode=True)
        np.testing.assert_allclose(found, values[[2, 0]], atol=1e-3)
        np.testing.assert_allclose(reopened(array[1]).read(decode=True)[0], values[1], atol=1e-3)
    with pytest.raises(sf.InputError, match="drop the coordinates"):
        reopened(means := codes.coarsen(x=2).mean())
    decoded = (means * means.scale + means.offset).drop_vars(["scale", "offset"])
    expected = values.reshape(3, 8, 4, 2).mean(axis=3)
    np.testing.assert_allclose(reopened(decoded).read(decode=True), expected, atol=1e-3)


def test_edits_in_xarray_win_over_our_own_attribute(tmp_path, reopened):
    values = np.full((3, 4, 4), [[[0.1]], [[0.2]], [[0.3]]], np.float32)
    facts = {"wavelengths": [450, 550, 650], "bands": "b,g,r", "quantity": "reflectance"}
    raster = sf.from_array(values, crs=CRS, transform=TRANSFORM, **facts)
    ours = through_xarray(raster, tmp_path / "a.zarr", dtype="uint16")
    np.testing.assert_allclose(reopened(ours.where(ours > 0)).read(decode=True), values, 1e-6)
    assert (
        reopened(ours.sortby("wavelength", ascending=False)).spec.bands == raster.spec.bands[::-1]
    )
    assert reopened(ours.isel(band=1)).spec.bands == raster.spec.bands[1:2]
    edited = ours.assign_coords(wavelength=ours.wavelength + 1).rio.write_crs("EPSG:3067")
    found = reopened(edited.assign_attrs(long_name=["p", "q", "r"], license="CC0")).spec
    assert (found.wavelengths, found.band_names) == ((451, 551, 651), ("p", "q", "r"))
    assert (rasterio.CRS.from_wkt(found.crs), found.credits.rights) == ("EPSG:3067", "CC0")


def test_a_saturated_cell_is_not_decoded_as_a_value(tmp_path, reopened):
    codes = np.array([[[5, 65534, 65535]]], np.uint16)
    spec = sf.from_array(codes, nodata=65535).spec
    spec = spec.replace(bands=(sf.Band(scale=1e-4),), marks_saturation=True)
    found = reopened(through_xarray(sf.Raster(ArraySource(codes, spec)), tmp_path / "a.zarr"))
    np.testing.assert_allclose(found.read(), [[[5e-4, np.nan, np.nan]]])
    assert found.spec.saturated(found.read()).tolist() == [[[False, True, False]]]


def test_flags_are_classes(reopened):
    spec = reopened(labelled({"flag_values": [5, 7], "flag_meanings": "pine birch"})).spec
    assert [(each.value, each.name) for each in spec.classes] == [(5, "pine"), (7, "birch")]


def test_a_rotated_grid_keeps_its_place_in_gdal_and_in_a_slice(tmp_path, reopened):
    transform = TRANSFORM @ Affine.rotation(30)
    raster = sf.from_array(np.ones((9, 9)), crs=CRS, transform=transform)
    ours = through_xarray(raster, tmp_path / "a.zarr")
    assert ours.rio.transform() == transform
    with rasterio.open(tmp_path / "a.zarr") as dataset:
        points, crs = dataset.gcps
    assert crs == CRS
    assert rasterio.transform.from_gcps(points).almost_equals(transform)
    assert reopened(ours[:, 3:, 2:]).spec.transform == transform @ Affine.translation(2, 3)


@pytest.mark.parametrize(
    "layout", [{"chunks": (1, 4, 8)}, {"chunks": (1, 4, 4), "shards": (1, 8, 8)}]
)
def test_chunks_that_xarray_leaves_out_are_not_damage(tmp_path, layout):
    values = np.ones((1, 8, 8), np.float32)
    values[:, :4] = np.nan
    dataset = sf.from_array(values).to_xarray().compute().to_dataset(name="data")
    dataset.to_zarr(tmp_path / "a.zarr", encoding={"data": layout})
    np.testing.assert_array_equal(sf.open(tmp_path / "a.zarr").read(), values)


def test_dimensions_are_found_by_name_and_a_second_image_by_the_advice(tmp_path, rng):
    cube = rng.random((3, 4, 5))
    images = {
        "cube": (("time", "downtrack", "crosstrack", "bands"), cube.transpose(1, 2, 0)[None]),
        "mask": (("downtrack", "crosstrack"), cube[0]),
    }
    xarray.Dataset(images).to_zarr(tmp_path / "a.zarr")
    np.testing.assert_array_equal(sf.open(tmp_path / "a.zarr").read(), cube)
    np.testing.assert_array_equal(sf.open(tmp_path / "a.zarr/mask").read(), cube[:1])
    xarray.Dataset(images | {"error": images["cube"]}).to_zarr(tmp_path / "b.zarr")
    with pytest.raises(sf.OptionError, match="cube, error; choose with"):
        sf.open(tmp_path / "b.zarr")
    np.testing.assert_array_equal(sf.open(tmp_path / "b.zarr", variable="cube").read(), cube)
    turned = sf.open(tmp_path / "b.zarr", variable="cube", axes="x,y,band")
    np.testing.assert_array_equal(turned.read(), cube.swapaxes(1, 2))


def test_an_ome_image_with_one_time_and_one_depth(tmp_path, rng):
    pyramid = {"axes": [{"name": name} for name in "tczyx"], "datasets": [{"path": "0"}]}
    group = zarr.create_group(
        tmp_path / "a.zarr", zarr_format=2, attributes={"multiscales": [pyramid]}
    )
    group.create_array("0", data=(cube := rng.random((1, 3, 1, 4, 5))))
    np.testing.assert_array_equal(sf.open(tmp_path / "a.zarr").read(), cube[0, :, 0])


def damaged_forms(whole, rng):
    """A file cut, and with a run of zeros, each at a random place; and empty, and absent."""
    cut, start = rng.integers(len(whole), size=2)
    zeroed = bytearray(whole)
    zeroed[start : start + 40] = bytes(len(whole[start : start + 40]))
    return whole[:cut], bytes(zeroed), bytes(len(whole)), b"", None


@pytest.mark.parametrize("version", [2, 3])
def test_damage_to_any_file_of_ours_is_refused_or_harmless(tmp_path, rng, version):
    image = rng.integers(2**16, size=(2, 400, 800), dtype=np.uint16)
    image[..., 400:] //= 4096  # one chunk is stored as it is, and one compressed
    raster = sf.from_array(image, crs=CRS, transform=TRANSFORM, wavelengths=[450, 550], nodata=9)
    raster.write(store := tmp_path / "a.zarr", zarr_format=version, chunk=400)
    expected, refused = sf.open(store).spec, set()
    for file in sorted(filter(Path.is_file, store.rglob("*"))):
        whole = file.read_bytes()
        for form in damaged_forms(whole, rng):
            file.unlink() if form is None else file.write_bytes(form)
            try:
                found = sf.open(store)
                pixels = found.read(expected.window)
            except sf.InputError:
                refused.add(file.name)
            else:
                assert found.spec == expected, (file, form)
                assert np.array_equal(pixels, image), file
        file.write_bytes(whole)
    assert {"0", "1", ".checksums"} < refused


def test_a_live_stream_has_checksums_too(tmp_path):
    image = np.arange(1, 1001.0).reshape(1, 50, 20)
    sf.from_lines(image.transpose(1, 0, 2)).write(store := tmp_path / "a.zarr", chunk=16)
    np.testing.assert_array_equal(sf.open(store).read(), image)
    (store / "data/0/1/0").write_bytes((store / "data/0/2/0").read_bytes())
    with pytest.raises(sf.InputError, match="checksum"):
        sf.open(store).read()


def test_a_store_changed_in_place_opens_once_its_checksums_are_deleted(tmp_path):
    sf.from_array(np.ones((1, 4, 4))).write(store := tmp_path / "a.zarr")
    zarr.open_array(store / "data", mode="r+")[...] = 2
    with pytest.raises(sf.InputError, match="delete") as refusal:
        sf.open(store).read()
    Path(str(refusal.value).split()[-1]).unlink()
    assert (sf.open(store).read() == 2).all()


@pytest.mark.parametrize(
    "layout",
    [
        {"zarr_format": 2, "compressors": {"id": "blosc"}},
        {"zarr_format": 2, "compressors": {"id": "zlib"}},
        {"compressors": None},
        {"compressors": BloscCodec()},
        {},
        *(
            {
                "compressors": None,
                "serializer": ShardingCodec(
                    chunk_shape=(32, 32), codecs=[BytesCodec(), BloscCodec()], index_location=place
                ),
            }
            for place in ("start", "end")
        ),
    ],
)
def test_a_cut_chunk_of_any_store_is_refused(tmp_path, rng, layout):
    image = rng.integers(256, size=(64, 64), dtype=np.uint8)
    zarr.create_array(store := tmp_path / "a.zarr", data=image, chunks=(64, 64), **layout)
    np.testing.assert_array_equal(sf.open(store).read()[0], image)
    (chunk,) = (file for file in store.rglob("*0") if file.is_file())
    whole = chunk.read_bytes()
    for length in (len(whole) - 100, 10, 0):
        chunk.write_bytes(whole[:length])
        with pytest.raises(sf.InputError, match="damaged"):
            sf.open(store).read()


def test_a_cut_or_missing_chunk_of_an_earlier_release_is_refused(tmp_path):
    zipfile.ZipFile(Path(__file__).parents[2] / "stored/0.1/job.zip").extractall(tmp_path)
    chunk = tmp_path / "linear.zarr/data/0/0/0"
    chunk.write_bytes(chunk.read_bytes()[:-9])
    with pytest.raises(sf.InputError, match="cut short"):
        sf.open(tmp_path / "linear.zarr").read()
    chunk.unlink()
    with pytest.raises(sf.InputError, match="missing"):
        sf.open(tmp_path / "linear.zarr")


def test_zeros_are_data_in_an_ome_image_with_named_dimensions(tmp_path):
    pyramid = {"version": "0.3", "axes": list("cyx"), "datasets": [{"path": "0"}]}
    group = zarr.create_group(
        tmp_path / "a.zarr", zarr_format=2, attributes={"multiscales": [pyramid]}
    )
    cube = np.arange(60, dtype=np.uint16).reshape(3, 4, 5)
    group.create_array("0", data=cube, attributes={"_ARRAY_DIMENSIONS": list("cyx")})
    np.testing.assert_array_equal(sf.open(tmp_path / "a.zarr").read(decode=True), cube)


def test_axes_that_are_partly_named_keep_their_roles(reopened):
    cube = np.arange(60.0).reshape(3, 4, 5)
    turned = xarray.DataArray(cube.transpose(0, 2, 1), dims=("band", "x", "along"))
    np.testing.assert_array_equal(reopened(turned).read(), cube)
    last = xarray.DataArray(cube.transpose(1, 2, 0), dims=("i", "j", "k"))
    raster = reopened(last.assign_coords(wavelength=("k", [400, 500, 600])))
    np.testing.assert_array_equal(raster.read(), cube)
    assert raster.spec.wavelengths == (400, 500, 600)
    with pytest.raises(sf.InputError, match="only y is known"):
        reopened(last.rename(i="line"))


@pytest.mark.parametrize(("width", "unit"), [(10, "nm"), (0.01, "microns"), (400, "cm-1")])
def test_widths_may_have_a_unit_of_their_own(width, unit):
    centre, fwhm = ("band", [0.5], {"units": "um"}), ("band", [width], {"units": unit})
    (band,) = sf.from_xarray(labelled(wavelength=centre, fwhm=fwhm)).spec.bands
    assert (band.wavelength, band.fwhm) == (500, 10)
