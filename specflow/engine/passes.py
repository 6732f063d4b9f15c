"""Passes over a recipe that write no file: statistics, and reading into memory."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import TypeVar

import numpy as np

from specflow.arrays import Array
from specflow.engine.chunking import ChunkPlan, plan_chunks
from specflow.engine.progress import progress_meter
from specflow.engine.runners import Runner, Threads
from specflow.engine.settings import Resources
from specflow.raster.window import Window
from specflow.stages.recipe import Recipe, Tallies, cut
from specflow.threads import stop_if_asked

T = TypeVar("T")

_FIRST_PASS_BYTES = 2**21
_FIRST_PASS_SIDES = (256, 128, 64, 32, 16)


def compute_chunks(
    recipe: Recipe, windows: Sequence[Window]
) -> Iterator[tuple[Window, Array, Tallies]]:
    """Read what neighbouring chunks need in one go, then make each in turn."""
    needed = [recipe.windows(window)[0] for window in windows]
    covered = reduce(Window.union, needed)
    stored = recipe.read_source(covered)
    for window, source_window in zip(windows, needed, strict=True):
        stop_if_asked()
        tallies: Tallies = {}
        block = stored if len(windows) == 1 else cut(stored, covered, source_window)
        yield window, recipe.transform(block, window, tallies), tallies


def _measure_chunks(
    recipe: Recipe, measure: Callable[[Array, Window], T], windows: Sequence[Window]
) -> list[tuple[Window, T]]:
    return [(where, measure(block, where)) for where, block, _ in compute_chunks(recipe, windows)]


def scan(
    recipe: Recipe,
    measure: Callable[[Array, Window], T],
    consume: Callable[[Window, T], object],
    plan: ChunkPlan,
    runner: Runner,
    label: str | None = None,
) -> None:
    """Measure every stored block on the workers, and consume the results one at a time."""
    with progress_meter(label or "", plan.extent.pixels, shown=bool(label)) as advance:

        def take(results: list[tuple[Window, T]]) -> None:
            for window, result in results:
                consume(window, result)
                advance(window.pixels)

        runner.run(partial(_measure_chunks, recipe, measure), plan.tasks(), take, plan.workers)
    recipe.require_unchanged()


class _Enough(Exception):
    pass


def gather_statistic(
    recipe: Recipe,
    measure: Callable[[Array, Window], T],
    combine: Callable[[T, T], T],
    resources: Resources,
    runner: Runner,
    label: str | None = None,
    enough: Callable[[T], bool] | None = None,
    pixel_bytes: int = 0,
) -> T:
    """Fold `measure` over a fixed grid in a fixed order, whatever the resources.

    The grid is for the recipe's widest pixel, or for one of `pixel_bytes` if that is wider.
    """
    most = _FIRST_PASS_BYTES // max(recipe.widest_pixel, pixel_bytes)
    fitting = (side for side in _FIRST_PASS_SIDES if side * side <= most)
    side = next(fitting, _FIRST_PASS_SIDES[-1])
    fixed = resources.model_copy(update={"chunk": side})
    # On small blocks, threads spend their time waiting for the interpreter.
    width = 2 * side if 2 * side * side <= most else side
    plan = plan_chunks(recipe, fixed, runner.workers, lambda _: (side, width), holds_output=False)
    # Tasks differ in height with the resources, so each row of blocks is folded on its own.
    rows: dict[int, T] = {}
    total: list[T] = []

    def take(window: Window, part: T) -> None:
        rows[window.top] = combine(rows[window.top], part) if window.left else part
        if window.right == recipe.spec.width:
            row = rows.pop(window.top)
            total[:] = [combine(total[0], row) if total else row]
            if enough and enough(total[0]):
                raise _Enough

    with contextlib.suppress(_Enough):
        scan(recipe, measure, take, plan, runner, label)
    return total[0]


def _unchanged(block: Array, window: Window) -> Array:
    return block


def read_all(recipe: Recipe, resources: Resources, runner: Runner) -> Array:
    """The whole result as one array."""
    result = np.empty(recipe.spec.shape, recipe.spec.dtype)
    if isinstance(runner, Threads):  # they can put each block in its place themselves
        plan = plan_chunks(recipe, resources, runner.workers, holds_output=False)

        def fill(windows: list[Window]) -> None:
            if not recipe.links:
                whole = reduce(Window.union, windows)
                result[:, whole.rows, whole.columns] = recipe.read_source(whole)
                return
            for window, block, _ in compute_chunks(recipe, windows):
                result[:, window.rows, window.columns] = block

        runner.run(fill, plan.tasks(), lambda done: None, plan.workers)
        recipe.require_unchanged()
        return result

    def place(window: Window, block: Array) -> None:
        result[:, window.rows, window.columns] = block

    scan(recipe, _unchanged, place, plan_chunks(recipe, resources, runner.workers), runner)
    return result
