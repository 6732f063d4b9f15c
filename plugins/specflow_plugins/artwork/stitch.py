"""The `stitch` stage."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
from pydantic import FiniteFloat, model_validator

import specflow as sf
from specflow.engine import check_target
from specflow.errors import listed
from specflow.options import OutputFile
from specflow.report import write_report
from specflow_plugins.artwork.adjustment import Motion
from specflow_plugins.artwork.layout import Layout, completed_from, find_layout
from specflow_plugins.artwork.layout_report import sections, summary
from specflow_plugins.artwork.matrices import as_affine
from specflow_plugins.artwork.reduced import Reduced

_SMALLEST_SIDE = 64
_THUMBNAIL = 256  # pixels on the short side, or up to twice as many
_MOST_NAMED = 12


class Stitch(sf.SceneStage):
    """Find where overlapping frames or swaths lie, for `! merge` to join them.

    They may come in any order, and need about 10% of overlap, one scale, and the same way up to
    within about 6°. Only each frame's transform is set. A frame that cannot be placed is an error.
    --save and --load carry the layout to frames taken at the same stops, in the same order.
    """

    name = "stitch"

    motion: Motion | None = sf.option(
        None,
        "What may differ between frames: a shift; also rotation and scale; or also shear. By "
        "default the simplest that fits.",
    )
    grid: str | None = sf.option(
        None,
        "A hint: the frames come row by row, each from the same side or to and fro.",
        metavar="COLSxROWS",
        pattern=r"^[1-9]\d*[xX][1-9]\d*$",
    )
    x: FiniteFloat | None = sf.option(
        None, "A hint: the stage's position, in any unit. Write {column} of the --scenes table."
    )
    y: FiniteFloat | None = sf.option(None, "The same along the stage's other axis, if it has one.")
    trust_hint: bool = sf.option(False, "Put frames that match nothing where the hint says.")
    report: OutputFile = sf.option(
        None, "Draw the layout and list each seam's residual.", metavar="FILE.html"
    )

    @model_validator(mode="after")
    def _one_hint(self) -> Self:
        has_positions = (self.x, self.y) != (None, None)
        if self.grid and has_positions:
            raise ValueError("--grid and --x or --y are two hints; give one")
        if self.trust_hint and not (self.grid or has_positions):
            raise ValueError("--trust-hint needs --grid, or --x and --y")
        return self

    def plan_scenes(self, scenes: sf.Scenes, own: Sequence[Self]) -> list[sf.Step]:
        for name, frame in zip(scenes.names, scenes, strict=True):
            if frame.spec.crs:
                raise sf.InputError(f"stitch: {name} has a place on the map; leave out `! stitch`")
        if self.report and self.pass_files.load:
            raise sf.OptionError("stitch: --report is made with the layout, not with --load")
        layout = self.measure_now(scenes, partial(self._measure, self._hints(own)))
        steps = []
        for frame, matrix in zip(scenes, _matrices_for(scenes, layout), strict=True):
            placed = frame.spec.replace(transform=as_affine(matrix), gcps=None, rpcs=None)
            steps.append(sf.Step(placed, _unchanged, stored=True, neutral=True))
        return steps

    def _hints(self, own: Sequence[Self]) -> list[sf.Array]:
        """Each way in which the hint may be meant, as (frames, 2) positions."""
        if self.grid:
            columns, rows = map(int, self.grid.lower().split("x"))
            if columns * rows != len(own):
                raise sf.OptionError(
                    f"stitch: --grid {self.grid} is {columns * rows} frames, not {len(own)}"
                )
            row, column = np.divmod(np.arange(len(own)), columns)
            to_and_fro = np.where(row % 2, columns - 1 - column, column)
            return [np.column_stack([each, row]) for each in (column, to_and_fro)]
        if self.x is None and self.y is None:
            return []
        positions = np.array([(each.x or 0, each.y or 0) for each in own])
        if not np.ptp(positions, axis=0).any():
            raise sf.OptionError(
                "stitch: all frames have the same position; name the columns of a --scenes table, "
                "as in --x {x} --y {y}"
            )
        return [positions]

    def _measure(self, hints: Sequence[sf.Array], scenes: sf.Scenes) -> Layout:
        if self.report:
            files = [path for frame in scenes for path in frame.files]
            check_target(self.report, overwrite=scenes.overwrite, inputs=files)
        thumbnails = _thumbnails(scenes)
        layout = find_layout(scenes.names, thumbnails, hints, self.motion)
        if layout.unmatched and layout.seams and self.trust_hint:
            layout = completed_from(layout, hints)
        lead = summary(layout) if layout.seams else "no frames were joined"
        if self.report:
            parts = sections(layout, thumbnails)
            write_report(self.report, "Stitching", f"{lead}.", parts, overwrite=scenes.overwrite)
        if layout.unmatched:
            self._name_unmatched(layout)
        sf.notify(f"stitch: {lead}")
        return layout

    def _name_unmatched(self, layout: Layout) -> None:
        names = listed((layout.names[index] for index in layout.unmatched), _MOST_NAMED)
        if layout.hint_error is not None:
            sf.notify(
                f"stitch: {names} placed by the hint alone, which is {layout.hint_error:.1f} "
                "pixels off for the other frames"
            )
            return
        remedy = "Leave out or retake what is named"
        if self.trust_hint:
            remedy += "; the hint does not fit the frames that were placed, or they are too few"
        elif layout.seams:
            remedy += ", or add --trust-hint with --grid or with --x and --y"
        raise sf.InputError(
            f"stitch: cannot place {names} with confidence: the overlaps are blank, repeat "
            f"themselves, are under 10%, or show something else. {remedy}"
        )


def _unchanged(block: sf.Array, window: sf.Window) -> sf.Array:
    return block


def _thumbnails(scenes: sf.Scenes) -> list[Reduced]:
    """Each frame in grey, binned alike. Nothing else reads a whole frame."""
    sides = [min(frame.spec.window.shape) for frame in scenes]
    factor = max(int(np.median(sides)) // _THUMBNAIL, 1)
    if min(sides) < _SMALLEST_SIDE * factor:
        raise sf.InputError(
            f"stitch: {scenes.names[np.argmin(sides)]} is too small; these frames need "
            f"{_SMALLEST_SIDE * factor} pixels a side"
        )
    views = [Reduced(frame, factor, most_bands=1) for frame in scenes]
    loaded = scenes.map(Reduced.loaded, views, "reading frames")
    return [replace(view, pixels=each.pixels) for view, each in zip(views, loaded, strict=True)]


def _matrices_for(scenes: sf.Scenes, layout: Layout) -> list[sf.Array]:
    """Frames of a saved layout are known by their names, and other frames by their order."""
    if set(scenes.names) <= set(layout.names):
        order = list(map(layout.names.index, scenes.names))
    elif len(scenes) == len(layout.names):
        order = list(range(len(scenes)))
        for name, own in zip(scenes.names, layout.names, strict=True):
            if name != own and name in layout.names:
                raise sf.InputError(
                    f"stitch: {name} is in the layout, but here it comes in the place of {own}; "
                    "list the frames in the layout's order, or give them all the layout's names"
                )
    else:
        raise sf.InputError(
            f"stitch: the layout is of {len(layout.names)} frames, not {len(scenes)}; give one for "
            "each, in the same order, or leave out --load"
        )
    matrices = []
    for name, frame, index in zip(scenes.names, scenes, order, strict=True):
        across, down = layout.sizes[index] / frame.spec.window.shape[::-1]
        if abs(across / down - 1) > 0.01:
            raise sf.InputError(
                f"stitch: {name} has not the proportions of {layout.names[index]} in the layout; "
                "leave out --load, and `specflow register` the two mosaics"
            )
        matrices.append(layout.matrices[index] @ np.diag([across, down, 1]))
    if any(frame.shape[2] != layout.sizes[i, 0] for frame, i in zip(scenes, order, strict=True)):
        sf.notify("stitch: these frames have another size, and are taken to show the same field")
    return matrices
