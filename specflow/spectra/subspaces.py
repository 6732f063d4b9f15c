"""The subspaces that sets of spectra span."""

import numpy as np

from specflow.arrays import Array

_ROUNDING = 1e-11  # of the largest singular value


def principal_axes(rows: Array, count: int | None = 6) -> Array:
    """Up to `count` principal axes (axes, k) of rows (n, k); fewer if the rows span fewer."""
    triangle = np.linalg.qr(rows - rows.mean(axis=0), mode="r")
    _, sizes, axes = np.linalg.svd(triangle, full_matrices=False)
    return np.asarray(axes[sizes > _ROUNDING * sizes[0]][:count])


def principal_angles(axes: Array, others: Array) -> Array:
    """The angles in degrees, smallest first, between the spans of equally many leading rows."""
    count = min(len(axes), len(others))
    left, right = (np.linalg.qr(each[:count].T)[0] for each in (axes, others))
    cosines = np.linalg.svd(left.T @ right, compute_uv=False)
    return np.asarray(np.degrees(np.arccos(np.minimum(cosines, 1))))
