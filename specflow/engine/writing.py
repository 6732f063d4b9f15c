"""A run from a recipe to a file: plan, resume, compute, store, publish."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from specflow.arrays import Array
from specflow.engine.chunking import plan_chunks, results_in_waiting
from specflow.engine.cluster import make_way, runner_for
from specflow.engine.first_passes import cached, run_first_passes
from specflow.engine.journal import Entry, Journal, checksum, store
from specflow.engine.outcome import RunResult
from specflow.engine.overviews import Parents, overview_block, overview_tasks
from specflow.engine.passes import gather_statistic, scan
from specflow.engine.progress import progress_meter
from specflow.engine.runners import Runner
from specflow.engine.settings import Resources
from specflow.engine.storage import StorageType, choose_storage, value_range
from specflow.engine.uploading import staging_for, upload
from specflow.engine.writer import Chunk, Piece, Placed, Sink, Writer
from specflow.errors import InputError, plugin_errors
from specflow.identity import job_digest
from specflow.interrupts import signals_as_interrupts
from specflow.options import option
from specflow.pipeline.recipe import Computed, Recipe
from specflow.pipeline.tallies import Tallies, pop_emptiness
from specflow.remote import RemotePath, concurrently, latest
from specflow.whole_files import write_errors


class WriteOptions(Resources):
    """Options of a run, whatever the format."""

    dtype: StorageType | None = option(
        None, "Store values as this type; integers get a scale and offset that readers apply."
    )
    scale: float | None = option(
        None,
        "The value of one step of an integer --dtype. By default 0.0001 for reflectance, and "
        "otherwise fitted to the range of each band in a first pass.",
        gt=0,
    )
    overwrite: bool = option(False, "Replace an existing output, once the new one is whole.")
    dry_run: bool = option(False, "Show the output's size, the chunks and the memory, and stop.")
    progress: bool = option(False, "Show progress on stderr.")


class Encoded(NamedTuple):
    chunk: Chunk
    placed: list[Placed]
    """The pieces that the worker has stored."""
    waiting: list[tuple[Piece, int]]
    """The pieces for a file that chunks share, with their checksums."""
    tallies: Tallies


@dataclass(frozen=True)
class Encoder:
    """Turns blocks into pieces on the workers, and stores them."""

    sink: Sink
    folder: Path

    def image(self, computed: Computed) -> Encoded:
        return self._encode(computed.block, self.sink.chunk_at(computed.window), computed.tallies)

    def overview(self, task: tuple[Chunk, Parents]) -> Encoded:
        block = overview_block(self.sink, latest(self.folder), *task)
        return self.uploaded([self._encode(block, task[0], {})])[0]

    def uploaded(self, task: list[Encoded]) -> list[Encoded]:
        """A task's chunks go to object storage together, so that it waits only once."""
        if not isinstance(folder := self.folder, RemotePath):
            return task
        make_way()
        return concurrently(
            lambda e: e._replace(placed=upload(folder, e.waiting), waiting=[]), task
        )

    def _encode(self, block: Array, chunk: Chunk, tallies: Tallies) -> Encoded:
        with plugin_errors(f"cannot encode {self.sink.name}"):
            pieces = [(piece, checksum(piece.data)) for piece in self.sink.encode(block, chunk)]
        if self.sink.shares_files or isinstance(self.folder, RemotePath):
            return Encoded(chunk, [], pieces, tallies)
        return Encoded(chunk, [store(self.folder, *each) for each in pieces], [], tallies)

    def commit(self, encoded: Encoded) -> Entry:
        """Store what the workers could not. It is called for one chunk at a time, in order."""
        placed = encoded.placed + [store(self.folder, *each) for each in encoded.waiting]
        return Entry(encoded.chunk, placed, encoded.tallies)


def job_fingerprint(recipe: Recipe, writer: Writer, options: WriteOptions) -> str:
    """Text that is the same only for jobs that write the same values in the same way."""
    return job_digest(recipe, writer, options.dtype, options.scale)


def write(recipe: Recipe, target: Path, writer: Writer, options: WriteOptions) -> RunResult:
    """Write the recipe's result to `target`, taking over what an interrupted run finished."""
    writer, stages = writer.adapted(recipe.spec)
    for stage in stages:
        recipe = recipe.then(stage)
    if not (options.dtype or options.scale):
        options = options.model_copy(update={"dtype": writer.default_dtype(recipe.spec)})
    with runner_for(options, progress=options.progress) as runner:
        return _Job(recipe, target, writer, options, runner).run()


