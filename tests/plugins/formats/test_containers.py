"""NetCDF, HDF5, MATLAB and NumPy files, against the arrays that their libraries were given."""

import json
import pickle
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import rasterio.shutil
import scipy.io
import xarray

import specflow as sf
from support import TRANSFORM, write_tiff

pytestmark = pytest.mark.usefixtures("cli")

CUBE = np.arange(12 * 20 * 7, dtype=np.float32).reshape(12, 20, 7)  # rows, columns, bands
PLANES = CUBE.transpose(2, 0, 1)
NM = 450.0 + 50 * np.arange(7)
ENGINES = ("h5netcdf", "scipy")


def dataset():
    places = {"y": 6e6 - np.arange(12.0), "x": 5e5 + np.arange(20.0)}
    coordinates = places | {"wavelength": ("wavelength", NM / 1000, {"units": "um"})}
    return xarray.Dataset({"cube": (("y", "x", "wavelength"), CUBE)}, coordinates)


def save_matlab(version, **arrays):
    if version == 5:
        return scipy.io.savemat("a.mat", arrays, do_compression=True)
    with h5py.File("a.mat", "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file[name] = np.atleast_2d(array).T
    with Path("a.mat").open("r+b") as file:
        return file.write(b"MATLAB 7.3 MAT-file")


def assert_cube(raster, expected=PLANES):
    np.testing.assert_array_equal(raster.read(), expected)
    copy = pickle.loads(pickle.dumps(raster.recipe.source))
    np.testing.assert_array_equal(copy.read(sf.Window(3, 6, 8, 9)), expected[:, 3:11, 6:15])


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("order", ["y x wavelength", "wavelength y x", "x wavelength y"])
def test_netcdf_by_its_named_dimensions(engine, order):
    with_time = dataset().transpose(*order.split()).expand_dims("time")
    with_time.assign(mask=(("y", "x"), CUBE[..., 0])).to_netcdf(
        "a.nc", engine=engine, unlimited_dims=["time"]
    )
    assert_cube(raster := sf.open("a.nc"))
    assert raster.spec.wavelengths == tuple(NM)
    assert raster.spec.transform[:6] == (1, 0, 5e5 - 0.5, 0, -1, 6e6 + 0.5)
    assert_cube(sf.open("a.nc", variable="mask"), PLANES[:1])


@pytest.mark.parametrize("engine", ENGINES)
def test_packed_values_are_decoded_as_by_xarray(engine):
    packing = {"dtype": "int16", "scale_factor": 0.5, "add_offset": 3.0, "_FillValue": -99}
    dataset().where(lambda d: d != 50).to_netcdf("a.nc", engine=engine, encoding={"cube": packing})
    expected = xarray.load_dataset("a.nc", engine=engine)["cube"].values.transpose(2, 0, 1)
    np.testing.assert_array_equal(sf.open("a.nc").read(decode=True), expected)


@pytest.mark.parametrize("dtype", ["u1", "<i2", ">i2", "<f4", ">f8"])
@pytest.mark.parametrize(
    "storage",
    [
        {},
        {"chunks": (5, 8, 3)},
        {"chunks": (5, 8, 3), "compression": "gzip", "shuffle": True},
        {"chunks": (5, 8, 3), "compression": "lzf", "fletcher32": True},
    ],
    ids=["contiguous", "chunked", "deflate", "others"],
)
def test_hdf5_however_it_is_stored(dtype, storage):
    with h5py.File("a.h5", "w") as file:
        cube = file.create_dataset("scan/cube", CUBE.shape, dtype, fillvalue=9, **storage)
        cube[:10] = CUBE[:10] % 251  # The last row of chunks is never written.
        file["scan/about/Wavelength"] = NM
        expected = cube[...].transpose(2, 0, 1)
    assert_cube(sf.open("a.h5"), expected)


def test_a_damaged_chunk_is_refused():
    with h5py.File("a.h5", "w") as file:
        cube = file.create_dataset("cube", data=CUBE, chunks=CUBE.shape, compression="gzip")
        place = cube.id.get_chunk_info(0).byte_offset
    with Path("a.h5").open("r+b") as file:
        file.seek(place + 500)
        file.write(bytes(8))
    with pytest.raises(sf.InputError, match="is damaged in"):
        sf.open("a.h5", axes="y,x,band").read()


@pytest.mark.parametrize("name", ["a.npy", "a.mat", "h5netcdf.nc", "scipy.nc"])
def test_a_cut_file_is_refused(name):
    np.save("a.npy", CUBE)
    save_matlab(5, cube=CUBE)
    for engine in ENGINES:
        dataset().to_netcdf(f"{engine}.nc", engine=engine)
    Path(name).write_bytes(Path(name).read_bytes()[:-400])
    with pytest.raises(sf.InputError, match=r"damaged|truncated"):
        sf.open(name, axes="y,x,band").read()


@pytest.mark.parametrize("version", [5, 7.3])
def test_matlab_has_its_bands_last_unless_the_file_suggests_otherwise(version):
    save_matlab(version, cube=CUBE, truth=CUBE[..., 1])
    assert_cube(sf.open("a.mat"))
    assert_cube(sf.open("a.mat", variable="truth"), PLANES[1:2])
    save_matlab(version, cube=PLANES, wavelengths=NM)
    assert_cube(raster := sf.open("a.mat"))
    assert raster.spec.wavelengths == tuple(NM)
    save_matlab(version, cube=PLANES[:3])
    with pytest.raises(sf.OptionError, match="which axes of 3 x 12 x 20"):
        sf.open("a.mat")
    assert_cube(sf.open("a.mat", axes="band,y,x"), PLANES[:3])


@pytest.mark.parametrize("array", [CUBE, np.asfortranarray(CUBE), CUBE[None].astype(">f4")])
def test_unnamed_axes_are_asked_for(cli, array):
    np.save("a.npy", array)
    assert "--axes y,x,band" in cli("run a.npy -o a.tif", status=2).err
    cli("run a.npy --axes y,x,band -o a.tif")
    assert_cube(sf.open("a.tif"))
    with pytest.raises(sf.OptionError, match="must name each axis"):
        sf.open("a.npy", axes="y,x")


def test_info_lists_the_variables_to_choose_from(cli):
    dataset().assign(error=lambda d: d["cube"] / 2).to_netcdf("a.nc", engine="h5netcdf")
    listed = json.loads(cli("info a.nc --json").out)["variables"]
    assert listed == dict.fromkeys(["cube", "error"], "12 x 20 x 7 (y, x, wavelength)")
    assert "--variable cube" in cli("run a.nc -o a.tif", status=2).err
    assert "did you mean error" in cli("info a.nc --variable eror", status=2).err
    cli("run a.nc --variable error -o a.tif")
    assert_cube(sf.open("a.tif"), PLANES / 2)


def test_emit_is_placed_by_its_own_coordinates(cli):
    swath = ("downtrack", "crosstrack")
    row, column = np.mgrid[:12, :20]
    groups = {
        "/": {"reflectance": ((*swath, "bands"), CUBE)},
        "sensor_band_parameters": {
            "wavelengths": ("bands", NM),
            "good_wavelengths": ("bands", (NM != 500).astype("u1")),
        },
        "location": {"lat": (swath, 30 - row / 1000), "lon": (swath, 10 + column / 1000)},
    }
    for group, variables in groups.items():
        xarray.Dataset(variables).to_netcdf("a.nc", "a", group=group, engine="h5netcdf")
    bands = sf.open("a.nc").spec.bands
    assert [(band.wavelength, band.bad) for band in bands] == [(nm, nm == 500) for nm in NM]
    grid = rasterio.Affine(0.001, 0, 9.9995, 0, -0.001, 30.0005)
    write_tiff(Path("grid.tif"), PLANES[:1], crs="EPSG:4326", transform=grid)
    cli("run a.nc -o a.tif ! warp --geolocation a.nc --like grid.tif")
    np.testing.assert_array_equal(sf.open("a.tif").read()[:, 1:-1, 1:-1], PLANES[:, 1:-1, 1:-1])
    assert [record.name for record in sf.open("a.tif").spec.history] == ["warp"]
    dataset().to_netcdf("b.nc", engine="h5netcdf")
    assert "lon and lat" in cli("run a.nc -o b.tif ! warp --geolocation b.nc", status=2).err
    cli("run a.nc --variable lon,lat -o places.tif")
    cli("run a.nc -o b.tif ! warp --geolocation places.tif --like grid.tif")
    np.testing.assert_array_equal(sf.open("b.tif").read(), sf.open("a.tif").read())


def test_neon():
    with h5py.File("a.h5", "w") as file:
        group = file.create_group("SITE/Reflectance")
        group["Reflectance_Data"] = CUBE.astype("i2")
        group["Reflectance_Data"].attrs.update(Scale_Factor=1e4, Data_Ignore_Value=-9999.0)
        group["Metadata/Ancillary_Imagery/Weather_Quality_Indicator"] = CUBE[..., :3]
        group["Metadata/Spectral_Data/Wavelength"] = NM
        group["Metadata/Coordinate_System/Map_Info"] = (
            "UTM, 1, 1, 257000, 4112000, 1, 1, 11, North, WGS-84, units=Meters, 0"
        )
    spec = (raster := sf.open("a.h5")).spec
    np.testing.assert_allclose(raster.read(decode=True), PLANES / 1e4, rtol=1e-6)
    assert (spec.nodata, spec.quantity, spec.wavelengths) == (-9999, "reflectance", tuple(NM))
    assert spec.transform[:6] == (1, 0, 257000, 0, -1, 4112000)
    assert rasterio.CRS.from_wkt(spec.crs).to_epsg() == 32611


@pytest.mark.parametrize("kind", ["NC", "NC4"])
@pytest.mark.parametrize("has_extra", [True, False])
def test_a_netcdf_map_is_north_up_with_or_without_the_extra(monkeypatch, kind, has_extra):
    rasterio.shutil.copy(write_tiff(Path("a.tif"), PLANES[:1]), "a.nc", "netCDF", FORMAT=kind)
    if not has_extra:
        monkeypatch.setitem(sys.modules, "h5py", None)
    assert_cube(raster := sf.open("a.nc"), PLANES[:1])
    assert raster.spec.transform == TRANSFORM
    assert rasterio.CRS.from_wkt(raster.spec.crs) == sf.open("a.tif").spec.crs


def test_the_missing_extra_is_named(monkeypatch):
    dataset().to_netcdf("a.nc", engine="h5netcdf")
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(sf.InputError, match=r"specflow-imaging\[hdf5\]"):
        sf.open("a.nc")


@pytest.mark.parametrize(
    ("name", "variable"),
    [("neon.h5", "SJER/Reflectance/Reflectance_Data"), ("emit.nc", "reflectance")],
)
def test_real_cubes(data, name, variable):
    with h5py.File(data / "containers" / name) as file:
        assert_cube(sf.open(data / "containers" / name), file[variable][...].transpose(2, 0, 1))


@pytest.mark.parametrize(
    "tag",
    [
        lambda file: file.update_tags(ns="ENVI", wavelength="{0.45, 0.5}", fwhm="{0.01, 0.01}"),
        lambda file: file.update_tags(wavelength="450,500", fwhm="10,10", wavelength_units="nm"),
        lambda file: [
            file.update_tags(n + 1, ns="ENVI", wavelength=NM[n], fwhm=10) for n in (0, 1)
        ],
        lambda file: [
            (
                file.set_band_description(n + 1, f"b ({NM[n]} Nanometers)"),
                file.update_tags(n + 1, fwhm=10),
            )
            for n in (0, 1)
        ],
    ],
    ids=["ENVI's lists", "lists", "by band", "descriptions"],
)
def test_wavelengths_wherever_a_geotiff_has_them(tag):
    with rasterio.open(write_tiff(Path("a.tif"), PLANES[:2]), "r+") as file:
        tag(file)
    bands = sf.open("a.tif").spec.bands
    assert [(band.wavelength, band.fwhm) for band in bands] == [(450, 10), (500, 10)]


def test_a_codec_that_h5py_lacks():
    import hdf5plugin

    with h5py.File("a.h5", "w") as file:
        file.create_dataset("cube", data=CUBE, **hdf5plugin.Zstd())
    assert_cube(sf.open("a.h5", axes="y,x,band"))


@pytest.mark.parametrize("dtype", ["f4", "u1"])
def test_values_outside_the_valid_range_are_nodata(dtype):
    limited, planes = (dataset() % 256).astype(dtype), PLANES % 256
    limited["cube"].attrs["valid_range"] = np.array([10, 200], dtype)
    limited.to_netcdf("a.nc", engine="h5netcdf")
    expected = np.where((planes < 10) | (planes > 200), np.nan, planes)
    np.testing.assert_array_equal(sf.open("a.nc").read(decode=True), expected)


def test_large_compressed_planes_are_unpacked_once(monkeypatch):
    monkeypatch.setattr("specflow_plugins.formats.containers._LARGEST_BLOCK", PLANES.nbytes // 2)
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("cube", data=PLANES, chunks=(2, 12, 20), compression="gzip")
    assert_cube(raster := sf.open("a.h5", axes="band,y,x"))
    Path("a.h5").write_bytes(b"")
    np.testing.assert_array_equal(raster.recipe.source.read(raster.spec.window), PLANES)


def on_a_map():
    mapped = dataset().assign(crs=((), 0, {"crs_wkt": rasterio.CRS.from_epsg(32635).to_wkt()}))
    mapped["cube"].attrs["grid_mapping"] = "crs"
    for axis in "xy":
        mapped[axis].attrs = {"standard_name": f"projection_{axis}_coordinate", "units": "m"}
    return mapped


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "arranged",
    [
        lambda d: d.transpose("wavelength", "x", "y"),
        lambda d: d.swap_dims(wavelength="band").transpose("band", "y", "x"),
        lambda d: d.expand_dims("time"),
    ],
    ids=["x before y", "wavelengths along band", "grid mapping with a dimension"],
)
def test_a_netcdf_map_keeps_its_place_and_wavelengths(engine, arranged):
    arranged(on_a_map()).to_netcdf("a.nc", engine=engine)
    assert_cube(raster := sf.open("a.nc"))
    assert raster.spec.wavelengths == tuple(NM)
    assert raster.spec.transform[:6] == (1, 0, 5e5 - 0.5, 0, -1, 6e6 + 0.5)
    assert rasterio.CRS.from_wkt(raster.spec.crs).to_epsg() == 32635


@pytest.mark.parametrize(
    ("engine", "dtype", "fill"),
    [
        ("scipy", "f4", 9.96921e36),
        ("scipy", "i2", -32767),
        ("scipy", "i4", -2147483647),
        ("h5netcdf", "f4", 9.96921e36),
        ("h5netcdf", "i2", -32767),
        ("h5netcdf", "u2", 65535),
        ("h5netcdf", "i8", -9223372036854775806),
    ],
)
def test_the_default_fill_of_netcdf_is_nodata_beside_a_missing_value(engine, dtype, fill):
    filled = on_a_map().transpose("wavelength", "y", "x")
    filled["cube"] = filled["cube"].astype(dtype).where(PLANES != 50, np.array(fill, dtype))
    filled["cube"].attrs = {"missing_value": np.array(60, dtype), "grid_mapping": "crs"}
    filled.to_netcdf("a.nc", engine=engine, encoding={"cube": {"_FillValue": None}})
    expected = np.where(np.isin(PLANES, (50, 60)), np.nan, PLANES)
    np.testing.assert_array_equal(sf.open("a.nc").read(decode=True), expected)


def test_plain_hdf5_and_bytes_have_no_default_fill():
    with h5py.File("a.h5", "w") as file:
        file["plane"] = np.full((3, 4), 65535, "u2")
    dataset().astype("u1").to_netcdf("a.nc", engine="h5netcdf")
    assert sf.open("a.h5").spec.nodata is sf.open("a.nc").spec.nodata is None


@pytest.mark.parametrize("engine", ENGINES)
def test_a_series_of_cubes_is_one_image_only_on_request(cli, engine):
    series = on_a_map().transpose("wavelength", "y", "x")
    series.assign(cube=series["cube"].expand_dims(time=2)).to_netcdf("a.nc", engine=engine)
    for choice in ("", "--variable cube"):
        assert "--reader gdal" in cli(f"run a.nc -o a.tif {choice}", status=2).err
    assert_cube(sf.open("a.nc", reader="gdal"), np.concatenate([PLANES, PLANES]))


def test_an_option_names_a_variable_by_its_path(cli):
    classes = 1 + (CUBE[..., 0] > 800).astype("u1")
    save_matlab(5, other=classes * 0, truth=classes)
    np.save("a.npy", CUBE)
    words = "sample a.npy --axes y,x,band -o a.csv --labels"
    assert "as a.mat/other" in cli(words, "a.mat", status=2).err
    assert "did you mean truth" in cli(words, "a.mat/trut", status=2).err
    cli(words, "a.mat/truth")
    assert "variables" not in json.loads(cli("info a.mat/truth --json").out)
    assert_cube(sf.open("a.mat/truth"), classes[None])
    with pytest.raises(sf.InputError, match="does not exist"):
        sf.open(write_tiff(Path("a.tif"), PLANES) / "truth")


def test_a_stage_s_file_with_unnamed_axes_is_converted_first(cli):
    np.save("a.npy", CUBE)
    np.save("white.npy", np.full_like(CUBE, 2000))
    words = "run a.npy --axes y,x,band --capture frame -o a.tif ! flat-field --white"
    assert "into a .tif" in cli(words, "white.npy", status=2).err
    cli("run white.npy --axes y,x,band -o white.tif")
    cli(words, "white.tif")
    np.testing.assert_allclose(sf.open("a.tif").read(), PLANES / 2000, rtol=1e-6)


@pytest.mark.parametrize("name", ["a.hdf5", "a.he5", "a.mat", "a.zarr"])
def test_geolocation_is_never_the_first_bands_of_the_cube(cli, name):
    row, column = np.mgrid[:12, :20]
    places = {
        "longitude": (("y", "x"), 10 + column / 100),
        "latitude": (("y", "x"), 30 - row / 100),
    }
    swath = xarray.Dataset({"cube": (("y", "x", "band"), CUBE / 100)}, places)
    if name == "a.mat":
        save_matlab(5, **{key: each.values for key, each in swath.variables.items()})
    elif name == "a.zarr":
        swath.to_zarr(name, zarr_format=2)
    else:
        swath.to_netcdf(name, engine="h5netcdf")
    cli(f"run {name} --variable longitude,latitude -o places.zarr")
    for given in (name, "places.zarr"):
        placed = sf.open(name).pipe("warp", geolocation=given, crs=4326)
        assert placed.spec.transform[:6] == pytest.approx((0.01, 0, 9.99, 0, -0.01, 30.01))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("dtype", "limits", "high"),
    [
        ("i2", {"valid_min": np.int16(10)}, 255),
        ("f4", {"valid_min": np.float32(10)}, 255),
        ("i1", {"valid_range": np.int8([10, -56]), "_Unsigned": "true"}, 200),
    ],
)
def test_each_form_of_a_valid_range_holds_on_a_map(engine, dtype, limits, high):
    limited, planes = on_a_map().transpose("wavelength", "y", "x"), PLANES % 256
    limited["cube"].data = planes.astype("u1").astype(dtype)
    limited["cube"].attrs |= limits
    limited.to_netcdf("a.nc", engine=engine)
    expected = np.where((planes < 10) | (planes > high), np.nan, planes)
    np.testing.assert_array_equal(sf.open("a.nc").read(decode=True), expected)


