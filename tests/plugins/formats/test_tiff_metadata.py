"""What a file says of its place, its makers and its values reaches the GeoTIFF made from it."""

import copy

import imagecodecs
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin
from PIL.TiffImagePlugin import IFDRational
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.transform import GCPTransformer, RPCTransformer

import specflow as sf
from specflow.raster import Category, ControlPoint, Credits, GroundControl, RationalPolynomials
from specflow.raster.metadata import StageRecord
from support import CRS, TRANSFORM, write_tiff

ONE, LONGITUDE, LATITUDE = np.eye(20)[:3].tolist()
RPCS = RPC(0, 500, 60, 0.1, ONE, LATITUDE, 30, 30, 25, 0.1, ONE, LONGITUDE, 30, 30)
GCPS = [GroundControlPoint(r, c, 5e5 + c, 7e6 - r, 3) for r, c in ((0, 0), (0, 60), (60, 0))]
EQUAL_EARTH = rasterio.CRS.from_string("+proj=eqearth +lon_0=10 +datum=WGS84")
XMP = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
    '<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<r:Description xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:aux="urn:aux" '
    'aux:SerialNumber="SERIAL-77"><dc:rights><r:Alt><r:li>© Musée</r:li></r:Alt></dc:rights>'
    "</r:Description></r:RDF></x:xmpmeta>"
)
EXIF, GPS = 0x8769, 0x8825


@pytest.fixture
def unmapped(tmp_path):
    image = np.ones((1, 60, 60), np.uint16)
    return write_tiff(tmp_path / "in.tif", image, transform=None, gcps=GCPS, rpcs=RPCS)


@pytest.mark.parametrize("through", ["a.tif", "a.zarr", "a.hdr"])
def test_gcps_and_rpcs_follow_a_crop_through_every_format(unmapped, tmp_path, through):
    cropped = sf.open(unmapped).pipe("smooth").pipe("crop", columns="7:40", rows="11:50")
    cropped.write(tmp_path / through)
    sf.open(tmp_path / through).write(tmp_path / "out.tif", cog=True)
    with rasterio.open(tmp_path / "out.tif") as found:
        assert found.gcps[1] == CRS
        with GCPTransformer(found.gcps[0]) as after, GCPTransformer(GCPS) as before:
            assert after.xy(2, 3) == pytest.approx(before.xy(13, 10), rel=1e-12)
        with RPCTransformer(found.rpcs) as after, RPCTransformer(RPCS) as before:
            assert after.xy(2, 3) == pytest.approx(before.xy(13, 10), rel=1e-9)


def test_gcps_and_rpcs_do_not_outlive_another_size(unmapped):
    spec = sf.open(unmapped).spec
    assert spec.derive().gcps == spec.gcps
    assert (spec.derive(width=30).gcps, spec.derive(width=30).rpcs) == (None, None)


def test_real_rpcs(data, tmp_path):
    sf.open(path := data / "containers/test_rpcs.tif").write(tmp_path / "out.tif")
    with rasterio.open(path) as before, rasterio.open(tmp_path / "out.tif") as after:
        assert after.rpcs.line_num_coeff == before.rpcs.line_num_coeff


def test_a_crs_without_geokeys_reaches_gdal_and_outlives_its_sidecar(tmp_path):
    path = tmp_path / "out.tif"
    sf.from_array(np.ones((4, 4)), crs=EQUAL_EARTH, transform=TRANSFORM).write(path)
    with rasterio.open(path) as found:
        assert found.crs == EQUAL_EARTH
    (tmp_path / "out.tif.aux.xml").unlink()
    assert sf.open(path).spec.crs == EQUAL_EARTH


