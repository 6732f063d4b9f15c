"""Fitted scikit-learn models, converted to run on the kernel engine."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from specflow.arrays import Array
from specflow.errors import UsageError
from specflow.kernels.classifier import KernelClassifier
from specflow.kernels.expansion import Expansion
from specflow.kernels.features import FeatureMap
from specflow.kernels.libsvm import svc_expansion
from specflow.kernels.mixture import Mixture
from specflow.kernels.regressor import KernelRegressor
from specflow.learning.model_file import Card, requirements
from specflow.learning.samples import Samples
from specflow.learning.trained import TrainedModel
from specflow.options import as_items
from specflow.raster.metadata import Band, Signature, bands_at, bands_named
from specflow.tables.headings import heading_wavelengths


def from_sklearn(
    fitted: Any,
    *,
    bands: str | Sequence[str] | None = None,
    wavelengths: Sequence[float] | None = None,
) -> TrainedModel:
    """Convert an `SVC` or `KernelRidge`, alone, behind a `StandardScaler` or in a grid search.

    The inputs keep the names of the columns that it was fitted on, unless `bands` names them.
    `wavelengths` are those of the spectra that a ridge model predicts.
    """
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.svm import SVC, NuSVC

    steps = _steps(fitted)
    final, features = steps[-1], _scaling(steps)
    inputs = Signature(_input_bands(steps[0], features.bands, bands))
    if isinstance(final, SVC | NuSVC):
        return _classifier(final, features, inputs)
    if isinstance(final, KernelRidge):
        return _regressor(final, features, inputs, wavelengths)
    raise UsageError(f"only SVC and KernelRidge can be converted, not {type(final).__name__}")


def _steps(fitted: Any) -> list[Any]:
    """The estimators within any nest of pipelines and searches, in the order that they run."""
    from sklearn.pipeline import Pipeline

    if isinstance(fitted, Pipeline):
        present = (step for _, step in fitted.steps if step not in (None, "passthrough"))
        return [inner for step in present for inner in _steps(step)]
    best = vars(fitted).get("best_estimator_")
    return [fitted] if best is None else _steps(best)


def _scaling(steps: Sequence[Any]) -> FeatureMap:
    """The steps before the last, as one shift and scale."""
    from sklearn.preprocessing import StandardScaler

    *scalers, final = steps
    if (count := vars(final).get("n_features_in_")) is None:
        raise UsageError(f"the {type(final).__name__} is not fitted; call its fit method first")
    shift, scale = np.zeros(count), np.ones(count)
    for scaler in scalers:
        if not isinstance(scaler, StandardScaler):
            raise UsageError(f"only a StandardScaler may come first, not {type(scaler).__name__}")
        shift = shift + (scaler.mean_ / scale if scaler.with_mean else 0)
        scale = scale / (scaler.scale_ if scaler.with_std else 1)
    return FeatureMap(shift=shift, scale=scale)


def _input_bands(first_step: Any, count: int, bands: Any) -> tuple[Band, ...]:
    columns = [str(name) for name in vars(first_step).get("feature_names_in_", ())]
    if bands is None:
        centres = heading_wavelengths(columns)
        if len(centres) == count:
            return bands_at(centres.values())
        return bands_named(columns) or (Band(),) * count
    names = [str(name) for name in as_items(bands if isinstance(bands, str) else list(bands))]
    if len(names) != count:
        raise UsageError(f"the model has {count} bands, but {len(names)} are named")
    if names != columns and sorted(names) == sorted(columns):
        raise UsageError(
            f"the model was fitted on {', '.join(columns)}, in that order; leave out `bands`, "
            "and an image's bands are matched to those by name"
        )
    return bands_named(names)


def _classifier(svc: Any, features: FeatureMap, inputs: Signature) -> TrainedModel:
    if svc.break_ties:
        raise UsageError("break_ties=True is not supported; ties go to the first class")
    mixture = _mixture(svc, svc._gamma)
    expansion = svc_expansion(svc, mixture, _dense(svc.support_vectors_))
    model = KernelClassifier(
        features=features, expansion=expansion, chosen={"kernel": str(mixture)}
    )
    blank = np.zeros((len(svc.classes_), features.bands))
    one_of_each = Samples(values=blank, signature=inputs, labels=svc.classes_)
    card = Card(
        estimator="svm",
        requires=requirements("svm", model),
        inputs=inputs,
        output=Signature((Band("class"),), "class", one_of_each.classes),
        text_labels=one_of_each.class_labels.dtype.kind == "U",
    )
    return TrainedModel(model, card)


def _regressor(
    ridge: Any, features: FeatureMap, inputs: Signature, wavelengths: Sequence[float] | None
) -> TrainedModel:
    mixture = _mixture(ridge, 1 / features.bands if ridge.gamma is None else ridge.gamma)
    centres = _dense(ridge.X_fit_)
    expansion = Expansion.of(mixture, centres, ridge.dual_coef_.reshape(len(centres), -1))
    model = KernelRegressor(features=features, expansion=expansion, chosen={"kernel": str(mixture)})
    output = Signature((Band(),) * expansion.outputs)
    if wavelengths is not None:
        output = Signature(bands_at(wavelengths), "reflectance")
    if len(output.bands) != expansion.outputs:
        raise UsageError(f"the model has {expansion.outputs} outputs, not {len(output.bands)}")
    card = Card(
        estimator="kernel-ridge",
        requires=requirements("kernel-ridge", model),
        inputs=inputs,
        output=output,
        flat_output=ridge.dual_coef_.ndim == 1,
    )
    return TrainedModel(model, card)


def _dense(samples: Any) -> Array:
    from scipy.sparse import issparse

    if issparse(samples):
        raise UsageError("the model was fitted on a sparse matrix; fit it on `X.toarray()`")
    return np.asarray(samples, np.float64)


def _mixture(final: Any, gamma: float) -> Mixture:
    if final.kernel == "linear":
        return Mixture.of("linear")
    if final.kernel == "rbf":
        return Mixture.of("gaussian", float(gamma))
    if final.kernel in ("poly", "polynomial"):
        parameters = {"degree": final.degree, "coef0": float(final.coef0)}
        return Mixture.of("polynomial", float(gamma), parameters=parameters)
    raise UsageError(f"the kernel {final.kernel!r} cannot be converted; use linear, poly or rbf")
