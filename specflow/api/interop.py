"""Dask and xarray arrays out of a recipe."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from specflow.arrays import Array
from specflow.engine.chunking import plan_chunks
from specflow.engine.settings import Resources
from specflow.pipeline.recipe import Recipe
from specflow.raster.cf import cf_metadata
from specflow.raster.window import Window

if TYPE_CHECKING:
    import dask.array
    import xarray


def _block(recipe: Recipe, decode: bool, block_info: Any) -> Array:
    _, (top, bottom), (left, right) = block_info[None]["array-location"]
    block = recipe.compute(Window(top, left, bottom - top, right - left))
    return recipe.spec.decode(block) if decode else block


def to_dask(recipe: Recipe, resources: Resources, *, decode: bool = False) -> dask.array.Array:
    import dask.array as da

    spec, side = recipe.spec, resources.chunk
    shape = (side, side) if side else plan_chunks(recipe, resources).task_shape
    array: dask.array.Array = da.map_blocks(
        partial(_block, recipe, decode),
        chunks=da.core.normalize_chunks((-1, *shape), spec.shape),
        meta=np.empty((0, 0, 0), spec.float_dtype if decode else spec.dtype),
        dtype=spec.float_dtype if decode else spec.dtype,
        name=f"specflow-{recipe.fingerprint()[:24]}-{shape}-{decode}",
    )
    return array


def to_xarray(recipe: Recipe, resources: Resources) -> xarray.DataArray:
    import xarray

    spec = recipe.spec
    decode = spec.needs_decoding
    spec = spec.decoded() if decode else spec
    variables, attributes = cf_metadata(spec)
    coordinates: dict[str, Any] = {name: tuple(each) for name, each in variables.items()}
    if spec.band_names:
        coordinates["band"] = list(spec.band_names)
    if spec.nodata is not None:
        attributes["_FillValue"] = spec.dtype.type(spec.nodata)
    data = to_dask(recipe, resources, decode=decode)
    array = xarray.DataArray(data, coordinates, ("band", "y", "x"), attrs=attributes)
    array.encoding["coordinates"] = array.attrs.pop("coordinates")
    return array