def test_a_classic_netcdf_map_keeps_its_widths_and_bad_bands():
    lists = {"fwhm": ("wavelength", np.full(7, 0.01)), "bbl": ("wavelength", 1.0 * (NM != 500))}
    on_a_map().transpose("wavelength", "y", "x").assign(lists).to_netcdf("a.nc", engine="scipy")
    bands = sf.open("a.nc").spec.bands
    assert [(band.fwhm, band.bad) for band in bands] == [(10, nm == 500) for nm in NM]


def test_long_doubles_are_written_and_complex_numbers_are_named(cli):
    np.save("a.npy", PLANES.astype(np.longdouble))
    cli("run a.npy --axes band,y,x -o a.tif")
    np.testing.assert_array_equal(sf.open("a.tif").read(), PLANES)
    save_matlab(5, cube=CUBE + 1j)
    with pytest.raises(sf.InputError, match="complex pixels"):
        sf.open("a.mat")


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("unit", "size"), [("m", 1000), ("km", 1)])
def test_coordinates_in_kilometres_are_brought_to_the_unit_of_the_crs(engine, unit, size):
    grid = on_a_map().transpose("wavelength", "y", "x")
    grid["crs"].attrs["crs_wkt"] = rasterio.CRS(proj="utm", zone=35, units=unit).to_wkt()
    for axis, centres in ("x", 500 + np.arange(20.0)), ("y", 6000 - np.arange(12.0)):
        grid[axis] = (axis, centres, grid[axis].attrs | {"units": "km"})
    grid.to_netcdf("a.nc", engine=engine)
    assert sf.open("a.nc").spec.transform[:6] == (size, 0, 499.5 * size, 0, -size, 6000.5 * size)


def test_the_range_of_packed_values_does_not_hold_once_xarray_has_unpacked_them():
    unpacked = dataset()
    unpacked["cube"].attrs["valid_range"] = np.uint16([7500, 65535])
    unpacked.to_netcdf("a.nc", engine="h5netcdf")
    assert_cube(sf.open("a.nc"))


def test_metres_that_are_still_called_kilometres_stay_as_they_are():
    grid = on_a_map()
    grid["x"].attrs["units"] = grid["y"].attrs["units"] = "km"
    assert sf.from_xarray(grid["cube"]).spec.transform[:6] == (1, 0, 5e5 - 0.5, 0, -1, 6e6 + 0.5)


def test_a_cube_takes_no_wavelengths_from_beside_another():
    with h5py.File("a.h5", "w") as file:
        file["SWIR/cube"], file["SWIR/wavelength"], file["TIR/cube"] = CUBE, NM, CUBE
    assert sf.open("a.h5", variable="SWIR/cube").spec.wavelengths == tuple(NM)
    assert not sf.open("a.h5", variable="TIR/cube", axes="y,x,band").spec.wavelengths
