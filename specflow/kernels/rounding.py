"""How far float32 can move an expansion's sums: a worst case over every possible pixel."""

import math

import numpy as np

from specflow.arrays import Array
from specflow.kernels.mixture import Factor
from specflow.kernels.program import BLOCK, LONGEST_SPAN, Program

_UNIT = 2.0**-24
_SAFETY = 1.1  # covers the second-order terms, and the grid on which slopes are measured
_ARGUMENTS = np.concatenate([[0], np.geomspace(1e-8, 1e8, 2000)])
_SAFE_RANGE = 1e-12, 1e12  # beyond it, float32 would underflow or overflow on the way


def float32_bound(program: Program) -> Array:
    """The greatest error in each output; infinite if a kernel states no error of its own."""
    count, outputs = program.coefficients.shape
    terms = program.mixture.terms
    largest = np.abs(program.coefficients).max(initial=0)
    sizes = [largest, *(t.weight for t in terms), *(f.gamma for f in program.mixture.factors)]
    if not all(_SAFE_RANGE[0] < abs(size) < _SAFE_RANGE[1] for size in sizes) or not all(
        factor.definition.float32_error is not None and factor.definition.of == "distance"
        for factor in program.mixture.factors
    ):
        return np.full(outputs, np.inf)
    # A value is rounded with its coefficient, and again by each later addition in its block.
    roundings = BLOCK - np.arange(count) % BLOCK + 1 + 3 * len(program.mixture.factors)
    error = np.zeros(count)
    for term in terms:
        peaks, errors = zip(*(_factor_error(program, f) for f in term.factors), strict=True)
        relative = sum(each / peak for each, peak in zip(errors, peaks, strict=True))
        error += abs(term.weight) * math.prod(peaks) * (relative + roundings * _UNIT)
    bound: Array = _SAFETY * error @ np.abs(program.coefficients)
    return bound


def _factor_error(program: Program, factor: Factor) -> tuple[float, Array]:
    """A kernel's greatest value, and its greatest error at each centre.

    With t = gamma |x - z|**2 and s = sqrt(gamma) |z|, sqrt(gamma) |x| is at most s + sqrt(t). So
    the error in t is a polynomial in sqrt(t), and the kernel's slope turns it into an error in k.
    """
    view = program.view(factor)
    values = factor.of_argument(_ARGUMENTS / factor.gamma, program.centres.shape[1])
    slope = np.abs(np.diff(values) / np.diff(_ARGUMENTS))
    flat, root, linear = ((slope * _ARGUMENTS[1:] ** power).max() for power in (0, 0.5, 1))
    s = math.sqrt(factor.gamma) * np.linalg.norm(program.centres[:, view.columns], axis=1)
    depth = min(len(view.columns), LONGEST_SPAN) + len(program.tables.spans)
    if view.by_differences:
        moved = 4 * s * root + (depth + 6) * linear
    else:
        products = 2 * (depth + 2) * (s * s * flat + s * root)
        moved = products + 2 * (2 * s * s * flat + 2 * s * root) + 5 * linear
    own = factor.definition.float32_error or 0.0
    return float(np.abs(values).max()), moved * _UNIT + own
