"""The example plugin's network beside ONNX Runtime on the whole image."""

import numpy as np

import specflow as sf
from benchmarks.harness import THREADS, Timing, timed

SIDES = {"smoke": 200, "small": 1000, "large": 2000}
BANDS, FILTERS, CLASSES = 4, 32, 6


def u_net(rng):
    """One level of a U-Net, with random weights: radius 7 and stride 2."""
    from onnx import numpy_helper, parser

    network = parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        net (float[1, bands, y, x] image) => (float[1, classes, y, x] scores) {
            a = Conv<pads = [1, 1, 1, 1]>(image, first)
            fine = Relu(a)
            pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(fine)
            b = Conv<pads = [1, 1, 1, 1]>(pooled, second)
            coarse = Relu(b)
            enlarged = ConvTranspose<strides = [2, 2]>(coarse, third)
            joined = Add(enlarged, fine)
            c = Conv<pads = [1, 1, 1, 1]>(joined, fourth)
            mixed = Relu(c)
            scores = Conv<pads = [1, 1, 1, 1]>(mixed, last)
        }""")
    inner = FILTERS, FILTERS, 3, 3
    shapes = {"first": (FILTERS, BANDS, 3, 3), "second": inner, "fourth": inner}
    shapes |= {"third": (FILTERS, FILTERS, 2, 2), "last": (CLASSES, FILTERS, 3, 3)}
    for name, shape in shapes.items():
        weights = rng.normal(0, 0.1, shape).astype(np.float32)
        network.graph.initializer.append(numpy_helper.from_array(weights, name))
    return network.SerializeToString()


def compare(folder, size):
    if "network" not in sf.installed.estimators:
        raise FileNotFoundError("needs `pip install examples/network-plugin`")
    import onnxruntime

    rng, side = np.random.default_rng(0), SIDES[size]
    (network := folder / "net.onnx").write_bytes(u_net(rng))
    names = {"bands": list("abcd"), "classes": list("uvwxyz")}
    sf.import_onnx(network, output=folder / "net.npz", radius=7, stride=2, **names)
    image = rng.normal(size=(BANDS, side, side)).astype(np.float32)
    job = sf.from_array(image, bands=names["bands"]).pipe("predict", model=folder / "net.npz")
    seconds, labels = timed(lambda: job.read(workers=THREADS), 3)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(network, settings)
    theirs, (scores,) = timed(lambda: session.run(None, {"image": image[None]}), 3)
    assert np.array_equal(labels, scores.argmax(axis=1) + 1)
    note = "the peer's time is for the scores alone, with the whole image in memory"
    yield Timing(f"U-Net: {side * side / 1e6:.2g} Mpx", seconds, {"ONNX Runtime": theirs}, note)
