"""Fitted scikit-learn models, converted to run on the kernel engine."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from specflow.errors import UsageError
from specflow.kernels.expansion import Expansion
from specflow.kernels.features import FeatureMap
from specflow.kernels.libsvm import svc_expansion
from specflow.kernels.mixture import Mixture
from specflow.learning.estimator import Model
from specflow.learning.kernel_classifier import KernelClassifier
from specflow.learning.kernel_regressor import KernelRegressor
from specflow.learning.model_file import Card, requirements
from specflow.learning.samples import Samples
from specflow.learning.trained import TrainedModel
from specflow.raster.meaning import Band, Signature, bands_at, bands_named


def from_sklearn(
    fitted: Any,
    *,
    bands: str | Sequence[str] | None = None,
    wavelengths: Sequence[float] | None = None,
) -> TrainedModel:
    """Convert an `SVC` or `KernelRidge`, alone, behind a `StandardScaler` or in a grid search.

    `bands` names the inputs; `wavelengths` are those of the spectra that a ridge model predicts.
    """
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.svm import SVC, NuSVC

    final, features = _unwrap(getattr(fitted, "best_estimator_", fitted))
    names = [name.strip() for name in bands.split(",")] if isinstance(bands, str) else bands
    unnamed = (Band(),) * features.bands
    inputs = Signature(unnamed if names is None else bands_named(map(str, names)))
    if len(inputs.bands) != features.bands:
        raise UsageError(f"the model has {features.bands} bands, but {len(inputs.bands)} are named")
    model: Model
    card: dict[str, Any]
    if isinstance(final, SVC | NuSVC):
        if final.break_ties:
            raise UsageError("break_ties=True is not supported; ties go to the first class")
        mixture = _mixture(final, final._gamma)
        expansion = svc_expansion(final, mixture, final.support_vectors_)
        model = KernelClassifier(
            features=features, expansion=expansion, chosen={"kernel": str(mixture)}
        )
        known = Samples(
            values=np.zeros((len(final.classes_), features.bands)),
            signature=inputs,
            labels=final.classes_,
        )
        card = {
            "estimator": "svm",
            "output": Signature((Band("class"),), "class", known.classes),
            "text_labels": known.class_labels.dtype.kind == "U",
        }
    elif isinstance(final, KernelRidge):
        mixture = _mixture(final, 1 / features.bands if final.gamma is None else final.gamma)
        coefficients = final.dual_coef_.reshape(len(final.X_fit_), -1)
        expansion = Expansion.of(mixture, np.asarray(final.X_fit_, np.float64), coefficients)
        model = KernelRegressor(
            features=features, expansion=expansion, chosen={"kernel": str(mixture)}
        )
        output = Signature((Band(),) * expansion.outputs)
        if wavelengths is not None:
            output = Signature(bands_at(wavelengths), "reflectance")
        if len(output.bands) != expansion.outputs:
            raise UsageError(f"the model has {expansion.outputs} outputs, not {len(output.bands)}")
        card = {
            "estimator": "kernel-ridge",
            "output": output,
            "flat_output": final.dual_coef_.ndim == 1,
        }
    else:
        raise UsageError(f"only SVC and KernelRidge can be converted, not {type(final).__name__}")
    return TrainedModel(
        model, Card(inputs=inputs, requires=requirements(card["estimator"], model), **card)
    )


def _unwrap(fitted: Any) -> tuple[Any, FeatureMap]:
    from sklearn.preprocessing import StandardScaler

    *scalers, final = [step for _, step in getattr(fitted, "steps", [("", fitted)])]
    if not hasattr(final, "n_features_in_"):
        raise UsageError(f"the {type(final).__name__} is not fitted; call its fit method first")
    if hasattr(getattr(final, "support_vectors_", getattr(final, "X_fit_", None)), "toarray"):
        raise UsageError("the model was fitted on a sparse matrix; fit it on `X.toarray()`")
    shift, scale = np.zeros(final.n_features_in_), np.ones(final.n_features_in_)
    for scaler in scalers:
        if not isinstance(scaler, StandardScaler):
            raise UsageError(f"only a StandardScaler may come first, not {type(scaler).__name__}")
        shift = shift + (scaler.mean_ / scale if scaler.with_mean else 0)
        scale = scale / (scaler.scale_ if scaler.with_std else 1)
    return final, FeatureMap(shift=shift, scale=scale)


def _mixture(final: Any, gamma: float) -> Mixture:
    if final.kernel == "linear":
        return Mixture.of("linear")
    if final.kernel == "rbf":
        return Mixture.of("gaussian", float(gamma))
    if final.kernel in ("poly", "polynomial"):
        parameters = {"degree": final.degree, "coef0": float(final.coef0)}
        return Mixture.of("polynomial", float(gamma), parameters=parameters)
    raise UsageError(f"the kernel {final.kernel!r} cannot be converted; use linear, poly or rbf")
