"""Training and scoring from Python."""

import os
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, InstanceOf

from specflow.errors import InputError, OptionError
from specflow.learning import training
from specflow.learning.estimator import Estimator
from specflow.learning.evaluation import Evaluation, ScoreOptions
from specflow.learning.samples import Samples
from specflow.learning.trained import TrainedModel, load_model
from specflow.options import as_items, locate
from specflow.raster.meaning import Band, Signature, bands_at, bands_named
from specflow.registry.discovery import registry
from specflow.spectra.table import SpectralTable


def _as_model(value: Any) -> Any:
    return load_model(locate(str(value))) if isinstance(value, str | os.PathLike) else value


ModelInput = Annotated[InstanceOf[TrainedModel], BeforeValidator(_as_model)]
"""An option that takes a model file, or a model."""


def _as_samples(
    X: Any, y: Any, *, labelled: bool, groups: Any, bands: Any, wavelengths: Any
) -> Samples:
    if isinstance(X, Samples):
        return X if groups is None else X.replace(groups=groups)
    if np.ndim(X) != 2:
        raise InputError(
            f"the samples must be a (samples, bands) array, not of shape {np.shape(X)}"
        )
    known = (Band(),) * np.shape(X)[1] if bands is None else bands_named(as_items(bands))
    truth: dict[str, Any] = {"labels" if labelled else "targets": y}
    if isinstance(y, SpectralTable):
        truth, wavelengths = {"targets": y.values, "names": y.names}, y.wavelengths
    if wavelengths is not None and not labelled:
        truth["target"] = Signature(bands_at(wavelengths), "reflectance")
    elif wavelengths is not None:
        if len(wavelengths) != len(known):
            raise InputError(f"there are {len(known)} bands but {len(wavelengths)} wavelengths")
        known = tuple(Band(b.name, float(nm)) for b, nm in zip(known, wavelengths, strict=True))
    return Samples(values=X, signature=Signature(known), groups=groups, **truth)


def train(
    estimator: str | Estimator,
    X: Any,
    y: Any = None,
    groups: Any = None,
    *,
    bands: Any = None,
    wavelengths: Any = None,
    folds: int = 0,
    **options: Any,
) -> TrainedModel:
    """Fit an estimator to `Samples`, or to values (samples, bands) and their labels or spectra.

    `wavelengths` are those of the spectra, or for a classifier those of the bands. With `folds`,
    `model.card.held_out` has the scores of nested cross-validation. Other options are the
    estimator's; those left out are chosen by cross-validation.
    """
    if isinstance(estimator, str):
        estimator = registry.estimators[estimator](**options)
    elif options:
        raise OptionError("give the options to the Estimator object, or name the estimator")
    labelled = estimator.learns != "values"
    samples = _as_samples(
        X, y, labelled=labelled, groups=groups, bands=bands, wavelengths=wavelengths
    )
    model = training.fit(estimator, samples)
    if folds and (
        scored := training.cross_validate(estimator, samples, model, folds, ScoreOptions())
    ):
        model = model.with_card(held_out=scored.figures())
    is_flat = not labelled and not isinstance(y, SpectralTable) and np.ndim(y) == 1
    return model.with_card(flat_output=True) if is_flat else model


def evaluate(
    model: TrainedModel | str | os.PathLike[str],
    X: Any,
    y: Any = None,
    groups: Any = None,
    *,
    bands: Any = None,
    wavelengths: Any = None,
    trust_input: bool = False,
    **options: Any,
) -> Evaluation:
    """Score a model on `Samples`, or on values (samples, bands) and their labels or spectra."""
    trained: TrainedModel = _as_model(model)
    labelled = bool(trained.output.classes)
    if wavelengths is None and not labelled:
        wavelengths = trained.wavelengths
    samples = _as_samples(
        X, y, labelled=labelled, groups=groups, bands=bands, wavelengths=wavelengths
    )
    return training.evaluate(trained, samples, ScoreOptions(**options), trust_input=trust_input)
