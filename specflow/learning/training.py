"""Fitting an estimator, and scoring it on samples that it has not seen."""

import warnings

import numpy as np

from specflow.arrays import Array
from specflow.errors import InputError, OptionError, SpecflowWarning, notify
from specflow.identity import describe
from specflow.learning import overlap
from specflow.learning.class_names import listed
from specflow.learning.class_scores import right_answers
from specflow.learning.compatibility import band_order
from specflow.learning.estimator import Estimator
from specflow.learning.evaluation import Evaluation, ScoreOptions
from specflow.learning.folds import Fold, make_folds
from specflow.learning.model_file import Card, requirements
from specflow.learning.samples import Samples
from specflow.learning.trained import TrainedModel
from specflow.raster.meaning import Band, Signature
from specflow.threads import parallel_map

_SAW_LABELS = ("discriminant_", "p(")  # the bands of kda, and a classifier's probabilities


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


def _lone_classes(samples: Samples) -> list[str]:
    lone = [samples.classes[index].label for index in np.flatnonzero(samples.groups_per_class == 1)]
    unit = "sample" if samples.groups is None else "polygon or group"
    note = (
        f"there is only one {unit} of the class{'es' * (len(lone) > 1)} {listed(lone)}, which "
        "can be learned but not tested; label more"
    )
    return [note] if lone else []


def fit(estimator: Estimator, samples: Samples) -> TrainedModel:
    """Fit on all of `samples`."""
    truth = _truth(estimator, samples)
    model = estimator.fit(samples)
    for note in _lone_classes(samples) if estimator.learns == "classes" else ():
        notify(note)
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
        provenance={
            **samples.provenance,
            overlap.KEY: overlap.digest_samples(samples.values, samples.positions),
        },
    )
    return TrainedModel(model, card)


def check_folds(folds: int | None) -> None:
    if folds and folds < 2:
        raise OptionError(f"--folds cannot be {folds}: give 2 or more, or 0 for no score")


def cross_validate(
    estimator: Estimator, samples: Samples, model: TrainedModel, folds: int, options: ScoreOptions
) -> Evaluation | None:
    """Score the whole procedure, tuning included, by fitting it again without each fold.

    `model` is the fit on all samples. None if there is too little to hold out. A class in one
    group is trained on in every fold, so it can cause errors, but it is not scored itself.
    """
    check_folds(folds)
    if estimator.learns == "features":
        return None
    if any(label.startswith(_SAW_LABELS) for label in samples.signature.band_labels):
        notify(
            "these bands come from a model that was trained on labels, so folds of the same labels "
            "are not held out and there is no score; use `evaluate` with other labels"
        )
        return None
    is_classifier, testable = estimator.learns == "classes", np.ones(len(samples), bool)
    if is_classifier:
        spread = samples.groups_per_class > 1
        # Finding one class again says nothing of telling it from the others.
        testable = spread[samples.class_indices] & (spread.sum() > 1)
    if not (splits := _folds_among(samples, testable, folds)):
        remedy = "" if samples.groups is None else "; label more polygons, or give --block-size"
        notify(f"there are too few samples or groups to hold any out, so there is no score{remedy}")
        return None

    def held_out(split: Fold) -> Array:
        seen, unseen = samples.take(split[0]), samples.values[split[1]]
        if is_classifier and len(seen.classes) == 1:
            return np.repeat(seen.class_labels, len(unseen))
        return fit(estimator, seen).predict(unseen)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SpecflowWarning)  # the fit on all samples has said it
        predictions = np.concatenate(parallel_map(held_out, splits))
    predicted = predictions[np.argsort(np.concatenate([test for _, test in splits]))]
    caveats = _fold_caveats(samples, splits) if is_classifier else []
    for note in caveats:
        notify(note)
    caveats = _lone_classes(samples) + caveats if is_classifier else []
    unit = "samples" if samples.groups is None else "whole groups"
    method = f"nested {len(splits)}-fold cross-validation, holding out {unit}"
    untested = None if testable.all() else samples.take(~testable)
    tested = samples.take(testable) if untested else samples
    return Evaluation(model, tested, predicted, method, options, tuple(caveats), untested=untested)


def _folds_among(samples: Samples, testable: Array, count: int) -> list[Fold]:
    """Folds that hold out only the `testable` samples, and train on all the others."""
    if not len(among := np.flatnonzero(testable)):
        return []
    held = (among[test] for _, test in make_folds(samples.take(among), count))
    return [(np.delete(np.arange(len(samples)), test), test) for test in held]


def _fold_caveats(samples: Samples, splits: list[Fold]) -> list[str]:
    notes, count = [], len(samples.classes)
    fewest = np.min([np.bincount(samples.class_indices[s], minlength=count) for s, _ in splits], 0)
    if len(lost := np.flatnonzero(fewest == 0)):
        notes.append(
            f"one fold holds every group of {listed([samples.classes[i].label for i in lost])}, "
            f"whose samples therefore count as errors; give more --folds, or smaller groups"
        )
    if samples.groups is None and samples.positions is not None:
        notes.append(
            "pixels were held out at random, so their neighbours were trained on and the score is "
            "too high for any other place; hold out polygons, or blocks with --block-size"
        )
    return notes


def evaluate(
    model: TrainedModel, samples: Samples, options: ScoreOptions, *, trust_input: bool = False
) -> Evaluation:
    """Score a model on other samples."""
    other = options.against
    if model.output.quantity == "features":
        raise InputError(f"a {model.name} model gives features, which have no truth to score on")
    if (other or options.areas) and not (model.output.classes and (other or model).output.classes):
        raise OptionError("--against and the area estimates are for classifiers only")
    predicted, caveats = _predict(model, "the model", samples, trust_input)
    method = "the given samples" + (", which include training samples" if caveats else "")
    rival = None
    if other:
        theirs, more = _predict(other, "the other model", samples, trust_input)
        rival, caveats = right_answers(other, samples, theirs), caveats + more
    scored = Evaluation(model, samples, predicted, method, options, caveats, rival)
    for note in scored.figures()["notes"]:  # a mistake in the options is raised here, not later
        notify(note)
    return scored


def _predict(
    model: TrainedModel, name: str, samples: Samples, trust_input: bool
) -> tuple[Array, tuple[str, ...]]:
    """Predictions, and a note if the model has seen these samples."""
    values = samples.values[:, band_order(model.inputs, samples.signature, trust=trust_input)]
    if not (shared := overlap.shared_samples(model.card.provenance, values, samples.positions)):
        return model.predict(values), ()
    note = (
        f"{name} was trained on about {shared[0]:.0%} of these samples ({shared[1]:.0%} of its "
        f"training samples), so this is no held-out score, and flatters it; give other samples"
    )
    return model.predict(values), (note,)
