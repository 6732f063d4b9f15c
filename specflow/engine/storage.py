"""`--dtype`: stores values in another type, with a scale and offset where they need one."""

import dataclasses
from collections.abc import Callable
from typing import Literal

import numpy as np

from specflow.arrays import Array
from specflow.compiling import compiled
from specflow.errors import OptionError
from specflow.raster.spec import RasterSpec
from specflow.raster.window import Window
from specflow.stages.stage import Flagged, Stage, Step

StorageType = Literal["uint8", "uint16", "int16", "uint32", "int32", "float32", "float64"]

_REFLECTANCE_STEP = 1e-4  # the convention of ENVI and of most surface reflectance products


class Store(Stage):
    """The last step of a run that was given `--dtype`."""

    name = "dtype"

    dtype: StorageType
    scale: tuple[float, ...] = (1.0,)
    offset: tuple[float, ...] = (0.0,)

    def plan(self, spec: RasterSpec) -> Step:
        dtype = np.dtype(self.dtype)
        if dtype.kind == "f":
            return Step(spec.decoded().replace(dtype=dtype), lambda block, window: block)
        scale = np.broadcast_to(self.scale, len(spec.bands)).copy()
        offset = np.broadcast_to(self.offset, len(spec.bands)).copy()
        nodata = _codes(dtype)[2]
        bands = tuple(
            dataclasses.replace(band, scale=float(step), offset=float(zero))
            for band, step, zero in zip(spec.bands, scale, offset, strict=True)
        )

        # float32 is twice as fast, and exact enough where codes are short and have no offset.
        precision = spec.float_dtype if dtype.itemsize <= 2 and not offset.any() else np.float64
        gains, zeros, codes = (
            np.array(each, precision) for each in (1 / scale, offset, _codes(dtype))
        )

        def apply(block: Array, window: Window) -> Flagged:
            stored, clipped = np.empty(block.shape, dtype), np.zeros(window.shape, bool)
            flat = len(block), -1
            _quantise(
                block.reshape(flat), gains, zeros, codes, stored.reshape(flat), clipped.reshape(-1)
            )
            return Flagged(stored, {f"pixels were clipped to the range of {dtype}": clipped})

        return Step(spec.decoded().replace(bands=bands, dtype=dtype, nodata=nodata), apply)


@compiled
def _quantise(
    values: Array, gain: Array, offset: Array, codes: Array, stored: Array, clipped: Array
) -> None:
    low, high, nodata = codes[0], codes[1], codes[2]
    for band in range(len(values)):
        row, out, zero, factor = values[band], stored[band], offset[band], gain[band]
        outside = 0
        for pixel in range(len(row)):
            code = np.rint((row[pixel] - zero) * factor)
            outside += (code < low) | (code > high)
            within = low if code < low else high if code > high else code
            out[pixel] = within if code == code else nodata
        for pixel in range(len(row) if outside else 0):
            code = np.rint((row[pixel] - zero) * factor)
            clipped[pixel] |= (code < low) | (code > high)


def _codes(dtype: np.dtype[np.integer]) -> tuple[int, int, int]:
    """The lowest and highest code for values, and the one kept for nodata."""
    info = np.iinfo(dtype)
    return (0, info.max - 1, info.max) if info.min == 0 else (info.min + 1, info.max, info.min)


def value_range(spec: RasterSpec, block: Array, window: Window) -> Array:
    """The least finite value of each band, over the negated greatest: `np.fmin` combines both."""
    values = spec.decode(block).reshape(len(block), -1)
    finite = np.isfinite(values)
    least = values.min(axis=1, where=finite, initial=np.inf)
    return np.array([least, -values.max(axis=1, where=finite, initial=-np.inf)], np.float64)


def choose_storage(
    spec: RasterSpec, name: StorageType, scale: float | None, measure: Callable[[], Array]
) -> Store | None:
    """How to store `spec` as the type `name`. `measure` runs `value_range` over the image."""
    dtype = np.dtype(name)
    if dtype == spec.dtype and scale is None:
        return None
    if dtype.kind == "f" or scale is not None:
        return Store(dtype=name, scale=(scale or 1.0,))
    low, high, _ = _codes(dtype)
    if spec.classes:
        if not all(low <= category.value <= high for category in spec.classes):
            raise OptionError(f"--dtype {name} cannot hold the classes; they must be {low}-{high}")
        return Store(dtype=name)
    if spec.quantity == "reflectance" and dtype.itemsize == 2:
        return Store(dtype=name, scale=(_REFLECTANCE_STEP,))
    if spec.live:
        raise OptionError("the range of a live stream is not known beforehand; give --scale")
    least, negated = np.nan_to_num(measure(), posinf=0)
    greatest = -negated
    if spec.dtype.kind != "f" and not spec.is_scaled and low <= min(least) <= max(greatest) <= high:
        return Store(dtype=name)
    step = np.where(greatest > least, (greatest - least) / (high - low), 1.0)
    return Store(dtype=name, scale=step.tolist(), offset=(least - low * step).tolist())
