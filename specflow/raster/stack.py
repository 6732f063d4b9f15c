"""Several sources on one grid: as the bands of one image, or as repeats to average."""

import dataclasses
import random
from collections import Counter
from collections.abc import Sequence

import numpy as np

from specflow.arrays import Array
from specflow.errors import InputError
from specflow.raster.combined import CombinedSource, check_same_meaning, name_pair
from specflow.raster.crs import parse_crs, same_crs
from specflow.raster.metadata import Band
from specflow.raster.source import Source
from specflow.raster.spec import RasterSpec
from specflow.raster.window import Window


class StackSource(CombinedSource):
    """The bands of each part in turn. Parts that are stored differently become floats."""

    def __init__(self, parts: Sequence[Source]) -> None:
        _check_same_grid("stack", parts)
        storages = {(p.spec.dtype, str(p.spec.nodata), p.spec.saturation_code) for p in parts}
        super().__init__(parts, decodes=len(storages) > 1)
        bands = [(p.spec.signature if self.decodes else p.spec).bands for p in parts]
        self.spec = self.spec.replace(
            bands=_told_apart(bands),
            classes=self.spec.classes if self.spec.quantity == "class" else (),
            icc_profile=None,
        )

    def read(self, window: Window) -> Array:
        block = np.empty((len(self.spec.bands), *window.shape), self.spec.dtype)
        ends = np.cumsum([len(part.spec.bands) for part in self.parts])
        pairs = list(zip(self.parts, np.split(block, ends[:-1]), strict=True))
        # Each thread has its own order, or all would wait while one file is unpacked.
        for part, bands in random.Random(hash(window)).sample(pairs, len(pairs)):
            bands[:] = self.read_part(part, window)
        return block


def _told_apart(parts: Sequence[Sequence[Band]]) -> tuple[Band, ...]:
    """The bands in turn. A name that recurs gets the number of its part: red_1, red_2."""
    uses = Counter(band.name for bands in parts for band in bands if band.name)
    return tuple(
        dataclasses.replace(band, name=f"{band.name}_{number}")
        if band.name and uses[band.name] > 1
        else band
        for number, bands in enumerate(parts, start=1)
        for band in bands
    )


class AverageSource(CombinedSource):
    """The mean of repeated frames. A cell that is missing or saturated in any frame stays so."""

    def __init__(self, parts: Sequence[Source]) -> None:
        _check_same_grid("average", parts)
        check_same_meaning("average", parts)
        super().__init__(parts, decodes=True)
        if self.spec.label_bands:
            raise InputError(f"cannot average {self.files[0]}: its values are classes")

    def read(self, window: Window) -> Array:
        total = np.zeros((len(self.spec.bands), *window.shape), np.float64)
        saturated, white = np.zeros(total.shape, bool), self.spec.saturation_level
        for part in self.parts:
            total += (values := self.read_part(part, window))
            if white:
                saturated |= values >= white
        total /= len(self.parts)
        np.maximum(total, white or 0, out=total, where=saturated)
        return total.astype(self.spec.dtype)


def crs_difference(one: RasterSpec, other: RasterSpec) -> str | None:
    """How the CRSs differ, or None if they agree or either is not known."""
    if same_crs(one.crs, other.crs):
        return None
    ours, theirs = (parse_crs(spec.crs).to_string() for spec in (one, other))
    return f"the CRS {ours:.60} against {theirs:.60}"


def grid_difference(one: RasterSpec, other: RasterSpec) -> str | None:
    """How two rasters' grids differ, or None if their pixels coincide."""
    if one.window != other.window:
        return f"{one.width} x {one.height} pixels against {other.width} x {other.height}"
    if difference := crs_difference(one, other):
        return difference
    if one.transform and other.transform:
        shift = np.abs(corner_shifts(one, other)).max()
        return f"their grids lie {shift:.3g} pixels apart" if shift > 0.01 else None
    return None


def corner_shifts(grid: RasterSpec, spec: RasterSpec) -> Array:
    """(2, 4): how far the column and row in `grid` of each of `spec`'s corners are from its own."""
    assert grid.transform is not None
    corners = spec.window.corners.T
    return np.asarray(~grid.transform @ spec.transform @ tuple(corners) - corners)


def _check_same_grid(verb: str, parts: Sequence[Source]) -> None:
    first = next((part for part in parts if part.spec.transform), parts[0])
    for part in parts:
        if part is not first and (difference := grid_difference(first.spec, part.spec)):
            raise InputError(
                f"cannot {verb} {name_pair(first, part)}: {difference}; "
                "give one the other's grid with `! warp --like OTHER`, or size with `! resize`"
            )
