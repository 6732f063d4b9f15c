"""ENVI, against Spectral Python, GDAL and the bytes themselves."""

import contextlib
import json
import pickle
import random
import warnings

import numpy as np
import pytest
import rasterio
import spectral.io.envi
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.crs import CRS

import specflow as sf
from specflow.errors import OutputExistsError
from specflow.raster import Category, ControlPoint
from specflow.raster.source import ArraySource
from support import TRANSFORM, Dilate

AXES = {"bil": (1, 0, 2), "bip": (1, 2, 0), "bsq": (0, 1, 2)}
TYPES = {"u1": 1, "i2": 2, "i4": 3, "f4": 4, "f8": 5, "u2": 12, "u4": 13, "i8": 14, "u8": 15}
CUBE = np.arange(60, dtype="u2").reshape(3, 4, 5)
HEADER = """ENVI
description = {a {nested} remark,
 bands = 9}
samples = 5
lines = 4
bands = 3
data type = 12
interleave = bil
byte order = 0
wavelength units = Micrometers
wavelength = {0.4505, 0.55,
 0.65}
fwhm = {0.01, 0.01, 0.02}
bbl = {1, 0, 1}
band names = {blue, green, deep red}
data ignore value = 7
"""


def save(folder, header=HEADER, data="cube.img"):
    (folder / data).write_bytes(CUBE.transpose(AXES["bil"]).tobytes())
    (folder / "cube.hdr").write_bytes(header.encode(errors="surrogateescape"))
    return folder / "cube.hdr"


@given(
    shape=st.tuples(st.integers(1, 5), st.integers(1, 9), st.sampled_from([1, 2, 7, 9000])),
    kind=st.sampled_from(list(TYPES)),
    interleave=st.sampled_from(list(AXES)),
    order=st.integers(0, 1),
    offset=st.integers(0, 9),
    data=st.data(),
)
def test_any_window_of_any_layout(tmp_path, shape, kind, interleave, order, offset, data):
    cube = np.random.default_rng(0).integers(250, size=shape).astype("<>"[order] + kind)
    (tmp_path / "a").write_bytes(b"x" * offset + cube.transpose(AXES[interleave]).tobytes())
    (tmp_path / "a.hdr").write_text(
        "ENVI\nbands = {}\nlines = {}\nsamples = {}\n".format(*shape)
        + f"data type = {TYPES[kind]}\ninterleave = {interleave}\n"
        + f"byte order = {order}\nheader offset = {offset}"
    )
    top, left = (data.draw(st.integers(0, side - 1)) for side in shape[1:])
    size = data.draw(st.integers(1, shape[1] - top)), data.draw(st.integers(1, shape[2] - left))
    raster = pickle.loads(pickle.dumps(sf.open(tmp_path / "a.hdr")))
    for window in (sf.Window(top, left, *size), raster.spec.window):
        found = raster.read(window)
        assert found.dtype == np.dtype(kind)
        np.testing.assert_array_equal(found, cube[:, window.rows, window.columns])


lengths = st.none() | st.integers(1, 10**7).map(lambda n: n / 1000)
any_band = st.builds(
    sf.Band,
    name=st.none() | st.text("aé ,;{}=%2C#\n\\", min_size=2, max_size=6),
    wavelength=lengths,
    fwhm=lengths,
    scale=st.sampled_from([1.0, 1 / 3]),
    offset=st.sampled_from([0.0, -0.1]),
    bad=st.booleans(),
)


