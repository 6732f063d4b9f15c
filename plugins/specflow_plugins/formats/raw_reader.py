"""Camera raw files, through rawpy, decoded so that values stay proportional to light."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import specflow as sf
from specflow.raster import Credits, bands_named
from specflow_plugins.formats.spool import SpooledSource
from specflow_plugins.formats.tiff_credits import read_credits
from specflow_plugins.formats.tiff_tags import TIFF_ERRORS

_SUFFIXES = {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".fff", ".iiq", ".kdc"}
_SUFFIXES |= {".mef", ".mos", ".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".srw"}
_SATURATED = 65535
_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # the Exif code for each of LibRaw's flips


class RawReader(sf.Reader):
    """DNG and the camera makers' raw formats."""

    name = "raw"

    def accepts(self, path: Path) -> bool:
        return path.suffix.lower() in _SUFFIXES

    def open(self, path: Path) -> sf.Source:
        return SpooledSource(_RawImage(path))


class _RawImage(sf.Source):
    """The sensor's visible pixels, from black at 0 to saturation at 65535, in its own colours."""

    def __init__(self, path: Path) -> None:
        self.path, self.files = path.absolute(), (path,)
        with self._opened() as raw:
            sizes, colours = raw.sizes, raw.num_colors
        if colours not in (1, 3):
            raise sf.InputError(f"{path} has {colours} colours; convert it to a linear TIFF")
        self.spec = sf.RasterSpec(
            bands=bands_named(("red", "green", "blue")) if colours == 3 else (sf.Band(),),
            height=sizes.height,
            width=sizes.width,
            dtype=np.dtype(np.uint16),
            quantity="linear",
            history=(),
            capture="frame",
            white_level=float(_SATURATED),
            tone="linear",
            credits=_credits(path),
            orientation=_ORIENTATIONS[sizes.flip & 7],
        )
        self.block_shape = sizes.height, sizes.width

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            import rawpy
        except ImportError:
            raise sf.InputError(
                f"{self.files[0]} is a camera raw file, which needs rawpy: "
                "pip install 'specflow-imaging[raw]'"
            ) from None
        try:
            with rawpy.imread(str(self.path)) as raw:
                yield raw
        except rawpy.LibRawError as error:
            raise sf.InputError(
                f"{self.files[0]} is damaged, cut short, or from a camera that rawpy does not "
                f"know ({type(error).__name__}); copy it again, or convert it to DNG"
            ) from error

    def read(self, window: sf.Window) -> sf.Array:
        with self._opened() as raw:
            import rawpy

            # Each of these turns off something that depends on the picture or bends its values.
            pixels: sf.Array = raw.postprocess(
                demosaic_algorithm=rawpy.DemosaicAlgorithm.LINEAR,
                output_color=rawpy.ColorSpace.raw,
                output_bps=16,
                gamma=(1, 1),
                no_auto_bright=True,
                adjust_maximum_thr=0,
                user_wb=[1, 1, 1, 1],
                user_flip=0,
            )
            block = np.atleast_3d(pixels).transpose(2, 0, 1)
            if block.shape != self.spec.shape:
                raise sf.InputError(
                    f"{self.files[0]} has no square grid of pixels; convert it to a linear TIFF"
                )
            _mark_clipped(raw, block)
        return block[:, window.rows, window.columns]


def _mark_clipped(raw: Any, block: sf.Array) -> None:
    """Saturate each value that draws on a clipped photosite.

    LibRaw leaves one lower where black levels differ, or the camera clips below the file's limit.
    """
    from scipy.ndimage import binary_dilation

    counts, blacks = raw.raw_image_visible, raw.black_level_per_channel
    stated = zip(raw.camera_white_level_per_channel or [0] * 4, blacks, strict=True)
    limits = [own if black < own < raw.white_level else raw.white_level for own, black in stated]
    if counts.max() < min(limits):
        return
    if counts.ndim == 3 or len(block) == 1:  # Each pixel has every colour.
        for index, band in enumerate(block):
            band[np.atleast_3d(counts)[..., index] >= limits[index]] = _SATURATED
        return
    filters = raw.raw_colors_visible
    is_clipped = counts >= np.array(limits, counts.dtype)[filters]
    for band, own_filters in zip(block, ([0], [1, 3], [2]), strict=True):
        is_own = np.isin(filters, own_filters)
        # A photosite of another colour takes this one from its eight neighbours.
        is_near = binary_dilation(is_clipped & is_own, np.ones((3, 3), bool))
        band[np.where(is_own, is_clipped, is_near)] = _SATURATED


def _credits(path: Path) -> Credits | None:
    """Most raw formats are TIFFs within."""
    import tifffile

    try:
        with tifffile.TiffFile(path) as tiff:
            return read_credits(tiff.pages.first)
    except TIFF_ERRORS:
        return None
