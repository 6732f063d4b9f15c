"""How well predicted labels agree with true ones."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal

import numpy as np

from specflow.arrays import Array
from specflow.errors import InputError, listed
from specflow.learning.class_names import align_labels, by_class
from specflow.learning.samples import Samples
from specflow.learning.trained import TrainedModel
from specflow.raster.metadata import Category, class_colour
from specflow.report.sections import Section
from specflow.validation import class_report
from specflow.validation.areas import area_estimates, require_points
from specflow.validation.proportions import mcnemar, share_interval

_MISNUMBERED = 0.2  # the accuracy that renumbering the labels must gain to show them misread


def _positions(labels: Array, predicted: Array) -> Array:
    order = np.argsort(labels)
    return order[np.searchsorted(labels, predicted, sorter=order)]


def right_answers(model: TrainedModel, samples: Samples, predicted: Array) -> Array:
    """Whether each of a model's predicted labels is the true one."""
    return np.asarray(
        _positions(model.labels, predicted) == align_labels(model.output.classes, samples).positions
    )


class ClassScores:
    """A confusion matrix (rows are the truth), and what follows from it.

    `predicted` holds `labels`, of which each of the `known` classes has one.
    `rival` is whether another model got each sample right, and `areas` each class's in its map.
    `untested` are the samples of classes that could not be held out. Where the samples have
    weights, the matrix and the accuracies are estimates for all the labels.
    """

    def __init__(
        self,
        known: tuple[Category, ...],
        labels: Array,
        samples: Samples,
        predicted: Array,
        rival: Array | None = None,
        areas: Mapping[str, float] | None = None,
        untested: Samples | None = None,
        subject: Literal["model", "map"] = "model",
    ) -> None:
        self.subject = subject
        self.samples, self.rival, self.untested = samples, rival, untested
        self._left_out = align_labels(known, untested).positions if untested else np.empty(0, int)
        self.truth, unknown, readings = align_labels(known, samples, subject)
        self.predicted = _positions(labels, predicted)
        self.labels = [*labels.tolist(), *unknown]
        extra = (Category(0, str(n), class_colour(i)) for i, n in enumerate(unknown, len(known)))
        self.classes = (*known, *extra)
        count = len(self.classes)
        cells = self.truth * count + self.predicted
        self.confusion = np.bincount(cells, samples.weights, count**2).reshape(count, count)
        self.notes: list[str] = []
        if readings:
            maps = "model's maps" if subject == "model" else "map"
            self._check_numbering(f"read as in the {maps} ({listed(readings)})")
        if unknown:
            self.notes.append(
                f"the {subject} has no class {listed(unknown)}; those count as errors"
            )
        self.areas = None if areas is None else self._mapped_areas(areas, known)

    def _check_numbering(self, reading: str) -> None:
        """Numbers of another scheme than the model's give a low score that means nothing."""
        from scipy.optimize import linear_sum_assignment

        best = self.confusion[linear_sum_assignment(self.confusion, maximize=True)].sum()
        if best - self.confusion.trace() > _MISNUMBERED * self.confusion.sum():
            raise InputError(
                f"the labels are numbers, and when {reading} they fit far worse than in another "
                f"order; name them with --classes, or give the --field that holds the names"
            )
        self.notes.append(f"the labels are numbers, and were {reading}")

    def _mapped_areas(self, areas: Mapping[str, float], known: tuple[Category, ...]) -> Array:
        require_points(self.samples)
        if self.samples.weights is not None:
            raise InputError("area estimates need every point; sample with --max-per-class 0")
        mapped = np.zeros(len(self.classes))
        mapped[: len(known)] = by_class(areas, known, "--areas", default=None)
        is_unsampled = (self.confusion.sum(axis=0) == 0) & (mapped > 0)
        if not mapped[~is_unsampled].any():
            raise InputError("no sample lies in a class that has an area; check --areas")
        if is_unsampled.any():
            names = [self.classes[index].label for index in np.flatnonzero(is_unsampled)]
            self.notes.append(
                f"no sample lies in what is mapped as {listed(names)}, so the area estimates "
                f"leave out that {mapped[is_unsampled].sum() / mapped.sum():.2%} of the map"
            )
        return mapped

    def _share(self, name: str, among: Array) -> dict[str, Any]:
        hits = (self.truth == self.predicted)[among]
        groups = None if self.samples.groups is None else self.samples.group_indices[among]
        weights = None if self.samples.weights is None else self.samples.weights[among]
        share = float(np.average(hits, weights=weights)) if len(hits) else None
        return {name: share, f"{name}_interval": share_interval(hits, groups, weights)}

    def _of_class(self, index: int) -> dict[str, Any]:
        own, groups = self.truth == index, self.samples.group_indices
        is_tested = index not in self._left_out
        return {
            "samples": int(own.sum()),
            "groups": None if self.samples.groups is None else len(np.unique(groups[own])),
            **self._share("producers", own),
            **self._share("users", (self.predicted == index) & is_tested),
        }

    def _per_object(self) -> dict[str, Any] | None:
        """The accuracy of each polygon's majority class. As in `label`, the first wins a tie."""
        samples, count = self.samples, len(self.classes)
        if samples.names is None or samples.positions is None:
            owners = samples.group_indices
        else:
            owners = np.unique(samples.names, return_inverse=True)[1]
        _, first, objects = np.unique(
            owners * count + self.truth, return_index=True, return_inverse=True
        )
        if len(first) == len(samples) and samples.variance is None:  # single pixels, not means
            return None
        cells, votes = np.unique(objects * count + self.predicted, return_counts=True)
        voters, classes = np.divmod(cells, count)
        order = np.lexsort((classes, -votes, voters))
        winners = classes[order[np.unique(voters[order], return_index=True)[1]]]
        hits = winners == self.truth[first]
        interval = share_interval(hits, None if samples.groups is None else samples.groups[first])
        return {"count": len(hits), "accuracy": float(hits.mean()), "accuracy_interval": interval}

    @cached_property
    def _figures(self) -> dict[str, Any]:
        shares = self.confusion / self.confusion.sum()
        accuracy, chance = shares.trace(), shares.sum(axis=0) @ shares.sum(axis=1)
        names = [each.label for each in self.classes]
        per_class = {name: self._of_class(index) for index, name in enumerate(names)}
        producers = [each["producers"] for each in per_class.values() if each["samples"]]
        figures = {
            **self._share("accuracy", np.ones(len(self.truth), bool)),
            "kappa": float((accuracy - chance) / (1 - chance)) if chance < 1 else None,
            "mean_class_accuracy": float(np.mean(producers)),
            "per_crown": self._per_object(),
            "classes": self.labels,
            "confusion": self.confusion.round().astype(int).tolist(),
            "per_class": per_class,
        }
        if self.samples.weights is not None:
            figures["weighted_to"] = round(self.confusion.sum())
        if self.untested:
            counts = np.bincount(self._left_out)
            left_out = np.bincount(self._left_out, self.untested.weights).sum()
            figures["untested"] = {
                "samples": {names[index]: int(counts[index]) for index in np.flatnonzero(counts)},
                "accuracy_if_wrong": float(
                    self.confusion.trace() / (self.confusion.sum() + left_out)
                ),
            }
        if self.areas is not None:
            figures["area_adjusted"] = area_estimates(self.confusion, self.areas, names)
        if self.rival is not None:
            test = mcnemar(self.truth == self.predicted, self.rival, self.samples.groups)
            other = float(np.average(self.rival, weights=self.samples.weights))
            figures["mcnemar"] = {"other_accuracy": other, **test}
        return figures

    def figures(self) -> dict[str, Any]:
        """Intervals are at 95%. A figure that the samples cannot give is None."""
        return dict(self._figures)

    def __str__(self) -> str:
        return class_report.as_text(self._figures)

    def sections(self) -> list[Section]:
        if self.subject == "map":  # its samples hold classes, not spectra
            return class_report.sections(self._figures)
        samples = Samples.join([self.samples, self.untested]) if self.untested else self.samples
        truth = np.concatenate([self.truth, self._left_out])
        signatures = class_report.signatures(samples, truth, self.classes)
        return [*class_report.sections(self._figures), signatures]
