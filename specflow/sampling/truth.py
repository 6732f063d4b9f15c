"""The contract for kinds of truth, such as labelled polygons or the rows of a table."""

from abc import abstractmethod
from collections.abc import Container, Mapping
from typing import Any, ClassVar, Self

from specflow.api.scenes import SceneOptions
from specflow.learning.samples import Samples
from specflow.options import Options
from specflow.raster.metadata import Signature


class Truth(Options):
    """A way to pair an input's values with what is true of them.

    Its fields become options of `train`, `evaluate` and `sample`, and `summary` names it in
    messages. Those of another kind of truth are refused.
    """

    usage: ClassVar[str]
    """The options that choose it, for the message when none is given."""
    is_mapped: ClassVar[bool] = False
    """It lies on the input's scenes, so a report can show them beside a model's map."""

    @classmethod
    @abstractmethod
    def applies(cls, scenes: SceneOptions, given: Container[str]) -> bool:
        """Whether the inputs, and the names of the options that were `given`, ask for it."""

    @abstractmethod
    def gather(self, scenes: SceneOptions) -> Samples:
        """The samples, with their truth."""

    def for_scoring(self, provenance: Mapping[str, Any]) -> Self:
        """These options for the test of a model whose samples had `provenance`."""
        return self

    @classmethod
    def completed(cls, signature: Signature, provenance: Mapping[str, Any]) -> Signature:
        """A stored signature, with what an earlier release kept only in the `provenance`."""
        return signature
