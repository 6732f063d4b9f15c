"""Chooses how to sample from the kind of truth that was given."""

from typing import Any

from specflow.api.scenes import SceneOptions
from specflow.errors import OptionError
from specflow.learning.samples import Samples
from specflow.sampling.labels import LabelOptions, sample_labels
from specflow.sampling.rows import RowOptions, is_table, sample_rows


class SampleOptions(SceneOptions, LabelOptions, RowOptions):
    """The inputs, their stages and their truth."""

    def gather(self) -> Samples:
        if self.labels is not None and self.spectra is not None:
            raise OptionError("--labels and --spectra are two kinds of truth; give one")
        tables = [each for each in self.inputs if is_table(each)]
        if tables and len(tables) < len(self.inputs):
            raise OptionError(f"{tables[0]} is a table and other inputs are images; give one kind")
        if tables or (not self.inputs and self.spectra is not None):
            if self.labels is not None:
                raise OptionError("--labels is for images; name a table's classes with --field")
            return sample_rows(self, self, self.field)
        if self.labels is not None:
            return sample_labels(self.list_scenes(), self)
        raise OptionError(
            "there is no truth for the image; give --labels, or --spectra and --chart"
        )


def sample(inputs: Any, **options: Any) -> Samples:
    """Take samples from files or a `Raster`, with the options of `specflow sample`."""
    return SampleOptions(inputs=inputs, **options).gather()
