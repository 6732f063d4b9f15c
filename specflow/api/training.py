"""Fitting an estimator, and scoring it on samples that it has not seen."""

import dataclasses
import warnings
from typing import Any

import numpy as np

from specflow.api.images import ImageEstimator, Images
from specflow.arrays import Array
from specflow.errors import InputError, OptionError, SpecflowWarning, listed, notify
from specflow.identity import describe
from specflow.learning.compatibility import band_order
from specflow.learning.estimator import Estimator, Model
from specflow.learning.model_file import Card, requirements
from specflow.learning.samples import Samples
from specflow.learning.trained import TrainedModel
from specflow.raster.metadata import Band, Signature, from_labels
from specflow.threads import parallel_map
from specflow.validation import overlap
from specflow.validation.class_scores import right_answers
from specflow.validation.evaluation import Evaluation, ScoreOptions
from specflow.validation.folds import Fold, make_folds

_MORE_GROUPS = (
    "; label more, or make smaller groups with --block-size for an image, or --group-by for a table"
)
_FEWEST_DISTINCT = 30  # with fewer distinct rows, equal ones are no sign of a repeated sample

_COLOUR_QUANTITIES = ("reflectance", "xyz", "lab")


def _truth(estimator: Estimator, samples: Samples) -> Signature:
    if estimator.classifies(samples):
        if samples.labels is None and samples.target and samples.target.band_names:
            raise OptionError(f"{estimator.name} learns classes; give --field, and no --target")
        if len(samples.classes) < 2:
            raise InputError(
                f"every sample has the class {samples.classes[0].label}; "
                f"{estimator.name} needs labels of at least two classes"
            )
        return Signature((Band("class"),), "class", samples.classes)
    if estimator.learns != "features" and samples.target is None:
        ways = "--field, --target" if estimator.learns == "either" else "--target"
        raise InputError(f"{estimator.name} needs values to learn; give {ways} or --spectra")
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
    inputs = samples.signature
    if truth.quantity in _COLOUR_QUANTITIES:
        inputs.require_linear(estimator.name)
        inputs = dataclasses.replace(inputs, tone="linear")
    model = estimator.fit(samples)
    for note in _lone_classes(samples) if estimator.classifies(samples) else ():
        notify(note)
    output = model.output(truth)
    if estimator.learns == "features" and estimator.uses_labels and samples.labels is not None:
        output = dataclasses.replace(output, bands=from_labels(output.bands))
    lows, highs = samples.values.min(axis=0).tolist(), samples.values.max(axis=0).tolist()
    card = _card(
        estimator,
        model,
        inputs=inputs,
        output=output,
        input_range=tuple(zip(lows, highs, strict=True)),
        text_labels=samples.has_text_labels,
        samples=len(samples),
        provenance={**samples.provenance, overlap.KEY: overlap.digest_samples(samples)},
    )
    trained = TrainedModel(model, card)
    trained.require_angles(samples.values)
    return trained


def fit_images(estimator: ImageEstimator, images: Images) -> TrainedModel:
    model = estimator.fit_images(images)
    output = model.output(Signature((), "features"))
    facts = {"inputs": images.signature, "output": output, "text_labels": bool(output.classes)}
    return TrainedModel(model, _card(estimator, model, **facts))


def _card(estimator: Estimator, model: Model, **facts: Any) -> Card:
    given = {n: describe(value) for n, value in estimator if n in estimator.model_fields_set}
    requires = requirements(estimator.name, model)
    return Card(estimator=estimator.name, requires=requires, options=given, **facts)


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
    if samples.signature.saw_labels:
        notify(
            "these bands come from a model that was trained on labels, so folds of the same labels "
            "are not held out and there is no score; use `evaluate` with other labels"
        )
        return None
    is_classifier, grouped = estimator.classifies(samples), _with_repeats_grouped(samples)
    testable = _in_several_groups(grouped) if is_classifier else np.ones(len(samples), bool)
    if not (splits := _folds_among(grouped, testable, folds)):
        remedy = "" if samples.groups is None else _MORE_GROUPS
        notify(f"there are too few samples or groups to hold any out, so there is no score{remedy}")
        return None
    predicted, caveats = _predict_held_out(estimator, grouped, splits), _neighbour_caveats(samples)
    if is_classifier:
        caveats = _fold_caveats(samples, splits) + caveats
    for note in caveats:
        notify(note)
    if is_classifier:
        caveats = _lone_classes(grouped) + caveats  # `fit` has already given this note
    unit = "samples" if grouped.groups is None else "whole groups"
    method = f"nested {len(splits)}-fold cross-validation, holding out {unit}"
    untested = None if testable.all() else grouped.take(~testable)
    tested = grouped.take(testable) if untested else grouped
    return Evaluation(model, tested, predicted, method, options, tuple(caveats), untested=untested)


