"""Fitted scikit-learn models, converted to run on the engine and to be saved without pickle."""

import warnings
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from specflow.api.sklearn_steps import band_count, feature_map, steps_of
from specflow.arrays import Array
from specflow.errors import UsageError
from specflow.kernels.classifier import KernelClassifier
from specflow.kernels.expansion import Expansion
from specflow.kernels.features import FeatureMap
from specflow.kernels.libsvm import svc_expansion
from specflow.kernels.mixture import Mixture
from specflow.kernels.regressor import KernelRegressor
from specflow.learning.estimator import Model
from specflow.learning.samples import Samples
from specflow.learning.trained import TrainedModel
from specflow.options import as_items
from specflow.raster.metadata import Band, Signature, bands_at, bands_named
from specflow.registry.discovery import registry
from specflow.tables.headings import heading_wavelengths


def from_sklearn(
    fitted: Any,
    *,
    bands: str | Sequence[str] | None = None,
    wavelengths: Sequence[float] | None = None,
    target: str | Sequence[str] | None = None,
) -> TrainedModel:
    """Convert a scikit-learn model, alone or behind scalers, PCA or a search.

    It may be a support vector machine, kernel ridge, a random forest, extra trees, histogram
    boosting, a linear model, LDA or PLS. The inputs keep the names of the columns that it was
    fitted on, unless `bands` names them. `wavelengths` are those of the spectra that it predicts,
    and `target` names other numbers.
    """
    from sklearn.base import is_classifier

    *before, final = steps = steps_of(fitted)
    count, *_ = map(band_count, steps)
    features = feature_map(before, count)
    inputs = Signature(_input_bands(steps[0], count, bands))
    if is_classifier(final):
        if _at_zero(final).ndim:
            raise UsageError(f"the {type(final).__name__} gives several labels; fit one to each")
        blank = np.zeros((len(final.classes_), count))
        one_of_each = Samples(values=blank, signature=inputs, labels=final.classes_)
        class_names = tuple(each.label for each in one_of_each.classes)
        estimator, model = _converted(final, features, bool(before), class_names)
        output = Signature((Band("class"),), "class", one_of_each.classes)
        is_text = one_of_each.has_text_labels
        return TrainedModel.of(estimator, model, inputs, output, text_labels=is_text)
    estimator, model = _converted(final, features, bool(before), ())
    example = _at_zero(final)
    output = _output(example.size, wavelengths, target)
    provenance = {"target": list(output.band_labels)} if target else {}
    return TrainedModel.of(
        estimator, model, inputs, output, flat_output=example.ndim == 0, provenance=provenance
    )