@given(
    bands=st.lists(any_band, min_size=1, max_size=4),
    kind=st.sampled_from(list(TYPES)),
    interleave=st.sampled_from(list(AXES)),
    nodata=st.sampled_from([None, 0.0, 99.0]),
    capture=st.sampled_from([None, "frame"]),
    chunk=st.integers(1, 9),
)
def test_headers_and_cubes_round_trip(tmp_path, bands, kind, interleave, nodata, capture, chunk):
    cube = np.random.default_rng(0).integers(100, size=(len(bands), 6, 5)).astype(kind)
    spec = sf.from_array(cube, nodata=nodata, capture=capture).spec.replace(
        bands=tuple(bands), icc_profile=b"\0{icc", orientation=6, resolution=(300.0, 600.0)
    )
    path = tmp_path / "out.hdr"
    sf.Raster(ArraySource(cube, spec)).write(
        path, interleave=interleave, chunk=chunk, overwrite=True
    )
    assert sf.open(path).spec == spec
    np.testing.assert_array_equal(sf.open(path).read(spec.window), cube)
    theirs = spectral.io.envi.open(path)
    np.testing.assert_array_equal(theirs.open_memmap(interleave="bsq"), cube)
    with rasterio.open(tmp_path / "out.img") as dataset:
        np.testing.assert_array_equal(dataset.read(), cube)
        assert dataset.nodata == nodata
        assert dataset.scales == tuple(band.scale for band in bands)


@pytest.mark.parametrize("crs", ["EPSG:32735", "EPSG:2056", "EPSG:4326", None])
@pytest.mark.parametrize("angle", [0, 30])
def test_the_place_survives_and_gdal_agrees(tmp_path, crs, angle):
    cos, sin = np.cos(np.radians(angle)) / 3, np.sin(np.radians(angle)) / 3
    transform = Affine(cos, sin, 25.1, sin, -cos, 60.7)
    raster = sf.from_array(CUBE, crs=crs, transform=transform).pipe(Dilate())
    raster.write(tmp_path / "out.hdr")
    spec = sf.open(tmp_path / "out.hdr").spec
    assert (spec.crs, spec.transform) == (raster.spec.crs, transform)
    assert spec.history == raster.spec.history
    with rasterio.open(tmp_path / "out.img") as dataset:
        assert dataset.transform.almost_equals(transform, 1e-9)
        assert crs is None or dataset.crs.to_string() in (crs, "OGC:CRS84")


def test_an_edited_place_is_obeyed_and_a_sheared_one_refused(tmp_path):
    sf.from_array(CUBE, crs="EPSG:32635", transform=TRANSFORM).write(path := tmp_path / "out.hdr")
    path.write_text(path.read_text().replace("350000", "360000"))
    assert sf.open(path).spec.transform.c == 360000
    with pytest.raises(sf.OptionError, match="sheared"):
        sf.from_array(CUBE, transform=Affine(1, 0.3, 0, 0, -1, 0)).write(tmp_path / "b.hdr")


def test_many_bands_of_scaled_reflectance_open_elsewhere(tmp_path, rng):
    cube, nm = rng.random((1500, 2, 3), np.float32), 400 + np.arange(1500) * 1.234
    raster = sf.from_array(cube, wavelengths=nm, quantity="reflectance")
    raster.write(path := tmp_path / "out.bsq.hdr", dtype="uint16")
    np.testing.assert_allclose(sf.open(path).read(decode=True), cube, atol=6e-5)
    theirs = spectral.io.envi.open(path)
    assert (theirs.bands.centers, theirs.metadata["interleave"]) == (nm.tolist(), "bsq")
    np.testing.assert_allclose(theirs.read_pixel(1, 2), cube[:, 1, 2], atol=6e-5)
    with rasterio.open(tmp_path / "out.bsq") as dataset:
        assert (dataset.nodata, float(dataset.tags(1500)["wavelength"])) == (65535, nm[-1])


