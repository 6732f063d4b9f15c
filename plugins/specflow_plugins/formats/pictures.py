"""What a file that is shown on a screen needs of its colours."""

import struct

import numpy as np

import specflow as sf

RGB = "red", "green", "blue"
INKS = "cyan", "magenta", "yellow", "black"

_PACKED = 2**10 - 1, 2**12 - 1, 2**14 - 1  # a TIFF can have samples of so few bits
_PROFILE_DATE = struct.pack(">6H", 2020, 1, 1, 0, 0, 0)


def is_rgb(spec: sf.RasterSpec) -> bool:
    named = spec.band_names == RGB
    return len(spec.bands) == 3 and (named or spec.icc_profile is not None)


def srgb_profile() -> bytes:
    import imagecodecs

    profile = bytearray(imagecodecs.cms_profile("srgb"))
    profile[24:36] = _PROFILE_DATE  # It would otherwise differ from one run to the next.
    return bytes(profile)


def check_profile_holds(spec: sf.RasterSpec) -> None:
    """Viewers apply a profile to the stored values, and know nothing of a scale and offset."""
    if not spec.icc_profile or (spec.dtype.kind == "f" and not spec.is_scaled):
        return
    top = 1 if spec.dtype.kind == "f" else np.iinfo(spec.dtype).max
    white = spec.largest_code or spec.white_level or 1
    fills_type = all(not band.offset and np.isclose(band.scale * top, white) for band in spec.bands)
    is_packed = spec.dtype == np.uint16 and not spec.is_scaled and white in _PACKED
    if not (is_packed or (fills_type and spec.dtype.kind != "i")):
        raise sf.OptionError(
            "viewers spread a picture's ICC profile over the whole range of an unsigned type, "
            f"which these {'scaled ' * spec.is_scaled}{spec.dtype} values do not span, so its "
            "colours would be wrong; give --dtype uint8, uint16 or float32, and no --scale"
        )
