"""A model takes what it learned from, and nothing else. The images are simulated."""

import dataclasses
import zipfile

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import shapely
from affine import Affine
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import specflow as sf
from specflow.learning import band_order
from specflow.raster.metadata import StageRecord
from specflow.vector import ObjectOptions
from tests.support import CRS, TRANSFORM, Centre, write_tiff

pytestmark = pytest.mark.filterwarnings("ignore::specflow.SpecflowWarning")

NAMES = "nir,red,green"
TRUTH = np.tile(np.repeat(np.uint8([1, 2, 3]), 8), (24, 1))
QUICK = "--C 10 --gamma 1 --folds 0"
POLYGONS = {"labels": "crowns.gpkg", "field": "kind"}


@pytest.fixture
def image(rng, tmp_path, monkeypatch):
    """Three stripes, each bright in one band, with polygons and points on them."""
    monkeypatch.chdir(tmp_path)
    pixels = (900 + 400 * np.eye(3)[:, TRUTH - 1] + rng.normal(0, 30, (3, 24, 24))).astype("u2")
    write_tiff("image.tif", pixels)
    write_tiff("truth.tif", TRUTH[None])
    cells = [(x, y) for x in (1, 9, 17) for y in (1, 9, 17)]
    boxes = [shapely.box(*TRANSFORM @ (x, y), *TRANSFORM @ (x + 6, y + 6)) for x, y in cells]
    for name, shapes in (("crowns", boxes), ("stems", shapely.centroid(boxes))):
        kinds, wkb = [np.repeat([1, 2, 3], 3)], shapely.to_wkb(shapes)
        pyogrio.raw.write(f"{name}.gpkg", wkb, kinds, ["kind"], crs=CRS, geometry_type="Unknown")
    return pixels


def trained(raster, **sampling):
    return sf.train("svm", sf.sample(raster, **sampling or {"labels": "truth.tif"}), C=10, gamma=1)


def mapped(raster, model, **options):
    return raster.pipe("predict", model=model, **options).read()[0]


def with_bad_band(path, pixels, position):
    write_tiff(path, np.insert(pixels, position, 0, axis=0), nodata=0)
    with rasterio.open(path, "r+") as dataset:
        dataset.update_tags(position + 1, bbl=0)
    return sf.open(path)


def test_unnamed_bands_are_refused_with_the_names_to_type(image, cli):
    write_tiff("other.tif", image[::-1])
    cli(f"train svm image.tif --bands {NAMES} --labels truth.tif {QUICK} -o m.npz")
    for job in (
        "run other.tif -o map.tif ! predict --model m.npz",
        "evaluate m.npz other.tif --labels truth.tif",
        "label m.npz other.tif --objects crowns.gpkg -o out.gpkg",
    ):
        assert f"--bands {NAMES}" in cli(job, status=2).err
    cli("run other.tif --bands green,red,nir -o map.tif ! predict --model m.npz")
    np.testing.assert_array_equal(sf.open("map.tif").read()[0], TRUTH)


def test_wavelengths_tell_bands_apart_as_names_do(image):
    model = trained(sf.open("image.tif", wavelengths="840,660,560"))
    with pytest.raises(sf.InputError, match="840,660,560"):
        mapped(sf.open("image.tif"), model)
    turned = sf.from_array(image[[1, 2, 0]], wavelengths="660,560,840")
    np.testing.assert_array_equal(mapped(turned, model), TRUTH)


def test_names_are_checked_where_only_some_bands_have_one(image):
    def with_heights(**naming):
        return sf.open("image.tif", **naming).pipe("stack", layer="truth.tif", names="height")

    with pytest.raises(sf.InputError, match=f"{NAMES}'"):
        mapped(with_heights(), trained(with_heights(bands=NAMES)))


