"""Stages that see all the scenes: when they measure, what they save, and what resumes."""

import numpy as np
import pytest
from affine import Affine

import specflow as sf
from clusters import local_cluster
from specflow.commands import ScenePass, reduced
from specflow.errors import PluginError
from specflow.testing import ContractError, check_scene_stage, example_scenes
from specflow.testing.shared import registered
from support import TRANSFORM, Centre, write_tiff

STATE = {}


def mean_of(scene):
    return float(np.nanmean(reduced(scene, 8).read()))


class Level(sf.SceneStage):
    """Brings each scene to the mean of all, times its own factor."""

    name = "level"
    factor: float = sf.option(1.0, "A gain.", per_capture=True)

    def plan_scenes(self, scenes, own):
        def measure(scenes):
            STATE["measured"] += 1
            return scenes.map(mean_of, scenes)

        def finish(means, index):
            gain = np.float32(own[index].factor * np.mean(means) / means[index])
            return lambda block, window: block * gain

        fit = ScenePass(measure, finish)
        return [sf.Step(scene.spec.decoded(), fit, neutral=True) for scene in scenes]


class Failing(sf.Stage):
    """Fails after some chunks."""

    name = "failing"

    def plan(self, spec):
        def apply(block, window):
            STATE["chunks"] -= 1
            if STATE["chunks"] < 0:
                raise ZeroDivisionError("on purpose")
            return block

        return sf.Step(spec.decoded(), apply)


