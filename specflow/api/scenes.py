"""A command's inputs as scenes, each with its own stages."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, InstanceOf

from specflow.api.opening import OpenOptions, open_raster
from specflow.api.raster import Raster
from specflow.errors import OptionError
from specflow.options import InputFile, Options, option
from specflow.stages.calls import StageCall, read_pipeline
from specflow.stages.stage import Stage


def _as_tuple(value: Any) -> Any:
    return tuple(value) if isinstance(value, list | tuple) else (value,)


Inputs = Annotated[tuple[Path | Raster, ...], BeforeValidator(_as_tuple)]


class StageOptions(Options):
    """The stages that follow `!`, and those of a pipeline file."""

    pipeline: InputFile | None = option(None, "A TOML file of stages, run before those after `!`.")
    stages: tuple[InstanceOf[StageCall] | InstanceOf[Stage], ...] = ()

    def piped(self, raster: Raster, columns: Mapping[str, str] | None = None) -> Raster:
        """A raster after these stages, with a scene's `columns` filled into their options."""
        for stage in (*(read_pipeline(self.pipeline) if self.pipeline else ()), *self.stages):
            raster = raster.pipe(stage if isinstance(stage, Stage) else stage.build(columns))
        return raster


@dataclass(frozen=True)
class Scene:
    """One image of a job. Nothing is opened until `open`, so that a bad scene stops no other."""

    name: str
    inputs: tuple[Path | Raster, ...]
    options: "SceneOptions"
    columns: Mapping[str, str] = field(default_factory=dict)
    """Its row of the scenes file, by lower-case column name."""

    def open(self) -> Raster:
        """The scene after its stages."""
        first = self.inputs[0]
        if not isinstance(first, Raster):
            files = [each for each in self.inputs if isinstance(each, Path)]
            first = open_raster(files, **self.options.values_for(OpenOptions))
        return self.options.piped(first, self.columns)


class SceneOptions(OpenOptions, StageOptions):
    """The inputs of a command, and how they make up scenes."""

    inputs: Inputs = option((), "Raster files.", positional=True, metavar="INPUT...")
    each: bool = option(False, "The inputs are separate scenes.")

    @property
    def is_batch(self) -> bool:
        return self.each

    def list_scenes(self) -> list[Scene]:
        if not self.inputs:
            raise OptionError("there is no input; name a file")
        parts = [(each,) for each in self.inputs] if self.each else [self.inputs]
        return [
            Scene(part[0].stem if isinstance(part[0], Path) else f"scene-{number}", part, self)
            for number, part in enumerate(parts, start=1)
        ]
