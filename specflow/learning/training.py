"""Fitting an estimator, and scoring it on samples that it has not seen."""

import warnings

import numpy as np

from specflow.errors import InputError, SpecflowWarning
from specflow.identity import describe
from specflow.learning.compatibility import band_order
from specflow.learning.estimator import Estimator
from specflow.learning.evaluation import Evaluation, ScoreOptions
from specflow.learning.folds import make_folds
from specflow.learning.model_file import Card, requirements
from specflow.learning.samples import Samples
from specflow.learning.trained import TrainedModel
from specflow.raster.meaning import Band, Signature
from specflow.threads import parallel_map


def _truth(estimator: Estimator, samples: Samples) -> Signature:
    if estimator.learns == "classes":
        if len(samples.classes) < 2:
            raise InputError(
                f"every sample has the class {samples.classes[0].label}; "
                f"{estimator.name} needs labels of at least two classes"
            )
        return Signature((Band("class"),), "class", samples.classes)
    if estimator.learns == "values" and samples.target is None:
        raise InputError(f"{estimator.name} needs values to learn; give --spectra")
    return samples.target or Signature((), "features")


def fit(estimator: Estimator, samples: Samples) -> TrainedModel:
    """Fit on all of `samples`."""
    truth = _truth(estimator, samples)
    model = estimator.fit(samples)
    lows, highs = samples.values.min(axis=0).tolist(), samples.values.max(axis=0).tolist()
    card = Card(
        estimator=estimator.name,
        requires=requirements(estimator.name, model),
        options={
            name: describe(getattr(estimator, name)) for name in sorted(estimator.model_fields_set)
        },
        inputs=samples.signature,
        output=model.output(truth),
        input_range=tuple(zip(lows, highs, strict=True)),
        text_labels=samples.labels is not None and samples.labels.dtype.kind == "U",
        samples=len(samples),
        provenance=dict(samples.provenance),
    )
    return TrainedModel(model, card)


def cross_validate(
    estimator: Estimator, samples: Samples, model: TrainedModel, folds: int, options: ScoreOptions
) -> Evaluation | None:
    """Score the whole procedure, tuning included, by fitting it again without each fold.

    `model` is the fit on all samples. None if there is too little to hold out.
    """
    splits = make_folds(samples, folds)
    if estimator.learns == "classes":
        splits = [s for s in splits if len(np.unique(samples.class_indices[s[0]])) > 1]
    if estimator.learns == "features" or not splits:
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SpecflowWarning)  # the fit on all samples has said it
        predictions = parallel_map(
            lambda split: fit(estimator, samples.take(split[0])).predict(samples.values[split[1]]),
            splits,
        )
    held_out = np.concatenate([test for _, test in splits])
    order = np.argsort(held_out)
    unit = "samples" if samples.groups is None else "whole groups"
    method = f"nested {len(splits)}-fold cross-validation, holding out {unit}"
    predicted = np.concatenate(predictions)[order]
    return Evaluation(model, samples.take(held_out[order]), predicted, method, options)


def evaluate(
    model: TrainedModel, samples: Samples, options: ScoreOptions, *, trust_input: bool = False
) -> Evaluation:
    """Score a model on other samples."""
    order = band_order(model.inputs, samples.signature, trust=trust_input)
    predicted = model.predict(samples.values[:, order])
    return Evaluation(model, samples, predicted, "the given samples", options)
