import numpy as np
import pytest
import tifffile

import specflow as sf
from benchmarks.gantry import painting, placement_error, places, shoot
from specflow_plugins.artwork import seams

SHAPE = 130, 160
pytestmark = pytest.mark.filterwarnings("ignore:stitch. .* frames placed")


@pytest.fixture(scope="module")
def scene():
    return painting((400, 480))


def weave(shape):
    y, x = np.indices(shape)
    return 1 + 0.3 * np.sin(2 * np.pi * x / 7.3) * np.sin(2 * np.pi * y / 8.1)


def stitched(frames, **options):
    scenes = sf.Scenes([sf.from_array(frame) for frame in frames]).pipe("stitch", **options)
    return np.array([np.reshape(frame.spec.transform, (3, 3)) for frame in scenes])


def write(folder, frames):
    folder.mkdir()
    for number, frame in enumerate(frames):
        tifffile.imwrite(folder / f"{folder.name}{number}.tif", frame[0], resolution=(600, 600))


@pytest.mark.parametrize(("degrees", "overlap"), [(0, 0.13), (2.5, 0.25)])
def test_frames_in_any_order_are_placed_within_a_tenth_of_a_pixel(scene, rng, degrees, overlap):
    truth = rng.permutation(places(3, 3, SHAPE, overlap, error=1, degrees=degrees))
    frames = [frame * rng.uniform(0.9, 1.1) for frame in shoot(scene, truth, SHAPE)]
    found = stitched(frames)
    assert placement_error(found, truth, SHAPE) < 0.1
    assert (found[:, :2, :2] == np.eye(2)).all() == (not degrees)
    np.testing.assert_allclose(stitched(frames[::-1])[::-1], found, atol=0.05)


def test_large_frames_are_matched_on_thumbnails_and_then_in_full():
    shape = 520, 540
    truth = places(2, 1, shape, overlap=0.1)
    truth[1, 1, 1] = 1.004
    frames = list(shoot(painting((550, 1060)), truth, shape))
    frames[0][:, ::37, ::41] = np.nan
    assert placement_error(stitched(frames, motion="affine"), truth, shape) < 1.5
    gap = np.linalg.solve(*stitched(frames, motion="affine")) - np.linalg.solve(*truth)
    assert np.abs(gap @ [[25, 25], [0, 520], [1, 1]]).max() < 0.05


def test_swaths_with_the_same_stripes(scene, rng):
    shape = 370, 120
    truth, stripes = places(4, 1, shape), rng.normal(1, 0.05, shape[1])
    frames = [frame * stripes for frame in shoot(scene, truth, shape)]
    assert placement_error(stitched(frames), truth, shape) < 0.2


def test_a_faint_picture_on_a_strong_weave(scene):
    truth = places(3, 2, SHAPE, overlap=0.25)
    frames = shoot((0.5 + 0.1 * scene) * weave(scene.shape[1:]), truth, SHAPE)
    assert placement_error(stitched(frames), truth, SHAPE) < 0.1


@pytest.mark.parametrize("kind", ["blank", "canvas", "wallpaper", "dust"])
def test_frames_that_show_no_one_place_are_refused(scene, kind):
    surfaces = {"canvas": weave(scene.shape[1:]), "wallpaper": np.tile(scene[0, :50, :60], (8, 8))}
    surface = surfaces.get(kind, np.ones(scene.shape[1:]))
    frames = shoot(surface[None], places(2, 2, SHAPE, overlap=0.3), SHAPE)
    dust = scene[:, : SHAPE[0], : SHAPE[1]] if kind == "dust" else 1
    with pytest.raises(sf.InputError, match="cannot place"):
        stitched([frame * dust for frame in frames])


def test_a_frame_that_fits_in_two_places_is_not_placed(scene):
    frames = list(shoot(scene, places(3, 2, SHAPE, overlap=0.2), SHAPE))
    stray = painting(SHAPE, seed=5)
    stray[:, :, :30], stray[:, :, -30:] = frames[2][:, :, -30:], frames[3][:, :, :30]
    with pytest.raises(sf.InputError, match=r"cannot place \D*7 with"):
        stitched([*frames, stray])


def test_a_frame_of_another_painting_is_named(cli, tmp_path, scene):
    frames = shoot(scene, places(2, 2, SHAPE), SHAPE)
    write(tmp_path / "f", [*frames, painting(SHAPE, seed=1)])
    line = "run f/*.tif --each -o m.tif ! stitch --report r.html ! merge"
    assert "cannot place f4 with" in cli(line, status=2).err
    assert "Not placed" in (tmp_path / "r.html").read_text()
    assert not (tmp_path / "m.tif").exists()


