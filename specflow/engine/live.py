"""A run from a live stream.

Lines cannot be replayed, so they go into a store that is readable as it grows and that outlives
any failure. Only a stream that ends well is moved, or converted, to the output's path.
"""

import contextlib
import queue
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from specflow import limits
from specflow.engine.chunking import ChunkPlan, Shape, plan_chunks
from specflow.engine.cluster import runner_for
from specflow.engine.outcome import RunResult
from specflow.engine.progress import progress_meter
from specflow.engine.runners import Runner
from specflow.engine.staging import Staging
from specflow.engine.streams import StreamSource, Strip
from specflow.engine.writer import Chunk, Placed, Sink, Writer
from specflow.engine.writing import Encoded, Encoder, WriteOptions, stored_as, write
from specflow.errors import InputError, OutputExistsError, UsageError, notify
from specflow.interrupts import signals_as_interrupts
from specflow.pipeline.recipe import Recipe
from specflow.pipeline.tallies import Tallies, add_tallies, pop_emptiness
from specflow.raster.reading import open_source
from specflow.raster.spec import RasterSpec
from specflow.raster.window import Window
from specflow.registry.discovery import registry
from specflow.remote import RemotePath
from specflow.whole_files import make_folder, write_errors

_REFRESH_SECONDS = 0.5
_TALL = 2**20  # rows: stands in for the height while chunks are planned


def _encode_strip(encoder: Encoder, task: tuple[Strip, Window]) -> list[tuple[Window, Encoded]]:
    strip, window = task
    chunks = strip.chunks(window, encoder.sink.chunk_shape)
    return [(chunk.window, encoder.image(chunk)) for chunk in chunks]


