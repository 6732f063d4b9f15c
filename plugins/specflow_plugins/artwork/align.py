"""The `align` stage."""

from functools import reduce
from itertools import accumulate
from pathlib import Path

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
        spec.require_values(self.name)
        if self.transform.files:
            spec.refuse_repeat(self.record())
        exposures, extent = self._exposures(spec), spec.window
        self._check_order(spec, exposures)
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
        output = spec.decoded().replace(height=height, width=width)
        if not (matrices[0] == np.eye(2, 3)).all():  # the pixels that these describe have moved
            output = output.replace(gcps=None, rpcs=None)
        return sf.Step(output, apply, reads=reads, scratch=output.pixel_bytes)

    def _check_order(self, spec: sf.RasterSpec, expected: tuple[Exposure, ...]) -> None:
        """Other shots may use the transform, but the registered files must keep their places."""
        names = [each.name for each in self.transform.exposures]
        paths = [Path(path).absolute().as_posix() for path in spec.paths]
        given = [name for path in paths for name in set(names) if path.endswith(f"/{name}")]
        remaining = iter(each.name for each in expected)
        if not all(name in remaining for name in given):
            raise sf.InputError(
                f"align: the input is {' '.join(given)}, so the wrong image would be moved; give "
                f"{' '.join(names)} in that order, with --stack"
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
