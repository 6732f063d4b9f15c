"""The `digitize` stage."""

import functools
from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator, NonNegativeFloat, PositiveFloat

import specflow as sf
from specflow.options import Options, as_items

_NODATA = 65535
_PER_BAND = "One number, or one for each band."

Noise = Literal["proportional", "shot", "constant"]
NOISE_POWERS: dict[Noise, float] = {"proportional": 1, "shot": 0.5, "constant": 0}
"""The power of the signal with which the noise's standard deviation grows."""

Positives = Annotated[tuple[PositiveFloat, ...], BeforeValidator(as_items)]


class DigitizeOptions(Options):
    """What happens between the light and the stored number."""

    exposure: Positives = sf.option(
        (1.0,), f"A factor on the signal, after which 1 is full scale. {_PER_BAND}"
    )
    snr: float | None = sf.option(
        None, "Add Gaussian noise, at this signal-to-noise ratio in dB.", metavar="DB", ge=0
    )
    noise: Noise = sf.option(
        "proportional",
        "The noise grows with the signal, so that --snr holds everywhere; or with its square root "
        "(shot) or not at all (constant), and --snr holds at full scale.",
    )
    seed: int = sf.option(0, "The same seed gives the same noise.", ge=0)
    gamma: Positives = sf.option(
        (1.0,), f"Encode with the power 1/GAMMA, which `linearize --gamma` undoes. {_PER_BAND}"
    )
    black: Annotated[tuple[NonNegativeFloat, ...], BeforeValidator(as_items)] = sf.option(
        (0.0,), f"The stored value of no light. {_PER_BAND}"
    )
    bits: int | None = sf.option(
        None, "Round to whole counts of this many bits, and clip at full scale.", ge=1, le=16
    )


class Digitize(DigitizeOptions, sf.Stage):
    """Record linear values as a camera would: with noise, a tone curve and whole counts.

    The result is black + (full scale - black) * (exposure * value + noise) ^ (1 / gamma). A
    pixel's noise depends only on the seed and its place.
    """

    name = "digitize"

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        spec.require_values(self.name)
        if "noise" in self.model_fields_set and self.snr is None:
            raise sf.OptionError("--noise says how the noise grows; give its level with --snr")
        exposure, gamma, black = (self._by_band(o, spec) for o in ("exposure", "gamma", "black"))
        full = 2**self.bits - 1 if self.bits else 1
        if black.max() >= full:
            raise sf.OptionError(f"--black must be below full scale, which is {full}")
        top, is_curved = min(full, _NODATA - 1), bool((gamma != 1).any())
        output = spec.derive(tone="encoded" if is_curved else spec.tone)
        if is_curved or black.any():
            output = output.replace(quantity="counts")
        if self.bits:
            output = output.derive(
                quantity="counts", dtype=np.uint16, nodata=_NODATA, white_level=top, full_scale=full
            )
        keys = np.random.SeedSequence(self.seed).generate_state(len(spec.bands), np.uint64)

        def apply(block: sf.Array, window: sf.Window) -> sf.Array | sf.Flagged:
            values = np.multiply(block, exposure, order="C")
            if self.snr is not None:
                level, power = 10 ** (-self.snr / 20), float(NOISE_POWERS[self.noise])
                _add_noise(values, window.top, window.left, keys, level, power, _quantiles())
            if is_curved:
                np.copysign(np.abs(values) ** (1 / gamma), values, out=values)
            values *= full - black
            values += black
            if not self.bits:
                return values
            saturated = values > full
            np.clip(np.rint(values, out=values), 0, top, out=values)
            counts = np.fmin(values, _NODATA, out=values).astype(np.uint16)  # NaN becomes nodata
            return sf.Flagged(counts, {"cells were saturated": saturated})

        return sf.Step(output, apply, scratch=3 * len(spec.bands) * spec.float_dtype.itemsize)

    def _by_band(self, name: str, spec: sf.RasterSpec) -> sf.Array:
        values = getattr(self, name)
        if len(values) not in (1, len(spec.bands)):
            raise sf.OptionError(f"--{name} is one number or {len(spec.bands)}, not {len(values)}")
        return np.array(values, spec.float_dtype).reshape(-1, 1, 1)


@functools.cache
def _quantiles() -> sf.Array:
    """4096 quantiles of a normal distribution, scaled so that a sum of four has variance 1."""
    from statistics import NormalDist

    table = np.array([NormalDist().inv_cdf((index + 0.5) / 4096) for index in range(4096)])
    return np.asarray(table / (2 * table.std()), np.float32)


@sf.compiled
def _add_noise(
    values: sf.Array,
    top: int,
    left: int,
    keys: sf.Array,
    level: float,
    power: float,
    quantiles: sf.Array,
) -> None:
    """SplitMix64 hashes each cell's place, and four pieces of the hash each pick a quantile."""
    word = np.uint64

    def scramble(bits: np.uint64) -> np.uint64:
        bits = (bits ^ (bits >> word(30))) * word(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> word(27))) * word(0x94D049BB133111EB)
        return bits ^ (bits >> word(31))

    stride, mask = word(0x9E3779B97F4A7C15), word(4095)
    for band in range(values.shape[0]):
        for y in range(values.shape[1]):
            row, start = values[band, y], scramble(keys[band] + word(top + y) * stride)
            for x in range(len(row)):
                bits = scramble(start + word(left + x) * stride)
                normal = (quantiles[bits & mask] + quantiles[(bits >> word(16)) & mask]) + (
                    quantiles[(bits >> word(32)) & mask] + quantiles[bits >> word(52)]
                )
                size = abs(row[x]) if power else 1.0
                row[x] += level * normal * (np.sqrt(size) if power == 0.5 else size)
