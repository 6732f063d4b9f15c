"""The plugin's own tests. They need it installed."""

import csv
import json
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from affine import Affine
from distributed import Client, LocalCluster
from onnx import numpy_helper, parser
from specflow_network import SmallNetwork

import specflow as sf
from specflow import testing

BANDS, CLASSES = "blue,green,red,nir", ["pine", "birch", "spruce"]
PLACE = {"crs": "EPSG:32635", "transform": Affine(1, 0, 350000, 0, -1, 6860000)}


def strided_network(rng):
    """A small U-Net with random weights, of radius 9 and stride 4."""
    network = parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        net (float[1, 4, y, x] image) => (float[1, 3, y, x] scores) {
            fine = Conv<pads = [1, 1, 1, 1]>(image, first)
            active = Relu(fine)
            pooled = MaxPool<kernel_shape = [4, 4], strides = [4, 4]>(active)
            coarse = Conv<pads = [1, 1, 1, 1]>(pooled, second)
            enlarged = ConvTranspose<strides = [4, 4]>(coarse, third)
            joined = Add(enlarged, active)
            scores = Conv<pads = [1, 1, 1, 1]>(joined, last)
        }""")
    shapes = {"first": (8, 4, 3, 3), "second": (8, 8, 3, 3), "third": (8, 8, 4, 4)}
    for name, shape in (shapes | {"last": (3, 8, 3, 3)}).items():
        weights = rng.normal(0, 0.2, shape).astype(np.float32)
        network.graph.initializer.append(numpy_helper.from_array(weights, name))
    return network.SerializeToString()


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """A folder with an image and the imported network, and ONNX Runtime's scores for it."""
    folder, rng = tmp_path_factory.mktemp("scene"), np.random.default_rng(0)
    image = rng.normal(size=(4, 152, 172)).astype(np.float32)
    sf.from_array(image, bands=BANDS, **PLACE).write(folder / "in.tif")
    (folder / "net.onnx").write_bytes(strided_network(rng))
    line = f"import-onnx net.onnx -o m.npz --bands {BANDS} --classes {','.join(CLASSES)}"
    specflow(folder, f"{line} --radius 9 --stride 4")
    session = onnxruntime.InferenceSession(folder / "net.onnx")
    return folder, session.run(None, {"image": image[None]})[0][0]


def specflow(folder, line):
    words = [sys.executable, "-m", "specflow", *line.split()]
    return subprocess.run(words, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.parametrize("chunk", [16, 37, 512])
def test_any_chunking_gives_onnx_runtimes_pixels(scene, chunk):
    folder, scores = scene
    job = sf.open(folder / "in.tif").pipe(
        "predict", model=folder / "m.npz", layers="prediction,confidence"
    )
    labels, confidence = job.read(chunk=chunk)
    np.testing.assert_array_equal(labels, scores.argmax(axis=0) + 1)
    np.testing.assert_array_equal(confidence, 1 / sum(np.exp(scores - scores.max(axis=0))))


def test_a_worker_loads_its_own_session(scene, tmp_path):
    folder, scores = scene
    job = sf.open(folder / "in.tif").pipe("predict", model=folder / "m.npz")
    job.read()
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, **local) as cluster, Client(cluster) as client:
        job.write(tmp_path / "out.tif", scheduler=client)
    np.testing.assert_array_equal(sf.open(tmp_path / "out.tif").read()[0], scores.argmax(0) + 1)


def test_evaluate_and_label_see_what_the_map_shows(scene):
    folder, scores = scene
    places = np.random.default_rng(1).integers((152, 172), size=(60, 2)).tolist()
    features = [
        {
            "type": "Feature",
            "properties": {"truth": CLASSES[scores[:, row, column].argmax()]},
            "geometry": {"type": "Point", "coordinates": [350000.5 + column, 6859999.5 - row]},
        }
        for row, column in places
    ]
    layer = json.dumps({"type": "FeatureCollection", "features": features})
    (folder / "trees.geojson").write_text(layer)
    trees = "trees.geojson --layer-crs image"
    scored = specflow(folder, f"evaluate m.npz in.tif --labels {trees} --field truth --json")
    assert json.loads(scored)["accuracy"] == 1
    specflow(folder, f"label m.npz in.tif --objects {trees} -o trees.csv")
    rows = list(csv.DictReader((folder / "trees.csv").read_text("utf-8-sig").splitlines()))
    assert [row["species"] for row in rows] == [f["properties"]["truth"] for f in features]


@pytest.mark.filterwarnings("ignore")
def test_patches_tell_apart_what_single_pixels_cannot():
    rows, columns = np.mgrid[:48, :48]
    is_upright = (rows // 12 + columns // 12) % 2
    stripes = np.where(is_upright, columns, rows) % 2
    image = sf.from_array(stripes + np.random.default_rng(0).normal(0, 0.1, (1, 48, 48)))
    samples = sf.sample(image, labels=is_upright + 1, max_per_class=300)
    testing.check_estimator(SmallNetwork(), samples)
    model = sf.train("network", samples, folds=2)
    assert model.card.held_out["accuracy"] > 0.9
    assert np.mean(image.pipe("predict", model=model).read() == is_upright + 1) > 0.9
