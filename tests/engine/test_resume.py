"""Interrupted jobs, failing disks and damaged files: a clear error or the right result."""

import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import specflow as sf
from specflow.errors import OutputExistsError, PluginError, WriteError
from support import write_tiff

FORMATS = ["out.zarr", "out.tif", "out.hdr"]


class Watched(sf.Stage):
    """Counts its chunks, and fails after `Watched.limit` of them."""

    name = "watched"
    gain: float = 1.0

    def plan(self, spec):
        def apply(block, window):
            STATE["calls"] += 1
            if STATE["calls"] > STATE["limit"]:
                raise ZeroDivisionError("on purpose")
            return block * np.float32(self.gain)

        return sf.Step(spec.derive(), apply)


STATE = {}


@pytest.fixture
def image(tmp_path, rng):
    image = rng.integers(4000, size=(2, 320, 256), dtype=np.uint16)
    write_tiff(
        tmp_path / "in.tif", image, tiled=True, blockxsize=32, blockysize=32, compress="deflate"
    )
    return image


def run(folder, name, limit=10**9, gain=1.0, **options):
    STATE.update(calls=0, limit=limit)
    raster = sf.open(folder / "in.tif").pipe(Watched(gain=gain))
    return raster.write(folder / name, **({"chunk": 32, "workers": 1} | options))


def interrupt(folder, name, **options):
    with pytest.raises(PluginError, match="on purpose") as raised:
        run(folder, name, limit=60, **options)
    assert "same command" in raised.value.__notes__[0]


@pytest.mark.parametrize("name", FORMATS)
def test_only_unfinished_chunks_are_redone(tmp_path, image, name):
    interrupt(tmp_path, name)
    assert not (tmp_path / name).exists()
    result = run(tmp_path, name, workers=2)
    assert (result.resumed > 0, STATE["calls"]) == (True, 80 - result.resumed)
    np.testing.assert_array_equal(sf.open(tmp_path / name).read(), image)
    assert not list(tmp_path.glob("*.partial"))


@pytest.mark.parametrize("change", ["option", "input"])
def test_a_changed_job_never_mixes_with_old_chunks(tmp_path, image, change):
    interrupt(tmp_path, "out.zarr")
    if change == "input":
        write_tiff(tmp_path / "in.tif", image * 2)
    with pytest.warns(sf.SpecflowWarning, match="starting again"):
        run(tmp_path, "out.zarr", gain=2 if change == "option" else 1)
    np.testing.assert_array_equal(sf.open(tmp_path / "out.zarr").read(), image * 2)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("damage", ["flip", "cut", "journal"])
