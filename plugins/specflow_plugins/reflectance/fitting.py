"""One fully specified model, the rows that it is fitted to, and the fit."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

import specflow as sf
from specflow.kernels import FeatureMap, monomial_powers, monomials, squared_distances
from specflow_plugins.reflectance.model import Fallback, Posterior, RidgeRegressor
from specflow_plugins.reflectance.reduced_set import farthest_points, reduced_set
from specflow_plugins.reflectance.ridge import RidgePath
from specflow_plugins.reflectance.targets import Coding

Trend = Literal["none", "mean", "constant", "linear", "quadratic", "cubic"]
TREND_DEGREES = {"none": -1, "mean": -1, "constant": 0, "linear": 1, "quadratic": 2, "cubic": 3}

_MOST_COPIES = 8
_MOST_MONOMIALS = 2000
_MOST_LANDMARKS = 256
_LEAST_SPACING = 0.25  # As a share of the samples' spread, for sets that are dense or have repeats.
_FULL_REACH = 1.5  # A curved model holds in full up to so many spacings from a sample.


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Samples with their targets. Each noisy sample is fitted as a few copies, as pixels vary."""

    values: sf.Array
    targets: sf.Array
    deviations: sf.Array | None
    """(n, bands): the standard deviation of single pixels."""
    most_centres: int
    units: sf.Array | None = None
    """What a fitted model multiplies the targets by."""

    def take(self, index: sf.Array) -> TrainingSet:
        deviations = None if self.deviations is None else self.deviations[index]
        values, targets = self.values[index], self.targets[index]
        return dataclasses.replace(self, values=values, targets=targets, deviations=deviations)

    @property
    def copies(self) -> int:
        return 1 if self.deviations is None else min(self.values.shape[1] + 1, _MOST_COPIES)

    @cached_property
    def rows(self) -> sf.Array:
        """Each sample's copies in turn, which have its mean and exactly its pixels' variance.

        Each band follows its own cosine across the copies, so up to seven are exactly
        uncorrelated. More share cosines, and random signs cancel their correlation.
        """
        if self.deviations is None:
            return self.values
        count, bands = self.values.shape
        turns = (np.arange(self.copies)[:, None] + 0.5) * (np.arange(bands) % (self.copies - 1) + 1)
        waves = np.sqrt(2) * np.cos(np.pi * turns / self.copies)
        signs = np.random.default_rng(0).choice([-1, 1], (count, bands))
        copies = self.values[:, None] + (signs * self.deviations)[:, None] * waves
        return np.asarray(copies.reshape(-1, bands))

    @cached_property
    def levels(self) -> sf.Array:
        return FeatureMap.level(self.rows.T)[:, None]

    def coding(self, config: Configuration) -> Coding:
        targets = np.repeat(self.targets, self.copies, axis=0)
        return Coding.of(
            targets / self.levels if config.homogeneous else targets,
            logit=config.logit,
            components=config.components,
            centre=config.trend != "none",
        )

    def _design(self, config: Configuration) -> tuple[sf.Array, sf.Array, sf.Array | None]:
        """The rows' features, the monomials, and the centres unless they are the rows."""
        features = config.features(self.values)
        rows, centres = features.rows(self.rows), None
        if self.copies > 1 or len(rows) > self.most_centres:
            centres = farthest_points(features.rows(self.values), self.most_centres)
        bands, degree = rows.shape[1], config.degree(rows.shape[1])
        count, most = config.monomials(bands), min(len(self.values), self.most_centres) - 2
        if count > min(most, _MOST_MONOMIALS):
            raise sf.InputError(
                f"{config.kernel} on {features.bands} bands has a polynomial part of {count:,} "
                f"terms, too many for {most + 2} samples (or past the limit of {_MOST_MONOMIALS}); "
                f"give more samples, a lower --trend or --degree, or use --kernel radial"
            )
        return rows, monomial_powers(bands, degree), centres

    def path(self, config: Configuration, tolerance: float | None = None) -> RidgePath:
        """`tolerance` is how far the kernel may be off, where that saves time."""
        rows, powers, centres = self._design(config)
        if tolerance is None or centres is not None:
            return RidgePath.of(config.mixture, rows, powers, centres)
        return RidgePath.within(tolerance, config.mixture, rows, powers)

    def fallback(self, curved: Configuration, linear: Configuration) -> Fallback:
        """Held-out samples vouch for a curve only as far out as they lie from one another."""
        rows = curved.features(self.values).rows(self.values)
        landmarks = farthest_points(rows, _MOST_LANDMARKS)
        nearest = np.partition(squared_distances(landmarks, landmarks), 1, axis=1)[:, 1]
        least = _LEAST_SPACING**2 * rows.var(axis=0).sum()
        mixture = sf.Mixture.of("gaussian", 1 / (max(np.quantile(nearest, 0.9), least) or 1.0))
        # A crowd of samples reaches no further than one does.
        heights = math.exp(_FULL_REACH**2) / mixture.gram(landmarks).sum(axis=1, keepdims=True)
        fitted = self.fit(linear)
        plain = {
            name: getattr(fitted, name) for name in ("features", "expansion", "basis", "offset")
        }
        return Fallback(
            linear=sf.KernelRegressor(**plain),
            nearness=sf.Expansion.of(mixture, landmarks, heights),
        )

    def fit(self, config: Configuration, **fields: Any) -> RidgeRegressor:
        rows, powers, centres = self._design(config)
        mixture, coding, sigma2 = config.mixture, self.coding(config), config.sigma2 * self.copies
        coding = coding if self.units is None else coding.times(self.units)
        if centres is None:
            centres, solved = (
                rows,
                RidgePath.solve_once(mixture, rows, powers, coding.coded, sigma2),
            )
        else:
            solved = RidgePath.of(mixture, rows, powers, centres).solve(coding.coded, sigma2)
        coefficients, trend, amplitudes = solved
        if coding.basis is not None:
            amplitudes = np.linalg.norm(coding.basis * amplitudes, axis=1)
        expansion, basis = _cheapest(mixture, centres, coefficients, powers, trend), coding.basis
        if not len(expansion.centres) and 0 < len(expansion.powers) < expansion.outputs:
            # With no kernels left, the few monomials are themselves the components.
            basis = expansion.trend.T if basis is None else basis @ expansion.trend.T
            same = np.eye(len(expansion.powers))
            expansion = sf.Expansion.of(
                sf.Mixture(), expansion.centres, same[:0], expansion.powers, same
            )
        if config.reduced_set:
            expansion = reduced_set(expansion, config.reduced_set)
        return RidgeRegressor(
            features=config.features(self.values),
            expansion=expansion,
            basis=basis,
            offset=coding.offset,
            ceiling=coding.ceiling,
            posterior=Posterior(
                mixture=mixture,
                centres=centres,
                powers=powers,
                sigma2=config.sigma2,
                amplitudes=amplitudes * np.sqrt(self.copies),
            ),
            **fields,
        )


