"""A model that holds an ONNX file's bytes, and runs them a block at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import specflow as sf
from specflow.learning import NeighbourhoodModel


class Network(NeighbourhoodModel):
    """From (1, bands, y, x) to a score for each class, (1, classes, y, x)."""

    onnx: bytes
    fill: sf.FloatArray
    """What the network sees in each band where there is no value."""

    def load(self) -> Any:
        import onnxruntime

        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1  # specflow already runs a block on each core
        return onnxruntime.InferenceSession(self.onnx, settings)

    @property
    def scratch(self) -> int:
        return 1024

    @property
    def layers(self) -> dict[str, tuple[sf.Band, ...]]:
        return {"confidence": (sf.Band("confidence"),)}

    def predict_block(self, block: sf.Array, names: Sequence[str]) -> dict[str, sf.Array]:
        session, (height, width) = self.loaded, block.shape[1:]
        values = np.where(np.isfinite(block), block, self.fill.astype(np.float32)[:, None, None])
        # A network that takes strides needs sides that they divide.
        values = np.pad(values, ((0, 0), (0, -height % self.stride), (0, -width % self.stride)))
        feed = {session.get_inputs()[0].name: values[None].astype(np.float32, copy=False)}
        scores = session.run(None, feed)[0][0, :, :height, :width]
        found = {"prediction": scores.argmax(axis=0)}
        if "confidence" in names:
            found["confidence"] = 1 / sum(np.exp(scores - scores.max(axis=0)))[None]
        return found

    def details(self) -> dict[str, Any]:
        return {"radius": self.radius, "stride": self.stride}
