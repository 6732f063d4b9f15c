"""Random-looking numbers that depend only on their input."""

import numpy as np

from specflow.arrays import Array


def splitmix64(bits: Array) -> Array:
    """The finaliser of SplitMix64, which makes unsigned 64-bit numbers look random."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return np.asarray(bits ^ bits >> np.uint64(31))


def scramble(numbers: Array, seed: int) -> Array:
    """A random-looking number below 2**32 for each of `numbers`."""
    mixed = numbers.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    return np.asarray(splitmix64(mixed) >> np.uint64(32), np.int64)
