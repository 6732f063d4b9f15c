"""A raster drawn with matplotlib."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from specflow.raster.preview import from_upright, preview_bands, preview_pixels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from specflow.api.raster import Raster

_LONGEST_SIDE = 1024
_MOST_IN_LEGEND = 30


def plot(raster: Raster, axes: Axes | None) -> Axes:
    from matplotlib import pyplot
    from matplotlib.patches import Patch
    from matplotlib.transforms import Affine2D

    axes = axes or pyplot.subplots(layout="constrained")[1]
    spec = raster.spec
    step = math.ceil(max(spec.window.shape) / _LONGEST_SIDE)
    block = raster[preview_bands(spec), ::step, ::step].read()
    extent = 0, block.shape[2] * step, block.shape[1] * step, 0
    if len(spec.bands) == 1 and not spec.classes:
        values = np.ma.masked_invalid(spec.decode(block)[0])
        low, high = np.percentile(values.compressed(), [2, 98]) if values.count() else (0, 1)
        image = axes.imshow(values, extent=extent, clim=(low, high) if low < high else None)
        axes.figure.colorbar(image, ax=axes, label=spec.band_labels[0])
    else:
        resampling = "nearest" if spec.classes else None
        image = axes.imshow(preview_pixels(spec, block), extent=extent, interpolation=resampling)
    if 0 < len(spec.classes) <= _MOST_IN_LEGEND:
        patches = [Patch(color=tuple(np.divide(each.colour, 255))) for each in spec.classes]
        labels = [each.label.replace("$", r"\$") for each in spec.classes]
        axes.legend(patches, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    to_map = spec.transform or ~from_upright(spec)
    image.set_transform(Affine2D(np.reshape(tuple(to_map), (3, 3))) + axes.transData)
    x, y = to_map @ tuple(spec.window.corners.T)
    is_upward = bool(spec.crs) or bool(spec.transform and to_map.determinant < 0)
    axes.set(xlim=(x.min(), x.max()), ylim=sorted([y.min(), y.max()], reverse=not is_upward))
    axes.locator_params(nbins=4)  # map coordinates are long
    axes.ticklabel_format(style="plain", useOffset=False)
    return axes