@pytest.fixture(autouse=True)
def strips(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    STATE.update(measured=0, chunks=10**6)
    for number, value in enumerate((100, 200, 300)):
        place = TRANSFORM @ Affine.translation(40 * number, 0)
        write_tiff(f"s{number}.tif", np.full((1, 64, 64), value, np.uint16), transform=place)
    (tmp_path / "strips.csv").write_text("path,f\ns0.tif,1\ns1.tif,2\ns2.tif,3\n")
    with registered("stage", Level), registered("stage", Failing):
        yield


def corners(*files):
    return [sf.open(file).read()[0, 0, 0] for file in files]


def test_without_merge_each_scene_is_written_with_its_own_options(cli):
    cli("run --scenes strips.csv -o out ! level --factor {f}")
    assert corners("out/s0.tif", "out/s1.tif", "out/s2.tif") == [200, 400, 600]
    assert STATE["measured"] == 1
    assert str(sf.open("out/s1.tif").spec.history[-1]) == "level --factor 2.0"
    assert sf.Scenes("strips.csv").pipe("level", factor="{f}")["s2"].read()[0, 0, 0] == 600


def test_a_lone_raster_is_a_job_of_one_scene():
    assert sf.open("s1.tif").pipe(Level(factor=2)).read()[0, 0, 0] == 400


def test_mistakes_and_a_dry_run_come_before_the_measuring(cli):
    cli("run s?.tif -o out.tif --dry-run ! level ! merge")
    assert (
        "no band" in cli("run s?.tif -o out.tif ! level ! merge ! bands --select 7", status=2).err
    )
    assert STATE["measured"] == 0


def test_earlier_and_later_first_passes_are_made():
    image = sf.Scenes("s?.tif").pipe("dark-object", haze=50).pipe(Level()).merge().pipe(Centre())
    np.testing.assert_allclose(image.read(), 0, atol=1e-3)
    assert np.abs(sf.Scenes("s?.tif").pipe(Centre()).merge().read()).max() == 0


def test_a_fit_is_saved_for_the_same_scenes(cli):
    cli("run s?.tif --each -o one ! level --save fit.npz")
    cli("run s?.tif -o all.tif ! level --load fit.npz ! merge")
    assert (STATE["measured"], corners("all.tif")) == (1, [200])
    refusal = cli("run s0.tif s2.tif -o b.tif ! level --load fit.npz ! merge", status=2)
    assert "differ in their scenes" in refusal.err


@pytest.mark.parametrize("tail", ["-o out.tif ! level ! merge", "--each -o out ! level"])
def test_a_resumed_job_does_not_measure_again(cli, tail):
    line = f"run s?.tif --chunk 16 --workers 2 {tail} ! failing"
    STATE["chunks"] = 30
    cli(line, status=1)
    STATE["chunks"] = 10**6
    cli(line)
    assert STATE["measured"] == 1


def test_a_change_to_any_scene_starts_every_scene_again(cli):
    line = "run s?.tif --each -o out --chunk 16 --workers 1 --overwrite ! level ! failing"
    STATE["chunks"] = 20
    cli(line, status=1)
    write_tiff("s2.tif", np.full((1, 64, 64), 600, np.uint16))
    STATE["chunks"] = 10**6
    cli(line)
    assert all((sf.open(f"out/s{number}.tif").read() == 300).all() for number in range(3))


def test_no_scene_is_overwritten_by_the_merged_image(cli):
    assert "input" in cli("run s?.tif -o s1.tif --overwrite ! merge", status=2).err


def test_a_table_of_scenes_given_as_the_input_names_the_remedy(cli):
    sf.write_table("rows.csv", ["a", "b"], [[1, 2]])
    assert "--scenes" in cli("run rows.csv -o out.csv ! merge", status=2).err


def test_a_stage_hands_on_another_history():
    wanted = sf.open("s0.tif").pipe("radiance", gain=2).spec.history

    class Like(sf.SceneStage):
        name = "like"

        def plan_scenes(self, scenes, own):
            specs = (scene.spec.decoded().replace(history=wanted) for scene in scenes)
            return [sf.Step(spec, lambda block, window: block, neutral=True) for spec in specs]

    history = sf.Scenes("s?.tif").pipe(Like()).merge().spec.history
    assert [(each.name, each.key) for each in history] == [
        ("radiance", wanted[0].key),
        ("like", None),
        ("merge", None),
    ]
    with pytest.raises(sf.OptionError, match="measures nothing"):
        sf.Scenes("s?.tif").pipe(Like(save="fit.npz"))


def test_overlaps_are_found_without_reading():
    first, second = sf.Scenes("s?.tif").overlaps()
    assert first == (0, 1, sf.Window(0, 40, 64, 24), sf.Window(0, 0, 64, 24))
    assert second[:2] == (1, 2)


def test_a_reduced_copy_holds_the_block_means_in_their_place(rng):
    image = rng.random((2, 700, 900)).astype(np.float32)
    image[:, 10:16, 20:27] = image[0, 30, 30] = np.nan
    raster = sf.from_array(image, transform=TRANSFORM)
    small = reduced(raster, 7, sf.Window(10, 20, 686, 875))
    expected = np.nanmean(image[:, 10:696, 20:895].reshape(2, 98, 7, 125, 7), axis=(2, 4))
    expected[:, 0, 0] = np.nan
    np.testing.assert_allclose(small.read(), expected, rtol=1e-5)
    assert small.spec.transform == TRANSFORM @ Affine.translation(20, 10) @ Affine.scale(7)


def test_the_check_passes_a_sound_stage_and_fails_a_forgetful_one():
    check_scene_stage(Level())

    class Forgetful(sf.SceneStage):
        """Keeps what it finds to itself."""

        name = "forgetful"

        def plan_scenes(self, scenes, own):
            found = [1.0]
            fit = ScenePass(
                lambda scenes: found.append(2.0), lambda _, n: lambda block, at: block * found[-1]
            )
            return [sf.Step(scene.spec.decoded(), fit) for scene in scenes]

    with pytest.raises(ContractError, match="all that it finds"):
        check_scene_stage(Forgetful())


def test_a_fit_that_fails_is_tried_once_in_a_batch():
    class Unsound(Level):
        def plan_scenes(self, scenes, own):
            fit = ScenePass(
                lambda scenes: STATE.update(measured=STATE["measured"] + 1) or 1 / 0, None
            )
            return [sf.Step(scene.spec.decoded(), fit) for scene in scenes]

    for scene in example_scenes().pipe(Unsound()):
        with pytest.raises(PluginError, match="level failed to measure"):
            scene.read()
    assert STATE["measured"] == 1


@pytest.mark.slow
def test_a_cluster_measures_and_merges_as_threads_do(tmp_path):
    scenes = example_scenes()
    with local_cluster(tmp_path) as cluster:
        image = scenes.pipe("balance").merge()
        image.write("out.tif", scheduler=cluster.client, chunk=32)
    np.testing.assert_array_equal(sf.open("out.tif").read(), scenes.pipe("balance").merge().read())
