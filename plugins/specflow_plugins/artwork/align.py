"""The `align` stage."""

from functools import reduce
from itertools import accumulate

import numpy as np

import specflow as sf
from specflow.raster import Placement, Resampler
from specflow_plugins.artwork.alignment import AlignmentInput, Exposure, Place
from specflow_plugins.artwork.matrices import as_affine, between_centres

_PLACE_BYTES = 17  # two coordinates and a flag for each pixel


class Align(sf.Stage):
    """Move exposures onto the first one, by the transform that `specflow register` found.

    The input is all the exposures, with --stack and in the same order; or, of two, the second
    alone, which may have another size and scale. Pixels that an exposure does not cover are nodata.
    """

    name = "align"

    transform: AlignmentInput = sf.option(
        ..., "The file that `specflow register` wrote.", metavar="FILE.json", per_capture=True
    )

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        spec.require_values(self.name)
        if self.transform.files:
            spec.refuse_repeat(self.record())
        exposures = self._exposures(spec)
        output = self._on_reference(spec.decoded(), exposures[0])
        self._check_order(spec, exposures)
        matrices = [between_centres(np.vstack([e.matrix, (0, 0, 1)]), -0.5) for e in exposures]
        placements = [Placement.of(as_affine(matrix)) for matrix in matrices]
        resamplers = [
            Resampler.of(each, spec.window, "cubic", output.window) for each in placements
        ]
        splits = list(accumulate(each.bands for each in exposures))[:-1]

        def reads(window: sf.Window) -> sf.Window:
            needed = [each.needs(window) for each in resamplers]
            some = [each for each in needed if each.pixels] or [sf.Window(0, 0, 1, 1)]
            return reduce(sf.Window.union, some)

        def apply(block: sf.Array, window: sf.Window) -> sf.Array:
            covered, moved = reads(window), []
            for bands, resampler in zip(np.split(block, splits), resamplers, strict=True):
                inner = resampler.needs(window).within(covered)
                part = bands[:, inner.rows, inner.columns]
                moved.append(resampler.apply(part, window, level=spec.held_level))
            return np.concatenate(moved)

        if placements[0].shift != (0, 0):  # the pixels that these describe have moved
            output = output.replace(gcps=None, rpcs=None)
        scratch = output.pixel_bytes + _PLACE_BYTES
        return sf.Step(output, apply, reads=reads, scratch=scratch)

    def _on_reference(self, spec: sf.RasterSpec, given: Exposure) -> sf.RasterSpec:
        reference = self.transform.exposures[0]
        if reference.size == given.size and Place.of(spec) != given.place:
            return spec  # another shot by the same cameras, which has a place of its own
        place = dict(reference.place)
        if place["transform"]:
            place["transform"] = as_affine(np.reshape(place["transform"], (2, 3)))
        return spec.replace(width=reference.size[0], height=reference.size[1], **place)

    def _check_order(self, spec: sf.RasterSpec, expected: tuple[Exposure, ...]) -> None:
        """Other shots may use the transform, but the registered files must keep their places."""
        names = [each.name for each in self.transform.exposures]
        given = list(filter(None, map(self.transform.name_of, spec.paths)))
        remaining = iter(each.name for each in expected)
        if not all(name in remaining for name in given):
            raise sf.InputError(
                f"align: the input is what `register` had as {' '.join(given)}, so the wrong image "
                f"would be moved; give {' '.join(names)} in that order, with --stack"
            )

    def _exposures(self, spec: sf.RasterSpec) -> tuple[Exposure, ...]:
        """Those that the input holds."""
        exposures = self.transform.exposures
        if len(exposures) == 2 and len(spec.bands) == exposures[1].bands:
            exposures = exposures[1:]
        if len(spec.bands) != sum(each.bands for each in exposures):
            listed = ", ".join(f"{each.name} ({each.bands})" for each in exposures)
            raise sf.InputError(
                f"align: the input has {len(spec.bands)} bands, but the transform is for those of "
                f"{listed}; give these images in that order, with --stack"
            )
        for each in exposures:
            if each.size != (spec.width, spec.height):
                raise sf.InputError(
                    f"align: the input is {spec.width} x {spec.height}, but the transform is for "
                    f"{each.size[0]} x {each.size[1]}; register these images, and crop afterwards"
                )
        return exposures
