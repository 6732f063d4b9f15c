"""A linear map from terms to XYZ that makes the mean CIEDE2000 least."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

import specflow as sf
from specflow.colour import xyz_to_lab

_FLOOR = 0.05  # CIEDE2000: patches that fit this well gain no more weight
_ROUNDS = 12


def _metric(xyz: sf.Array, white: Any) -> sf.Array:
    """(n, 3, 3): near each colour, a step `d` in XYZ has a CIEDE2000 of `sqrt(d @ metric @ d)`."""
    size = 1e-4 * np.maximum(xyz[:, 1], 0.01)[:, None, None]
    axes = np.eye(3)
    steps = size[..., None] * np.array([axes[:, None] + axes, axes[:, None] - axes])[:, None] / 2
    ends = (xyz_to_lab(xyz[:, None, None] + sign * steps, white) for sign in (1, -1))
    sums, differences = sf.delta_e_2000(*ends) ** 2
    values, vectors = np.linalg.eigh((sums - differences) / (4 * size**2))
    values = np.maximum(values, 1e-4 * values[:, -1:])
    return np.asarray(vectors * values[:, None] @ vectors.transpose(0, 2, 1))


@dataclass(frozen=True)
class Colours:
    """Reference colours, with the local shape of the colour difference about each."""

    xyz: sf.Array
    white: Any
    metric: sf.Array

    @classmethod
    def of(cls, xyz: sf.Array, white: Any) -> Self:
        return cls(xyz, white, _metric(xyz, white))

    def take(self, index: sf.Array) -> Self:
        return type(self)(self.xyz[index], self.white, self.metric[index])

    def errors(self, predicted: sf.Array) -> sf.Array:
        """CIEDE2000 of predictions (n, 3)."""
        return sf.delta_e_2000(*(xyz_to_lab(xyz, self.white) for xyz in (predicted, self.xyz)))

    def fit(self, terms: sf.Array, penalties: sf.Array) -> sf.Array:
        """The matrix (3, terms), by reweighted least squares in the local metric.

        `terms` is (1 + noises, n, terms): each colour's own, then what noise would add to them.
        """
        count, rows = terms.shape[2], terms.reshape(-1, terms.shape[2])
        pulled = np.einsum("nij,nj->in", self.metric, self.xyz)
        entries = np.tile(self.metric.reshape(-1, 9).T, len(terms))
        weights = np.ones(len(self.xyz))
        for _ in range(_ROUNDS):
            blocks = (entries * np.tile(weights, len(terms)))[:, None] * rows.T @ rows
            normal = blocks.reshape(3, 3, count, count).transpose(0, 2, 1, 3).reshape(3 * count, -1)
            normal += np.diag(np.tile(penalties, 3) + 1e-10 * np.diag(normal) + 1e-30)
            matrix = np.linalg.solve(normal, (pulled * weights @ terms[0]).ravel()).reshape(3, -1)
            gaps = terms[0] @ matrix.T - self.xyz
            weights = (np.einsum("ni,nij,nj->n", gaps, self.metric, gaps) + _FLOOR**2) ** -0.5
        return matrix
