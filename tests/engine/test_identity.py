"""Old work is kept only for the very same job, and an input must not change under a run."""

import os
import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import specflow as sf
import support
from specflow import code_identity
from support import Dilate, write_tiff

PLUGIN = """
import specflow as sf, numpy as np
class Shift(sf.Stage):
    name = "shift"
    def plan(self, spec):
        import helper
        return sf.Step(spec.derive(), lambda block, window: block + helper.AMOUNT)
"""
MODEL = """
import specflow as sf, numpy as np
class Constant(sf.Model):
    def predict(self, pixels):
        return np.full((1, pixels.shape[1]), 1.0)
class Fit(sf.Estimator):
    name, learns, produces = "fit", "values", Constant
    def fit(self, samples):
        return Constant()
"""
SCRIPT = """
import specflow as sf, numpy as np, plugin, model
raster = sf.open("in.tif")
trained = sf.train(model.Fit(), np.arange(9.0)[:, None], np.arange(9.0))
print(raster.pipe(plugin.Shift()).fingerprint())
print(raster.pipe("predict", model=trained).fingerprint())
"""


@pytest.fixture
def path(tmp_path, rng):
    return write_tiff(tmp_path / "in.tif", rng.integers(1, 99, size=(1, 64, 64), dtype="u2"))


def test_an_edit_to_a_helper_or_a_model_makes_another_job(tmp_path, path):
    def fingerprints(**modules):
        for name, text in modules.items():
            (tmp_path / f"{name}.py").write_text(text)
        command = [sys.executable, "-B", "-c", SCRIPT]
        return subprocess.check_output(command, cwd=tmp_path).split()

    first = fingerprints(plugin=PLUGIN, model=MODEL, helper="AMOUNT = 1")
    second = fingerprints(helper="AMOUNT = 2")
    third = fingerprints(model=MODEL.replace("1.0", "2.0"))
    assert np.equal(first, second).tolist() == [False, True]
    assert np.equal(second, third).tolist() == [True, False]


def test_a_link_to_loaded_code_from_another_environment_is_no_edit(tmp_path, monkeypatch):
    (package := tmp_path / "linked").mkdir()
    (file := package / "__init__.py").write_text("AMOUNT = 1")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(code_identity, "_STARTED", 10**9)
    for each in (file, package):
        os.utime(each, (0, 0))
    with pytest.raises(code_identity.UnknownIdentity):
        code_identity._package("linked", is_own=True)
    (tmp_path / "elsewhere.py").hardlink_to(file)
    code_identity._package("linked", is_own=True)
    file.write_text("AMOUNT = 2")
    with pytest.raises(code_identity.UnknownIdentity):
        code_identity._package("linked", is_own=True)


class Map(sf.Stage):
    name = "map"
    function: Callable

    def plan(self, spec):
        return sf.Step(spec.derive(), lambda block, window: self.function(block))


def local_stage(factor):
    class Times(sf.Stage):
        name = "times"

        def plan(self, spec):
            return sf.Step(spec.derive(), lambda block, window: block * factor)

    return Times()


@pytest.mark.parametrize("times", [local_stage, lambda k: Map(function=lambda block: block * k)])
def test_closures_never_share_a_dask_key_or_resume(path, times):
    raster = sf.open(path)
    two, three = raster.pipe(times(2)), raster.pipe(times(3))
    np.testing.assert_array_equal(three.to_dask() - two.to_dask(), raster.read())
    assert two.fingerprint() != two.fingerprint()


def test_built_in_stages_and_models_keep_their_identity(path, rng):
    model = sf.train("svm", rng.normal(size=(20, 1)), np.arange(20) % 2, C=1, gamma=1)
    model.save(path.with_name("model.npz"))

    def job():
        raster = sf.open(path).pipe(Dilate()).pipe("mask", raster=path)
        return raster.pipe("predict", model=path.with_name("model.npz"), trust_input=True)

    assert job().fingerprint() == job().fingerprint()


class Reads(sf.Stage):
    name = "reads"
    file: Path | str

    def plan(self, spec):
        return sf.Step(spec, lambda block, window: block, stored=True)


@pytest.mark.parametrize("kind", [Path, str])
@pytest.mark.parametrize("edited", ["a.shp", "a.dbf", "a.PRJ"])
def test_a_shapefile_is_all_its_files(tmp_path, path, kind, edited):
    (named := tmp_path / "a.shp").write_text("shapes")
    before = sf.open(path).pipe(Reads(file=kind(named))).fingerprint()
    assert sf.open(path).pipe(Reads(file=kind(named))).fingerprint() == before
    (tmp_path / edited).write_text("edited")
    assert sf.open(path).pipe(Reads(file=kind(named))).fingerprint() != before


def test_an_edit_that_is_only_in_sqlites_log_counts(tmp_path, path):
    with closing(sqlite3.connect(package := tmp_path / "a.gpkg")) as database:
        database.executescript("pragma journal_mode=wal; create table t(x);")
        before = sf.open(path).pipe(Reads(file=package)).fingerprint()
        database.executescript("insert into t values (1);")
        assert sf.open(path).pipe(Reads(file=package)).fingerprint() != before


@pytest.mark.skipif(sys.platform == "win32", reason="Windows keeps no change time")
def test_a_copy_that_keeps_size_and_time_counts(tmp_path, path):
    before, status = sf.open(path).fingerprint(), path.stat()
    shutil.copy(write_tiff(tmp_path / "other.tif", np.ones((1, 64, 64), "u2")), path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert path.stat().st_size == status.st_size
    assert sf.open(path).fingerprint() != before


@pytest.mark.parametrize("use", ["write", "read"])
def test_an_input_rewritten_in_mid_run_is_an_error(tmp_path, path, use):
    def rewrite(block):
        with path.open("r+b") as file:
            file.seek(-2, os.SEEK_END)
            file.write(b"\1\1")
        return block

    raster, output = sf.open(path).pipe(Map(function=rewrite)), tmp_path / "out.tif"
    with pytest.raises(sf.InputError, match=r"in\.tif has changed since it was opened"):
        raster.write(output, chunk=16) if use == "write" else raster.read()
    assert not output.exists()
    with pytest.warns(match="starting again") if use == "write" else closing(path.open()):
        sf.open(path).write(output, chunk=16)
    np.testing.assert_array_equal(sf.open(output).read(), sf.open(path).read())


def test_a_batch_keeps_a_finished_scene_only_for_the_same_job(cli, path):
    Path("broken.tif").write_text("not an image")
    write_tiff("mask.tif", np.ones((1, 64, 64), "u1"))
    batch = "run in.tif broken.tif --each -o out --overwrite ! mask --raster mask.tif"
    cli(batch, status=2)
    assert "Kept" in cli(batch, status=2).out
    write_tiff("mask.tif", np.tri(64, dtype="u1")[None])
    assert "2,016 pixels were masked" in cli(batch, status=2).out


def test_a_setting_changed_in_a_helper_module_makes_another_job(path, monkeypatch):
    before = sf.open(path).pipe(Reads(file="nothing")).fingerprint()
    assert sf.open(path).pipe(Reads(file="nothing")).fingerprint() == before
    monkeypatch.setattr(support, "CRS", "changed")
    assert sf.open(path).pipe(Reads(file="nothing")).fingerprint() != before
