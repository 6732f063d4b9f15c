"""`specflow sample`."""

from pathlib import Path
from typing import Any

import numpy as np

from specflow.commands.command import Command, Message, Outcome
from specflow.options import option
from specflow.sampling.gather import SampleOptions
from specflow.sampling.sample_file import check_table_target, write_samples

_CLASSES_SHOWN = 20


class Sample(SampleOptions, Command):
    """Write the samples that `train` would take, as a table.

    The table trains again with `train ESTIMATOR SAMPLES.csv --field NAME`, and its groups are held
    out whole. SAMPLES.csv.json keeps the bands' wavelengths and the stages that were run.
    """

    name = "sample"

    output: Path = option(..., "The table to write.", short="-o", metavar="SAMPLES.csv")
    overwrite: bool = option(False, "Replace an existing table.")

    def run(self) -> Outcome:
        check_table_target(self.output, overwrite=self.overwrite, inputs=self.named_files())
        samples = self.gather()
        field = self.label_heading
        columns = write_samples(self.output, samples, field=field, overwrite=self.overwrite)
        figures: dict[str, Any] = {
            "output": str(self.output),
            "samples": len(samples),
            "columns": columns,
        }
        lines = [
            f"Wrote {self.output}: {len(samples):,} samples of {samples.values.shape[1]} bands"
        ]
        if samples.groups is not None:
            figures["groups"] = len(np.unique(samples.groups))
            lines[0] += f", in {figures['groups']:,} groups"
        if samples.labels is not None:
            counts = np.bincount(samples.class_indices).tolist()
            classes = dict(zip((each.label for each in samples.classes), counts, strict=True))
            figures |= {"field": field, "classes": classes}
            lines += [f"  {field} {label}: {n:,}" for label, n in classes.items()][:_CLASSES_SHOWN]
            if len(classes) > _CLASSES_SHOWN:
                lines.append(f"  and {len(classes) - _CLASSES_SHOWN:,} more classes")
        return Message("\n".join(lines), figures)
