"""`specflow evaluate`."""

import os
from pathlib import Path
from typing import Any

from specflow.api import models, training
from specflow.api.raster import Raster
from specflow.commands.class_maps import mapped_areas, with_preview
from specflow.commands.command import Command
from specflow.errors import OptionError, notify
from specflow.learning.trained import ModelInput
from specflow.options import option
from specflow.sampling.gather import SampleOptions
from specflow.validation.areas import are_points, require_points
from specflow.validation.evaluation import Evaluation, ScoreOptions
from specflow.whole_files import check_target


class Evaluate(ScoreOptions, SampleOptions, Command):
    """Score a model on samples that it was not trained on."""

    name = "evaluate"

    model: ModelInput = option(..., "The model file.", positional=True, metavar="MODEL.npz")
    area_adjusted: bool = option(
        False,
        "Map the whole input, and estimate its accuracy and each class's true area (in hectares, "
        "or without a CRS in pixels). The labels must be random points.",
    )
    trust_input: bool = option(
        False, "Take the input to be what the model learned from, unchecked."
    )
    report: Path | None = option(None, "Also write an HTML report.", metavar="FILE.html")
    overwrite: bool = option(False, "Replace an existing report.")

    def run(self) -> Evaluation:
        is_mapped, options = self.truth.is_mapped, self
        if self.area_adjusted and (self.areas or not is_mapped):
            raise OptionError("--area-adjusted needs an image with --labels, and no --areas")
        names = {"class_names": [each.label for each in self.model.output.classes]}
        samples = self.gather(self.truth.for_scoring({**self.model.card.provenance, **names}))
        if self.report:
            inputs = samples.files + self.named_files(but=("report",))
            check_target(self.report, overwrite=self.overwrite, inputs=inputs)
            if is_mapped and self.model.output.classes:
                samples = with_preview(samples, self.model, self.list_scenes()[0])
        if self.area_adjusted:
            if are_points(samples) and not {"group_by", "block_size"} & self.truth_options.keys():
                samples = samples.replace(groups=None)  # two random points may share a pixel
            require_points(samples)
            rasters = [scene.open() for scene in self.list_scenes()]
            areas = mapped_areas(self.model, rasters, trust_input=self.trust_input)
            options = self.model_copy(update={"areas": areas})
            notify(f"areas are in {'hectares' if rasters[0].spec.crs else 'pixels'}")
        scored = training.evaluate(self.model, samples, options, trust_input=self.trust_input)
        if self.report:
            scored.report(self.report, overwrite=self.overwrite)
        return scored


def evaluate(
    model: Any, X: Any = (), y: Any = None, groups: Any = None, **options: Any
) -> Evaluation:
    """Score a model, or a model file, on samples that it was not trained on.

    `X` is `Samples`; or values (samples, bands), with their labels or spectra in `y`; or files or
    a `Raster`, with the options of `specflow evaluate`, such as `labels` and `field`.
    """
    first = X[0] if isinstance(X, list | tuple) and X else X
    has_no_inputs = isinstance(first, list | tuple) and not first  # as with `scenes`
    if has_no_inputs or isinstance(first, str | os.PathLike | Raster):
        if y is not None or groups is not None:
            raise OptionError(
                "name the truth of a file or a raster with labels=, field= or spectra="
            )
        return Evaluate(model=model, inputs=X, **options).run()
    report, overwrite = options.pop("report", None), options.pop("overwrite", False)
    scored = models.evaluate(model, X, y, groups, **options)
    if report:
        scored.report(report, overwrite=overwrite)
    return scored
