"""`specflow evaluate`."""

from pathlib import Path

from specflow.api.models import ModelInput
from specflow.commands.command import Command, Outcome
from specflow.learning import training
from specflow.learning.evaluation import ScoreOptions
from specflow.options import option
from specflow.sampling.gather import SampleOptions
from specflow.whole_files import check_target


class Evaluate(ScoreOptions, SampleOptions, Command):
    """Score a model on samples that it was not trained on."""

    name = "evaluate"

    model: ModelInput = option(..., "The model file.", positional=True, metavar="MODEL.npz")
    trust_input: bool = option(False, "Do not compare stages and wavelengths with the model's.")
    report: Path | None = option(None, "Also write an HTML report.", metavar="FILE.html")
    overwrite: bool = option(False, "Replace an existing report.")

    def run(self) -> Outcome:
        samples = self.gather()
        if self.report:
            inputs = samples.files + self.model.files
            check_target(self.report, overwrite=self.overwrite, inputs=inputs)
        scored = training.evaluate(self.model, samples, self, trust_input=self.trust_input)
        if self.report:
            scored.report(self.report, overwrite=self.overwrite)
        return scored
