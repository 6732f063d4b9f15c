"""What is at an output's path, or beside it, and what a plugin raises on the way there."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import rasterio.shutil

import specflow as sf
from specflow.engine import check_target, passes, saving
from specflow.errors import OutputExistsError, PluginError
from specflow.report import write_report
from specflow.testing import check_stage
from support import Centre, write_tiff


@pytest.fixture
def raster(tmp_path, rng):
    return sf.open(write_tiff(tmp_path / "in.tif", rng.integers(99, size=(2, 64, 64), dtype="u2")))


@pytest.mark.parametrize("name", ["out.tif", "out.zarr"])
def test_overwrite_replaces_a_link_and_spares_what_it_points_to(tmp_path, raster, name):
    raster.write(real := tmp_path / "elsewhere" / name)
    (link := tmp_path / name).symlink_to(real)
    raster.pipe(Centre()).write(link, overwrite=True)
    np.testing.assert_array_equal(sf.open(real).read(), raster.read())
    np.testing.assert_array_equal(sf.open(link).read(), raster.pipe(Centre()).read())


@pytest.mark.parametrize("points_to", ["in.tif", "nothing.tif", "out.tif"])
def test_links_to_an_input_or_to_nothing_are_refused(cli, raster, points_to):
    Path("out.tif").symlink_to(points_to)
    assert "out.tif" in cli("run in.tif -o out.tif --overwrite", status=2).err


def test_overwrite_spares_a_data_file_that_is_not_the_outputs(cli, raster):
    cli("run in.tif -o cube.hdr")
    cli("run in.tif -o cube.img.hdr --overwrite --dtype float32", status=2)
    np.testing.assert_array_equal(sf.open("cube.hdr").read(), raster.read())


def test_overwrite_removes_a_sidecar_whose_image_is_gone(cli, raster):
    (stale := Path("out.tif.aux.xml")).write_text("<PAMDataset/>")
    cli("run in.tif -o out.tif --overwrite")
    assert not stale.exists()


@pytest.mark.parametrize("locked", ["old.tif", "."])
def test_a_read_only_place_is_refused_before_any_work(tmp_path, raster, monkeypatch, locked):
    raster.write(old := tmp_path / "old.tif")
    monkeypatch.setattr(os, "access", lambda path, _: path != tmp_path / locked)  # root may all
    with pytest.raises(sf.UsageError, match=r"read-only|may write in"):
        raster.write(old, overwrite=True, dry_run=True)
    with pytest.raises(sf.UsageError, match=r"read-only|may write in"):
        check_target(old, overwrite=True)


def test_a_name_that_the_system_refuses(cli, raster):
    assert "too long" in cli(f"run in.tif -o {'x' * 300}.tif", status=2).err


def test_a_small_file_that_appears_meanwhile_is_kept(tmp_path):
    def save():
        with saving(tmp_path / "a.csv", overwrite=False) as temporary:
            temporary.write_text("ours")
            (tmp_path / "a.csv").write_text("theirs")

    with pytest.raises(OutputExistsError):
        save()
    assert (tmp_path / "a.csv").read_text() == "theirs"


class Faulty(sf.Stage):
    name = "faulty"
    where: str

    def plan(self, spec):
        def fail_in(here):
            return 1 / (here != self.where)

        fail_in("plan")
        first = sf.FirstPass(lambda *_: fail_in("measure"), max, lambda _: fail_in("finish"))
        return sf.Step(spec, first)


@pytest.mark.parametrize("where", ["plan", "measure", "finish"])
def test_a_stage_that_raises_before_any_chunk_is_named(tmp_path, raster, where):
    with pytest.raises(PluginError, match=r"faulty failed.*ZeroDivisionError"):
        raster.pipe(Faulty(where=where)).write(tmp_path / "out.tif")
    assert not list(tmp_path.glob("out*"))


@pytest.mark.parametrize("damaged", [False, True])
def test_a_resumed_job_keeps_its_first_passes(tmp_path, raster, monkeypatch, damaged):
    def write(name):
        return raster.pipe(Centre()).write(tmp_path / name, dtype="uint16", chunk=16)

    write("whole.tif")
    with monkeypatch.context() as patch:
        patch.setattr("specflow.engine.staging.Staging.publish", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            write("out.tif")
    for file in (tmp_path / "out.tif.partial/passes").iterdir() if damaged else ():
        file.write_bytes(file.read_bytes()[:-30])
    scans, scan = [], passes.scan
    monkeypatch.setattr(passes, "scan", lambda *given: scans.append(scan(*given)))
    assert write("out.tif").resumed
    assert len(scans) == 2 * damaged
    np.testing.assert_array_equal(
        *(sf.open(tmp_path / name).read(decode=True) for name in ("out.tif", "whole.tif"))
    )


def test_first_passes_follow_the_resources_given(raster):
    centred = raster.pipe(Centre())
    for use in (centred.to_dask, lambda **given: centred.read((0, 0, 2, 2), **given)):
        with pytest.raises(sf.OptionError, match="memory"):
            use(memory="1KB")


def test_check_stage_takes_an_option_given_as_an_array():
    from specflow_plugins.radiometry.flat_field import FlatField

    image = np.full((4, 45, 61), 2000, np.uint16)
    check_stage(
        FlatField(dark=image // 100, white=image * 2), sf.from_array(image, capture="frame")
    )


@pytest.mark.parametrize(
    "words",
    [
        "run in.tif -o ftp://127.0.0.1/out.tif",
        "run in.tif --each -o ftp://127.0.0.1",
        "run in.tif -o /vsimem/out.tif",
        "run ftp://127.0.0.1/*.tif -o out.tif",
        "run in.tif -o out.tif ! mask --polygons ftp://127.0.0.1/a.gpkg",
        "info ftp://127.0.0.1/in.tif",
    ],
)
def test_a_url_of_another_kind_is_refused(cli, raster, words):
    assert "is a URL" in cli(words, status=2).err
    assert [path.name for path in Path().iterdir()] == ["in.tif"]


def test_a_small_output_is_refused_at_a_url(cli):
    with pytest.raises(sf.UsageError, match=r"s3://bucket/a\.csv is a URL"):
        check_target(Path("s3://bucket/a.csv"), overwrite=True)


def test_overwrite_spares_the_world_file_of_another_image(cli, raster):
    Path("x.tiff").touch()
    (world := Path("x.tfw")).write_text("1\n0\n0\n-1\n100\n200\n")
    for _ in range(2):
        cli("run in.tif -o x.tif --overwrite")
    assert (world.exists(), sf.open("x.tif").spec.transform) == (True, raster.spec.transform)
    unplaced = sf.from_array(raster.read())
    with pytest.raises(OutputExistsError, match="belongs to another image"):
        unplaced.write("x.tif", overwrite=True)
    Path("x.tiff").unlink()
    unplaced.write("x.tif", overwrite=True)
    assert not world.exists()


class Shifted(sf.Stage):
    """Moves pixels, and reads a margin around them as resampling does."""

    name = "shifted"

    def plan(self, spec):
        def reads(window):
            return window.grow(3).intersect(spec.window)

        def apply(block, window):
            part = window.within(reads(window))
            return block[:, part.rows, part.columns]

        return sf.Step(spec, apply, reads=reads, stored=True)


@pytest.mark.parametrize("chunk", [16, 64])
def test_counts_are_of_valid_pixels_each_once(tmp_path, rng, chunk):
    image = rng.integers(1, 100, size=(2, 50, 70), dtype="u2")
    image[:, :20] = 0
    masked = sf.from_array(image[:1], nodata=0).pipe("mask", above=60, invert=True)
    masked = masked.pipe("mask", above=60, invert=True)
    result = masked.pipe(Shifted()).write(tmp_path / "out.tif", chunk=chunk)
    expected = np.count_nonzero(image[0, 20:] <= 60), 30 * 70
    assert result.tallies == {
        "mask: pixels were masked": expected,
        "mask (2): pixels were masked": (0, expected[1] - expected[0]),
    }


@pytest.mark.parametrize("version", [2, 3])
def test_overwrite_spares_a_zarr_group_with_the_users_arrays(cli, raster, version):
    import zarr

    for _ in range(2):
        cli(f"run in.tif -o ours.zarr --overviews --zarr-format {version} --overwrite")
    for name in ("ours.zarr", "theirs.zarr"):
        group = zarr.open_group(name, zarr_format=version, use_consolidated=False)
        group.create_array("notes", data=np.ones(5))
        assert "will not replace it" in cli(f"run in.tif -o {name} --overwrite", status=2).err
        assert Path(name, "notes").exists()


@pytest.mark.parametrize("name", ["x.tif", "x.png", "x.hdr", "x.zarr", "x.dzi"])
def test_overwrite_spares_another_programs_file_of_the_same_format(cli, raster, name):
    if name == "x.zarr":
        raster.to_xarray().to_dataset(name="data").to_zarr(name, zarr_format=2)
    elif name == "x.dzi":
        Path(name).write_text('<Image xmlns="http://schemas.microsoft.com/deepzoom/2008"/>')
    else:
        driver = {"x.tif": "GTiff", "x.png": "PNG", "x.hdr": "ENVI"}[name]
        rasterio.shutil.copy("in.tif", name.replace(".hdr", ".img"), driver=driver)
    for flag in ("", "--overwrite"):
        assert "remove it yourself" in cli("run in.tif -o", name, flag, status=2).err
    for path in Path().glob("x.*"):
        path.rename(f"kept-{path}")
    for _ in range(2):
        cli("run in.tif --overwrite -o", name)


def test_small_outputs_replace_only_their_own_kind(tmp_path, raster):
    model = sf.train("svm", [[0.0], [1], [2], [3]], [1, 1, 2, 2], C=1, gamma=1)
    np.savez(archive := tmp_path / "mine.npz", notes=[1])
    (page := tmp_path / "mine.html").write_text("<p>Notes")
    for path, write in (
        (archive, model.save),
        (page, partial(write_report, title="", lead="", sections=[])),
        (tmp_path / "in.tif", partial(sf.write_table, header=["a"], rows=[[1]])),
    ):
        with pytest.raises(OutputExistsError, match="remove it yourself"):
            write(path, overwrite=True)
        path.unlink()
        for _ in range(2):
            write(path, overwrite=True)


def test_samples_do_not_replace_the_users_table(cli, raster):
    write_tiff("labels.tif", raster.read()[:1] % 2 + 1)
    (table := Path("plots.csv")).write_text("plot,height\n1,20\n")
    command = "sample in.tif --labels labels.tif --max-per-class 5 -o plots.csv --overwrite"
    assert "remove it yourself" in cli(command, status=2).err
    table.unlink()
    for _ in range(2):
        cli(command)
