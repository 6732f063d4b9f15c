"""The way into scikit-learn."""

from typing import Any

from specflow.registry.discovery import registry


def as_sklearn(estimator: str, **options: Any) -> Any:
    """An estimator for scikit-learn's `Pipeline`, `cross_val_score` and `GridSearchCV`.

    The options are those of `sf.train`. Once it is fitted, `model_` is the specflow model.
    An estimator of either kind, such as a forest, is a regressor if it is given a `target`.
    """
    from specflow.api.sklearn_adapter import ADAPTERS

    learns = registry.estimators[estimator].learns
    if learns == "either":
        learns = "values" if options.get("target") else "classes"
    return ADAPTERS[learns](estimator, **options)
