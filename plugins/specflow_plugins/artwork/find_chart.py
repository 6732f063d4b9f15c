"""`specflow find-chart`."""

from pathlib import Path

import specflow as sf
from specflow.charts import ChartOptions, sample_patches
from specflow.colour import ReferenceInput
from specflow.commands import Message, SceneOptions
from specflow.engine import check_target
from specflow.report import write_report
from specflow.spectra import SpectraOptions


class ChartCommand(ChartOptions, SpectraOptions, SceneOptions, sf.Command):
    """A command on one image of a chart, with a report."""

    spectra: ReferenceInput = sf.option(
        ...,
        "The patches' spectra, L*a*b* or XYZ; or colorchecker, colorchecker-2014 or "
        "colorchecker-sg-2014, for nominal values.",
        metavar="FILE",
    )
    report: Path | None = sf.option(None, "Also write an HTML report.", metavar="FILE.html")
    overwrite: bool = sf.option(False, "Replace existing outputs.")

    def open_image(self, *outputs: Path | None) -> sf.Raster:
        """The image, once it is known that the outputs can be written."""
        image = self.only_scene().open()
        inputs = image.files + self.named_files(but=("output", "report"))
        for path in filter(None, outputs):
            check_target(path, overwrite=self.overwrite, inputs=inputs)
        return image


class FindChart(ChartCommand):
    """Find a colour chart in an image, and give its --corners.

    The chart may be turned, in perspective, under any light and partly hidden. If there is any
    doubt of where it is, or of which patch is which, it is refused.
    """

    name = "find-chart"

    def run(self) -> Message:
        patches = sample_patches(
            self.open_image(self.report), self, self.spectra, for_fitting=False
        )
        record = dict(patches.provenance)
        line = "--corners " + " ".join(f"{x:g},{y:g}" for x, y in record["corners"])
        if self.report:
            write_report(self.report, "Chart", line, patches.sections, overwrite=self.overwrite)
        return Message(line, record)
