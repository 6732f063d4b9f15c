"""`specflow run`."""

import sys
from pathlib import Path

from specflow.api.overrides import Overrides
from specflow.api.raster import Raster
from specflow.api.scenes import SceneOptions
from specflow.api.streams import RawLineOptions, from_lines
from specflow.commands.batch import run_batch
from specflow.commands.command import Command, Outcome
from specflow.engine.writer import Writer, writer_for
from specflow.engine.writing import WriteOptions
from specflow.errors import OptionError
from specflow.options import Options, flag, option, suggest
from specflow.registry.discovery import registry
from specflow.sampling.rows import is_table
from specflow.sampling.table_run import run_on_table

_FOR_RASTERS = {"dtype", "scale"}
_FOR_FILES = ("stack", "mosaic", "average", "alpha", "reader")


class Run(WriteOptions, SceneOptions, RawLineOptions, Command):
    """Run stages over a raster or the rows of a table, and write the result.

    Stages follow `!`, each with its own --help. The output's suffix picks the format. After an
    interruption, the same command goes on where it stopped. The input `-` is raw lines on
    standard input, as a live stream.

    A stage that makes a first pass takes --save FILE, to keep what it finds, and --load FILE, to
    use that on another image or a live stream.
    """

    name = "run"

    output: Path = option(
        ...,
        "Where to write: .tif, .zarr, .hdr, .png, .dzi or .iiif; for a table, .csv; for a batch, "
        "a folder.",
        short="-o",
    )
    format: str | None = option(
        None, "The suffix of a batch's outputs; by default tif.", metavar="tif|zarr|hdr|png"
    )

    @classmethod
    def extra_options(cls) -> list[type[Options]]:
        return [*super().extra_options(), *registry.writers]

    def run(self) -> Outcome:
        if self.is_batch:
            return self._run_batch()
        if self.format:
            raise OptionError("--format is for --each and --scenes; here the suffix of -o picks it")
        if any(map(is_table, self.inputs)):
            return self._run_on_table()
        self._writer(self.output)
        return self._open().write(
            self.output, **self.values_for(WriteOptions), **self.command_extras
        )

    def _open(self) -> Raster:
        if self.inputs == (Path("-"),):
            for name in _FOR_FILES:
                if getattr(self, name):
                    raise OptionError(f"{flag(name)} is for files, not for the input `-`")
            lines = self.lines(sys.stdin.buffer)
            return self.piped(from_lines(lines, crs=self.crs, **self.values_for(Overrides)))
        for name in sorted(self.values_for(RawLineOptions)):
            raise OptionError(f"{flag(name)} is for raw lines on standard input, the input `-`")
        (scene,) = self.list_scenes()
        return scene.open()

    def _run_on_table(self) -> Outcome:
        for name in sorted(self.command_extras.keys() | (self.model_fields_set & _FOR_RASTERS)):
            raise OptionError(f"{flag(name)} does not apply to a table")
        return run_on_table(self, self.output, self.overwrite, self.dry_run)

    def _run_batch(self) -> Outcome:
        formats = {suffix[1:] for writer in registry.writers for suffix in writer.suffixes}
        if (suffix := self.output.suffix[1:].lower()) in formats:
            folder = self.output.parent if "{" in self.output.name else self.output.with_suffix("")
            raise OptionError(
                f"a batch is written into a folder, not {self.output}; "
                f"give -o {folder} --format {suffix}, or add `! merge` to join the scenes into one"
            )
        chosen = (self.format or "tif").lower().lstrip(".")
        if chosen not in formats:
            raise OptionError(f"there is no --format {self.format}; {suggest(chosen, formats)}")
        writer = self._writer(Path(f"scene.{chosen}"))
        options = WriteOptions(**self.values_for(WriteOptions))
        return run_batch(self.list_scenes(), self.output, writer, options)

    def _writer(self, output: Path) -> Writer:
        writer = writer_for(output)
        for name in self.command_extras.keys() - writer.model_fields.keys():
            raise OptionError(f"{flag(name)} does not apply to a {writer.name} output")
        return writer(**self.command_extras)