def test_bare_arrays_are_scored_in_the_order_of_the_model(image):
    values, labels = image.reshape(3, -1).T, TRUTH.ravel()
    model = sf.train("svm", values[::2], labels[::2], bands=NAMES, C=10, gamma=1)
    assert sf.evaluate(model, values[1::2], labels[1::2]).figures()["accuracy"] == 1
    with pytest.raises(sf.OptionError, match="describe their own bands"):
        sf.train("svm", sf.sample("image.tif", labels="truth.tif"), bands=NAMES)


@pytest.mark.parametrize("column", ["band", "bnads"])
def test_a_misspelt_column_of_the_scenes_is_queried(image, cli, tmp_path, column):
    def run(heading, stages="", status=0):
        (tmp_path / "s.csv").write_text(f"path,quality,{heading}\nimage.tif,good,2\n")
        return cli("run --scenes s.csv -o out --overwrite", stages, status=status)

    assert "did you mean bands?" in run(column, status=2).err
    run(f"{column} (note)")
    run(column, f"! bands --select {{{column}}}")


def halves(image):
    write_tiff("west.tif", image[..., :12])
    write_tiff("east.tif", image[..., 12:], transform=TRANSFORM @ Affine.translation(12, 0))
    return sf.open("west.tif", bands=NAMES), sf.open("east.tif", bands=NAMES)


def test_a_mosaic_keeps_the_stages_of_tiles_that_differ_per_capture(image):
    west, east = halves(image)
    tiles = [
        west.pipe("radiance", integration_time=1),
        east.pipe("radiance", integration_time=1.01),
    ]
    model = trained(sf.open(tiles, mosaic=True))
    whole = sf.open("image.tif", bands=NAMES).pipe("radiance", integration_time=1)
    np.testing.assert_array_equal(mapped(whole, model), TRUTH)
    hazeless = [tile.pipe("dark-object") for tile in tiles]
    with pytest.raises(sf.InputError, match="differ in their stages"):
        mapped(sf.open(hazeless, mosaic=True), model)
    with pytest.raises(sf.InputError, match="different stages"):
        sf.open([tiles[0], east], mosaic=True)


def test_a_model_of_release_0_1_still_takes_the_mosaic_whose_stages_it_forgot(image):
    tiles = [tile.pipe("radiance", integration_time=n + 1) for n, tile in enumerate(halves(image))]
    given = sf.open(tiles, mosaic=True).pipe("smooth").spec.signature
    smooth = given.history[-1]
    forgetful = dataclasses.replace(given, history=(StageRecord("smooth", {}, smooth.key),))
    assert band_order(forgetful, given) == [0, 1, 2]
    with pytest.raises(sf.InputError, match="differ in their stages"):
        band_order(dataclasses.replace(given, history=(smooth,)), given)


def test_a_stack_keeps_the_stages_of_its_parts(image):
    plain, heights = sf.open("image.tif"), sf.open("truth.tif")
    model = trained(sf.open([plain.pipe("smooth"), heights], stack=True))
    with pytest.raises(sf.InputError, match="differ in their stages"):
        mapped(sf.open([plain.pipe("smooth", radius=3), heights], stack=True), model)


def test_tiles_in_another_band_order_mosaic(image):
    west, east = halves(image)
    east.pipe("bands", select="green,nir,red").write("turned.tif")
    np.testing.assert_array_equal(sf.open([west, "turned.tif"], mosaic=True).read(), image)


@pytest.mark.parametrize("source", ["file", "array"])
def test_a_local_statistic_needs_the_mask_of_its_training(image, source):
    raster = sf.open("image.tif") if source == "file" else sf.from_array(image)
    masked = raster.pipe("mask", above=1360)
    model = trained(masked.pipe("local-mean"))
    assert mapped(masked.pipe("local-mean"), model).any()
    too_late = raster.pipe("local-mean").pipe("mask", above=1360)
    for other in (raster.pipe("local-mean"), too_late):
        with pytest.raises(sf.InputError, match="differ in their masks"):
            mapped(other, model)
    np.testing.assert_array_equal(mapped(raster, trained(masked)), TRUTH)


