import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import rasterio.shutil
import xarray
from sklearn.svm import SVC

import specflow as sf
from clusters import local_cluster


@pytest.mark.slow
def test_workers_with_no_shared_folder_survive_a_kill_and_a_bad_network(
    cli, image, bucket, monkeypatch, tmp_path
):
    pixels = image("plain.tif", side=1024)
    rasterio.shutil.copy("plain.tif", "in.tif", driver="COG", blocksize=128)
    bucket.upload("in.tif")
    Path("in.tif").unlink()
    known = pixels[:, 0, :60].T.astype(float)
    svc = SVC(gamma=1e-4).fit(known, 1 + known.argmax(axis=1))
    sf.from_sklearn(svc).save("s3://bucket/model.npz")
    # A worker that looked for the journal's folder would find none of the driver's.
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.setenv("XDG_CACHE_HOME", str(elsewhere / "cache"))
    with local_cluster(elsewhere) as cluster:
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        run = f"run s3://bucket/in.tif --chunk 128 --scheduler {cluster.address} -o s3://bucket/"
        stages = " ! predict --model s3://bucket/model.npz"
        words = f"{run}map.zarr --overviews{stages}"
        bucket.server.reset(delay=0.05, flaw_every=20)
        with subprocess.Popen([sys.executable, "-m", "specflow", *words.split()]) as first:
            deadline = time.monotonic() + 120
            while not any(file.stat().st_size for file in Path("cache").rglob("journal")):
                assert first.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.01)
            first.kill()
        cli("info s3://bucket/map.zarr", status=2)
        assert "resumed" in cli(words).out
        cli(f"{run}map.tif{stages}")
        assert bucket.server.flaws > 10
    bucket.server.reset()
    bucket.download("there")
    expected = svc.predict(pixels.reshape(3, -1).T).reshape(1, 1024, 1024)
    np.testing.assert_array_equal(xarray.open_zarr("there/map.zarr").data, expected)
    np.testing.assert_array_equal(sf.open("there/map.tif").read(), expected)
    assert not Path("there/map.zarr.partial").exists()
    assert [path.name for path in elsewhere.iterdir()] == ["scheduler.json"]
