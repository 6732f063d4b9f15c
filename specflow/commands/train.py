"""`specflow train`."""

from pathlib import Path
from typing import Any

import numpy as np

from specflow.api import training
from specflow.api.images import ImageEstimator, Images
from specflow.colour.scores import ColourScoreOptions
from specflow.commands.class_maps import with_preview
from specflow.commands.command import Command, Message, Outcome
from specflow.engine.progress import share_meter
from specflow.errors import OptionError, listed, notify
from specflow.identity import files_in
from specflow.learning.estimator import Estimator
from specflow.learning.samples import Samples
from specflow.learning.trained import TrainedModel
from specflow.options import option
from specflow.registry.discovery import registry
from specflow.report.page import write_report
from specflow.report.sections import Facts, Section, show
from specflow.sampling.gather import SampleOptions
from specflow.sampling.unlabelled import sample_evenly
from specflow.validation.evaluation import Evaluation, ScoreOptions, write_model_report
from specflow.whole_files import check_target
from specflow.work_shares import progress_share

_FEW_SAMPLES = 30
_PROBES_A_CLASS = 100


class Train(ColourScoreOptions, SampleOptions, Command):
    """Train a model, and score it on held-out samples."""

    name = "train"

    estimator: str
    estimator_options: dict[str, Any] = {}  # noqa: RUF012
    output: Path = option(..., "The model file to write.", short="-o", metavar="MODEL.npz")
    folds: int | None = option(
        None,
        f"Folds for the held-out score, each tuned afresh; 0 for no score. By default 5, or "
        f"leave-one-out for up to {_FEW_SAMPLES} samples.",
        ge=0,
    )
    report: Path | None = option(None, "Also write an HTML report.", metavar="FILE.html")
    predictions: Path | None = option(
        None, "Also write each sample's truth and held-out prediction.", metavar="FILE.csv"
    )
    overwrite: bool = option(False, "Replace existing outputs.")
    progress: bool = option(False, "Show progress on stderr.")

    def run(self) -> Outcome:
        estimator = registry.estimators[self.estimator](**self.estimator_options)
        if self.output.suffix.lower() != ".npz":
            raise OptionError(f"a model file ends in .npz, which {self.output} does not")
        if self.report and self.report.resolve() == self.output.resolve():
            raise OptionError("--report and --output name the same file")
        if self.predictions and (self.folds == 0 or estimator.learns == "features"):
            raise OptionError("--predictions needs held-out samples; give --folds, and labels")
        if self.predictions and self.predictions.suffix.lower() != ".csv":
            raise OptionError(f"--predictions is a table, so {self.predictions} must end in .csv")
        training.check_folds(self.folds)
        if isinstance(estimator, ImageEstimator) and not self._has_truth():
            model, scored = self._fit_images(estimator), None
        else:
            is_unlabelled = estimator.learns == "features" and not self._has_truth()
            samples = sample_evenly(self.list_scenes()) if is_unlabelled else self.gather()
            self._check_outputs(estimator, samples.files)
            with share_meter(f"train {estimator.name}", shown=self.progress):
                model, scored = self._fit_and_score(estimator, samples)
        details, count = model.model.details(), model.card.samples
        lines = [f"Wrote {self.output}: {model.name}" + (f" on {count:,} samples" if count else "")]
        lines += [f"  {name}: {show(value)}" for name, value in details.items()]
        figures: dict[str, Any] = {
            "model": str(self.output),
            "estimator": model.name,
            "parameters": details,
        }
        figures |= {"samples": count, **(scored.figures() if scored else {})}
        return Message("\n".join([*lines, *([str(scored)] if scored else [])]), figures)

    def _check_outputs(self, estimator: Estimator, files: tuple[Path, ...]) -> None:
        outputs = {"output": self.output, "report": self.report, "predictions": self.predictions}
        given = [value for name, value in (*estimator, *self) if name not in outputs]
        for path in filter(None, outputs.values()):
            inputs, marked = files + files_in(given), path != self.predictions
            check_target(path, overwrite=self.overwrite, inputs=inputs, marked=marked)

    def _fit_images(self, estimator: ImageEstimator) -> TrainedModel:
        named = [(scene.name, scene.open()) for scene in self.list_scenes()]
        self._check_outputs(estimator, tuple(file for _, each in named for file in each.files))
        model = training.fit_images(estimator, Images.of(named, progress=self.progress))
        model.save(self.output, overwrite=self.overwrite)
        if self.report:
            sections = [
                Section("The model", [Facts(model.model.details())]),
                *model.model.sections(),
            ]
            lead = f"Fitted to {listed([name for name, _ in named])}."
            write_report(
                self.report, f"{model.name} model", lead, sections, overwrite=self.overwrite
            )
        return model

    def _has_truth(self) -> bool:
        return any(kind.applies(self, self.truth_options) for kind in registry.truths)

    def _fit_and_score(
        self, estimator: Estimator, samples: Samples
    ) -> tuple[TrainedModel, Evaluation | None]:
        folds = self.folds
        if folds is None:
            folds = max(len(samples), 2) if len(samples) <= _FEW_SAMPLES else 5
        refits = 0 if estimator.learns == "features" else folds
        with progress_share(1 / (1 + refits + bool(self.report))):
            model = training.fit(estimator, samples)
        # Scoring takes several times as long as fitting, and must not be able to lose the model.
        model.save(self.output, overwrite=self.overwrite)
        try:
            _note_unlearned(estimator, samples, model)
            return model, self._score(estimator, samples, model, folds)
        except BaseException as error:
            error.add_note(f"The trained model is safe in {self.output}.")
            raise

    def _score(
        self, estimator: Estimator, samples: Samples, model: TrainedModel, folds: int
    ) -> Evaluation | None:
        """Cross-validate, add the score to the model's file, and write the report."""
        scored = None
        if folds:
            options = ScoreOptions(**self.values_for(ColourScoreOptions))
            with progress_share(folds / (folds + bool(self.report))):
                scored = training.cross_validate(estimator, samples, model, folds, options)
        if scored:
            model.with_card(held_out=scored.figures()).save(self.output, overwrite=True)
        if self.predictions and scored:
            scored.write_predictions(self.predictions, overwrite=self.overwrite)
        elif self.predictions:
            notify(f"nothing was held out, so {self.predictions} is not written")
        if self.report:
            if model.output.classes and self.truth.is_mapped:
                samples = with_preview(samples, model, self.list_scenes()[0])
            write_model_report(model, samples, scored, self.report, overwrite=self.overwrite)
        return scored


def _note_unlearned(estimator: Estimator, samples: Samples, model: TrainedModel) -> None:
    """Overall accuracy can be best served by giving up a rare class, which a map would hide."""
    lost = []
    for index, category in enumerate(model.output.classes):
        own = np.flatnonzero(samples.class_indices == index)
        own = own[:: 1 + len(own) // _PROBES_A_CLASS]
        if samples.class_labels[index] not in model.predict_samples(samples.take(own)):
            lost.append(category.label)
    if lost:
        advice = estimator.remedy_for_rare_classes
        remedy = f", or give {advice}" if advice else ""
        notify(f"the model misses even its training samples of {listed(lost)}; label more{remedy}")