def test_classes_survive_and_gdal_sees_their_colours(tmp_path):
    classes = (Category(1, "pine, old", (1, 2, 3)), Category(3, "mänty", (4, 5, 6)))
    labels = np.array([[[1, 3]]], np.uint8)
    spec = sf.from_array(labels, nodata=255).spec.replace(quantity="class", classes=classes)
    sf.Raster(ArraySource(labels, spec)).write(path := tmp_path / "map.hdr")
    assert sf.open(path).spec == spec
    with rasterio.open(tmp_path / "map.img") as dataset:
        assert dataset.colormap(1)[3] == (4, 5, 6, 255)
    path.write_text(path.read_text().partition("specflow metadata")[0])
    assert sf.open(path).spec.classes[3] == classes[1]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n"),
        ("ENVI", "\ufeffENVI"),
        ("samples = 5", "SAMPLES\t=5 ; pixels"),
        ("= bil", "= Bil"),
        ("wavelength = {", "wavelength =\n{\n; a remark, in the list\n"),
        ("0.65}", "0.65,\n}"),
        ("byte order = 0\n", ""),
        ("Micrometers", "µm"),
        ("Micrometers", "Unknown"),
        ("lines = 4", "lines = 4\nlines = 4"),
        ("samples", "sensor type = one line\n and another\nsamples"),
        ("Micrometers", "\udcb5m"),
        ("remark", "caf\udce9 \0"),
        ("value = 7\n", "value = 7\udcff\n\0\0\0"),
    ],
)
def test_spellings_of_one_header(tmp_path, old, new):
    raster = sf.open(save(tmp_path, HEADER.replace(old, new)))
    assert raster.spec.bands == (
        sf.Band("blue", 450.5, 10),
        sf.Band("green", 550, 10, bad=True),
        sf.Band("deep red", 650, 20),
    )
    assert (raster.spec.nodata, raster.spec.capture) == (7, "line")
    np.testing.assert_array_equal(raster.read(raster.spec.window), CUBE)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("lines = 4", "lines = 5", "truncated"),
        ("lines = 4", "lines = 4\nlines = 2", "twice"),
        ("lines = 4", "", "`lines` is missing"),
        ("lines = 4", "lines = 1e12", "limits"),
        ("bands = 3", "bands = 2000000000", "limit"),
        ("samples = 5", "samples = -5", "`samples`"),
        ("= bil", "= lib", "`interleave`"),
        ("type = 12", "type = 1", "correct `data type`"),
        ("type = 12", "type = 6", "complex"),
        ("order = 0", "order 1", "line 9"),
        ("0.4505, ", "", "2 values where 3"),
        ("0.55", "nan", "finite"),
        ("red}", "red", "not closed"),
        ("Micrometers", "furlongs", "units"),
        ("bbl", "map info = {UTM, 1, 1}\nbbl", "map info"),
        ("bbl", "file compression = 1\nbbl", "compressed"),
        ("bbl", "specflow metadata = {abc}\nbbl", "damaged"),
    ],
)
def test_a_bad_header_is_refused_with_its_cause(tmp_path, old, new, cause):
    with pytest.raises(sf.InputError, match=cause):
        sf.open(save(tmp_path, HEADER.replace(old, new)))


def test_a_mangled_header_is_read_right_or_refused(tmp_path):
    chance, read = random.Random(0), 0
    splinters = ["{", "}", ",", "=", ";", "\n", "\0", "-", "1e999", "nan", "٣", "9" * 30, ""]
    whole = HEADER + "reflectance scale factor = 10\nbit depth = 12\nheader offset = 0\n"
    for _ in range(1000):
        text = whole
        for _ in range(chance.randint(1, 2)):
            at = chance.randrange(len(text))
            text = text[:at] + chance.choice(splinters) + text[at + chance.randint(0, 3) :]
        with contextlib.suppress(sf.InputError), warnings.catch_warnings():
            warnings.simplefilter("ignore", sf.SpecflowWarning)
            raster = sf.open(save(tmp_path, text))
            np.testing.assert_array_equal(raster.read(raster.spec.window), CUBE, text)
            read += 1
    assert 100 < read < 900


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("bit depth = 12\nreflectance scale factor = 4095", (4095, None, 1)),
        ("reflectance scale factor = 100\ndata gain values = {2,2,2}", (None, "reflectance", 0.01)),
        ("data gain values = {2,2,2}", (None, None, 2)),
    ],
)
def test_scale_and_white_level(tmp_path, lines, expected):
    spec = sf.open(save(tmp_path, HEADER + lines)).spec
    assert (spec.white_level, spec.quantity, spec.bands[0].scale) == expected


@pytest.mark.parametrize(("zone", "code"), [("T", 32615), ("H", 32715), ("South", 32715)])
def test_utm_hemispheres_and_latitude_bands(tmp_path, zone, code):
    info = f"map info = {{UTM, 2.0, 3.0, 441371, 4855941, 2, 2, 15, {zone}, WGS-84}}"
    spec = sf.open(save(tmp_path, HEADER + info)).spec
    assert (CRS.from_wkt(spec.crs).to_epsg(), spec.capture) == (code, "ortho")
    assert spec.transform == Affine(2, 0, 441369, 0, -2, 4855945)


