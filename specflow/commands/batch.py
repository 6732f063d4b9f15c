"""Many scenes into one folder, where a bad scene stops no other and a rerun goes on."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from specflow.api.scenes import Scene
from specflow.engine.outcome import RunResult
from specflow.engine.uploading import local_stand_in
from specflow.engine.writer import Writer
from specflow.engine.writing import WriteOptions, job_fingerprint, write
from specflow.errors import OptionError, OutputExistsError, SpecflowError, notify
from specflow.identity import digest, file_stamp
from specflow.limits import refuse_url
from specflow.remote import RemotePath, latest
from specflow.whole_files import make_folder

_LEDGER = ".specflow-batch"
_NOT_IN_A_NAME = set('/\\:*?"<>|')


@dataclass(frozen=True)
class SceneResult:
    """What became of one scene. With neither a result nor an error, an earlier run finished it."""

    name: str
    output: Path
    result: RunResult | None = None
    error: SpecflowError | None = None

    def figures(self) -> dict[str, Any]:
        known = {"scene": self.name, "output": str(self.output)}
        if self.error:
            return known | {"status": "failed", "error": str(self.error)}
        if not self.result:
            return known | {"status": "kept"}
        status = "planned" if self.result.seconds is None else "written"
        return known | {"status": status} | self.result.figures()

    def __str__(self) -> str:
        if self.error:
            return f"Failed {self.name}: {self.error}"
        return str(self.result or f"Kept {self.output}, which an earlier run finished")


@dataclass(frozen=True)
class BatchResult:
    """A finished batch."""

    scenes: tuple[SceneResult, ...]

    @property
    def failed(self) -> tuple[SceneResult, ...]:
        return tuple(scene for scene in self.scenes if scene.error)

    @property
    def exit_status(self) -> int:
        return min((scene.error.exit_status for scene in self.scenes if scene.error), default=0)

    def figures(self) -> dict[str, Any]:
        return {"scenes": [scene.figures() for scene in self.scenes], "failed": len(self.failed)}

    def __str__(self) -> str:
        lines = [str(scene) for scene in sorted(self.scenes, key=lambda scene: bool(scene.error))]
        if self.failed:
            lines.append(
                f"{len(self.failed)} of {len(self.scenes)} scenes failed; "
                "the same command, run again, does only those"
            )
        return "\n".join(lines)


def _output_paths(scenes: Sequence[Scene], folder: Path, suffix: str) -> list[Path]:
    """Where each scene goes. Refuses names that clash, or that would lead out of the folder."""
    refuse_url(folder)
    if folder.exists() and not folder.is_dir():
        raise OutputExistsError(f"{folder} is a file; the output of a batch is a folder")
    taken: dict[str, Scene] = {}
    for scene in scenes:
        if _NOT_IN_A_NAME & set(scene.name) or not scene.name.isprintable():
            raise OptionError(f"the scene {scene.name!r} cannot name a file; rename it")
        # Windows and macOS do not tell letter cases apart.
        if (other := taken.setdefault(scene.name.casefold(), scene)) is not scene:
            both = " and ".join(str(next(iter(s.inputs), s.name)) for s in (other, scene))
            raise OptionError(
                f"{both} would both be written to {folder / (scene.name + suffix)}; "
                "name them in the `name` column of a --scenes table"
            )
    return [folder / (scene.name + suffix) for scene in scenes]


def _protect_inputs(scenes: Sequence[Scene], outputs: Sequence[Path]) -> None:
    """Refuse to replace with one scene's output what another reads."""
    if not (existing := {path.resolve(): path for path in outputs if path.exists()}):
        return
    for scene in scenes:
        files = [each for each in scene.inputs if isinstance(each, Path)]
        with contextlib.suppress(Exception):  # it is reported when its turn comes
            files += scene.open().files
        for file in (each.resolve() for each in files):
            for place in existing.keys() & {file, *file.parents}:
                raise OutputExistsError(
                    f"{existing[place]} would replace an input of {scene.name}; name another folder"
                )


def run_batch(
    scenes: Sequence[Scene], folder: Path, writer: Writer, options: WriteOptions
) -> BatchResult:
    """Write each scene in turn.

    Until all have succeeded, a ledger in the folder lists the finished ones with their jobs.
    """
    outputs = _output_paths(scenes, folder, writer.suffixes[0])
    if options.overwrite:
        _protect_inputs(scenes, outputs)
    ledger = folder / _LEDGER
    if isinstance(folder, RemotePath):
        ledger = local_stand_in(folder / _LEDGER)
        make_folder(ledger.parent)
    finished = set(ledger.read_bytes().split()) if ledger.exists() else set()
    saved_passes: set[Path] = set()

    def attempt(scene: Scene, output: Path) -> RunResult | None:
        raster = scene.open()
        saves = [
            path
            for planned in raster.recipe.stages
            if (path := planned.stage.pass_files.save) and not planned.job
        ]
        for path in saved_passes.intersection(saves):
            raise OptionError(f"another scene has --save {path}; put {{name}} in it")
        saved_passes.update(saves)
        job = job_fingerprint(raster.recipe, writer, options)

        def entry() -> bytes:
            return digest(job, [file_stamp(path) for path in (latest(output), *saves)]).encode()

        if output.exists() and entry() in finished:
            return None
        result = write(raster.recipe, output, writer, options)
        if not options.dry_run:
            with ledger.open("ab") as file:
                file.write(b"\n" + entry())
        return result

    results = []
    for scene, output in zip(scenes, outputs, strict=True):
        try:
            results.append(SceneResult(scene.name, output, attempt(scene, output)))
        except Exception as error:
            # A new error, since the traceback would keep the scene's pixels alive.
            if isinstance(error, SpecflowError):
                failure = type(error)(str(error))
            else:
                failure = SpecflowError(repr(error))
            notify(f"{scene.name} failed: {failure}")
            results.append(SceneResult(scene.name, output, error=failure))
    batch = BatchResult(tuple(results))
    if not (batch.failed or options.dry_run):
        ledger.unlink(missing_ok=True)
    return batch
