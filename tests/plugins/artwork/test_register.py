import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import specflow as sf
from benchmarks.accuracy.artwork import cave_cube, cave_error, corner_error, slipped
from benchmarks.gantry import painting, shoot
from specflow.learning import band_order
from specflow.testing import check_stage
from specflow_plugins.artwork import Align
from specflow_plugins.artwork.alignment import Alignment, Exposure, Place
from specflow_plugins.artwork.matrices import between_centres, similarity, translation
from support import write_tiff


def texture(shape=(2, 200, 240), seed=0):
    noise = np.random.default_rng(seed).normal(size=shape)
    return (5 + ndimage.gaussian_filter(noise, (0, 1.5, 1.5))).astype(np.float32)


def register(*images, **options):
    first, *others = map(sf.from_array, images)
    return sf.register(first, others, **options)


def alignment(matrix, size):
    fixed = Exposure(name="a", bands=1, size=size)
    return Alignment((fixed, Exposure(name="b", bands=2, size=size, matrix=matrix)))


def test_exposures_of_a_real_scene_register_within_a_tenth_of_a_pixel(data):
    assert cave_error(data) < 0.1


def test_a_real_scene_registers_from_blue_to_red(data):
    cube = cave_cube(data)
    moved, truth = slipped(cube[[22]], (-10.4, 3), -0.5)
    assert corner_error(register(cube[[10]], moved), truth) < 0.6


@settings(max_examples=5)
@given(st.floats(-30, 30), st.floats(-30, 30), st.floats(-1.5, 1.5), st.floats(0.99, 1.01))
def test_motion_is_found_through_a_change_of_filter(x, y, degrees, scale):
    image = texture()
    moved, truth = slipped(np.tensordot([[3, 1], [0.2, 1]], image, 1), (x, y), degrees, scale)
    assert corner_error(register(image, moved), truth) < 0.05


def test_soft_noisy_images_are_binned_until_they_match(rng):
    image = ndimage.gaussian_filter(rng.normal(size=(1, 480, 480)), (0, 5, 5))
    moved, truth = slipped(image, (9.3, -4.4), 0.2, order=3)
    noisy = (each + rng.normal(0, 0.05, each.shape) for each in (image, moved))
    assert corner_error(register(*noisy), truth) < 0.3


def test_shear_nodata_and_blank_areas():
    image = texture((1, 300, 300))
    image[:, :90] = 5
    truth = np.linalg.inv([[1, 0.004, 2], [0, 0.997, -3], [0, 0, 1]])[:2]
    moved = ndimage.affine_transform(image[0], [[0.997, 0], [0.004, 1]], (-3, 2), mode="nearest")
    moved[200:230, 100:140] = np.nan
    assert corner_error(register(image, moved), truth) < 0.05


def test_only_tiles_of_a_huge_image_are_read():
    pattern, read = texture((1, 509, 521)), []

    class Endless(sf.Source):
        def __init__(self, shift):
            self.shift = shift
            self.spec = sf.RasterSpec(bands=(sf.Band(),), height=10**5, width=10**5, dtype="f4")

        def read(self, window):
            read.append(window.pixels)
            y, x = np.ogrid[window.rows, window.columns]
            return pattern[:, y % 509, (x - self.shift) % 521]

    found = sf.register(sf.Raster(Endless(0)), sf.Raster(Endless(11)))
    assert corner_error(found, [[1, 0, 11], [0, 1, 0]]) < 0.02
    assert sum(read) < 2 * 10**7


@pytest.mark.parametrize("other", [texture(seed=1), np.ones((2, 200, 240)), texture()[:, ::-1]])
def test_unrelated_images_are_refused(other):
    with pytest.raises(sf.InputError, match="do not line up"):
        register(texture(), other)


def test_three_exposures_are_aligned_from_the_command_line(cli, tmp_path):
    image = texture()
    shots = image, slipped(image, (4.4, -2.7), 0.4)[0], slipped(image[:1], (-3.2, 0.5), 0)[0]
    for name, pixels in zip("abc", shots, strict=True):
        sf.from_array(pixels).write(tmp_path / f"{name}.tif")
    assert "shifted 4.40,-2.70" in cli("register a.tif b.tif c.tif -o t.json").out
    cli("run a.tif b.tif c.tif --stack -o all.tif ! align --transform t.json")
    aligned = sf.open(tmp_path / "all.tif").read()
    np.testing.assert_array_equal(aligned[:2], image)
    inner = np.s_[:, 10:-10, 10:-10]
    np.testing.assert_allclose(aligned[inner], image[[0, 1, 0, 1, 0]][inner], atol=0.015)
    assert np.isnan(aligned[2, :, -3:]).all()
    assert "exists" in cli("register a.tif b.tif -o t.json", status=2).err
    assert "with --stack" in cli("run a.tif -o x.tif ! align --transform t.json", status=2).err
    (tmp_path / "t.json").write_text("{}")
    assert "not a transform" in cli("run a.tif -o x.tif ! align --transform t.json", status=2).err


@settings(max_examples=10)
@given(st.floats(-60, 60), st.floats(-5, 5), st.floats(-0.1, 0.1), st.integers(5, 40))
def test_align_gives_the_same_pixels_in_any_chunk(x, y, turn, chunk):
    transform = alignment([[1, -turn, x], [turn, 1, y]], (50, 40))
    aligned = sf.from_array(texture((3, 40, 50))).pipe("align", transform=transform)
    np.testing.assert_array_equal(aligned.read(chunk=chunk), aligned.read(aligned.spec.window))


