"""The report of `stitch`: a drawing of the layout, and each seam's residual."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

import specflow as sf
from specflow.report import DataTable, Facts, Plot, Section
from specflow_plugins.artwork.layout import Layout
from specflow_plugins.artwork.reduced import Reduced

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WIDTH = 8  # inches
_MOST_LABELS = 80


def summary(layout: Layout) -> str:
    worst = max(layout.seams, key=lambda seam: seam.residual)
    typical = np.median([seam.residual for seam in layout.seams])
    one, other = (layout.names[index] for index in worst.frames)
    return (
        f"{len(layout.matched)} frames placed by {layout.motion} from {len(layout.seams)} seams, "
        f"which typically agree within {typical:.2f} pixel; the worst is {worst.residual:.2f}, "
        f"between {one} and {other}"
    )


def sections(layout: Layout, thumbnails: Sequence[Reduced]) -> list[Section]:
    names, parts = layout.names, []
    if layout.unmatched:
        fate = "Not placed" if layout.hint_error is None else "Placed by the hint alone"
        parts.append(Section(fate, [", ".join(names[index] for index in layout.unmatched)]))
    if not layout.seams:
        return parts
    shown = layout.matched if layout.hint_error is None else np.arange(len(names))
    width, height = np.ptp(layout.outlines()[shown].reshape(-1, 2), axis=0)
    plot = Plot(
        partial(_draw, layout, thumbnails, shown),
        "Each line joins two frames that share a seam, and its colour is that seam's residual.",
        (_WIDTH, float(np.clip(0.8 * _WIDTH * height / width, 2.5, 10))),
    )
    facts = Facts({"motion": layout.motion, "size": f"{width:.0f} x {height:.0f} pixels"})
    rows = [
        (" and ".join(names[index] for index in seam.frames), seam.ties, f"{seam.residual:.2f}")
        for seam in sorted(layout.seams, key=lambda seam: -seam.residual)
    ]
    caption = "The median distance that stays between each seam's tie points, the worst first."
    table = DataTable(("frames", "tie points", "residual in pixels"), rows, caption)
    return [*parts, Section("Layout", [facts, plot]), Section("Seams", [table])]


def _draw(layout: Layout, thumbnails: Sequence[Reduced], shown: sf.Array, figure: "Figure") -> None:
    from matplotlib.collections import LineCollection, PolyCollection
    from matplotlib.transforms import Affine2D

    axes, outlines = figure.subplots(), layout.outlines()
    centres, binning = outlines.mean(axis=1), max(int(np.sqrt(len(shown)) / 3), 1)
    pictures = [thumbnails[i].binned(binning)[0] for i in shown]
    low, high = np.nanpercentile(np.concatenate([p[::4, ::4].ravel() for p in pictures]), [1, 99])
    label = {"ha": "center", "va": "center", "size": 7, "bbox": {"fc": "white", "lw": 0, "pad": 1}}
    for index, picture in zip(shown, pictures, strict=True):
        width, height = layout.sizes[index]
        transform = Affine2D(layout.matrices[index]) + axes.transData
        extent = 0, width, height, 0
        axes.imshow(picture, "gray", vmin=low, vmax=high, extent=extent, transform=transform)
        if len(shown) <= _MOST_LABELS:
            axes.annotate(layout.names[index], centres[index], **label)  # type: ignore[arg-type]
    edges = ["red" if index in layout.unmatched else "deepskyblue" for index in shown]
    axes.add_collection(PolyCollection(list(outlines[shown]), fc="none", ec=edges, lw=0.6))
    seams = [seam for seam in layout.seams if seam.frames[0] in shown]
    residuals = [seam.residual for seam in seams]
    lines = LineCollection([centres[list(seam.frames)] for seam in seams], cmap="RdYlGn_r", lw=2.5)
    lines.set(array=residuals, clim=(0, max(1, *residuals)))
    figure.colorbar(axes.add_collection(lines), label="residual in pixels", shrink=0.7)
    left, top = outlines[shown].min(axis=(0, 1))
    right, bottom = outlines[shown].max(axis=(0, 1))
    axes.set(xlim=(left, right), ylim=(bottom, top))
