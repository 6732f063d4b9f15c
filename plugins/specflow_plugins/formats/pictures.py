"""What a file that is shown on a screen needs of its colours."""

import struct

import specflow as sf

RGB = "red", "green", "blue"
INKS = "cyan", "magenta", "yellow", "black"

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
    if spec.icc_profile and len(spec.bands) == 3 and spec.is_scaled:
        raise sf.OptionError(
            "rescaling a picture would shift its colours; leave out --dtype, and choose its bits "
            "with `! render --depth`"
        )
