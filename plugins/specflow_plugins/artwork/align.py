"""The `align` stage."""

from functools import reduce
from itertools import accumulate

import numpy as np

import specflow as sf
from specflow_plugins.artwork.alignment import AlignmentInput, Exposure
from specflow_plugins.artwork.warp import warp, window_behind


class Align(sf.Stage):
    """Move exposures onto the first one, by the transform that `specflow register` found.

    The input is all the exposures, with --stack and in the same order; or, of two, the second
    alone. Pixels that an exposure does not cover are nodata.
    """

    name = "align"

    transform: AlignmentInput = sf.option(
        ..., "The file that `specflow register` wrote.", metavar="FILE.json", per_capture=True
    )

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        if spec.classes:
            raise sf.InputError("align would blend the classes of a map; align before `! predict`")
        exposures, extent = self._exposures(spec), spec.window
        matrices = [np.array(each.matrix, np.float64) for each in exposures]
        splits = list(accumulate(each.bands for each in exposures))[:-1]

        def reads(window: sf.Window) -> sf.Window:
            return reduce(sf.Window.union, (window_behind(m, window, extent) for m in matrices))

        def apply(block: sf.Array, window: sf.Window) -> sf.Array:
            covered, moved = reads(window), []
            for bands, matrix in zip(np.split(block, splits), matrices, strict=True):
                if len(exposures) > 1 and (matrix == np.eye(2, 3)).all():
                    inner = window.within(covered)
                    moved.append(bands[:, inner.rows, inner.columns])
                else:
                    moved.append(warp(bands, covered, matrix, window, extent))
            return np.concatenate(moved)

        width, height = self.transform.exposures[0].size
        # Later stages take full scale from an integer type, which the result no longer has.
        top = sf.saturation_level(spec)
        output = spec.derive(
            height=height, width=width, white_level=top, icc_profile=spec.icc_profile
        )
        if not (matrices[0] == np.eye(2, 3)).all():  # the pixels that these describe have moved
            output = output.replace(gcps=None, rpcs=None)
        return sf.Step(output, apply, reads=reads, scratch=output.pixel_bytes)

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
