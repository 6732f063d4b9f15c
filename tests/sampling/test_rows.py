import csv
import json
from pathlib import Path

import numpy as np
import pytest

import specflow as sf
from specflow.api.scenes import SceneOptions
from specflow.errors import OutputExistsError
from specflow.raster import bands_at
from specflow.sampling.table_run import run_on_table
from specflow.tables import read_table
from support import Centre, Dilate, write_tiff

NM = np.arange(400, 701, 20)


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, header, *columns):
    sf.write_table(name, header.split(","), zip(*columns, strict=True), overwrite=True)
    return name


def records(name):
    with Path(name).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def trees(rng):
    labels = np.repeat(["=pine", "red oak"], 12)
    values = rng.normal(100, 3, (24, 2)) + 50 * (labels == "=pine")[:, None]
    books = np.arange(24) + 7, labels, np.arange(24) // 3, *rng.random((3, 24))
    save("trees.csv", "Tree ID,Species,plot,x,Y,red_sd,red,nir", *books, *values.T)
    return values, labels


@pytest.fixture
def chart(rng):
    spectra = rng.random((12, 3)) @ rng.random((3, len(NM))) / 3
    names = [f"{letter}{number}" for letter in "ABCD" for number in (1, 2, 3)]
    sf.write_spectra("chart.csv", sf.SpectralTable(NM, spectra, names))
    return np.array(names), spectra[:, ::6], spectra


def test_bookkeeping_columns_are_not_bands(trees):
    samples = sf.sample("trees.csv", field="species", group_by="PLOT")
    assert samples.signature.band_names == ("red", "nir")
    assert np.array_equal(samples.values, trees[0])
    assert np.array_equal(samples.labels, trees[1])
    assert len(set(samples.groups)) == 8
    assert sf.sample("trees.csv", bands="nir,x").signature.band_names == ("nir", "x")


def test_unfamiliar_columns_are_announced():
    with pytest.warns(sf.SpecflowWarning, match="taken to be red, height"):
        sf.sample(save("t.csv", "red,height", [5, 6], [7, 8]))


def test_a_table_without_a_header():
    Path("t.txt").write_text("5 6 1\n7 8 2\n")
    for options in ({"field": "3", "bands": "a,b"}, {"field": "kind", "bands": "a,b,kind"}):
        samples = sf.sample("t.txt", **options)
        assert (samples.signature.band_names, samples.labels.tolist()) == (("a", "b"), [1, 2])


def test_labelled_spectra_keep_their_wavelengths(rng):
    values = rng.random((4, len(NM)))
    header = ",".join(["kind", *map(str, NM)])
    samples = sf.sample(save("t.csv", header, "abab", *values.T), field="kind")
    assert samples.signature.wavelengths == tuple(NM)
    save("t.csv", header, "abab", *(100 * values.T))
    with pytest.raises(sf.InputError, match=r"percent.*`quantity"):
        sf.sample("t.csv", field="kind")
    assert np.allclose(sf.sample("t.csv", field="kind", quantity="reflectance").values, values)


def test_rows_with_gaps_are_left_out():
    save("t.csv", "class,red", ["a", "", "b", "b", "a"], [1, 2, None, 4, -9])
    with pytest.warns(sf.SpecflowWarning, match="3 of 5 rows"):
        assert sf.sample("t.csv", field="class", nodata=-9).values.tolist() == [[1], [4]]


def test_two_spellings_of_a_label_are_one_class_even_across_tables():
    tables = [save("t.csv", "class,red", ["Pine", "fir"], [1, 2])]
    tables += [save("u.csv", "class,red", ["pine", "pine "], [3, 4])]
    with pytest.warns(sf.SpecflowWarning, match="read 'Pine' as 'pine'"):
        assert sf.sample(tables, field="class").labels.tolist() == ["pine", "fir", "pine", "pine"]


def test_spellings_stay_apart_for_a_legend_or_a_model_that_has_both():
    save("t.csv", "class,red", ["pine", "Pine"] * 3, [1, 9, 2, 8, 1.5, 8.5])
    save("u.csv", "class,red", ["pine", "Pine"], [1.2, 8.8])
    save("c.csv", "value,name", [1, 2], ["pine", "Pine"])
    model = sf.train("svm", sf.sample("t.csv", field="class", classes="c.csv"), kernel="linear")
    assert sf.evaluate(model, "u.csv", field="class").figures()["confusion"] == [[1, 0], [0, 1]]


