"""The command line, from training to a map, and its refusals."""

import json
import subprocess
import sys

import numpy as np
import pytest

import specflow as sf
from support import write_tiff

SVM = "--kernel gaussian --C 10 --gamma 1"


@pytest.fixture
def scene(tmp_path, rng):
    labels = np.repeat(np.arange(3, dtype=np.uint8), 10)[None, :, None].repeat(20, axis=2)
    image = (1000 + 500 * np.eye(4)[labels[0]].transpose(2, 0, 1)) + rng.normal(0, 20, (4, 30, 20))
    write_tiff(tmp_path / "in.tif", image.astype(np.uint16))
    write_tiff(tmp_path / "labels.tif", labels)
    return image.astype(np.uint16), labels


def test_train_run_evaluate_and_info(cli, scene, tmp_path):
    trained = cli(f"train svm in.tif --labels labels.tif {SVM} -o m.npz --json --report r.html")
    assert json.loads(trained.out)["accuracy"] == 1
    cli("run in.tif -o map.tif ! predict --model m.npz")
    np.testing.assert_array_equal(sf.open(tmp_path / "map.tif").read(), scene[1])
    found = json.loads(cli("info map.tif --json").out)
    assert (found["nodata"], found["history"]) == (255, ["predict --model m.npz"])
    assert json.loads(cli("evaluate m.npz in.tif --labels labels.tif --json").out)["accuracy"] == 1
    assert "support vectors" in cli("info m.npz").out


def test_named_bands_in_another_order_are_reordered(cli, scene, tmp_path):
    cli(f"train svm in.tif --bands a,b,c,d --labels labels.tif {SVM} --folds 0 -o m.npz")
    write_tiff(tmp_path / "turned.tif", scene[0][::-1])
    cli("run turned.tif --bands d,c,b,a -o map.tif ! predict --model m.npz")
    np.testing.assert_array_equal(sf.open(tmp_path / "map.tif").read(), scene[1])
    refused = cli("run in.tif --bands a,b,c,x -o other.tif ! predict --model m.npz", status=2)
    assert "model: 4 bands (a, b, c, d)\n  input: 4 bands (a, b, c, x)" in refused.err


def test_a_model_asks_for_the_stages_it_was_trained_after(cli, scene):
    linearize = "! linearize --white 4095 --gamma"
    cli(f"train svm in.tif --labels labels.tif {SVM} --folds 0 -o m.npz {linearize} 2.2")
    assert "input: none" in cli("run in.tif -o a.tif ! predict --model m.npz", status=2).err
    cli(f"run in.tif -o a.tif {linearize} 1.8 ! predict --model m.npz", status=2)
    cli(f"run in.tif -o linear.zarr {linearize} 2.2")
    cli("run linear.zarr -o a.tif ! predict --model m.npz")


def test_training_from_a_table(cli, tmp_path, rng):
    rows = [f"{a:.3f},{b:.3f},{'pine' if a > 0.5 else 'birch'}" for a, b in rng.random((60, 2))]
    (tmp_path / "t.csv").write_text("\n".join(["red,nir,species", *rows]))
    cli(f"train svm t.csv --field species {SVM} -o m.npz")
    assert sf.load_model(tmp_path / "m.npz").predict([[0.9, 0.5]]).tolist() == ["pine"]


def test_a_dry_run_writes_nothing(cli, scene, tmp_path):
    before = set(tmp_path.iterdir())
    plan = json.loads(cli("run in.tif -o out.zarr --chunk 10 --dry-run --json").out)
    assert (plan["chunks"], plan["bytes"]) == (6, scene[0].nbytes)
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run nothing.tif -o out.tif", "nothing.tif does not exist"),
        ("run cut.tif -o out.tif", "cut.tif is truncated"),
        ("run in.tif --bands a,b -o out.tif", "--bands gives 2 bands, but the input has 4"),
        ("run labels.tif -o out.tif ! predict --model m.npz", "model: 4 bands"),
        ("run in.tif -o out.tif ! predict --model in.tif", "in.tif is not a specflow model"),
        ("run in.tif -o out.tif ! linearise", "did you mean linearize?"),
        ("run in.tif -o out.tif ! linearize --gama 2", "--gama"),
        ("run in.tif -o out.tif ! linearize --gamma x", "--gamma cannot be 'x'"),
        ("run in.tif -o out.tif ! predict", "--model is required"),
        ("run in.tif -o out.tif !", "must follow each `!`"),
        ("run in.tif -o out.tif --fast", "--fast"),
        ("run in.tif -o out.tif -o again.tif", "given 2 times"),
        ("run in.tif -o out.tif --zarr-format 3", "does not apply to a GeoTIFF"),
        ("run in.tif -o out.xyz", "cannot tell a format"),
        ("run in.tif -o labels.tif", "name another output"),
        ("run in.tif -o in.tif --overwrite", "would replace the input"),
        ("run in.tif labels.tif -o out.tif", "--stack"),
        ("train svn in.tif", "did you mean svm?"),
        ("train svm in.tif --labels labels.tif -o m.npz", "m.npz exists"),
    ],
)
def test_mistakes_get_one_message_and_change_nothing(cli, scene, tmp_path, command, message):
    (tmp_path / "cut.tif").write_bytes((tmp_path / "in.tif").read_bytes()[:-100])
    sf.train("svm", np.eye(4), [0, 1, 0, 1], kernel="gaussian", C=1, gamma=1).save("m.npz")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    refused = cli(command, status=2)
    assert message in refused.err
    assert (refused.err.count("error:"), refused.out) == (1, "")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_everything_installed_has_help(cli):
    for name in sf.installed.stages.names():
        assert name in cli("stages").out
        assert f"Usage: ! {name}" in cli(f"run ! {name} --help").out
    for name in sf.installed.estimators.names():
        assert "--output" in cli(f"train {name} --help").out
    for name in sf.installed.commands.names():
        assert "--json" in cli(f"{name} --help").out
    assert "BROKEN" not in cli("plugins").out


def test_loading_every_plugin_imports_nothing_heavy():
    script = "import sys, specflow.cli; specflow.cli.main(['plugins']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    loaded = loaded.splitlines()[-1]
    assert "specflow_plugins.formats" in loaded.split()
    heavy = {"numba", "scipy", "sklearn", "rasterio", "zarr", "dask", "matplotlib", "colour"}
    assert not (heavy | {"shapely", "pyogrio", "tifffile", "PIL"}) & set(loaded.split())
