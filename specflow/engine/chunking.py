"""Chooses chunks, and the tasks that hold them, to fit the memory budget."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from specflow.engine.settings import Resources
from specflow.errors import OptionError
from specflow.raster.window import Window
from specflow.stages.recipe import Recipe
from specflow.units import format_bytes

_LARGEST_SIDE = 512
_SMALLEST_SIDE = 16
_CHUNK_BYTES = 8 * 2**20  # larger blocks fall out of the processor's cache between stages
_TASK_BYTES = 16 * 2**20  # enough work to hide the scheduler's cost
_BLOCKS_IN_A_HALO = 6
_TASKS_A_WORKER = 4  # fewer leave workers idle at the end


@dataclass(frozen=True)
class ChunkPlan:
    """A chunk is computed and stored at once. A task reads the input of several in one go."""

    extent: Window
    side: int
    chunk_shape: tuple[int, int]
    task_shape: tuple[int, int]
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
    workers: int,
    chunk_shape: Callable[[int], tuple[int, int]] = lambda side: (side, side),
    *,
    holds_output: bool = True,
) -> ChunkPlan:
    """The largest chunks that fit, on as many of `workers` as fit.

    `holds_output` says that a task's results wait in memory for their turn to be stored.
    """
    extent = recipe.spec.window
    needed = 0
    for threads in range(workers, 0, -1):
        for side in [resources.chunk] if resources.chunk else _sides(recipe, chunk_shape):
            chunk = chunk_shape(side)
            for task in _task_shapes(recipe, chunk, threads):
                needed = threads * _task_memory(recipe, chunk, task, holds_output)
                if needed <= resources.memory:
                    return ChunkPlan(extent, side, chunk, task, threads, needed)
    remedy = "raise --memory" + (" or lower --chunk" if resources.chunk else "")
    raise OptionError(
        f"one chunk of this job needs {format_bytes(needed)}, but --memory is "
        f"{format_bytes(resources.memory)}; {remedy}"
    )


def _sides(recipe: Recipe, chunk_shape: Callable[[int], tuple[int, int]]) -> list[int]:
    halo = sum(link.step.halo for link in recipe.links)
    side = _LARGEST_SIDE
    while side > max(_SMALLEST_SIDE, 8 * halo) and side**2 * recipe.widest_pixel > _CHUNK_BYTES:
        side //= 2
    # A format that stores whole lines has thin chunks, which would be mostly halo.
    while chunk_shape(side)[0] < min(8 * halo, recipe.spec.height) and side < 16 * _LARGEST_SIDE:
        side *= 2
    return [side >> halvings for halvings in range((side // _SMALLEST_SIDE).bit_length())]


def _task_shapes(recipe: Recipe, chunk: tuple[int, int], workers: int) -> Iterator[tuple[int, int]]:
    """From the best shape down to a single chunk.

    The best covers whole blocks of the source, so that each is decoded once: for a striped file,
    that is the full width.
    """
    extent = recipe.spec.window
    block_height, block_width = recipe.source.block_shape
    enough = _TASK_BYTES // (chunk[0] * chunk[1] * recipe.widest_pixel)
    rows = math.ceil(min(block_height, extent.height) / chunk[0])
    a_block = math.ceil(block_width / chunk[1])
    columns = a_block * max(1, min(enough, 64) // a_block)
    if block_height > 1 and any(link.step.halo for link in recipe.links):
        # A halo reaches into the blocks all around, which are then decoded for its sake.
        rows, columns = _BLOCKS_IN_A_HALO * rows, max(columns, _BLOCKS_IN_A_HALO * a_block)
    columns = min(columns, math.ceil(extent.width / chunk[1]))
    while rows > 1 or columns > 1:
        shape = rows * chunk[0], columns * chunk[1]
        if workers == 1 or _count(extent, shape) >= _TASKS_A_WORKER * workers:
            yield shape
        if rows > 1:
            rows = math.ceil(rows / 2)
        else:
            columns = math.ceil(columns / 2)
    yield chunk


def _task_memory(
    recipe: Recipe, chunk: tuple[int, int], task: tuple[int, int], holds_output: bool
) -> int:
    spec = recipe.spec
    task_window = _central(spec.window, task)
    read = recipe.windows(task_window)[0].pixels * recipe.source.spec.pixel_bytes
    encoding = 3 * chunk[0] * chunk[1] * spec.pixel_bytes
    waiting = 2 * task_window.pixels * spec.pixel_bytes if holds_output else 0
    given = recipe.source.spec
    a_block = _central(given.window, recipe.source.block_shape).pixels * given.pixel_bytes
    # Readers that transpose or stack hold what they read twice, and all decode whole blocks.
    return (
        read
        + max(read, a_block)
        + recipe.working_bytes(_central(spec.window, chunk))
        + encoding
        + waiting
    )


def _central(extent: Window, shape: tuple[int, int]) -> Window:
    """A window of `shape` that has its halo on every side."""
    height, width = min(shape[0], extent.height), min(shape[1], extent.width)
    return Window((extent.height - height) // 2, (extent.width - width) // 2, height, width)


def _count(extent: Window, shape: tuple[int, int]) -> int:
    return math.ceil(extent.height / shape[0]) * math.ceil(extent.width / shape[1])
