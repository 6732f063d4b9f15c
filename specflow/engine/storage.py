"""`--dtype`: stores values in another type, with a scale and offset where they need one."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from specflow.arrays import Array
from specflow.compiling import compiled
from specflow.errors import OptionError
from specflow.pipeline.stage import Flagged, Stage, Step
from specflow.raster.spec import SATURATION_BITS, RasterSpec
from specflow.raster.window import Window

StorageType = Literal["uint8", "uint16", "int16", "uint32", "int32", "float32", "float64"]

_REFLECTANCE_STEP = 1e-4  # the convention of ENVI and of most surface reflectance products
_PICTURE_TYPES = ("uint8", "uint16", "float32", "float64")


class Store(Stage):
    """The last step of a run that was given `--dtype`."""

    name = "dtype"

    dtype: StorageType
    scale: tuple[float, ...] = (1.0,)
    offset: tuple[float, ...] = (0.0,)

    def plan(self, spec: RasterSpec) -> Step:
        dtype = np.dtype(self.dtype)
        scale = np.broadcast_to(self.scale, len(spec.bands)).copy()
        offset = np.broadcast_to(self.offset, len(spec.bands)).copy()
        bands = tuple(
            dataclasses.replace(band, scale=float(step), offset=float(zero))
            for band, step, zero in zip(spec.bands, scale, offset, strict=True)
        )
        output = spec.decoded().replace(bands=bands, dtype=dtype)
        if dtype.kind == "f":
            is_plain, steps = (scale == 1).all(), scale[:, None, None].astype(dtype)
            return Step(output, lambda block, window: block if is_plain else block / steps)
        low, high, nodata = _codes(dtype, spec)
        output = output.replace(nodata=nodata)
        if self.scale == (_picture_step(spec, dtype),):
            # The top code is white. If one must be kept for nodata, it is 0, which looks black.
            has_gaps = spec.nodata is not None or spec.dtype.kind == "f"
            low, high, nodata = int(has_gaps), high + 1, 0
            output = output.replace(nodata=0 if has_gaps else None)

        # float32 is twice as fast, and exact enough where codes are short and have no offset.
        precision = spec.float_dtype if dtype.itemsize <= 2 and not offset.any() else np.float64
        gains, zeros = (1 / scale).astype(precision), offset.astype(precision)
        codes = np.array([low, high, nodata, output.saturation_code or nodata], precision)

        def apply(block: Array, window: Window) -> Flagged:
            stored, clipped = np.empty(block.shape, dtype), np.zeros(window.shape, bool)
            flat = len(block), -1
            _quantise(
                block.reshape(flat), gains, zeros, codes, stored.reshape(flat), clipped.reshape(-1)
            )
            return Flagged(stored, {f"pixels were clipped to the range of {dtype}": clipped})

        return Step(output, apply)


@compiled
def _quantise(
    values: Array, gain: Array, offset: Array, codes: Array, stored: Array, clipped: Array
) -> None:
    low, high, nodata, saturated = codes[0], codes[1], codes[2], codes[3]
    for band in range(len(values)):
        row, out, zero, factor = values[band], stored[band], offset[band], gain[band]
        outside = 0
        for pixel in range(len(row)):
            code = np.rint((row[pixel] - zero) * factor)
            outside += (code < low) | (code > high)
            within = low if code < low else high if code > high else code
            bits = np.float32(row[pixel]).view(np.uint32) & np.uint32(0x7FFFFFFF)
            marker = saturated if bits == SATURATION_BITS else nodata
            out[pixel] = within if code == code else marker
        for pixel in range(len(row) if outside else 0):
            code = np.rint((row[pixel] - zero) * factor)
            clipped[pixel] |= (code < low) | (code > high)


def _codes(dtype: np.dtype[np.integer], spec: RasterSpec) -> tuple[int, int, int]:
    """The lowest and highest code for values, and the one kept for nodata."""
    info, for_saturation = np.iinfo(dtype), int(spec.marks_saturation)
    if info.min == 0:
        return 0, info.max - 1 - for_saturation, info.max
    return info.min + 1, info.max - for_saturation, info.min


def _picture_step(spec: RasterSpec, dtype: np.dtype[Any]) -> float | None:
    """Viewers ignore a scale, and spread a profile over the type: 0 to 255, 65535 or 1.0."""
    is_coded = spec.tone == "encoded" and spec.largest_code and dtype.kind == "u"
    if not (spec.icc_profile or is_coded) or dtype.name not in _PICTURE_TYPES:
        return None
    white = spec.largest_code or spec.white_level or 1.0
    return white / (1 if dtype.kind == "f" else int(np.iinfo(dtype).max))


def value_range(spec: RasterSpec, block: Array, window: Window) -> Array:
    """The least finite value of each band, over the negated greatest: `np.fmin` combines both."""
    values = spec.decode(block).reshape(len(block), -1)
    finite = np.isfinite(values)
    least = values.min(axis=1, where=finite, initial=np.inf)
    return np.array([least, -values.max(axis=1, where=finite, initial=-np.inf)], np.float64)


def choose_storage(
    spec: RasterSpec, name: StorageType | None, scale: float | None, measure: Callable[[], Array]
) -> Store | None:
    """How to store `spec` as the type `name`. `measure` runs `value_range` over the image."""
    dtype = np.dtype(name or spec.dtype)
    if scale is not None and (name is None or dtype.kind == "f"):
        raise OptionError("--scale is the step of an integer type; give one, as in --dtype uint16")
    step = None if scale else _picture_step(spec, dtype)
    is_rescaled = step and any((band.scale, band.offset) != (step, 0) for band in spec.bands)
    if name is None or (dtype == spec.dtype and scale is None and not is_rescaled):
        return None
    if step:
        return Store(dtype=name, scale=(step,))
    if spec.classes:
        _check_holds_labels(dtype, spec)
    if dtype.kind == "f":
        return Store(dtype=name)
    steps, offsets = np.ones(len(spec.bands)), np.zeros(len(spec.bands))
    if len(spec.label_bands) < len(spec.bands):
        steps[:], offsets[:] = (scale, 0) if scale else _fitted_scale(spec, dtype, measure)
    elif scale not in (None, 1):
        raise OptionError("--scale would change the labels of a class map; leave it out")
    steps[spec.label_bands], offsets[spec.label_bands] = 1, 0
    return Store(dtype=name, scale=tuple(steps.tolist()), offset=tuple(offsets.tolist()))


def _check_holds_labels(dtype: np.dtype[Any], spec: RasterSpec) -> None:
    if dtype.kind == "f":
        high = 2 ** (np.finfo(dtype.name).nmant + 1)
        low = -high
    else:
        low, high, _ = _codes(dtype, spec)
    if not all(low <= category.value <= high for category in spec.classes):
        raise OptionError(
            f"--dtype {dtype} cannot hold the classes; they must be {low}-{high}, so leave it out"
        )


def _fitted_scale(
    spec: RasterSpec, dtype: np.dtype[Any], measure: Callable[[], Array]
) -> tuple[Array | float, Array | float]:
    """The step and the offset with which `dtype` holds the values."""
    if spec.quantity == "reflectance" and dtype.itemsize == 2:
        return _REFLECTANCE_STEP, 0
    if spec.live:
        raise OptionError("the range of a live stream is not known beforehand; give --scale")
    low, high, _ = _codes(dtype, spec)
    least, negated = np.nan_to_num(measure(), posinf=0)
    greatest = -negated
    if spec.dtype.kind != "f" and not spec.is_scaled and low <= min(least) <= max(greatest) <= high:
        return 1, 0
    step = np.where(greatest > least, (greatest - least) / (high - low), 1.0)
    return step, least - low * step
