"""The `dark-object` stage."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import specflow as sf
from specflow_plugins.radiometry.coefficients import BY_BAND_HELP, ByBand, per_band
from specflow_plugins.radiometry.columns import ColumnPass, minus
from specflow_plugins.radiometry.correction import (
    Correction,
    by_band,
    first_pass_step,
)

_MOST_KEPT = 2**21
_PERCENTILE = 0.01
_SIDE = 8
# The darkest pixels lie about 3 deviations of the noise below black, and the flattest squares show
# about 3/4 of that deviation.
_DEVIATIONS = 4


@dataclass
class _Smallest:
    """Values (bands, n) among which are the least so far, and how many valid ones were seen."""

    parts: list[sf.Array]
    held: int
    seen: sf.Array


class _Percentile:
    """Finds a low percentile of each band, from one value for each square of `side` pixels."""

    def __init__(self, spec: sf.RasterSpec, percentile: float, side: int) -> None:
        self.share, self.side = percentile / 100, side
        rows, columns = spec.height // side, spec.width // side
        # Ranking every n-th row bounds the memory, however long the strip.
        self.stride = max(math.ceil(self.share * rows * columns * len(spec.bands) / _MOST_KEPT), 1)
        self.keep = int(self.share * math.ceil(rows / self.stride) * columns) + 1
        # Values above this cannot be among the smallest, so skipping them changes no result.
        self.threshold = np.full((len(spec.bands), 1), np.inf, np.float32)

    def measure(self, squares: sf.Array, window: sf.Window) -> _Smallest:
        first = -(window.top // self.side) % self.stride
        values = squares[:, first :: self.stride].reshape(len(squares), -1)
        seen = np.full(len(values), values.shape[1])
        if not (valid := np.isfinite(values)).all():
            values = np.where(valid, values, np.nan)
            seen = np.array([np.count_nonzero(row) for row in valid])
        places = np.flatnonzero(values <= self.threshold)
        bands = places // max(values.shape[1], 1)
        ranks = np.arange(len(places)) - np.searchsorted(bands, np.arange(len(values)))[bands]
        candidates = np.full((len(values), ranks.max(initial=-1) + 1), np.inf, values.dtype)
        candidates[bands, ranks] = values.take(places)
        least = _smallest(candidates, self.keep)
        return _Smallest([least], least.shape[1], seen)

    def combine(self, total: _Smallest, more: _Smallest) -> _Smallest:
        parts, held = total.parts + more.parts, total.held + more.held
        if held > 2 * self.keep:
            parts, held = [_smallest(np.hstack(parts), self.keep)], self.keep
            self.threshold = np.minimum(self.threshold, parts[0].max(axis=1, keepdims=True))
        return _Smallest(parts, held, total.seen + more.seen)

    def finish(self, found: _Smallest) -> sf.Array:
        """NaN for a band that had no valid value."""
        ranks = (self.share * np.maximum(found.seen - 1, 0)).astype(int)
        ranked = np.sort(np.hstack(found.parts), axis=1)[np.arange(len(ranks)), ranks]
        return np.where(found.seen, ranked, np.nan)


@dataclass(frozen=True, kw_only=True)
class _HazePass(sf.FirstPass[list[_Smallest]]):
    """Saves `cross-track` or `destripe` a pass: it measures the hazy columns for them."""

    spec: sf.RasterSpec
    haze: Callable[[list[_Smallest]], sf.Array]

    def shared_with(self, following: sf.FirstPass[Any]) -> sf.FirstPass[Any] | None:
        if not isinstance(following, ColumnPass):
            return None
        hazy = _subtraction(self.spec, by_band(0))

        def measure(block: sf.Array, window: sf.Window) -> Any:
            return self.measure(block, window), following.measure(hazy(block, window).block, window)

        def combine(total: Any, more: Any) -> Any:
            return self.combine(total[0], more[0]), following.combine(total[1], more[1])

        def finish(found: Any) -> Any:
            darkest, sums = found
            return darkest, minus(sums, self.haze(darkest))

        return sf.FirstPass(measure, combine, finish)


class DarkObject(sf.Stage):
    """Remove haze: subtract from each band the value of its darkest ground.

    The scene must hold something nearly black, such as deep water or shadow. By default, black is
    the 0.01th percentile, raised by as much as noise has lowered it. Results below 0 are kept.
    """

    name = "dark-object"

    percentile: float | None = sf.option(
        None,
        "Take this percentile for black, with no allowance for noise; 0 is the darkest pixel.",
        per_capture=True,
        ge=0,
        le=50,
    )
    average: int | None = sf.option(
        None,
        "Rank the means of squares with this side (1, 2, 4, 8 or 16 pixels), with no other "
        "allowance for noise.",
        per_capture=True,
    )
    haze: ByBand | None = sf.option(
        None,
        f"Subtract this, and make no first pass: {BY_BAND_HELP}.",
        per_capture=True,
        metavar="NUMBERS",
    )

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        spec.require_values(self.name)
        if self.haze is not None:
            spec.refuse_repeat(self.record())
            haze = per_band(self.haze, spec, "--haze")
            return _subtraction(spec, haze).step(spec.derive())
        if spec.live:
            raise sf.OptionError("dark-object cannot look ahead in a live stream; give --haze")
        return first_pass_step(spec.derive(), self._first_pass(spec), spec.glint_level)

    def _first_pass(self, spec: sf.RasterSpec) -> _HazePass:
        # The first pass has blocks of a multiple of 16 pixels, so no square lies across two.
        side = 1 if self.average is None else self.average
        shorter_side = min(spec.height, spec.width)
        if side not in (1, 2, 4, 8, 16) or side > shorter_side:
            raise sf.OptionError("dark-object: --average is 1, 2, 4, 8 or 16, within the image")
        is_default = self.percentile is None and self.average is None
        allows_for_noise = is_default and shorter_side >= _SIDE
        percentile = _PERCENTILE if self.percentile is None else self.percentile
        # Of the pixels, and to allow for noise also of the squares' means and deviations.
        sides = [side, _SIDE, _SIDE] if allows_for_noise else [side]
        percentiles = [_Percentile(spec, percentile, each) for each in sides]

        def measure(block: sf.Array, window: sf.Window) -> list[_Smallest]:
            values = spec.decode(block)
            layers = [values if side == 1 else _means_and_deviations(values, side)[0]]
            if allows_for_noise:
                layers.extend(_means_and_deviations(values, _SIDE))
            return [r.measure(layer, window) for r, layer in zip(percentiles, layers, strict=True)]

        def combine(total: list[_Smallest], more: list[_Smallest]) -> list[_Smallest]:
            return list(map(_Percentile.combine, percentiles, total, more))

        def haze_in(found: list[_Smallest]) -> sf.Array:
            haze, *squares = map(_Percentile.finish, percentiles, found)
            if np.isnan(haze).all():
                raise sf.InputError("dark-object found no valid pixel to take for black")
            if allows_for_noise:
                darkest, noise = squares
                haze = haze + np.fmax(np.minimum(darkest - haze, _DEVIATIONS * noise), 0)
            return haze

        def finish(found: list[_Smallest]) -> Correction:
            if not (haze := haze_in(found)).any():
                sf.notify(
                    "dark-object found black to be 0 in every band, and changed nothing; if 0 "
                    "marks missing data, put `--nodata 0` before the first `!`"
                )
            return _subtraction(spec, by_band(haze))

        return _HazePass(measure, combine, finish, per_capture=True, spec=spec, haze=haze_in)


def _subtraction(spec: sf.RasterSpec, haze: sf.Array) -> Correction:
    return Correction(spec, haze, by_band(1), saturation=spec.glint_level)


def _means_and_deviations(values: sf.Array, side: int) -> tuple[sf.Array, sf.Array]:
    """The mean and deviation (bands, rows, columns) of whole squares; `side` is a power of two.

    A square that holds any nodata gives NaN.
    """
    bands, rows, columns = len(values), values.shape[1] // side, values.shape[2] // side
    strips = values[:, : rows * side, : columns * side].reshape(bands, rows, side, columns * side)
    corners = strips[:, :, 0, ::side]
    with np.errstate(invalid="ignore", over="ignore"):
        # Measured from each square's corner, faint noise on a bright level survives float32.
        gaps = strips - np.repeat(corners, side, axis=2)[:, :, None]
        sums = np.array([gaps.sum(axis=2), np.einsum("bryx,bryx->brx", gaps, gaps)])
        while sums.shape[-1] > columns:
            sums = sums[..., ::2] + sums[..., 1::2]
        mean, square = sums / side**2
        return corners + mean, np.sqrt(abs(square - mean * mean))


def _smallest(values: sf.Array, count: int) -> sf.Array:
    if values.shape[1] <= count:
        return values.copy()
    return np.partition(values, count - 1, axis=1)[:, :count].copy()
