"""Gathers the statistics that a recipe's stages need before they can make a pixel."""

import contextlib
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from specflow.arrays import Array
from specflow.engine.passes import gather_statistic
from specflow.engine.runners import Runner
from specflow.errors import UsageError, plugin_errors
from specflow.pipeline.deferred import Deferred
from specflow.pipeline.planned import PlannedStage
from specflow.pipeline.recipe import Recipe
from specflow.pipeline.saved_passes import save_pass
from specflow.pipeline.stage import FirstPass
from specflow.pipeline.statistic_file import read_statistic, write_statistic
from specflow.raster.window import Window

T = TypeVar("T")


def run_first_passes(
    recipe: Recipe, runner: Runner, cache: Path | None = None, *, overwrite: bool = False
) -> Recipe:
    """The recipe with every first pass done. A resumed job finds their results in `cache`.

    `overwrite` applies to the files of `--save`.
    """
    recipe = with_scenes_measured(recipe, runner, cache, overwrite)
    stages = list(recipe.stages)
    statistics: list[Any] = []  # more than one is left by a pass that two stages share
    for position, planned in enumerate(stages):
        if not isinstance(first_pass := planned.step.apply, FirstPass):
            continue
        upstream = replace(recipe, stages=tuple(stages[:position]))
        path, file = planned.stage.pass_files.save, cache and cache / f"{position}.npz"
        with plugin_errors(f"the stage {planned.stage.name} failed in its first pass"):
            if not statistics:
                gather = partial(_gather, upstream, stages[position:], first_pass, runner)
                statistics = cached(file, gather, type(planned.stage))
            found = statistics.pop(0)
            # A statistic is saved only if `finish` accepts it, and as it was before that.
            apply = first_pass.finish(deepcopy(found) if path else found)
        stages[position] = replace(planned, step=replace(planned.step, apply=apply))
        if path:
            origin = upstream.fingerprint()
            save_pass(
                path, planned.stage, planned.given, planned.step, found, origin, overwrite=overwrite
            )
    return replace(recipe, stages=tuple(stages))


def with_scenes_measured(
    recipe: Recipe, runner: Runner, cache: Path | None, overwrite: bool
) -> Recipe:
    """The recipe, ready as far as the last stage that measures all the scenes of its job."""
    parts = [recipe.source, *(planned.step.apply for planned in recipe.stages)]
    for position, part in reversed(list(enumerate(parts))):
        if isinstance(part, Deferred):
            ready = part.prepare(runner, cache, overwrite=overwrite)
            return Recipe(ready.source, ready.stages + recipe.stages[position:], recipe.stamps)
    return recipe


def _gather(
    upstream: Recipe, stages: list[PlannedStage], first_pass: FirstPass[Any], runner: Runner
) -> list[Any]:
    """The statistic of the first of `stages`, and that of the second if they can share a pass."""
    planned = stages[0]
    following = stages[1].step.apply if len(stages) > 1 and not stages[1].inputs else None
    shared = first_pass.shared_with(following) if isinstance(following, FirstPass) else None
    chosen = shared or first_pass

    def measure(block: Array, window: Window) -> Any:
        return chosen.measure(planned.prepare_input(block), window, *planned.read_inputs(window))

    # The following stage's statistic may depend on the grid, so a shared pass takes that stage's.
    pixel_bytes = planned.step.spec.pixel_bytes if shared else 0
    found = gather_statistic(
        upstream, measure, chosen.combine, runner, planned.stage.name, chosen.enough, pixel_bytes
    )
    return list(shared.finish(found)) if shared else [found]


def cached(file: Path | None, gather: Callable[[], T], owner: type) -> T:
    """A statistic from `file`, or else gathered, and kept there if a file can hold it."""
    if file is None:
        return gather()
    with contextlib.suppress(UsageError):  # a missing, torn or damaged file counts as none
        kept: T = read_statistic(file, owner)[1]
        return kept
    found = gather()
    with contextlib.suppress(UsageError):
        file.parent.mkdir(parents=True, exist_ok=True)
        write_statistic(file, {}, found, owner)
    return found