@pytest.mark.parametrize("hint", ["--grid 3x3", "--x {x} --y {y}"])
def test_a_blank_frame_goes_where_the_hint_says_only_if_asked(cli, tmp_path, scene, hint):
    truth = places(3, 3, SHAPE, overlap=0.2, error=0.3)[[0, 1, 2, 5, 4, 3, 6, 7, 8]]
    frames = list(shoot(scene, truth, SHAPE))
    frames[4][:] = 0.5
    write(tmp_path / "f", frames)
    rows = [(f"f/f{n}.tif", -m[1, 2] / 24, m[0, 2] / 24) for n, m in enumerate(truth)]
    sf.write_table(tmp_path / "stops.csv", ["path", "x", "y"], rows)
    line = f"run --scenes stops.csv -o placed ! stitch {hint}"
    assert "add --trust-hint" in cli(line, status=2).err
    assert "f4 placed by the hint alone" in cli(f"{line} --trust-hint").err
    placed = [sf.open(tmp_path / f"placed/f{n}.tif").spec.transform for n in range(9)]
    found = [np.reshape(each or np.eye(3), (3, 3)) for each in placed]
    assert placement_error(found, truth, SHAPE) < 0.6


def test_a_layout_carries_over_to_another_light(cli, tmp_path, scene):
    truth = places(2, 2, SHAPE)
    truth[:, :2, 2] += 12 - truth[0, :2, 2]
    write(tmp_path / "day", shoot(scene, truth, SHAPE))
    write(tmp_path / "lamp", shoot(1 - scene, truth, SHAPE))
    done = cli("run day/*.tif --each -o day.tif ! stitch --save l.npz --report r.html ! merge")
    assert "4 frames placed by shift from 4 seams" in done.err
    assert "day0 and day1" in (tmp_path / "r.html").read_text()
    cli("run lamp/*.tif --each -o lamp.tif ! stitch --load l.npz ! merge")
    day, lamp = (sf.open(tmp_path / f"{name}.tif") for name in ("day", "lamp"))
    assert day.spec.resolution == (600, 600)
    assert "report" not in day.spec.history[-2].options
    assert np.nanmean(np.abs(day.read() + lamp.read() - 1)) < 0.005
    left, top = (round(12 + day.spec.transform[i]) if day.spec.transform else 12 for i in (2, 5))
    one_shot = scene[:, top : top + day.spec.height, left : left + day.spec.width]
    assert np.nanmean(np.abs(day.read() - one_shot)) < 0.01
    few = "run lamp/lamp0.tif lamp/lamp1.tif --each -o x.tif ! stitch --load l.npz ! merge"
    assert "of 4 frames, not 2" in cli(few, status=2).err
    gaps = np.isnan(day.read()[0])
    assert not gaps.all(axis=0).any()
    assert not gaps.all(axis=1).any()
    (tmp_path / "day/day1.tif").rename(tmp_path / "day/retake.tif")
    retaken = "--each -o x.tif ! stitch --load l.npz ! merge"
    assert "in the place of day1" in cli(f"run day/*.tif {retaken}", status=2).err
    cli(f"run day/day0.tif day/retake.tif day/day2.tif day/day3.tif {retaken}")
    np.testing.assert_array_equal(sf.open(tmp_path / "x.tif").read(), day.read())


@pytest.mark.parametrize("suffix", ["tif", "zarr", "hdr"])
def test_frames_and_masters_at_the_origin_keep_their_place(cli, tmp_path, scene, suffix):
    write(tmp_path / "day", [scene[None, 0, :130, x : x + 160] for x in (0, 120)])
    cli(f"run day/*.tif --each -o placed --format {suffix} ! stitch")
    cli(f"run placed/*.{suffix} --each -o master.{suffix} ! merge")
    cli(f"run day/*.tif --each -o again.tif ! stitch ! merge --like master.{suffix}")
    found = sf.open(tmp_path / "again.tif").read()[0]
    np.testing.assert_allclose(found, scene[0, :130, :280], atol=0.005)


def test_few_pairs_are_compared_at_full_cost(monkeypatch, rng):
    shape, searched, search = (96, 96), [], seams._search
    truth = rng.permutation(places(6, 5, shape, overlap=0.25, error=1))
    monkeypatch.setattr(seams, "_search", lambda *args: searched.append(1) or search(*args))
    found = stitched(shoot(painting((420, 490)), truth, shape))
    assert placement_error(found, truth, shape) < 0.1
    assert len(searched) < 4 * len(truth)


@pytest.mark.parametrize(("name", "most"), [("underdrawing", 0.6), ("map", 3)])
def test_real_frames_meet_at_their_tie_points(data, name, most):
    from benchmarks.accuracy.stitching import tie_error

    assert tie_error(data / "stitching" / name) < most
