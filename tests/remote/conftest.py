import os
from pathlib import Path

import numpy as np
import pytest
import rasterio

from servers import s3_server, web_server
from specflow.remote import stores


@pytest.fixture(scope="package")
def _s3():
    with s3_server() as server:
        yield server


class Bucket:
    """What is in the bucket, as boto3 sees it."""

    def __init__(self, server):
        self.server, self.client = server, server.client

    def names(self):
        found = self.client.list_objects_v2(Bucket="bucket").get("Contents", [])
        return [each["Key"] for each in found]

    def upload(self, *names):
        for name in names:
            for file in filter(Path.is_file, [Path(name), *Path(name).rglob("*")]):
                self.client.put_object(Bucket="bucket", Key=file.as_posix(), Body=file.read_bytes())

    def download(self, folder):
        for key in self.names():
            Path(folder, key).parent.mkdir(parents=True, exist_ok=True)
            content = self.client.get_object(Bucket="bucket", Key=key)["Body"].read()
            Path(folder, key).write_bytes(content)


@pytest.fixture
def bucket(_s3, monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in _s3.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    stores.connect.cache_clear()
    yield (found := Bucket(_s3))
    _s3.reset()
    if keys := [{"Key": key} for key in found.names()]:
        _s3.client.delete_objects(Bucket="bucket", Delete={"Objects": keys})


@pytest.fixture
def web(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with web_server(tmp_path) as server:
        yield server


@pytest.fixture
def image(cli):
    """Writes a simulated GeoTIFF with GDAL, and returns its pixels."""

    def write(name="in.tif", side=256, dtype="uint16", seed=0, **profile):
        pixels = np.random.default_rng(seed).integers(1, 250, (3, side, side)).astype(dtype)
        tiles = {"tiled": True, "blockxsize": 64, "blockysize": 64, "compress": "deflate"}
        place = {"crs": "EPSG:32635", "transform": rasterio.Affine(1, 0, 5e5, 0, -1, 7e6)}
        with rasterio.open(
            name, "w", "GTiff", side, side, 3, dtype=dtype, **tiles | place | profile
        ) as file:
            file.write(pixels)
        return pixels

    return write
