"""`Scenes`: overlapping captures of one thing, and the stages that see them all."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from specflow.api.opening import OpenOptions, PathLike, as_inputs
from specflow.api.raster import Raster
from specflow.api.scene_lists import ListedScene, each_input, is_scene_table, read_scene_table
from specflow.api.scene_passes import DeferredJoin, DeferredStep, Join, Measurement, ScenePass
from specflow.engine.cluster import runner_for
from specflow.engine.first_passes import run_first_passes, with_scenes_measured
from specflow.engine.progress import progress_meter
from specflow.engine.runners import Runner
from specflow.engine.settings import Resources
from specflow.errors import OptionError, PluginError, UsageError, listed, plugin_errors
from specflow.identity import files_in, hashed_fields, job_digest
from specflow.pipeline.calls import StageCall
from specflow.pipeline.recipe import Recipe
from specflow.pipeline.saved_passes import check_save_target
from specflow.pipeline.stage import Stage, Step
from specflow.raster.history import merge_histories
from specflow.raster.overlaps import Overlap, find_overlaps
from specflow.raster.spec import RasterSpec
from specflow.threads import available_cores

T = TypeVar("T")
R = TypeVar("R")

_WORKER_BYTES = 100 * 10**6  # what reading a scene with `blocks_of` takes, with room to spare


class SceneStage(Stage):
    """A stage that is planned with all the scenes of a job. A lone raster is a job of one."""

    joins: ClassVar[bool] = False
    """It makes one image of the scenes, so `plan_scenes` returns a `Join`."""

    @abstractmethod
    def plan_scenes(self, scenes: Scenes, own: Sequence[Self]) -> Sequence[Step] | Join[Any]:
        """Check the scenes, reading no pixels, and give a `Step` for each.

        `own` is this stage with each scene's `{column}` filled in; `self` is the first of them.
        A step whose spec has another history than its input's hands that history on.
        """

    def measure_now(self, scenes: Scenes, measure: Callable[[Scenes], T]) -> T:
        """`measure(scenes)` while planning, for a stage whose specs depend on the pixels.

        With --load it is the saved result, which the stage must check against the scenes.
        """
        scenes._was_measured = True
        measurement = Measurement(self, scenes, measure, {"stage": (self.name, self.name)})
        if self.pass_files.load:
            return measurement.loaded  # type: ignore[no-any-return]
        with runner_for(scenes.runner.resources, progress=scenes.runner.progress) as runner:
            return measurement.run(runner, None, overwrite=scenes.overwrite)[0]  # type: ignore[no-any-return]

    def plan(self, spec: RasterSpec) -> Step:
        raise UsageError(f"{self.name} needs whole scenes, and cannot run on this input")

    def appended_to(self, recipe: Recipe) -> Recipe:
        return Scenes([Raster(recipe)]).pipe(self)[0].recipe


class Scenes:
    """Rasters with names, such as flight strips or the frames of a painting. Nothing is read yet.

    `inputs` are paths, patterns or rasters, each a scene, or one table as for `--scenes`. The
    options are those of `sf.open`.
    """

    def __init__(
        self, inputs: PathLike | Iterable[PathLike | Raster | ListedScene], **options: Any
    ) -> None:
        given: Any = as_inputs(inputs)
        if len(given) == 1 and is_scene_table(given[0]):
            given = read_scene_table(given[0])
        elif not (given and all(isinstance(each, ListedScene) for each in given)):
            if not all(isinstance(each, os.PathLike | Raster) for each in given):
                raise OptionError("sf.Scenes takes paths and rasters; for arrays, sf.from_array")
            given = each_input(given, OpenOptions(**options))
        opening = OpenOptions(**options)
        self.names: tuple[str, ...] = tuple(scene.name for scene in given)
        self.columns: tuple[Mapping[str, str], ...] = tuple(scene.columns for scene in given)
        self._rasters: tuple[Raster, ...] = tuple(scene.open_with(opening) for scene in given)
        self.runner, self.overwrite = Runner(Resources()), False
        self._was_measured = False

    def __len__(self) -> int:
        return len(self._rasters)

    def __iter__(self) -> Iterator[Raster]:
        return iter(self._rasters)

    def __getitem__(self, key: int | str) -> Raster:
        """A scene, by its position or its name."""
        if isinstance(key, str) and key not in self.names:
            raise KeyError(key)
        return self._rasters[self.names.index(key) if isinstance(key, str) else key]

    def __repr__(self) -> str:
        return f"<Scenes: {listed(self.names, 5)}>"

    def pipe(self, stage: str | Stage | StageCall, /, **options: Any) -> Scenes:
        """The scenes after one more stage. In its options, {column} is each scene's own value."""
        if isinstance(stage, str):
            stage = StageCall(stage, options)
        elif not isinstance(stage, Stage | StageCall) or options:
            raise OptionError("pipe takes a stage's name with options, or a Stage object alone")
        if isinstance(stage, StageCall) and stage.columns:
            own: list[Any] = [stage.build(columns) for columns in self.columns]
        else:
            own = [stage if isinstance(stage, Stage) else stage.build()] * len(self)
        if isinstance(own[0], SceneStage):
            return self._through_scene_stage(own)
        saves = [each.pass_files.save for each in own if each.pass_files.save]
        if len(set(saves)) < len(saves):
            raise OptionError(f"several scenes have --save {saves[0]}; put {{name}} in it")
        return self._with(map(self._piped, range(len(self)), own))

    def merge(self, **options: Any) -> Raster:
        """The scenes as one image. The options are those of the stage `merge`."""
        return self.pipe("merge", **options)[0]

    def overlaps(self) -> list[Overlap]:
        """The pairs of scenes whose grids meet, in order. No pixel is read."""
        return find_overlaps([raster.spec for raster in self])

    def map(self, work: Callable[[T], R], items: Iterable[T], label: str = "scenes") -> list[R]:
        """`work` for each item, such as a scene, on the job's threads or cluster, with progress.

        On a cluster the work and each item are pickled, so neither should hold all the scenes.
        """
        tasks, results, runner = list(items), list[R](), self.runner
        with progress_meter(label, len(tasks), shown=runner.progress, in_pixels=False) as advance:

            def keep(result: R) -> None:
                results.append(result)
                advance(1)

            workers = runner.resources.workers or available_cores()
            fitting = max(runner.resources.memory // _WORKER_BYTES, 1)
            runner.run(work, tasks, keep, min(workers, fitting))
        return results

    def fingerprint(self) -> str:
        """Text that changes with any scene, its name or its stages."""
        return self._fingerprint

    @cached_property
    def _fingerprint(self) -> str:
        return job_digest(self.names, self._rasters)

    def run_on(self, runner: Runner, *, overwrite: bool = False) -> Scenes:
        """The same scenes, whose measuring uses these resources."""
        result = copy(self)
        result.runner, result.overwrite = runner, overwrite
        return result

    def prepared(self, runner: Runner, cache: Path | None, *, overwrite: bool) -> Scenes:
        """The scenes with their first passes done, so that any window can be read."""
        recipes = []
        for index, raster in enumerate(self):
            own = cache and cache / str(index)
            # What an earlier stage found in all the scenes is kept once, with the first of them.
            recipe = with_scenes_measured(raster.recipe, runner, None if index else own, overwrite)
            recipes.append(run_first_passes(recipe, runner, own, overwrite=overwrite))
        return self._with(map(Raster, recipes)).run_on(runner, overwrite=overwrite)

    def _with(self, rasters: Iterable[Raster]) -> Scenes:
        result = copy(self)
        result._rasters = tuple(rasters)
        vars(result).pop("_fingerprint", None)
        return result

    def _piped(self, index: int, stage: Stage) -> Raster:
        try:
            return self[index].pipe(stage)
        except UsageError as error:
            if len(self) == 1:
                raise
            raise type(error)(f"{self.names[index]}: {error}") from error

    def _through_scene_stage(self, own: Sequence[SceneStage]) -> Scenes:
        stage, files = own[0], own[0].pass_files
        if any(raster.spec.live for raster in self):
            raise UsageError(f"{stage.name} needs whole scenes; write the live stream first")
        if any(each.pass_files != files for each in own):
            raise OptionError(f"{stage.name} has one --save or --load for all scenes; name one")
        if files.save:
            check_save_target(files.save)
        shown = copy(self)
        with plugin_errors(f"the stage {stage.name} failed to plan"):
            plan = stage.plan_scenes(shown, own)
        defers = isinstance(plan, Join) or any(isinstance(x.apply, ScenePass) for x in plan)
        if (files.save or files.load) and not (defers or shown._was_measured):
            raise OptionError(f"{stage.name} measures nothing here; leave out --save and --load")
        if isinstance(plan, Join) != stage.joins:
            raise PluginError(f"{stage.name} must set `joins` exactly if it returns a Join")
        distinct = list({id(each): each for each in own}.values())
        job = job_digest(self.fingerprint(), distinct, files.load)
        if isinstance(plan, Join):
            return self._joined(distinct, plan, job)
        return self._stepped(own, plan, job)

    def _stepped(self, own: Sequence[SceneStage], steps: Sequence[Step], job: str) -> Scenes:
        measurements: dict[int, Measurement] = {}
        recipes = []
        for index, (raster, stage, step) in enumerate(zip(self, own, steps, strict=True)):
            if isinstance(fit := step.apply, ScenePass):
                if id(fit) not in measurements:
                    if measurements:
                        raise PluginError(f"the steps of {stage.name} must share one ScenePass")
                    measurements[id(fit)] = Measurement.of(
                        stage, self, fit.measure, per_scene=fit.per_scene
                    )
                step = replace(step, apply=DeferredStep(measurements[id(fit)], fit.finish, index))
            recipes.append(raster.recipe.then_among_scenes(stage, step, job))
            if isinstance(step.apply, DeferredStep):
                step.apply.planned = recipes[-1]
        return self._with(map(Raster, recipes))

    def _joined(self, stages: Sequence[SceneStage], join: Join[Any], job: str) -> Scenes:
        history = merge_histories([raster.spec.history for raster in self])
        if history is not None:
            history = (*history, stages[0].record(neutral=True))
        options = [[stage.pass_files.load, *hashed_fields(stage).values()] for stage in stages]
        files = tuple(dict.fromkeys(files_in([list(self), options])))
        measurement = Measurement.of(stages[0], self, join.measure, per_scene=True)
        join = replace(join, spec=join.spec.replace(history=history))
        result = self._with([Raster(DeferredJoin(join, files, job, measurement))])
        result.names, result.columns = ("merged",), ({"name": "merged"},)
        return result