def test_several_tables_are_joined_by_band_name():
    files = [
        save("a.csv", "class,red,nir", "a", [1], [2]),
        save("b.csv", "NIR,red,class", [4], [3], "b"),
    ]
    assert sf.sample(files, field="class").values.tolist() == [[1, 2], [3, 4]]
    with pytest.raises(sf.InputError, match="different columns"):
        sf.sample([files[0], save("c.csv", "class,red", "a", [1])], field="class")
    with pytest.raises(sf.OptionError, match="`stack` is for images"):
        sf.sample(files, field="class", stack=True)


def test_rows_pair_with_spectra_by_name(chart):
    names, responses, spectra = chart
    order = [5, 0, 11, 5]
    save("t.csv", "patch,R,G,B", np.char.lower(names[order]), *responses[order].T)
    samples = sf.sample("t.csv", spectra="chart.csv")
    assert np.array_equal(samples.targets, spectra[order])
    assert samples.groups[0] == samples.groups[3] != samples.groups[1]
    save("t.csv", "patch,R,G,B", [f"{n[0]}:0{n[1]}" for n in names[::-1]], *responses[::-1].T)
    assert np.array_equal(sf.sample("t.csv", spectra="chart.csv").targets, spectra[::-1])


def test_a_doubtful_pairing_is_refused(chart, rng):
    names, responses, _ = chart
    for column, values, message in [
        (["Z9", *names[1:]], responses, "1 of 12 rows have no spectrum, first 'Z9'"),
        (["A02", "A01"], responses[:2], "do not pair by name"),
        (range(1, 13), rng.permutation(responses), "do not look like the same samples"),
        (range(1, 12), responses[1:], "11 rows, but chart.csv has 12"),
    ]:
        with pytest.raises(sf.InputError, match=message):
            sf.sample(save("t.csv", "patch,R,G,B", column, *values.T), spectra="chart.csv")


@pytest.mark.parametrize("option", ["wavelengths", "spectra_wavelengths"])
def test_real_pairs_without_headers_go_row_for_row(data, option):
    responses, spectra = data / "paired/cotton_resp.txt", data / "paired/cotton.txt"
    samples = sf.sample(responses, spectra=spectra, **{option: "400:700:10"})
    assert np.array_equal(samples.values, np.loadtxt(responses, delimiter=","))
    assert np.array_equal(samples.targets, np.loadtxt(spectra))
    assert samples.target.wavelengths == tuple(range(400, 701, 10))


def test_simulated_responses_are_weighted_means(chart):
    sensor = sf.Sensor.from_edges("two", {"blue": (420, 480), "red": (600, 680)})
    ramp = sf.SpectralTable([300, 800], [[3, 8]])
    lights = [sf.SpectralTable([300, 800], [[1, 1]]), ramp]
    samples = sf.sample((), spectra="chart.csv", sensor=sensor, illuminant=lights, snr=40)
    fine = np.arange(600.05, 680, 0.1)
    red = np.array([np.interp(fine, NM, spectrum) for spectrum in chart[2]])
    assert samples.signature.band_names == ("blue1", "red1", "blue2", "red2")
    assert np.allclose(samples.values[:, 1], red.mean(axis=1), atol=1e-4)
    assert np.allclose(samples.values[:, 3], red @ fine / fine.sum(), atol=1e-4)
    assert np.allclose(np.sqrt(samples.variance), samples.values / 100)
    with pytest.raises(sf.OptionError, match="`sensor` and `illuminant`"):
        sf.sample((), spectra="chart.csv", sensor=sensor)


def test_noise_passes_through_stages(chart):
    save("t.csv", "R,G,B", *chart[1].T)
    square = sf.installed.stages["linearize"](gamma=2)
    samples = sf.sample("t.csv", spectra="chart.csv", snr=60, stages=[square])
    assert np.allclose(samples.values, chart[1] ** 2)
    assert np.allclose(np.sqrt(samples.variance), 2e-3 * samples.values, rtol=1e-2)


@pytest.mark.parametrize("stage", [Dilate(), Centre()])
def test_stages_that_need_neighbours_are_refused(trees, stage):
    with pytest.raises(sf.OptionError, match="needs the pixels around each pixel"):
        sf.sample("trees.csv", field="species", stages=[stage])