def _at_zero(final: Any) -> Array:
    """A model's prediction for a sample of zeros, which shows the shape of its output."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        return np.asarray(final.predict(np.zeros((1, band_count(final))))[0])


def _converted(
    final: Any, features: FeatureMap, has_steps: bool, class_names: tuple[str, ...]
) -> tuple[str, Model]:
    """The last step behind `features`, and the name of the estimator whose file can hold it."""
    from sklearn.cross_decomposition import PLSRegression
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.linear_model import GammaRegressor, PoissonRegressor, TweedieRegressor
    from sklearn.linear_model._base import LinearClassifierMixin, LinearModel
    from sklearn.linear_model._stochastic_gradient import BaseSGDRegressor
    from sklearn.svm import SVC, SVR, NuSVC, NuSVR

    if isinstance(final, SVC | NuSVC):
        return "svm", _classifier(final, features)
    if isinstance(final, KernelRidge | SVR | NuSVR):
        return "kernel-ridge", _regressor(final, features)
    if isinstance(final, LinearClassifierMixin):
        return "svm", _linear_classifier(final, features, class_names)
    if isinstance(final, PLSRegression):
        return "pls", _linear_regressor(final, features)
    if isinstance(final, LinearModel | BaseSGDRegressor):
        return "kernel-ridge", _linear_regressor(final, features)
    if isinstance(final, GammaRegressor | PoissonRegressor | TweedieRegressor):
        raise UsageError(
            f"a {type(final).__name__} has a link function, and cannot be converted; use Ridge, "
            "or histogram boosting with the loss poisson or gamma"
        )
    for name, estimator, _ in registry.estimators.entries():
        if model := estimator.from_sklearn(final, features if has_steps else None, class_names):
            return name, model
    raise UsageError(
        f"a {type(final).__name__} cannot be converted; use a support vector machine, kernel "
        "ridge, a random forest, extra trees, histogram boosting, a linear model, LDA or PLS"
    )


def _output(count: int, wavelengths: Sequence[float] | None, target: Any) -> Signature:
    output = Signature((Band(),) * count)
    if wavelengths is not None:
        output = Signature(bands_at(wavelengths), "reflectance")
    elif target is not None:
        output = Signature(bands_named(_names(target)))
    if len(output.bands) != count:
        raise UsageError(f"the model has {count} outputs, not {len(output.bands)}")
    return output


def _names(given: Any) -> list[str]:
    return [str(name) for name in as_items(given if isinstance(given, str) else list(given))]


def _input_bands(first_step: Any, count: int, bands: Any) -> tuple[Band, ...]:
    columns = [str(name) for name in vars(first_step).get("feature_names_in_", ())]
    if bands is None:
        centres = heading_wavelengths(columns)
        if len(centres) == count:
            return bands_at(centres.values())
        return bands_named(columns) or (Band(),) * count
    names = _names(bands)
    if len(names) != count:
        raise UsageError(f"the model has {count} bands, but {len(names)} are named")
    if names != columns and sorted(names) == sorted(columns):
        raise UsageError(
            f"the model was fitted on {', '.join(columns)}, in that order; leave out `bands`, "
            "and an image's bands are matched to those by name"
        )
    return bands_named(names)


def _classifier(svc: Any, features: FeatureMap) -> KernelClassifier:
    if svc.break_ties:
        raise UsageError("break_ties=True is not supported; ties go to the first class")
    mixture = _mixture(svc, svc._gamma)
    expansion = svc_expansion(svc, mixture, _dense(svc.support_vectors_))
    return KernelClassifier(features=features, expansion=expansion, chosen={"kernel": str(mixture)})


def _regressor(final: Any, features: FeatureMap) -> KernelRegressor:
    if hasattr(final, "X_fit_"):
        mixture = _mixture(final, 1 / band_count(final) if final.gamma is None else final.gamma)
        centres = _dense(final.X_fit_)
        expansion = Expansion.of(mixture, centres, final.dual_coef_.reshape(len(centres), -1))
    else:
        mixture, centres = _mixture(final, final._gamma), _dense(final.support_vectors_)
        expansion = Expansion.of(mixture, centres, final.dual_coef_.T, trend=final.intercept_)
    return KernelRegressor(features=features, expansion=expansion, chosen={"kernel": str(mixture)})


def _scores(final: Any, features: FeatureMap) -> tuple[FeatureMap, Array]:
    """Features that are a linear model's sums without the intercepts, and the identity on them."""
    slopes = np.atleast_2d(_dense(final.coef_))
    matrix = slopes if features.matrix is None else slopes @ features.matrix
    return features.model_copy(update={"matrix": matrix}), np.eye(len(slopes))


def _linear_regressor(final: Any, features: FeatureMap) -> KernelRegressor:
    scores, each = _scores(final, features)
    return KernelRegressor(
        features=scores,
        expansion=Expansion.of(Mixture.of("linear"), each, each, trend=_at_zero(final)),
        chosen={"converted from": type(final).__name__},
    )


def _linear_classifier(
    final: Any, features: FeatureMap, class_names: tuple[str, ...]
) -> KernelClassifier:
    """The class with the highest score is the one that wins all of its pairs."""
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.linear_model import LogisticRegression

    scores, each = _scores(final, features)
    pairs = np.column_stack([a - b for a, b in combinations(each, 2)] or [[-1.0]])
    intercepts = np.broadcast_to(final.intercept_, len(each)) @ pairs
    # Where the scores are log-odds, the pairs' probabilities combine to their softmax.
    is_softmax = isinstance(final, LinearDiscriminantAnalysis) or (
        isinstance(final, LogisticRegression)
        and (len(each) == 1 or final.solver != "liblinear")
        and getattr(final, "multi_class", "auto") in ("auto", "deprecated")
    )
    return KernelClassifier(
        features=scores,
        expansion=Expansion.of(Mixture.of("linear"), each, pairs, trend=intercepts),
        chosen={"converted from": type(final).__name__},
        slope=1.0 if is_softmax else None,
        class_names=class_names,
    )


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
        if final.degree % 1:
            raise UsageError(f"the degree {final.degree} cannot be converted; use a whole number")
        parameters = {"degree": final.degree, "coef0": float(final.coef0)}
        return Mixture.of("polynomial", float(gamma), parameters=parameters)
    raise UsageError(f"the kernel {final.kernel!r} cannot be converted; use linear, poly or rbf")
