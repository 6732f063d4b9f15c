"""A matrix on a pixel's bands and their root-polynomial terms."""

import functools
import math
from itertools import combinations_with_replacement
from typing import Any, Literal

import numpy as np
from pydantic import PositiveInt, model_validator

import specflow as sf

_TILE = 512


@functools.cache
def root_factors(bands: int, degree: int) -> sf.Array:
    """(terms, 3): each term beyond the bands as a product of three rows of `_roots`."""
    one = (degree - 1) * bands
    factors = [
        [(size - 2) * bands + band for band in chosen] + [one] * (3 - size)
        for size in range(2, degree + 1)
        for chosen in combinations_with_replacement(range(bands), size)
        if len(set(chosen)) > 1
    ]
    return np.array(factors, np.intp).reshape(-1, 3)


def _roots(values: sf.Array, degree: int) -> sf.Array:
    """The square roots of the bands, their cube roots for degree 3, and a row of ones."""
    roots = np.empty(((degree - 1) * len(values) + 1, values.shape[1]), values.dtype)
    for index, root in enumerate((np.sqrt, np.cbrt)[: degree - 1]):
        rows = roots[index * len(values) : (index + 1) * len(values)]
        root(np.maximum(values, 0, out=rows), out=rows)  # noise about black can be negative
    roots[-1] = 1
    return roots


def terms_of(values: sf.Array, degree: int) -> sf.Array:
    """For values (bands, n): the bands, their root terms, and a constant, as (terms, n)."""
    roots = _roots(values, degree)
    return np.vstack([values, roots[root_factors(len(values), degree)].prod(axis=1), roots[-1]])


class ColourModel(sf.Model):
    """XYZ is `matrix @ terms_of(pixel, degree)`."""

    matrix: sf.FloatArray
    bands: PositiveInt
    degree: Literal[1, 2, 3]
    illuminant: str
    observer: str
    white: tuple[float, float, float]
    chosen: dict[str, Any]

    @model_validator(mode="after")
    def _check_shape(self) -> "ColourModel":
        count = term_count(self.bands, self.degree)
        if self.matrix.shape != (3, count):
            raise ValueError(f"the matrix must be 3 x {count}")
        return self

    def predict(self, pixels: sf.Array) -> sf.Array:
        values = np.array(pixels, np.result_type(pixels.dtype, np.float32), order="C")
        xyz = np.empty((3, values.shape[1]), values.dtype)
        factors = root_factors(self.bands, self.degree)
        _combine(values, _roots(values, self.degree), factors, self.matrix.astype(xyz.dtype), xyz)
        return xyz

    def output(self, truth: sf.Signature) -> sf.Signature:
        viewing = sf.Viewing(self.illuminant, self.observer, self.white)
        return sf.Signature(sf.bands_named("XYZ"), "xyz", viewing=viewing)

    def details(self) -> dict[str, Any]:
        return self.chosen | {"illuminant": self.illuminant, "observer": self.observer}

    def sections(self) -> list[sf.Section]:
        names = [f"band {index + 1}" for index in range(self.bands)]
        for factors in root_factors(self.bands, self.degree).tolist():
            used = [f % self.bands + 1 for f in factors if f < (self.degree - 1) * self.bands]
            names.append(f"{'√∛'[len(used) - 2]}({' × '.join(f'band {n}' for n in used)})")
        rows = [
            [name, *(f"{value:.6g}" for value in column)]
            for name, column in zip([*names, "offset"], self.matrix.T, strict=True)
            if column.any()
        ]
        return [sf.Section("The matrix", [sf.Grid(["term", *"XYZ"], rows, "White has Y = 1.")])]


def term_count(bands: int, degree: int) -> int:
    return (
        sum(math.comb(bands + size - 1, size) - bands for size in range(2, degree + 1)) + bands + 1
    )


@sf.compiled
def _combine(
    values: sf.Array, roots: sf.Array, factors: sf.Array, matrix: sf.Array, xyz: sf.Array
) -> None:
    product = np.empty(_TILE, values.dtype)
    for start in range(0, values.shape[1], _TILE):
        part = slice(start, min(start + _TILE, values.shape[1]))
        x, y, z = xyz[0, part], xyz[1, part], xyz[2, part]
        x[:], y[:], z[:] = matrix[0, -1], matrix[1, -1], matrix[2, -1]
        for index in range(matrix.shape[1] - 1):
            if index < len(values):
                term = values[index, part]
            else:
                a, b, c = factors[index - len(values)]
                first, second, third, term = roots[a, part], roots[b, part], roots[c, part], product
                for pixel in range(len(x)):
                    term[pixel] = first[pixel] * second[pixel] * third[pixel]
            to_x, to_y, to_z = matrix[0, index], matrix[1, index], matrix[2, index]
            for pixel in range(len(x)):
                x[pixel] += to_x * term[pixel]
                y[pixel] += to_y * term[pixel]
                z[pixel] += to_z * term[pixel]
