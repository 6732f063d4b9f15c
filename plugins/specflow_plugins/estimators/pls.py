"""Partial least squares."""

import warnings
from collections.abc import Iterator
from itertools import islice

import numpy as np

import specflow as sf

_MOST_COMPONENTS = 30
_FOLDS = 10
_ROUNDING = 1e-10


class Pls(sf.Estimator):
    """Partial least squares: numbers as a linear function of many correlated bands."""

    name = "pls"
    learns = "values"
    produces = sf.KernelRegressor

    components: int | None = sf.option(None, "How many latent components to keep.", ge=1)
    standardize: bool = sf.option(True, "Give each band and each target unit variance first.")

    def fit(self, samples: sf.Samples) -> sf.Model:
        from sklearn.cross_decomposition import PLSRegression

        wanted = self.components or self._choose(samples)
        components = len(list(islice(self._slopes(samples), wanted)))
        if components < (self.components or 1):
            remedy = "lower --components" if components else "they need bands and targets that vary"
            raise sf.InputError(f"these samples allow {components} components of pls; {remedy}")
        with warnings.catch_warnings():  # of targets that fewer components already explain
            warnings.filterwarnings("ignore", module="sklearn.cross_decomposition")
            fitted = PLSRegression(components, scale=self.standardize)
            linear = sf.from_sklearn(fitted.fit(samples.values, samples.targets)).model
        return linear.model_copy(update={"chosen": {"components": components}})

    def _choose(self, samples: sf.Samples) -> int:
        """The count with the least held-out error."""
        values, targets, errors = samples.values, samples.targets, []
        assert targets is not None
        units = self._units(targets)
        for train, test in sf.make_folds(samples, _FOLDS):
            x, y = (each[test] - each[train].mean(axis=0) for each in (values, targets))
            slopes = islice(self._slopes(samples.take(train)), _MOST_COMPONENTS)
            errors.append([np.square((x @ each - y) / units).sum() for each in slopes])
        if not (totals := [sum(by_fold) for by_fold in zip(*filter(None, errors), strict=False)]):
            raise sf.InputError(
                "there are too few samples or groups, with targets that differ, for pls to choose "
                "its components; label more, make smaller groups, or give --components"
            )
        return int(np.argmin(totals)) + 1

    def _units(self, columns: sf.Array) -> sf.Array:
        return np.where(self.standardize & (np.ptp(columns, axis=0) > 0), columns.std(axis=0), 1)

    def _slopes(self, samples: sf.Samples) -> Iterator[sf.Array]:
        """The slopes (bands, targets) with one component, then two, until nothing is left to fit.

        This is the kernel algorithm of Dayal and MacGregor (1997), which deflates only covariances.
        """
        values, targets = samples.values, samples.targets
        assert targets is not None
        x_units, y_units = self._units(values), self._units(targets)
        x = (values - values.mean(axis=0)) / x_units
        covariances = x.T @ (targets - targets.mean(axis=0)) / y_units
        least = _ROUNDING * np.linalg.norm(covariances)
        rotations = loadings = np.empty((0, x.shape[1]))
        slopes = np.zeros_like(covariances)
        varies = np.ptp(targets, axis=0).any() and np.ptp(values, axis=0).any()
        for _ in range(min(len(x) - 1, x.shape[1]) if varies else 0):
            if np.linalg.norm(covariances) <= least:
                return
            weights = np.linalg.svd(covariances, full_matrices=False)[0][:, 0]
            rotation = weights - (loadings @ weights) @ rotations
            scores = x @ rotation
            loading, explained = scores @ x / (scores @ scores), rotation @ covariances
            covariances = covariances - np.outer(loading, explained)
            rotations, loadings = np.vstack([rotations, rotation]), np.vstack([loadings, loading])
            slopes = slopes + np.outer(rotation, explained) / (scores @ scores)
            yield slopes * y_units / x_units[:, None]
