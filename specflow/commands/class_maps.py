"""What a classifier makes of whole scenes: a picture for a report, and the area of each class."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from specflow.api.raster import Raster
from specflow.api.scenes import Scene
from specflow.arrays import Array
from specflow.errors import InputError
from specflow.learning.compatibility import band_order
from specflow.learning.images import Image
from specflow.learning.samples import Samples
from specflow.learning.trained import TrainedModel
from specflow.raster.crs import reproject
from specflow.raster.preview import preview_bands, preview_pixels
from specflow.raster.spec import RasterSpec
from specflow.raster.window import Window
from specflow.report.sections import Plot, Section
from specflow.threads import parallel_map
from specflow.validation.class_report import class_legend
from specflow.vector.coverage import to_map, to_pixels
from specflow.vector.placing import pixel_areas

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WINDOW_VALUES = 2**23
_LONGEST_SIDE = 800


def _model_inputs(model: TrainedModel, raster: Raster, block: Array) -> Array:
    """The values of the model's bands in a block of stored values."""
    return raster.spec.decode(block)[band_order(model.inputs, raster.spec.signature, trust=True)]


def _classify(model: TrainedModel, raster: Raster, window: Window) -> Array:
    """The class indices (y, x) of a window; -1 for nodata."""
    values = _model_inputs(model, raster, raster.read(window))
    valid, indices = model.can_predict(values), np.full(window.shape, -1)
    if model.sees_neighbours:
        image = Image(raster.prepare(), band_order(model.inputs, raster.spec.signature, trust=True))
        rows, columns = np.nonzero(valid)
        indices[valid] = model.predict_at(image, rows + window.top, columns + window.left)[0]
    else:
        indices[valid] = model.predict_pixels(values[:, valid], dtype=np.int32)[0]
    return indices


def _is_mapped_at(model: TrainedModel, raster: Raster, points: Array, spec: RasterSpec) -> Array:
    """Whether `raster` has a valid pixel under each of `points` (n, 2) on the map of `spec`."""
    own, found = raster.spec, np.zeros(len(points), bool)
    if not (own.transform and spec.transform):
        return found
    places = np.floor(to_pixels(reproject(points, spec.crs, own.crs), own))
    if (inside := ((places >= 0) & (places < (own.width, own.height))).all(axis=1)).any():
        columns, rows = places[inside].astype(int).T
        top, left = int(rows.min()), int(columns.min())
        block = raster.read(Window(top, left, int(np.ptp(rows)) + 1, int(np.ptp(columns)) + 1))
        values = _model_inputs(model, raster, block[:, rows - top, columns - left])
        found[inside] = np.isfinite(values).all(axis=0)
    return found


def mapped_areas(
    model: TrainedModel, rasters: Raster | Sequence[Raster], *, trust_input: bool = False
) -> dict[str, float]:
    """The area that a classifier gives each class: hectares, or pixels where there is no CRS.

    A place in several rasters counts once, with its class in the first that has data there.
    """
    scenes, classes = [rasters] if isinstance(rasters, Raster) else rasters, model.output.classes
    if not classes:
        raise InputError(f"a {model.name} model maps no classes, so it has no areas")
    for scene in scenes:
        band_order(model.inputs, scene.spec.signature, trust=trust_input)
    if len({bool(scene.spec.crs and scene.spec.transform) for scene in scenes}) > 1:
        raise InputError("only some of the scenes are georeferenced, so their areas do not add up")

    def areas(raster: Raster, earlier: Sequence[Raster], window: Window) -> Array:
        indices, spec = _classify(model, raster, window), raster.spec
        mapped = indices[indices >= 0]
        sizes = np.repeat(pixel_areas(spec, window), (indices >= 0).sum(axis=1))
        if earlier:
            corner = window.left, window.top
            points = to_map(np.argwhere(indices >= 0)[:, ::-1] + corner + 0.5, spec)
            for other in earlier:
                is_new = ~_is_mapped_at(model, other, points, spec)
                mapped, sizes, points = mapped[is_new], sizes[is_new], points[is_new]
        return np.bincount(mapped, sizes, minlength=len(classes))

    total = np.zeros(len(classes))
    for number, raster in enumerate(scenes):
        side = min(math.isqrt(_WINDOW_VALUES // len(raster.spec.bands)), 512)
        raster.prepare()  # first passes run once, before the threads start
        windows = raster.spec.window.split((side, side))
        total += sum(parallel_map(partial(areas, raster, scenes[:number]), windows))
    return {each.label: float(area) for each, area in zip(classes, total, strict=True)}


def _preview_window(raster: Raster, samples: Samples) -> Window:
    """The whole scene if it is small, and otherwise the part about its most central sample."""
    spec = raster.spec
    size, centre = np.array([spec.width, spec.height]), np.array([spec.width, spec.height]) / 2
    if samples.positions is not None:
        places = to_pixels(samples.positions, spec)
        if len(places := places[((places >= 0) & (places < size)).all(axis=1)]):
            centre = places[np.abs(places - np.median(places, axis=0)).sum(axis=1).argmin()]
    shown = np.minimum(size, min(math.isqrt(_WINDOW_VALUES // len(spec.bands)), _LONGEST_SIDE))
    left, top = np.clip(centre - shown / 2, 0, size - shown).astype(int).tolist()
    return Window(top, left, int(shown[1]), int(shown[0]))


def with_preview(samples: Samples, model: TrainedModel, scene: Scene) -> Samples:
    """`samples` with a report section that shows a scene beside its classes."""
    raster, classes = scene.open(), model.output.classes
    spec, window = raster.spec, _preview_window(raster, samples)

    def draw(figure: Figure) -> None:
        block = raster.read(window)
        colours = np.array([*((*each.colour, 255) for each in classes), (0, 0, 0, 0)], np.uint8)
        image = preview_pixels(spec, block[preview_bands(spec)])
        pictures = image, colours[_classify(model, raster, window)]
        for axes, picture in zip(figure.subplots(1, 2), pictures, strict=True):
            axes.imshow(picture, interpolation="nearest")
            axes.set_axis_off()
        class_legend(figure, classes)

    part = "" if window == spec.window else f", {window},"
    caption = f"The scene {scene.name}{part} and the classes of its pixels. Nodata is blank."
    if model.inputs.object_means:
        caption += " The model learned from means, so it suits specflow label, not a map."
    height = np.clip(3.8 * window.height / window.width, min(0.22 * len(classes) + 0.5, 4.5), 6)
    section = Section("Map", [Plot(draw, caption, (9, float(height)))])
    return samples.replace(sections=(section, *samples.sections))
