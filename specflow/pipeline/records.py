"""What a raster's history says of a planned stage."""

import dataclasses

import numpy as np

from specflow.identity import digest, file_stamp
from specflow.pipeline.stage import FirstPass, Stage, Step
from specflow.raster.metadata import StageRecord
from specflow.raster.source import ArraySource, Source
from specflow.raster.spec import RasterSpec


def record_of(stage: Stage, given: RasterSpec, step: Step, source: Source) -> StageRecord:
    """The stage's own record, with what its plan shows. `given` is its input, from `source`."""
    before, after = given.band_labels, step.spec.band_labels
    can_only_mask = step.neutral and not step.reads and before == after
    defines_values = isinstance(step.apply, FirstPass) and not step.apply.per_capture
    keeps_bands = after[: len(before)] == before
    return dataclasses.replace(
        stage.record(neutral=step.neutral),
        mask_key=stage.record().key if can_only_mask else None,
        uses_neighbours=bool(step.halo),
        fitted_to=_image_key(source, given) if defines_values and not step.neutral else None,
        added_bands=after[len(before) :] if keeps_bands else (),
    )


def _image_key(source: Source, given: RasterSpec) -> str:
    """A hash of the pixels that reach a stage: their origin, and every stage so far."""
    origin: object
    if source.files:
        origin = [file_stamp(path) for path in source.files] + list(source.opened_with)
    elif isinstance(source, ArraySource) and isinstance(source.array, np.ndarray):
        origin = source.array
    else:
        origin = source.fingerprint()
    return digest(origin, given.shape, [str(record) for record in given.history or ()])[:16]
