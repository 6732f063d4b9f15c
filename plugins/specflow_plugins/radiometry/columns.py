"""A first pass that measures each column of each band."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import specflow as sf
from specflow_plugins.radiometry.correction import Correction, first_pass_step
from specflow_plugins.radiometry.references import require_detectors

_CLIP_SIGMAS = 4

_Sums = dict[int, sf.Array]
"""By a block's first column: the count, the sum and the sum of squares, as (3, bands, width)."""


class Columns(NamedTuple):
    """Statistics (bands, width) of the valid cells. A column without any has NaN."""

    cells: sf.Array
    mean: sf.Array
    deviation: sf.Array
    """Measured only with `sigma_clip`."""


class ColumnPass(sf.FirstPass[_Sums]):
    """A first pass whose statistic `minus` can correct for a stage that only subtracts."""


def column_step(
    spec: sf.RasterSpec,
    stage: str,
    terms: Callable[[Columns], tuple[sf.Array, sf.Array]],
    *,
    sigma_clip: bool = False,
) -> sf.Step:
    """A correction whose dark level and gain, each (bands, width), follow from the columns.

    With `sigma_clip`, a column's outliers, such as a glint or a roof, are left out.
    """
    spec.require_values(stage)
    require_detectors(spec, stage)
    if spec.width < 3:
        raise sf.InputError(f"{stage} compares columns, and needs an image at least 3 pixels wide")

    def measure(block: sf.Array, window: sf.Window) -> _Sums:
        values = spec.decode(block, np.float64 if spec.is_scaled else None)
        sums = _sums(values, np.isfinite(values), sigma_clip)
        if sigma_clip:
            _sigma_clip(values, sums)
        return {window.left: sums}

    def combine(total: _Sums, more: _Sums) -> _Sums:
        total.update({left: sums + total.get(left, 0) for left, sums in more.items()})
        return total

    def finish(sums: _Sums) -> Correction:
        columns = _statistics(np.concatenate([sums[left] for left in sorted(sums)], axis=2))
        with np.errstate(divide="ignore", invalid="ignore"):
            dark, gain = terms(columns)
        return Correction(spec, dark[:, None], gain[:, None], saturation=spec.glint_level)

    first_pass = ColumnPass(measure, combine, finish, per_capture=True, per_column=True)
    return first_pass_step(spec.derive(), first_pass, spec.glint_level)


def minus(sums: _Sums, amounts: sf.Array) -> _Sums:
    """The sums that the image would have with one number taken from each band."""
    drop = amounts.astype(np.float64)[:, None]
    return {
        left: np.array([count, total - count * drop, squares - drop * (2 * total - count * drop)])
        for left, (count, total, squares) in sums.items()
    }


def _sums(values: sf.Array, used: sf.Array, with_squares: bool) -> sf.Array:
    """The count, sum and sum of squares of the cells that are `used`, down each column."""
    count = np.full(values[:, 0].shape, values.shape[1])
    if not used.all():
        values, count = np.where(used, values, 0), used.sum(axis=1)
    if not with_squares:
        return np.array([count, values.sum(axis=1, dtype=np.float64), count * np.nan])
    values = values.astype(np.float64, copy=False)
    return np.array([count, values.sum(axis=1), np.einsum("by...,by...->b...", values, values)])


def _sigma_clip(values: sf.Array, sums: sf.Array) -> None:
    """Measures again, without their outliers, the columns that have any.

    The limits are each column's own, so they move with its gain and offset.
    """
    _, mean, deviation = _statistics(sums)
    limit = _CLIP_SIGMAS * deviation + 1e-6 * np.abs(mean)
    farthest = np.fmax(np.fmax.reduce(values, axis=1) - mean, mean - np.fmin.reduce(values, axis=1))
    bands, columns = np.nonzero(farthest > limit)
    cells = values[bands, :, columns]
    is_inlier = np.abs(cells - mean[bands, columns, None]) <= limit[bands, columns, None]
    sums[:, bands, columns] = _sums(cells, is_inlier, with_squares=True)


def _statistics(sums: sf.Array) -> Columns:
    count, total, squares = sums
    divisor = np.where(count, count, np.nan)
    mean = total / divisor
    return Columns(count, mean, np.sqrt(np.maximum(squares / divisor - mean**2, 0)))
