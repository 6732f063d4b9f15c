"""One planned stage of a recipe, and how it makes a window of its output."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from specflow.arrays import Array
from specflow.errors import UsageError, plugin_errors
from specflow.pipeline.glints import with_glints
from specflow.pipeline.inputs import AlignedInput
from specflow.pipeline.shares import Share
from specflow.pipeline.stage import Flagged, Stage, Step
from specflow.pipeline.tallies import (
    Tallies,
    add_tallies,
    count_emptiness,
    count_flagged,
    valid_cells,
)
from specflow.raster.spec import RasterSpec
from specflow.raster.window import Window


@dataclass(frozen=True)
class PlannedStage:
    """A stage in a recipe, with the spec of its input and the step that it planned for that."""

    stage: Stage
    given: RasterSpec
    step: Step
    label: str
    """The stage's name, with a number if it has come before."""
    inputs: tuple[AlignedInput, ...] = ()
    job: str | None = None
    """For a stage that saw all the scenes of a job, their fingerprint."""

    def needs(self, window: Window) -> Window:
        """The input window behind an output window."""
        if not window.pixels:
            return window
        if self.step.reads:
            return self.step.reads(window)
        if self.step.halo:
            return window.grow(self.step.halo).intersect(self.given.window)
        return window

    @cached_property
    def shrinkage(self) -> float:
        """How many of the input's pixels one of the output stands for."""
        placement = self.step.placement
        return math.prod(placement.pixel_size(self.step.spec.window)) if placement else 1

    def prepare_input(self, block: Array) -> Array:
        """A stored block in the form that the step asked for."""
        return np.ascontiguousarray(block) if self.step.stored else self.given.decode(block)

    def read_inputs(self, window: Window) -> list[Array]:
        """A block of each of the step's other rasters, for a window of its input."""
        return [each.read(window) for each in self.inputs]

    def run(
        self, block: Array, window: Window, share: Callable[[], Share], tallies: Tallies
    ) -> Array:
        """Make `window` of the output. Flags are counted in its `share`, so halos count once."""
        step = self.step
        if not window.pixels:  # a later stage looks outside the image
            return np.empty((len(step.spec.bands), *window.shape), step.spec.dtype)
        if not callable(step.apply):
            raise UsageError(f"{self.stage.name} needs a first pass over the whole image")
        covered = window if step.reads else self.needs(window)
        others = self.read_inputs(self.needs(window)) if self.inputs else []
        with plugin_errors(f"the stage {self.stage.name} failed on {window}"):
            with np.errstate(divide="ignore", invalid="ignore"):
                result = step.apply(self.prepare_input(block), covered, *others)
            values, flags = result if isinstance(result, Flagged) else (result, {})
            values = _as_declared(values, step.spec, covered)
        if step.keeps_glints:
            values = with_glints(block, self.given, values, step.spec)
        if step.if_empty:
            add_tallies(tallies, count_emptiness(values, step.spec, step.if_empty))
        if flags and (own := share()).window.pixels:
            # The input of a stage that moves pixels is on another grid than its flags.
            basis, spec = (values, step.spec) if step.reads else (block, self.given)
            valid = valid_cells(cut(basis, covered, own.window), spec)
            if (inside := own.mask()) is not None:
                valid = inside[None] if valid is None else valid & inside
            for text, mask in flags.items():
                flagged = cut(
                    np.broadcast_to(mask, mask.shape[:-2] + covered.shape), covered, own.window
                )
                count = count_flagged(flagged, valid, any_flagged=bool(mask.any()))
                add_tallies(tallies, {f"{self.label}: {text}": count})
        return cut(values, covered, window)

    def output_height(self, lines: int) -> int:
        """How many rows of the output the first `lines` of the input are enough for."""
        if not self.step.reads:
            return lines
        height, width = self.step.spec.window.shape
        return bisect_right(
            range(height), lines, key=lambda y: self.needs(Window(y, 0, 1, width)).bottom
        )


def _as_declared(values: Array, spec: RasterSpec, window: Window) -> Array:
    expected = (len(spec.bands), *window.shape)
    if values.shape != expected:
        raise ValueError(f"it returned a block of shape {values.shape}, but declared {expected}")
    return values.astype(spec.dtype, casting="same_kind", copy=False)


def cut(block: Array, covered: Window, wanted: Window) -> Array:
    """The part `wanted` of a block that covers `covered`."""
    part = wanted.within(covered)
    return block[..., part.rows, part.columns]
