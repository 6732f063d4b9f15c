"""Pictures of rasters, for people to look at."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING, Any

import numpy as np

from specflow.arrays import Array
from specflow.raster.spec import RasterSpec
from specflow.raster.tone import convert_colours
from specflow.registry.discovery import registry
from specflow.version import __version__

if TYPE_CHECKING:
    from affine import Affine

    from specflow.pipeline.stage import Stage

_COLOURS = {"red": 640, "green": 550, "blue": 460}
_ORIENTATION_TAG = 274
_CREDITS = {"Author": "creator", "Copyright": "rights", "Description": "description"}
# Whether rows and columns swap, and whether the stored rows and the stored columns run backwards.
_TURNS = {
    2: (False, False, True),
    3: (False, True, True),
    4: (False, True, False),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


def from_upright(spec: RasterSpec) -> Affine:
    """From (column, row) in a picture as it is shown to the stored one."""
    from affine import Affine

    swaps, rows_back, columns_back = _TURNS.get(spec.orientation, (False, False, False))
    down, across = -1 if rows_back else 1, -1 if columns_back else 1
    flip = Affine(across, 0, spec.width * columns_back, 0, down, spec.height * rows_back)
    return flip @ Affine.permutation() if swaps else flip


def preview_bands(spec: RasterSpec) -> list[int]:
    """The one band, or the three, that a picture shows: true colour where the bands allow it."""
    count = len(spec.bands)
    if spec.classes:
        return spec.label_bands[:1]
    names = [label.lower() for label in spec.band_labels]
    if all(colour in names for colour in _COLOURS):
        return [names.index(colour) for colour in _COLOURS]
    if count < 3 or (spec.quantity == "lab" and not spec.viewing):
        return [0]
    good = spec.good_bands
    if 0 < len(good) < count:  # A bad band is often all nodata, which would blank the picture.
        sound = spec.of_bands(good)
        return [good[index] for index in preview_bands(sound)]
    if spec.wavelengths and not spec.icc_profile:
        centres = np.array(spec.wavelengths)
        nearest = [int(np.abs(centres - nm).argmin()) for nm in _COLOURS.values()]
        spread = np.argsort(centres)[[count * 3 // 4, count // 2, count // 4]].tolist()
        return nearest if len(set(nearest)) == 3 else spread
    return [0, 1, 2] if count <= 4 else [count * 3 // 4, count // 2, count // 4]


def colour_channels(spec: RasterSpec) -> int:
    """How many of a picture's bands are not alpha."""
    # Alpha often has no name; 8-bit bands that say nothing of themselves are a picture's.
    is_plain = not (spec.crs or spec.band_names or spec.wavelengths)
    is_shown = spec.largest_code == 255 or spec.tone == "encoded" or spec.quantity == "rgb"
    has_unnamed = len(spec.bands) in (2, 4) and is_plain and is_shown
    return len(spec.bands) - (has_unnamed or spec.bands[-1].name == "alpha")


def is_srgb(spec: RasterSpec) -> bool:
    """Whether the stored values look right in a viewer that ignores profiles."""
    has_order = spec.band_names in (None, tuple(_COLOURS))
    is_picture = len(spec.bands) == 3 and has_order and spec.quantity in (None, "counts", "rgb")
    if not is_picture or spec.dtype != np.uint8 or spec.is_scaled:
        return False
    if spec.icc_profile is None:
        return True
    probes = np.ascontiguousarray(30 + 39 * np.indices((6, 6, 6)).reshape(3, 36, 6).T, np.uint8)
    try:
        shown = convert_colours(probes, spec.icc_profile, "srgb")
    except ValueError:
        return False
    return bool(np.abs(shown.astype(int) - probes).max() <= 3)


def for_screens(spec: RasterSpec) -> Stage:
    """The `display` stage for a copy to publish, in which an untagged picture counts as sRGB."""
    is_untagged = not (spec.icc_profile or spec.crs) and spec.quantity in (None, "counts")
    is_deep = is_untagged and colour_channels(spec) in (1, 3) and (spec.largest_code or 0) > 255
    options: dict[str, Any] = {"range": (0, spec.saturation_level)} if is_deep else {}
    return registry.stages["display"](**options)


def preview_pixels(spec: RasterSpec, block: Array) -> Array:
    """8-bit sRGB (y, x, RGBA) from the stored values of `preview_bands`. Nodata is transparent."""
    bands = spec.of_bands(preview_bands(spec)).bands
    # Three bands of many are measurements, though alone they might pass for a picture.
    is_part = len(bands) < colour_channels(spec) and spec.quantity in (None, "counts")
    shown = spec.replace(bands=bands, height=block.shape[1], width=block.shape[2], live=False)
    step = registry.stages["display"]().plan(
        shown.replace(quantity="features") if is_part else shown
    )
    paint: Any = step.apply
    if not callable(paint):
        paint = paint.finish(paint.measure(block, shown.window))
    painted = paint(block, shown.window)
    colours = painted[0] if isinstance(painted, tuple) else painted  # with flags
    opacity = np.where(step.spec.missing(colours).all(axis=0), 0, 255).astype(np.uint8)
    return np.stack([*colours, opacity], axis=-1)


def preview_png(spec: RasterSpec, block: Array) -> bytes:
    """`preview_pixels` as a PNG file, upright, with its creator and rights."""
    from PIL import Image, ImageOps, PngImagePlugin

    image = Image.fromarray(preview_pixels(spec, block))
    image.getexif()[_ORIENTATION_TAG] = spec.orientation
    texts = PngImagePlugin.PngInfo()
    texts.add_text("Software", f"specflow {__version__}")
    for keyword, name in _CREDITS.items():
        if text := getattr(spec.credits, name, None):
            texts.add_text(keyword, text)
    upright = ImageOps.exif_transpose(image)
    upright.save(file := io.BytesIO(), "png", pnginfo=texts)
    return file.getvalue()
