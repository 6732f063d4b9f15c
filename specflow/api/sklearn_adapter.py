"""Estimators in scikit-learn's form. Imported late, because scikit-learn is slow to load."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin

from specflow.api.models import train
from specflow.arrays import Array
from specflow.learning.samples import as_labels


class _Adapter(BaseEstimator):  # type: ignore[misc]
    def __init__(self, estimator: str, **options: Any) -> None:
        self.estimator, self.options = estimator, options

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"estimator": self.estimator, **self.options}

    def set_params(self, **options: Any) -> Self:
        self.estimator = options.pop("estimator", self.estimator)
        self.options = self.options | options
        return self

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        self.model_ = train(self.estimator, X, y, groups, **self.options)
        self.n_features_in_ = len(self.model_.inputs.bands)
        return self

    def _apply(self, X: Any) -> Array:
        from sklearn.utils.validation import check_is_fitted

        check_is_fitted(self)
        return self.model_.predict(X)


class Classifier(ClassifierMixin, _Adapter):  # type: ignore[misc]
    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        self.classes_ = np.unique(y)
        return super().fit(X, as_labels(y), groups)

    def predict(self, X: Any) -> Array:
        return self._apply(X).astype(self.classes_.dtype)


class Regressor(RegressorMixin, _Adapter):  # type: ignore[misc]
    def predict(self, X: Any) -> Array:
        return self._apply(X)


class Transformer(TransformerMixin, _Adapter):  # type: ignore[misc]
    def transform(self, X: Any) -> Array:
        return self._apply(X)


ADAPTERS = {"classes": Classifier, "values": Regressor, "features": Transformer}
