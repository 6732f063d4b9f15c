"""A matrix on a pixel's bands and their root-polynomial terms."""

import functools
import math
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from pydantic import Field, PositiveInt, model_validator

import specflow as sf
from specflow.raster import Viewing, bands_named
from specflow.report import DataTable, Section

_TILE = 1024


@functools.cache
def root_factors(bands: int, degree: int) -> sf.Array:
    """(terms, 3): each root term's factors, among the square roots, the cube roots and a one."""
    one = (degree - 1) * bands
    factors = [
        [(size - 2) * bands + band for band in chosen] + [one] * (3 - size)
        for size in range(2, degree + 1)
        for chosen in combinations_with_replacement(range(bands), size)
        if len(set(chosen)) > 1
    ]
    return np.array(factors, np.intp).reshape(-1, 3)


def term_count(bands: int, degree: int) -> int:
    roots = sum(math.comb(bands + size - 1, size) - bands for size in range(2, degree + 1))
    return bands + roots + 1


def terms_of(values: sf.Array, degree: int) -> sf.Array:
    """For values (bands, n): the bands, their root terms, and a constant, as (terms, n)."""
    light, ones = np.maximum(values, 0), np.ones(values.shape[1])  # noise can be negative
    roots = np.vstack([*(np.sqrt(light), np.cbrt(light))[: degree - 1], ones])
    return np.vstack([values, roots[root_factors(len(values), degree)].prod(axis=1), ones])


class ColourModel(sf.Model):
    """XYZ is `matrix @ terms_of(pixel, degree)`."""

    matrix: sf.FloatArray
    bands: PositiveInt
    degree: int = Field(ge=1, le=3)
    illuminant: str
    observer: str
    white: tuple[float, float, float]
    light: sf.FloatArray | None = None
    """The illuminant's wavelengths and power, (2, n), for scoring when its file is gone."""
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
        _combine(values, self.degree, factors, self.matrix.astype(xyz.dtype), xyz)
        return xyz

    @property
    def illuminant_spectrum(self) -> sf.Array | None:
        return self.light

    def output(self, truth: sf.Signature) -> sf.Signature:
        viewing = Viewing(self.illuminant, self.observer, self.white)
        return sf.Signature(bands_named("XYZ"), "xyz", viewing=viewing)

    def details(self) -> dict[str, Any]:
        return self.chosen | {"illuminant": self.illuminant, "observer": self.observer}

    def sections(self) -> list[Section]:
        names = [f"band {index + 1}" for index in range(self.bands)]
        for factors in root_factors(self.bands, self.degree).tolist():
            used = [f % self.bands + 1 for f in factors if f < (self.degree - 1) * self.bands]
            names.append(f"{'√∛'[len(used) - 2]}({' × '.join(f'band {n}' for n in used)})")
        rows = [
            [name, *(f"{value:.6g}" for value in column)]
            for name, column in zip([*names, "offset"], self.matrix.T, strict=True)
            if column.any()
        ]
        return [Section("The matrix", [DataTable(["term", *"XYZ"], rows, "White has Y = 1.")])]


@sf.compiled
def _combine(
    values: sf.Array, degree: int, factors: sf.Array, matrix: sf.Array, xyz: sf.Array
) -> None:
    """`matrix @ terms_of(values)`, a tile at a time, so that the terms stay in the cache."""
    bands, zero = len(values), values.dtype.type(0)
    roots = np.ones(((degree - 1) * bands + 1, _TILE), values.dtype)
    for start in range(0, values.shape[1], _TILE):
        count = min(_TILE, values.shape[1] - start)
        part = slice(start, start + count)
        x, y, z = xyz[0, part], xyz[1, part], xyz[2, part]
        to_x, to_y, to_z = matrix[0, -1], matrix[1, -1], matrix[2, -1]
        for pixel in range(count):
            x[pixel], y[pixel], z[pixel] = to_x, to_y, to_z
        for band in range(bands):
            row = values[band, part]
            to_x, to_y, to_z = matrix[0, band], matrix[1, band], matrix[2, band]
            for pixel in range(count):
                value = row[pixel]
                x[pixel] += to_x * value
                y[pixel] += to_y * value
                z[pixel] += to_z * value
            for pixel in range(count if degree > 1 else 0):
                roots[band, pixel] = np.sqrt(max(row[pixel], zero))
            for pixel in range(count if degree > 2 else 0):
                roots[bands + band, pixel] = np.cbrt(max(row[pixel], zero))
        for index in range(len(factors)):
            a, b, c = factors[index, 0], factors[index, 1], factors[index, 2]
            first, second, third, column = roots[a], roots[b], roots[c], bands + index
            to_x, to_y, to_z = matrix[0, column], matrix[1, column], matrix[2, column]
            for pixel in range(count):
                term = first[pixel] * second[pixel] * third[pixel]
                x[pixel] += to_x * term
                y[pixel] += to_y * term
                z[pixel] += to_z * term
