import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import specflow as sf
from specflow.testing import check_stage
from specflow_plugins.artwork import Normalize
from specflow_plugins.artwork.region import Region

CUBE = np.random.default_rng(0).uniform(0.1, 0.9, (4, 30, 40))
WAVELENGTHS = 450, 550, 650, 750


@given(st.integers(0, 39), st.integers(0, 29), st.floats(0, 50))
def test_pick_averages_the_disc(x, y, radius):
    rows, columns = np.indices(CUBE.shape[1:])
    pixels = CUBE[:, np.hypot(columns - x, rows - y) <= radius]
    picked = sf.pick(sf.from_array(CUBE), at=(x, y), radius=radius)
    np.testing.assert_allclose(picked.values[0], pixels.mean(axis=1))
    np.testing.assert_allclose(picked.deviations[0], pixels.std(axis=1), atol=1e-7)


def test_pick_prints_counts_in_full():
    picked = sf.pick(sf.from_array(np.full((1, 4, 4), 37391, "u2")), at=(1, 1))
    assert "37391" in str(picked)


def test_pick_writes_a_table_that_reads_back_and_a_plot(cli, tmp_path):
    cube = CUBE.copy()
    cube[:, 3, 2] = np.nan
    sf.from_array(cube, wavelengths=WAVELENGTHS).write(tmp_path / "cube.tif", dtype="uint16")
    done = cli("pick cube.tif --at 7,5 --region 2,3,4,5 -o s.csv --plot s.svg --json")
    assert [each["pixels"] for each in json.loads(done.out)["spectra"]] == [1, 19]
    table = sf.read_spectra(tmp_path / "s.csv")
    assert table.wavelengths.tolist() == list(WAVELENGTHS)
    expected = [cube[:, 5, 7], np.nanmean(cube[:, 3:8, 2:6], axis=(1, 2))]
    np.testing.assert_allclose(table.values, expected, atol=1e-4)
    assert "<svg" in (tmp_path / "s.svg").read_text()
    for words, message in {
        "--at 7,5 -o s.csv": "exists",
        "--at 2,3": "only nodata",
        "--at 40,3": "outside the image",
        "--at 4": "X,Y",
        "--at 4,4 5": "5 does not exist",
        "--region 30,0,20,5": "outside the image",
        "": "needs a place",
    }.items():
        assert message in cli("pick cube.tif", words, status=2).err


def test_normalize_gives_the_patch_its_reflectance():
    image = sf.from_array(1000 * CUBE)
    normalized = image.pipe("normalize", region=(5, 6, 10, 4), reflectance=0.9)
    np.testing.assert_allclose(normalized.read(chunk=7)[:, 6:10, 5:15].mean(axis=(1, 2)), 0.9)
    levels = sf.pick(image, region=(5, 6, 10, 4)).values[0]
    typed = image.pipe("normalize", levels=levels, reflectance=0.9)
    np.testing.assert_allclose(typed.read(), normalized.read())
    assert typed.spec.history[0].key == normalized.spec.history[0].key
    check_stage(Normalize(at=(9, 9), radius=3), image)


def test_normalize_reads_no_further_than_its_patch(monkeypatch):
    image, bottoms, select = np.arange(1.0, 40_001).reshape(1, -1, 2), [], Region.select

    def watched(region, block, window):
        bottoms.append(window.bottom)
        return select(region, block, window)

    monkeypatch.setattr(Region, "select", watched)
    normalized = sf.from_array(image).pipe("normalize", region=(0, 250, 2, 20)).read()
    np.testing.assert_allclose(normalized, image / image[:, 250:270].mean())
    assert max(bottoms) < image.shape[1]


@pytest.mark.parametrize(
    ("level", "options", "message"),
    [
        (255, {"at": (1, 1)}, "saturated"),
        (0, {"at": (1, 1)}, "black or nodata"),
        (9, {}, "needs its white patch"),
        (9, {"levels": (1, 2)}, "3 positive numbers"),
        (9, {"at": (1, 1), "reflectance": 90}, "fractions"),
    ],
)
def test_normalize_refuses_a_useless_patch(level, options, message):
    image = sf.from_array(np.full((3, 4, 4), level, np.uint8))
    with pytest.raises(sf.UsageError, match=message):
        image.pipe("normalize", **options).read()


def test_pick_takes_no_mean_of_classes():
    classes = sf.from_array(np.uint8([[[1, 1, 3, 3]]]), quantity="class")
    assert sf.pick(classes, region="2,0,2,1").values.tolist() == [[3]]
    with pytest.warns(sf.SpecflowWarning, match="several classes"):
        assert np.isnan(sf.pick(classes, region="1,0,2,1").values).all()


def test_pick_says_why_nothing_matches():
    library = sf.SpectralTable(np.array(WAVELENGTHS), CUBE[:, 0, :2].T)
    black = sf.from_array(0 * CUBE, wavelengths=WAVELENGTHS)
    assert "black or has gaps" in str(sf.pick(black, at="1,1", library=library))
