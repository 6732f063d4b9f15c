"""`specflow run`."""

from pathlib import Path
from typing import Any

from specflow.api.scenes import SceneOptions
from specflow.commands.command import Command, Outcome
from specflow.engine.writer import writer_for
from specflow.engine.writing import WriteOptions
from specflow.errors import OptionError
from specflow.options import Options, flag, option
from specflow.registry.discovery import registry


class Run(WriteOptions, SceneOptions, Command):
    """Run stages over a raster, and write the result.

    Stages follow `!`, each with its own --help. The output's suffix picks the format. After an
    interruption, the same command goes on where it stopped.
    """

    name = "run"

    output: Path = option(..., "Where to write: .zarr, .tif, .hdr or .png.", short="-o")
    extras: dict[str, Any] = {}  # noqa: RUF012

    @classmethod
    def extra_options(cls) -> list[type[Options]]:
        return list(registry.writers)

    def run(self) -> Outcome:
        writer = writer_for(self.output)
        for name in self.extras.keys() - writer.model_fields.keys():
            raise OptionError(f"{flag(name)} does not apply to a {writer.name} output")
        (scene,) = self.list_scenes()
        return scene.open().write(self.output, **self.values_for(WriteOptions), **self.extras)
