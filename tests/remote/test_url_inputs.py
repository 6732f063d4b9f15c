import json
import sys
import zipfile
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import shapely
import xarray

import specflow as sf
from servers import web_server
from specflow.remote import stores
from specflow.vector import read_features


@pytest.mark.parametrize(
    "profile",
    [
        {},
        {"interleave": "band", "compress": "lzw", "predictor": 2},
        {"compress": None},
        {"compress": None, "tiled": False, "blockysize": 100},
        {"compress": "packbits"},
        {"compress": "jpeg", "dtype": "uint8"},
    ],
    ids=str,
)
def test_a_tiff_reads_as_gdal_reads_it(image, web, profile):
    image(**profile)
    with rasterio.open("in.tif") as file:
        expected = file.read()
    raster = sf.open(f"{web.url}/in.tif")
    assert raster.spec == sf.open("in.tif").spec
    np.testing.assert_array_equal(raster.read(chunk=96, workers=2), expected)
    np.testing.assert_array_equal(
        raster.read(sf.Window(130, 70, 90, 9)), expected[:, 130:220, 70:79]
    )


@pytest.mark.parametrize("compress", ["deflate", None])
def test_only_the_blocks_of_a_window_are_fetched(image, web, compress):
    pixels = image(side=1024, compress=compress)
    window = sf.open(f"{web.url}/in.tif").read(sf.Window(512, 512, 100, 100))
    np.testing.assert_array_equal(window, pixels[:, 512:612, 512:612])
    assert web.sent < Path("in.tif").stat().st_size / 10


def test_failed_and_cut_requests_are_repeated(image, web):
    pixels = image(side=512)
    web.reset(flaw_every=3)
    np.testing.assert_array_equal(sf.open(f"{web.url}/in.tif").read(chunk=64, workers=1), pixels)
    assert web.flaws > 4


