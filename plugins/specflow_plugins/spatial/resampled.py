"""The step that `warp`, `resize` and `rotate` share, which keeps the type of the pixels."""

from typing import Any

import numpy as np

import specflow as sf
from specflow.raster import Placement, Resampler, Resampling


def method_for(spec: sf.RasterSpec, chosen: Resampling | None, default: Resampling) -> Resampling:
    if not spec.label_bands:
        return chosen or default
    if chosen not in (None, "nearest"):
        raise sf.OptionError(
            f"--resampling {chosen} would blend a class map's labels; leave it out"
        )
    return "nearest"


def resampled(
    spec: sf.RasterSpec, output: sf.RasterSpec, placement: Placement, method: Resampling
) -> sf.Step:
    """From `spec` to the grid of `output`, whose pixels lie in it by `placement`."""
    if spec.live:
        raise sf.InputError("a live stream cannot change its grid; write it to a file first")
    resampler = Resampler.of(placement, spec.window, method, output.window)
    if spec.nodata is None and not _is_filled(placement, output.window, spec.window):
        output = _with_marker(output)
    if spec.capture and not placement.shift:
        output = output.replace(capture="ortho")
    fill = output.nodata if output.nodata is not None else np.nan if spec.dtype.kind == "f" else 0
    takes_a_code = (
        spec.nodata is None
        and output.nodata is not None
        and spec.dtype.kind != "f"
        and not spec.label_bands
    )

    def copy(block: sf.Array, window: sf.Window) -> sf.Array:
        if takes_a_code:
            block = np.clip(block, *_valid_codes(output))
        return resampler.apply(block.astype(output.dtype, copy=False), window, fill)

    # Scales and offsets are linear, so the stored values can be blended as they are.
    unscaled = spec.replace(bands=spec.signature.bands)
    level: Any = spec.held_level
    if level and spec.is_scaled:
        level = np.reshape([(level - band.offset) / band.scale for band in spec.bands], (-1, 1, 1))

    def blend(block: sf.Array, window: sf.Window) -> sf.Array:
        return _as_stored(resampler.apply(unscaled.decode(block), window, level=level), output)

    copies = resampler.method == "nearest"
    return sf.Step(
        output,
        copy if copies else blend,
        scratch=Resampler.SCRATCH + (1 if copies else 3) * spec.decoded().pixel_bytes,
        stored=True,
        reads=resampler.needs,
        neutral=copies,
        placement=placement if isinstance(placement, Placement) else None,
    )


def _is_filled(placement: Placement, output: sf.Window, given: sf.Window) -> bool:
    behind = placement.behind(output)
    return placement.affine is not None and behind.intersect(given) == behind


def _with_marker(spec: sf.RasterSpec) -> sf.RasterSpec:
    """The same type with a value for nodata. Data that has that value moves by one, as in GDAL."""
    if spec.dtype.kind == "f":
        return spec.replace(nodata=np.nan)
    codes = np.iinfo(spec.dtype)
    top = min(codes.max, 2**53)
    if spec.label_bands:
        # Without a legend, any code that is not negative may be a label.
        labels = {each.value for each in spec.classes} or {0, top}
        if free := [code for code in (top, max(codes.min, -top)) if code not in labels]:
            return spec.replace(nodata=free[0])
        return spec.replace(dtype=np.promote_types(spec.dtype, np.int16), nodata=-1)
    may_be_labels = len(spec.bands) == 1 and not (spec.icc_profile or spec.marks_saturation)
    if codes.min == 0 and may_be_labels:  # where 0 and 1 are not alike at all
        white = None if spec.is_scaled else min(spec.white_level or top, top - 1)
        return spec.replace(nodata=top, white_level=white or spec.white_level)
    return spec.replace(nodata=max(codes.min, -top))


def _valid_codes(spec: sf.RasterSpec) -> tuple[int, int]:
    """The range of an integer type, without a marker of nodata at either end."""
    codes = np.iinfo(spec.dtype)
    return codes.min + (spec.nodata == codes.min), codes.max - (spec.nodata == codes.max)


def _as_stored(values: sf.Array, spec: sf.RasterSpec) -> sf.Array:
    gaps = np.isnan(values)
    clipped = spec.saturated(values) if spec.marks_saturation else False
    if spec.dtype.kind == "f":
        if spec.nodata is not None and not np.isnan(spec.nodata):
            np.copyto(values, spec.nodata, where=gaps & ~np.asarray(clipped))
        return values
    low, high = _valid_codes(spec)
    high = min(high - spec.marks_saturation, int(spec.full_scale or high))
    codes = np.clip(np.rint(values, out=values), low, high, out=values).astype(spec.dtype)
    if spec.nodata is not None:
        if low <= spec.nodata <= high:
            codes[codes == spec.nodata] += 1
        np.copyto(codes, spec.dtype.type(spec.nodata), where=gaps)
    if spec.saturation_code is not None:
        np.copyto(codes, spec.dtype.type(spec.saturation_code), where=clipped)
    return codes