def test_predicting_on_a_table_keeps_its_other_columns(cli, trees):
    cli("train svm trees.csv --field species --kernel linear --folds 0 -o m.npz")
    Path("new.csv").write_text("name;x;nir;red\na;0,5;150;150\nb;1;;100\nc;2;100;100\n")
    predict = sf.installed.stages["predict"](model="m.npz")
    options = SceneOptions(inputs="new.csv", stages=[predict])
    run_on_table(options, Path("out.csv"), overwrite=False)
    expected = [["a", "0.5", "=pine"], ["b", "1.0", ""], ["c", "2.0", "red oak"]]
    assert read_table("out.csv").rows == expected
    for target, overwrite in (("out.csv", False), ("new.csv", True)):
        with pytest.raises(OutputExistsError):
            run_on_table(options, Path(target), overwrite)


def test_a_sample_table_reads_back_whole(rng):
    bands = sf.Band("x", 450.5), sf.Band("class", 550), sf.Band(None, 650)
    samples = sf.Samples(
        values=rng.random((6, 3)),
        signature=sf.Signature(bands, "radiance", history=()),
        labels=["1", "02", "NA"] * 2,
        groups=[10, 10, 2, 2, 3, 3],
        names=list("abcdef"),
        positions=rng.random((6, 2)),
        variance=rng.random((6, 3)),
        targets=rng.random((6, 2)),
        target=sf.Signature(bands_at([400, 410.25]), "reflectance"),
    )
    sf.write_samples("s.csv", samples)
    again = sf.sample("s.csv", field="class")
    for name in ("values", "labels", "groups", "names", "positions", "variance", "targets"):
        assert np.array_equal(getattr(again, name), getattr(samples, name)), name
    assert (again.signature, again.target) == (samples.signature, samples.target)


def test_a_model_from_sampled_rows_knows_their_stages(cli, rng):
    labels = (np.indices((8, 8)).sum(axis=0) // 2 % 2 + 1).astype(np.uint8)
    write_tiff("image.tif", (rng.random((2, 8, 8)) / 4 + labels / 3).astype(np.float32))
    write_tiff("labels.tif", labels[None])
    done = cli("sample image.tif --labels labels.tif -o s.csv --json ! linearize --gamma 2")
    assert json.loads(done.out)["classes"] == {"1": 32, "2": 32}
    assert len(records("s.csv")) == 64
    cli("train svm s.csv --field class --kernel linear --folds 0 -o m.npz")
    assert "stages" in cli("run image.tif -o a.tif ! predict --model m.npz", status=2).err
    cli("run image.tif -o a.tif ! linearize --gamma 2 ! predict --model m.npz")
    assert np.array_equal(sf.open("a.tif").read()[0], labels)
    assert "--overwrite" in cli("sample image.tif --labels labels.tif -o s.csv", status=2).err


def test_sampled_spectra_train_without_their_notes(cli, chart):
    save("t.csv", "name,R,G,B", chart[0], *chart[1].T)
    cli("sample t.csv --spectra chart.csv -o s.csv")
    Path("s.csv.json").unlink()
    for options in ({}, {"spectra": "s.csv"}):
        samples = sf.sample("s.csv", **options)
        assert np.array_equal(samples.values, chart[1])
        assert np.array_equal(samples.targets, chart[2])


def test_options_for_labels_work_on_rows_or_are_refused():
    save("t.csv", "class,group,red", [0, 1, 1, 1, 2], "aabbc", [5, 6, 7, 8, 9])
    samples = sf.sample("t.csv", field="class", unlabelled=0, max_per_class=2, random_pixels=True)
    assert (samples.labels.tolist(), samples.groups) == ([1, 1, 2], None)
    with pytest.raises(sf.OptionError, match="`buffer` does not go with"):
        sf.sample("t.csv", field="class", buffer=2)


@pytest.mark.filterwarnings("ignore::specflow.SpecflowWarning")
def test_a_table_of_real_samples_gives_the_same_folds(cli, data):
    image, labels = (
        data / "scenes/landsat7" / name
        for name in ("landsat_multiband.tif", "landsat96_polygons.shp")
    )
    cli("sample", image, "--labels", labels, "--field label -o s.csv")
    direct, again = (
        sf.sample(image, labels=labels, field="label"),
        sf.sample("s.csv", field="label"),
    )
    assert np.array_equal(direct.values, again.values)
    assert direct.signature == again.signature
    for ours, theirs in zip(sf.make_folds(direct, 5), sf.make_folds(again, 5), strict=True):
        assert np.array_equal(ours[1], theirs[1])
