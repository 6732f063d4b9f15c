"""Affine transforms as 3 x 3 matrices. Points are (x, y) from the corner of the first pixel."""

from typing import TYPE_CHECKING

import numpy as np

import specflow as sf

if TYPE_CHECKING:
    from affine import Affine


def translation(shift: sf.Array | tuple[float, float]) -> sf.Array:
    return np.array([[1.0, 0, shift[0]], [0, 1, shift[1]], [0, 0, 1]])


def similarity(scale: float, degrees: float = 0) -> sf.Array:
    """About the origin. With rows running down, a positive turn is clockwise."""
    cos, sin = scale * np.cos(np.radians(degrees)), scale * np.sin(np.radians(degrees))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def scale_of(matrix: sf.Array) -> float:
    return float(np.sqrt(abs(np.linalg.det(matrix[:2, :2]))))


def moved(matrix: sf.Array, points: sf.Array) -> sf.Array:
    """Points (..., 2) after the transform."""
    return np.asarray(points @ matrix[:2, :2].T + matrix[:2, 2])


def between_centres(matrix: sf.Array, offset: float = 0.5) -> sf.Array:
    """The same transform for points that count from the first pixel's centre; or back, by -0.5."""
    return np.asarray(translation((-offset, -offset)) @ matrix @ translation((offset, offset)))


def bounds(matrix: sf.Array, window: sf.Window) -> sf.Window:
    """The whole pixels that a window spans after the transform, to the nearest."""
    return sf.Window.around(moved(matrix, window.corners).round())


def as_affine(matrix: sf.Array) -> "Affine":
    from affine import Affine

    return Affine(*matrix[:2].ravel().tolist())
