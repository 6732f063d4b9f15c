"""ICC profiles, read through Little CMS."""

import functools
from typing import Any, Literal

import numpy as np

from specflow.arrays import Array
from specflow.raster.metadata import Tone

_PROBES: dict[bytes, Any] = {b"RGB ": [[0.5] * 3, *np.eye(3)], b"GRAY": [0.5]}
_RELATIVE_COLORIMETRIC = 1


def convert_colours(
    codes: Array, profile: bytes, target: bytes | Literal["srgb", "xyz"], **options: Any
) -> Array:
    """Grey (y, x) or RGB (y, x, 3) in another profile. `ValueError` if `profile` is not for it."""
    import imagecodecs

    cms: Any = imagecodecs
    try:
        converted: Array = cms.cms_transform(
            codes,
            profile,
            cms.cms_profile(target) if isinstance(target, str) else target,
            colorspace="rgb" if codes.ndim == 3 else "gray",
            outcolorspace="xyz" if target == "xyz" else "rgb",
            intent=_RELATIVE_COLORIMETRIC,
            **options,
        )
    except cms.CmsError as error:
        raise ValueError(error) from error
    return converted


def profile_tone(profile: bytes) -> Tone | None:
    """Whether the values are linear, judged by a mid grey. None if the profile cannot be read."""
    if (xyz := _probes(profile)) is None:
        return None
    return "linear" if abs(xyz[0, 1] - 0.5) < 0.02 else "encoded"


def same_colours(one: bytes, other: bytes) -> bool:
    """Whether two profiles are of one space, as the many editions of sRGB are."""
    ours, theirs = _probes(one), _probes(other)
    if ours is None or theirs is None or ours.shape != theirs.shape:
        return one == other
    return np.allclose(ours, theirs, atol=2e-3)


@functools.lru_cache(16)
def _probes(profile: bytes) -> Array | None:
    """The XYZ of a mid grey, and then of any primaries."""
    if (codes := _PROBES.get(profile[16:20])) is None:
        return None
    try:
        return convert_colours(np.array([codes], np.float32), profile, "xyz").reshape(-1, 3)
    except ValueError:
        return None
