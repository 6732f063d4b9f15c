"""Samples from labels on the image's grid."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from specflow.api.opening import open_raster
from specflow.api.raster import Raster
from specflow.api.scenes import Scene
from specflow.errors import InputError
from specflow.learning.samples import Samples
from specflow.options import InputFile, Options, option
from specflow.raster.stack import grid_difference
from specflow.sampling.legend import with_legend


class LabelOptions(Options):
    """Classes as truth."""

    labels: Path | Raster | None = option(None, "A label raster.", metavar="FILE")
    field: str | None = option(None, "The column that holds the classes.", metavar="NAME")
    group_by: str | None = option(
        None, "A column, such as the plot, whose samples are held out together.", metavar="FIELD"
    )
    classes: InputFile | None = option(
        None, "A table of each class's value, name and colour (#rrggbb).", metavar="FILE.csv"
    )

    def with_legend(self, samples: Samples) -> Samples:
        """`samples` with the values, names and colours of `--classes`."""
        return with_legend(samples, self.classes) if self.classes else samples


def sample_labels(scenes: Sequence[Scene], options: LabelOptions) -> Samples:
    assert options.labels is not None
    labels = options.labels if isinstance(options.labels, Raster) else open_raster(options.labels)
    parts = []
    for scene in scenes:
        image = scene.open()
        if difference := grid_difference(image.spec, labels.spec):
            raise InputError(f"the image and the labels are on different grids: {difference}")
        for window in image.spec.window.split((512, 512)):
            truth = labels.read(window, decode=True)[0]
            if np.isfinite(truth).any():
                block = image.read(window, decode=True)
                valid = np.isfinite(truth) & np.isfinite(block).all(axis=0)
                if valid.any():
                    parts.append(
                        Samples(
                            values=block[:, valid].T,
                            signature=image.spec.signature,
                            labels=truth[valid],
                            legend=labels.spec.classes,
                        )
                    )
    if not parts:
        raise InputError("no label lies on a valid pixel")
    return Samples.join(parts).replace(files=image.files + labels.files)