@pytest.fixture(params=["in.jpg", "in.png", "in.tif"])
def photograph(request, tmp_path):
    exif = Image.Exif()
    exif.update({271: "Maker", 272: "Back 9", 274: 6, 315: "Imaging department"})
    exif[EXIF] = {
        0x829A: IFDRational(1, 8),
        0x9204: IFDRational(-1, 2),
        0xA431: "SERIAL-77",
        0x8827: 200,
    }
    exif[GPS] = {1: "N", 2: (60.0, 10.0, 5.0)}
    path, image = tmp_path / request.param, Image.new("RGB", (20, 10), (9, 99, 199))
    if request.param == "in.tif":
        exif[700] = XMP.encode()
    (texts := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", XMP)
    image.save(path, exif=exif.tobytes(), xmp=XMP.encode(), pnginfo=texts)
    return path


@pytest.mark.parametrize(("through", "options"), [("a.zarr", {}), ("a.hdr", {"cog": True})])
def test_a_master_keeps_credits_exif_and_xmp(photograph, tmp_path, through, options):
    sf.open(photograph).pipe("render", input_space="srgb").write(tmp_path / through)
    sf.open(tmp_path / through).write(tmp_path / "master.tif", **options)
    with tifffile.TiffFile(tmp_path / "master.tif") as tiff:
        tags = {tag.name: tag.value for tag in tiff.pages.first.tags}
    assert (tags["Make"], tags["Model"], tags["Artist"]) == (
        "Maker",
        "Back 9",
        "Imaging department",
    )
    assert (tags["Orientation"], tags["XMP"].decode()) == (6, XMP)
    assert tags["ExifTag"] == {
        "ExposureTime": (1, 8),
        "ISOSpeedRatings": 200,
        "ExposureBiasValue": (-1, 2),
        "BodySerialNumber": "SERIAL-77",
    }
    assert tags["GPSTag"]["GPSLatitude"] == (60, 1, 10, 1, 5, 1)
    with rasterio.open(tmp_path / "master.tif") as found:
        assert found.tags(ns="EXIF")["EXIF_ExposureTime"] == "(0.125)"


@pytest.mark.parametrize("options", [{"iiif": True}, {"compress": "jpeg", "cog": True}])
def test_an_access_copy_has_credits_but_no_place_or_serial_number(photograph, tmp_path, options):
    sf.open(photograph).write(path := tmp_path / "access.tif", **options)
    assert b"SERIAL" not in path.read_bytes()
    with tifffile.TiffFile(path) as tiff:
        tags = tiff.pages.first.tags
        assert (tags["Artist"].value, tags["Copyright"].value) == ("Imaging department", "© Musée")
        assert "GPSTag" not in tags
    assert not sf.open(path).spec.credits.gps


def test_a_cameras_tags_do_not_describe_a_result(data, tmp_path):
    stack = sf.open(data / "frames/micasense/*.tif", stack=True).pipe("crop", rows="0:9")
    result = stack.pipe("bands", select="NIR").pipe("linearize", gamma=2.2)
    result.write(tmp_path / "out.tif", dtype="uint16")
    spec = sf.open(tmp_path / "out.tif").spec
    assert (spec.credits.make, spec.band_names) == ("MicaSense", ("NIR",))
    assert spec.white_level != 65520


@pytest.fixture
def ours(tmp_path):
    raster = sf.from_array(np.ones((2, 9, 9), np.uint16), crs=CRS, transform=TRANSFORM)
    with_spec(
        raster, white_level=4000.0, capture="line", history=(), resolution=(300.0, 300.0)
    ).pipe("crop", rows="0:8").write(path := tmp_path / "ours.tif")
    return path


def with_spec(raster, **changes):
    source = copy.copy(raster.recipe.source)
    source.spec = source.spec.replace(**changes)
    return sf.Raster(source)


def test_gdals_edits_win_over_our_own_metadata(ours):
    with rasterio.open(ours, "r+") as dataset:
        dataset.update_tags(TIFFTAG_XRESOLUTION=600, TIFFTAG_YRESOLUTION=600, TIFFTAG_ARTIST="Me")
        dataset.set_band_description(2, "nir")
    spec = sf.open(ours).spec
    assert (spec.resolution, spec.credits.creator, spec.bands[1].name) == ((600, 600), "Me", "nir")
    assert (spec.white_level, spec.history[0].name) == (4000, "crop")
    with rasterio.open(ours, "r+") as dataset:
        dataset.scales = 0.5, 0.5
    spec = sf.open(ours).spec
    assert (spec.bands[0].scale, spec.white_level, spec.history) == (0.5, None, ())


def test_a_cut_by_gdal_keeps_what_the_values_mean_but_not_the_old_grid(ours, tmp_path):
    rasterio.shutil.copy(
        f"vrt://{ours}?srcwin=2,3,4,4", cut := tmp_path / "cut.tif", driver="GTiff"
    )
    spec = sf.open(cut).spec
    assert (spec.transform, spec.capture) == (TRANSFORM @ Affine.translation(2, 3), None)
    assert (spec.white_level, spec.history[0].name) == (4000, "crop")


def test_a_legend_that_was_edited_wins(tmp_path):
    classes = Category(1, "pine", (1, 2, 3)), Category(2, "fir", (4, 5, 6))
    raster = with_spec(sf.from_array(np.ones((4, 4), np.uint8)), classes=classes, quantity="class")
    raster.write(path := tmp_path / "map.tif")
    with rasterio.open(path, "r+") as dataset:
        dataset.write_colormap(1, dataset.colormap(1) | {1: (200, 0, 0, 255)})
    sidecar = tmp_path / "map.tif.aux.xml"
    sidecar.write_text(sidecar.read_text().replace("fir", "spruce"))
    expected = Category(1, "pine", (200, 0, 0)), Category(2, "spruce", (4, 5, 6))
    assert sf.open(path).spec.classes == expected


WORDS = st.text("abcé<&\"'= 光", min_size=1, max_size=6).map(lambda text: f"n{text}.")
WKTS = st.sampled_from([rasterio.CRS.from_string(CRS).to_wkt(), EQUAL_EARTH.to_wkt()])
BANDS = st.builds(
    sf.Band,
    name=st.none() | WORDS,
    wavelength=st.sampled_from([None, 450.123456, 2500.0]),
    fwhm=st.sampled_from([None, 5.25]),
    scale=st.sampled_from([1.0, 1e-4, 1 / 3]),
    offset=st.sampled_from([0.0, -0.1]),
    bad=st.booleans(),
)
POINTS = ControlPoint(0.5, 1.0, 10.0, 20.0, 3.0), ControlPoint(4.0, 2.0, 11.0, 19.0)
FACTS = {
    "crs": WKTS,
    "transform": st.sampled_from([TRANSFORM, Affine(0.4, 0.1, 10, -0.2, 0.4, 20)]),
    "nodata": st.sampled_from([0.0, 127.0]),
    "gcps": st.builds(GroundControl, st.just(POINTS), st.none() | WKTS),
    "rpcs": st.just(
        RationalPolynomials(
            **{
                name: tuple(value) if isinstance(value, list) else value
                for name, value in RPCS.to_dict().items()
            }
        )
    ),
    "quantity": st.sampled_from(["counts", "reflectance", "lab"]),
    "capture": st.sampled_from(["line", "frame", "ortho"]),
    "sensor": WORDS,
    "white_level": st.just(100.0),
    "full_scale": st.just(1000.0),
    "tone": st.sampled_from(["linear", "encoded"]),
    "resolution": st.just((300.0, 72.5)),
    "orientation": st.integers(1, 8),
    "history": st.none() | st.just((StageRecord("smooth", {"sigma": 2}, "k"),)),
    "credits": st.builds(
        Credits,
        creator=WORDS,
        description=WORDS,
        xmp=st.just(XMP),
        exif=st.just(((34855, 3, "c800"),)),
    ),
}


@given(
    bands=st.lists(BANDS, min_size=1, max_size=4),
    dtype=st.sampled_from(["uint8", "int8", "uint16", "int32", "int64", "float32", "float64"]),
    facts=st.fixed_dictionaries({}, optional=FACTS),
    compress=st.sampled_from(["deflate", "zstd", "none"]),
    cog=st.booleans(),
)
def test_any_spec_survives(tmp_path, bands, dtype, facts, compress, cog):
    if "float" in dtype and facts.get("tone") == "encoded":  # its codes would be stored as integers
        facts = facts | {"full_scale": None}
    if "gcps" in facts and not facts["gcps"].crs:  # a TIFF has one CRS, which they would take
        facts = facts | {"crs": None}
    image = np.random.default_rng(0).integers(128, size=(len(bands), 5, 6)).astype(dtype)
    raster = with_spec(sf.from_array(image), **{"bands": tuple(bands), "nodata": None} | facts)
    raster.write(path := tmp_path / "any.tif", compress=compress, cog=cog, overwrite=True)
    assert sf.open(path).spec == raster.spec
    np.testing.assert_array_equal(sf.open(path).read(), image, strict=True)


def test_a_bigtiff_keeps_exif(photograph, tmp_path, monkeypatch):
    monkeypatch.setattr("specflow_plugins.formats.tiff_head._CLASSIC_LIMIT", 0)
    sf.open(photograph).write(path := tmp_path / "big.tif", cog=True, compress="none")
    assert sf.open(path).spec.credits == sf.open(photograph).spec.credits
    with tifffile.TiffFile(path) as tiff:
        assert tiff.is_bigtiff
        assert tiff.pages.first.tags["ExifTag"].value["ExposureTime"] == (1, 8)
    with rasterio.open(path) as found:
        np.testing.assert_array_equal(found.read(), sf.open(photograph).read())


def test_values_that_outgrow_a_pictures_bits_are_not_cut(tmp_path):
    bright = sf.from_array(np.full((3, 4, 4), 5000, np.uint16))
    picture = with_spec(bright, icc_profile=imagecodecs.cms_profile("srgb"), full_scale=4095.0)
    with pytest.raises(sf.InputError, match="float32"):
        picture.write(tmp_path / "out.tif")
    picture.write(tmp_path / "out.tif", dtype="float32")
    assert sf.open(tmp_path / "out.tif").read(decode=True).min() == pytest.approx(5000)
