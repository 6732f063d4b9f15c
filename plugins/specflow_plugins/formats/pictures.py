"""What a file that is shown on a screen needs of its colours."""

from typing import Any

import numpy as np

import specflow as sf

RENDER_FOR_SCREENS = "put `! render --space srgb --depth 8` last"

_RELATIVE_COLORIMETRIC = 1


def is_rgb(spec: sf.RasterSpec) -> bool:
    named = spec.band_names == ("red", "green", "blue")
    return len(spec.bands) == 3 and (named or spec.icc_profile is not None)


def to_srgb(block: sf.Array, profile: bytes) -> sf.Array:
    """8-bit sRGB (3, y, x) from a block of 8 or 16 bits in the space of `profile`."""
    import imagecodecs

    cms: Any = imagecodecs
    try:
        converted = cms.cms_transform(
            np.stack(list(block), axis=-1),
            profile,
            cms.cms_profile("srgb"),
            colorspace="rgb",
            outcolorspace="rgb",
            outdtype=np.uint8,
            intent=_RELATIVE_COLORIMETRIC,
        )
    except cms.CmsError as error:
        raise sf.InputError(
            f"the ICC profile is damaged or not for RGB ({error}); "
            "say what the space is with `! render --input-space`"
        ) from error
    return np.moveaxis(np.asarray(converted), -1, 0)


def is_srgb(spec: sf.RasterSpec) -> bool:
    """Whether the stored values look right in a viewer that ignores profiles, as IIIF's may."""
    has_order = spec.band_names in (None, ("red", "green", "blue"))
    is_picture = len(spec.bands) == 3 and has_order and spec.quantity in (None, "counts", "rgb")
    if not is_picture or spec.dtype != np.uint8 or spec.is_scaled:
        return False
    if spec.icc_profile is None:
        return True
    probes = (30 + 39 * np.indices((6, 6, 6)).reshape(3, 36, 6)).astype(np.uint8)
    return bool(np.abs(to_srgb(probes, spec.icc_profile).astype(int) - probes).max() <= 3)


def check_profile_holds(spec: sf.RasterSpec) -> None:
    """Viewers apply a profile to the stored values, and know nothing of a scale and offset."""
    if spec.icc_profile and len(spec.bands) == 3 and spec.is_scaled:
        raise sf.OptionError(
            "rescaling a picture would shift its colours; leave out --dtype, and choose its bits "
            "with `! render --depth`"
        )
