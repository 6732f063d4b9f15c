"""Full scale, tone and saturation, from a file to a master."""

import imagecodecs
import numpy as np
import pytest
import rasterio
import tifffile
from scipy import ndimage

import specflow as sf
from specflow.raster import bands_at, bands_named

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

SRGB = imagecodecs.cms_profile("srgb")
MID_GREY = 116 * (((0.5 + 0.055) / 1.055) ** 2.4) ** (1 / 3) - 16
GLINT, HOLE = (slice(None), 4, 5), (slice(None), 9, 9)


def picture(path, array, **tags):
    tifffile.imwrite(path, np.moveaxis(array, 0, -1), photometric="rgb", **tags)
    return path


@pytest.mark.parametrize(
    ("opening", "stages"),
    [
        ("grey.tif", "! smooth"),
        ("grey.tif", "! mask --below 1"),
        ("grey.tif grey.tif --average", ""),
        ("alpha.tif --alpha", ""),
        ("masked.tif", ""),
        ("floats.tif", ""),
        ("foreign.tif --full-scale 65535", ""),
    ],
)
def test_mid_grey_stays_mid_grey_as_floats(cli, opening, stages):
    grey = np.full((3, 8, 8), 32768, np.uint16)
    for name in ("grey.tif", "masked.tif"):
        picture(name, grey, iccprofile=SRGB)
    picture("foreign.tif", grey.astype(np.float32), iccprofile=SRGB)
    opaque = np.concatenate([grey, np.full_like(grey[:1], 65535)])
    picture("alpha.tif", opaque, iccprofile=SRGB, extrasamples=["unassalpha"])
    with rasterio.open("masked.tif", "r+") as dataset:
        dataset.write_mask(np.full((8, 8), 255, np.uint8))
    cli("run grey.tif -o floats.tif --dtype float32")
    cli(f"run {opening} -o lab.tif {stages} ! render --space lab")
    np.testing.assert_allclose(sf.open("lab.tif").read()[0], MID_GREY, atol=0.02)


def test_codes_in_floats_need_their_full_scale(cli):
    picture("foreign.tif", np.full((3, 8, 8), 32768, np.float32), iccprofile=SRGB)
    assert "--full-scale 65535" in cli("run foreign.tif -o m.tif ! render", status=2).err


@pytest.fixture(scope="module")
def model():
    camera = np.random.default_rng(0).uniform(0.05, 0.9, (30, 3))
    return sf.train("color-matrix", camera, camera, terms="linear")


@pytest.fixture
def shot(rng):
    """Reflectance from counts with a glint, one pixel clipped in green alone, and a hole."""
    counts = rng.integers(9000, 40000, (3, 16, 16)).astype(np.uint16)
    counts[GLINT], counts[1, 2, 2], counts[HOLE] = 65535, 65535, 0
    return sf.from_array(counts, nodata=0, capture="frame").pipe("flat-field", white=50000)


@pytest.mark.parametrize(
    "between",
    [None, ("f.tif", None), ("f.hdr", None), ("f.zarr", "float64"), ("i.tif", "uint16")],
)
def test_a_glint_is_white_in_the_master(tmp_path, shot, model, between):
    def through_a_file(raster, prefix):
        if between is None:
            return raster
        raster.write(path := tmp_path / f"{prefix}{between[0]}", dtype=between[1])
        return sf.open(path)

    reflectance = through_a_file(shot, "a").pipe("smooth")
    xyz = through_a_file(reflectance.pipe("predict", model=model, trust_input=True), "b")
    result = xyz.pipe("render").write(tmp_path / "master.tif")
    master = sf.open(tmp_path / "master.tif")
    codes = master.read()
    assert (codes[GLINT] == 65535).all()
    assert (codes[:, 2, 2] == 65535).all()
    assert (codes[HOLE] == master.spec.nodata).all()
    assert result.tallies["render: pixels were saturated, and are shown as white"][0] == 2
    labels = sf.from_array(np.tile(np.uint8([1, 2]), (16, 8)))
    for raster in (reflectance, xyz, xyz.pipe("render", space="lab")):
        assert len(sf.sample(raster, labels=labels)) == 16 * 16 - 3


