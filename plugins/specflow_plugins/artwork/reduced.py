"""An image with few bands and binned pixels, for matching."""

import dataclasses
from dataclasses import dataclass

import numpy as np

import specflow as sf
from specflow.commands import reduced
from specflow.raster import Placement, Resampler
from specflow_plugins.artwork.matrices import as_affine, similarity

BINNINGS = 1, 2, 4  # a soft, noisy image shows its detail only when pixels are averaged

_STRIP_CELLS = 2**20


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
        cells = window.width * len(self.image.spec.bands)
        strips = window.split((max(_STRIP_CELLS // cells, 1), window.width))
        return np.concatenate(list(map(self._strip, strips)), axis=1)

    def binned(self, factor: int) -> sf.Array:
        """All of it, in pixels that are `factor` times as large again."""
        pixels = self.read(self.extent)
        window = sf.Window(*(length // factor for length in self.extent))
        return pixels if factor == 1 else _means(sf.from_array(pixels), factor, window)

    def _strip(self, window: sf.Window) -> sf.Array:
        means = _means(self.image, self.factor, window)[self.image.spec.good_bands or [0]]
        groups = np.array_split(means, min(len(means), self.most_bands))
        return np.array([group.mean(axis=0) for group in groups], np.float32)


def _means(image: sf.Raster, factor: int, window: sf.Window) -> sf.Array:
    """A window of the image as it is after binning."""
    if factor == 1:
        return image.read(window, decode=True)
    small = reduced(image, factor, sf.Window(*(length * factor for length in window)))
    return small.read(small.spec.window)


def resampled(block: sf.Array, matrix: sf.Array, window: sf.Window) -> sf.Array:
    """Cubic samples of `block` where `matrix` puts the pixels of `window`; NaN outside it."""
    extent = sf.Window(0, 0, *block.shape[1:])
    resampler = Resampler(Placement.of(as_affine(matrix)), extent, "cubic")
    needed = resampler.needs(window)
    return resampler.apply(block[:, needed.rows, needed.columns], window)
