"""The stage behind `Raster.map`."""

import dataclasses
from collections.abc import Callable
from functools import partial
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from specflow.arrays import Array
from specflow.errors import OptionError
from specflow.identity import digest
from specflow.options import Names, option
from specflow.pipeline.stage import Stage, Step
from specflow.raster.metadata import Band, StageRecord, bands_named
from specflow.raster.spec import RasterSpec
from specflow.raster.window import Window

_TRIAL_SHAPE = (11, 13)


class Map(Stage):
    """A user's function of each block."""

    name = "map"

    function: Callable[[Array], Any]
    halo: int = option(0, "Pixels of context on each side.", ge=0)
    bands: Names | None = option(None, "The names of the result's bands.", min_length=1)

    def plan(self, spec: RasterSpec) -> Step:
        bands = bands_named(self.bands) if self.bands else self._bands_by_trial(spec)
        output = spec.derive(bands=bands, quantity=None, viewing=None, tone=None)

        def apply(block: Array, window: Window) -> Array:
            missing = np.isnan(block)
            # The function may change its argument, which can be shared with the next chunk.
            result = self._call(block.copy())
            if result.dtype.kind == "f":
                return result
            # A comparison takes NaN for False, which would turn nodata into data.
            return np.where(
                missing if len(result) == len(block) else missing.any(0), np.nan, result
            )

        return Step(output, apply, halo=self.halo, scratch=4 * spec.decoded().pixel_bytes)

    def _call(self, block: Array) -> Array:
        result = np.asarray(self.function(block))
        if result.ndim > 3 or result.shape[-2:] != block.shape[1:]:
            raise OptionError(
                f"map: from a block of shape {block.shape}, the function made {result.shape}; "
                "it must keep the rows and columns, as the last two axes"
            )
        return result.reshape(-1, *block.shape[1:])

    def _bands_by_trial(self, spec: RasterSpec) -> tuple[Band, ...]:
        shape = len(spec.bands), *(side + 2 * self.halo for side in _TRIAL_SHAPE)
        numbers = np.arange(1, len(spec.bands) + 1, dtype=spec.float_dtype)
        with np.errstate(all="ignore"):
            result = self._call(np.ones(shape, numbers.dtype) * numbers[:, None, None])[:, 0, 0]
        if len(result) != len(numbers):
            return (Band(),) * len(result)
        is_reordered = sorted(result) == sorted(numbers)
        order = result.astype(int) - 1 if is_reordered else range(len(result))
        # The function may convert the values, as from feet to metres.
        return tuple(dataclasses.replace(spec.signature.bands[each], unit=None) for each in order)

    def record(self, *, neutral: bool = False) -> StageRecord:
        key = digest(_definition(self.function), self.halo)[:16]
        name = getattr(self.function, "__name__", type(self.function).__name__)
        return dataclasses.replace(super().record(), options={"function": name}, key=key)


def _definition(value: Any) -> Any:
    """What a function does, since its name does not tell a model: all lambdas share one."""
    if isinstance(value, partial):
        return _definition(value.func), value.args, value.keywords
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, [_definition(each) for each in value.co_consts]
    if not isinstance(value, FunctionType):
        return value
    variables = [cell.cell_contents for cell in value.__closure__ or ()]
    variables += [value.__globals__.get(name) for name in value.__code__.co_names]
    numbers = [each for each in variables if isinstance(each, int | float | str | np.ndarray)]
    return _definition(value.__code__), value.__defaults__, numbers
