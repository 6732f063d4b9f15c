import numpy as np
import pytest

import specflow as sf
from specflow import testing
from specflow_plugins.spatial import Calc


@pytest.fixture
def values(rng):
    return rng.integers(1, 4000, (3, 20, 30), np.uint16)


@pytest.fixture
def image(values):
    facts = {"bands": "red,red edge,nir", "wavelengths": "660,717,840", "quantity": "radiance"}
    return sf.from_array(values, nodata=0, **facts)


@pytest.mark.parametrize(
    ("expression", "formula"),
    [
        ("(NIR - red) / (b3 + 660nm)", lambda r, e, n: (n - r) / (n + r)),
        ('-band("red edge") ** 2 % 7 // 2', lambda r, e, n: -(e**2) % 7 // 2),
        (
            "100 < red <= 2000 and not nir > 500",
            lambda r, e, n: (r > 100) & (r <= 2000) & (n <= 500),
        ),
        ("where(red > 900, log(red - 900), 0)", lambda r, e, n: np.log(np.maximum(r - 900, 1))),
        ("max(b1, b2, b3) / mean(b1, b2)", lambda r, e, n: np.max([r, e, n], 0) / (r + e) * 2),
        ("(red > 900) & (nir > 900) | (b2 < 99)", lambda r, e, n: (r > 900) & (n > 900) | (e < 99)),
        ("9 ** 9 ** 9 ** 9 + red", lambda r, e, n: r * np.nan),
    ],
)
def test_an_expression_equals_the_float64_formula(image, values, expression, formula):
    result = image.pipe("calc", expression=expression).read(chunk=16)
    np.testing.assert_allclose(result[0], formula(*values.astype(float)), rtol=1e-6)


def test_outputs_are_named_and_nodata_stays_nodata(image, values):
    values[0, 0, 0] = values[1, 0, 1] = 0
    result = image.pipe("calc", expression="ratio = nir / red; any = where(nir > 0, 1, ratio)")
    assert (result.spec.band_names, result.spec.quantity) == (("ratio", "any"), None)
    assert np.argwhere(np.isnan(result.read())).tolist() == [[0, 0, 0], [1, 0, 0]]
    assert np.isnan(image.pipe("calc", expression="0 / (nir - nir) > 1").read()).all()
    kept = image.pipe("calc", expression="2 * pi", keep=True)
    assert kept.spec.band_names == ("red", "red edge", "nir", "calc")
    testing.check_stage(Calc(expression="sqrt(b1) > b2 or b3; exp(-b1)"))


def test_a_name_like_a_number_is_never_taken_for_one(values):
    landsat = sf.from_array(values, bands="B2,B3,B4")
    assert np.array_equal(landsat.pipe("calc", expression="b2").read()[0], values[0])
    with pytest.raises(sf.OptionError, match="no band 'b1'"):
        landsat.pipe("calc", expression="b1")


@pytest.mark.parametrize(
    "expression",
    [
        "open('ran', 'w')",
        "__import__('pathlib').Path('ran').touch()",
        "import os",
        "red.__class__",
        "(lambda: 1)()",
        "[red for red in nir]",
        "red[0]",
        "sqrt(red, nir)",
        "sqrt(red, out=nir)",
        "max(*red)",
        "red ^ 2",
        "red > 1 & nir > 1",
        "red is nir",
        "'a' * 9",
        "f'{red}'",
        "a = b = red",
        "a = red; a = nir",
        "red \0",
        "",
        pytest.param("1" * 5000, id="digits"),
        pytest.param("(" * 4000 + "red" + ")" * 4000, id="brackets"),
        pytest.param("-" * 9000 + "red", id="signs"),
        pytest.param("red+" * 2400 + "red", id="deep"),
        pytest.param("red + " * 10**6 + "red", id="long"),
    ],
)
def test_anything_but_arithmetic_is_refused(image, expression, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(sf.OptionError):
        image.pipe("calc", expression=expression)
    assert not list(tmp_path.iterdir())