def test_a_model_of_means_takes_means_after_the_same_mask(image, cli):
    mask, label = "! mask --above 1360.0", "label m.npz image.tif -o out.gpkg --overwrite --objects"
    truth = "--labels crowns.gpkg --field kind"
    cli(f"train svm image.tif {truth} --crown-means {QUICK} -o m.npz {mask}")
    for job in (f"{label} crowns.gpkg", f"evaluate m.npz image.tif {truth}"):
        assert f"run `{mask}`" in cli(job, status=2).err
        cli(job, mask)
    cli(f"sample image.tif {truth} -o pixels.csv {mask}")
    for job in (
        f"run image.tif -o map.tif {mask} ! predict --model m.npz",
        "run pixels.csv -o out.csv ! predict --model m.npz",
        f"{label} stems.gpkg {mask}",
    ):
        assert "single pixels" in cli(job, status=2).err
    cli(f"sample image.tif {truth} --crown-means -o means.csv {mask}")
    cli("run means.csv -o out.csv ! predict --model m.npz")


def test_a_first_pass_must_measure_the_image_of_its_training(image):
    raster = sf.open("image.tif")
    model, part = trained(raster.pipe(Centre())), {"columns": "8:"}
    with pytest.raises(sf.InputError, match="measures its whole input"):
        mapped(raster.pipe("crop", **part).pipe(Centre()), model)
    cropped_afterwards = sf.open("image.tif").pipe(Centre()).pipe("crop", **part)
    np.testing.assert_array_equal(mapped(cropped_afterwards, model), TRUTH[:, 8:])


@pytest.mark.parametrize(
    ("stage", "options"),
    [
        ("dark-object", {}),
        ("destripe", {}),
        ("normalize", {"at": "3,3"}),
        ("empirical-line", {"at": "3,3", "reflectance": "0.5"}),
    ],
)
def test_corrections_are_measured_on_each_capture(image, stage, options):
    one, other = (
        sf.from_array(pixels, capture="line").pipe(stage, **options).spec.signature
        for pixels in (image, image + 50)
    )
    assert band_order(one, other) == [0, 1, 2]


def test_bad_bands_are_left_out(image):
    flawed = with_bad_band("flawed.tif", image, 1)
    model = trained(flawed)
    np.testing.assert_array_equal(mapped(flawed, model), TRUTH)
    unmarked = sf.from_array(np.insert(image, 1, 7, axis=0))
    np.testing.assert_array_equal(mapped(unmarked, model), TRUTH)
    assert sf.evaluate(model, flawed, **POLYGONS).figures()["accuracy"] == 1
    with pytest.raises(sf.InputError, match="marks as bad"):
        mapped(with_bad_band("other.tif", image, 2), model)


def test_bad_bands_can_be_kept_and_are_then_scored_too(image):
    with rasterio.open("image.tif", "r+") as dataset:
        dataset.update_tags(2, bbl=0)
    model = trained(sf.open("image.tif"), keep_bad_bands=True, **POLYGONS)
    assert sf.evaluate(model, "image.tif", labels="truth.tif").samples.values.shape[1] == 3


def test_the_remedy_for_a_table_with_too_few_groups_works(cli, rng, tmp_path):
    rows = [f"{n % 2},1,{n // 2},{n % 2 + rng.normal(0, 0.1)}" for n in range(8)]
    (tmp_path / "t.csv").write_text("\n".join(["kind,group,plot,red", *rows]))
    train = "train svm t.csv --field kind --C 1 --gamma 1 --folds 2 -o m.npz --overwrite"
    assert "--group-by for a table" in cli(train).err
    assert "Scored on" in cli(train, "--group-by plot").out


def test_the_bad_bands_of_a_real_scene_are_left_out(data):
    scene = sf.open(data / "containers/enmap.tif")
    samples = sf.sample(scene, labels=data / "containers/enmap_labels.tif", max_per_class=20)
    assert samples.values.shape[1] == sum(not band.bad for band in scene.spec.bands)
    assert mapped(scene, sf.train("svm", samples, C=10, gamma=0.01)).any()


