"""Brings the other rasters that a stage reads to the grid of the stage's own input."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from specflow.arrays import Array
from specflow.errors import InputError
from specflow.options import flag
from specflow.pipeline.stage import Stage, StageInput
from specflow.raster.placement import Placement
from specflow.raster.resampling import Resampler
from specflow.raster.spec import RasterSpec
from specflow.raster.stack import grid_difference
from specflow.raster.window import Window

if TYPE_CHECKING:
    from specflow.pipeline.recipe import Recipe


@dataclass(frozen=True)
class AlignedInput:
    """Another raster, read in the windows of an image."""

    recipe: Recipe
    resampler: Resampler
    halo: int

    @classmethod
    def of(cls, wanted: StageInput, stage: Stage, image: Recipe) -> AlignedInput:
        other = wanted.raster.prepare()
        named_by = [flag(name) for name, value in stage if value is wanted.raster]
        name = " ".join(named_by[:1] + [file.name for file in other.files[:1]]) or "its raster"
        placement = _placement(image, other, name)
        if not placement.meets(image.spec.window, other.spec.window):
            raise InputError(f"{name} does not overlap the image; check its place and its CRS")
        method = wanted.resampling or ("nearest" if other.spec.label_bands else "average")
        resampler = Resampler.of(placement, other.spec.window, method, image.spec.window)
        return cls(other, resampler, wanted.halo)

    def read(self, window: Window) -> Array:
        window = window.grow(self.halo)
        needed, spec = self.resampler.needs(window), self.recipe.spec
        return self.resampler.apply(spec.decode(self.recipe.compute(needed)), window)

    def working_bytes(self, window: Window) -> int:
        window = window.grow(self.halo)
        needed, decoded = self.resampler.needs(window), self.recipe.spec.decoded().pixel_bytes
        resampling = needed.pixels * decoded + window.pixels * (decoded + Resampler.SCRATCH)
        return self.recipe.working_bytes(needed) + resampling


def _placement(image: Recipe, other: Recipe, name: str) -> Placement:
    """By georeferencing, or else as the pixels of a grid that the image has or had."""
    ours, theirs = image.spec, other.spec
    difference = grid_difference(ours, theirs)
    if ours.transform and theirs.transform:
        if not difference:
            return Placement.shifted(0, 0)
        if bool(ours.crs) == bool(theirs.crs):
            return Placement.between(ours, theirs)
    # The earliest goes first: a mask is drawn on the file, even if a half turn keeps its size.
    for grid, placement in reversed(list(_earlier_grids(image, other))):
        if not grid_difference(grid, theirs):
            return placement
    raise InputError(
        f"{name} is not on the image's grid ({difference}), and one of the two lacks the CRS or "
        "transform that would place it; georeference both, or give it the image's size with "
        "`! resize`"
    )


def _earlier_grids(image: Recipe, other: Recipe) -> Iterator[tuple[RasterSpec, Placement]]:
    """The image's grid, then those before each move that `other` has not made too."""
    placement = Placement.shifted(0, 0)
    yield image.spec, placement
    shared = [*(other.spec.history or ()), *(each.stage.record() for each in other.stages)]
    moves = [each for each in image.stages if each.step.reads]
    for planned in reversed(moves):
        if not planned.step.placement or str(planned.stage.record()) in map(str, shared):
            return
        placement = placement.then(planned.step.placement)
        yield planned.given, placement
