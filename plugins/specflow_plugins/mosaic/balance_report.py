"""The report of `balance`: each seam before and after, and the scenes laid side by side."""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import specflow as sf
from specflow.raster import preview_bands
from specflow.report import DataTable, Facts, Plot, Section, write_report
from specflow_plugins.mosaic.balance_fit import Balanced, Block
from specflow_plugins.mosaic.seams import mean_disagreements, part

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PICTURE_SIDE = 1000


def write_seam_report(
    path: Path,
    block: Block,
    found: Balanced,
    unseen: Sequence[float],
    scenes: sf.Scenes,
    spec: sf.RasterSpec,
) -> None:
    names = [*scenes.names, *["the reference"] * block.count]
    balanced = found.applied(block.images)
    before, after = (mean_disagreements(block.seams, each) for each in (block.images, balanced))
    seams = [
        (f"{names[seam.first]} and {names[seam.second]}", *map(_percent, figures))
        for seam, *figures in zip(block.seams, before, after, unseen, strict=True)
    ]
    is_between_scenes = [seam.second < block.count for seam in block.seams]
    between = np.ma.masked_invalid([before, after, unseen])[:, is_between_scenes]
    means = map(_percent, between.mean(axis=1).filled(np.nan))
    facts = dict(zip(("Before", "After", "Held out"), means, strict=True))
    fitted = {
        "Offsets": any(dark.any() for dark in found.darks),
        "Gains vary within scenes": found.gains[0][0].size > 1,
    }
    gains = [
        (name, *(f"{gain:.3f}" for gain in np.median(gains, axis=(1, 2))))
        for name, gains in zip(scenes.names, found.gains, strict=True)
    ]

    def draw(figure: "Figure") -> None:
        bands = list(preview_bands(spec))
        pictures = [_laid_out(block, each, bands) for each in (block.images, balanced)]
        for axes, title, picture in zip(figure.subplots(1, 2), facts, pictures, strict=False):
            # With a reference the unit changes, so each picture needs a stretch of its own.
            white = np.nanpercentile(picture if block.has_reference else pictures, 99)
            shown = np.clip(picture / white, 0, 1)
            axes.imshow(np.nan_to_num(shown, nan=1) * np.ones(3))
            axes.set(title=title)
            axes.set_axis_off()

    caption = "Each scene is laid over the ones before it, with no blending to hide a seam."
    measure = (
        "Disagreement is the difference of two scenes' local means over their average, in all "
        "bands. It is held out where a trial fit of the same form did not see the ground."
    )
    sections = [
        Section(
            "Disagreement between scenes", [measure, Facts(facts), Plot(draw, caption, (9, 4.5))]
        ),
        Section("Seams", [DataTable(("Seam", *facts), seams)]),
        Section("Gains", [Facts(fitted), DataTable(("Scene", *spec.band_labels), gains)]),
    ]
    lead = f"{block.count} scenes, with {sum(is_between_scenes)} seams between them."
    write_report(path, "Balance", lead, sections, overwrite=scenes.overwrite)


def _percent(share: float) -> str:
    return "-" if np.isnan(share) else f"{share:.1%}"


def _laid_out(block: Block, images: Sequence[sf.Array], bands: list[int]) -> sf.Array:
    """The scenes in one picture (y, x, bands), thinned to a size that a page can show."""
    whole = reduce(sf.Window.union, block.windows)
    step = 1 + max(whole.shape) // _PICTURE_SIDE
    picture = np.full((len(bands), *(side // step + 1 for side in whole.shape)), np.nan)
    for image, window in zip(images[: block.count], block.windows, strict=False):
        top, left, *_ = window.within(whole)
        thinned = image[bands, ::step, ::step]
        target = part(picture, sf.Window(top // step, left // step, *thinned.shape[1:]))
        np.copyto(target, thinned, where=np.isfinite(thinned))
    return np.moveaxis(picture, 0, -1)
