"""The steps of a scikit-learn pipeline, and those before the last as one map of the bands."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from specflow.arrays import Array
from specflow.errors import UsageError
from specflow.kernels.features import FeatureMap


def steps_of(fitted: Any) -> list[Any]:
    """The estimators within any nest of pipelines and searches, in the order that they run."""
    from sklearn.pipeline import Pipeline

    if isinstance(fitted, Pipeline):
        present = (step for _, step in fitted.steps if step not in (None, "passthrough"))
        return [inner for step in present for inner in steps_of(step)]
    attributes = getattr(fitted, "__dict__", {})
    if "best_estimator_" in attributes:
        return steps_of(fitted.best_estimator_)
    if "best_params_" in attributes or "cv_results_" in attributes:
        raise UsageError(f"the {type(fitted).__name__} kept no model; fit it with refit=True")
    return [fitted]


def band_count(step: Any) -> int:
    if (count := getattr(step, "n_features_in_", None)) is None:
        raise UsageError(f"the {type(step).__name__} is not fitted; call its fit method first")
    return int(count)


def feature_map(steps: Sequence[Any], bands: int) -> FeatureMap:
    """Scalers and projections, one after another."""
    shift, scale, matrix = np.zeros(bands), np.ones(bands), None
    for step in steps:
        centre, gain, axes = _affine(step)
        if matrix is None:
            shift, scale, matrix = shift + centre / scale, scale * gain, axes
        else:  # the axes are independent, so a shift after them is also a shift before them
            shift = shift + np.linalg.lstsq(matrix, centre + np.zeros(len(matrix)))[0] / scale
            matrix = np.reshape(gain, (-1, 1)) * matrix
            matrix = matrix if axes is None else axes @ matrix
    return FeatureMap(shift=shift, scale=scale, matrix=matrix)


def _affine(step: Any) -> tuple[Array | float, Array | float, Array | None]:
    """A step as `axes @ ((x - centre) * gain)`."""
    from sklearn.decomposition import PCA
    from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

    def inverse(divisors: Array | None) -> Array | float:
        return 1.0 if divisors is None else 1 / divisors.astype(np.float64)

    if getattr(step, "clip", False):
        raise UsageError(f"a {type(step).__name__} with clip=True cannot be converted")
    if isinstance(step, StandardScaler):
        return step.mean_ if step.with_mean else 0.0, inverse(step.scale_), None
    if isinstance(step, RobustScaler):
        return step.center_ if step.with_centering else 0.0, inverse(step.scale_), None
    if isinstance(step, MaxAbsScaler):
        return 0.0, inverse(step.scale_), None
    if isinstance(step, MinMaxScaler):
        return -step.min_ * inverse(step.scale_), step.scale_, None
    if isinstance(step, PCA):
        spreads = np.maximum(np.sqrt(step.explained_variance_), np.finfo(float).eps)
        gains = np.reshape(inverse(spreads if step.whiten else None), (-1, 1))
        return step.mean_, 1.0, step.components_.astype(np.float64) * gains
    raise UsageError(
        f"the step {type(step).__name__} cannot be converted; only PCA and the standard, robust, "
        "min-max and max-abs scalers may come before the model"
    )