def test_damaged_staging_is_redone(tmp_path, image, name, damage):
    interrupt(tmp_path, name)
    staging = tmp_path / f"{name}.partial"
    files = [path for path in (staging / "new").rglob("*") if path.is_file()]
    victim = (
        staging / "journal"
        if damage == "journal"
        else max(files, key=lambda path: path.stat().st_size)
    )
    data = bytearray(victim.read_bytes())
    data[len(data) // 3] ^= 1
    victim.write_bytes(data[: len(data) // 2] if damage == "cut" else data)
    run(tmp_path, name)
    np.testing.assert_array_equal(sf.open(tmp_path / name).read(), image)


@pytest.mark.parametrize("name", FORMATS)
def test_a_stop_at_any_move_of_publishing_is_made_good(tmp_path, image, name, monkeypatch):
    replace = Path.replace
    for allowed in range(8):
        run(tmp_path, name, gain=2, overwrite=True, chunk=256)
        moves = iter(range(allowed))

        def stopping(path, target, moves=moves):
            if tmp_path in (path.parent, target.parent) and next(moves, None) is None:
                raise KeyboardInterrupt
            return replace(path, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", stopping)
            try:
                run(tmp_path, name, overwrite=True, chunk=256)
                return
            except KeyboardInterrupt:
                pass
        if (tmp_path / name).exists():
            np.testing.assert_array_equal(sf.open(tmp_path / name).read(), image * 2)
        run(tmp_path, name, overwrite=True, chunk=256)
        assert STATE["calls"] == 0
        np.testing.assert_array_equal(sf.open(tmp_path / name).read(), image)
    pytest.fail("publishing never ended")


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
@pytest.mark.parametrize(
    ("name", "options"), [*((n, {}) for n in FORMATS), ("c.tif", {"cog": True})]
)
@pytest.mark.parametrize("where", ["first", "middle", "last"])
def test_a_failing_write_is_an_error_and_keeps_the_old_output(
    tmp_path, image, name, options, where
):
    import resource

    options = options | {"overwrite": True, "chunk": 128}
    before = set(tmp_path.rglob("*"))
    run(tmp_path, name, **options)
    largest = max(p.stat().st_size for p in set(tmp_path.rglob("*")) - before if p.is_file())
    run(tmp_path, name, gain=2, **options)
    limit = {"first": 0, "middle": largest // 2, "last": largest - 1}[where]
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, usual[1]))
        with pytest.raises(WriteError, match="cannot write"):
            run(tmp_path, name, **options)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    np.testing.assert_array_equal(sf.open(tmp_path / name).read(), image * 2)
    run(tmp_path, name, **options)
    np.testing.assert_array_equal(sf.open(tmp_path / name).read(), image)


def test_free_space_is_checked_first(tmp_path, image, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(WriteError, match="1 kB is free"):
        run(tmp_path, "out.tif")
    assert (STATE["calls"], list(tmp_path.iterdir())) == (0, [tmp_path / "in.tif"])


def test_a_corrupt_input_tile_is_named(tmp_path, image):
    data = bytearray((tmp_path / "in.tif").read_bytes())
    data[len(data) // 2 : len(data) // 2 + 50] = bytes(50)
    (tmp_path / "in.tif").write_bytes(data)
    with pytest.raises(sf.InputError, match=r"in\.tif is damaged or cut short in rows"):
        run(tmp_path, "out.tif")
    assert not (tmp_path / "out.tif").exists()


@pytest.mark.parametrize("name", FORMATS)
def test_overwrite_spares_what_is_not_an_output(tmp_path, image, name):
    (tmp_path / name).mkdir()
    (tmp_path / name / "thesis.tex").touch()
    with pytest.raises(OutputExistsError, match="will not replace it"):
        run(tmp_path, name, overwrite=True)
    assert (tmp_path / name / "thesis.tex").exists()


def test_a_second_run_at_one_output_is_turned_away(tmp_path, image):
    started, release = threading.Event(), threading.Event()

    class Waiting(sf.Stage):
        name = "waiting"

        def plan(self, spec):
            return sf.Step(spec, lambda b, w: (started.set(), release.wait(30), b)[2], stored=True)

    raster = sf.open(tmp_path / "in.tif").pipe(Waiting())
    first = threading.Thread(target=raster.write, args=[tmp_path / "out.tif"])
    first.start()
    started.wait(30)
    with pytest.raises(sf.UsageError, match="another run is writing"):
        run(tmp_path, "out.tif", gain=2, overwrite=True)
    release.set()
    first.join()
    np.testing.assert_array_equal(sf.open(tmp_path / "out.tif").read(), image)


def start(folder, name, *options):
    words = (
        f"run in.tif -o {name} --workers 2 {' '.join(options)} ! linearize --gamma 2 --white 4000"
    )
    command = [sys.executable, "-m", "specflow", *words.split()]
    # A job that a shell put in the background would pass on that it ignores Ctrl-C.
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return subprocess.Popen(
            command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
    finally:
        signal.signal(signal.SIGINT, usual)


def wait_until_begun(job, folder, name):
    while job.poll() is None and not (folder / f"{name}.partial/journal").exists():
        time.sleep(0.002)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("kills", [2, pytest.param(34, marks=pytest.mark.slow)])
def test_kills_at_random_moments(tmp_path, rng, name, kills):
    write_tiff(tmp_path / "in.tif", rng.integers(4000, size=(3, 1500, 1000), dtype=np.uint16))
    job = start(tmp_path, f"whole/{name}", "--chunk 48")
    wait_until_begun(job, tmp_path, f"whole/{name}")
    begun = time.monotonic()
    assert job.wait() == 0
    duration, expected = time.monotonic() - begun, sf.open(tmp_path / "whole" / name).read()
    moments = random.Random(0)
    for attempt in range(kills):
        target = f"{attempt}/{name}"
        job = start(tmp_path, target, "--chunk 48")
        wait_until_begun(job, tmp_path, target)
        time.sleep(moments.uniform(0, duration))
        job.kill()
        job.wait()
        if not (tmp_path / target).exists():
            resumed = start(tmp_path, target, "--chunk 48")
            assert resumed.wait() == 0, resumed.stderr.read()
        np.testing.assert_array_equal(sf.open(tmp_path / target).read(), expected)
        shutil.rmtree(tmp_path / str(attempt))


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_ctrl_c_says_how_to_go_on(tmp_path):
    write_tiff(tmp_path / "in.tif", np.ones((1, 6000, 6000), np.uint16), compress="deflate")
    job = start(tmp_path, "out.zarr", "--chunk 16")
    wait_until_begun(job, tmp_path, "out.zarr")
    while not (tmp_path / "out.zarr.partial/journal").stat().st_size:
        time.sleep(0.01)
    job.send_signal(signal.SIGINT)
    message = job.communicate()[1].decode()
    assert (job.returncode, (tmp_path / "out.zarr").exists()) == (130, False)
    assert "run the same command again" in message
    assert "Traceback" not in message


def test_a_job_of_a_million_chunks_starts_at_once(tmp_path):
    huge = np.broadcast_to(np.uint8(1), (1, 16_000, 16_000))
    STATE.update(calls=0, limit=5)
    raster = sf.from_array(huge).pipe(Watched())
    assert raster.write(tmp_path / "out.zarr", chunk=16, dry_run=True).plan.chunk_count == 10**6
    with pytest.raises(PluginError, match="rows 0-15"):
        raster.write(tmp_path / "out.zarr", chunk=16, workers=1)