@dataclass
class _Recorder:
    """Takes strips from a bounded queue, on its own thread, and keeps the store readable."""

    sink: Sink
    folder: Path
    plan: ChunkPlan
    runner: Runner
    height: int = 0
    shown_height: int = 0
    tallies: Tallies = field(default_factory=dict)
    unshown: dict[Chunk, Sequence[Placed]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.strips: queue.Queue[Strip | None] = queue.Queue(self.plan.workers)

    def put(self, strip: Strip | None, running: Future[None]) -> None:
        """Wait for room, which holds the source back; raise what stopped the recorder."""
        while not running.done():
            with contextlib.suppress(queue.Full):
                return self.strips.put(strip, timeout=0.1)
        return running.result()

    def run(self) -> None:
        sink, encoder = self.sink, Encoder(self.sink, self.folder)
        work = partial(_encode_strip, encoder)
        meter = progress_meter(sink.name, None, shown=self.runner.progress)
        with write_errors(sink.name), meter as advance:

            def commit(results: list[tuple[Window, Encoded]]) -> None:
                for window, encoded in results:
                    self.unshown[encoded.chunk] = encoder.commit(encoded).placed
                    add_tallies(self.tallies, encoded.tallies)
                    advance(window.pixels)
                    if window.right == sink.spec.width:
                        self.height = window.bottom

            try:
                for batch in self._batches():
                    self.runner.run(work, self._tasks(batch), commit, self.plan.workers)
            finally:
                self._show()

    def _batches(self) -> Iterator[list[Strip]]:
        due = time.monotonic()
        while True:
            if time.monotonic() >= due and self._show():
                due = time.monotonic() + _REFRESH_SECONDS
            try:
                waiting = [self.strips.get(timeout=_REFRESH_SECONDS / 2)]
            except queue.Empty:
                continue
            waiting += [self.strips.get() for _ in range(self.strips.qsize())]
            yield [strip for strip in waiting if strip]
            if None in waiting:
                return

    def _tasks(self, strips: list[Strip]) -> Iterator[tuple[Strip, Window]]:
        for strip in strips:
            rows = Window(strip.top, 0, strip.bottom - strip.top, self.sink.spec.width)
            yield from ((strip, part) for part in rows.split(self.plan.task_shape))

    def _show(self) -> bool:
        """Make the finished rows readable; False if there are no new ones."""
        if self.height == self.shown_height:
            return False
        spec = self.sink.spec.replace(height=self.height, live=False)
        replace(self.sink, spec=spec).finish(self.folder, self.unshown)
        self.unshown = {}
        self.shown_height = self.height
        return True


def _plan(recipe: Recipe, sink_of: Callable[[int], Sink], runner: Runner) -> ChunkPlan:
    """Chunks such that the strips in the queue, and those at work, fit the memory too."""
    given = recipe.source.spec
    frame_height = given.height if given.height < limits.SIDE else 0  # frames are held whole

    def strips(chunk: Shape, task: Shape, threads: int) -> int:
        lines = recipe.windows(Window(0, 0, chunk[0], 1))[0].height + frame_height
        return (2 * threads + 3) * lines * given.width * given.pixel_bytes

    one_row = 1, limits.SIDE
    return plan_chunks(recipe, runner.resources, lambda s: sink_of(s).chunk_shape, strips, one_row)


def write_live(
    recipe: Recipe,
    target: Path,
    writer: Writer,
    options: WriteOptions,
) -> RunResult:
    """Write a stream to `target`, by way of `STEM.partial.zarr` beside it."""
    started, stream = time.monotonic(), recipe.source
    assert isinstance(stream, StreamSource)
    if isinstance(target, RemotePath):
        raise UsageError(
            "a live stream is written locally; give a path, and then `run` it to the URL"
        )
    if stream.is_spent:
        raise UsageError("this live stream has been read, and cannot be replayed")
    recipe = stored_as(recipe, options, lambda: np.zeros(0))
    # Planned as a large file first, so that what the format refuses is refused before any line.
    whole = recipe.spec.replace(height=_TALL, live=False)
    adapted, stages = writer.adapted(whole)
    for stage in stages:
        whole = stage.plan(whole).spec
    final = adapted.plan(whole, target.name, 256)
    staging = Staging(target, final)
    staging.check(writer, recipe.files, overwrite=options.overwrite)
    is_direct = writer.grows and final.levels == 1
    growing = writer if is_direct else next(each for each in registry.writers if each.grows)()
    store = target.absolute().with_name(f"{target.stem}.partial{growing.suffixes[0]}")

    def publish() -> RasterSpec:
        if is_direct:
            with staging.locked():
                staging.check(writer, recipe.files, overwrite=options.overwrite)
                staging.begin("live")
                staging.publish(store)
            return recipe.spec.replace(height=recorder.height, live=False)
        as_stored = options.model_copy(update={"dtype": None, "scale": None})
        result = write(Recipe(open_source(store)), target, writer, as_stored)
        shutil.rmtree(store)
        return result.spec

    with signals_as_interrupts(), runner_for(options, progress=options.progress) as runner:
        sink_of = partial(growing.plan, recipe.spec, store.name)
        plan = _plan(recipe, sink_of, runner)
        recorder = _Recorder(sink_of(plan.side), store.parent, plan, runner)
        if options.dry_run:
            return RunResult(target, recorder.sink.spec, plan, 0)
        with _new_store(store, recorder):
            runner.check_shared([store])
            _record(stream, recipe, recorder)
            spec = publish()
    if reason := pop_emptiness(recorder.tallies):
        notify(reason)
    done = replace(plan, extent=spec.window)
    size = spec.window.pixels * spec.pixel_bytes
    return RunResult(target, spec, done, size, time.monotonic() - started, 0, recorder.tallies)


@contextlib.contextmanager
def _new_store(store: Path, recorder: _Recorder) -> Iterator[None]:
    """Create the store. After a failure it stays, unless it has no line."""
    make_folder(store.parent)
    try:
        store.mkdir()
    except FileExistsError:
        raise OutputExistsError(
            f"{store} holds the lines of another stream; move or delete it"
        ) from None
    try:
        yield
    except BaseException as error:
        if recorder.shown_height:
            error.add_note(f"The {recorder.shown_height:,} finished lines are in {store}.")
        else:
            shutil.rmtree(store, ignore_errors=True)
        raise


def _record(stream: StreamSource, recipe: Recipe, recorder: _Recorder) -> None:
    """Read the source on this thread, where its driver was opened and where Ctrl-C arrives."""
    builder = stream.strip_builder(recipe, recorder.sink.chunk_shape[0])
    ready: list[Strip] = []

    def hand_over() -> None:
        while ready:  # a strip leaves the list only once it is queued, in case of an interrupt
            recorder.put(ready[0], running)
            del ready[0]

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(recorder.run)
        try:
            for block in stream.blocks():
                ready.extend(builder.add(block))
                hand_over()
        finally:
            try:
                ready.extend(builder.end())
                hand_over()
            finally:
                recorder.put(None, running)
                running.result()
    if not recorder.height:
        raise InputError("the stream ended before its first line")
