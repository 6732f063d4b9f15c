"""One pass over a recipe's chunks, and the two that write no file: a statistic, and an array."""

import contextlib
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

import numpy as np

from specflow.arrays import Array
from specflow.engine.chunking import ChunkPlan, plan_chunks, results_in_waiting
from specflow.engine.progress import progress_meter
from specflow.engine.runners import Runner
from specflow.pipeline.recipe import Computed, Recipe
from specflow.raster.window import Window

T = TypeVar("T")

_FIRST_PASS_BYTES = 2**21
_FIRST_PASS_SIDES = (256, 128, 64, 32, 16)


def scan(
    recipe: Recipe,
    work: Callable[[Computed], T],
    consume: Callable[[T], object],
    plan: ChunkPlan,
    runner: Runner,
    tasks: Iterable[list[Window]] | None = None,
    on_worker: Callable[[list[T]], list[T]] = list,
) -> None:
    """Make each chunk and `work` on it on a worker; `consume` the results one at a time, in order.

    `tasks` are the chunks to make, by default all those of the plan. `on_worker` is given all of a
    task's results before they leave its worker.
    """

    def consume_all(results: list[T]) -> None:
        for result in results:
            consume(result)

    tasks = plan.tasks() if tasks is None else tasks
    runner.run(partial(_run_task, recipe, work, on_worker), tasks, consume_all, plan.workers)
    recipe.require_unchanged()


def _run_task(
    recipe: Recipe,
    work: Callable[[Computed], T],
    on_worker: Callable[[list[T]], list[T]],
    windows: list[Window],
) -> list[T]:
    return on_worker([work(chunk) for chunk in recipe.chunks(windows)])


def read_all(recipe: Recipe, runner: Runner) -> Array:
    """The whole result as one array."""
    result = np.empty(recipe.spec.shape, recipe.spec.dtype)

    def place(chunk: Computed) -> None:
        result[:, chunk.window.rows, chunk.window.columns] = chunk.block

    plan = plan_chunks(recipe, runner.resources, overhead=results_in_waiting(recipe))
    scan(recipe, lambda chunk: chunk, place, plan, runner)
    return result


class _Enough(Exception):
    """Ends a first pass early."""


def gather_statistic(
    recipe: Recipe,
    measure: Callable[[Array, Window], T],
    combine: Callable[[T, T], T],
    runner: Runner,
    label: str,
    enough: Callable[[T], bool] | None = None,
    pixel_bytes: int = 0,
) -> T:
    """Fold `measure` over a fixed grid in a fixed order, whatever the resources.

    The grid is for the recipe's widest pixel, or for one of `pixel_bytes` if that is wider.
    """
    shape = _first_pass_shape(max(recipe.widest_pixel, pixel_bytes))
    fixed = runner.resources.model_copy(update={"chunk": shape[0]})
    plan = plan_chunks(recipe, fixed, lambda side: shape)
    # Tasks differ in height with the resources, so each row of blocks is folded on its own.
    rows: dict[int, T] = {}
    total: list[T] = []

    def work(chunk: Computed) -> tuple[Window, T]:
        return chunk.window, measure(chunk.block, chunk.window)

    def fold(measured: tuple[Window, T]) -> None:
        window, part = measured
        advance(window.pixels)
        rows[window.top] = combine(rows[window.top], part) if window.left else part
        if window.right == recipe.spec.width:
            row = rows.pop(window.top)
            total[:] = [combine(total[0], row) if total else row]
            if enough and enough(total[0]):
                raise _Enough

    meter = progress_meter(f"{label} (first pass)", plan.extent.pixels, shown=runner.progress)
    with meter as advance, contextlib.suppress(_Enough):
        scan(recipe, work, fold, plan, runner)
    return total[0]


def _first_pass_shape(pixel_bytes: int) -> tuple[int, int]:
    most = _FIRST_PASS_BYTES // pixel_bytes
    side = next((side for side in _FIRST_PASS_SIDES if side**2 <= most), _FIRST_PASS_SIDES[-1])
    # Twice as wide where that fits: on small blocks, threads mostly wait for the interpreter.
    return side, 2 * side if 2 * side**2 <= most else side
