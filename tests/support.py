"""Files and stages that several test modules use."""

import numpy as np
import rasterio
from affine import Affine
from scipy import ndimage

import specflow as sf

CRS = "EPSG:32635"
TRANSFORM = Affine(0.5, 0, 350000, 0, -0.5, 6860000)


def write_tiff(path, array, **profile):
    """A GeoTIFF written by GDAL, not by specflow."""
    count, height, width = array.shape
    profile = {"crs": CRS, "transform": TRANSFORM, "photometric": "minisblack"} | profile
    size = {"count": count, "height": height, "width": width, "dtype": array.dtype}
    with rasterio.open(path, "w", driver="GTiff", **size, **profile) as dataset:
        dataset.write(array)
    return path


class Dilate(sf.Stage):
    """A stage with a halo."""

    name = "dilate"
    radius: int = sf.option(1, "How far.")

    def plan(self, spec):
        size = (1, 2 * self.radius + 1, 2 * self.radius + 1)

        def apply(block, window):
            return sf.Flagged(ndimage.maximum_filter(block, size), {"are bright": block[0] > 500})

        return sf.Step(spec.derive(), apply, halo=self.radius)


class Centre(sf.Stage):
    """A stage with a first pass."""

    name = "centre"

    def plan(self, spec):
        def finish(total):
            return lambda block, window: block - total / spec.window.pixels

        first = sf.FirstPass(lambda block, _: block.sum(axis=(1, 2), keepdims=True), np.add, finish)
        return sf.Step(spec.derive(), first)


class Broken(sf.Stage):
    """A stage that raises."""

    name = "broken"

    def plan(self, spec):
        return sf.Step(spec, lambda block, window: 1 / 0)
