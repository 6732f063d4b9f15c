"""`specflow register`."""

from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator

import specflow as sf
from specflow.commands import StageOptions
from specflow.engine import check_target
from specflow_plugins.artwork.alignment import Alignment, Exposure
from specflow_plugins.artwork.motion import SMALLEST_SIDE, Motion, find_motion

_NOTABLE, _USELESS = 0.33, 1.5  # pixels; FADGI's four stars want channels within the first

Rasters = Annotated[
    tuple[sf.RasterInput, ...],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else (value,)),
]


class Register(StageOptions, sf.Command):
    """Find the sub-pixel transform from the first exposure to each of the others.

    Only small tiles are read, so the images may be of any size. `! align` applies the result.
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
    overwrite: bool = sf.option(False, "Replace an existing output.")

    def run(self) -> Alignment:
        images = [self.piped(image) for image in (self.reference, *self.others)]
        if self.output:
            inputs = [*self.named_files(), *(path for image in images for path in image.files)]
            check_target(self.output, overwrite=self.overwrite, inputs=inputs)
        first, *others = map(_described, images, _names(images))
        exposures = [first]
        for image, exposure in zip(images[1:], others, strict=True):
            fit = find_motion(images[0], image, self.motion)
            if fit is None or fit.residual > _USELESS:
                raise sf.InputError(
                    f"cannot register {exposure.name} to {first.name}: their details do not line "
                    "up; they must show one flat scene, at nearly the same angle and scale"
                )
            if fit.residual > _NOTABLE:
                sf.notify(
                    f"parts of {exposure.name} stay about {fit.residual:.1f} pixels off, as with "
                    "parallax or another lens; expect colour fringes"
                )
            found = fit._asdict() | {"matrix": fit.matrix.tolist()}
            exposures.append(Exposure(**(dict(exposure) | found)))
        alignment = Alignment(tuple(exposures))
        return alignment.save(self.output, overwrite=self.overwrite) if self.output else alignment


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
    return Exposure(name=name, bands=len(spec.bands), size=(spec.width, spec.height))
