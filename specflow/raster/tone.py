"""Whether values are proportional to light."""

import functools
from typing import Any

import numpy as np

from specflow.raster.metadata import Tone

_COLOUR_SPACES = {b"RGB ": "rgb", b"GRAY": "gray"}
_RELATIVE_COLORIMETRIC = 1


@functools.lru_cache(16)
def profile_tone(profile: bytes) -> Tone | None:
    """What an ICC profile says of its values, judged by a mid grey. None if it cannot be read."""
    import imagecodecs

    if (space := _COLOUR_SPACES.get(profile[16:20])) is None:
        return None
    cms: Any = imagecodecs
    grey = np.full((1, 1, 3) if space == "rgb" else (1, 1), 0.5, np.float32)
    try:
        xyz = cms.cms_transform(
            grey,
            profile,
            cms.cms_profile("xyz"),
            colorspace=space,
            outcolorspace="xyz",
            intent=_RELATIVE_COLORIMETRIC,
        )
    except cms.CmsError:
        return None
    return "linear" if abs(xyz.flat[1] - 0.5) < 0.02 else "encoded"