def test_band_names_may_start_with_a_hash(tmp_path):
    header = HEADER.replace("{blue, green, deep red}", "{\n#1 blue,\n#2 green,\n#3 red}")
    assert sf.open(save(tmp_path, header)).spec.band_names == ("#1 blue", "#2 green", "#3 red")


def test_a_rotated_grid_turns_about_its_tie_pixel(tmp_path):
    info = "map info = {UTM, 3, 2, 500000, 4000000, 2, 5, 33, North, WGS-84, rotation=90}"
    transform = sf.open(save(tmp_path, HEADER + info)).spec.transform
    assert transform @ (2, 1) == (500000, 4000000)
    assert transform @ (3, 2) == (500005, 4000002)


@pytest.mark.parametrize(
    ("info", "code"),
    [
        ("UTM, 1, 1, 500000, 4000000, 2, 2, 54, North, Tokyo mean", 3095),
        ("UTM, 1, 1, 500000, 4000000, 2, 2, 33, North, ETRS-89, units=Meters", 25833),
        ("UTM, 1, 1, 500000, 4000000, 2, 2, 15, North, North America 1983", 26915),
        ("Geographic Lat/Lon, 1, 1, 139, 35, 0.1, 0.1, Tokyo mean", 4301),
    ],
)
def test_a_datum_is_the_one_named(tmp_path, info, code):
    spec = sf.open(save(tmp_path, f"{HEADER}map info = {{{info}}}")).spec
    assert CRS.from_wkt(spec.crs).to_epsg() == code


@pytest.mark.parametrize("datum", [", Hjorsey 1955", ""])
def test_a_datum_is_never_guessed(tmp_path, cli, datum):
    path = save(tmp_path, f"{HEADER}map info = {{UTM, 1, 1, 5e5, 7e6, 2, 2, 27, North{datum}}}")
    told = cli("info --json", path)
    assert (json.loads(told.out)["crs"], "--crs" in told.err) == (None, True)
    assert json.loads(cli("info --json --crs EPSG:3055", path).out)["crs"] == "EPSG:3055"


def test_standard_keys_win_over_our_own(tmp_path):
    labels = np.array([[[0, 1]]], np.uint8)
    classes = (Category(0, "pine"), Category(1, "birch"))
    spec = sf.from_array(labels).spec.replace(quantity="class", classes=classes)
    sf.Raster(ArraySource(labels, spec)).write(path := tmp_path / "map.hdr")
    path.write_text(path.read_text().replace("birch", "aspen"))
    assert [each.name for each in sf.open(path).spec.classes] == ["pine", "aspen"]
    sf.from_array(CUBE, quantity="counts").write(path := tmp_path / "cube.hdr")
    path.write_text(path.read_text() + "reflectance scale factor = 100")
    assert sf.open(path).spec.quantity == "reflectance"


def test_control_points_and_rpcs_are_as_gdal_reads_them(tmp_path):
    numbers = ", ".join(map(str, range(1, 91)))
    keys = f"geo points = {{1.5, 2.5, 60, 25, 4, 3, 61, 26}}\nrpc info = {{{numbers}}}"
    raster = sf.open(save(tmp_path, HEADER + keys))
    raster.write(tmp_path / "out.hdr")
    for name in ("cube.img", "out.img"):
        with rasterio.open(tmp_path / name) as dataset:
            points, rpcs = dataset.gcps[0], dataset.rpcs.to_dict()
        assert raster.spec.gcps.points == tuple(
            ControlPoint(p.row, p.col, p.x, p.y) for p in points
        )
        for key, value in vars(raster.spec.rpcs).items():
            assert np.array_equal(value, rpcs[key])


def test_a_file_that_describes_itself_is_not_read_by_its_envi_header(tmp_path):
    size = {"count": 3, "height": 4, "width": 5, "dtype": "uint16", "transform": TRANSFORM}
    with rasterio.open(tmp_path / "cube.img", "w", driver="HFA", **size) as dataset:
        dataset.write(CUBE)
    (header := tmp_path / "cube.hdr").write_text(HEADER + "file type = ERDAS IMAGINE")
    with pytest.raises(sf.InputError, match="open that file"):
        sf.open(header)
    np.testing.assert_array_equal(sf.open(tmp_path / "cube.img").read(), CUBE)


