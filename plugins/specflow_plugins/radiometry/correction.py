"""`(value - dark) * gain`, which is what every stage here but `linearize` comes down to."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

import specflow as sf

SATURATION_HELP = "Cells of this value or more become nodata. By default, the file's white level."
REPAIR_HELP = (
    "Fill dead and saturated cells from the nearest sound ones in their row, up to 3 columns away."
)
_REPAIR_REACH = 3
_DEAD = "cells had a dead detector"
_SATURATED = "cells were saturated"

Field = sf.Array | Callable[[sf.Window], sf.Array]
"""Numbers of shape (bands, 1, 1) or (bands, 1, width); for a frame, a function that reads them."""


def within(field: Field, window: sf.Window) -> sf.Array:
    """The part of a field that applies to a window."""
    if callable(field):
        return field(window)
    return field if field.shape[2] == 1 else field[:, :, window.columns]


def combine(formula: Callable[..., sf.Array], *fields: Field) -> Field:
    """A formula of fields: worked out now, or window by window if any is a frame."""
    if any(map(callable, fields)):
        return lambda window: formula(*(within(field, window) for field in fields))
    with np.errstate(divide="ignore", invalid="ignore"):
        return formula(*fields)


def by_band(values: Any) -> sf.Array:
    """One number, or one a band, as a field."""
    return np.asarray(values, np.float64).reshape(-1, 1, 1)


def require_values(spec: sf.RasterSpec, stage: str) -> None:
    """Refuse to do arithmetic on labels."""
    if spec.classes:
        raise sf.InputError(f"{stage} cannot correct a class map; run it before `predict`")


def saturation_level(spec: sf.RasterSpec, stated: float | None) -> float | None:
    """The value from which a cell is saturated: as stated, as the file says, or its type's top."""
    if stated is not None or spec.white_level is not None:
        return spec.white_level if stated is None else stated
    return None if spec.dtype.kind == "f" or spec.is_scaled else np.iinfo(spec.dtype).max


@dataclass(frozen=True)
class Correction:
    """A block function on stored values. A gain of NaN marks a dead detector."""

    spec: sf.RasterSpec
    terms: Callable[[sf.Window], tuple[sf.Array, sf.Array]]
    """The dark level and the gain in a window, in the output's type."""
    saturation: float | None = None
    repair: bool = False

    @classmethod
    def of(
        cls,
        spec: sf.RasterSpec,
        formula: Callable[..., tuple[sf.Array, sf.Array]],
        *fields: Field,
        saturation: float | None = None,
        repair: bool = False,
    ) -> Self:
        """The correction whose dark level and gain are a formula of some fields."""

        def stacked(*values: sf.Array) -> sf.Array:
            dark, gain, _ = np.broadcast_arrays(*formula(*values), by_band([0] * len(spec.bands)))
            return np.concatenate([dark, gain], dtype=spec.float_dtype)

        both = combine(stacked, *fields)

        def terms(window: sf.Window) -> tuple[sf.Array, sf.Array]:
            values = np.ascontiguousarray(within(both, window))
            return values[: len(spec.bands)], values[len(spec.bands) :]

        return cls(spec, terms, saturation, repair)

    @classmethod
    def fixed(cls, spec: sf.RasterSpec, dark: sf.Array, gain: sf.Array) -> Self:
        return cls.of(spec, lambda *terms: terms, dark, gain)

    def step(self, output: sf.RasterSpec, frames: int = 0) -> sf.Step:
        """This correction as a planned stage that reads `frames` references beside each block."""
        scratch = len(output.bands) * (3 + (24 + 16 * frames if frames else 0))
        halo = _REPAIR_REACH if self.repair else 0
        return sf.Step(output, self, halo=halo, scratch=scratch, stored=True)

    def __call__(self, block: sf.Array, window: sf.Window) -> sf.Flagged:
        spec = self.spec
        dark, gain = self.terms(window)
        values = spec.decode(block) if spec.is_scaled else block
        result = values.astype(spec.float_dtype)
        result -= dark
        result *= gain
        flags = {}
        if self.saturation is not None:
            level = self.saturation if values.dtype.kind == "f" else int(np.ceil(self.saturation))
            flags[_SATURATED] = values >= level
        dead = np.isnan(gain)
        flags[_DEAD] = (
            np.broadcast_to(dead, block.shape) if dead.any() else np.zeros_like(block, bool)
        )
        if spec.nodata is not None:
            missing = spec.missing(block)
            np.copyto(result, np.nan, where=missing)
            flags = {label: mask & ~missing for label, mask in flags.items()}
        if _SATURATED in flags and flags[_SATURATED].any():
            np.copyto(result, np.nan, where=flags[_SATURATED])
        if self.repair:
            faulty = flags[_DEAD] | flags.get(_SATURATED, False)
            _interpolate(result, faulty, _REPAIR_REACH)
            flags["cells were repaired"] = faulty & ~np.isnan(result)
        return sf.Flagged(result, flags)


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
                row[x] = total / weight
