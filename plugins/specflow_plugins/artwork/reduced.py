"""An image with few bands and binned pixels, for matching."""

from dataclasses import dataclass

import numpy as np

import specflow as sf

_MOST_BANDS = 3
_STRIP_CELLS = 2**22


@dataclass(frozen=True)
class Reduced:
    """Means over `factor` x `factor` pixels, and over neighbouring bands that are not bad."""

    image: sf.Raster
    factor: int

    @property
    def extent(self) -> sf.Window:
        return sf.Window(*(length // self.factor for length in self.image.spec.window))

    def read(self, window: sf.Window) -> sf.Array:
        cells = window.width * self.factor**2 * len(self.image.spec.bands)
        strips = window.split((max(_STRIP_CELLS // cells, 1), window.width))
        return np.concatenate(list(map(self._strip, strips)), axis=1)

    def _strip(self, window: sf.Window) -> sf.Array:
        bands, factor = self.image.spec.bands, self.factor
        good = [index for index, band in enumerate(bands) if not band.bad] or [0]
        block = self.image.read(sf.Window(*(length * factor for length in window)), decode=True)
        binned = sum(block[good, y::factor, x::factor] for y, x in np.ndindex(factor, factor))
        groups = np.array_split(binned, min(len(good), _MOST_BANDS))
        return np.array([group.mean(axis=0) for group in groups], np.float32)
