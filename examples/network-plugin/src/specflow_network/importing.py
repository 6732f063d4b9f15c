"""A command that makes a model file of a network that was trained elsewhere."""

from pathlib import Path

import numpy as np

import specflow as sf
from specflow.commands import Message
from specflow.options import Names
from specflow.raster import Category, class_colour
from specflow_network.network import Network
from specflow_network.training import SmallNetwork


class ImportOnnx(sf.Command):
    """Make a model of an ONNX network from (1, bands, y, x) to scores (1, classes, y, x)."""

    name = "import-onnx"

    network: sf.InputFile = sf.option(..., "The network.", positional=True, metavar="FILE.onnx")
    output: Path = sf.option(..., "The model file to write.", short="-o", metavar="MODEL.npz")
    bands: Names = sf.option(..., "The name of each input band.")
    classes: Names = sf.option(..., "The name of each output's class.")
    radius: int = sf.option(..., "How many pixels to each side the network sees.", ge=0)
    stride: int = sf.option(1, "The product of its strides and poolings.", ge=1)
    overwrite: bool = sf.option(False, "Replace an existing model.")

    def run(self) -> Message:
        network = Network(
            onnx=self.network.read_bytes(),
            fill=np.zeros(len(self.bands)),
            radius=self.radius,
            stride=self.stride,
        )
        self._try(network)
        inputs = sf.Signature(tuple(map(sf.Band, self.bands)))
        classes = tuple(
            Category(index + 1, name, class_colour(index))
            for index, name in enumerate(self.classes)
        )
        output = sf.Signature((sf.Band("class"),), "class", classes)
        model = sf.TrainedModel.of(SmallNetwork.name, network, inputs, output, text_labels=True)
        model.save(self.output, overwrite=self.overwrite)
        return Message(f"Wrote {self.output}", {"model": str(self.output)})

    def _try(self, network: Network) -> None:
        side = 8 * self.stride
        blank = np.zeros((1, len(self.bands), side, side), np.float32)
        try:
            scores = network.loaded.run(None, {network.loaded.get_inputs()[0].name: blank})[0]
        except Exception as error:  # ONNX Runtime's errors have no base class of their own
            raise sf.InputError(f"{self.network} fails on {blank.shape}: {error}") from error
        if scores.shape != (1, len(self.classes), side, side):
            raise sf.InputError(
                f"{self.network} turns {blank.shape} into {scores.shape}, and not into a score "
                "for each of --classes at each pixel"
            )