@pytest.mark.parametrize("version", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_zarr_reads_from_a_bucket_and_from_the_web(cli, image, web, bucket, version):
    pixels = image()
    cli(f"run in.tif -o a.zarr --chunk 128 --zarr-format {version}")
    bucket.upload("a.zarr")
    for url in ("s3://bucket/a.zarr", f"{web.url}/a.zarr/"):
        raster = sf.open(url)
        assert raster.spec == sf.open("a.zarr").spec
        np.testing.assert_array_equal(raster.read(), pixels)
    next(Path("a.zarr/data").rglob("0/1/1")).unlink()
    assert "checksum" in cli(f"run {web.url}/a.zarr -o b.tif", status=2).err


def test_a_store_of_xarray_reads_from_the_web(cli, web):
    pixels = np.random.default_rng(0).random((2, 40, 50))
    dataset = xarray.Dataset({"cube": (("band", "y", "x"), pixels)}, {"x": np.arange(50.0)})
    dataset.to_zarr("x.zarr", zarr_format=2, encoding={"cube": {"chunks": (1, 16, 16)}})
    np.testing.assert_array_equal(sf.open(f"{web.url}/x.zarr").read(), pixels)


def test_patterns_and_sidecars_in_a_bucket(cli, image, bucket):
    pixels = [image(f"b{number}.tif", side=32, seed=number) for number in (2, 10)]
    bands = "".join(
        f'<PAMRasterBand band="{band}"><NoDataValue>7</NoDataValue></PAMRasterBand>'
        for band in (1, 2, 3)
    )
    Path("b2.tif.aux.xml").write_text(f"<PAMDataset>{bands}</PAMDataset>")
    bucket.upload("b2.tif", "b10.tif", "b2.tif.aux.xml")
    assert sf.open("s3://bucket/b2.tif").spec.nodata == 7
    stack = sf.open("s3://bucket/b*.tif", stack=True, nodata=7)
    np.testing.assert_array_equal(stack.read(), np.concatenate(pixels))
    assert "nothing matches s3://bucket/c*.tif" in cli("info s3://bucket/c*.tif", status=2).err


@pytest.mark.parametrize(
    "labels", [pytest.param("plots.gpkg", marks=pytest.mark.slow), "plots.shp"]
)
def test_labels_and_models_at_urls(cli, image, bucket, labels):
    image(side=64)
    boxes = [shapely.box(5e5 + x, 7e6 - 20, 5e5 + x + 5, 7e6 - 10) for x in range(0, 60, 6)]
    names = [np.array(["pine", "birch"] * 5, object)]
    geometry = {"geometry_type": "Polygon", "crs": "EPSG:32635"}
    pyogrio.raw.write(labels, shapely.to_wkb(boxes), names, ["species"], **geometry)
    bucket.upload("in.tif", *Path().glob("plots.*"))
    for at in ("", "s3://bucket/"):
        cli(
            f"train svm {at}in.tif --labels {at}{labels} --field species",
            f"--gamma 1 --C 1 -o {at}model.npz",
        )
        cli(f"run {at}in.tif -o {at}map.tif ! predict --model {at}model.npz")
    there, here = sf.open("s3://bucket/map.tif"), sf.open("map.tif")
    assert there.spec.classes == here.spec.classes
    np.testing.assert_array_equal(there.read(), here.read())
    assert "pine" in cli("info s3://bucket/model.npz").out


def test_a_signed_query_is_sent_and_never_shown(cli, image, web):
    image(side=32)
    image("dark.tif", side=32, seed=1)
    query = "X-Amz-Signature=SECRET%2F//a+b&v=1"
    web.refuses = lambda method, path, asked: 403 if asked != query or method != "GET" else None
    url = web.url.replace("//", "//me:SECRET@")
    said = [
        cli(
            f"run {url}/in.tif?{query} --capture frame -o out.zarr",
            f"! flat-field --white {url}/dark.tif?{query}",
        ),
        cli(f"info {url}/in.tif?{query} --json"),
        cli(f"info {url}/absent.tif?{query}", status=2),
        cli(f"info {url}/in.tif?{query}2", status=2),
        cli(f"run in.tif -o a.tif --chunk {url}/in.tif?{query}", status=2),
    ]
    assert json.loads(said[1].out)["path"] == f"{web.url}/in.tif"
    assert "absent.tif does not exist" in said[2].err
    assert "access to" in said[3].err
    assert not any("SECRET" in each.out + each.err for each in said)
    files = filter(Path.is_file, Path("out.zarr").rglob("*"))
    assert not any(b"SECRET" in file.read_bytes() for file in files)


def test_a_pipeline_file_at_a_url_takes_its_files_from_beside_it(cli, image, web):
    pixels = image(side=32)
    Path("job.toml").write_text('[[stage]]\nname = "stack"\nlayer = "in.tif"\n')
    cli(f"run in.tif -o a.tif --pipeline {web.url}/job.toml")
    np.testing.assert_array_equal(sf.open("a.tif").read(), np.concatenate([pixels, pixels]))
    assert "does not exist" in cli(f"run in.tif -o b.tif --pipeline {web.url}/a.toml", status=2).err


def test_a_url_inside_a_file_is_not_contacted(cli, image, web):
    image(side=32)
    inner = f"{web.url}/inner.tif"
    Path("a.vrt").write_text(
        '<VRTDataset rasterXSize="9" rasterYSize="9"><VRTRasterBand band="1" dataType="Byte">'
        f"<SimpleSource><SourceFilename>/vsicurl/{inner}</SourceFilename></SimpleSource>"
        "</VRTRasterBand></VRTDataset>"
    )
    Path("job.toml").write_text(f'[[stage]]\nname = "flat-field"\nwhite = "{inner}"')
    Path("paths.csv").write_text(f"path\n{inner}")
    Path("whites.csv").write_text(f"path,white\nin.tif,{inner}")
    assert "download it" in cli(f"info {web.url}/a.vrt", status=2).err
    cli("info a.vrt", status=2)
    for words in (
        "in.tif -o a.tif --pipeline job.toml",
        "--scenes paths.csv -o out",
        "--scenes whites.csv -o out ! flat-field --white {white}",
    ):
        assert "never contacted" in cli("run", words, status=2).err
    assert not any("inner" in path for _, path, _ in web.requests)


def test_a_vector_file_leads_to_no_server(cli, web):
    inner = f"{web.url}/inner"
    Path("a.geojson").write_text(
        f'<OGRVRTDataSource><OGRVRTLayer name="a"><SrcDataSource>/vsicurl/{inner}'
        "</SrcDataSource></OGRVRTLayer></OGRVRTDataSource>"
    )
    point = {"type": "Point", "coordinates": [1, 2]}
    linked = {"type": "link", "properties": {"href": inner}}
    layer = {"type": "FeatureCollection", "features": [{"type": "Feature", "geometry": point}]}
    Path("b.geojson").write_text(json.dumps(layer | {"crs": linked}, sort_keys=True))
    Path("c.gml").write_text(
        '<wfs:FeatureCollection xmlns:wfs="http://www.opengis.net/wfs" xmlns:a="urn:a" '
        'xmlns:gml="http://www.opengis.net/gml" '
        'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:schemaLocation="urn:a '
        f'{inner}?SERVICE=WFS&amp;VERSION=1.0.0&amp;REQUEST=DescribeFeatureType&amp;TYPENAME=a:b">'
        "<gml:featureMember><a:b><a:at><gml:Point><gml:coordinates>1,2</gml:coordinates>"
        "</gml:Point></a:at></a:b></gml:featureMember></wfs:FeatureCollection>"
    )
    for name, inside in (("a", "a.vrt"), ("b", "b.json")):
        with zipfile.ZipFile(f"{name}.zip", "w") as archive:
            archive.write(f"{name}.geojson", inside)
    for name in ("a.geojson", f"{web.url}/a.geojson", "b.geojson", "a.zip", "b.zip"):
        with pytest.raises(sf.InputError, match=r"points to other data|never followed"):
            read_features(name)
    named = {"type": "name", "properties": {"name": "EPSG:32635"}}
    Path("b.geojson").write_text(json.dumps(layer | {"crs": named}))
    with zipfile.ZipFile("b.zip", "w") as archive:
        archive.write("b.geojson", "b.json")
    assert len(read_features("b.zip")) == 1
    assert len(read_features("b.geojson")) == len(read_features("c.gml")) == 1
    assert not any("inner" in path for _, path, _ in web.requests)


def test_files_beside_a_tiff_are_used_or_refused(cli, image, web):
    image(side=32, crs=None, transform=None)
    Path("in.tfw").write_text("2,5\n0\n0\n-2\n10\n10\n")
    assert sf.open(f"{web.url}/in.tif").spec.transform == rasterio.Affine(2.5, 0, 8.75, 0, -2, 11)
    Path("in.tif.msk").write_bytes(Path("in.tif").read_bytes())
    assert "download both" in cli(f"info {web.url}/in.tif", status=2).err


def test_an_object_that_changes_is_not_mixed_with_its_old_version(image, bucket):
    image()
    bucket.upload("in.tif")
    raster = sf.open("s3://bucket/in.tif")
    image(seed=1)
    bucket.upload("in.tif")
    with pytest.raises(sf.InputError, match="has changed since it was opened"):
        raster.read(sf.Window(200, 200, 9, 9))


def test_a_server_without_ranges_and_a_failing_one(cli, image, tmp_path, web, monkeypatch):
    pixels = image()
    with web_server(tmp_path, ranges=False) as simple:
        np.testing.assert_array_equal(sf.open(f"{simple.url}/in.tif").read(), pixels)
    monkeypatch.setitem(stores._RETRIES, "max_retries", 0)
    web.refuses = lambda *request: 500
    assert "the server answers 500" in cli(f"info {web.url}/in.tif", status=1).err


def test_credentials_from_a_profile_or_none(image, bucket, monkeypatch):
    pixels = image(side=32)
    bucket.upload("in.tif")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(sf.InputError, match="access to"):
        sf.open("s3://bucket/in.tif")
    Path("keys").write_text("[default]\naws_access_key_id = A\naws_secret_access_key = made-up")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", "keys")
    stores.connect.cache_clear()
    np.testing.assert_array_equal(sf.open("s3://bucket/in.tif").read(), pixels)


def test_the_missing_extra_is_named(cli, web, monkeypatch):
    monkeypatch.setitem(sys.modules, "obstore.store", None)
    assert "specflow-imaging[remote]" in cli(f"info {web.url}/in.tif", status=2).err
