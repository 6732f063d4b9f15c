"""An estimator that learns from patches."""

import numpy as np

import specflow as sf
from specflow_network.network import Network


class SmallNetwork(sf.Estimator):
    """A convolutional network of two layers, trained by scikit-learn and run as ONNX."""

    name = "network"
    learns = "classes"
    produces = Network

    radius: int = sf.option(1, "How many pixels to each side the network sees.", ge=0)
    filters: int = sf.option(16, "How many filters the first layer has.", ge=1)

    def fit(self, samples: sf.Samples) -> Network:
        from sklearn.neural_network import MLPClassifier  # late, to keep start-up quick

        mean, spread = samples.values.mean(axis=0), samples.values.std(axis=0)
        spread[spread == 0] = 1
        # A missing value becomes 0, as does the padding of the convolution.
        patches = samples.patches(self.radius) - mean[:, None, None]
        patches = np.nan_to_num(patches / spread[:, None, None], posinf=0, neginf=0)
        perceptron = MLPClassifier((self.filters,), solver="lbfgs", alpha=1, random_state=0)
        perceptron.fit(patches.reshape(len(patches), -1), samples.class_indices)
        (first, second), (first_bias, second_bias) = perceptron.coefs_, perceptron.intercepts_
        if len(second_bias) == 1:  # of two classes, scikit-learn scores only the second
            second, second_bias = np.pad(second, ((0, 0), (1, 0))), np.pad(second_bias, (1, 0))
        weights = {
            "mean": mean[:, None, None],
            "spread": spread[:, None, None],
            "first": first.T.reshape(self.filters, *patches.shape[1:]),
            "first_bias": first_bias,
            "second": second.T[..., None, None],
            "second_bias": second_bias,
        }
        return Network(onnx=_as_onnx(weights, self.radius), fill=mean, radius=self.radius)


def _as_onnx(weights: dict[str, sf.Array], radius: int) -> bytes:
    from onnx import numpy_helper, parser

    network = parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        small (float[1, bands, y, x] image) => (float[1, classes, y, x] scores) {{
            centred = Sub(image, mean)
            scaled = Div(centred, spread)
            filtered = Conv<pads = {[radius] * 4}>(scaled, first, first_bias)
            active = Relu(filtered)
            scores = Conv(active, second, second_bias)
        }}""")
    for name, array in weights.items():
        network.graph.initializer.append(numpy_helper.from_array(array.astype(np.float32), name))
    return network.SerializeToString()
