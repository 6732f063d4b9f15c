"""The `dark-object` stage."""

import math
from dataclasses import dataclass

import numpy as np

import specflow as sf
from specflow_plugins.radiometry.coefficients import BY_BAND_HELP, ByBand, per_band
from specflow_plugins.radiometry.correction import (
    Correction,
    by_band,
    first_pass_step,
    require_values,
)

_MOST_KEPT = 2**21


@dataclass
class _Darkest:
    """Values (bands, n) among which are the darkest so far, and how many valid ones were seen."""

    parts: list[sf.Array]
    held: int
    seen: sf.Array


class DarkObject(sf.Stage):
    """Remove haze: subtract from each band the value of its darkest pixels.

    The scene must hold something nearly black, such as deep water or shadow. Results below 0 are
    kept.
    """

    name = "dark-object"

    percentile: float = sf.option(
        0.01,
        "The percentile that counts as black; 0 is the darkest pixel.",
        per_capture=True,
        ge=0,
        le=50,
    )
    average: int = sf.option(
        1,
        "Rank the means of squares with this side (2, 4, 8 or 16 pixels), so that noise does not "
        "pass for darkness.",
        per_capture=True,
    )
    haze: ByBand | None = sf.option(
        None,
        f"Subtract this, and make no first pass: {BY_BAND_HELP}.",
        per_capture=True,
        metavar="NUMBERS",
    )

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        require_values(spec, self.name)
        if self.haze is not None:
            haze = per_band(self.haze, spec, "--haze")
            return Correction(spec, haze, by_band(1)).step(spec.derive())
        if spec.live:
            raise sf.OptionError("dark-object cannot look ahead in a live stream; give --haze")
        # The first pass has blocks of a multiple of 16 pixels, so no square lies across two.
        side = self.average
        if side not in (1, 2, 4, 8, 16) or side > min(spec.height, spec.width):
            raise sf.OptionError("dark-object: --average is 1, 2, 4, 8 or 16, within the image")
        share, bands = self.percentile / 100, len(spec.bands)
        rows, columns = spec.height // side, spec.width // side
        # Ranking every n-th row bounds the memory, however long the strip.
        stride = max(math.ceil(share * rows * columns * bands / _MOST_KEPT), 1)
        keep = int(share * math.ceil(rows / stride) * columns) + 1

        def measure(block: sf.Array, window: sf.Window) -> _Darkest:
            squares = _square_means(spec.decode(block), side)
            values = squares[:, -(window.top // side) % stride :: stride].reshape(bands, -1)
            valid = np.isfinite(values)
            least = _least(values if valid.all() else np.where(valid, values, np.inf), keep)
            return _Darkest([least], least.shape[1], np.count_nonzero(valid, axis=1))

        def combine(total: _Darkest, more: _Darkest) -> _Darkest:
            parts, held = total.parts + more.parts, total.held + more.held
            if held > 2 * keep:
                parts, held = [_least(np.hstack(parts), keep)], keep
            return _Darkest(parts, held, total.seen + more.seen)

        def finish(found: _Darkest) -> Correction:
            ranks = (share * np.maximum(found.seen - 1, 0)).astype(int)
            haze = np.sort(np.hstack(found.parts), axis=1)[np.arange(bands), ranks]
            if np.isinf(haze).all():
                raise sf.InputError("dark-object found no valid pixel to take for black")
            if not haze.any():
                sf.notify(
                    "dark-object found black to be 0 in every band, and changed nothing; if 0 "
                    "marks missing data, put `--nodata 0` before the first `!`"
                )
            return Correction(spec, by_band(np.where(np.isinf(haze), np.nan, haze)), by_band(1))

        return first_pass_step(spec.derive(), sf.FirstPass(measure, combine, finish))


def _square_means(values: sf.Array, side: int) -> sf.Array:
    if side == 1:
        return values
    bands, rows, columns = len(values), values.shape[1] // side, values.shape[2] // side
    whole = values[:, : rows * side, : columns * side]
    strips = whole.reshape(bands, rows, side, columns * side).mean(axis=2)
    return np.asarray(strips.reshape(bands, rows, columns, side).mean(axis=3))


def _least(values: sf.Array, count: int) -> sf.Array:
    if values.shape[1] <= count:
        return values.copy()
    return np.partition(values, count - 1, axis=1)[:, :count].copy()