def test_a_map_without_a_valid_pixel_is_an_error(image, cli, tmp_path):
    write_tiff("gap.tif", image * np.uint16([1, 0, 1])[:, None, None], nodata=0)
    train = f"train svm image.tif --labels truth.tif {QUICK} -o m.npz --overwrite"
    cli(train)
    assert "every band" in cli("run gap.tif -o map.tif ! predict --model m.npz", status=2).err
    assert not list(tmp_path.glob("map*"))
    cli(train, "! bands --drop 2")
    cli("run gap.tif -o map.tif ! bands --drop 2 ! predict --model m.npz")


def test_the_unclassified_class_of_envi_is_unlabelled(image, tmp_path):
    (TRUTH - 1).tofile("classes.img")
    (tmp_path / "classes.hdr").write_text(
        "ENVI\nsamples = 24\nlines = 24\nbands = 1\ndata type = 1\ninterleave = bsq\n"
        "byte order = 0\nfile type = ENVI Classification\nclasses = 3\n"
        "class names = {Unclassified, pine, birch}\n"
    )
    samples = sf.sample("image.tif", labels="classes.hdr")
    assert [each.name for each in samples.classes] == ["pine", "birch"]


def test_heights_do_not_decide_what_is_sunlit(image, rng):
    write_tiff("heights.tif", rng.uniform(0, 9000, (1, 24, 24)).astype("f4"))
    options = POLYGONS | {"sunlit": 0.3, "crown_means": True}
    expected = sf.sample("image.tif", **options).values
    sf.open("image.tif").pipe("stack", layer="heights.tif").write("both.tif")
    opened = sf.open(["image.tif", "heights.tif"], stack=True, bands=f"{NAMES},height")
    for raster in ("both.tif", opened):
        np.testing.assert_allclose(sf.sample(raster, **options).values[:, :3], expected)
    of_release_0_1 = ObjectOptions().as_trained({"sunlit": 0.3, "sunlit_band": None})
    assert of_release_0_1.brightness_bands(opened.spec) == [0, 1, 2, 3]


def test_a_table_keeps_the_columns_that_the_model_does_not_use(image, cli, tmp_path):
    trained(sf.open("image.tif", bands=NAMES)).save("m.npz")
    (tmp_path / "t.csv").write_text("green,dbh,red,nir\n900,31.5,900,1300\n1300,,900,900\n")
    cli("run t.csv -o out.csv ! predict --model m.npz")
    assert (tmp_path / "out.csv").read_text("utf-8-sig").split() == ["dbh,class", "31.5,1", ",3"]


def test_the_columns_that_scikit_learn_saw_are_matched_by_name(image):
    pandas = pytest.importorskip("pandas")
    table = pandas.DataFrame(image.reshape(3, -1).T, columns=NAMES.split(","))
    search = GridSearchCV(SVC(), {"C": [10]}, cv=2)
    fitted = make_pipeline(StandardScaler(), search).fit(table, TRUTH.ravel())
    turned = sf.from_array(image[::-1], bands="green,red,nir")
    np.testing.assert_array_equal(mapped(turned, sf.from_sklearn(fitted)), TRUTH)
    with pytest.raises(sf.UsageError, match="in that order"):
        sf.from_sklearn(fitted, bands="green,red,nir")


@pytest.mark.parametrize("name", ["labels.zip", "labels.kmz"])
def test_an_archive_of_labels_is_not_called_damaged(image, name):
    with zipfile.ZipFile(name, "w") as archive:
        archive.writestr("folder/crowns.shp", b"")
        archive.writestr("folder/crowns.dbf", b"")
    with pytest.raises(sf.InputError, match="unpack the archive"):
        sf.sample("image.tif", labels=name, field="kind")
