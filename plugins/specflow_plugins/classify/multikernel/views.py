"""The views of a pixel that kernels may see, side by side in one feature map."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

import numpy as np

import specflow as sf
from specflow.kernels import FeatureMap, whitening

View = Literal["bands", "signal", "whitened", "unit"]

_NEIGHBOURS = 5  # bands on each side from which a band is predicted
_COMPONENTS = 32
_TRUSTED_RATIO = 25.0  # the signal-to-noise ratio, in variance, at which a component counts half
_LEAST_NOISE = 1e-8


class ViewMap(FeatureMap):
    """A feature map that copies the bands which its matrix only passes on.

    Beside the signal view, 200 bands would otherwise take seven times the multiplications.
    """

    @cached_property
    def _parts(self) -> tuple[FeatureMap, sf.Array, sf.Array]:
        """The map without its matrix, the bands that the first rows pick, and the other rows."""
        matrix = np.eye(len(self.shift)) if self.matrix is None else self.matrix
        picks = (np.count_nonzero(matrix, axis=1) == 1) & (matrix.max(axis=1) == 1)
        count = np.logical_and.accumulate(picks).sum()
        plain = FeatureMap.model_validate(dict(self) | {"matrix": None})
        return plain, matrix[:count].argmax(axis=1), matrix[count:]

    def __call__(self, pixels: sf.Array, levels: sf.Array | None = None) -> sf.Array:
        plain, picked, mixed = self._parts
        if self.matrix is None or not len(picked):
            return super().__call__(pixels, levels)
        bands = plain(pixels, levels)
        return np.concatenate([bands[picked], sf.mix(mixed, bands)])


class Views:
    """Collects linear views of some samples' bands. The first columns are the bands themselves."""

    def __init__(self, values: sf.Array, *, from_zero: bool) -> None:
        """`from_zero` shifts bands by their least value, as a unit view needs, not their mean."""
        standard = FeatureMap.fit(values, sf.Mixture())
        self._shift = values.min(axis=0) if from_zero else standard.shift
        self._scale = standard.scale
        self._values = values
        self._rows = [np.eye(values.shape[1])]
        self._columns: dict[tuple[View, tuple[int, ...]], Sequence[int]] = {}

    def columns(self, view: View, bands: tuple[int, ...]) -> Sequence[int]:
        """Where a view of some bands lies among the features."""
        if view == "bands":
            return bands
        if (view, bands) not in self._columns:
            centred = (self._values - self._values.mean(axis=0))[:, bands] * self._scale[[*bands]]
            own = {"signal": signal_axes, "whitened": whitening, "unit": _unit}[view](centred)
            rows, start = np.zeros((len(own), len(self._scale))), sum(map(len, self._rows))
            rows[:, bands] = own
            self._rows.append(rows)
            self._columns[view, bands] = range(start, start + len(rows))
        return self._columns[view, bands]

    def features(self, columns: Sequence[int] | None = None) -> ViewMap:
        """The map to all features so far, or to some of them."""
        matrix = np.vstack(self._rows)[slice(None) if columns is None else list(columns)]
        is_plain = np.array_equal(matrix, self._rows[0])
        return ViewMap(shift=self._shift, scale=self._scale, matrix=None if is_plain else matrix)

    def trimmed(self, mixture: sf.Mixture) -> tuple[ViewMap, sf.Mixture]:
        """The map to the features that `mixture` uses, and the mixture on those."""
        used = sorted({column for factor in mixture.factors for column in factor.bands or ()})
        parts = [
            on_columns(sf.Mixture(terms=(term,)), None if len(own) == len(used) else own)
            for term in mixture.terms
            for own in [np.searchsorted(used, term.factors[0].bands or ()).tolist()]
        ]
        return self.features(used), sum(parts, sf.Mixture())


def on_columns(mixture: sf.Mixture, columns: Sequence[int] | None) -> sf.Mixture:
    """The same kernels on other features."""
    fields = mixture.model_dump()
    for term in fields["terms"]:
        for factor in term["factors"]:
            factor["bands"] = columns and tuple(columns)
    return sf.Mixture.model_validate(fields)


def signal_axes(centred: sf.Array) -> sf.Array:
    """The matrix (components, bands) to the components of standardised rows that rise above noise.

    A band's noise is what its neighbours cannot predict. Principal components of the bands in
    units of noise are whitened, then shrunk as in a Wiener filter. So the few strong components
    do not drown the many faint ones, and those that are only noise fall away.
    """
    covariance = centred.T @ centred / len(centred)
    noise = np.empty(len(covariance))
    for band in range(len(noise)):
        near = slice(max(band - _NEIGHBOURS, 0), band + _NEIGHBOURS + 1)
        local = covariance[near, near]
        precision = np.linalg.inv(local + _LEAST_NOISE * np.eye(len(local)))
        noise[band] = precision.diagonal()[band - near.start] ** -0.5
    ratios, axes = np.linalg.eigh(covariance / np.outer(noise, noise))
    ratios, axes = np.maximum(ratios[::-1][:_COMPONENTS], 0), axes[:, ::-1][:, :_COMPONENTS]
    gains = np.sqrt(ratios) / (ratios + _TRUSTED_RATIO)
    spread = np.sqrt(np.mean(gains**2 * ratios)) or 1.0  # a mean variance of 1, like the bands
    return np.asarray((axes * gains / spread).T / noise)


def _unit(centred: sf.Array) -> sf.Array:
    # A standardised band spans at least 2, unless it is constant.
    return np.diag(1 / np.maximum(np.ptp(centred, axis=0), 1))
