import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import specflow as sf
from specflow.raster.source import ArraySource

NM = np.arange(400.0, 901, 10)


def with_bad_band(values, index):
    bands = tuple(sf.Band(wavelength=nm, bad=n == index) for n, nm in enumerate(NM.tolist()))
    return sf.Raster(ArraySource(values, sf.from_array(values).spec.replace(bands=bands)))


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"select": "3,1"}, [2, 0]),
        ({"select": [3, 1]}, [2, 0]),
        ({"select": "4-2, 662nm"}, [3, 2, 1, 26]),
        ({"select": "400-430nm", "drop_bad": True}, [0, 2, 3]),
        ({"drop": "420nm-880nm"}, [0, 1, 49, 50]),
    ],
)
def test_bands_are_chosen_as_people_list_them(rng, options, kept):
    values = rng.integers(0, 99, (len(NM), 2, 3), np.uint8)
    result = with_bad_band(values, 1).pipe("bands", **options)
    assert np.array_equal(result.read(), values[kept])
    assert (result.spec.wavelengths, result.spec.dtype) == (tuple(NM[kept]), np.uint8)


def test_a_model_asks_for_a_selection_only_if_the_bands_cannot_be_told_apart():
    values = np.zeros((3, 2, 2))
    assert sf.from_array(values, bands="a,b,c").pipe("bands", select="c,a").spec.history is None
    assert sf.from_array(values).pipe("bands", select="3,1").spec.history[0].key
    for options in ({}, {"select": 4}, {"drop": "1-3"}, {"select": "400-500nm"}):
        with pytest.raises(sf.OptionError):
            sf.from_array(values).pipe("bands", **options)


@given(st.lists(st.floats(400, 900), min_size=1, max_size=9), st.permutations(range(len(NM))))
def test_resampling_is_linear_interpolation_in_any_band_order(wanted, order):
    spectrum = np.sin(NM / 30).astype(np.float32)
    raster = sf.from_array(spectrum[order, None, None], wavelengths=NM[order])
    result = raster.pipe("resample-spectra", wavelengths=wanted).read((0, 0, 1, 1))
    assert np.allclose(result.ravel(), np.interp(wanted, NM, spectrum), atol=1e-6)


def test_resampling_to_responses_matches_fine_integration(rng):
    spectrum = rng.random(len(NM), np.float32)
    raster = sf.from_array(spectrum[:, None, None], wavelengths=NM)
    fine = np.arange(400.005, 900, 0.01)
    curve = np.interp(fine, NM, spectrum)

    result = raster.pipe("resample-spectra", sensor="ads40")
    edges = (428, 492), (533, 587), (608, 662), (833, 887)
    expected = [curve[(fine > low) & (fine < high)].mean() for low, high in edges]
    assert np.allclose(result.read().ravel(), expected, atol=5e-4)
    assert result.spec.band_names == ("blue", "green", "red", "nir")

    result = raster.pipe("resample-spectra", wavelengths="400,555,700", fwhm="20,3,60")
    responses = (0.5 ** ((2 * (fine - nm) / w) ** 2) for nm, w in ((400, 20), (555, 3), (700, 60)))
    expected = [np.average(curve, weights=response) for response in responses]
    assert np.allclose(result.read().ravel(), expected, atol=2e-4)
    with pytest.raises(sf.OptionError, match="400-900 nm"):
        raster.pipe("resample-spectra", wavelengths="380:700:10")


def test_resampling_passes_over_bad_bands_and_keeps_nodata_local():
    values = NM.astype(np.float32)[:, None, None].copy()
    values[5], values[20] = 1e6, np.nan
    result = with_bad_band(values, 5).pipe("resample-spectra", wavelengths="450,595,610").read()
    assert np.allclose(result.ravel(), [450, np.nan, 610], equal_nan=True)


def test_the_index_does_not_wrap_and_has_no_infinity():
    values = np.array([[[30, 0, 200, 9]], [[10, 0, 250, 255]]], np.uint8)
    raster = sf.from_array(values, bands="red,nir", nodata=255)
    result = raster.pipe("normalized-difference")
    assert np.allclose(result.read(), [-0.5, np.nan, 1 / 9, np.nan], equal_nan=True)
    assert (result.spec.band_names, result.spec.quantity) == (("ndvi",), "index")
    kept = raster.pipe("normalized-difference", bands="1,2", keep=True)
    assert kept.spec.band_names == ("red", "nir", "nd_red_nir")
    assert np.array_equal(kept.read()[2], -result.read()[0], equal_nan=True)
