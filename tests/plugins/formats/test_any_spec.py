"""Any spec survives each format, and a trip through xarray."""

import dataclasses
import typing

import numpy as np
import pytest
import rasterio
import xarray
from affine import Affine
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from PIL import ImageCms

import specflow as sf
from specflow.raster import Category, ControlPoint, Credits, GroundControl
from specflow.raster.metadata import StageRecord
from specflow.raster.source import ArraySource
from support import CRS, TRANSFORM

WKT, DEGREES = (rasterio.CRS.from_user_input(crs).to_wkt() for crs in (CRS, "EPSG:4326"))
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
SHAPE = 5, 7
FIELDS = [field.name for field in dataclasses.fields(sf.RasterSpec) if field.compare]

texts = st.text('aé ,;{}=%2<&"', max_size=5).map("x{}y".format)
numbers = st.integers(1, 10**6).map(lambda n: n / 1000)
points = st.builds(ControlPoint, *[numbers] * 5)
# Fields that are not named here, such as any that are added, are drawn by their type.
DRAWN = {
    "nodata": st.sampled_from([None, 0.0, 99.0]),
    "crs": st.sampled_from([None, WKT]),
    "transform": st.sampled_from([None, TRANSFORM, TRANSFORM @ Affine.rotation(30)]),
    "gcps": st.none()
    | st.builds(GroundControl, st.tuples(points, points, points), st.sampled_from([WKT, DEGREES])),
    "icc_profile": st.sampled_from([None, PROFILE]),
    "orientation": st.integers(1, 8),
    "credits": st.none() | st.builds(Credits, creator=texts, rights=st.none() | texts),
    "history": st.lists(st.builds(StageRecord, texts, st.just({"a": [1]})), max_size=2).map(tuple),
    "live": st.just(False),
    # These two describe samples, and are the same for every raster.
    "left_out": st.just(()),
    "object_means": st.just(False),
}


def by_type(hint):
    arguments = typing.get_args(hint)
    if dataclasses.is_dataclass(hint):
        return st.builds(hint, **{k: by_type(v) for k, v in typing.get_type_hints(hint).items()})
    if typing.get_origin(hint) is tuple:  # the only open-ended one is a polynomial of 20 terms
        return st.tuples(*map(by_type, [arguments[0]] * 20 if ... in arguments else arguments))
    if arguments and typing.get_origin(hint) is not typing.Literal:
        return st.one_of(*map(by_type, arguments))
    return {float: numbers, str: texts}[hint] if hint in (float, str) else st.from_type(hint)


@st.composite
def specs(draw):
    scale, offset = st.sampled_from([1.0, 1e-4, 0.25]), st.sampled_from([0.0, -0.5])
    if draw(st.booleans()):
        scale, offset = st.just(draw(scale)), st.just(draw(offset))
    lengths = draw(st.sampled_from([numbers, st.none() | numbers]))
    names = draw(st.sampled_from([texts, st.none() | texts]))
    drawn = {
        "name": names,
        "wavelength": lengths,
        "fwhm": lengths,
        "scale": scale,
        "offset": offset,
    }
    by_field = {name: by_type(hint) for name, hint in typing.get_type_hints(sf.Band).items()}
    band = st.builds(sf.Band, **(by_field | drawn))
    fields = {
        "bands": tuple(draw(st.lists(band, min_size=1, max_size=4))),
        "dtype": draw(st.sampled_from(["u1", "i2", "u2", "i4", "f4", "f8"])),
        "height": SHAPE[0],
        "width": SHAPE[1],
        "classes": (),
    }
    hints = typing.get_type_hints(sf.RasterSpec, localns={"Affine": Affine})
    for name in FIELDS:
        if name not in fields:
            fields[name] = draw(DRAWN[name] if name in DRAWN else by_type(hints[name]))
    if fields["quantity"] == "class":
        classes = (Category(1, draw(texts), (1, 2, 3)), Category(3))
        fields |= {"classes": classes, "bands": (sf.Band(),), "dtype": "u1"}
    spec = sf.RasterSpec(**fields)
    if (
        spec.dtype.kind == "f" and spec.tone == "encoded"
    ):  # a TIFF would store its codes as integers
        spec = spec.replace(full_scale=None)
    is_picture = len(spec.bands) == 3 and spec.dtype in ("u1", "u2") and not spec.is_scaled
    return spec if is_picture else spec.replace(icc_profile=None)


def raster_of(spec):
    pixels = np.random.default_rng(0).integers(100, size=spec.shape).astype(spec.dtype)
    pixels[:, 0, :2] = spec.nodata or 0, spec.saturation_code or 0
    return sf.Raster(ArraySource(pixels, spec))


def comparable(spec):
    fields = {name: value for name, value in dataclasses.asdict(spec).items() if name in FIELDS}
    fields["nodata"] = repr(spec.nodata)
    del fields["resolution"]
    fields["transform"] = spec.transform and np.round(spec.transform[:6], 6).tolist()
    for each in (fields, fields["gcps"] or {}):  # one CRS has many spellings
        each["crs"] = each.get("crs") and rasterio.CRS.from_wkt(each["crs"]).to_epsg()
    return fields


def assert_same(found, expected):
    assert comparable(found) == comparable(expected)
    # A TIFF holds a resolution as a fraction.
    assert (found.resolution or ()) == pytest.approx(expected.resolution or (), rel=1e-6)


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.zarr", {}), ("a.zarr", {"zarr_format": 3}), ("a.hdr", {}), ("a.tif", {})],
)
@settings(max_examples=10, phases=[Phase.explicit, Phase.generate])
@given(spec=specs())
def test_any_spec_survives_each_format(tmp_path_factory, name, options, spec):
    raster = raster_of(spec)
    raster.write(path := tmp_path_factory.mktemp("spec") / name, **options)
    found = sf.open(path)
    assert_same(found.spec, spec)
    np.testing.assert_array_equal(found.read(spec.window), raster.read(spec.window))


@settings(max_examples=10, phases=[Phase.explicit, Phase.generate])
@given(spec=specs())
@example(spec=sf.from_array(np.ones(SHAPE, np.uint16), nodata=0).spec)
def test_any_spec_survives_a_trip_through_xarray(tmp_path_factory, spec):
    raster, folder = raster_of(spec), tmp_path_factory.mktemp("spec")
    array = raster.to_xarray()
    found = sf.from_xarray(array)
    assert_same(found.spec.decoded(), spec.decoded())
    values = raster.read(spec.window, decode=True)
    np.testing.assert_array_equal(found.read(spec.window, decode=True), values)

    raster.write(folder / "ours.zarr")
    part = xarray.open_zarr(folder / "ours.zarr", chunks=None)
    part = part.isel(band=slice(None, None, -1), y=slice(0, 4), x=slice(1, 6))
    part["data"].encoding = {"coordinates": part["data"].encoding["coordinates"]}
    part.to_zarr(folder / "theirs.zarr", zarr_format=2)
    found = sf.open(folder / "theirs.zarr")
    expected = spec.cropped(sf.Window(0, 1, 4, 5)).decoded()
    expected = expected.replace(bands=expected.bands[::-1], icc_profile=None)
    assert_same(found.spec.decoded().replace(dtype=expected.dtype, icc_profile=None), expected)
    read = found.read(found.spec.window, decode=True)
    np.testing.assert_allclose(read, values[::-1, :4, 1:6], 1e-6, 1e-6)
