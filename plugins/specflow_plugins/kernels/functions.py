"""The kernels of Heikkinen 2011, chapter 3."""

from typing import Any

import specflow as sf

_HIGHEST_DEGREE = 32


def linear(dot: Any) -> Any:
    """The dot product."""
    return dot


def polynomial(dot: Any, degree: int = 3, coef0: float = 1.0) -> Any:
    """(gamma x.z + coef0) to the power `degree`."""
    result = dot + coef0
    for _ in range(degree - 1):
        result = result * (dot + coef0)
    return result


def _polynomial_parameters(bands: int, **given: float) -> dict[str, float]:
    if not 1 <= given.get("degree", 1) <= _HIGHEST_DEGREE:
        raise sf.OptionError(f"a polynomial's degree must be between 1 and {_HIGHEST_DEGREE}")
    return given


def gaussian(distance: Any) -> Any:
    """exp(-gamma |x - z|²)."""
    return sf.exp(-distance)


_GAUSSIAN_ERROR = 3e-7

KERNELS = [
    sf.Kernel("linear", linear, of="dot", has_width=False),
    sf.Kernel("polynomial", polynomial, of="dot", configure=_polynomial_parameters),
    sf.Kernel("gaussian", gaussian, float32_error=_GAUSSIAN_ERROR),
    sf.Kernel("mahalanobis", gaussian, metric="covariance", float32_error=_GAUSSIAN_ERROR),
]
