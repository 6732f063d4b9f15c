"""What a chain of stages gives does not depend on how its input is stored."""

import json

import imagecodecs
import numpy as np
import pytest
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st

import specflow as sf
from specflow.raster.source import ArraySource

pytestmark = pytest.mark.filterwarnings("ignore::specflow.SpecflowWarning")

SIDE = 16
GRID = Affine(1, 0, 357000, 0, -1, 6860000)
PLACE = sf.from_array(np.ones((1, 1)), crs="EPSG:3067", transform=GRID).spec
RESAMPLING = ("merge", "resize", "rotate", "warp")
NAMES, CENTRES = ("red", "green", "blue", "nir"), (640.0, 550.0, 460.0, 780.0)
STORAGES = [
    ("uint8", 1, 0, None),
    ("uint8", 1, 0, 0),
    ("uint16", 1, 0, None),
    ("uint16", 1, 0, 7),
    ("uint16", 2**-16, 0, 65535),
    ("int16", 2**-15, 0.25, -9999),
    ("int16", 1, 0, None),
    ("int32", 1, 0, -1),
    ("float32", 1, 0, None),
    ("float32", 0.5, 0.125, -9999),
    ("float64", 1, 0, np.nan),
]


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    """Options for each built-in stage, given a value that is typical of the input."""
    rng = np.random.default_rng(0)
    slip = tmp_path_factory.mktemp("chains") / "slip.json"
    still = {"name": "a", "bands": 3, "size": [SIDE, SIDE]}
    moved = still | {"name": "b", "matrix": [[1, 0, 0.5], [0, 1, -1.25]]}
    slip.write_text(json.dumps({"format": "specflow-alignment-1", "exposures": [still, moved]}))
    camera = rng.uniform(0.05, 0.9, (30, 3))
    model = sf.train("color-matrix", camera, camera, terms="linear")
    layer = sf.from_array(rng.uniform(1, 2, (1, SIDE, SIDE)))
    heights = sf.from_array(rng.uniform(0, 1, (SIDE, SIDE)), crs=PLACE.crs, transform=GRID)
    moved = GRID @ Affine.translation(0.3, -0.2)
    grid = sf.from_array(np.ones((SIDE, SIDE)), crs=PLACE.crs, transform=moved)
    return lambda level: [
        ("align", {"transform": slip}),
        ("balance", {}),
        ("bands", {"select": "1-3"}),
        ("crop", {"columns": "2:14"}),
        ("cross-track", {"mode": "offset"}),
        ("dark-object", {"haze": level / 8}),
        ("dark-object", {"percentile": 1}),
        ("destripe", {"mode": "offset", "radius": 2}),
        ("digitize", {"exposure": 0.5 / level, "gamma": 2.2}),
        ("empirical-line", {"at": "3,3", "radius": 0, "reflectance": "0.5"}),
        ("flat-field", {"white": 2 * level, "dark": level / 16}),
        ("linearize", {"gamma": 2.2}),
        ("linearize", {}),
        ("local-mean", {}),
        ("local-std", {}),
        ("mask", {"above": 1.2345 * level}),
        ("merge", {"like": grid}),
        ("normalize", {"at": "8,8", "radius": 2}),
        ("normalized-difference", {"bands": "1,2"}),
        ("predict", {"model": model, "trust_input": True}),
        ("radiance", {"gain": 2, "dark": level / 16}),
        ("render", {"space": "xyz"}),
        ("render", {"space": "srgb"}),
        ("resample-spectra", {"wavelengths": "470:630:40"}),
        ("resize", {"scale": 1.5}),
        ("rotate", {"degrees": 2}),
        ("smooth", {"sigma": 0.7}),
        ("stack", {"layer": layer}),
        ("terrain", {"dem": heights, "sun_azimuth": 150, "sun_elevation": 40}),
        ("view-angle", {}),
        ("warp", {"like": grid, "resampling": "cubic"}),
    ]


