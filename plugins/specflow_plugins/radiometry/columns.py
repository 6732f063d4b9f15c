"""A first pass that measures each column of each band."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import specflow as sf
from specflow_plugins.radiometry.correction import Correction, first_pass_step, require_values
from specflow_plugins.radiometry.references import require_detectors

_Sums = dict[int, sf.Array]
"""By a block's first column: the count, the sum and the sum of squares, as (3, bands, width)."""


class Columns(NamedTuple):
    """Statistics (bands, width) of the valid cells. A column without any has NaN."""

    cells: sf.Array
    mean: sf.Array
    deviation: sf.Array


def column_step(
    spec: sf.RasterSpec, stage: str, terms: Callable[[Columns], tuple[sf.Array, sf.Array]]
) -> sf.Step:
    """A correction whose dark level and gain, each (bands, width), follow from the columns."""
    require_values(spec, stage)
    require_detectors(spec, stage)
    if spec.width < 3:
        raise sf.InputError(f"{stage} compares columns, and needs an image at least 3 pixels wide")

    def measure(block: sf.Array, window: sf.Window) -> _Sums:
        values = spec.decode(block, np.float64)
        valid = np.isfinite(values)
        count = np.full((len(values), window.width), window.height)
        if not valid.all():
            values, count = np.where(valid, values, 0), valid.sum(axis=1)
        squares = np.einsum("byx,byx->bx", values, values)
        return {window.left: np.array([count, values.sum(axis=1), squares])}

    def combine(total: _Sums, more: _Sums) -> _Sums:
        total.update({left: sums + total.get(left, 0) for left, sums in more.items()})
        return total

    def finish(sums: _Sums) -> Correction:
        count, total, squares = np.concatenate([sums[left] for left in sorted(sums)], axis=2)
        with np.errstate(divide="ignore", invalid="ignore"):
            mean = total / count
            deviation = np.sqrt(np.maximum(squares / count - mean**2, 0))
            dark, gain = terms(Columns(count, mean, deviation))
        return Correction(spec, dark[:, None], gain[:, None])

    return first_pass_step(spec.derive(), sf.FirstPass(measure, combine, finish))
