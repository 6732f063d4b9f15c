"""`specflow audit`."""

import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator

import specflow as sf
from specflow.charts import ChartGrid, measure_patches, sample_patches
from specflow.colour import (
    STANDARDS,
    ColourPairs,
    ColourTable,
    StandardName,
    xyz_to_lab,
    xyz_weights,
)
from specflow.raster import Viewing
from specflow.report import write_report
from specflow_plugins.artwork.audit_measures import bit_depth, colour_space, misregistration
from specflow_plugins.artwork.audit_result import AuditResult
from specflow_plugins.artwork.find_chart import ChartCommand
from specflow_plugins.artwork.render import Render, SpaceInput

_GREY = 5  # chroma: the white of a ColorChecker has up to 3, and its palest colour 20
_EDGES = 5  # the lightest greys, at which the channels are compared

_Level = Annotated[Literal["4", "3", "2", "A", "B", "C"], BeforeValidator(lambda v: str(v).upper())]


class Audit(ChartCommand):
    """Grade a finished image, by the chart in it, against FADGI or ISO 19264-1.

    It measures colour, tone, white balance, noise and the registration of the channels, and reads
    the resolution, bit depth and colour space. It lists what else a rating needs.
    """

    name = "audit"

    standard: StandardName = sf.option("fadgi-2023", "The standard, and its edition.")
    level: _Level | None = sf.option(
        None,
        "The stars, or ISO's level, that the image must meet, or the exit status is 1. Without it "
        "the strictest level is shown, and the status is 0.",
    )
    input_space: SpaceInput | None = sf.option(None, "The space of RGB that has no ICC profile.")
    output: Path | None = sf.option(
        None, "Also write each patch's figures.", short="-o", metavar="PATCHES.csv"
    )

    def run(self) -> AuditResult:
        level = self._level()
        if self.output and (self.output.suffix.lower() != ".csv" or self.output == self.report):
            raise sf.OptionError("--output is a .csv table of the patches; --report is the HTML")
        image = self.open_image(self.output, self.report)
        lab = self._as_lab(image)
        patches = sample_patches(image, self, self.spectra, for_fitting=False)
        assert self.chart and lab.spec.viewing and patches.cells is not None  # noqa: PT018
        grid = ChartGrid(*self.chart, np.array(patches.provenance["corners"]))
        found = measure_patches(lab, grid, self.patch_fraction)
        used = patches.cells[:, 0] + grid.columns * patches.cells[:, 1]
        truth = self._reference_lab(patches, lab.spec.viewing)
        colours = ColourPairs(lab.spec.viewing, truth, found.means[used])
        noise, is_grey = np.sqrt(found.variances[used, 0]), np.hypot(*truth[:, 1:].T) < _GREY
        lightest = patches.cells[is_grey][np.argsort(-truth[is_grey, 0])[:_EDGES]]
        is_rgb = len(image.spec.bands) == 3 and image.spec.quantity not in ("lab", "xyz")
        measured = {
            **{f"de2000_{name}": value for name, value in colours.figures()["de2000"].items()},
            **_of_greys((colours.predicted - truth)[is_grey], noise[is_grey]),
            "misregistration": misregistration(image, grid, lightest) if is_rgb else None,
            **_of_file(image.spec),
        }
        standard, date = STANDARDS[self.standard], datetime.date.today().isoformat()
        result = AuditResult(
            standard, level, bool(self.level), measured, patches, colours, noise, is_grey, date
        )
        if self.output:
            sf.write_table(self.output, *result.patch_table(), overwrite=self.overwrite)
        if self.report:
            title = f"Audit of {', '.join(patches.provenance['image']) or 'an image'}"
            write_report(
                self.report, title, result.verdict, result.sections(), overwrite=self.overwrite
            )
        return result

    def _level(self) -> int:
        standard = STANDARDS[self.standard]
        marks = [min(title.split(), key=len) for title in standard.levels]
        if self.level not in (None, *marks):
            raise sf.OptionError(f"--level is one of {', '.join(marks)} for {standard.title}")
        return marks.index(self.level) if self.level else 0

    def _as_lab(self, image: sf.Raster) -> sf.Raster:
        spec = image.spec
        if len(spec.bands) < 3:
            raise sf.InputError("audit grades images in colour, and this one is grey")
        is_colour = spec.icc_profile or self.input_space or spec.quantity in ("lab", "xyz")
        if len(spec.bands) == 3 and not is_colour:
            raise sf.InputError(
                "audit: the image has no ICC profile, so its colours are not defined; give "
                "--input-space srgb or the like, or for a camera's values put `! predict` and "
                "`! render` last"
            )
        return image.pipe(Render(space="lab", input_space=self.input_space))

    def _reference_lab(self, patches: sf.Samples, viewing: Viewing) -> sf.Array:
        """The reference under the light that the image's colours are for."""
        reference, values = self.spectra, np.asarray(patches.targets)
        if isinstance(reference, ColourTable):
            own = reference.viewing
        else:
            weights, own = xyz_weights(reference.wavelengths, viewing.illuminant, viewing.observer)
            values = values @ weights.T
        if (own.illuminant, own.observer) != (viewing.illuminant, viewing.observer):
            raise sf.InputError(
                f"the image's colours are for {viewing.illuminant} and the {viewing.observer}° "
                f"observer, and the reference's for {own.illuminant} and {own.observer}°; export "
                "the reference for the former, or with its spectra"
            )
        return xyz_to_lab(values, own.white)


def _of_greys(errors: sf.Array, noise: sf.Array) -> dict[str, float | None]:
    each = {
        "lightness_error": np.abs(errors[:, 0]),
        "white_balance_error": np.hypot(*errors[:, 1:].T),
        "lightness_noise": noise,
    }
    return {name: float(values.max()) if len(values) else None for name, values in each.items()}


def _of_file(spec: sf.RasterSpec) -> dict[str, Any]:
    return {
        "ppi": round(min(spec.resolution), 1) if spec.resolution else None,
        "long_side": max(spec.height, spec.width),
        "bit_depth": bit_depth(spec),
        "colour_space": colour_space(spec),
    }
