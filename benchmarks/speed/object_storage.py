"""A simulated COG in a bucket, classified into a Zarr there by two workers, at 50 ms a request."""

import os
import sys
from functools import partial
from unittest import mock

import numpy as np
import rasterio.shutil
import rioxarray
import xarray
import zarr
from obstore.store import S3Store
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.svm import SVC
from werkzeug.utils import send_file

import specflow as sf
from benchmarks import scenes
from benchmarks.harness import Timing, timed
from tests.clusters import local_cluster
from tests.servers import s3_server

SIDES = {"smoke": (512, 256), "small": (4096, 1024), "large": (8192, 2048)}
"""For the linear model and for the SVM."""
PEER_CHUNKS = (1024, 2048)
DELAY = 0.05
WARMING_SIDE = 64


def serve_images_from(folder, server):
    """moto reads a whole object for each range of it, which no real store does."""
    moto = server.application

    def application(environment, start):
        file = folder / environment["PATH_INFO"].removeprefix("/bucket/")
        is_image = file.suffix == ".tif" and file.exists()
        return (send_file(file, environment) if is_image else moto)(environment, start)

    server.application = application


def classified(model, block):
    labels = model.predict(block.reshape(len(block), -1).T.astype(np.float32))
    return labels.astype(np.uint8).reshape(1, *block.shape[1:])


def store(name):
    return zarr.storage.ObjectStore(
        S3Store("bucket", prefix=name, client_options={"allow_http": True})
    )


def with_rioxarray(client, name, model, side):
    wanted = {"band": -1, "y": side, "x": side}
    image = rioxarray.open_rasterio(f"/vsis3/bucket/{name}", chunks=wanted, lock=False)
    chunks = (1,), *image.chunks[1:]
    labels = image.data.map_blocks(partial(classified, model), dtype=np.uint8, chunks=chunks)
    place = {axis: image.coords[axis] for axis in ("y", "x", "spatial_ref")}
    result = xarray.Dataset({"data": (image.dims, labels)}, place)
    with client.as_current():
        writing = result.to_zarr(store(f"{name}.{side}"), zarr_format=2, compute=False)
        client.compute(writing, sync=True)


def compare(folder, size):
    rng = np.random.default_rng(0)
    library = rng.uniform(2500, 3500, (6, 4))
    pixels, kinds = scenes.noisy_pixels(library, 600, rng)
    models = {"linear": LinearDiscriminantAnalysis(), "svm": SVC(gamma=1e-5)}
    with s3_server() as server:
        serve_images_from(folder, server)
        for_gdal = {
            "AWS_S3_ENDPOINT": server.url.removeprefix("http://"),
            "AWS_HTTPS": "NO",
            "AWS_VIRTUAL_HOSTING": "FALSE",
            "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
            "GDAL_HTTP_MERGE_CONSECUTIVE_RANGES": "YES",
        }
        settings = server.environment | for_gdal | {"XDG_CACHE_HOME": str(folder)}
        settings["PYTHONPATH"] = os.pathsep.join(sys.path)  # The peer's workers import this module.
        with mock.patch.dict(os.environ, settings), local_cluster(folder) as cluster:
            for (kind, model), side in zip(models.items(), SIDES[size], strict=True):
                model.fit(pixels, 1 + kinds % 3)
                for name, length in ((f"{kind}-warm.tif", WARMING_SIDE), (f"{kind}.tif", side)):
                    plain = scenes.write_scene(folder / "plain.tiff", library, length, length)
                    options = {"compress": "deflate", "level": 1, "overviews": "none"}
                    rasterio.shutil.copy(plain, folder / name, driver="COG", **options)
                    server.reset(delay=DELAY if length == side else 0)
                    timing = race(cluster.client, name, model, length)
                yield timing


def race(client, name, model, side):
    def result():
        return sf.open(f"s3://bucket/{name}").pipe("predict", model=sf.from_sklearn(model))

    def ours():
        result().write(f"s3://bucket/{name}.zarr", scheduler=client)

    if side == WARMING_SIDE:  # So small a job is one task of ours, but several of the peer's.
        client.run(lambda: result().read())
    seconds = timed(ours)[0]
    chunks = {min(chunk, side // 2) for chunk in PEER_CHUNKS}
    peer, chunk = min(
        (timed(partial(with_rioxarray, client, name, model, c))[0], c) for c in chunks
    )
    maps = [zarr.open_array(store(f"{name}.{end}/data"), mode="r")[:] for end in ("zarr", chunk)]
    note = f"its best chunk is {chunk}; {np.mean(maps[0] != maps[1]):.1e} of the labels differ"
    job = f"{type(model).__name__}, {side**2 / 1e6:.0f} Mpx"
    return Timing(job, seconds, {"rioxarray and Dask": peer}, note)
