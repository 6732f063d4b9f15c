"""Chooses chunks, and the tasks that hold them, to fit the memory budget."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from specflow.engine.settings import Resources
from specflow.errors import OptionError
from specflow.limits import SIDE
from specflow.pipeline.recipe import Recipe
from specflow.raster.window import Window
from specflow.threads import available_cores
from specflow.units import format_bytes

_LARGEST_THIN_SIDE = 8192
_SMALLEST_SIDE = 16
_CHUNK_BYTES = 8 * 2**20  # larger blocks fall out of the processor's cache between stages
_TASK_BYTES = 16 * 2**20  # enough work to hide the scheduler's cost
_BLOCKS_IN_A_HALO = 6
_HALOS_IN_A_CHUNK = 8  # on a smaller chunk, too much of the work goes into its halo
_MOST_CHUNKS_ACROSS = 64
_TASKS_A_WORKER = 4  # fewer leave workers idle at the end

Shape = tuple[int, int]
Overhead = Callable[[Shape, Shape, int], int]
"""From a chunk's shape, a task's and the number of threads to the bytes that the caller holds."""


@dataclass(frozen=True)
class ChunkPlan:
    """A chunk is computed and stored at once. A task reads the input of several in one go."""

    extent: Window
    side: int
    chunk_shape: Shape
    task_shape: Shape
    workers: int
    memory: int

    @property
    def chunk_count(self) -> int:
        return _count(self.extent, self.chunk_shape)

    def tasks(self) -> Iterator[list[Window]]:
        """The chunks of each task, in file order."""
        return (list(task.split(self.chunk_shape)) for task in self.extent.split(self.task_shape))


def plan_chunks(
    recipe: Recipe,
    resources: Resources,
    chunk_shape: Callable[[int], Shape] = lambda side: (side, side),
    overhead: Overhead = lambda chunk, task, threads: 0,
    largest_task: Shape = (SIDE, SIDE),
    largest_side: int = 512,
) -> ChunkPlan:
    """The largest chunks that fit the memory, on as many threads as fit.

    `chunk_shape` gives the shape of a chunk of about `side` squared pixels. `largest_task` is the
    most rows and columns of chunks in one task.
    """
    needed = 0
    sides = [resources.chunk] if resources.chunk else _sides(recipe, chunk_shape, largest_side)
    for threads in range(resources.workers or available_cores(), 0, -1):
        for side in sides:
            chunk = chunk_shape(side)
            for task in _task_shapes(recipe, chunk, threads, largest_task):
                needed = threads * _task_memory(recipe, chunk, task)
                needed += overhead(chunk, task, threads)
                if needed <= resources.memory:
                    return ChunkPlan(recipe.spec.window, side, chunk, task, threads, needed)
    remedy = "raise --memory" + (" or lower --chunk" if resources.chunk else "")
    raise OptionError(
        f"one chunk of this job needs {format_bytes(needed)}, but --memory is "
        f"{format_bytes(resources.memory)}; {remedy}"
    )


def results_in_waiting(recipe: Recipe) -> Overhead:
    """The memory of finished tasks, two for each thread, that wait for their turn to be stored."""
    spec = recipe.spec
    return lambda chunk, task, threads: (
        2 * threads * _central(spec.window, task).pixels * spec.pixel_bytes
    )


def _sides(recipe: Recipe, chunk_shape: Callable[[int], Shape], side: int) -> list[int]:
    """From the best side up to `side`, by halves, down to the smallest."""
    least = _HALOS_IN_A_CHUNK * sum(planned.step.halo for planned in recipe.stages)
    while side > max(_SMALLEST_SIDE, least) and side**2 * recipe.widest_pixel > _CHUNK_BYTES:
        side //= 2
    # A format that stores whole lines has thin chunks, which would be mostly halo.
    while chunk_shape(side)[0] < min(least, recipe.spec.height) and side < _LARGEST_THIN_SIDE:
        side *= 2
    return [side >> halvings for halvings in range((side // _SMALLEST_SIDE).bit_length())]


def _task_shapes(recipe: Recipe, chunk: Shape, threads: int, largest: Shape) -> Iterator[Shape]:
    """From the best shape, by halves, down to a single chunk."""
    rows, columns = map(min, _best_task(recipe, chunk), largest)
    while rows > 1 or columns > 1:
        shape = rows * chunk[0], columns * chunk[1]
        if threads == 1 or _count(recipe.spec.window, shape) >= _TASKS_A_WORKER * threads:
            yield shape
        if rows > 1:
            rows = math.ceil(rows / 2)
        else:
            columns = math.ceil(columns / 2)
    yield chunk


def _best_task(recipe: Recipe, chunk: Shape) -> Shape:
    """Rows and columns of chunks that cover whole blocks of the source, to decode each once."""
    block_height, block_width = recipe.source.block_shape
    rows = math.ceil(min(block_height, recipe.spec.height) / chunk[0])
    across_block = math.ceil(block_width / chunk[1])
    wanted = min(_TASK_BYTES // (chunk[0] * chunk[1] * recipe.widest_pixel), _MOST_CHUNKS_ACROSS)
    blocks = max(1, wanted // across_block)
    if block_height > 1 and any(planned.step.halo for planned in recipe.stages):
        # A halo reaches into the blocks all around, which are then decoded for its sake.
        rows, blocks = _BLOCKS_IN_A_HALO * rows, max(blocks, _BLOCKS_IN_A_HALO)
    return rows, min(blocks * across_block, math.ceil(recipe.spec.width / chunk[1]))


def _task_memory(recipe: Recipe, chunk: Shape, task: Shape) -> int:
    spec, source = recipe.spec, recipe.source.spec
    at_once = recipe.part_at_once(_central(spec.window, task))
    read = recipe.windows(at_once)[0].pixels * source.pixel_bytes
    # Readers that transpose or stack hold what they read twice, and all decode whole blocks.
    source_block = _central(source.window, recipe.source.block_shape).pixels * source.pixel_bytes
    encoding = 3 * chunk[0] * chunk[1] * spec.pixel_bytes
    computing = recipe.working_bytes(_central(spec.window, chunk))
    reading = read // source.pixel_bytes * recipe.source.scratch or max(read, source_block)
    return read + reading + computing + encoding


def _central(extent: Window, shape: Shape) -> Window:
    """A window of `shape` that has its halo on every side."""
    height, width = min(shape[0], extent.height), min(shape[1], extent.width)
    return Window((extent.height - height) // 2, (extent.width - width) // 2, height, width)


def _count(extent: Window, shape: Shape) -> int:
    return math.ceil(extent.height / shape[0]) * math.ceil(extent.width / shape[1])
