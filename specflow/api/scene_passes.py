"""What a scene stage measures in all its scenes, once: deferred, cached, saved and loaded."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from specflow.arrays import Array
from specflow.engine.first_passes import cached
from specflow.engine.runners import Runner
from specflow.errors import InputError, PluginError, SpecflowError, UsageError, plugin_errors
from specflow.pipeline.deferred import Deferred
from specflow.pipeline.recipe import Recipe
from specflow.pipeline.saved_passes import Conditions, load_found, save_found, stage_conditions
from specflow.pipeline.stage import BlockFunction, Stage
from specflow.raster.source import Source
from specflow.raster.spec import RasterSpec
from specflow.raster.window import Window

if TYPE_CHECKING:
    from specflow.api.scene_set import Scenes

T = TypeVar("T")


@dataclass(frozen=True)
class ScenePass(Generic[T]):
    """A fit to all the scenes together. The same one is the `apply` of every scene's `Step`."""

    measure: Callable[[Scenes], T]
    """Runs once, when pixels are first asked for. It finds what a `FirstPass` may find."""
    finish: Callable[[T, int], BlockFunction]
    """From what was found and a scene's position to the function for that scene's blocks."""
    _: KW_ONLY
    per_scene: bool = True
    """What is found belongs to these scenes, so `--load` takes it for the same names only."""


@dataclass(frozen=True)
class Join(Generic[T]):
    """The plan of a stage that makes one image of all the scenes."""

    spec: RasterSpec
    measure: Callable[[Scenes], T]
    """As in a `ScenePass`."""
    finish: Callable[[T, Scenes], Callable[[Window], Array]]
    """Gives the function that makes a window of the image, as stored values, on any thread."""
    block_shape: tuple[int, int] = (1, 1)
    """The least that is worth making at once."""
    scratch: int = 0
    """Bytes a pixel of working memory, beyond the window itself."""


@dataclass
class Measurement:
    """One stage's measuring of its scenes, which all the recipes that follow it share."""

    stage: Stage
    scenes: Scenes
    measure: Callable[[Scenes], Any]
    conditions: Conditions
    """What must be the same where a saved result is loaded."""
    _found: list[Any] = field(default_factory=list)
    _prepared: Scenes | None = None
    _failure: SpecflowError | None = None

    @classmethod
    def of(
        cls, stage: Stage, scenes: Scenes, measure: Callable[[Scenes], Any], *, per_scene: bool
    ) -> Measurement:
        """The measurement of a deferred pass, whose result is of these values and bands."""
        conditions = stage_conditions(stage, scenes[0].spec)
        if per_scene:
            shapes = [raster.shape for raster in scenes]
            conditions["scenes"] = repr((scenes.names, shapes)), ", ".join(scenes.names)[:200]
        return cls(stage, scenes, measure, conditions)

    def __post_init__(self) -> None:
        if path := self.stage.pass_files.load:
            self._found.append(load_found(path, self.stage, self.conditions))

    @property
    def loaded(self) -> Any:
        """What --load gave."""
        return self._found[0]

    def run(self, runner: Runner, cache: Path | None, *, overwrite: bool) -> tuple[Any, Scenes]:
        """What was found, and the scenes with their own passes done."""
        if self._failure:  # in a batch, each scene would otherwise measure all of them again
            raise self._failure
        file = cache and cache / "scenes.npz"
        if self._prepared is None:
            scenes = self.scenes.prepared(runner, cache and cache / "scenes", overwrite=overwrite)
            if not self._found:
                self._found.append(self._measured(scenes, file))
            if path := self.stage.pass_files.save:
                found, origin = self._found[0], self.scenes.fingerprint()
                save_found(path, self.stage, self.conditions, found, origin, overwrite=overwrite)
            self._prepared = scenes.run_on(self.scenes.runner)
        elif file:  # a batch resumes with the scene that it was writing, so each keeps a copy
            cached(file, lambda: self._found[0], type(self.stage))
        return self._found[0], self._prepared

    def _measured(self, scenes: Scenes, file: Path | None) -> Any:
        try:
            with plugin_errors(f"the stage {self.stage.name} failed to measure the scenes"):
                found = cached(file, partial(self.measure, scenes), type(self.stage))
        except (InputError, PluginError) as error:
            self._failure = error
            raise
        for raster in scenes:
            raster.recipe.require_unchanged()
        return found


class DeferredStep(Deferred):
    """The function of one scene's step, before the fit.

    It is no dataclass, so that the fingerprint of one scene does not walk through all the others.
    """

    planned: Recipe
    """The scene's recipe, which ends with this step."""

    def __init__(
        self, measurement: Measurement, finish: Callable[[Any, int], BlockFunction], index: int
    ) -> None:
        self.measurement, self.finish, self.index = measurement, finish, index

    def prepare(self, runner: Runner, cache: Path | None, *, overwrite: bool) -> Recipe:
        found, scenes = self.measurement.run(runner, cache, overwrite=overwrite)
        before, last = scenes[self.index].recipe, self.planned.stages[-1]
        with plugin_errors(f"the stage {last.stage.name} failed in its first pass"):
            last = replace(last, step=replace(last.step, apply=self.finish(found, self.index)))
        return Recipe(before.source, (*before.stages, last), self.planned.stamps)


class JoinedSource(Source):
    """The image that a stage makes of all its scenes."""

    def __init__(
        self, join: Join[Any], files: tuple[Path, ...], job: str, make: Callable[[Window], Array]
    ) -> None:
        self.spec, self.block_shape, self.scratch = join.spec, join.block_shape, join.scratch
        self.files, self._job, self._make = files, job, make

    def read(self, window: Window) -> Array:
        return self._make(window)

    def fingerprint(self) -> str:
        return self._job


class DeferredJoin(JoinedSource, Deferred):
    """The same, before the scenes are measured."""

    def __init__(
        self, join: Join[Any], files: tuple[Path, ...], job: str, measurement: Measurement
    ) -> None:
        super().__init__(join, files, job, _not_yet)
        self._join, self._measurement = join, measurement

    def prepare(self, runner: Runner, cache: Path | None, *, overwrite: bool) -> Recipe:
        found, scenes = self._measurement.run(runner, cache, overwrite=overwrite)
        with plugin_errors(f"the stage {self._measurement.stage.name} failed to join the scenes"):
            make = self._join.finish(found, scenes)
        return Recipe(JoinedSource(self._join, self.files, self._job, make))


def _not_yet(window: Window) -> Array:
    raise UsageError("the scenes are not measured yet; read the raster, and not its source")
