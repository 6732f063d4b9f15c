"""A run from a recipe to a file: plan, resume, compute, store, publish."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from specflow.arrays import Array
from specflow.engine.chunking import ChunkPlan, plan_chunks
from specflow.engine.first_passes import remembered, settle
from specflow.engine.journal import Entry, Journal, checksum, store
from specflow.engine.outcome import RunResult
from specflow.engine.overviews import Parents, overview_block, overview_tasks
from specflow.engine.passes import compute_chunks, gather_statistic
from specflow.engine.progress import progress_meter
from specflow.engine.runners import Runner, runner_for
from specflow.engine.settings import Resources
from specflow.engine.staging import Staging
from specflow.engine.storage import StorageType, choose_storage, value_range
from specflow.engine.writer import Chunk, Piece, Placed, Sink, Writer
from specflow.errors import InputError, plugin_errors
from specflow.identity import job_digest
from specflow.interrupts import signals_as_interrupts
from specflow.options import option
from specflow.raster.window import Window
from specflow.stages.recipe import Recipe, Tallies, pop_emptiness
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
    pieces: list[Placed | tuple[Piece, int]]
    """Stored by the worker, or waiting with its checksum for the ordered writer."""
    tallies: Tallies


@dataclass(frozen=True)
class Encoder:
    """The workers' half of writing: pixels to pieces."""

    recipe: Recipe
    sink: Sink
    folder: Path

    def image(self, windows: Sequence[Window]) -> list[Encoded]:
        return [
            self._encode(block, self.sink.chunk_at(window), tallies)
            for window, block, tallies in compute_chunks(self.recipe, windows)
        ]

    def overview(self, task: tuple[Chunk, Parents]) -> list[Encoded]:
        return [self._encode(overview_block(self.sink, self.folder, *task), task[0], {})]

    def _encode(self, block: Array, chunk: Chunk, tallies: Tallies) -> Encoded:
        with plugin_errors(f"cannot encode {self.sink.name}"):
            pieces = [(piece, checksum(piece.data)) for piece in self.sink.encode(block, chunk)]
        if self.sink.shares_files:
            return Encoded(chunk, [*pieces], tallies)
        return Encoded(chunk, [store(self.folder, *each) for each in pieces], tallies)

    def commit(self, results: list[Encoded]) -> list[Entry]:
        """The ordered writer's half: store what the workers could not."""
        return [
            Entry(
                chunk, [p if isinstance(p, Placed) else store(self.folder, *p) for p in ps], tally
            )
            for chunk, ps, tally in results
        ]


def plan_output(
    recipe: Recipe, name: str, writer: Writer, resources: Resources, workers: int
) -> tuple[ChunkPlan, Sink]:
    """The chunks of a run, and the sink that stores them."""
    sink_with: Callable[[int], Sink] = partial(writer.plan, recipe.spec, name)
    plan = plan_chunks(
        recipe,
        resources,
        workers,
        lambda side: sink_with(side).chunk_shape,
        holds_output=sink_with(256).shares_files,
    )
    return plan, sink_with(plan.side)


def job_fingerprint(recipe: Recipe, writer: Writer, options: WriteOptions) -> str:
    """Text that is the same only for jobs that write the same values in the same way."""
    return job_digest(recipe, writer, options.dtype, options.scale)


def write(recipe: Recipe, target: Path, writer: Writer, options: WriteOptions) -> RunResult:
    """Write the recipe's result to `target`, taking over what an interrupted run finished."""
    started = time.monotonic()
    with runner_for(options) as runner:
        # Planned with a stand-in for the range, so that mistakes are refused before any pass.
        draft = stored_as(recipe, options, lambda: np.zeros((2, len(recipe.spec.bands))))
        plan, sink = plan_output(draft, target.name, writer, options, runner.workers)
        staging = Staging(target, sink)
        fingerprint = job_fingerprint(recipe, writer, options) + str(sink.chunk_shape)

        def check() -> None:
            overwrite = options.overwrite or staging.is_whole(fingerprint)
            staging.check(writer, recipe.files, overwrite=overwrite)
            recipe.require_unchanged()

        check()
        if options.dry_run:
            return RunResult(target, sink.spec, plan, sink.size)
        is_fresh = not staging.has_work
        if is_fresh:  # before the journal, which grows with the size that a file declares
            staging.check_space(1)
        journal = Journal(staging.journal, staging.folder, sink)
        resumed = 0
        try:
            with signals_as_interrupts(), write_errors(target), staging.locked():
                check()  # another run may have published since
                if not staging.is_whole(fingerprint):
                    staging.begin(fingerprint)
                    runner.check_shared([staging.folder, *recipe.source.files])
                    journal.recover(plan.workers)
                    resumed = len(journal)
                    if not is_fresh:
                        staging.check_space(max(0, 1 - resumed / plan.chunk_count))
                    ready = _ready(recipe, options, runner, staging.passes)
                    sink = writer.plan(ready.spec, target.name, plan.side)
                    _fill(Encoder(ready, sink, staging.folder), plan, journal, runner, options)
                    if reason := pop_emptiness(journal.tallies):
                        staging.journal.unlink()  # there is nothing to resume
                        raise InputError(reason)
                    check()  # or something else may have appeared at the path
                staging.publish()
        except BaseException as error:
            if staging.has_work and fingerprint.startswith(
                job_fingerprint(recipe, writer, options)
            ):
                error.add_note(
                    f"Finished chunks are kept in {staging.root.name}; "
                    "run the same command again to go on."
                )
            raise
    seconds = time.monotonic() - started
    return RunResult(target, sink.spec, plan, sink.size, seconds, resumed, journal.tallies)


def stored_as(recipe: Recipe, options: WriteOptions, measure: Callable[[], Array]) -> Recipe:
    """The recipe with the last step that `--dtype` asks for."""
    last = options.dtype and choose_storage(recipe.spec, options.dtype, options.scale, measure)
    return recipe.then(last, recorded=False) if last else recipe


def _ready(recipe: Recipe, options: WriteOptions, runner: Runner, kept_in: Path) -> Recipe:
    """The recipe with every first pass done, and its last step in place."""
    settled = settle(recipe, options, runner, options.progress, kept_in)
    label = "range of values (first pass)" if options.progress else None
    measure = partial(value_range, settled.spec)

    def gather() -> Array:
        return gather_statistic(settled, measure, np.fmin, options, runner, label)

    return stored_as(settled, options, partial(remembered, kept_in / "range.npz", gather))


def _fill(
    encoder: Encoder, plan: ChunkPlan, journal: Journal, runner: Runner, options: WriteOptions
) -> None:
    """Store every chunk that the journal lacks, and finish the output."""
    sink, done = encoder.sink, journal
    total = sum(sink.extent(level).pixels for level in range(sink.levels))
    before = sum(sink.window(chunk).pixels for chunk in done)
    sink.start(encoder.folder)
    with progress_meter(sink.name, total, shown=options.progress, done=before) as advance:

        def commit(results: list[Encoded]) -> None:
            journal.add(encoder.commit(results))
            advance(sum(sink.window(result.chunk).pixels for result in results))

        unfinished = ([w for w in task if sink.chunk_at(w) not in done] for task in plan.tasks())
        runner.run(encoder.image, filter(None, unfinished), commit, plan.workers)
        for level in range(1, sink.levels):
            runner.run(encoder.overview, overview_tasks(sink, level, done), commit, plan.workers)
    sink.finish(encoder.folder, done)
