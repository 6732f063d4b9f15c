from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import specflow as sf
from specflow.learning import band_order
from specflow.testing import check_stage

cases = st.tuples(st.integers(1, 14), st.integers(2, 40)), st.integers(1, 4), st.integers(0, 999)


def whole(raster):
    return raster.read(raster.spec.window)


def squares(plane, radius):
    for y, x in np.ndindex(plane.shape):
        yield y, x, plane[max(y - radius, 0) : y + radius + 1, max(x - radius, 0) : x + radius + 1]


@given(*cases, st.sampled_from([0, 2, 5]))
def test_majority_matches_a_plain_count(shape, radius, seed, nodata):
    labels = np.random.default_rng(seed).choice(np.array([0, 1, 2, 5], np.uint8), shape)
    expected = labels.copy()
    for y, x, square in squares(labels, radius):
        if labels[y, x] != nodata:
            votes = Counter(square[square != nodata].tolist())
            expected[y, x] = max(votes, key=lambda c: (votes[c], c == labels[y, x], -c))
    result = sf.from_array(labels, nodata=nodata).pipe("majority", radius=radius)
    assert np.array_equal(whole(result)[0], expected)


def test_majority_takes_float_labels_but_not_values():
    labels = np.array([[-3, -3, -3], [-3, 70000, np.nan]], np.float32)
    result = whole(sf.from_array(labels).pipe("majority"))[0]
    assert np.array_equal(result, [[-3, -3, -3], [-3, -3, np.nan]], equal_nan=True)
    with pytest.raises(sf.InputError, match="whole-number"):
        whole(sf.from_array(labels + 0.5).pipe("majority"))
    with pytest.raises(sf.InputError, match="class map"):
        sf.from_array(np.zeros((2, 3, 3))).pipe("majority")


@given(*cases)
def test_local_features_match_numpy_and_skip_nodata(shape, radius, seed):
    rng = np.random.default_rng(seed)
    values = (60000 + rng.integers(0, 9, shape)).astype(np.uint16)
    raster = sf.from_array(values, nodata=60000, bands="nir")
    plane = raster.spec.decode(values[None], np.float64)[0]
    expected = np.full((3, *shape), np.nan)
    for y, x, square in squares(plane, radius):
        if not np.isnan(plane[y, x]):
            expected[:, y, x] = plane[y, x], np.nanmean(square), np.nanstd(square)
    result = raster.pipe("local-mean", radius=radius).pipe("local-std", radius=radius)
    assert np.allclose(whole(result), expected, rtol=1e-6, equal_nan=True)
    side = f"{2 * radius + 1}x{2 * radius + 1}"
    assert result.spec.band_names == ("nir", f"nir_mean_{side}", f"nir_std_{side}")


def test_local_features_of_bands_in_another_order_are_reordered_for_a_model(rng):
    values = rng.random((2, 5, 5), np.float32)
    one = sf.from_array(values, bands="red,nir").pipe("local-mean")
    other = sf.from_array(values[::-1], bands="nir,red").pipe("local-mean")
    order = band_order(one.spec.signature, other.spec.signature)
    assert np.array_equal(whole(other)[order], whole(one))
    alone = sf.from_array(values).pipe("local-mean", bands=2, keep=False)
    assert np.array_equal(whole(alone), whole(one)[3:])


def test_smooth_matches_scipy(rng):
    values = rng.random((2, 40, 50), np.float32)
    for options, peer in [
        ({"sigma": 1.3}, lambda x: ndimage.gaussian_filter(x, (0, 1.3, 1.3), mode="constant")),
        ({"radius": 2}, lambda x: ndimage.uniform_filter(x, (0, 5, 5), mode="constant")),
    ]:
        result = sf.from_array(values).pipe("smooth", **options).read(chunk=16)
        assert np.allclose(result, peer(values) / peer(np.ones_like(values)), atol=1e-6)


@pytest.mark.parametrize("name", ["smooth", "local-mean", "local-std", "majority"])
def test_the_stage_contract_and_the_refusal_of_tables(rng, tmp_path, name):
    values = rng.integers(0, 5, (1, 30, 70), np.uint8)
    values = values if name == "majority" else values * rng.random(values.shape, np.float32)
    check_stage(sf.installed.stages[name](radius=2), sf.from_array(values, nodata=0))
    column, row = values[:, :, :1], values[:, :, :1].transpose(0, 2, 1)
    down, across = (sf.from_array(each).pipe(name).read().ravel() for each in (column, row))
    assert np.allclose(down, across, atol=1e-5)
    (table := tmp_path / "rows.csv").write_text("red,nir\n0.1,0.5\n0.2,0.4\n0.3,0.6\n")
    with pytest.raises(sf.UsageError, match="rows of a table"):
        sf.run(
            table, output=tmp_path / "out.csv", bands="red", stages=[sf.installed.stages[name]()]
        )