def _predict_held_out(estimator: Estimator, samples: Samples, splits: list[Fold]) -> Array:
    """What the fit without each fold predicts for it, in the order of the samples."""

    def predict(split: Fold) -> Array:
        train, test = samples.take(split[0]), samples.take(split[1])
        if estimator.classifies(train) and len(train.classes) == 1:
            return np.repeat(train.class_labels, len(test))
        return fit(estimator, train).predict_samples(test)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SpecflowWarning)  # the fit on all samples gave these notes
        predictions = np.concatenate(parallel_map(predict, splits, share=1))
    return predictions[np.argsort(np.concatenate([test for _, test in splits]))]


def _in_several_groups(samples: Samples) -> Array:
    """The samples of classes that lie in several groups; none unless two classes do."""
    is_spread = samples.groups_per_class > 1
    return np.asarray(is_spread[samples.class_indices] & (is_spread.sum() > 1))


def _with_repeats_grouped(samples: Samples) -> Samples:
    """Where samples have no groups, the copies of one row are held out together."""
    if samples.groups is not None:
        return samples
    distinct, rows = np.unique(samples.values, axis=0, return_inverse=True)
    has_repeats = _FEWEST_DISTINCT <= len(distinct) < len(samples)
    return samples.replace(groups=rows.ravel()) if has_repeats else samples


def _folds_among(samples: Samples, testable: Array, count: int) -> list[Fold]:
    """Folds that hold out only the `testable` samples, and train on all the others."""
    if not len(among := np.flatnonzero(testable)):
        return []
    held = (among[test] for _, test in make_folds(samples.take(among), count))
    return [(np.delete(np.arange(len(samples)), test), test) for test in held]


def _fold_caveats(samples: Samples, splits: list[Fold]) -> list[str]:
    count = len(samples.classes)
    fewest = np.min([np.bincount(samples.class_indices[s], minlength=count) for s, _ in splits], 0)
    lost = [samples.classes[index].label for index in np.flatnonzero(fewest == 0)]
    note = (
        f"one fold holds every group of {listed(lost)}, whose samples therefore count as errors; "
        "give more --folds, or smaller groups"
    )
    return [note] if lost else []


def _neighbour_caveats(samples: Samples) -> list[str]:
    notes = []
    is_random = samples.groups is None or samples.provenance.get("random_pixels")
    if is_random and samples.positions is not None and samples.cells is None:
        notes.append(
            "pixels were held out at random, so their neighbours were trained on and the score is "
            "too high for any other place; hold out polygons, or blocks of an image with "
            "--block-size, or the groups of a table with --group-by"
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

    def inputs_of(each: TrainedModel) -> Samples:
        order = band_order(each.inputs, samples.signature, trust=trust_input)
        return samples.of_bands(order, each.inputs)

    caveats, is_held_out = [], True
    trainings = [("the model", model, model.card.provenance)]
    trainings += [("the other model", other, other.card.provenance)] if other else []
    earlier = [record for record in samples.signature.history or () if record.trained_at]
    trainings += [(f"`! {record}`", model, record.trained_at or {}) for record in earlier]
    if samples.signature.saw_labels and not earlier:
        caveats.append(
            "these bands come from a model that learned from labels at unknown places; the score "
            "is held out only if it saw none of these samples"
        )
    for name, each, provenance in trainings:
        found = overlap.find_overlap(provenance, samples, inputs_of(each).values)
        samples, notes, is_fair = overlap.held_out(samples, found, name)
        caveats, is_held_out = caveats + notes, is_held_out and is_fair
    method = "the given samples" + ("" if is_held_out else ", which include training samples")
    rival = None
    if other:
        rival = right_answers(other, samples, other.predict_samples(inputs_of(other)))
    predicted = model.predict_samples(inputs_of(model))
    scored = Evaluation(model, samples, predicted, method, options, tuple(caveats), rival)
    for note in scored.figures()["notes"]:  # a mistake in the options is raised here, not later
        notify(note)
    return scored
