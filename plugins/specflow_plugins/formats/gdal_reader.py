"""Anything that rasterio opens."""

import math
from pathlib import Path
from typing import Any

import numpy as np

import specflow as sf
from specflow_plugins.formats.gdal import open_dataset, read_spec, root_cause
from specflow_plugins.formats.tiff_tags import inspect_tiff


class GdalSource(sf.FileSource):
    def __init__(self, path: Path) -> None:
        from rasterio.enums import MaskFlags

        self.path = path.absolute()
        with self.open_handle() as dataset:
            if not dataset.count:
                inside = ", ".join(dataset.subdatasets[:5]) or "nothing"
                raise sf.InputError(f"{path} has no bands of its own; it holds {inside}")
            self.spec = read_spec(dataset)
            self.block_shape = dataset.block_shapes[0]
            others = (Path(name) for name in dataset.files[1:])
            self.files = (path, *(other for other in others if other.exists()))
            # A mask band, or a marker that differs by band, cannot be said with one nodata value.
            self.masked = dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]
            self.masked |= len(set(map(str, dataset.nodatavals))) > 1
            if dataset.driver == "GTiff":
                self.spec = self.spec.replace(**inspect_tiff(path))
        if self.masked:
            self.spec = self.spec.replace(dtype=self.spec.float_dtype, nodata=math.nan)

    def open_handle(self) -> Any:
        from rasterio.errors import RasterioError

        try:
            return open_dataset(self.path)
        except RasterioError as error:
            raise sf.InputError(
                f"{self.path} is not a raster, or is damaged or cut short: {root_cause(error)}"
            ) from error

    def read(self, window: sf.Window) -> sf.Array:
        from rasterio.errors import RasterioError

        ranges = (window.top, window.bottom), (window.left, window.right)
        block = np.empty((len(self.spec.bands), *window.shape), self.spec.dtype)
        try:
            with self.handle() as dataset:
                if len(set(dataset.dtypes)) == 1:
                    dataset.read(window=ranges, out=block)
                else:
                    for index, band in enumerate(block, start=1):
                        dataset.read(index, window=ranges, out=band)
                if self.masked:
                    block[dataset.read_masks(window=ranges) == 0] = np.nan
        except RasterioError as error:
            raise sf.InputError(
                f"{self.files[0]} is damaged or cut short in {window}: {root_cause(error)}"
            ) from error
        return block


class GdalReader(sf.Reader):
    """GeoTIFF, VRT, JPEG 2000 and GDAL's other formats."""

    name = "gdal"
    fallback = True

    def accepts(self, path: Path) -> bool:
        return True

    def open(self, path: Path) -> sf.Source:
        return GdalSource(path)
