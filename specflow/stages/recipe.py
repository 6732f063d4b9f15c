"""A source with its planned stages, and how one window of the result is made."""

from __future__ import annotations

import dataclasses
import sys
from bisect import bisect_right
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from specflow.arrays import Array
from specflow.errors import InputError, SpecflowError, UsageError, plugin_errors
from specflow.identity import digest, files_in
from specflow.raster.source import Source
from specflow.raster.spec import RasterSpec
from specflow.raster.window import Window
from specflow.stages.stage import FirstPass, Flagged, Stage, Step
from specflow.version import __version__

Tallies = dict[str, tuple[int, int]]
"""For each label, how many were flagged and out of how many."""


def add_tallies(total: Tallies, more: Tallies) -> None:
    for label, (flagged, seen) in more.items():
        before = total.get(label, (0, 0))
        total[label] = before[0] + flagged, before[1] + seen


@dataclass(frozen=True)
class Link:
    """One stage in a recipe: what goes in, and its plan."""

    stage: Stage
    given: RasterSpec
    step: Step

    def needs(self, window: Window, *, halo: bool = True) -> Window:
        """The input window behind an output window."""
        if self.step.reads:
            return self.step.reads(window)
        if halo and self.step.halo:
            return window.grow(self.step.halo).intersect(self.given.window)
        return window

    def bottom_behind(self, row: int) -> int:
        return self.needs(Window(row, 0, 1, self.step.spec.width)).bottom

    def admit(self, block: Array) -> Array:
        """A stored block in the form that the step asked for."""
        return np.ascontiguousarray(block) if self.step.stored else self.given.decode(block)

    def run(self, block: Array, window: Window, own: Window, tallies: Tallies) -> Array:
        """Make `window` of the output. Flags are counted in `own` only, so halos count once."""
        step = self.step
        if isinstance(step.apply, FirstPass):
            raise UsageError(f"{self.stage.name} needs a first pass over the whole image")
        covered = window if step.reads else self.needs(window)
        with plugin_errors(f"the stage {self.stage.name} failed on {window}"):
            with np.errstate(divide="ignore", invalid="ignore"):
                result = step.apply(self.admit(block), covered)
            values, flags = result if isinstance(result, Flagged) else (result, {})
            values = _as_declared(values, step.spec, covered)
        for label, mask in flags.items():
            counted = cut(np.broadcast_to(mask, mask.shape[:-2] + covered.shape), covered, own)
            count = int(np.count_nonzero(counted)) if mask.any() else 0, counted.size
            add_tallies(tallies, {f"{self.stage.name}: {label}": count})
        return cut(values, covered, window)


def _as_declared(values: Array, spec: RasterSpec, window: Window) -> Array:
    expected = (len(spec.bands), *window.shape)
    if values.shape != expected:
        raise ValueError(f"it returned a block of shape {values.shape}, but declared {expected}")
    return values.astype(spec.dtype, casting="same_kind", copy=False)


def cut(block: Array, covered: Window, wanted: Window) -> Array:
    """The part `wanted` of a block that covers `covered`."""
    part = wanted.within(covered)
    return block[..., part.rows, part.columns]


@dataclass(frozen=True)
class Recipe:
    """A source and a chain of planned stages."""

    source: Source
    links: tuple[Link, ...] = ()

    @property
    def spec(self) -> RasterSpec:
        return self.links[-1].step.spec if self.links else self.source.spec

    @property
    def files(self) -> tuple[Path, ...]:
        """Every file that the result depends on."""
        options = [value for link in self.links for _, value in link.stage]
        return self.source.files + files_in(options)

    def then(self, stage: Stage, *, recorded: bool = True) -> Recipe:
        """This recipe with one more stage, which is checked now."""
        given = self.spec
        with plugin_errors(f"the stage {stage.name} failed to plan"):
            step = stage.plan(given)
        if given.live and isinstance(step.apply, FirstPass):
            raise UsageError(
                f"{stage.name} needs a first pass over the whole image, and a live stream cannot "
                "be replayed; write the stream to a file, and run the stage on that"
            )
        if recorded and not (step.neutral and given.history is None):
            history = (*(given.history or ()), stage.record(neutral=step.neutral))
            step = dataclasses.replace(step, spec=step.spec.replace(history=history))
        return Recipe(self.source, (*self.links, Link(stage, given, step)))

    def fingerprint(self) -> str:
        """Text that changes with the inputs, the options or the stages' code."""
        stages = [(link.stage.name, link.stage, _code_of(link.stage)) for link in self.links]
        return digest(__version__, self.source, stages)

    def ended(self, source: Source) -> Recipe:
        """A live recipe over `source`, which has the height that the stream turned out to have."""
        recipe = Recipe(source)
        for link in self.links:
            given = recipe.spec
            height = given.height
            if link.step.reads:
                rows = range(link.step.spec.height)
                height = bisect_right(rows, height, key=link.bottom_behind)
            if not height:
                raise InputError(
                    f"the stream ended before the first line that {link.stage.name} keeps"
                )
            step = dataclasses.replace(link.step, spec=link.step.spec.replace(height=height))
            recipe = Recipe(source, (*recipe.links, Link(link.stage, given, step)))
        return recipe

    def windows(self, window: Window, *, halo: bool = True) -> list[Window]:
        """The window of the source, then of each stage's output, behind a window of the result."""
        windows = [window]
        for link in reversed(self.links):
            windows.insert(0, link.needs(windows[0], halo=halo))
        return windows

    def read_source(self, window: Window) -> Array:
        if not window.pixels:  # a stage that moves pixels may look outside the image
            return np.empty((len(self.source.spec.bands), *window.shape), self.source.spec.dtype)
        try:
            return self.source.read(window)
        except SpecflowError:
            raise
        except Exception as error:
            name = self.source.files[0] if self.source.files else "the input"
            raise InputError(f"cannot read {window} of {name}: {error!r}") from error

    def transform(self, block: Array, window: Window, tallies: Tallies) -> Array:
        """Run the stages on `block`, which is what the source holds behind `window`."""
        if self.links and not block.flags.owndata:
            block = block.copy()  # it may be the user's own array, or shared with the next chunk
        made, own = self.windows(window)[1:], self.windows(window, halo=False)[1:]
        for link, link_window, own_window in zip(self.links, made, own, strict=True):
            block = link.run(block, link_window, own_window, tallies)
        return block

    def compute(self, window: Window) -> Array:
        """One window of the result, made on this thread."""
        return self.transform(self.read_source(self.windows(window)[0]), window, {})

    def working_bytes(self, window: Window) -> int:
        """The most memory that making `window` takes at any one stage."""
        windows = self.windows(window)
        peak = window.pixels * self.spec.pixel_bytes
        for link, needed in zip(self.links, windows, strict=False):
            given, step = link.given, link.step
            decoded = 0 if step.stored else len(given.bands) * (given.float_dtype.itemsize + 1)
            # A second copy of the output stands for NumPy's temporaries.
            per_pixel = given.pixel_bytes + decoded + step.scratch + 2 * step.spec.pixel_bytes
            peak = max(peak, max(needed.pixels, window.pixels) * per_pixel)
        return peak

    @property
    def widest_pixel(self) -> int:
        """The bytes of a pixel where it is largest."""
        return max([self.source.spec.pixel_bytes, *(x.step.spec.pixel_bytes for x in self.links)])


def _code_of(stage: Stage) -> Path | None:
    file = getattr(sys.modules.get(type(stage).__module__), "__file__", None)
    return Path(file) if file else None
