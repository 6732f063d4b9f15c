"""What a file that is shown on a screen needs of its colours."""

import struct
from typing import Any

import numpy as np

import specflow as sf

RGB = "red", "green", "blue"
INKS = "cyan", "magenta", "yellow", "black"

_RELATIVE_COLORIMETRIC = 1
_PROFILE_DATE = struct.pack(">6H", 2020, 1, 1, 0, 0, 0)


def is_rgb(spec: sf.RasterSpec) -> bool:
    named = spec.band_names == RGB
    return len(spec.bands) == 3 and (named or spec.icc_profile is not None)


def srgb_profile() -> bytes:
    import imagecodecs

    profile = bytearray(imagecodecs.cms_profile("srgb"))
    profile[24:36] = _PROFILE_DATE  # It would otherwise differ from one run to the next.
    return bytes(profile)


def to_srgb(spec: sf.RasterSpec, block: sf.Array) -> sf.Array:
    """8-bit sRGB (3, y, x) from a stored block of grey or RGB that has a profile."""
    import imagecodecs

    if spec.dtype not in (np.uint8, np.uint16) or spec.largest_code != np.iinfo(spec.dtype).max:
        block = np.rint(65535 * _fractions(spec, block)).astype(np.uint16)
    cms: Any = imagecodecs
    try:
        converted = cms.cms_transform(
            np.stack(list(block), axis=-1) if len(block) > 1 else np.ascontiguousarray(block[0]),
            spec.icc_profile,
            srgb_profile(),
            colorspace="rgb" if len(block) > 1 else "gray",
            outcolorspace="rgb",
            outdtype=np.uint8,
            intent=_RELATIVE_COLORIMETRIC,
        )
    except cms.CmsError as error:
        raise sf.InputError(
            f"the ICC profile is damaged or not for these bands ({error}); "
            "say what the space is with `! render --input-space`"
        ) from error
    return np.moveaxis(np.asarray(converted), -1, 0)


def _fractions(spec: sf.RasterSpec, block: sf.Array) -> sf.Array:
    """Values from 0 for black to 1 for white. Nodata is black, and a clipped cell is white."""
    if _is_stretched(spec):
        limits = np.iinfo(spec.dtype)
        fractions = (block.astype(np.float32) - limits.min) / (limits.max - limits.min)
    else:
        fractions = spec.decode(block) / (spec.largest_code or 1)
    return np.where(spec.missing(block), spec.saturated(block), fractions.clip(0, 1))


def _is_stretched(spec: sf.RasterSpec) -> bool:
    """Whether only the range of its integers says what is white, as after --dtype uint8."""
    return spec.dtype.kind != "f" and not _has_white(spec)


def _has_white(spec: sf.RasterSpec) -> bool:
    return bool(spec.largest_code or spec.icc_profile or spec.quantity == "reflectance")


def can_show_one_band(spec: sf.RasterSpec) -> bool:
    return len(spec.bands) == 1 and bool(spec.classes or _has_white(spec) or _is_stretched(spec))


def one_band_as_srgb(spec: sf.RasterSpec, block: sf.Array) -> sf.Array:
    """8-bit sRGB (3, y, x) of a class map or of grey."""
    if spec.classes:
        picture = np.zeros((3, *block.shape[1:]), np.uint8)
        for category in spec.classes:
            picture[:, block[0] == category.value] = np.reshape(category.colour, (3, 1))
        return picture
    if spec.icc_profile and spec.icc_profile[16:20] == b"GRAY":
        return to_srgb(spec, block)
    grey = _fractions(spec, block)
    if spec.tone == "linear" or spec.quantity == "reflectance":
        grey = np.where(grey <= 0.0031308, 12.92 * grey, 1.055 * grey ** (1 / 2.4) - 0.055)
    return np.asarray(np.rint(255 * grey), np.uint8).repeat(3, axis=0)


def remedy_for_screens(spec: sf.RasterSpec) -> str:
    """How a raster that is not 8-bit sRGB can become it."""
    render = "`! render --space srgb --depth 8"
    if len(spec.bands) == 1:
        return "give --iiif" if can_show_one_band(spec) else "give --iiif and --dtype uint8"
    if len(spec.bands) == 3:
        has_colour = spec.icc_profile or spec.quantity in ("xyz", "lab")
        return f"put {render}{'' if has_colour else ' --input-space srgb'}` last"
    if spec.wavelengths and spec.quantity == "reflectance":
        return f"put {render}` last"
    return "choose one band, or red, green and blue, with `! bands`"


def is_srgb(spec: sf.RasterSpec) -> bool:
    """Whether the stored values look right in a viewer that ignores profiles, as IIIF's may."""
    has_order = spec.band_names in (None, RGB)
    is_picture = len(spec.bands) == 3 and has_order and spec.quantity in (None, "counts", "rgb")
    if not is_picture or spec.dtype != np.uint8 or spec.is_scaled:
        return False
    if spec.icc_profile is None:
        return True
    probes = (30 + 39 * np.indices((6, 6, 6)).reshape(3, 36, 6)).astype(np.uint8)
    return bool(np.abs(to_srgb(spec, probes).astype(int) - probes).max() <= 3)


def check_profile_holds(spec: sf.RasterSpec) -> None:
    """Viewers apply a profile to the stored values, and know nothing of a scale and offset."""
    if spec.icc_profile and len(spec.bands) == 3 and spec.is_scaled:
        raise sf.OptionError(
            "rescaling a picture would shift its colours; leave out --dtype, and choose its bits "
            "with `! render --depth`"
        )
