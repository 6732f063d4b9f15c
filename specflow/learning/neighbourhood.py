"""The contract for models that see the pixels around each pixel."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence

from pydantic import NonNegativeInt, PositiveInt

from specflow.arrays import Array
from specflow.errors import InputError
from specflow.learning.estimator import Model


class NeighbourhoodModel(Model):
    """A model of blocks, such as a convolutional network. `Samples.patches` serves to train one."""

    radius: NonNegativeInt
    """How far from a pixel, in rows or columns, another can still change its result."""
    stride: PositiveInt = 1
    """Blocks start at multiples of this, as a network that pools or takes strides needs."""

    @abstractmethod
    def predict_block(self, block: Array, names: Sequence[str]) -> Mapping[str, Array]:
        """At least the layers in `names`, each (k, y, x), for floats (bands, y, x) of any size.

        "prediction" is the values, or class indices (y, x). The block is not finite where it has
        no value. It ends at the image's edges; results within `radius` of its other edges are
        thrown away. It is called from several threads at once.
        """

    def predict(self, pixels: Array) -> Array:
        raise InputError(
            "this model needs the pixels around each pixel, which a table, an array of samples "
            "and the means of polygons lack; give it an image"
        )

    def layer(self, name: str, pixels: Array) -> Array:
        return self.predict(pixels)
