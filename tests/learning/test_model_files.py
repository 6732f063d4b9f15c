"""Model files hold arrays and JSON, run no code, and are refused clearly when damaged."""

import io
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.kernel_ridge import KernelRidge
from sklearn.svm import SVC

import specflow as sf

X = np.random.default_rng(0).random((40, 3))
MODELS = [
    sf.from_sklearn(SVC().fit(X, np.array(["a", "b", "c"])[X.argmax(axis=1)])),
    sf.from_sklearn(KernelRidge(kernel="rbf").fit(X, X[:, :2]), wavelengths=[500, 600]),
]


def members(model, folder):
    model.save(folder / "good.npz", overwrite=True)
    with np.load(folder / "good.npz", allow_pickle=False) as file:
        arrays = dict(file)
    return json.loads(arrays.pop("manifest").item()), arrays


def rewritten(folder, manifest, arrays):
    np.savez(folder / "edited.npz", manifest=np.array(json.dumps(manifest).encode()), **arrays)
    return folder / "edited.npz"


def test_a_pickled_array_is_refused_unread(tmp_path):
    manifest, arrays = members(MODELS[0], tmp_path)
    arrays["array_0"] = np.array([print], object)
    with pytest.raises(sf.InputError, match="allow_pickle"):
        sf.load_model(rewritten(tmp_path, manifest, arrays))


def test_a_missing_plugin_says_what_to_install(tmp_path):
    manifest, arrays = members(MODELS[0], tmp_path)
    manifest["card"]["requires"]["specflow-rare"] = "2.1"
    manifest["model"]["expansion"]["mixture"]["terms"][0]["factors"][0]["kernel"] = "rare"
    with pytest.raises(sf.InputError, match=r"the kernel 'rare'.*install specflow-rare"):
        sf.load_model(rewritten(tmp_path, manifest, arrays))


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    manifest, arrays = members(MODELS[0], tmp_path)
    with pytest.raises(sf.InputError, match="upgrade specflow"):
        sf.load_model(rewritten(tmp_path, manifest | {"version": 2}, arrays))


def test_an_array_that_declares_a_huge_size_is_refused_unread(tmp_path):
    manifest, arrays = members(MODELS[0], tmp_path)
    del arrays["array_0"]
    declared = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(header := io.BytesIO(), declared)
    with zipfile.ZipFile(rewritten(tmp_path, manifest, arrays), "a") as archive:
        archive.writestr("array_0.npy", header.getvalue())
    with pytest.raises(sf.InputError, match="past the limit"):
        sf.load_model(tmp_path / "edited.npz")


@settings(max_examples=150)
@given(st.sampled_from(MODELS), st.data())
def test_damaged_bytes_give_the_right_model_or_an_error(tmp_path, model, data):
    (tmp_path / "m.npz").unlink(missing_ok=True)
    model.save(tmp_path / "m.npz")
    raw = bytearray((tmp_path / "m.npz").read_bytes())
    raw[data.draw(st.integers(0, len(raw) - 1))] ^= data.draw(st.integers(1, 255))
    (tmp_path / "m.npz").write_bytes(raw[: data.draw(st.sampled_from([None, None, 900]))])
    try:
        loaded = sf.load_model(tmp_path / "m.npz")
    except sf.InputError:
        return
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


def places(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from places(node[key])


@settings(max_examples=400)
@given(st.sampled_from(MODELS), st.data())
def test_an_edited_manifest_gives_a_working_model_or_an_error(tmp_path, model, data):
    manifest, arrays = members(model, tmp_path)
    node, key = data.draw(st.sampled_from(list(places(manifest))))
    odd = [None, -1, 0, 10**30, 1.5, "", "x", [], [[1]], [1, 2], {}, {"$array": "array_1"}, True]
    node[key] = data.draw(st.sampled_from(odd))
    try:
        loaded = sf.load_model(rewritten(tmp_path, manifest, arrays))
        result = sf.from_array(X.T[..., None]).pipe("predict", model=loaded).read()
    except sf.InputError:
        return
    assert result.shape[1:] == (40, 1)
