"""The report's picture of where a chart was sampled."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from specflow.api.raster import Raster
from specflow.arrays import Array
from specflow.charts.grid import ChartGrid
from specflow.raster.preview import preview_bands, preview_pixels
from specflow.raster.window import Window
from specflow.report.sections import Plot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SIDE = 1000
_USED, _LEFT_OUT = "#00e5ff", "#ff3d00"


def _thinned(image: Raster, view: Window) -> Array:
    """A picture of `view`, from every n-th pixel."""
    spec, step = image.spec, math.ceil(max(view.shape) / _SIDE)
    if len(spec.bands) in (6, 9) and not spec.wavelengths:  # stacked RGB shots: show the first
        spec = spec.of_bands(range(3))
    rows, columns = slice(view.top, view.bottom, step), slice(view.left, view.right, step)
    return preview_pixels(spec, Raster(image.prepare())[preview_bands(spec), rows, columns].read())


def chart_picture(
    image: Raster, grid: ChartGrid, fraction: float, names: Sequence[str], used: Array
) -> Plot:
    """The image about the chart, with the corners and sampled areas. It is read when drawn."""
    around = Window.around(grid.corners)
    view = around.grow(max(around.shape) // 12 + 1).intersect(image.spec.window)

    def draw(figure: Figure) -> None:
        from matplotlib.patheffects import withStroke

        axes = figure.subplots()
        axes.imshow(_thinned(image, view), extent=(view.left, view.right, view.bottom, view.top))
        axes.autoscale(False)
        text: dict[str, Any] = {"ha": "center", "va": "center", "color": "white"}
        edged = [withStroke(linewidth=1.5, foreground="black")]
        size = min(8, 80 / max(grid.columns, grid.rows))
        for outline, name, is_used in zip(grid.outlines(fraction), names, used, strict=True):
            axes.fill(*outline.T, fill=False, color=_USED if is_used else _LEFT_OUT, linewidth=0.8)
            label = textwrap.fill(name, 10, max_lines=3, placeholder="…")
            axes.annotate(label, outline.mean(axis=0), size=size, path_effects=edged, **text)
        axes.fill(*grid.corners.T, fill=False, color="yellow", linewidth=0.8)
        for number, corner in enumerate(grid.corners, start=1):
            disc = {"boxstyle": "circle", "color": "black"}
            axes.annotate(str(number), corner, bbox=disc, annotation_clip=False, **text)

    caption = "The corners, in order, and the area sampled in each patch; red ones were left out."
    return Plot(draw, caption, (8, float(np.clip(8 * view.height / view.width, 2.5, 8))))
