"""Jobs on a real scheduler and two workers, all on this machine."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import specflow as sf
from clusters import local_cluster
from specflow.errors import PluginError
from support import Broken, Centre, Dilate, write_tiff

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with local_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def job(tmp_path, rng):
    path = write_tiff(tmp_path / "in.tif", rng.integers(1000, size=(3, 400, 300), dtype=np.uint16))
    x = rng.normal(300, 150, (80, 3))
    model = sf.train("svm", x, x.argmax(axis=1), kernel="gaussian", C=1, gamma=1)
    return sf.open(path).pipe(Dilate()).pipe(Centre()).pipe("predict", model=model)


@pytest.mark.parametrize("name", ["out.zarr", "out.tif", "out.hdr"])
def test_the_cluster_gives_the_threads_pixels(cluster, job, tmp_path, name):
    result = job.write(tmp_path / name, scheduler=cluster.client, chunk=64)
    np.testing.assert_array_equal(sf.open(tmp_path / name).read(), job.read())
    assert result.tallies == job.write(tmp_path / "threads.zarr").tallies


def test_the_command_line_with_relative_paths(cluster, job, cli, tmp_path):
    cli(f"run in.tif -o out.zarr --scheduler {cluster.address}")
    np.testing.assert_array_equal(sf.open("out.zarr").read(), sf.open("in.tif").read())


def test_a_stage_that_raises_on_a_worker_is_named(cluster, job, tmp_path):
    with pytest.raises(PluginError, match="broken failed"):
        sf.open(tmp_path / "in.tif").pipe(Broken()).write(
            tmp_path / "o.tif", scheduler=cluster.client
        )


def test_a_plugin_that_workers_lack_is_reported_first(cluster, job, tmp_path, monkeypatch):
    (info := tmp_path / "site/only_here-1.2.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: only-here\nVersion: 1.2\n")
    (info / "entry_points.txt").write_text("[specflow]\nhere = os\n")
    monkeypatch.syspath_prepend(info.parent)
    with pytest.raises(sf.UsageError, match=r"has no only-here, and here it is 1\.2"):
        job.write(tmp_path / "out.zarr", scheduler=cluster.client)
    assert not list(tmp_path.glob("out*"))


def test_a_worker_killed_in_mid_run(cluster, job, tmp_path):
    journal = tmp_path / "out.zarr.partial/journal"
    with ThreadPoolExecutor() as pool:
        running = pool.submit(job.write, tmp_path / "out.zarr", scheduler=cluster.address, chunk=8)
        while not running.done() and not (journal.exists() and journal.stat().st_size):
            time.sleep(0.001)
        cluster.workers[0].kill()
        assert not running.done()
        running.result()
    np.testing.assert_array_equal(sf.open(tmp_path / "out.zarr").read(), job.read())
