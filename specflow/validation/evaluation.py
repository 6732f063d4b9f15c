"""Predictions beside their truth, as figures, as text and as a report."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, NonNegativeFloat

from specflow.arrays import Array
from specflow.colour import scores as colour
from specflow.errors import InputError, OptionError
from specflow.learning.class_names import named_numbers
from specflow.learning.samples import Samples
from specflow.learning.trained import ModelInput, TrainedModel
from specflow.options import Options, option
from specflow.raster.history import as_chain
from specflow.report.page import write_report
from specflow.report.sections import DataTable, Facts, Section, show
from specflow.tables.delimited import write_table
from specflow.validation import overlap
from specflow.validation.class_scores import ClassScores
from specflow.validation.requirements import Requirements
from specflow.validation.value_scores import ValueScores


class RequireOptions(Options):
    """What the scores must reach."""

    require: Requirements = option(
        (),
        "Conditions on the figures of --json, such as 'accuracy>=0.8,per_class.pine.users>70%' or "
        "'de2000.mean<2'. The exit status is 1 if one is not met.",
        metavar="CONDITION,...",
    )


class ScoreOptions(RequireOptions, colour.ColourScoreOptions):
    """How predictions are scored."""

    against: ModelInput | None = option(
        None, "Another classifier, to compare with by McNemar's test.", metavar="OTHER.npz"
    )
    areas: Annotated[dict[str, NonNegativeFloat] | None, BeforeValidator(named_numbers)] = option(
        None,
        "The area that the model maps as each class, in any unit, for area-adjusted estimates. "
        "The samples must be random points.",
        metavar="CLASS=AREA,...",
    )


class Scored:
    """Scores with their notes and requirements, of a model or of a map."""

    samples: Samples
    method: str
    options: RequireOptions
    caveats: tuple[str, ...]

    @property
    @abstractmethod
    def scores(self) -> ClassScores | ValueScores:
        """The figures themselves."""

    @property
    def notes(self) -> list[str]:
        """What a reader of the figures should know."""
        return [*self.caveats, *(self.scores.notes if isinstance(self.scores, ClassScores) else ())]

    @cached_property
    def requirements(self) -> list[dict[str, Any]]:
        """For each condition of `require`, its figure's value and whether it is met."""
        return [condition.check(self._figures()) for condition in self.options.require]

    @property
    def exit_status(self) -> int:
        return int(not all(each["met"] for each in self.requirements))

    def _figures(self) -> dict[str, Any]:
        return {"method": self.method, "samples": len(self.samples), **self.scores.figures()}

    def figures(self) -> dict[str, Any]:
        required = {"requirements": self.requirements} if self.requirements else {}
        return self._figures() | {"notes": self.notes} | required

    def _requirement_table(self) -> DataTable:
        rows = [
            [each["condition"], each["value"], "met" if each["met"] else "NOT MET"]
            for each in self.requirements
        ]
        return DataTable(["required", "found", ""], rows)

    def __str__(self) -> str:
        text = f"Scored on {self.method} ({len(self.samples):,} samples)\n{self.scores}"
        return f"{text}\n\n{self._requirement_table()}" if self.requirements else text

    def sections(self) -> list[Section]:
        notes = [f"{note[0].upper()}{note[1:]}." for note in self.notes]
        found = [Section("Notes", notes)] if notes else []
        found += [Section("Requirements", [self._requirement_table()])] if self.requirements else []
        return found + self.scores.sections()


@dataclass(frozen=True, eq=False)
class Evaluation(Scored):
    """The scores of `predicted`, which has a row for each of `samples`."""

    model: TrainedModel
    samples: Samples
    predicted: Array
    method: str
    """Where the samples came from, to complete "scored on ..."."""
    options: ScoreOptions
    caveats: tuple[str, ...] = ()
    rival: Array | None = None
    """Whether the model of `--against` got each sample right."""
    untested: Samples | None = None
    """The samples of classes that could not be held out."""

    @cached_property
    def scores(self) -> ClassScores | ValueScores:
        model, options = self.model, self.options
        if not model.output.classes:
            return self._value_scores()
        if options.score_illuminants or options.score_observer:
            raise OptionError("a classifier has no colours to score; leave out the --score options")
        return ClassScores(
            model.output.classes,
            model.labels,
            self.samples,
            self.predicted,
            self.rival,
            options.areas,
            self.untested,
        )

    def _value_scores(self) -> ValueScores:
        truth, target, output = self.samples.targets, self.samples.target, self.model.output
        if truth is None or target is None:
            raise InputError("there are no true values to score on; give --target or --spectra")
        predicted = self.predicted.reshape(len(self.predicted), -1)
        if colour.gives_colours(output):
            light = self.model.model.illuminant_spectrum
            truth = colour.as_colours(truth, target, output, light, self.options)
        scores = ValueScores(self.model, self.samples, truth, predicted)
        scores.further = colour.score_colours(truth, target, predicted, output, self.options)
        return scores

    def write_predictions(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write a table of each sample's name, group, place, truth and prediction."""
        samples, scores = self.samples, self.scores
        columns = samples.identifiers
        if isinstance(scores, ClassScores):
            names = np.array([each.label for each in scores.classes])
            columns |= {"truth": names[scores.truth], "predicted": names[scores.predicted]}
        else:
            labels = (
                scores.labels
                if scores.wavelengths is None
                else [f"{nm:g}" for nm in scores.wavelengths]
            )
            for label, *pair in zip(labels, scores.truth.T, scores.predicted.T, strict=True):
                columns[f"truth_{label}"], columns[f"predicted_{label}"] = pair
        rows = zip(*(cells.tolist() for cells in columns.values()), strict=True)
        write_table(path, list(columns), rows, overwrite=overwrite)

    def report(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write one self-contained HTML file."""
        write_model_report(self.model, self.samples, self, path, overwrite=overwrite)


def write_model_report(
    model: TrainedModel,
    samples: Samples,
    evaluation: Evaluation | None,
    path: str | Path,
    *,
    overwrite: bool,
) -> None:
    origin = overlap.readable(model.card.provenance)
    facts = {
        "estimator": model.name,
        **model.model.details(),
        "training samples": model.card.samples,
        "bands": len(model.inputs.bands),
        "stages": as_chain(model.inputs.history or ()),
    }
    facts |= {key.replace("_", " "): show(value) for key, value in origin.items() if value}
    sections = [*samples.sections, Section("The model", [Facts(facts)]), *model.model.sections()]
    lead = "No held-out score was made."
    if evaluation:
        lead = f"Scored on {evaluation.method} ({len(evaluation.samples):,} samples)."
        sections = evaluation.sections() + sections
    write_report(path, f"{model.name} model", lead, sections, overwrite=overwrite)
