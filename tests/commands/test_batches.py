"""`run --each`, `run --scenes` and `info`."""

import json
from dataclasses import replace

import numpy as np
import pytest

import specflow as sf
from specflow.commands import SceneOptions, batch
from specflow.pipeline.calls import StageCall
from specflow.spectra import load_sensor
from specflow.tables import read_table
from support import write_tiff


@pytest.fixture
def scenes(tmp_path):
    (folder := tmp_path / "in").mkdir()
    for value, name in enumerate("abc", start=1):
        write_tiff(folder / f"{name}.tif", np.full((2, 4, 4), value, np.uint16))
    return folder


def statuses(finished):
    return [scene["status"] for scene in json.loads(finished.out)["scenes"]]


def test_a_bad_scene_stops_no_other_and_a_rerun_does_only_it(cli, scenes, tmp_path):
    sound = (scenes / "b.tif").read_bytes()
    (scenes / "b.tif").write_bytes(sound[:50])
    line = "run in/*.tif --each -o out --format zarr --json"
    finished = cli(line, status=2)
    assert statuses(finished) == ["written", "failed", "written"]
    assert "b.tif" in finished.err
    (scenes / "b.tif").write_bytes(sound)
    assert statuses(cli(line)) == ["kept", "written", "kept"]
    outputs = sorted((tmp_path / "out").iterdir())
    assert [sf.open(path).read().max() for path in outputs] == [1, 2, 3]
    assert "--overwrite" in cli(line, status=2).err


def test_an_interrupted_batch_goes_on_unless_the_job_changed(cli, scenes, monkeypatch):
    def write_until_c(recipe, target, *rest, write=batch.write):
        if target.stem == "c":
            raise KeyboardInterrupt
        return write(recipe, target, *rest)

    line = "run in/*.tif --each -o out --json"
    with monkeypatch.context() as patch:
        patch.setattr(batch, "write", write_until_c)
        cli(line, status=130)
    assert statuses(cli(line, "--nodata 9 --dry-run", status=2)) == ["failed", "failed", "planned"]
    assert statuses(cli(line)) == ["kept", "kept", "written"]


@pytest.mark.parametrize(
    "table",
    [
        'path,name,bands,nodata,g\na.tif,one,"x,y",1,2.5\nb.tif,,"y,x",,3\n',
        "\ufeffFlight 7\r\nPath;Name;Bands;NoData;G\r\n.\\a.tif;one;x,y;1;2,5\r\nb.tif;;y,x;;3\r\n",
    ],
)
def test_a_scenes_file_describes_each_scene_and_fills_options(cli, scenes, tmp_path, table):
    (scenes / "list.csv").write_bytes(table.encode())
    cli("run --scenes in/list.csv --nodata 7 --white-level 4 -o out ! linearize --gamma {g}")
    one, two = sf.open(tmp_path / "out/one.tif"), sf.open(tmp_path / "out/b.tif")
    assert (one.spec.band_names, two.spec.band_names) == (("x", "y"), ("y", "x"))
    assert np.isnan(one.read()).all()
    assert "--gamma 2.5" in str(one.spec.history[0])
    np.testing.assert_allclose(two.read(), 0.5**3)


def test_a_row_may_name_several_files_and_files_beside_the_table(scenes):
    rows = "path,stack,dark\n[ab].tif,yes,c.tif\nc.tif; a.tif,yes,\n*.tif,,\n,,x\n"
    (scenes / "list.csv").write_text(rows)
    pattern, listed, unsaid, empty = SceneOptions(scenes=scenes / "list.csv").list_scenes()
    assert (pattern.name, pattern.columns["dark"]) == ("in", str(scenes / "c.tif"))
    assert pattern.open().read()[::2, 0, 0].tolist() == [1, 2]
    assert listed.open().read()[::2, 0, 0].tolist() == [3, 1]
    with pytest.raises(sf.OptionError, match="`mosaic`"):
        unsaid.open()
    with pytest.raises(sf.InputError, match="no path"):
        empty.open()


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a.tif,x\nb.tif,X", "both be written"),
        ("a.tif,../x", "cannot name a file"),
        ("a.tif,b\nb.tif,z", "would replace an input"),
    ],
)
def test_dangerous_names_are_refused_before_any_work(cli, scenes, rows, cause):
    (scenes / "list.csv").write_text(f"path,name\n{rows}\n")
    before = {path: path.read_bytes() for path in scenes.iterdir()}
    assert cause in cli("run --scenes in/list.csv -o in --overwrite", status=2).err
    assert {path: path.read_bytes() for path in scenes.iterdir()} == before


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("in/*.tif -o out.tif", "--stack"),
        ("in/*.tif --each -o out.tif", "--format tif, or add `! merge`"),
        ("in/*.tif --each -o out --format tff", "did you mean"),
        ("in/*.tif --each --mosaic -o out", "--scenes"),
        ("in/*.tif --stack --mosaic -o out.tif", "exclude"),
        ("in/*.png --each -o out", "no file matches"),
        ("in --mosaic -o out.tif", "is a folder"),
        ("in/a.tif --format zarr -o out.tif", "--each"),
    ],
)
def test_mistakes_name_their_remedy(cli, scenes, line, remedy):
    assert remedy in cli("run", line, status=2).err


def test_python_runs_a_batch(scenes, tmp_path):
    stages = (StageCall("linearize", {"gamma": 1, "white": 255}),)
    done = sf.run(scenes / "*.tif", each=True, output=tmp_path / "out", stages=stages)
    assert [scene.output.name for scene in done.scenes] == ["a.tif", "b.tif", "c.tif"]
    assert not done.failed


def test_run_takes_a_table(cli, tmp_path):
    (tmp_path / "a.csv").write_text("id,red,nir\np,1,2\nq,3,4\n")
    assert "table" in cli("run a.csv -o b.csv --dtype uint8", status=2).err
    cli("run a.csv -o b.csv --white-level 4 ! linearize --gamma 2")
    table = read_table(tmp_path / "b.csv")
    assert table.numbers([table.index("nir")]).ravel().tolist() == [0.25, 1]


def test_a_sensor_does_not_make_an_orthophoto_a_line_scan(scenes):
    facts = {"bands": "red,nir", "sensor": replace(load_sensor("ads40"), capture="line")}
    assert sf.open(scenes / "a.tif", **facts).spec.capture is None
    assert sf.from_array(np.ones((2, 3, 3)), **facts).spec.capture == "line"


def test_info_describes_spectra_of_every_kind(cli, data):
    kinds = ("charts/*.cie", "charts/*.cxf", "spectra/Munsell1269.dat", "sensors/sonydxc930.csv")
    for pattern in kinds:
        found = json.loads(cli("info --json", next(data.glob(pattern))).out)
        assert found["kind"] == "spectra"
        assert 300 < found["wavelengths"][0] <= 400


@pytest.mark.parametrize("name", ["average", "alpha"])
def test_an_option_for_files_is_not_ignored_on_standard_input(tmp_path, name):
    with pytest.raises(sf.OptionError, match=f"`{name}` is for files"):
        sf.run("-", output=tmp_path / "a.zarr", line_width=3, line_bands=2, **{name: True})
