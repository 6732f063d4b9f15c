"""What a stage is: options, and a plan for turning one block into another."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from pydantic import PrivateAttr, model_validator

from specflow.arrays import Array
from specflow.identity import describe, digest
from specflow.options import InputFile, Options, hint, option
from specflow.raster.metadata import StageRecord
from specflow.raster.placement import Placement
from specflow.raster.resampling import Resampling
from specflow.raster.spec import RasterSpec
from specflow.raster.window import Window

if TYPE_CHECKING:
    from specflow.api.scene_passes import ScenePass
    from specflow.pipeline.deferred import Deferred
    from specflow.pipeline.recipe import Recipe

T = TypeVar("T")


class Flagged(NamedTuple):
    """A block, with masks of what the run should count and report.

    Each mask is (y, x) or (band, y, x), under a plural label such as "cells were saturated".
    """

    block: Array
    flags: Mapping[str, Array]


BlockFunction = Callable[..., Array | Flagged]
"""Takes a block, its window, and then a block of each of the step's `inputs`."""


class LazyRaster(Protocol):
    """A `Raster`, which is defined on top of this module."""

    def prepare(self) -> Any: ...


@dataclass(frozen=True)
class StageInput:
    """An entry of `Step.inputs` that says how its raster is read."""

    raster: LazyRaster
    resampling: Resampling | None = None
    """By default nearest for a class map, and otherwise average: bilinear, unless it is finer."""
    halo: int = 0
    """Its blocks are this much larger on every side, also at the image's edge."""


@dataclass(frozen=True)
class FirstPass(Generic[T]):
    """A statistic of the whole image, gathered before the first output pixel is made.

    Blocks are measured on a fixed grid and combined in order, so that the statistic does not
    depend on the chunk size.
    """

    measure: Callable[..., T]
    """Takes a block, its window, and then a block of each of the step's `inputs`."""
    combine: Callable[[T, T], T]
    finish: Callable[[T], Any]
    """Turns the statistic into the function `(block, window)` that is applied to each block."""
    enough: Callable[[T], bool] | None = None
    """Ends the pass early, at the first row of blocks after which it is true of the statistic."""
    _: KW_ONLY
    per_capture: bool = False
    """The statistic corrects each capture, as haze does, so a model may follow it on any image.

    Otherwise it defines the values, and a model accepts only the image that training measured.
    """
    per_column: bool = False
    """The statistic is of each column, so `--load` takes it only for an image of the same width."""

    def shared_with(self, following: FirstPass[Any]) -> FirstPass[Any] | None:
        """In a subclass: one pass over this stage's input that serves the next stage too.

        Its `finish` returns the two stages' statistics.
        """
        return None


@dataclass(frozen=True)
class Step:
    """A planned stage."""

    spec: RasterSpec
    """The output."""
    apply: BlockFunction | FirstPass[Any] | ScenePass[Any] | Deferred
    """From a (band, y, x) block and its window to a block of the same height and width.

    It runs on several threads at once, and must leave its input as it is.
    """
    halo: int = 0
    """Pixels of context on each side, except past the image's edge. The core trims them again."""
    scratch: int = 0
    """Bytes a pixel of working memory, beyond the input and output blocks."""
    stored: bool = False
    """Take values as they are stored. Otherwise they are floats, scaled, with NaN for nodata."""
    reads: Callable[[Window], Window] | None = None
    """For a stage that moves pixels: the input window that an output window needs.

    `apply` then gets that input, and the output window to fill.
    """
    neutral: bool = False
    """Values and their meaning are unchanged (a crop), so a model need not ask for this stage.

    A mask is asked for all the same where it kept pixels out of a mean or a local statistic.
    """
    keeps_glints: bool = False
    """Each cell is made from the same cell of the input, and stays clipped if that was.

    The core marks it as `SATURATED`, or in a picture with a tone curve holds it at white.
    """
    if_empty: str | None = None
    """Why the stage may give no valid pixel at all. With it, writing such a result is an error."""
    unused_bands: tuple[int, ...] = ()
    """The input's bands that have no part in the result. A run on a table keeps those columns."""
    inputs: tuple[LazyRaster | StageInput, ...] = ()
    """Other rasters, on any grid. `apply` gets a block of each after the window.

    They cover the same pixels as the stage's own block, as floats with NaN where there is no value.
    """
    placement: Placement | None = None
    """With `reads`: where each output pixel lies in the input.

    By it, the `inputs` of later stages follow an image that has no georeferencing.
    """