@dataclass(frozen=True)
class Configuration:
    """Every choice that makes a model."""

    kernel: str
    parameters: dict[str, float] = field(default_factory=dict)
    trend: Trend | None = None
    scaling: bool = True
    power: float = 1.0
    homogeneous: bool = False
    keep_level: bool = False
    """With `homogeneous`: the kernel sees the pixel's level too, which is `--relative`."""
    logit: bool = False
    components: int | None = None
    reduced_set: int | None = None
    band_weights: tuple[float, ...] | None = None
    gamma: float = 1.0
    sigma2: float = 1.0

    def replace(self, **changes: Any) -> Configuration:
        return dataclasses.replace(self, **changes)

    @cached_property
    def mixture(self) -> sf.Mixture:
        return sf.parse_kernel(self.kernel, gamma=self.gamma, parameters=self.parameters)

    @property
    def has_width(self) -> bool:
        """Whether `gamma` reaches any of the kernels."""
        return self.mixture != self.replace(gamma=2 * self.gamma).mixture

    @property
    def wants_weights(self) -> bool:
        """Whether a kernel has a width for each band, and these are still to be chosen."""
        return self.mixture.uses("bands") and not self.band_weights

    @property
    def ends_linear(self) -> bool:
        """Whether predictions tend to a linear function of the bands, away from the samples."""
        return self.kernel in ("linear", "radial") and self.power == 1 and not self.logit

    def degree(self, bands: int) -> int:
        """Of the unpenalised polynomial. A spline has at least its own, and by default a plane."""
        order = self.mixture.order(bands)
        return max(order - 1, TREND_DEGREES[self.trend or ("linear" if order else "mean")])

    def monomials(self, bands: int) -> int:
        return math.comb(bands + self.degree(bands), bands)

    def features(self, values: sf.Array) -> FeatureMap:
        fitted = FeatureMap.fit(
            values,
            self.mixture,
            power=self.power,
            homogeneous=self.homogeneous,
            keep_level=self.keep_level,
        )
        fields = dict(fitted)
        if not self.scaling:
            fields |= {"shift": np.zeros_like(fitted.shift), "scale": np.ones_like(fitted.scale)}
            fields["matrix"] = None if fitted.matrix is None else fitted.matrix * fitted.scale
        if self.band_weights:
            fields["scale"] = fields["scale"] * (self.band_weights + (1.0,) * self.keep_level)
        return FeatureMap(**fields)


def _cheapest(
    mixture: sf.Mixture,
    centres: sf.Array,
    coefficients: sf.Array,
    trend_powers: sf.Array,
    trend: sf.Array,
) -> sf.Expansion:
    """A polynomial kernel is written as its monomials (the primal form) where those are fewer."""
    if len(mixture.factors) == 1 and (factor := mixture.factors[0]).kernel == "polynomial":
        bands = centres.shape[1]
        degree, coef0 = int(factor.settled(bands)["degree"]), factor.settled(bands)["coef0"]
        if 4 * math.comb(bands + degree, bands) < len(centres):
            powers = monomial_powers(bands, degree)
            used = powers.sum(axis=1)
            factorials = np.cumprod([1.0, *range(1, degree + 1)])
            counts = (
                factorials[degree] / factorials[degree - used] / factorials[powers].prod(axis=1)
            )
            weights = (
                mixture.terms[0].weight * counts * factor.gamma**used * coef0 ** (degree - used)
            )
            primal = weights[:, None] * (monomials(powers, centres.T) @ coefficients)
            parts = np.vstack([trend_powers, powers]), np.vstack([trend, primal])
            return sf.Expansion.of(sf.Mixture(), centres, coefficients, *parts)
    return sf.Expansion.of(mixture, centres, coefficients, trend_powers, trend)
