"""Pictures of rasters, for people to look at."""

import io

import numpy as np

from specflow.arrays import Array
from specflow.raster.saturation import saturation_level
from specflow.raster.spec import RasterSpec

_COLOURS = {"red": 640, "green": 550, "blue": 460}
_ORIENTATION_TAG = 274
_CREDITS = {"Author": "creator", "Copyright": "rights", "Description": "description"}


def preview_bands(spec: RasterSpec) -> list[int]:
    """The one band, or the three, that a picture shows: true colour where the bands allow it."""
    count = len(spec.bands)
    if spec.classes:
        return spec.label_bands[:1]
    names = [label.lower() for label in spec.band_labels]
    if all(colour in names for colour in _COLOURS):
        return [names.index(colour) for colour in _COLOURS]
    if count < 3 or spec.quantity == "lab":
        return [0]
    if spec.wavelengths:
        centres = np.array(spec.wavelengths)
        nearest = [int(np.abs(centres - nm).argmin()) for nm in _COLOURS.values()]
        spread = np.argsort(centres)[[count * 3 // 4, count // 2, count // 4]].tolist()
        return nearest if len(set(nearest)) == 3 else spread
    return [0, 1, 2] if count <= 4 else [count * 3 // 4, count // 2, count // 4]


def preview_pixels(spec: RasterSpec, block: Array) -> Array:
    """8-bit (y, x, RGBA) from the stored values of `preview_bands`. Nodata is transparent."""
    picture = np.zeros((*block.shape[1:], 4), np.uint8)
    if spec.classes:
        for category in spec.classes:
            picture[block[0] == category.value] = (*category.colour, 255)
        return picture
    values = spec.replace(bands=tuple(spec.bands[i] for i in preview_bands(spec))).decode(block)
    valid = np.isfinite(values).all(axis=0)
    if valid.any():
        shown = np.clip(_brightness(spec, values[:, valid]), 0, 1)
        picture[valid, :3], picture[valid, 3] = np.rint(255 * shown.T), 255
    if spec.marks_saturation:
        picture[spec.saturated(block).any(axis=0)] = 255
    return picture


def _brightness(spec: RasterSpec, values: Array) -> Array:
    """Pictures are shown as they are, and anything else stretched from its 2nd to 98th centile."""
    if spec.quantity == "rgb" or spec.icc_profile:
        return values / (saturation_level(spec) or 1)
    if spec.quantity in ("reflectance", "linear", "xyz"):  # one gain for all keeps the colours
        return np.asarray(np.maximum(values / (np.percentile(values, 99.5) or 1), 0) ** (1 / 2.2))
    low, high = np.percentile(values, [2, 98], axis=1, keepdims=True)
    return np.asarray((values - low) / np.where(high > low, high - low, 1))


def preview_png(spec: RasterSpec, block: Array) -> bytes:
    """`preview_pixels` as a PNG file, upright, with its colour profile, creator and rights."""
    from PIL import Image, ImageOps, PngImagePlugin

    image = Image.fromarray(preview_pixels(spec, block))
    image.getexif()[_ORIENTATION_TAG] = spec.orientation
    profile = spec.icc_profile if len(block) == 3 else None
    texts = PngImagePlugin.PngInfo()
    for keyword, name in _CREDITS.items():
        if text := getattr(spec.credits, name, None):
            texts.add_text(keyword, text)
    upright = ImageOps.exif_transpose(image)
    upright.save(file := io.BytesIO(), "png", icc_profile=profile, pnginfo=texts)
    return file.getvalue()
