"""A command's inputs as scenes, each with its own stages."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from os.path import realpath
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, InstanceOf

from specflow.api.opening import OpenOptions, as_inputs, expanded
from specflow.api.raster import Raster
from specflow.api.scene_lists import ListedScene, each_input, read_scene_table, scene_name
from specflow.api.scene_set import Scenes, SceneStage
from specflow.engine.runners import Runner
from specflow.engine.settings import LocalResources, Resources
from specflow.errors import OptionError
from specflow.options import InputFile, Options, flag, option
from specflow.pipeline.calls import StageCall, read_pipeline
from specflow.pipeline.stage import Stage
from specflow.registry.discovery import registry

Inputs = Annotated[tuple[Path | Raster, ...], BeforeValidator(as_inputs)]


class StageOptions(Options):
    """The stages that follow `!`, and those of a pipeline file."""

    pipeline: InputFile | None = option(None, "A TOML file of stages, run before those after `!`.")
    stages: tuple[InstanceOf[StageCall] | InstanceOf[Stage], ...] = ()

    @property
    def all_stages(self) -> tuple[StageCall | Stage, ...]:
        """Those of the pipeline file, and then the others."""
        return (*(read_pipeline(self.pipeline) if self.pipeline else ()), *self.stages)

    def check_written_files(self) -> None:
        """Refuse one name for two of the files that the command and its stages write."""
        named = [(flag(key), getattr(self, key, None)) for key in ("output", "report")]
        for stage in self.all_stages:
            if isinstance(stage, Stage):
                stage = StageCall(stage.name, {**vars(stage), **vars(stage.pass_files)})
            for key in ("save", "report"):
                if isinstance(name := stage.options.get(key), str | Path):
                    named.append(
                        (f"the {flag(key)} of {stage.name}", Path(stage.folder or "", name))
                    )
        for (first, one), (second, other) in combinations(named, 2):
            if one and other and realpath(str(one)) == realpath(str(other)):
                raise OptionError(f"{first} and {second} name the same file; give each its own")

    def piped(self, raster: Raster, columns: Mapping[str, str] | None = None) -> Raster:
        """A raster after these stages, with a scene's `columns` filled into their options."""
        for stage in self.all_stages:
            raster = raster.pipe(stage if isinstance(stage, Stage) else stage.build(columns))
        return raster


@dataclass(frozen=True, kw_only=True)
class Scene(ListedScene):
    """One image of a job. Nothing is opened until `open`, so that a bad scene stops no other."""

    options: "SceneOptions"
    planned: Raster | None = None
    """The scene after its stages, if one of those needs all the scenes opened at once."""

    def open(self) -> Raster:
        """The scene after its stages."""
        return self.planned or self.options.piped(self.open_inputs(), self.columns)

    def open_inputs(self) -> Raster:
        """The scene before its stages."""
        return self.open_with(self.options)


class SceneOptions(OpenOptions, StageOptions):
    """The inputs of a command, and how they make up scenes."""

    inputs: Inputs = option((), "Raster files.", positional=True, metavar="INPUT...")
    each: bool = option(
        False, "The inputs are separate scenes. In stage options, {name} is a file's stem."
    )
    scenes: InputFile | None = option(
        None,
        "A table of scenes in place of INPUT. Its `path` column holds a file or a pattern; columns "
        "such as `name`, `bands` and `nodata` describe it; any column fills {column} in stage "
        "options.",
        metavar="FILE.csv",
    )

    @property
    def is_batch(self) -> bool:
        """Whether the stages end with separate scenes, and not with one image."""
        return (self.each or self.scenes is not None) and not self._joins

    def list_scenes(self) -> list[Scene]:
        """The job's scenes. After a stage such as `merge`, that is one."""
        self.check_written_files()
        if self.scene_stages:
            return list(self._planned_together)
        return [Scene(**vars(listed), options=self) for listed in self._listed()]

    def only_scene(self, remedy: str = "run it for each scene") -> Scene:
        """The scene of a command that takes just one."""
        scene, *others = self.list_scenes()
        if others:
            count = len(others) + 1
            raise OptionError(f"{self.name} takes one image, not {count} scenes; {remedy}")
        return scene

    @property
    def scene_stages(self) -> list[type[SceneStage]]:
        """The stages that see all the scenes."""
        stages = self.all_stages
        kinds = (type(x) if isinstance(x, Stage) else registry.stages[x.name] for x in stages)
        return [kind for kind in kinds if issubclass(kind, SceneStage)]

    @property
    def _joins(self) -> bool:
        return any(kind.joins for kind in self.scene_stages)

    def _listed(self) -> list[ListedScene]:
        if self.scenes:
            if self.inputs or self.each:
                raise OptionError("--scenes names the inputs itself; give no others, nor --each")
            calls = (stage for stage in self.all_stages if isinstance(stage, StageCall))
            return read_scene_table(self.scenes, {name for call in calls for name in call.columns})
        if self.each or (self._joins and not self.combination):
            return each_input(self.inputs, self)
        inputs = tuple(expanded(self.inputs))
        return [ListedScene(scene_name(self.inputs[0], 1), inputs, {})]

    @cached_property
    def _planned_together(self) -> list[Scene]:
        """Cached, so that a command that lists its scenes twice measures them once."""
        listed = self._listed()
        settings = vars(self)
        given = self.values_for(Resources) if isinstance(self, LocalResources) else {}
        scenes = Scenes(listed, **self.values_for(OpenOptions)).run_on(
            Runner(Resources(**given), settings.get("progress", False)),
            overwrite=settings.get("overwrite", False),
        )
        for stage in self.all_stages:
            scenes = scenes.pipe(stage)
        if self._joins:
            inputs = tuple(each for scene in listed for each in scene.inputs)
            listed = [ListedScene(scenes.names[0], inputs, scenes.columns[0])]
        return [
            Scene(**vars(each), options=self, planned=raster)
            for each, raster in zip(listed, scenes, strict=True)
        ]
