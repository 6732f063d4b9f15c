"""Pixels read through GDAL."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import specflow as sf
from specflow.remote import RemotePath
from specflow_plugins.formats.block_check import BlockCheck
from specflow_plugins.formats.gdal import open_dataset, root_cause
from specflow_plugins.formats.gdal_metadata import own_metadata, read_spec
from specflow_plugins.formats.lengths import check_length
from specflow_plugins.formats.vrt import inspect_vrt, is_vrt

# Otherwise GDAL fills in what it cannot decode, and says nothing.
_STRICT = {
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,
    "VRT_NUM_THREADS": 1,  # Its own threads race for the pixels where resampled sources meet.
}
# Some drivers leave these out of a dataset's list of files.
_SIDECARS = ".aux.xml", ".ovr", ".msk"
_PARTS = {"ILWIS": (".mp#", ".grf", ".csy"), "MRF": (".idx", ".ppg", ".pjg", ".til", ".lrc")}


class GdalSource(sf.FileSource):
    """The dataset at `path`. A `prefix` in GDAL's syntax picks a part of it, such as a page."""

    def __init__(self, path: Path, prefix: str = "") -> None:
        self.name = prefix + str(path.absolute())
        self.is_remote = isinstance(path, RemotePath)
        self.files, blocks = _files_of(path, prefix)
        with self._dataset(self.open_handle) as dataset:
            _require_bands(path, dataset)
            self.driver = dataset.driver
            self.colours = tuple(colour.name for colour in dataset.colorinterp)
            self.spec = read_spec(dataset, path)
            self.block_shape = dataset.block_shapes[0]
            self.files = self.files if self.is_remote else _with_sidecars(self.files, dataset)
            self.is_ours = bool(own_metadata(dataset))
            self.is_masked = _needs_masks(dataset)
        if self.is_remote:
            from specflow_plugins.formats.gdal_remote import with_world_file

            self.spec = with_world_file(self.spec, self.files)
        check_length(self.files, self.driver, self.spec)
        self.blocks = blocks or BlockCheck(self.spec.window.shape, self.files)
        # GDAL fills a VRT's gaps with its nodata value, or else with zeros that look like data.
        self.has_gaps = self.spec.nodata is None and self.blocks.has_gaps()
        if self.is_masked or self.has_gaps:
            self.spec = self.spec.as_floats()

    def open_handle(self) -> Any:
        from rasterio.errors import RasterioError

        try:
            return open_dataset(self.name)
        except RasterioError as error:
            raise sf.InputError(f"{self.files[0]} {_why_unopened(root_cause(error))}") from error

    def _dataset(self, open_local: Callable[[], Any]) -> Any:
        if not self.is_remote:
            return open_local()
        from specflow_plugins.formats.gdal_remote import open_remote

        return open_remote(self.files)

    def read(self, window: sf.Window) -> sf.Array:
        from rasterio import Env
        from rasterio.errors import RasterioError

        self.blocks.check((window.top, window.left, window.bottom, window.right))
        ranges = (window.top, window.bottom), (window.left, window.right)
        block = np.empty((len(self.spec.bands), *window.shape), self.spec.dtype)
        try:
            with self._dataset(self.handle) as dataset, Env(**_STRICT):
                if len(set(dataset.dtypes)) == 1:
                    dataset.read(window=ranges, out=block)
                else:
                    for index, band in enumerate(block, start=1):
                        dataset.read(index, window=ranges, out=band)
                if self.is_masked:
                    block[dataset.read_masks(window=ranges) == 0] = np.nan
                    block[block == _markers_beside_masks(dataset, block.dtype)] = np.nan
        except RasterioError as error:
            raise sf.InputError(_why_unread(self.files[0], window, root_cause(error))) from error
        if self.has_gaps:
            block[:, ~self.blocks.covered(window)] = np.nan
        return block


def _files_of(path: Path, prefix: str) -> tuple[tuple[Path, ...], BlockCheck | None]:
    if not isinstance(path, RemotePath):
        return inspect_vrt(path) if is_vrt(path) else ((path,), None)
    from specflow_plugins.formats.gdal_remote import with_sidecars

    if prefix:
        raise sf.InputError(
            f"{path} has several pages, inks or L*a*b*, which are not read from a URL; "
            "download it, and give its path"
        )
    return with_sidecars(path), None


def _why_unopened(message: str) -> str:
    if "not recognized as" in message:
        return (
            "is not a raster in a format that specflow reads; convert it to GeoTIFF or ENVI, or "
            "if it holds polygons or points, give it as --labels"
        )
    if "missing codec" in message:
        return "has a compression that GDAL lacks; save it with deflate or LZW"
    return f"is damaged, cut short, or of a kind that GDAL cannot read: {message}"


def _why_unread(path: Path, window: sf.Window, message: str) -> str:
    # Some cameras write such flaws. libjpeg reports only the first, so damage could hide after it.
    if "extraneous bytes" in message or "Invalid SOS" in message:
        return (
            f"{path} has a flaw that may be harmless ({message}); if the picture looks right, "
            "save it again from an image editor"
        )
    return f"{path} is damaged or cut short in {window}: {message}"


def _require_bands(path: Path, dataset: Any) -> None:
    if dataset.count:
        return
    if not (inside := dataset.subdatasets):
        raise sf.InputError(f"{path} has no bands")
    raise sf.InputError(
        f"{path} holds several rasters ({', '.join(inside[:5])}); "
        f"copy one out with `rio convert '{inside[0]}' part.tif`"
    )


def _with_sidecars(known: tuple[Path, ...], dataset: Any) -> tuple[Path, ...]:
    """Every file behind a dataset, each once and the first one first."""
    path = known[0]
    others = [*map(Path, dataset.files), *(Path(f"{path}{end}") for end in _SIDECARS)]
    others += map(path.with_suffix, _PARTS.get(dataset.driver, ()))
    files: dict[Path, Path] = {}
    for file in (*known, *filter(Path.exists, others)):
        files.setdefault(file.absolute(), file)
    return tuple(files.values())


def _needs_masks(dataset: Any) -> bool:
    """Whether the gaps are other than one nodata value can say. Alpha is data, not a mask."""
    from rasterio.enums import MaskFlags

    plain = [MaskFlags.all_valid], [MaskFlags.nodata], [MaskFlags.per_dataset, MaskFlags.alpha]
    has_mask = any(flags not in plain for flags in dataset.mask_flag_enums)
    return has_mask or len(set(map(str, dataset.nodatavals))) > 1


def _markers_beside_masks(dataset: Any, dtype: np.dtype[Any]) -> sf.Array:
    """The nodata value of each band that also has a mask band, since GDAL then ignores it."""
    from rasterio.enums import MaskFlags

    bands = zip(dataset.nodatavals, dataset.mask_flag_enums, strict=True)
    markers = [None if MaskFlags.nodata in flags else marker for marker, flags in bands]
    return np.array(markers, dtype)[:, None, None]
