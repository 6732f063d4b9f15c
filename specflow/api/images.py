"""Whole images, for an estimator that learns from them and not from samples."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar

from specflow.api.raster import Raster
from specflow.arrays import Array
from specflow.engine.cluster import runner_for
from specflow.engine.first_passes import run_first_passes
from specflow.engine.passes import gather_statistic
from specflow.engine.settings import Resources
from specflow.learning.compatibility import shared_bands
from specflow.learning.estimator import Estimator, Model
from specflow.raster.metadata import Signature
from specflow.raster.window import Window

T = TypeVar("T")


@dataclass(frozen=True)
class Images:
    """Scenes with the same bands."""

    rasters: Sequence[Raster]
    signature: Signature
    progress: bool = False

    @classmethod
    def of(cls, named: Sequence[tuple[str, Raster]], *, progress: bool = False) -> "Images":
        signature, orders = shared_bands([(name, each.spec.signature) for name, each in named])
        ordered = [raster[order] for (_, raster), order in zip(named, orders, strict=True)]
        return cls(ordered, signature, progress)

    def statistic(
        self,
        measure: Callable[[Array], T],
        combine: Callable[[T, T], T],
        prepare: Callable[[Raster], Raster] = lambda raster: raster,
    ) -> T:
        """`measure` of every decoded block, combined in a fixed order, in one pass."""

        def of_one(raster: Raster) -> T:
            def of_block(block: Array, window: Window) -> Any:
                return measure(raster.spec.decode(block))

            recipe = run_first_passes(raster.recipe, runner)
            return gather_statistic(recipe, of_block, combine, runner, "statistics")

        with runner_for(Resources(), progress=self.progress) as runner:
            return reduce(combine, (of_one(prepare(raster)) for raster in self.rasters))


class ImageEstimator(Estimator):
    """An estimator that is given whole images where there is no truth, and samples otherwise."""

    @abstractmethod
    def fit_images(self, images: Images) -> Model:
        """Learn from `images`. The model's `output` says what it gives."""
