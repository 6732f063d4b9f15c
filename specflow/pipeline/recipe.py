"""A source with its planned stages, and how one window of the result is made."""

from __future__ import annotations

import dataclasses
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np

from specflow.arrays import Array
from specflow.errors import InputError, SpecflowError, UsageError, plugin_errors
from specflow.identity import file_stamp, files_in, hashed_fields, job_digest, objects_in
from specflow.pipeline.deferred import Deferred
from specflow.pipeline.glints import marks_glints
from specflow.pipeline.inputs import AlignedInput
from specflow.pipeline.planned import PlannedStage, cut
from specflow.pipeline.records import record_of
from specflow.pipeline.saved_passes import check_save, load_pass
from specflow.pipeline.shares import Share
from specflow.pipeline.stage import FirstPass, Stage, StageInput, Step
from specflow.pipeline.tallies import Tallies, listening, pass_on, sum_tallies
from specflow.raster.metadata import StageRecord
from specflow.raster.source import Source
from specflow.raster.spec import RasterSpec
from specflow.raster.window import Window
from specflow.remote import as_path
from specflow.threads import stop_if_asked
from specflow.version import __version__

_NARROWEST_PART = 256
_WORTH_PARTING = 0.75  # of the pixels that would be read for the whole


class Computed(NamedTuple):
    """One chunk of a result."""

    window: Window
    block: Array
    tallies: Tallies


def _inheriting_labels(given: RasterSpec, output: RasterSpec) -> RasterSpec:
    """`output`, with each new band marked: it may come from an input band that saw labels."""
    unmarked = {(band.name, band.wavelength) for band in given.bands if not band.saw_labels}
    bands = (
        band
        if (band.name, band.wavelength) in unmarked
        else dataclasses.replace(band, saw_labels=True)
        for band in output.bands
    )
    return output.replace(bands=tuple(bands))