def test_a_glint_is_counted_and_has_no_class(tmp_path, shot, rng):
    tallies = shot.write(tmp_path / "r.tif").tallies
    assert tallies["flat-field: cells were saturated"][0] == 4
    values = rng.uniform(size=(20, 3))
    model = sf.train("svm", values, 1 + (values[:, 0] > 0.5), C=1, gamma=1)
    classes = shot.pipe("predict", model=model, trust_input=True)
    assert classes.read()[GLINT] == classes.spec.nodata


def test_encoded_values_do_not_enter_a_model_of_linear_light(cli, model, rng):
    light = rng.uniform(0.1, 0.8, (3, 8, 8))
    codes = np.rint(65535 * light ** (1 / 2.19921875)).astype(np.uint16)
    picture("encoded.tif", codes, iccprofile=imagecodecs.cms_profile("adobergb"))
    model.save("m.npz")
    refusal = cli("run encoded.tif -o x.tif ! predict --model m.npz", status=2).err
    assert "linearize" in refusal
    assert "--tone linear" in refusal
    linear = sf.open("encoded.tif").pipe("linearize")
    values = linear.read().reshape(3, -1).T
    target = sf.Signature(bands_named("XYZ"), "xyz")
    samples = sf.Samples(
        values=values, signature=linear.spec.signature, targets=values, target=target
    )
    sf.train("color-matrix", samples, terms="linear").save("n.npz")
    cli("run encoded.tif -o x.tif ! linearize ! predict --model n.npz")
    np.testing.assert_allclose(sf.open("x.tif").read(), light, atol=2e-3)
    cli("run encoded.tif --tone linear -o y.tif ! predict --model m.npz")


@pytest.mark.parametrize("estimator", ["color-matrix", "kernel-ridge"])
def test_colour_is_not_learned_from_encoded_values(library, camera, estimator):
    signature = sf.Signature(bands_named("RGB"), tone="encoded")
    target = sf.Signature(bands_at(range(400, 701, 10)), "reflectance")
    values = (library @ camera[:3].T) ** (1 / 2.2)
    samples = sf.Samples(values=values, signature=signature, targets=library, target=target)
    with pytest.raises(sf.InputError, match="tone curve"):
        sf.train(estimator, samples)


@pytest.mark.parametrize(
    "stage", ["flat-field --white 200", "radiance --gain 2", "normalize --levels 9,9,9"]
)
def test_corrections_of_light_refuse_a_jpeg_until_told(cli, stage):
    imagecodecs.imwrite("photo.jpg", np.full((16, 16, 3), 128, np.uint8))
    assert "tone curve" in cli(f"run photo.jpg -o a.tif ! {stage}", status=2).err
    cli(f"run photo.jpg -o a.tif ! linearize --curve srgb ! {stage}".replace("200", "0.9"))
    cli(f"run photo.jpg --tone linear -o b.tif ! {stage}")


def test_a_linear_profile_is_linear(tmp_path):
    primaries = [0.64, 0.33, 1, 0.3, 0.6, 1, 0.15, 0.06, 1]
    white = [0.3127, 0.329, 1]
    profile = imagecodecs.cms_profile("rgb", whitepoint=white, primaries=primaries, gamma=1.0)
    path = picture(tmp_path / "a.tif", np.ones((3, 8, 8), np.uint16), iccprofile=profile)
    assert sf.open(path).spec.tone == "linear"