@pytest.mark.parametrize("count", [1, 3])
def test_a_cut_output_is_refused_or_keeps_its_values(tmp_path, count):
    raster = sf.from_array(
        CUBE[:count] / 60, quantity="reflectance", wavelengths=[450, 550, 650][:count]
    )
    raster.write(header := tmp_path / "out.hdr", dtype="uint16")
    spec, text = sf.open(header).spec, header.read_bytes()
    for length in range(0, len(text), 1 if count == 1 else 7):
        header.write_bytes(text[:length])
        with contextlib.suppress(sf.InputError):
            found = sf.open(header).spec
            assert (found.bands, found.nodata, found.dtype) == (spec.bands, spec.nodata, spec.dtype)
    header.write_bytes(text)
    for length in range((tmp_path / "out.img").stat().st_size):
        (tmp_path / "out.img").write_bytes(bytes(length))
        with pytest.raises(sf.InputError, match="truncated"):
            sf.open(header)


@pytest.mark.parametrize("data", ["cube", "cube.RAW", "cube.odd"])
def test_a_cube_opens_by_its_data_file_and_is_refused_when_short(tmp_path, data):
    save(tmp_path, data=data)
    assert sf.open(tmp_path / data).spec.wavelengths == (450.5, 550, 650)
    raster = sf.open(tmp_path / data)
    (tmp_path / data).write_bytes(bytes(119))
    with pytest.raises(sf.InputError, match="truncated"):
        sf.open(tmp_path / data)
    with pytest.raises(sf.InputError, match="cut short"):
        raster.read()


def test_data_files_are_never_guessed_or_replaced(tmp_path):
    header = save(tmp_path, data="cube.raw")
    with pytest.raises(OutputExistsError):
        sf.from_array(CUBE).write(header, overwrite=True)
    with pytest.raises(OutputExistsError, match="input"):
        sf.open(header).write(tmp_path / "cube.raw.hdr", overwrite=True)
    save(tmp_path, data="cube.dat")
    with pytest.raises(sf.InputError, match="name the data file"):
        sf.open(header)


@pytest.mark.parametrize(
    ("name", "shape", "first", "nodata", "crs"),
    [
        ("enmap_berlin", [177, 400, 220], 460, -99, "EPSG:32633"),
        ("hires_berlin", [3, 3327, 800], 665, 0, "EPSG:32633"),
        ("hyspc_HySpexNIR", [288, 13, 384], 954.982492, 65535, None),
        ("hyspc_example2", [1738, 30, 14], 1e7 / 649.9, None, None),
        ("resonon_pika_reflectance.bip", [240, 3, 3], 394.6, None, "EPSG:32615"),
    ],
)
def test_real_headers(cli, data, name, shape, first, nodata, crs):
    path = data / "envi-headers" / f"{name}.hdr"
    found = json.loads(cli("info --json", path).out)
    assert (found["shape"], found["nodata"], found["crs"]) == (shape, nodata, crs)
    assert found["wavelengths"][0] == pytest.approx(first)
    assert "no data file" in cli("run -o out.tif", path, status=2).err


def test_real_headers_of_other_kinds(cli, data):
    library = json.loads(cli("info --json", data / "envi-headers/qps_library_berlin.hdr").out)
    assert (library["samples"], library["wavelengths"][0]) == (75, 460)
    for name, cause in ("plantcv_arcgis", "ESRI"), ("qps_library_berlin", "spectral library"):
        with pytest.raises(sf.InputError, match=cause):
            sf.open(data / "envi-headers" / f"{name}.hdr")


def test_real_cubes_match_gdal(data):
    headers = sorted((data / "pushbroom").rglob("*.hdr"))
    assert len(headers) == 5
    for raster in map(sf.open, headers):
        with rasterio.open(raster.files[1]) as dataset:
            np.testing.assert_array_equal(raster.read(), dataset.read())
