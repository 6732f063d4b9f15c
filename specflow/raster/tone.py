"""What an ICC profile says of its values."""

import functools
from typing import Any

import numpy as np

from specflow.arrays import Array
from specflow.raster.metadata import Tone

_COLOUR_SPACES = {b"RGB ": "rgb", b"GRAY": "gray"}
_RELATIVE_COLORIMETRIC = 1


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
    import imagecodecs

    if (space := _COLOUR_SPACES.get(profile[16:20])) is None:
        return None
    cms: Any = imagecodecs
    codes = np.array([[[0.5] * 3, *np.eye(3)] if space == "rgb" else [0.5]], np.float32)
    try:
        xyz = cms.cms_transform(
            codes,
            profile,
            cms.cms_profile("xyz"),
            colorspace=space,
            outcolorspace="xyz",
            intent=_RELATIVE_COLORIMETRIC,
        )
    except cms.CmsError:
        return None
    return np.reshape(xyz, (-1, 3))