class PassFiles(Options):
    """The options that every stage with a first pass takes."""

    save: Path | None = option(None, "Write what the first pass finds to this file.")
    load: InputFile | None = option(None, "Use a file that --save wrote, and make no first pass.")

    @model_validator(mode="after")
    def _not_both(self) -> Self:
        if self.save and self.load:
            raise ValueError("--save and --load exclude each other; give one")
        return self


class Stage(Options):
    """A step in a pipeline. Subclasses set `name`, declare options as fields and write `plan`."""

    model_remedy: ClassVar[str | None] = None
    """What to do if a model was trained without this stage, where leaving it out is no remedy."""

    _pass_files: PassFiles = PrivateAttr()

    def __init__(self, /, **values: Any) -> None:
        # A stage may have a `save` or a `load` of its own.
        names = (PassFiles.model_fields.keys() & values.keys()) - type(self).model_fields.keys()
        pass_files = PassFiles(**{name: values.pop(name) for name in names})
        super().__init__(**values)
        self._pass_files = pass_files

    @property
    def pass_files(self) -> PassFiles:
        return self._pass_files

    @abstractmethod
    def plan(self, spec: RasterSpec) -> Step:
        """Check the input, raising `UsageError` if it will not do, and say what comes out."""

    def appended_to(self, recipe: Recipe) -> Recipe:
        """The recipe with this stage at its end."""
        return recipe.then(self)

    def record(self, *, neutral: bool = False) -> StageRecord:
        """This stage as an entry in a raster's history."""
        # Defaults are left out, so that a later release can add options without changing the key.
        fields = type(self).model_fields
        given = {
            name: value
            for name, field in fields.items()
            if not (_is_default(value := getattr(self, name), field.default) or field.exclude)
        }
        lasting = {key: given[key] for key in given if not hint(fields[key], "per_capture")}
        key = None if neutral else digest(lasting)[:16]
        return StageRecord(self.name, {name: describe(value) for name, value in given.items()}, key)


def _is_default(value: Any, default: Any) -> bool:
    return value is default or (isinstance(value, str | int | float | tuple) and value == default)


def pixelwise(spec: RasterSpec, function: Callable[[Array], Array], scratch: int = 0) -> Step:
    """A step from a function `(pixels, bands) -> (pixels, k)` that sees valid pixels only.

    `spec` is the output's. A pixel with nodata in any band is nodata in the output.
    """

    def apply(block: Array, window: Window) -> Array:
        pixels = block.reshape(len(block), -1)
        valid = np.asarray(np.isfinite(pixels).all(axis=0))
        result = on_valid(lambda some: np.transpose(function(some.T)), pixels, valid, spec)
        return result.reshape(-1, *window.shape)

    return Step(spec, apply, scratch=scratch + spec.pixel_bytes)


def on_valid(
    function: Callable[[Array], Array], pixels: Array, valid: Array, spec: RasterSpec
) -> Array:
    """`function` of the valid columns of `pixels` (bands, n), with `spec`'s nodata elsewhere."""
    if valid.all():
        return function(pixels)
    if spec.nodata is None and spec.dtype.kind != "f":
        raise ValueError("the input has nodata, so an integer output needs a `nodata` value")
    fill = np.nan if spec.nodata is None else spec.nodata
    result = np.full((len(spec.bands), len(valid)), fill, spec.dtype)
    if valid.any():
        result[:, valid] = function(np.compress(valid, pixels, axis=1))
    return result