class _Job:
    """One output, from its plan to its publication."""

    def __init__(
        self, recipe: Recipe, target: Path, writer: Writer, options: WriteOptions, runner: Runner
    ) -> None:
        self.recipe, self.target, self.writer = recipe, target, writer
        self.options, self.runner = options, runner
        # Planned with a stand-in for the range, so that mistakes are refused before any pass.
        draft = stored_as(recipe, options, lambda: np.zeros((2, len(recipe.spec.bands))))
        sink_of = partial(writer.plan, draft.spec, target.name)
        shares_files, is_remote = sink_of(256).shares_files, isinstance(target, RemotePath)
        self.plan = plan_chunks(
            draft,
            runner.resources,
            lambda side: sink_of(side).chunk_shape,
            results_in_waiting(draft) if shares_files or is_remote else lambda *shapes: 0,
            # In object storage each chunk costs two requests.
            largest_side=1024 if is_remote and not shares_files else 512,
        )
        self.sink = sink_of(self.plan.side)
        self.staging = staging_for(target, self.sink)
        self.fingerprint = self._fingerprint()
        self.resumed = 0
        self._workers_see_chunks = not (shares_files and is_remote)

    def _fingerprint(self) -> str:
        return job_fingerprint(self.recipe, self.writer, self.options) + str(self.plan.chunk_shape)

    def _check(self) -> None:
        overwrite = self.options.overwrite or self.staging.is_whole(self.fingerprint)
        target = partial(self.staging.check, self.writer, self.recipe.files, overwrite=overwrite)
        checks: list[Callable[[], None]] = [target, self.recipe.require_unchanged]
        concurrently(lambda check: check(), checks)

    def run(self) -> RunResult:
        started, staging = time.monotonic(), self.staging
        self._check()
        if self.options.dry_run:
            return RunResult(self.target, self.sink.written, self.plan, self.sink.size)
        # This comes before the journal, whose memory grows with the size that a file declares.
        if not staging.has_work:
            staging.check_space(1)
        journal = staging.new_journal()
        try:
            with signals_as_interrupts(), write_errors(self.target), staging.locked():
                self._check()  # another run may have published since
                if not staging.is_whole(self.fingerprint):
                    self._resume(journal)
                    recipe = self._prepare()
                    self._check()  # a stage may have saved its first pass at the path
                    self._fill(recipe, journal)
                    self._check()  # something else may have appeared at the path
                staging.publish()
        except BaseException as error:
            if staging.has_work and self.fingerprint == self._fingerprint():
                error.add_note(
                    f"Finished chunks are kept in {staging.kept_in}; "
                    "run the same command again to go on."
                )
            raise
        seconds, sink = time.monotonic() - started, self.sink
        return RunResult(
            latest(self.target),
            sink.written,
            self.plan,
            sink.size,
            seconds,
            self.resumed,
            journal.tallies,
        )

    def _resume(self, journal: Journal) -> None:
        had_work = self.staging.has_work
        self.staging.begin(self.fingerprint)
        folders = [self.staging.chunk_folder] if self._workers_see_chunks else []
        self.runner.check_shared([*folders, *self.recipe.source.files])
        journal.recover(self.plan.workers)
        self.resumed = len(journal)
        if had_work:
            self.staging.check_space(max(0, 1 - self.resumed / self.plan.chunk_count))

    def _prepare(self) -> Recipe:
        """The recipe with every first pass done, and with the step that `--dtype` asks for."""
        cache = self.staging.passes
        recipe = run_first_passes(self.recipe, self.runner, cache, overwrite=self.options.overwrite)
        measure = partial(value_range, recipe.spec)

        def gather() -> Array:
            return gather_statistic(recipe, measure, np.fmin, self.runner, "range of values")

        return stored_as(recipe, self.options, partial(cached, cache / "range.npz", gather, Writer))

    def _fill(self, recipe: Recipe, journal: Journal) -> None:
        """Store every chunk that the journal lacks, and finish the output."""
        plan, runner = self.plan, self.runner
        self.sink = sink = self.writer.plan(recipe.spec, self.target.name, plan.side)
        encoder = Encoder(sink, self.staging.chunk_folder)
        total = sum(sink.extent(level).pixels for level in range(sink.levels))
        done = sum(sink.window(chunk).pixels for chunk in journal)
        tasks = ([w for w in task if sink.chunk_at(w) not in journal] for task in plan.tasks())
        sink.start(self.staging.folder)
        with progress_meter(sink.name, total, shown=runner.progress, done=done) as advance:

            def commit(encoded: Encoded) -> None:
                journal.add([encoder.commit(encoded)])
                advance(sink.window(encoded.chunk).pixels)

            scan(recipe, encoder.image, commit, plan, runner, filter(None, tasks), encoder.uploaded)
            for level in range(1, sink.levels):
                # Only this machine has the file that is to be uploaded.
                maker = runner if self._workers_see_chunks else Runner(runner.resources)
                tasks_of_level = overview_tasks(sink, level, journal)
                maker.run(encoder.overview, tasks_of_level, commit, plan.workers)
        if reason := pop_emptiness(journal.tallies):
            self.staging.journal.unlink()  # there is nothing to resume
            raise InputError(reason)
        sink.finish(self.staging.folder, journal)


def stored_as(recipe: Recipe, options: WriteOptions, measure: Callable[[], Array]) -> Recipe:
    """The recipe with the last step that `--dtype` asks for."""
    last = choose_storage(recipe.spec, options.dtype, options.scale, measure)
    return recipe.then(last, recorded=False) if last else recipe
