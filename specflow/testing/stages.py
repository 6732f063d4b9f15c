"""The checks of a stage."""

from itertools import product

import numpy as np

from specflow.api.raster import Raster
from specflow.arrays import Array
from specflow.pipeline.recipe import Recipe
from specflow.pipeline.stage import Flagged, Stage
from specflow.raster.source import ArraySource
from specflow.raster.spec import RasterSpec
from specflow.raster.window import Window
from specflow.testing.shared import (
    check_options,
    check_spec,
    check_threads,
    example_raster,
    require,
    same,
    sent_to_worker,
)


def check_stage(stage: Stage, raster: Raster | None = None, *, fills_nodata: bool = False) -> None:
    """Check a stage on a small raster, by default `example_raster()`.

    `fills_nodata` says that the stage is meant to give values where its input has none.
    """
    check_options(stage)
    raster = raster or example_raster()
    spec, image = raster.spec, raster.read()
    recipe = _planned(stage, image, spec)
    check_spec(recipe.spec, stage.name)
    _check_one_block(recipe, image)
    _check_transform(recipe, spec)

    check_windows(recipe, stage.name)
    _check_nodata(stage, image, spec, fills_nodata)


def check_windows(recipe: Recipe, name: str) -> None:
    """The pixels must be the same in any window, on any thread and on any worker."""
    whole = recipe.compute(recipe.spec.window)
    for shape in ((7, 11), (1, recipe.spec.width), (16, 3)):
        for window in recipe.spec.window.split(shape):
            require(
                same(recipe.compute(window), whole[:, window.rows, window.columns]),
                f"{name} gives other values for {window} alone than for the whole image; "
                "declare a `halo` for neighbours and a `FirstPass` for statistics, and use "
                "`sf.mix` for matrix products",
            )
    check_threads(recipe.compute, list(recipe.spec.window.split((12, 16))), name)
    copy = sent_to_worker(recipe, name)
    require(same(copy.compute(copy.spec.window), whole), f"{name} changes when pickled")


def _planned(stage: Stage, image: Array, spec: RasterSpec) -> Recipe:
    return Raster(ArraySource(image, spec)).pipe(stage).prepare()


def _check_one_block(recipe: Recipe, image: Array) -> None:
    (planned,), spec = recipe.stages, recipe.spec
    name, needed = planned.stage.name, planned.needs(spec.window)
    block = planned.prepare_input(image[:, needed.rows, needed.columns].copy())
    before = block.copy()
    assert callable(planned.step.apply)
    with np.errstate(all="ignore"):
        window = spec.window if planned.step.reads else needed
        result = planned.step.apply(block, window, *planned.read_inputs(needed))
    values = result.block if isinstance(result, Flagged) else result
    require(same(block, before), f"{name} changed its input block; work on a copy")
    require(
        values.shape == spec.shape and np.can_cast(values.dtype, spec.dtype, "same_kind"),
        f"{name} declares {spec.dtype} of {spec.shape} but returns {values.dtype} of "
        f"{values.shape}; make the Step's spec say what comes out",
    )


def _check_transform(recipe: Recipe, before: RasterSpec) -> None:
    """On a new grid, each corner pixel must lie about where the pixels that it reads lay."""
    (planned,), after = recipe.stages, recipe.spec
    is_comparable = before.transform and after.transform and before.crs == after.crs
    is_same_grid = (before.window, before.transform) == (after.window, after.transform)
    if is_same_grid or not (is_comparable and planned.step.reads):
        return
    assert before.transform is not None
    slip = 1 + max(before.height, before.width) / 20  # Registration moves pixels on purpose.
    for row, column in product((0, after.height - 1), (0, after.width - 1)):
        x, y = ~before.transform @ after.transform @ (column + 0.5, row + 0.5)
        read = planned.needs(Window(row, column, 1, 1))
        x, y = np.clip(x, 0, before.width), np.clip(y, 0, before.height)
        require(
            not read.pixels
            or (
                read.rows.start - slip <= y <= read.rows.stop + slip
                and read.columns.start - slip <= x <= read.columns.stop + slip
            ),
            f"{planned.stage.name} changes the grid, but its transform puts pixels far from where "
            "they were read; scale or shift the `transform` in the Step's spec to match",
        )


def _check_nodata(stage: Stage, image: Array, spec: RasterSpec, fills_nodata: bool) -> None:
    missing = spec.missing(image)
    missing[:, spec.height // 2, spec.width // 2] = True
    limits = np.iinfo(spec.dtype) if spec.dtype.kind != "f" else np.finfo(np.float16)
    unused = [m for m in (limits.max, limits.max - 1, limits.max - 2) if m not in image[~missing]]
    markers = [np.nan, -9999] if spec.dtype.kind == "f" else unused[:2]
    results = []
    for marker in markers:
        marked = np.where(missing, spec.dtype.type(marker), image)
        recipe = _planned(stage, marked, spec.replace(nodata=float(marker)))
        results.append(recipe.spec.decode(recipe.compute(recipe.spec.window)))
    remedy = "use `sf.pixelwise`, let NaN through, or consult `spec.missing`"
    require(
        same(results[0], results[-1]),
        f"{stage.name} takes the nodata marker for a value; {remedy}",
    )
    if not fills_nodata and not recipe.stages[0].step.reads:
        require(
            np.isnan(results[0][:, missing.all(axis=0)]).any(axis=0).all(),
            f"{stage.name} gives a value to a nodata pixel; {remedy}",
        )