def test_a_model_of_aligned_shots_refuses_unaligned_ones(tmp_path):
    shots = sf.open(write_tiff(tmp_path / "shots.tif", texture((3, 40, 50))))
    aligned, other = (
        shots.pipe("align", transform=alignment([[1, 0, x], [0, 1, 0]], (50, 40))) for x in (1, 2)
    )
    assert band_order(aligned.spec.signature, other.spec.signature) == [0, 1, 2]
    with pytest.raises(sf.InputError, match="align"):
        band_order(aligned.spec.signature, shots.spec.signature)


def test_align_keeps_the_contract():
    transform = alignment([[1, 0.01, 0.3], [-0.01, 1, -0.2]], (50, 40))
    check_stage(Align(transform=transform), sf.from_array(texture((3, 40, 50))))


def test_a_whole_shift_copies_pixels_and_does_not_spread_nodata():
    image = texture((2, 40, 50))
    image[:, 20, 20] = np.nan
    aligned = sf.from_array(image).pipe(
        "align", transform=alignment([[1, 0, 3], [0, 1, 0]], (50, 40))
    )
    np.testing.assert_array_equal(aligned.read()[..., :-3], image[..., 3:])


def infrared(scene, matrix, shape):
    """A coarser view in inverted tones, in which `matrix` leads from its pixels to the scene's."""
    soft = ndimage.gaussian_filter(1 - scene[:1] ** 2, (0, 1.5, 1.5))
    return next(shoot(soft, [matrix], shape))


def test_a_turned_part_at_another_scale_comes_to_lie_on_the_master(cli, tmp_path):
    scene, matrix = painting((520, 640)), translation((500, 90)) @ similarity(2.3, 92)
    tifffile.imwrite(tmp_path / "master.tif", scene[0], resolution=(600, 600))
    tifffile.imwrite(
        tmp_path / "ir.tif", infrared(scene, matrix, (150, 170)), resolution=(261, 261)
    )
    cli("register master.tif ir.tif -o t.json")
    cli("run ir.tif -o on.tif ! align --transform t.json")
    found = Align(transform=tmp_path / "t.json").transform
    assert corner_error(found, between_centres(np.linalg.inv(matrix))[:2]) < 0.1
    aligned, inner = sf.open(tmp_path / "on.tif"), np.s_[0, 120:440, 180:460]
    assert (aligned.shape, aligned.spec.resolution) == ((1, 520, 640), (600, 600))
    expected = infrared(scene, np.eye(3), (520, 640))
    assert np.abs(aligned.read() - expected)[inner].mean() < 0.01


def test_an_image_of_the_same_size_takes_the_reference_s_place_too(tmp_path):
    pixels, grid = texture((1, 200, 240)), {"crs": "EPSG:3067", "transform": (1, 0, 0, 0, -1, 200)}
    upside_down = [(274, "H", 1, 3)]
    tifffile.imwrite(tmp_path / "b.tif", pixels[0, ::-1, ::-1], extratags=upside_down)
    master, other = sf.from_array(pixels, **grid), sf.open(tmp_path / "b.tif")
    transform = sf.register(master, other)
    aligned = other.pipe("align", transform=transform)
    assert Place.of(aligned.spec) == Place.of(master.spec)
    np.testing.assert_allclose(aligned.read()[:, 9:-9, 9:-9], pixels[:, 9:-9, 9:-9], atol=0.01)
    later = sf.from_array(pixels, **grid | {"transform": (1, 0, 500, 0, -1, 200)})
    assert later.pipe("align", transform=transform).spec.transform == later.spec.transform


def test_tie_points_start_a_mirror_image_with_oblong_pixels(cli, tmp_path):
    scene = painting((400, 480))
    matrix = translation((430, 110)) @ similarity(1, 12) @ np.diag([-2, 1.5, 1])
    sf.from_array(scene).write(tmp_path / "a.tif")
    sf.from_array(infrared(scene, matrix, (150, 170))).write(tmp_path / "b.tif")
    sf.from_array(painting((150, 170), seed=1)).write(tmp_path / "x-ray.tif")
    there = np.array([[10, 12], [160, 20], [20, 140], [150, 135]])
    here = (matrix @ np.column_stack([there, np.ones(4)]).T)[:2].T.round() + np.c_[[1, -1, 0, 2]]
    truth, table = between_centres(np.linalg.inv(matrix))[:2], np.hstack([here, there]).tolist()
    ties = tmp_path / "ties.csv"
    sf.write_table(ties, ["x", "y", "other x", "other y"], table)
    assert corner_error(sf.register(tmp_path / "a.tif", tmp_path / "b.tif", ties=ties), truth) < 0.1
    assert "b.tif: mirrored" in cli("register a.tif b.tif --ties ties.csv").out
    assert "from --ties alone" in cli("register a.tif x-ray.tif --ties ties.csv").err
    assert "lie within" in cli("register b.tif a.tif --ties ties.csv", status=2).err
    ties.write_text("1,2,3,4\n")
    assert "two rows or more" in cli("register a.tif b.tif --ties ties.csv", status=2).err


def test_the_smallest_images_register():
    image = texture((1, 64, 64))
    moved, truth = slipped(image, (2.3, -1.6), 0)
    assert corner_error(register(image, moved), truth) < 0.1
