"""`(value - dark) * gain`, which is what every stage here but `linearize` comes down to."""

from collections.abc import Callable, Sequence
from math import ceil
from typing import Any

import numpy as np

import specflow as sf

REPAIR_HELP = (
    "Fill dead and saturated cells from the nearest sound ones in their row, up to 3 columns away."
)
_REPAIR_REACH = 3
_DEAD = "cells had a dead detector or a saturated reference"
_SATURATED = "cells were saturated"

Field = sf.Array | Callable[[sf.Window], sf.Array]
"""Numbers of shape (bands, 1, 1) or (bands, 1, width); for a frame, a function that reads them."""


def within(field: Field, window: sf.Window) -> sf.Array:
    """The part of a field that applies to a window."""
    if callable(field):
        return field(window)
    return field if field.shape[2] == 1 else field[:, :, window.columns]


def by_band(values: Any) -> sf.Array:
    """One number, or one a band, as a field."""
    return np.asarray(values, np.float64).reshape(-1, 1, 1)


def require_uncorrected(spec: sf.RasterSpec, stage: str, *corrected: str) -> None:
    """Refuse input that is one of the `corrected` quantities, or not proportional to light."""
    spec.require_values(stage)
    if spec.quantity in corrected:
        raise sf.InputError(
            f"{stage}: the input is {spec.quantity} already, and would be corrected twice; drop "
            "the stage, or put `--quantity counts` before the first `!` to correct it again"
        )
    spec.require_linear(stage)


def first_pass_step(
    output: sf.RasterSpec, first_pass: sf.FirstPass[Any], saturation: float | None
) -> sf.Step:
    """The step for a first pass that measures stored blocks and finishes as a `Correction`."""
    if saturation is not None:
        output = output.replace(marks_saturation=True)
    return sf.Step(output, first_pass, scratch=4 * len(output.bands), stored=True)


class Correction:
    """A block function on stored values. A gain of NaN marks a dead detector.

    `formula` turns the fields into the dark level and the gain; without one, they are those two.
    """

    def __init__(
        self,
        spec: sf.RasterSpec,
        *fields: Field,
        formula: Callable[..., Sequence[sf.Array]] = lambda *terms: terms,
        saturation: float | None = None,
        repair: bool = False,
    ) -> None:
        self.spec, self.saturation, self.repair = spec, saturation, repair
        self.frames = sum(map(callable, fields))
        self.formula = formula
        if not self.frames:
            with np.errstate(divide="ignore", invalid="ignore"):
                fields = tuple(formula(*fields))
        self.fields = [f if callable(f) else f.astype(spec.float_dtype) for f in fields]

    def step(self, output: sf.RasterSpec) -> sf.Step:
        scratch = 4 * len(output.bands) + 3 * self.frames * output.pixel_bytes
        halo = _REPAIR_REACH if self.repair else 0
        if self.saturation is not None:
            output = output.replace(marks_saturation=True)
        return sf.Step(output, self, halo=halo, scratch=scratch, stored=True)

    def __call__(self, block: sf.Array, window: sf.Window) -> sf.Flagged:
        spec = self.spec
        terms = [within(field, window) for field in self.fields]
        dark, gain = self.formula(*terms) if self.frames else terms
        needs_decoding = spec.is_scaled or spec.saturation_code is not None
        values = spec.decode(block) if needs_decoding else block
        result = _corrected(values, dark, gain, spec.float_dtype)
        if not needs_decoding and spec.nodata is not None and not np.isnan(spec.nodata):
            np.copyto(result, np.nan, where=spec.missing(block))
        dead = self._among_present(np.isnan(gain), block)
        saturated = self._among_present(self._saturated(values), block)
        if saturated.any():
            np.copyto(result, spec.SATURATED, where=saturated)
        # Every block reports both counts, so that their shares are of the whole image.
        flags = {_DEAD: dead, _SATURATED: saturated}
        if self.repair:
            faulty = np.zeros(block.shape, bool) | dead | saturated
            _interpolate(result, faulty, _REPAIR_REACH)
            flags["cells were repaired"] = faulty & ~np.isnan(result)
        return sf.Flagged(result, flags)

    def _among_present(self, faulty: sf.Array, block: sf.Array) -> sf.Array:
        """The faulty cells that are not nodata. Most blocks have none, and need no full mask."""
        if not faulty.any():
            return np.zeros((len(block), 1, 1), bool)
        return np.asarray(faulty & ~self.spec.missing(block))

    def _saturated(self, values: sf.Array) -> sf.Array:
        if self.saturation is None or values.max() < self.saturation:
            return np.array(False)
        # As a Python int it compares in the block's own type, several times faster.
        return values >= (self.saturation if values.dtype.kind == "f" else ceil(self.saturation))


def _corrected(values: sf.Array, dark: sf.Array, gain: sf.Array, dtype: np.dtype[Any]) -> sf.Array:
    """`(values - dark) * gain` in the fewest passes over the block."""
    result = values.astype(dtype, copy=False)
    for operation, term, neutral in ((np.subtract, dark, 0), (np.multiply, gain, 1)):
        if term.shape[1] > 1 or (term != neutral).any():
            out = np.empty_like(result) if result is values else result
            result = operation(result, term, out=out)
    return result.copy() if result is values else result


@sf.compiled
def _interpolate(values: sf.Array, faulty: sf.Array, reach: int) -> None:
    """Fills each faulty cell from the nearest sound ones in its row, up to `reach` away."""
    bands, height, width = values.shape
    for band in range(bands):
        for y in range(height):
            row, is_faulty = values[band, y], faulty[band, y]
            for x in range(width):
                if not is_faulty[x]:
                    continue
                total = weight = 0.0
                for direction in (-1, 1):
                    for distance in range(1, reach + 1):
                        near = x + direction * distance
                        if 0 <= near < width and not (is_faulty[near] or np.isnan(row[near])):
                            total += row[near] / distance
                            weight += 1 / distance
                            break
                if weight:
                    row[x] = total / weight
