"""Chooses how to sample from the kind of truth that was given."""

from pathlib import Path
from typing import Any

from specflow.api.scenes import SceneOptions
from specflow.charts.sampling import ChartOptions, sample_chart
from specflow.errors import OptionError
from specflow.identity import files_in
from specflow.learning.samples import Samples
from specflow.options import Options, flag
from specflow.sampling.rows import RowOptions, is_table, sample_rows
from specflow.sampling.sample_file import check_table_target, write_samples
from specflow.vector.labels import LabelOptions, sample_labels


class SampleOptions(SceneOptions, LabelOptions, RowOptions, ChartOptions):
    """The inputs, their stages and their truth."""

    def gather(self) -> Samples:
        if self.spectra is not None and (self.labels is not None or self.field is not None):
            raise OptionError("--spectra and --labels or --field are two kinds of truth; give one")
        tables = [each for each in self.inputs if is_table(each)]
        if tables and len(tables) < len(self.inputs):
            raise OptionError(f"{tables[0]} is a table and other inputs are images; give one kind")
        if tables or (not self.inputs and self.spectra is not None):
            if self.labels is not None:
                raise OptionError("--labels is for images; name a table's classes with --field")
            self._refuse(ChartOptions, "the rows of a table; name the chart's image as the input")
            return self.with_legend(sample_rows(self, self, self.field))
        if self.labels is not None:
            self._refuse(ChartOptions, "--labels")
            self._refuse(RowOptions, "--labels")
            return sample_labels(self.list_scenes(), self)
        if self.spectra is not None:
            self._refuse(LabelOptions, "a chart")
            if self.illuminant:
                raise OptionError(
                    "--illuminant simulates responses, and a chart was shot; name the light that "
                    "colours are for with --viewing-illuminant"
                )
            self._refuse(RowOptions, "a chart", but="spectra")
            return sample_chart(self.list_scenes(), self, self.spectra)
        if self.chart or self.corners:
            raise OptionError("a chart needs its reference spectra; give --spectra FILE")
        raise OptionError(
            "there is no truth for the image; give --labels, or --spectra, --chart and --corners"
        )

    @property
    def label_heading(self) -> str:
        """The heading of the labels in a written table."""
        return self.field if self.field and not self.field.isdecimal() else "class"

    def _refuse(self, kind: type[Options], truth: str, but: str = "") -> None:
        """Refuse the options of another kind of truth, which would have no effect."""
        for name, value in sorted(self.values_for(kind).items()):
            if name != but and value is not None:
                raise OptionError(f"{flag(name)} does not go with {truth}")


def sample(
    inputs: Any = (), *, output: str | Path | None = None, overwrite: bool = False, **options: Any
) -> Samples:
    """Take samples from files or a `Raster`, with the options of `specflow sample`.

    With `output` they are also written as a table.
    """
    chosen = SampleOptions(inputs=inputs, **options)
    if output is None:
        return chosen.gather()
    target, named = Path(output).expanduser(), files_in([value for _, value in chosen])
    check_table_target(target, overwrite=overwrite, inputs=named)
    samples = chosen.gather()
    write_samples(target, samples, field=chosen.label_heading, overwrite=overwrite)
    return samples
