"""An image with few bands and binned pixels, for matching."""

import dataclasses
from dataclasses import dataclass

import numpy as np

import specflow as sf
from specflow.raster import Placement, Resampler
from specflow_plugins.artwork.matrices import as_affine, similarity

BINNINGS = 1, 2, 4  # a soft, noisy image shows its detail only when pixels are averaged

_STRIP_CELLS = 2**21


@dataclass(frozen=True)
class Reduced:
    """Means over `factor` x `factor` pixels, and over neighbouring bands that are not bad."""

    image: sf.Raster
    factor: int
    most_bands: int = 3
    pixels: sf.Array | None = None
    """All of it, once it is `loaded`."""

    @property
    def extent(self) -> sf.Window:
        return sf.Window(*(length // self.factor for length in self.image.spec.window))

    @property
    def to_image(self) -> sf.Array:
        """The matrix from these pixels to the image's own."""
        return similarity(self.factor)

    def loaded(self) -> "Reduced":
        return dataclasses.replace(self, pixels=self.read(self.extent))

    def read(self, window: sf.Window) -> sf.Array:
        if self.pixels is not None:
            return self.pixels[:, window.rows, window.columns]
        cells = window.width * self.factor**2 * len(self.image.spec.bands)
        strips = window.split((max(_STRIP_CELLS // cells, 1), window.width))
        return np.concatenate(list(map(self._strip, strips)), axis=1)

    def _strip(self, window: sf.Window) -> sf.Array:
        bands = self.image.spec.bands
        good = [index for index, band in enumerate(bands) if not band.bad] or [0]
        block = self.image.read(sf.Window(*(side * self.factor for side in window)), decode=True)
        means = binned(block if len(good) == len(bands) else block[good], self.factor)
        groups = np.array_split(means, min(len(good), self.most_bands))
        return np.array([group.mean(axis=0) for group in groups], np.float32)


def binned(block: sf.Array, factor: int) -> sf.Array:
    """Means over squares of pixels, of which at least half must be valid."""
    if factor == 1:
        return block
    bands, height, width = len(block), block.shape[1] // factor, block.shape[2] // factor
    block = block[:, : height * factor, : width * factor]

    def sums(values: sf.Array) -> sf.Array:
        rows = values.reshape(bands, height, factor, -1).sum(axis=2, dtype=np.float32)
        return np.asarray(rows.reshape(bands, height, width, factor) @ np.ones(factor, np.float32))

    if np.isfinite(totals := sums(block)).all():
        return totals / factor**2
    counts = sums(valid := np.isfinite(block))
    counts[2 * counts < factor**2] = np.nan
    return np.asarray(sums(np.where(valid, block, 0)) / counts)


def resampled(block: sf.Array, matrix: sf.Array, window: sf.Window) -> sf.Array:
    """Cubic samples of `block` where `matrix` puts the pixels of `window`; NaN outside it."""
    extent = sf.Window(0, 0, *block.shape[1:])
    resampler = Resampler(Placement.of(as_affine(matrix)), extent, "cubic")
    needed = resampler.needs(window)
    return resampler.apply(block[:, needed.rows, needed.columns], window)
