"""The kernels of Heikkinen 2011, chapter 3, and one of the spectral angle."""

from functools import partial
from typing import Any

import numpy as np

import specflow as sf

_HIGHEST_DEGREE = 32
_HIGHEST_SPLINE = 3
_GAUSSIAN_ERROR = 3e-7
_TINY = 1e-300  # keeps log(0) finite, where a power of the distance then cancels it


def linear(dot: Any) -> Any:
    """The dot product."""
    return dot


def polynomial(dot: Any, degree: int = 3, coef0: float = 1.0) -> Any:
    """(gamma x.z + coef0) to the power `degree`."""
    return _power(dot + coef0, degree)


def gaussian(distance: Any) -> Any:
    """exp(-gamma |x - z|²)."""
    return sf.exp(-distance)


def anisotropic(distance: Any) -> Any:
    """A Gaussian with a width for each band."""
    return gaussian(distance)


def mahalanobis(distance: Any) -> Any:
    """A Gaussian of the distance that the training samples' covariance defines."""
    return gaussian(distance)


def spectral_angle(distance: Any) -> Any:
    """A Gaussian of the angle between two spectra, which brightness does not change.

    It takes the chord for the angle: that keeps it positive definite, and is 1% short at 28°.
    """
    return gaussian(distance)


def radial(distance: Any) -> Any:
    """The -|x - z| spline, which is valid for any number of bands."""
    return -np.sqrt(distance)


def tps(distance: Any, degree: int = 2, bands: int = 3) -> Any:
    """The thin plate spline: ±r^(2 degree - bands), times log r for an even number of bands.

    The constant of (3.77)-(3.79) only rescales σ², so its sign alone is kept.
    """
    half = degree - (bands + 1) // 2
    rest = np.sqrt(distance) if bands % 2 else 0.5 * sf.log(distance + _TINY)
    return (1.0 if half % 2 else -1.0) * _power(distance, half) * rest


def spline(x: Any, z: Any, degree: int = 1) -> Any:
    """Vapnik's spline with infinitely many knots, multiplied over the bands."""
    # Below the training range no knot is active, and the polynomial part carries on alone.
    least, gap = np.maximum(np.minimum(x, z), 0.0), np.abs(x - z)
    integral: Any = 0.0
    powers: Any = 0.0
    binomial = 1.0
    for i in range(_HIGHEST_SPLINE + 1):
        if i <= degree:
            integral = integral * least + binomial / (2 * degree - i + 1) * _power(gap, i)
            powers = powers * (x * z) + 1
            binomial = binomial * (degree - i) / (i + 1)
    return integral * _power(least, degree + 1) + powers


def _power(base: Any, exponent: int) -> Any:
    """By squaring. A loop of fixed length vectorises, where `**` or `range(exponent)` would not."""
    result: Any = 1.0
    for bit in range(6):
        if exponent >> bit & 1:
            result = result * base
        if exponent >> bit > 1:
            base = base * base
    return result


def _check_degree(kernel: str, highest: int, bands: int, /, **given: float) -> dict[str, float]:
    if not 1 <= given.get("degree", 1) <= highest:
        raise sf.OptionError(f"the degree of the kernel {kernel} must be between 1 and {highest}")
    return given


def _tps_parameters(bands: int, /, **given: float) -> dict[str, float]:
    least = bands // 2 + 1
    degree = given.get("degree", max(least, 2))
    if not least <= degree <= _HIGHEST_DEGREE:
        raise sf.OptionError(
            f"a thin plate spline on {bands} bands needs a degree of at least {least}, and "
            f"{_HIGHEST_DEGREE} is the limit; the kernel radial serves any number of bands"
        )
    if given.get("bands", bands) != bands:
        raise sf.OptionError(f"the kernel tps has {bands} bands here; leave that parameter out")
    return {"degree": degree, "bands": bands}


KERNELS = [
    sf.Kernel("linear", linear, of="dot", has_width=False),
    sf.Kernel(
        "polynomial",
        polynomial,
        of="dot",
        configure=partial(_check_degree, "polynomial", _HIGHEST_DEGREE),
    ),
    sf.Kernel("gaussian", gaussian, float32_error=_GAUSSIAN_ERROR),
    sf.Kernel("anisotropic", anisotropic, metric="bands", float32_error=_GAUSSIAN_ERROR),
    sf.Kernel("mahalanobis", mahalanobis, metric="covariance", float32_error=_GAUSSIAN_ERROR),
    sf.Kernel("spectral-angle", spectral_angle, domain="direction", float32_error=_GAUSSIAN_ERROR),
    sf.Kernel("radial", radial, order=1, has_width=False),
    sf.Kernel(
        "tps", tps, order=lambda degree, bands: degree, has_width=False, configure=_tps_parameters
    ),
    sf.Kernel(
        "spline",
        spline,
        of="pair",
        domain="unit",
        has_width=False,
        configure=partial(_check_degree, "spline", _HIGHEST_SPLINE),
    ),
]
