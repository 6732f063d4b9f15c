"""`specflow register`."""

from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator

import specflow as sf
from specflow.commands import StageOptions
from specflow.engine import check_target
from specflow.tables import read_table
from specflow_plugins.artwork.adjustment import Motion
from specflow_plugins.artwork.alignment import Alignment, Exposure, Place, content_of
from specflow_plugins.artwork.matrices import between_centres, moved, scale_of
from specflow_plugins.artwork.motion import SMALLEST_SIDE, Fit, find_motion, refine_motion
from specflow_plugins.artwork.ties import similarity_through

_NOTABLE, _USELESS = 0.33, 1.5  # pixels; FADGI's four stars want channels within the first

Rasters = Annotated[
    tuple[sf.RasterInput, ...],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else (value,)),
]


class Register(StageOptions, sf.Command):
    """Find the sub-pixel transform from the first exposure to each of the others.

    The images may be of any size, and differ in scale, in extent and by quarter turns, as a master
    and an infrared image do. `! align` applies the result.
    Stages after `!` are run on each exposure first.
    """

    name = "register"

    reference: sf.RasterInput = sf.option(
        ..., "The exposure that stays in place.", positional=True, metavar="REFERENCE"
    )
    others: Rasters = sf.option(..., "The other exposures.", positional=True, metavar="OTHER...")
    output: Path | None = sf.option(
        None, "The transform file to write.", short="-o", metavar="FILE.json"
    )
    motion: Motion | None = sf.option(
        None,
        "What may differ: a shift; also rotation and scale; or also shear. By default similarity, "
        "unless affine fits far better.",
    )
    ties: sf.InputFile | None = sf.option(
        None,
        "Places to start from, where none are found: a table with x and y in REFERENCE and then "
        "in OTHER, in pixels. Two rows allow any turn; three also a mirror image or oblong pixels.",
        metavar="FILE.csv",
    )
    overwrite: bool = sf.option(False, "Replace an existing output.")

    def run(self) -> Alignment:
        images = [self.piped(image) for image in (self.reference, *self.others)]
        if self.output:
            inputs = [*self.named_files(), *(path for image in images for path in image.files)]
            check_target(self.output, overwrite=self.overwrite, inputs=inputs)
        first, *others = map(_described, images, _names(images))
        exposures = [first]
        for image, exposure in zip(images[1:], others, strict=True):
            fit = self._fit(images[0], image)
            if fit is None:
                raise sf.InputError(
                    f"cannot register {exposure.name} to {first.name}: their details do not line "
                    "up; if they show one flat scene, give a few places in both with --ties"
                )
            if fit.tiles and fit.residual > _NOTABLE:
                sf.notify(
                    f"parts of {exposure.name} stay about {fit.residual:.1f} pixels off, as with "
                    "parallax or another lens; expect colour fringes"
                )
            found = fit._asdict() | {"matrix": between_centres(fit.matrix)[:2].tolist()}
            exposures.append(Exposure(**(dict(exposure) | found)))
        alignment = Alignment(tuple(exposures))
        return alignment.save(self.output, overwrite=self.overwrite) if self.output else alignment

    def _fit(self, reference: sf.Raster, other: sf.Raster) -> Fit | None:
        if not self.ties:
            fit = find_motion(reference, other, self.motion)
            return fit if fit and fit.residual <= _USELESS else None
        if len(self.others) > 1:
            raise sf.OptionError("--ties is for two images; register the others one at a time")
        by_hand = _through_points(self.ties, reference.spec, other.spec)
        fit = refine_motion(reference, other, by_hand.matrix, self.motion)
        if fit and fit.residual <= _USELESS:
            return fit
        sf.notify("the images' details do not line up, so the transform is from --ties alone")
        return by_hand


def _through_points(path: Path, reference: sf.RasterSpec, other: sf.RasterSpec) -> Fit:
    """The similarity through a table's tie points, or the affine transform if they need it."""
    table = read_table(path)
    columns = [column for column in range(table.width) if table.holds_numbers(column)]
    columns = columns[1:] if len(columns) == 5 else columns  # the first numbers the points
    if len(columns) != 4 or len(table) < 2:
        raise sf.InputError(
            f"{path} needs two rows or more of four numbers: x and y in the reference, then in "
            "the other image"
        )
    here, there = np.hsplit(table.numbers(columns), 2)
    for points, spec in ((here, reference), (there, other)):
        is_inside = ((points >= 0) & (points <= (spec.width, spec.height))).all()
        if not is_inside or len(np.unique(points, axis=0)) < len(points):
            raise sf.InputError(
                f"{path}: the points must differ, and lie within {reference.width} x "
                f"{reference.height} in the first two columns and {other.width} x {other.height} "
                "in the last two"
            )
    matrix = similarity_through(here @ (1, 1j), there @ (1, 1j))
    tolerance = 2 + 0.01 * np.ptp(there, axis=0).max()
    if np.abs(moved(matrix, here) - there).max() > tolerance:
        matrix[:2] = np.linalg.lstsq(np.column_stack([here, np.ones(len(here))]), there)[0].T
    gaps = np.linalg.norm(moved(matrix, here) - there, axis=1)
    if gaps.max() > 2 * tolerance or np.linalg.cond(matrix[:2, :2]) > 20:
        raise sf.InputError(f"{path}: no flat transform fits these points; check each of them")
    return Fit(matrix, float(np.median(gaps)) / max(scale_of(matrix), 1), tiles=0)


def _names(images: list[sf.Raster]) -> list[str]:
    """The files' names, with their folders if that is what tells them apart."""
    paths = [
        image.files[0] if image.files else Path(f"exposure {number}")
        for number, image in enumerate(images, start=1)
    ]
    kept = 1 if len({path.name for path in paths}) == len(paths) else 2
    return ["/".join(path.parts[-kept:]) for path in paths]


def _described(image: sf.Raster, name: str) -> Exposure:
    spec = image.spec
    if min(spec.window.shape) < SMALLEST_SIDE:
        raise sf.InputError(
            f"{name} is too small to register; it needs {SMALLEST_SIDE} pixels a side"
        )
    place = Place.of(spec)
    size, content = (spec.width, spec.height), next(map(content_of, spec.paths), None)
    return Exposure(name=name, bands=len(spec.bands), size=size, place=place, content=content)
