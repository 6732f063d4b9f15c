"""Partial least squares."""

import warnings
from typing import Any

import numpy as np

import specflow as sf

_MOST_COMPONENTS = 30
_FOLDS = 10


class Pls(sf.Estimator):
    """Partial least squares: numbers as a linear function of many correlated bands."""

    name = "pls"
    learns = "values"
    produces = sf.KernelRegressor

    components: int | None = sf.option(None, "How many latent components to keep.", ge=1)
    standardize: bool = sf.option(True, "Give each band and each target unit variance first.")

    def fit(self, samples: sf.Samples) -> sf.KernelRegressor:
        if not (most := _rank(samples.values)):
            raise sf.InputError("pls needs samples that differ; label more")
        if self.components and self.components > most:
            raise sf.OptionError(
                f"these samples allow {most} components, not {self.components}; lower --components"
            )
        components = self.components or self._choose(samples)
        linear = sf.from_sklearn(self._fitted(samples, components)).model
        return sf.KernelRegressor(**dict(linear) | {"chosen": {"components": components}})

    def _fitted(self, samples: sf.Samples, components: int) -> Any:
        from sklearn.cross_decomposition import PLSRegression

        with warnings.catch_warnings():  # of targets that fewer components already explain
            warnings.filterwarnings("ignore", module="sklearn.cross_decomposition")
            model = PLSRegression(components, scale=self.standardize)
            return model.fit(samples.values, samples.targets)

    def _choose(self, samples: sf.Samples) -> int:
        """The count with the least held-out error. One fit a fold serves every count."""
        targets, folds = samples.targets, sf.make_folds(samples, _FOLDS)
        assert targets is not None
        most = min((_rank(samples.values[train]) for train, _ in folds), default=0)
        if not most:
            raise sf.InputError(
                "there are too few samples or groups for pls to choose its components; label "
                "more, make smaller groups with --group-by or --block-size, or give --components"
            )
        errors = np.zeros((min(most, _MOST_COMPONENTS), targets.shape[1]))
        for train, test in folds:
            fitted = self._fitted(samples.take(train), len(errors))
            residuals = targets[test] - targets[train].mean(axis=0)
            units = targets[train].std(axis=0, ddof=1) if self.standardize else 1
            for count, scores in enumerate(fitted.transform(samples.values[test]).T):
                residuals -= np.outer(scores, fitted.y_loadings_[:, count] * units)
                errors[count] += np.square(residuals).sum(axis=0)
        if self.standardize:
            errors /= np.where(np.ptp(targets, axis=0) > 0, targets.var(axis=0), np.inf)
        return int(errors.sum(axis=1).argmin()) + 1


def _rank(values: sf.Array) -> int:
    return int(np.linalg.matrix_rank(values - values[0]))
