"""The kernels of Heikkinen 2011, chapter 3."""

from typing import Any

import numpy as np

import specflow as sf

_HIGHEST_DEGREE = 32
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
    total: Any = 0.0
    binomial = 1.0
    for i in range(degree + 1):
        exponent = 2 * degree - i + 1
        total = total + binomial / exponent * _power(least, exponent) * _power(gap, i)
        total = total + _power(x * z, i)
        binomial = binomial * (degree - i) / (i + 1)
    return total


def _power(base: Any, exponent: int) -> Any:
    """By multiplication, which the compiler unrolls and vectorises; `**` would be a call."""
    result: Any = 1.0
    for _ in range(exponent):
        result = result * base
    return result


def _check_degree(bands: int, /, **given: float) -> dict[str, float]:
    if not 1 <= given.get("degree", 1) <= _HIGHEST_DEGREE:
        raise sf.OptionError(f"a kernel's degree must be between 1 and {_HIGHEST_DEGREE}")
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
    sf.Kernel("polynomial", polynomial, of="dot", configure=_check_degree),
    sf.Kernel("gaussian", gaussian, float32_error=_GAUSSIAN_ERROR),
    sf.Kernel("anisotropic", anisotropic, metric="bands", float32_error=_GAUSSIAN_ERROR),
    sf.Kernel("mahalanobis", mahalanobis, metric="covariance", float32_error=_GAUSSIAN_ERROR),
    sf.Kernel("radial", radial, order=1, has_width=False),
    sf.Kernel(
        "tps", tps, order=lambda degree, bands: degree, has_width=False, configure=_tps_parameters
    ),
    sf.Kernel("spline", spline, of="pair", domain="unit", has_width=False, configure=_check_degree),
]
