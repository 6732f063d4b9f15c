"""Pixels that the user points at."""

from dataclasses import dataclass
from typing import Self

import numpy as np

import specflow as sf
from specflow.options import Integers, Numbers, Options


@dataclass(frozen=True)
class Region:
    """A rectangle, or the disc of `radius` about its centre."""

    name: str
    window: sf.Window
    radius: float | None = None

    def select(self, block: sf.Array, window: sf.Window) -> sf.Array:
        """The region's valid pixels (bands, n) within a block that covers `window`."""
        shared = self.window.intersect(window)
        if not shared.pixels:
            return np.empty((len(block), 0))
        part = block[:, shared.within(window).rows, shared.within(window).columns]
        keep = np.isfinite(part).any(axis=0)
        if self.radius is not None:
            own, reach = shared.within(self.window), self.window.height // 2
            y, x = np.ogrid[own.rows, own.columns]
            keep &= np.hypot(y - reach, x - reach) <= self.radius
        return part[:, keep].astype(np.float64)


@dataclass(frozen=True)
class Moments:
    """For each band, the number of valid values, their sum and their sum of squares."""

    totals: sf.Array

    @classmethod
    def of(cls, pixels: sf.Array) -> Self:
        valid = np.isfinite(pixels)
        known = np.where(valid, pixels, 0)
        return cls(np.array([valid.sum(axis=1), known.sum(axis=1), (known**2).sum(axis=1)]))

    def __add__(self, other: Self) -> Self:
        return type(self)(self.totals + other.totals)

    @property
    def count(self) -> int:
        return int(self.totals[0].max())

    def _average(self, row: int) -> sf.Array:
        return np.asarray(self.totals[row] / np.where(self.totals[0], self.totals[0], np.nan))

    @property
    def mean(self) -> sf.Array:
        return self._average(1)

    @property
    def deviation(self) -> sf.Array:
        return np.asarray(np.sqrt(np.maximum(self._average(2) - self.mean**2, 0)))


class RegionOptions(Options):
    """Points, or a rectangle."""

    at: Numbers = sf.option(
        (),
        "A pixel's column and row, counted from 0 at the top left; or several, as X,Y,X,Y.",
        metavar="X,Y",
        per_capture=True,
    )
    radius: float = sf.option(
        0, "Average the pixels within this distance of --at.", ge=0, per_capture=True
    )
    region: Integers = sf.option(
        (), "Average a rectangle, in pixels.", metavar="X,Y,WIDTH,HEIGHT", per_capture=True
    )

    def regions(self, extent: sf.Window) -> list[Region]:
        """The places that were given, each checked against the image's `extent`."""
        if len(self.at) % 2:
            raise sf.OptionError(f"{self.name}: write --at as X,Y")
        if self.radius and not self.at:
            raise sf.OptionError(f"{self.name}: --radius needs --at")
        size = f"the image, which is {extent.width} x {extent.height}"
        regions = []
        for x, y in zip(self.at[::2], self.at[1::2], strict=True):
            if not (0 <= x < extent.width and 0 <= y < extent.height):
                raise sf.OptionError(f"{self.name}: --at {x:g},{y:g} is outside {size}")
            radius = min(self.radius, extent.width + extent.height)
            window = sf.Window(int(y), int(x), 1, 1).grow(int(radius))
            regions.append(Region(f"x{x:g} y{y:g}", window, radius))
        if self.region:
            if len(self.region) != 4 or min(self.region[2:]) < 1:
                raise sf.OptionError(f"{self.name}: write --region as X,Y,WIDTH,HEIGHT")
            x, y, width, height = self.region
            if (window := sf.Window(y, x, height, width)).intersect(extent) != window:
                raise sf.OptionError(f"{self.name}: --region reaches outside {size}")
            regions.append(Region(f"x{x} y{y} {width}x{height}", window))
        return regions
