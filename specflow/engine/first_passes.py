"""Gathers the statistics that a recipe's stages need before they can make a pixel."""

import contextlib
import dataclasses
from collections.abc import Callable
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from specflow.arrays import Array
from specflow.engine.passes import gather_statistic
from specflow.engine.runners import Runner
from specflow.engine.settings import Resources
from specflow.errors import plugin_errors
from specflow.raster.window import Window
from specflow.stages.recipe import Link, Recipe
from specflow.stages.stage import FirstPass

T = TypeVar("T")


def settle(
    recipe: Recipe,
    resources: Resources,
    runner: Runner,
    progress: bool = False,
    kept_in: Path | None = None,
) -> Recipe:
    """The recipe with every first pass done. A resumed job finds some results `kept_in`."""
    settled = dataclasses.replace(recipe, links=())
    found: dict[int, Any] = {}

    def gather(link: Link, first_pass: FirstPass[T], pixel_bytes: int = 0) -> T:
        label = f"{link.stage.name} (first pass)" if progress else None
        measure = partial(_measure_input, link, first_pass)
        combine, enough = first_pass.combine, first_pass.enough
        return gather_statistic(
            settled, measure, combine, resources, runner, label, enough, pixel_bytes
        )

    for position, (link, following) in enumerate(zip_longest(recipe.links, recipe.links[1:])):
        if isinstance(first_pass := link.step.apply, FirstPass):
            with plugin_errors(f"the stage {link.stage.name} failed in its first pass"):
                if position not in found and (shared := _shared(link, first_pass, following)):
                    # The next stage's statistic may depend on its grid, so that one is used.
                    both: Any = shared.finish(gather(link, shared, link.step.spec.pixel_bytes))
                    found[position], found[position + 1] = both
                if position not in found:
                    file = kept_in and kept_in / f"{position}.npz"
                    found[position] = remembered(file, partial(gather, link, first_pass))
                step = dataclasses.replace(link.step, apply=first_pass.finish(found[position]))
            link = dataclasses.replace(link, step=step)
        settled = dataclasses.replace(settled, links=(*settled.links, link))
    return settled


def _measure_input(link: Link, first_pass: FirstPass[T], block: Array, window: Window) -> T:
    return first_pass.measure(link.admit(block), window)


def _shared(link: Link, own: FirstPass[Any], following: Link | None) -> FirstPass[Any] | None:
    """One pass for two stages, if they allow it, which finishes as their two statistics."""
    other = following.step.apply if following else None
    if not isinstance(other, FirstPass) or own.enough or other.enough:
        return None
    subtracts, lowered = own.subtracts, other.lowered
    if subtracts is None or lowered is None:
        return None

    def measure(block: Array, window: Window) -> list[Any]:
        values = link.given.decode(block) if link.step.stored else block
        return [own.measure(block, window), other.measure(values, window)]

    def combine(total: list[Any], more: list[Any]) -> list[Any]:
        return [own.combine(total[0], more[0]), other.combine(total[1], more[1])]

    def finish(found: list[Any]) -> Any:
        return found[0], lowered(found[1], subtracts(found[0]))

    return FirstPass(measure, combine, finish)


def remembered(file: Path | None, gather: Callable[[], Any]) -> Any:
    """A statistic from `file`, or gathered and kept there if it is an array or a tuple of them."""
    if file is None:
        return gather()
    # The archive's checksums tell a torn or damaged file, which counts as none.
    with contextlib.suppress(Exception), file.open("rb") as stream, np.load(stream) as kept:
        return kept["only"] if "only" in kept else tuple(kept.values())
    found = gather()
    parts = found if type(found) is tuple else (found,)
    if all(type(part) is np.ndarray and not part.dtype.hasobject for part in parts):
        file.parent.mkdir(exist_ok=True)
        if parts is found:
            np.savez(file, *parts)
        else:
            np.savez(file, only=found)
    return found
