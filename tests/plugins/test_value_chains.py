"""What a chain of stages gives does not depend on how its input is stored."""

import json

import imagecodecs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import specflow as sf
from specflow.raster.source import ArraySource

SIDE = 16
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
    return lambda level: [
        ("align", {"transform": slip}),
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
        ("normalize", {"at": "8,8", "radius": 2}),
        ("normalized-difference", {"bands": "1,2"}),
        ("predict", {"model": model, "trust_input": True}),
        ("radiance", {"gain": 2, "dark": level / 16}),
        ("render", {"space": "xyz"}),
        ("render", {"space": "srgb"}),
        ("resample-spectra", {"wavelengths": "470:630:40"}),
        ("smooth", {"sigma": 0.7}),
        ("stack", {"layer": layer}),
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
        np.testing.assert_allclose(found, expected, atol=1e-3 * reach, err_msg=repr(stored))
        for fact in ("quantity", "tone", "icc_profile", "marks_saturation"):
            assert getattr(stored.spec, fact) == getattr(floats.spec, fact)
        assert stored.spec.saturation_level == floats.spec.saturation_level
        level = float(reach / 2) or 1.0


def test_every_stage_of_the_chains_runs_on_some_input(stages):
    scenes = [stored_and_decoded(STORAGES[3], 3, has_profile) for has_profile in (False, True)]
    for index, (name, _) in enumerate(stages(1)):
        assert any(outcome(raster, *stages(level)[index]) for raster, _, level in scenes), name