def stored_and_decoded(storage, count, has_profile):
    """One scene in two forms, and a typical value. The floats are decoded here, by hand."""
    dtype, scale, offset, nodata = storage
    is_float = np.dtype(dtype).kind == "f"
    top = 1 if is_float else min(np.iinfo(dtype).max, 65535)
    codes = (np.random.default_rng(1).uniform(0.2, 0.8, (count, SIDE, SIDE)) * top).astype(dtype)
    codes[:, 12, 3] = top
    if nodata is not None:
        codes[:, 5, 9] = codes[1, 10, 10] = nodata
    values = np.where(codes == nodata, np.nan, codes * np.float64(scale) + offset)

    def raster(array, scale=1, offset=0, **facts):
        bands = [sf.Band(n, nm, None, scale, offset) for n, nm in zip(NAMES, CENTRES, strict=True)]
        profile = imagecodecs.cms_profile("srgb") if has_profile and count == 3 else None
        facts |= {"height": SIDE, "width": SIDE, "icc_profile": profile, "capture": "line"}
        facts |= {"crs": PLACE.crs, "transform": GRID}
        spec = sf.RasterSpec(bands=tuple(bands[:count]), dtype=array.dtype, **facts)
        return sf.Raster(ArraySource(array, spec))

    full_scale = None if is_float or scale != 1 else np.iinfo(dtype).max
    floats = raster(values, nodata=np.nan, full_scale=full_scale)
    return raster(codes, scale, offset, nodata=nodata), floats, float(np.nanmean(values))


def outcome(raster, name, options):
    """The raster after a stage and its values, or None if the stage refuses."""
    try:
        result = raster.pipe(name, **options)
        return result, result.read(result.spec.window, decode=True)
    except sf.UsageError:
        return None


def clipped(raster):
    values, spec = raster.read(decode=True), raster.spec
    level = spec.white_level if spec.marks_saturation else spec.saturation_level
    return spec.decoded().saturated(values) | (values >= (level or np.inf))


@settings(max_examples=120)
@given(st.sampled_from(STORAGES), st.sampled_from([3, 4]), st.booleans(), st.data())
def test_a_chain_agrees_with_the_same_chain_over_decoded_floats(
    stages, storage, count, has_profile, data
):
    stored, floats, level = stored_and_decoded(storage, count, has_profile)
    for index in data.draw(
        st.lists(st.sampled_from(range(len(stages(1)))), min_size=2, max_size=4)
    ):
        name, options = stages(level)[index]
        ours, theirs = outcome(stored, name, options), outcome(floats, name, options)
        assert (ours is None) == (theirs is None), f"only one form of {stored} refused {name}"
        if ours is None:
            continue
        (stored, found), (floats, expected) = ours, theirs
        reach = np.nanmax(np.abs(expected), initial=0)
        is_rounded = name in RESAMPLING and stored.spec.dtype.kind != "f"
        step = is_rounded * stored.spec.bands[0].scale
        if is_rounded:  # A cubic's overshoot does not fit the type.
            expected = np.minimum(expected, np.nanmax(found))
        np.testing.assert_allclose(found, expected, atol=1e-3 * reach + step, err_msg=repr(stored))
        np.testing.assert_array_equal(*(clipped(each) for each in (stored, floats)))
        for fact in ("quantity", "tone", "icc_profile", "marks_saturation"):
            assert getattr(stored.spec, fact) == getattr(floats.spec, fact)
        assert stored.spec.saturation_level == floats.spec.saturation_level
        if is_rounded:
            floats = sf.Raster(ArraySource(found.astype(floats.spec.dtype), floats.spec))
        level = float(reach / 2) or 1.0


def test_every_stage_of_the_chains_runs_on_some_input(stages):
    scenes = [stored_and_decoded(STORAGES[3], 3, has_profile) for has_profile in (False, True)]
    for index, (name, _) in enumerate(stages(1)):
        assert any(outcome(raster, *stages(level)[index]) for raster, _, level in scenes), name


@pytest.mark.parametrize("storage", STORAGES[2:4])
@pytest.mark.parametrize(
    "name", ["align", "balance", "normalize", "smooth", "terrain", "view-angle", *RESAMPLING]
)
def test_a_glint_is_known_after_any_gain_or_blend(stages, storage, name):
    raster, _, level = stored_and_decoded(storage, 3, has_profile=False)
    result = raster.pipe(name, **dict(stages(level))[name])
    is_gain = name in ("balance", "normalize", "terrain", "view-angle")
    assert result.spec.marks_saturation == is_gain
    glints = clipped(result)
    assert 3 <= glints.sum() <= 12
    assert glints.all(axis=0).any()
    corrected = result.pipe("flat-field", white=1e5) if name != "normalize" else result
    assert clipped(corrected)[glints].all()


def test_a_glint_outlasts_curves_that_differ_by_band():
    raster = stored_and_decoded(STORAGES[2], 3, has_profile=False)[0]
    linear = raster.pipe("linearize", gamma=2.2, scale=(1, 2, 3))
    np.testing.assert_array_equal(clipped(linear), clipped(raster))
