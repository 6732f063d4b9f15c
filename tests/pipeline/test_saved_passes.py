"""`--save` and `--load`, which every stage with a first pass takes."""

import json
from pathlib import Path

import numpy as np
import pytest

import specflow as sf
from specflow.raster import ControlPoint, GroundControl
from support import Centre, write_tiff


@pytest.fixture
def image(cli, rng):
    pixels = rng.integers(500, 3000, size=(2, 40, 48), dtype="u2")
    pixels[:, 20:] += 700
    pixels[:, 2:9, 2:9], pixels[:, 2:9, 30:37] = 600, 2500
    write_tiff("in.tif", pixels)
    write_tiff("part.tif", pixels[:, 25:])
    return pixels


@pytest.mark.parametrize(
    "stage",
    [
        "dark-object",
        "cross-track",
        "destripe",
        "normalize --at 33,5 --radius 2",
        "empirical-line --at 5,5,33,5 --radius 2 --reflectance 0.05,0.5",
    ],
)
def test_a_loaded_pass_treats_a_part_or_a_stream_as_it_did_the_whole(cli, image, stage):
    cli(f"run in.tif --capture line -o whole.tif ! {stage} --save pass.npz")
    cli(f"run part.tif --capture line -o out.tif ! {stage} --load pass.npz")
    expected = sf.open("whole.tif").read()
    np.testing.assert_array_equal(sf.open("out.tif").read(), expected[:, 25:])
    name, *words = stage.split()
    options = {flag[2:]: value for flag, value in zip(words[::2], words[1::2], strict=True)}
    stream = sf.from_lines(image.transpose(1, 0, 2)).pipe(name, load="pass.npz", **options)
    stream.write("live.zarr")
    np.testing.assert_array_equal(sf.open("live.zarr").read(), expected)


def test_two_stages_that_share_a_pass_each_save_their_own(cli, image):
    chain = "! dark-object --{0} haze.npz ! cross-track --{0} columns.npz"
    cli("run in.tif --capture line -o whole.tif", chain.format("save"))
    cli("run part.tif --capture line -o out.tif", chain.format("load"))
    np.testing.assert_array_equal(sf.open("out.tif").read(), sf.open("whole.tif").read()[:, 25:])


def test_a_model_follows_a_plugins_loaded_pass_on_another_extent(image):
    whole = sf.open("in.tif").pipe(Centre(save="mean.npz"))
    write_tiff("labels.tif", (image[:1] > 1800).astype("u1") + 1)
    model = sf.train("svm", sf.sample(whole, labels="labels.tif"), C=1, gamma=1, folds=0)
    part = sf.open("part.tif").pipe(Centre(load="mean.npz"))
    mean = image.mean(axis=(1, 2), keepdims=True)
    np.testing.assert_allclose(part.read(), image[:, 25:] - mean, atol=0.01)
    np.testing.assert_array_equal(
        part.pipe("predict", model=model).read(), whole.pipe("predict", model=model).read()[:, 25:]
    )
    sf.open("part.tif").pipe(Centre(save="other.npz")).read()
    with pytest.raises(sf.InputError, match="measures its whole input"):
        sf.open("part.tif").pipe(Centre(load="other.npz")).pipe("predict", model=model)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("! destripe --load pass.npz", "differ in their stage"),
        ("! cross-track --mode offset --load pass.npz", "differ in their options"),
        ("--bands a,b ! cross-track --load pass.npz", "differ in their bands"),
        ("! dark-object ! cross-track --load pass.npz", "earlier stages"),
        ("! crop --columns 8: ! cross-track --load pass.npz", "40 wide"),
        ("! cross-track --load in.tif", "not a file that --save wrote"),
        ("! cross-track --save in.tif", "not a saved first pass"),
        ("! cross-track --save pass.npz", "holds another first pass"),
        ("! cross-track --save a.npz --load pass.npz", "exclude each other"),
        ("! smooth --save a.npz", "makes no first pass"),
    ],
)
def test_refusals(cli, image, words, message):
    for name in ("whole.tif", "again.tif"):
        cli(f"run in.tif --capture line -o {name} ! cross-track --save pass.npz")
    assert message in cli(f"run part.tif --capture line -o out.tif {words}", status=2).err


def test_overwrite_replaces_a_saved_pass_but_a_batch_needs_one_for_each_scene(cli, image):
    cli("run in.tif -o out.tif ! dark-object --save pass.npz")
    before = sf.open("in.tif").pipe("dark-object", load="pass.npz").fingerprint()
    cli("run part.tif -o out.tif --overwrite ! dark-object --save pass.npz")
    assert sf.open("in.tif").pipe("dark-object", load="pass.npz").fingerprint() != before
    batch = "run in.tif part.tif --each -o folder --overwrite ! dark-object --save"
    assert "{name}" in cli(batch, "pass.npz", status=2).out
    cli(batch, "{name}.npz")
    assert Path("in.npz").exists() & Path("part.npz").exists()


def test_a_file_cannot_name_a_class_from_elsewhere(cli, image):
    cli("run in.tif -o out.tif ! dark-object --save pass.npz")
    with np.load("pass.npz") as arrays:
        manifest = json.loads(arrays["manifest"].tobytes())
    manifest["statistic"] = ["pathlib:Path", ["x"]]
    np.savez("pass.npz", manifest=np.frombuffer(json.dumps(manifest).encode(), np.uint8))
    assert "damaged" in cli("run in.tif -o b.tif ! dark-object --load pass.npz", status=2).err


def test_an_image_of_another_size_keeps_its_control_points(image):
    sf.open("in.tif").pipe("dark-object", save="haze.npz").read()
    source = sf.from_array(image[:, 25:]).recipe.source
    points = GroundControl((ControlPoint(0, 0, 25.0, 61.0, 0.0),), None)
    source.spec = source.spec.replace(gcps=points)
    assert sf.Raster(source).pipe("dark-object", load="haze.npz").spec.gcps == points
