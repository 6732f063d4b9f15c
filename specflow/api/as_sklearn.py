"""The way into scikit-learn."""

from typing import Any

from specflow.registry.discovery import registry


def as_sklearn(estimator: str, **options: Any) -> Any:
    """An estimator for scikit-learn's `Pipeline`, `cross_val_score` and `GridSearchCV`.

    The options are those of `sf.train`. Once it is fitted, `model_` is the specflow model.
    """
    from specflow.api.sklearn_adapter import ADAPTERS

    return ADAPTERS[registry.estimators[estimator].learns](estimator, **options)