@dataclass(frozen=True)
class Recipe:
    """A source and a chain of planned stages."""

    source: Source
    stages: tuple[PlannedStage, ...] = ()
    stamps: Mapping[Path, str] = field(default_factory=dict)
    """The state of each input file when it entered the recipe."""

    def __post_init__(self) -> None:
        if not self.stamps:
            object.__setattr__(self, "stamps", _stamps(self.source.files))

    @property
    def spec(self) -> RasterSpec:
        return self.stages[-1].step.spec if self.stages else self.source.spec

    @property
    def files(self) -> tuple[Path, ...]:
        """Every file that the result depends on."""
        options = [list(hashed_fields(planned.stage).values()) for planned in self.stages]
        loaded = [planned.stage.pass_files.load for planned in self.stages]
        return self.source.files + files_in([options, loaded, self._inputs])

    @property
    def _inputs(self) -> list[Recipe]:
        return [each.recipe for planned in self.stages for each in planned.inputs]

    @property
    def is_ready(self) -> bool:
        """Whether pixels can be made with no first pass, and no measuring of scenes."""
        ready = (callable(planned.step.apply) for planned in self.stages)
        return all(ready) and not isinstance(self.source, Deferred)

    def then(self, stage: Stage, *, recorded: bool = True) -> Recipe:
        """This recipe with one more stage, which is checked now."""
        given, save, load = self.spec, stage.pass_files.save, stage.pass_files.load
        stamps = {**_stamps(_files_read_by(stage)), **self.stamps}
        with plugin_errors(f"the stage {stage.name} failed to plan"):
            step, fitted_to = load_pass(load, stage, given) if load else (stage.plan(given), None)
        if save:
            check_save(save, stage, step)
        if given.live and isinstance(step.apply, FirstPass):
            raise UsageError(
                f"{stage.name} needs a first pass over the whole image, and a live stream cannot "
                "be replayed; run the stage on a file with --save, and here with --load"
            )
        if recorded and not (step.neutral and given.history is None):
            record = record_of(stage, given, step, self.source)
            if load:
                options = record.options | {"load": load.name}
                record = dataclasses.replace(record, options=options, fitted_to=fitted_to)
            history = (*self._history(), record)
            step = dataclasses.replace(step, spec=step.spec.replace(history=history))
        return self._with(stage, step, stamps)

    def then_among_scenes(self, stage: Stage, step: Step, job: str) -> Recipe:
        """This recipe with the step that a stage planned for it, on seeing all the scenes."""
        stamps = {**_stamps(_files_read_by(stage)), **self.stamps}
        if step.spec.history is not None or not step.neutral:
            record = stage.record(neutral=step.neutral)
            record = dataclasses.replace(record, uses_neighbours=bool(step.halo))
            history = self._history() if step.spec.history is None else step.spec.history
            step = dataclasses.replace(step, spec=step.spec.replace(history=(*history, record)))
        return self._with(stage, step, stamps, job)

    def _with(
        self, stage: Stage, step: Step, stamps: dict[Path, str], job: str | None = None
    ) -> Recipe:
        if (given := self.spec).saw_labels:
            step = dataclasses.replace(step, spec=_inheriting_labels(given, step.spec))
        if step.keeps_glints and marks_glints(given, step.spec):
            step = dataclasses.replace(step, spec=step.spec.replace(marks_saturation=True))
        earlier = sum(planned.stage.name == stage.name for planned in self.stages)
        label = f"{stage.name} ({earlier + 1})" if earlier else stage.name
        wanted = (x if isinstance(x, StageInput) else StageInput(x) for x in step.inputs)
        inputs = tuple(AlignedInput.of(each, stage, self) for each in wanted)
        for each in inputs:
            stamps = {**each.recipe.stamps, **stamps}
        planned = PlannedStage(stage, given, step, label, inputs, job)
        return Recipe(self.source, (*self.stages, planned), stamps)

    def _history(self) -> tuple[StageRecord, ...]:
        """The history so far. If the source has none, it holds the crops and masks since."""
        if self.spec.history is not None:
            return self.spec.history
        return tuple(
            planned.stage.record(neutral=True)
            if planned.job
            else record_of(planned.stage, planned.given, planned.step, self.source)
            for planned in self.stages
        )

    def fingerprint(self) -> str:
        """Text that changes with the inputs, the options or the code behind any of them."""
        stages = [(planned.stage, planned.stage.pass_files.load) for planned in self.stages]
        inputs = [each.fingerprint() for each in self._inputs]
        inputs += [planned.job for planned in self.stages if planned.job]
        return job_digest(__version__, self.source, stages, list(self.stamps.values()), *inputs)

    def require_unchanged(self) -> None:
        """Refuse a result that may mix two versions of an input."""
        for path, stamp in self.stamps.items():
            if file_stamp(path) != stamp:
                raise InputError(
                    f"{path} has changed since it was opened; once nothing is writing to it, "
                    "run the command again, or in Python open it again"
                )

    def ended(self, source: Source) -> Recipe:
        """A live recipe over `source`, which has the height that the stream turned out to have."""
        recipe = Recipe(source)
        for planned in self.stages:
            if not (height := planned.output_height(recipe.spec.height)):
                raise InputError(
                    f"the stream ended before the first line that {planned.stage.name} keeps"
                )
            step = dataclasses.replace(planned.step, spec=planned.step.spec.replace(height=height))
            shortened = dataclasses.replace(planned, given=recipe.spec, step=step)
            recipe = Recipe(source, (*recipe.stages, shortened))
        return recipe

    def windows(self, window: Window) -> list[Window]:
        """The window of the source, then of each stage's output, behind a window of the result."""
        windows = [window]
        for planned in reversed(self.stages):
            windows.insert(0, planned.needs(windows[0]))
        return windows

    def chunks(self, windows: Sequence[Window]) -> Iterator[Computed]:
        """Read what neighbouring chunks need in one go, then make each in turn, on this thread."""
        if halves := self._halves(reduce(Window.union, windows)):
            yield from self._in_halves(windows, halves)
            return
        needed = [self.windows(window)[0] for window in windows]
        covered = reduce(Window.union, [each for each in needed if each.pixels] or needed[:1])
        with listening() as tallies:
            stored = self._read_source(covered)
        for window, source_window in zip(windows, needed, strict=True):
            stop_if_asked()
            block = stored if len(windows) == 1 else cut(stored, covered, source_window)
            with listening():  # what the stages' other inputs flag is not this image's
                block = self._run_stages(block, window, tallies)
            pass_on(tallies)
            yield Computed(window, block, tallies)
            tallies = {}

    def _halves(self, window: Window) -> list[Window]:
        """Its halves, if it lies so aslant in the source that they need much less of that."""
        is_long = window.width > 2 * max(window.height, _NARROWEST_PART)
        if not (is_long and any(planned.step.reads for planned in self.stages)):
            return []
        halves = list(window.split((window.height, math.ceil(window.width / 2))))
        whole, *parts = (self.windows(each)[0].pixels for each in (window, *halves))
        return halves if sum(parts) < _WORTH_PARTING * whole else []

    def _in_halves(self, windows: Sequence[Window], halves: list[Window]) -> Iterator[Computed]:
        if middle := len(windows) // 2:
            yield from self.chunks(windows[:middle])
            yield from self.chunks(windows[middle:])
        else:
            parts = [next(self.chunks([half])) for half in halves]
            block = np.concatenate([part.block for part in parts], axis=2)
            yield Computed(windows[0], block, sum_tallies(part.tallies for part in parts))

    def part_at_once(self, window: Window) -> Window:
        """As much of the middle of `window` as `chunks` reads in one go."""
        while halves := self._halves(window):
            window = halves[0]._replace(left=window.left + window.width // 4)
        return window

    def compute(self, window: Window) -> Array:
        """One window of the result, made on this thread."""
        if not window.pixels:
            return np.empty((len(self.spec.bands), *window.shape), self.spec.dtype)
        return next(self.chunks([window])).block

    def _read_source(self, window: Window) -> Array:
        if not window.pixels:  # a stage that moves pixels may look outside the image
            return np.empty((len(self.source.spec.bands), *window.shape), self.source.spec.dtype)
        try:
            return self.source.read(window)
        except SpecflowError:
            raise
        except Exception as error:
            name = self.source.files[0] if self.source.files else "the input"
            raise InputError(f"cannot read {window} of {name}: {error!r}") from error

    def _run_stages(self, block: Array, window: Window, tallies: Tallies) -> Array:
        """Run the stages on `block`, which is what the source holds behind `window`."""
        is_converted = self.stages and not self.stages[0].step.stored and block.dtype.kind != "f"
        if self.stages and not (block.flags.owndata or is_converted):
            block = block.copy()  # it may be the user's own array, or shared with the next chunk

        def share(position: int) -> Share:
            later = [planned.step for planned in self.stages[:position:-1]]
            return reduce(Share.before, later, Share(window))

        made = self.windows(window)[1:]
        for position, planned in enumerate(self.stages):
            block = planned.run(block, made[position], partial(share, position), tallies)
        return block

    def working_bytes(self, window: Window) -> int:
        """The most memory that making `window` takes at any one stage."""
        windows = self.windows(self.part_at_once(window))
        peak = window.pixels * self.spec.pixel_bytes
        for planned, needed in zip(self.stages, windows, strict=False):
            given, step = planned.given, planned.step
            decoded = 0 if step.stored else len(given.bands) * (given.float_dtype.itemsize + 1)
            # A second copy of the output stands for NumPy's temporaries.
            per_pixel = given.pixel_bytes + decoded + step.scratch + 2 * step.spec.pixel_bytes
            inputs = sum(each.working_bytes(needed) for each in planned.inputs)
            peak = max(peak, max(needed.pixels, windows[-1].pixels) * per_pixel + inputs)
        return peak

    @property
    def widest_pixel(self) -> int:
        """The bytes behind a pixel of the result, at the stage where they are most."""
        widest, pixels = self.spec.pixel_bytes, 1.0
        for planned in reversed(self.stages):
            pixels *= planned.shrinkage
            widest = max(widest, round(pixels * planned.given.pixel_bytes))
        return widest


def _files_read_by(stage: Stage) -> list[Path]:
    """The files and rasters that a stage's options name. A model is in memory, and is not one."""
    values = [stage.pass_files.load, *hashed_fields(stage).values()]
    items = [item for v in values for item in (v if isinstance(v, list | tuple) else [v])]
    named = [item for item in items if isinstance(item, Path | str)]
    # Unlike the method of `Path`, this function accepts text that is too long for a file's name.
    paths = [as_path(name) for name in named if isinstance(name, Path) or os.path.isfile(name)]  # noqa: PTH113
    sources = [each for each in objects_in(values) if isinstance(each, Source)]
    return paths + [file for source in sources for file in source.files]


def _stamps(files: Iterable[Path]) -> dict[Path, str]:
    # The store of a live stream is meant to be read while it grows.
    lasting = {file.absolute(): None for file in files if not file.stem.endswith(".partial")}
    return {file: file_stamp(file) for file in lasting}
