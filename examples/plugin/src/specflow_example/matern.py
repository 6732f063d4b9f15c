"""A kernel. `kernel-ridge`, `svm` and `mkl` can all use it, compiled."""

import numpy as np

import specflow as sf


def matern(distance: sf.Array) -> sf.Array:
    """The Matérn kernel with ν = 5/2."""
    r = np.sqrt(5 * distance)
    return (1 + r + distance * (5 / 3)) * sf.exp(-r)


MATERN = sf.Kernel("matern", matern, of="distance")
