"""Predictions beside their truth, as figures, as text and as a report."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from specflow.arrays import Array
from specflow.learning.class_scores import ClassScoreOptions, ClassScores
from specflow.learning.samples import Samples
from specflow.learning.trained import TrainedModel
from specflow.learning.value_scores import ValueScoreOptions, ValueScores
from specflow.report.page import write_report
from specflow.report.sections import Facts, Section


class ScoreOptions(ClassScoreOptions, ValueScoreOptions):
    """How predictions are scored."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The scores of `predicted`, which has a row for each of `samples`."""

    model: TrainedModel
    samples: Samples
    predicted: Array
    method: str
    """Where the samples came from, to complete "scored on ..."."""
    options: ScoreOptions

    @cached_property
    def scores(self) -> ClassScores | ValueScores:
        kind = ClassScores if self.model.output.classes else ValueScores
        return kind(self.model, self.samples, self.predicted, self.options)

    def figures(self) -> dict[str, Any]:
        return {"method": self.method, "samples": len(self.samples), **self.scores.figures()}

    def __str__(self) -> str:
        return f"Scored on {self.method} ({len(self.samples):,} samples)\n{self.scores}"

    def sections(self) -> list[Section]:
        return self.scores.sections()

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
    facts = {
        "estimator": model.name,
        "training samples": model.card.samples,
        "bands": len(model.inputs.bands),
        "stages": " ".join(f"! {record}" for record in model.inputs.history or ()) or "none",
        **model.model.details(),
    }
    sections = [Section("The model", [Facts(facts)]), *model.model.sections(), *samples.sections]
    lead = f"Scored on {evaluation.method}." if evaluation else "No held-out score was made."
    scored = evaluation.sections() if evaluation else []
    write_report(path, f"{model.name} model", lead, scored + sections, overwrite=overwrite)
