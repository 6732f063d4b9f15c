"""`specflow train`."""

from pathlib import Path
from typing import Any

from specflow.commands.command import Command, Message, Outcome
from specflow.errors import OptionError, notify
from specflow.identity import files_in
from specflow.learning import training
from specflow.learning.evaluation import ScoreOptions, write_model_report
from specflow.options import option
from specflow.registry.discovery import registry
from specflow.report.sections import show
from specflow.sampling.gather import SampleOptions
from specflow.whole_files import check_target

_FEW_SAMPLES = 30


class Train(ScoreOptions, SampleOptions, Command):
    """Train a model, and score it on held-out samples."""

    name = "train"

    estimator: str
    extras: dict[str, Any] = {}  # noqa: RUF012
    output: Path = option(..., "The model file to write.", short="-o", metavar="MODEL.npz")
    folds: int | None = option(
        None,
        f"Folds for the held-out score, each tuned afresh; 0 for no score. By default 5, or "
        f"leave-one-out for up to {_FEW_SAMPLES} samples.",
        ge=0,
    )
    report: Path | None = option(None, "Also write an HTML report.", metavar="FILE.html")
    overwrite: bool = option(False, "Replace existing outputs.")

    def run(self) -> Outcome:
        estimator = registry.estimators[self.estimator](**self.extras)
        if self.output.suffix.lower() != ".npz":
            raise OptionError(f"a model file ends in .npz, which {self.output} does not")
        samples = self.gather()
        inputs = samples.files + files_in([value for _, value in estimator])
        for path in filter(None, (self.output, self.report)):
            check_target(path, overwrite=self.overwrite, inputs=inputs)
        model = training.fit(estimator, samples)
        folds = self.folds
        if folds is None:
            folds = len(samples) if len(samples) <= _FEW_SAMPLES else 5
        scored = training.cross_validate(estimator, samples, model, folds, self) if folds else None
        if scored:
            model = model.with_card(held_out=scored.figures())
        elif folds and estimator.learns != "features":
            notify("there are too few samples or groups to hold any out, so there is no score")
        model.save(self.output, overwrite=self.overwrite)
        if self.report:
            write_model_report(model, samples, scored, self.report, overwrite=self.overwrite)
        details = model.model.details()
        lines = [f"Wrote {self.output}: {model.name} on {len(samples):,} samples"]
        lines += [f"  {name}: {show(value)}" for name, value in details.items()]
        figures: dict[str, Any] = {
            "model": str(self.output),
            "estimator": model.name,
            "parameters": details,
        }
        figures |= {"samples": len(samples), **(model.card.held_out or {})}
        return Message("\n".join([*lines, *map(str, filter(None, [scored]))]), figures)