@pytest.mark.parametrize(
    "stage",
    [
        "flat-field --white 200",
        "radiance --gain 2",
        "normalize --levels 9,9,9",
        "dark-object --haze 3",
        "linearize --gamma 2.2",
    ],
)
def test_nothing_is_corrected_twice(cli, stage):
    picture("raw.tif", np.full((3, 8, 8), 100, np.uint8))
    cli(f"run raw.tif -o once.tif ! {stage}")
    refusal = cli(f"run once.tif -o twice.tif ! {stage}", status=2).err
    assert "already" in refusal
    if "--quantity counts" in refusal:
        cli(f"run once.tif --quantity counts -o twice.tif ! {stage}")


@pytest.mark.parametrize("names", [("a.tif", "b.tif"), ("x/shot.tif", "y/shot.tif")])
def test_align_refuses_the_registered_files_in_another_order(cli, tmp_path, rng, names):
    scene = ndimage.gaussian_filter(rng.uniform(size=(3, 160, 160)), (0, 2, 2)).astype(np.float32)
    for name, image in zip(names, (scene, np.roll(scene, 3, axis=2)), strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        picture(name, image)
    first, second = names
    align = "! align --transform slip.json"
    cli(f"register {first} {second} -o slip.json")
    (tmp_path / "renamed.tif").write_bytes((tmp_path / first).read_bytes())
    for wrong in (f"{second} {first} --stack", first, "renamed.tif"):
        assert f"{first} {second}" in cli(f"run {wrong} -o o.tif {align}", status=2).err
    cli(f"run {first} {second} --stack -o o.tif {align}")
    aligned = sf.open("o.tif").read()[:, 8:-8, 8:-8]
    np.testing.assert_allclose(aligned[3:], aligned[:3], atol=2e-3)
    assert "already" in cli(f"run o.tif -o again.tif {align}", status=2).err


def test_a_curve_that_was_undone_is_not_undone_again():
    grey = sf.from_array(np.full((3, 8, 8), 32768, np.uint16)).pipe("linearize", curve="srgb")
    lab = grey.pipe("render", input_space="srgb", space="lab").read()
    np.testing.assert_allclose(lab[0], MID_GREY, atol=0.02)


@pytest.mark.parametrize(
    ("stage", "options"),
    [
        ("smooth", {}),
        ("resample-spectra", {"wavelengths": "400:700:20"}),
        ("radiance", {"gain": 1}),
        ("dark-object", {"haze": 9}),
    ],
)
def test_counts_do_not_pass_for_reflectance_as_floats(stage, options):
    counts = sf.from_array(np.full((31, 8, 8), 900, np.uint16), wavelengths="400:700:10")
    floats = counts.pipe(stage, **options)
    with pytest.raises(sf.InputError, match="flat-field"):
        floats.pipe("render").read()
    lab = floats.pipe("normalize", at="4,4", radius=2).pipe("render", space="lab")
    np.testing.assert_allclose(lab.read()[0], 100, atol=0.01)


def test_a_glint_outlasts_a_mosaic(tmp_path):
    for tile in range(2):
        counts = np.full((3, 16, 16), 20000, np.uint16)
        counts[GLINT] = 65535
        place = {"crs": "EPSG:3067", "transform": (1, 0, 16 * tile, 0, -1, 16)}
        reflectance = sf.from_array(counts, **place).pipe("flat-field", white=50000)
        reflectance.write(tmp_path / f"{tile}.tif", dtype="uint16")
    mosaic = sf.open(tmp_path / "?.tif", mosaic=True)
    assert mosaic.spec.saturated(mosaic.read()).sum() == 6


def test_the_top_code_gives_no_radiance_unless_told():
    counts = sf.from_array(np.uint8([[[100, 255]]]))
    np.testing.assert_array_equal(counts.pipe("radiance", gain=2).read(), [[[200, np.nan]]])
    assert counts.pipe("radiance", gain=2, saturation=256).read().max() == 510


def test_pick_names_a_glint_as_a_cause(shot):
    with pytest.raises(sf.InputError, match="saturation"):
        sf.pick(shot, at=GLINT[:0:-1])
